//! The checks that need the server. A plan makes them, and an apply again before its first write.

use futures::future::{join_all, try_join_all};
use manifest::{Object, Snapshot};

use super::{context::Context, error::Error, record::MANAGER, spec::Phase, watch};
use crate::api::{bundle::Bundle, cluster, refs};

/// Every kind is served in its version, and everything that is referred to is in the bundle or exists.
pub async fn references(cx: &Context<'_>, bundle: &Bundle) -> Result<(), Error> {
    for object in [&bundle.root].into_iter().chain(&bundle.others) {
        match cx.session.locate(object.api_version(), object.kind()).await {
            Err(error @ apiserver::Error::NotServed { .. }) => {
                let prefix = format!("{}/", object.api_version());
                let served = cx.session.discover().await?.api_versions();
                let kinds = served.iter().filter_map(|name| name.strip_prefix(&prefix));
                let kinds = kinds.filter(|kind| *kind != "Scale" && error.is_unknown_kind());
                let kinds = kinds.map(str::to_owned).collect();
                return Err(Error::NotServed(error, kinds));
            }
            other => drop(other?),
        }
    }
    let mut outside = Vec::new();
    for holder in bundle.objects() {
        let is_outside = |r: &refs::Ref| r.is_required() && bundle.get(&r.target).is_none();
        let references = refs::all(holder).into_iter().filter(is_outside);
        outside.extend(references.map(|reference| (holder.reference(), reference)));
    }
    let targets: Vec<_> = outside.iter().map(|(_, to)| watch::locate(to)).collect();
    let found = try_join_all(targets.iter().map(|target| cx.session.get(target))).await?;
    let mut found = found.iter();
    outside.retain(|_| found.next().is_some_and(Option::is_none));
    if outside.is_empty() {
        Ok(())
    } else {
        Err(Error::Dangling(outside))
    }
}

/// Has the server try `objects`, and returns what it would store of those that it took.
pub async fn dry_run(
    cx: &Context<'_>,
    objects: Vec<&Object>,
    phase: Phase,
) -> Result<Snapshot, Error> {
    let mut stored = Snapshot::default();
    let trials = objects
        .iter()
        .map(|object| cx.session.dry_run(object, MANAGER));
    for (object, result) in objects.iter().zip(join_all(trials).await) {
        let Err(mut error) = result.map(|object| stored.insert(object)) else {
            continue;
        };
        let has_topology = object.kind() == "ClusterClass" || cluster::class_of(object).is_some();
        if error.is(404) && has_topology && phase == Phase::Plan {
            // Its namespace is yet to be made, and the feature gate shows in any other.
            let mut elsewhere = (*object).clone();
            elsewhere.set_namespace("default");
            let trial = cx.session.muted().dry_run(&elsewhere, MANAGER).await;
            error = trial.err().filter(is_topology_off).unwrap_or(error);
        }
        let Some(status) = error.status() else {
            return Err(error.into());
        };
        let is_admission = status.message.contains("denied");
        if is_topology_off(&error) {
            return Err(Error::TopologyOff(error));
        } else if status.code == 404 || (status.code == 403 && !is_admission) {
            // The write itself will tell.
        } else if is_admission && object.kind() == "Cluster" && has_topology {
            cx.object(phase, Error::DryRun(error))?;
        } else {
            return Err(Error::DryRun(error));
        }
    }
    Ok(stored)
}

/// The webhook gives this no code of its own.
fn is_topology_off(error: &apiserver::Error) -> bool {
    error
        .status()
        .is_some_and(|status| status.message.contains("ClusterTopology feature flag"))
}
