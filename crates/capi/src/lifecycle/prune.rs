//! Which of the parts that are no longer wanted can go now.

use std::collections::BTreeSet;

use apiserver::{Error, Query, Session};
use futures::future::try_join_all;
use manifest::{Json, Object, health::is_crd};

use super::{
    context::Context,
    observe::related,
    plan::{Prune, destroy::heir},
    watch,
};
use crate::api::{
    GROUP,
    bundle::is_template,
    cluster,
    readiness::{self, Goal},
    refs,
};

pub async fn due(cx: &Context<'_>, prune: &Prune) -> Result<Vec<Object>, Error> {
    let mut parts = prune.now.clone();
    if !prune.once_settled.is_empty() {
        let revision = prune.revision.as_deref();
        let settled = watch::observe_all(&cx.session, &prune.clusters, |id, seen| {
            watch::family(&seen, id)
                .is_none_or(|family| readiness::check(&family, Goal::Joined, revision).is_ready())
        });
        if !settled.await?.contains(&false) {
            parts.extend_from_slice(&prune.once_settled);
            parts.sort_by_key(Object::key);
        }
    }
    unused(cx, parts).await
}

/// Those of `parts` that nothing else lists, names or is an object of.
pub async fn unused(cx: &Context<'_>, mut parts: Vec<Object>) -> Result<Vec<Object>, Error> {
    let neighbours = related::neighbours(cx, &parts).await?;
    parts.retain(|part| heir(part, &neighbours).is_none());
    let used = try_join_all(parts.iter().map(|part| has_objects(&cx.session, part))).await?;
    let parts = parts.into_iter().zip(used).filter(|(_, is_used)| !is_used);
    unreferenced(cx, parts.map(|(part, _)| part).collect()).await
}

/// Whether this is a CRD whose deletion may take objects along.
async fn has_objects(session: &Session, part: &Object) -> Result<bool, Error> {
    if !is_crd(part) {
        return Ok(false);
    }
    let version = format!(
        "{}/{}",
        part.text("/spec/group"),
        part.text("/spec/versions/0/name")
    );
    let all = Query::all(&version, part.text("/spec/names/kind")).metadata_only();
    match watch::list_all(session, [all]).await {
        Err(error) if error.is(403) => Ok(true),
        other => Ok(!other?.is_empty()),
    }
}

/// Those of `parts` that are not a template which some class or machine group in the namespace still names.
async fn unreferenced(cx: &Context<'_>, mut parts: Vec<Object>) -> Result<Vec<Object>, Error> {
    if !parts.iter().any(is_template) {
        return Ok(parts);
    }
    let version = watch::api_version(&cx.session).await?;
    let query = |kind| Query::all(version.as_str(), kind).within(&cx.owner.id.namespace);
    let kinds = [
        "ClusterClass",
        "MachineDeployment",
        "MachineSet",
        "MachinePool",
    ];
    let mut holders = watch::list_all(&cx.session, kinds.map(query)).await?;
    // Control planes have kinds of their own. One from a class has its own copy of any template.
    let clusters = watch::list_all(&cx.session, [query("Cluster")]).await?;
    let plain = clusters
        .objects()
        .filter(|cluster| cluster::class_of(cluster).is_none());
    let planes: Vec<_> = plain.filter_map(cluster::control_plane).collect();
    holders.extend(watch::get_targets(&cx.session, &planes).await?);
    // Before v1.11 an emptied MachineSet is kept as history.
    let is_spent = |holder: &Object| {
        holder.is(GROUP, "MachineSet")
            && holder.count("/spec/replicas") + holder.count("/status/replicas") == 0
    };
    let holders = holders.objects().filter(|holder| !is_spent(holder));
    let named: BTreeSet<_> = holders.flat_map(refs::all).map(|r| r.target).collect();
    parts.retain(|part| !is_template(part) || !named.contains(&part.key()));
    Ok(parts)
}
