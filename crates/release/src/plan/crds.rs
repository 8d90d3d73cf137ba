//! What becomes of the CRDs in a chart's `crds/`. They are never pruned.

use manifest::{
    Json, Object,
    diff::{FieldChange, changes},
    drift::{drifted_fields, repairs},
    field_owners::is_written_by,
    health::is_crd,
};
use serde_json::{Value, json};

use crate::{
    error::Error,
    objects::{is_helm, release_of},
    observe::Observed,
    spec::Options,
};

#[derive(Default)]
pub(super) struct Crds<'a> {
    /// Those that are missing and, with `upgrade_crds`, those that differ.
    pub written: Vec<&'a Object>,
    /// Those that differ and are left as they are.
    pub stale: Vec<&'a Object>,
}

impl<'a> Crds<'a> {
    pub fn new(wanted: &'a [Object], observed: &Observed, options: &Options) -> Self {
        let mut crds = Self::default();
        for crd in wanted {
            let Some(live) = observed.live(crd) else {
                crds.written.push(crd);
                continue;
            };
            let edits = if is_crd(crd) {
                edits(crd, live)
            } else {
                Vec::new()
            };
            // A release that has it among its templates would put its own back.
            if options.upgrade_crds && release_of(live).is_none() {
                crds.written.extend((!edits.is_empty()).then_some(crd));
            } else if edits.iter().any(|field| !field.path.is_header()) {
                crds.stale.push(crd);
            }
        }
        crds
    }
}

/// The fields in which an apply of `wanted` changes a live CRD.
pub(super) fn edits(wanted: &Object, live: &Object) -> Vec<FieldChange> {
    let versions =
        |crd: &Object| Object::from(json!({"spec": {"versions": crd.at("/spec/versions")}}));
    let (old, new) = (versions(live), versions(wanted));
    let lacks = |one, other| !drifted_fields(one, other, &|_| false).is_empty();
    let mut fields = repairs(wanted, live, &|_| false);
    // The first is a placeholder, if anything. A list of versions is written whole, so what it loses counts too.
    fields.retain(|field| {
        !field
            .path
            .is_within(&["spec", "conversion", "webhook", "clientConfig", "caBundle"])
            && !field.path.is_within(&["spec", "versions"])
    });
    if old != new && (lacks(&new, &old) || lacks(&old, &new)) {
        fields.extend(changes(old.json(), new.json()));
    }
    if let Some(dropped) = dropped(wanted, live) {
        fields.extend(changes(dropped.json(), &json!({"spec": {}})));
    }
    fields
}

/// What an earlier `crds/` gave the CRD and this one does not. No record says so, but the managed fields do.
pub(super) fn dropped(wanted: &Object, live: &Object) -> Option<Object> {
    const OPTIONAL: [&[&str]; 3] = [
        &["spec", "conversion"],
        &["spec", "names", "shortNames"],
        &["spec", "names", "categories"],
    ];
    let mut found: Option<Object> = None;
    for keys in OPTIONAL.into_iter().filter(|_| is_crd(live)) {
        let pointer = format!("/{}", keys.join("/"));
        let value = live.at(&pointer);
        if wanted.at(&pointer).is_null()
            && !value.is_null()
            && value["strategy"] != "None"
            && is_written_by(live, keys, &is_helm)
        {
            found
                .get_or_insert_with(|| json!({}).into())
                .set(keys, value.clone());
        }
    }
    found
}

/// The server refuses such an update, since it could no longer read what is stored.
pub(super) fn check_stored_versions(wanted: &Object, observed: &Observed) -> Result<(), Error> {
    let Some(live) = observed
        .live(wanted)
        .filter(|live| is_crd(live) && !live.is_terminating())
    else {
        return Ok(());
    };
    let is_dropped = |stored: &&Value| {
        !(wanted.items("/spec/versions").iter()).any(|version| version["name"] == **stored)
    };
    let dropped = live
        .items("/status/storedVersions")
        .iter()
        .filter(is_dropped);
    match dropped
        .map(|name| name.text("").to_owned())
        .collect::<Vec<_>>()
    {
        versions if versions.is_empty() => Ok(()),
        versions => Err(Error::DropsStoredVersions {
            crd: live.reference(),
            versions,
        }),
    }
}
