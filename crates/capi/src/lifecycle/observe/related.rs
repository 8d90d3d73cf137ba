//! What lies around a root, which only a plan that writes has to read.

use std::collections::BTreeSet;

use apiserver::{Error, Query};
use manifest::{Id, Object, ObjectRef, PART_OF, Snapshot};

use crate::{
    api::{bundle::is_shareable, checks, class, cluster},
    lifecycle::{context::Context, spec::Phase, watch},
};

#[derive(Default)]
pub struct Related {
    /// Of a class: the clusters that are made from it.
    pub clusters: Vec<Object>,
    /// Of a class: the clusters that it holds, and that have been moved to another since.
    pub strays: Vec<Object>,
    /// Of a class, in a plan: its clusters with their control planes and pools.
    pub outlines: Vec<(Id, Snapshot)>,
    /// Of a tenant: the class that it will meet.
    pub class: Class,
    /// The clusters that may be awaited, with as much of what is below them as [`watch::condensed`] keeps.
    pub families: Vec<(Id, Snapshot)>,
    /// Our parts, with those that no inventory lists.
    pub parts: Snapshot,
}

#[derive(Default)]
pub enum Class {
    #[default]
    Absent,
    /// One who may write a cluster need not be allowed to read its class. The server then checks alone.
    Hidden,
    Found {
        class: Object,
        /// Its control plane's template, where a check needs that.
        control_plane: Option<Object>,
        /// This plan changes it, so the server would check the tenant by an older one.
        is_planned: bool,
    },
}

impl Class {
    pub fn found(&self) -> Option<&Object> {
        match self {
            Self::Found { class, .. } => Some(class),
            Self::Absent | Self::Hidden => None,
        }
    }
}

pub async fn class_of(cx: &Context<'_>, cluster: &Object, phase: Phase) -> Result<Class, Error> {
    let Some(key) = cluster::class_of(cluster) else {
        return Ok(Class::Absent);
    };
    let planned = cx
        .cache
        .planned(&cx.session, &key)
        .filter(|_| phase == Phase::Plan);
    let get = async |reference: ObjectRef| match planned
        .as_ref()
        .and_then(|planned| planned.get(&reference.key()))
    {
        Some(planned) => Ok(Some(planned.clone())),
        None => cx.session.get(&reference).await,
    };
    let read = async {
        let reference = ObjectRef::new(cluster.api_version(), &key.kind, &key.namespace, &key.name);
        let Some(class) = get(reference).await? else {
            return Ok(Class::Absent);
        };
        let control_plane = match class::control_plane_template(&class) {
            Some(template) if checks::has_even_control_plane(cluster) => {
                get(watch::locate(&template)).await?
            }
            _ => None,
        };
        Ok::<_, Error>(Class::Found {
            class,
            control_plane,
            is_planned: planned.is_some(),
        })
    };
    match read.await {
        Err(error) if error.is(403) => Ok(Class::Hidden),
        other => other,
    }
}

/// The clusters of the class.
pub async fn clusters(cx: &Context<'_>) -> Result<Vec<Object>, Error> {
    Ok(clusters_and_strays(cx).await?.0)
}

/// The clusters of the class, and the others that it holds. They may be in any namespace, if we may look there.
pub async fn clusters_and_strays(cx: &Context<'_>) -> Result<(Vec<Object>, Vec<Object>), Error> {
    let (session, class) = (&cx.session, cx.owner.root().key());
    let everywhere = Query::all(watch::api_version(session).await?.as_str(), "Cluster");
    let mut clusters = match session.list(&everywhere).await {
        Err(error) if error.is(403) => session.list(&everywhere.within(&class.namespace)).await?,
        other => other?,
    };
    let is_used = |cluster: &Object| class::is_used_by(&class, cluster);
    clusters.retain(|cluster| is_used(cluster) || cx.owner.holds(cluster));
    Ok(clusters.into_iter().partition(is_used))
}

/// Our parts among Secrets, ConfigMaps and the kinds of `examples`. This also finds those that an apply made just before it
/// was killed, which no inventory lists.
pub async fn owned_parts(cx: &Context<'_>, examples: &[ObjectRef]) -> Result<Snapshot, Error> {
    let id = &cx.owner.id;
    let query = |example: &ObjectRef| {
        Query::all(&example.api_version, &example.kind)
            .within(&id.namespace)
            .label(PART_OF, &id.name)
    };
    let queries: BTreeSet<Query> = examples.iter().map(query).collect();
    // Credentials must not stay behind just because their kind has left the documents since.
    let usual = ["Secret", "ConfigMap"].map(|kind| query(&ObjectRef::new("v1", kind, "", "")));
    let usual: Vec<_> = usual
        .into_iter()
        .filter(|one| !queries.contains(one))
        .collect();
    let mut found = watch::list_all(&cx.session, queries).await?;
    for query in usual {
        match cx.session.list(&query).await {
            Err(error) if error.is(403) => {}
            other => found.extend(other?),
        }
    }
    Ok(found
        .into_iter()
        .filter(|part| cx.owner.owns(part))
        .collect())
}

/// Whether a delete that has removed the root still has work to do. A killed one leaves at least its Lease.
pub async fn has_leftovers(cx: &Context<'_>, examples: &[ObjectRef]) -> Result<bool, Error> {
    Ok(cx.lease().await?.is_some() || !owned_parts(cx, examples).await?.is_empty())
}

/// The other classes and tenants in the namespace, if any of `parts` is of a kind that they may share.
pub async fn neighbours(cx: &Context<'_>, parts: &[Object]) -> Result<Snapshot, Error> {
    if !parts.iter().any(is_shareable) {
        return Ok(Snapshot::default());
    }
    let version = watch::api_version(&cx.session).await?;
    let query = |kind| {
        let all = Query::all(version.as_str(), kind).within(&cx.owner.id.namespace);
        all.has_label(PART_OF).metadata_only()
    };
    let mut roots = watch::list_all(&cx.session, ["Cluster", "ClusterClass"].map(query)).await?;
    roots.remove(&cx.owner.root().key());
    Ok(roots)
}
