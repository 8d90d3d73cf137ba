//! Which of the parts that are no longer wanted can go now.

use std::collections::BTreeSet;

use apiserver::{Error, Query};
use manifest::{Json, Object};

use super::{context::Context, plan::Prune, watch};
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
        let seen = watch::observe_all(&cx.session, &prune.clusters).await?;
        let mut families = seen.iter().filter_map(|(id, seen)| watch::family(seen, id));
        let revision = prune.revision.as_deref();
        if families.all(|family| readiness::check(&family, Goal::Joined, revision).is_ready()) {
            parts.extend_from_slice(&prune.once_settled);
            parts.sort_by_key(Object::key);
        }
    }
    unreferenced(cx, parts).await
}

/// Those of `parts` that are not a template which some class or machine group in the namespace still names.
pub async fn unreferenced(cx: &Context<'_>, mut parts: Vec<Object>) -> Result<Vec<Object>, Error> {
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
