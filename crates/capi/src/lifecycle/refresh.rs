//! Comparing what a state has written with what is live.

use futures::future::try_join_all;
use manifest::{Json, Object, PART_OF, Snapshot, drift::ObjectDrift};

use super::{
    context::Context,
    error::{Drift, Error, Event},
    observe::{Observed, related},
    plan::{class::Rendered, tenant},
    prune,
    record::{Record, Role},
    spec::{Prior, Spec},
    watch,
};
use crate::api::{CLUSTER_NAME, cluster};

#[derive(Default)]
pub struct Refreshed {
    pub drift: Vec<Drift>,
    /// `None` if it is gone or going, or cannot be judged.
    pub root: Option<Object>,
    /// Of the management cluster, if that has the root.
    pub cluster_uid: Option<String>,
    /// The root and the parts that were found with it.
    live: Snapshot,
}

impl Refreshed {
    /// Whether the last apply was one of these documents.
    pub fn is_from(&self, spec: &Spec) -> bool {
        let applied = self.root.as_ref().and_then(|root| Record::on(root).applied);
        applied.as_ref() == Some(&spec.digest) && spec.bundle.has_secret_data(&self.live)
    }
}

/// Gives `None` if nothing is left. `spec` is `None` for an import that has no manifests yet.
pub async fn refresh(
    cx: &Context<'_>,
    spec: Option<&Spec>,
    prior: &Prior,
) -> Result<Option<Refreshed>, Error> {
    let reference = spec.map_or_else(|| cx.owner.root(), |spec| spec.bundle.root.reference());
    let root = cx.cache.get(&cx.session, &reference, PART_OF).await?;
    let cluster_uid = cx.cluster_uid().await?;
    if prior.is_elsewhere(cluster_uid.as_deref(), root.as_ref()) {
        return Err(Error::Elsewhere);
    }
    let Some(root) = root else {
        let parts = spec.iter().flat_map(|spec| &spec.bundle.others);
        let parts: Vec<_> = parts.map(Object::reference).collect();
        // The state stays, or a destroy would forget what is left. So it does if this may be another cluster.
        let is_unsure = prior.cluster_uid.is_some() && cluster_uid.is_none();
        let lost = Refreshed {
            drift: vec![Drift::Object(ObjectDrift::Missing(reference))],
            ..Refreshed::default()
        };
        let stays = is_unsure || related::has_leftovers(cx, &parts).await?;
        let has_vanished = !stays && !prior.unfinished && cx.owner.role == Role::Tenant;
        cx.warn(has_vanished.then_some(Event::Vanished));
        if !stays {
            cx.cache.note_dropped(&cx.owner);
        }
        return Ok(stays.then_some(lost));
    };
    if !prior.holds(&root) {
        cx.warn([Event::Superseded]);
        return Ok(Some(Refreshed::default()));
    }
    let found = |drift, root, live| {
        Ok(Some(Refreshed {
            drift,
            root,
            cluster_uid,
            live,
        }))
    };
    if root.is_terminating() {
        return found(vec![Drift::Terminating], None, Snapshot::default());
    }
    cx.warn(prior.unfinished.then_some(Event::WillResume));
    let Some(spec) = spec else {
        return found(Vec::new(), None, Snapshot::default());
    };
    // Only its first update finds out which templates of an imported class keep their names.
    if cx.owner.role == Role::Class && Record::on(&root).inventory.is_none() {
        return found(vec![Drift::Unapplied], Some(root), Snapshot::default());
    }
    let mut observed = Observed::placed(cx, spec, Record::on(&root)).await?;
    let parts = observed.parts();
    let live = try_join_all(
        parts
            .iter()
            .map(|part| cx.cache.get(&cx.session, part, PART_OF)),
    )
    .await?;
    observed.live = live.into_iter().flatten().chain([root.clone()]).collect();
    found(drift(cx, spec, &observed).await?, Some(root), observed.live)
}

/// The version that a cluster's control plane reports, if it can be read.
/// With `is_fresh`, no answer will do that another resource has asked for.
pub async fn running_version(cx: &Context<'_>, root: &Object, is_fresh: bool) -> Option<String> {
    let plane = watch::locate(&cluster::control_plane(root)?);
    let plane = if is_fresh {
        cx.session.get(&plane).await
    } else {
        cx.cache.get(&cx.session, &plane, CLUSTER_NAME).await
    };
    Some(plane.ok()??.at("/status/version").as_str()?.to_owned())
}

async fn drift(cx: &Context<'_>, spec: &Spec, observed: &Observed) -> Result<Vec<Drift>, Error> {
    let (mut drift, record) = (observed.drift(), &observed.record);
    if record.holding {
        let (clusters, strays) = related::clusters_and_strays(cx).await?;
        let held = clusters
            .iter()
            .chain(&strays)
            .filter(|one| cx.owner.holds(one));
        // First, since a state keeps only so many entries.
        let at = usize::from(drift.first() == Some(&Drift::Unapplied));
        drift.splice(at..at, held.map(Object::reference).map(Drift::Held));
    }
    let retired = observed.retired(&observed.live);
    let prune = match cx.owner.role {
        Role::Tenant => {
            if drift.is_empty() && spec.protected != record.protected {
                drift.push(Drift::Protection);
            }
            tenant::prune(&cx.owner, retired)
        }
        Role::Class if drift.is_empty() && !(retired.is_empty() && record.kept.is_empty()) => {
            let clusters = related::clusters(cx).await?;
            let next = Rendered::new(&observed.wanted.root, observed.root(), &clusters);
            cx.warn(next.warning());
            let overdue = (record.kept.iter()).filter(|name| !next.kept.in_use.contains_key(*name));
            drift.extend(overdue.cloned().map(Drift::Overdue));
            next.prune(retired, &clusters)
        }
        Role::Class => return Ok(drift),
    };
    let due = prune::due(cx, &prune).await?;
    drift.extend(due.iter().map(Object::reference).map(Drift::Unused));
    Ok(drift)
}
