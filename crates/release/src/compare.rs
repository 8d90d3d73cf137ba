//! Comparing what was written with what is live, less the fields that cannot or need not be kept.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use apiserver::Session;
use futures::future::join_all;
use manifest::{
    Id, Object, Snapshot,
    diff::{FieldChange, changes},
    drift::repairs,
    is_built_in,
    open_api::OpenApi,
};

use crate::{
    gates::canary::{is_held, release},
    objects::{is_helm, mark, our_managers, release_of},
    spec::{IgnoredFields, Options},
};

/// By API version.
pub type Schemas = BTreeMap<String, OpenApi>;

#[derive(Clone, Copy)]
pub struct Comparison<'a> {
    pub id: &'a Id,
    pub options: &'a Options,
    pub schemas: &'a Schemas,
    /// Whether CRDs are about to change, and may then store what they drop now.
    pub do_crds_change: bool,
}

impl Comparison<'_> {
    /// The object with each ignored field as it is live.
    pub fn ignoring<'o>(self, object: &'o Object, live: &Object) -> Cow<'o, Object> {
        let is_meant = |ignored: &&IgnoredFields| ignored.covers(object);
        let mut result = Cow::Borrowed(object);
        for path in
            (self.options.ignore_fields.iter().filter(is_meant)).flat_map(|ignored| &ignored.paths)
        {
            path.copy(live, result.to_mut());
        }
        if let (Cow::Owned(result), Some(_)) = (&mut result, release_of(object)) {
            mark(result, self.id);
        }
        result
    }

    /// The changes that would put `written` back. Read in another API version, its fields cannot be compared.
    pub fn drift(self, written: &Object, live: &Object) -> Vec<FieldChange> {
        if live.api_version() != written.api_version() {
            return Vec::new();
        }
        let written = self.ignoring(written, live);
        let schema = (self.schemas.get(written.api_version()))
            .and_then(|api| api.of(&written))
            .filter(|_| is_built_in(written.group()) || !self.do_crds_change);
        let fitted = schema.map(|schema| schema.fit(&written).0);
        let mut found = repairs(
            fitted.as_ref().unwrap_or(&written),
            live,
            &our_managers(live, self.id),
        );
        // Helm 3's rollback leaves a canary's hold in place, and many charts do not write the field.
        if is_held(live) && !is_held(&written) {
            let mut released = live.clone();
            release(&mut released, &written);
            let mut undone = changes(live.json(), released.json());
            undone.retain(|change| found.iter().all(|other| other.path != change.path));
            found.extend(undone);
        }
        found
    }
}

/// The schemas that tell a field which someone has removed from one that the server never stored.
pub async fn schemas(session: &Session, written: Vec<&Object>, live: &Snapshot) -> Schemas {
    let lacks_field = |written: &&Object| {
        let repairs = live
            .get(&written.reference())
            .map(|live| repairs(written, live, &is_helm));
        repairs
            .into_iter()
            .flatten()
            .any(|repair| repair.before.is_null())
    };
    let versions: BTreeSet<&str> = written
        .into_iter()
        .filter(lacks_field)
        .map(Object::api_version)
        .collect();
    let reads: Vec<_> = versions
        .iter()
        .map(|version| session.open_api(version))
        .collect();
    let found = versions.iter().zip(join_all(reads).await);
    found
        .filter_map(|(version, api)| Some(((*version).to_owned(), api?)))
        .collect()
}
