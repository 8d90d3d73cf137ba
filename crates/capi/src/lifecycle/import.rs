//! Reading a root that no state knows yet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use manifest::{Object, Ownership, Token};

use super::{
    context::Context,
    error::{Error, Event},
    record::Record,
    spec::Written,
    watch,
};
use crate::api::{bundle::is_template, export, refs};

/// The root of an import, and the token for its state: the live one, or else one that its first update stamps.
pub async fn import(cx: &Context<'_>) -> Result<Written, Error> {
    let root = cx.owner.root();
    cx.session.locate_any(&root.api_version, &root.kind).await?;
    let root = cx.root().await?.ok_or(Error::NotFound)?;
    let new = Ownership::Imported.token(None, Timestamp::now().as_microsecond(), fastrand::u64(..));
    Ok(Written {
        token: Token::on(&root).or(Some(new)),
        cluster_uid: cx.cluster_uid().await?,
        templates: BTreeMap::new(),
        root: Some(root),
    })
}

/// The documents that would make this class again, or `None` if they cannot all be given.
///
/// A part that they left out would be pruned, and a Secret's values must not reach a plan or a generated file.
pub async fn class_documents(
    cx: &Context<'_>,
    class: &Object,
) -> Result<Option<Vec<Object>>, Error> {
    let record = Record::on(class);
    let others = record.entries().iter().map(|entry| entry.object.clone());
    let mut parts: Vec<_> = others
        .filter(|part| !part.kind.ends_with("Template"))
        .collect();
    if parts.iter().any(|part| part.kind == "Secret") {
        cx.warn([Event::NotExported]);
        return Ok(None);
    }
    let is_own = |r: &refs::Ref| r.is_required() && r.target.namespace == class.namespace();
    parts.extend(
        refs::all(class)
            .iter()
            .filter(|r| is_own(r))
            .map(watch::locate),
    );
    let parts = match cx.session.get_all(parts).await {
        Err(error) if error.is(403) => return Ok(None),
        other => other?,
    };
    let written = |part: &Object| {
        let entry = record.entry(&part.key()).filter(|_| is_template(part));
        let is_hashed = entry.is_some_and(|entry| entry.stands_for.is_none());
        let stem = part.name().rsplit_once('-').filter(|_| is_hashed);
        stem.map_or(part.name(), |(stem, _)| stem).to_owned()
    };
    let objects = [class.clone()].into_iter().chain(parts).collect();
    Ok(Some(export::documents(objects, written)))
}
