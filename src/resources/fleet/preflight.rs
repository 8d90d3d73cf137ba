//! The checks that need the server. A plan makes them, and an apply again before its first write.

use apiserver::Error;
use capi::api::{bundle::Bundle, cluster, refs, traps};
use futures::future::{join_all, try_join_all};
use manifest::Object;

use super::{Failure, Job, MANAGER, Owner, Survey};
use crate::{resources::report, terraform::Diagnostic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Plan,
    Apply,
}

impl Phase {
    /// For a fault that something earlier in the same apply may still cure.
    pub fn object(self, job: &Job<'_>, error: Diagnostic) -> Result<(), Diagnostic> {
        match self {
            Self::Plan => {
                let detail = format!(
                    "{}\n\nUnless that changes first, the apply will stop here without writing anything.",
                    error.detail
                );
                job.cx.warn(Diagnostic {
                    path: error.path,
                    ..Diagnostic::warning(error.summary, detail)
                });
                Ok(())
            }
            Self::Apply => Err(error),
        }
    }
}

/// Every kind is served in its version, and everything that is referred to is in the bundle or exists.
pub async fn references(job: &Job<'_>, bundle: &Bundle) -> Result<(), Failure> {
    for object in [&bundle.root].into_iter().chain(&bundle.others) {
        match job
            .session
            .locate(object.api_version(), object.kind())
            .await
        {
            Err(error @ Error::NotServed { .. }) => {
                let mut diagnostic = job.worded("write", &error);
                let prefix = format!("{}/", object.api_version());
                let served = job.session.discover().await?.api_versions();
                let kinds: Vec<_> = served
                    .iter()
                    .filter_map(|name| name.strip_prefix(&prefix))
                    .filter(|kind| *kind != "Scale")
                    .collect();
                if error.is_unknown_kind() && !kinds.is_empty() {
                    diagnostic.detail = format!(
                        "{}\n\nThat version has these kinds: {}.",
                        diagnostic.detail,
                        kinds.join(", ")
                    );
                }
                return Err(at_manifests(diagnostic, bundle).into());
            }
            other => drop(other?),
        }
    }
    let outside = bundle.objects().flat_map(|holder| {
        refs::all(holder)
            .into_iter()
            .map(move |reference| (holder, reference))
    });
    let outside: Vec<_> = outside
        .filter(|(_, r)| r.is_required() && bundle.get(&r.target).is_none())
        .collect();
    let found = try_join_all(
        outside
            .iter()
            .map(|(_, reference)| super::watch::get_target(&job.session, reference)),
    )
    .await?;
    let missing = outside
        .iter()
        .zip(found)
        .filter(|(_, found)| found.is_none());
    let lines: Vec<_> = missing
        .map(|((holder, r), _)| {
            format!(
                "{holder}, in {}: {} {}",
                r.slot, r.target.kind, r.target.name
            )
        })
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "These are neither in `manifests` nor in the cluster:\n{}",
        report::bullets(lines)
    );
    Err(Diagnostic::error(
        format!("{} refers to something that does not exist", job.owner),
        detail,
    )
    .at("manifests")
    .into())
}

/// A tenant from a class has no `manifests` to point at.
fn at_manifests(diagnostic: Diagnostic, bundle: &Bundle) -> Diagnostic {
    if bundle.others.is_empty() && bundle.root.kind() == "Cluster" {
        diagnostic
    } else {
        diagnostic.at("manifests")
    }
}

/// No part exists already as someone else's.
pub fn strangers(job: &Job<'_>, survey: &Survey) -> Result<(), Diagnostic> {
    let is_imported = |part: &Object| {
        survey
            .record
            .entries()
            .iter()
            .any(|entry| entry.object.key() == part.key())
    };
    // The parts of a root that we have never written come with it, as they would in an import.
    let comes_with_root = survey.root().is_some() && survey.record.token.is_none();
    let live = survey
        .wanted
        .others
        .iter()
        .filter_map(|part| survey.live.get(&part.reference()));
    let lines: Vec<_> = live
        .filter_map(|part| match Owner::of(part) {
            _ if job.owner.owns(part) => None,
            Some(other) => Some(format!("{part}, which is part of {other}")),
            None => (!comes_with_root && !is_imported(part)).then(|| part.to_string()),
        })
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "{}\n\nGive them other names, leave them out, or set `take_ownership = true`.",
        report::bullets(lines)
    );
    Err(Diagnostic::error(format!("Parts of {} exist already", job.owner), detail).at("manifests"))
}

pub async fn warn_of_traps(job: &Job<'_>, bundle: &Bundle) -> Result<(), Error> {
    let traps = traps::in_documents(
        bundle,
        job.session.discover().await?.serves_group(traps::ORC_GROUP),
    );
    if !traps.is_empty() {
        let summary = format!("{} has a known trap", job.owner);
        job.cx
            .warn(Diagnostic::warning(summary, traps.join("\n\n")).at("manifests"));
    }
    Ok(())
}

/// Has the server try the parts of `bundle`, and `root` if it is given.
pub async fn dry_run(
    job: &Job<'_>,
    bundle: &Bundle,
    root: Option<&Object>,
    phase: Phase,
) -> Result<(), Failure> {
    let objects: Vec<_> = root.into_iter().chain(&bundle.others).collect();
    let results = join_all(
        objects
            .iter()
            .map(|object| job.session.dry_run(object, MANAGER)),
    )
    .await;
    for (object, result) in objects.into_iter().zip(results) {
        let Err(mut error) = result else { continue };
        let has_topology = object.kind() == "ClusterClass" || cluster::class_of(object).is_some();
        if error.is(404) && has_topology && phase == Phase::Plan {
            // Its namespace is yet to be made, and the feature gate shows in any other.
            let mut elsewhere = object.clone();
            elsewhere.set_namespace("default");
            let warnings = job
                .session
                .api()
                .session(job.session.deadline(), job.cx.cancel.clone());
            error = warnings
                .dry_run(&elsewhere, MANAGER)
                .await
                .err()
                .filter(is_topology_off)
                .unwrap_or(error);
        }
        let Some(status) = error.status() else {
            return Err(error.into());
        };
        let is_admission = status.message.contains("denied");
        let mut refusal = at_manifests(job.worded("write", &error), bundle);
        if is_topology_off(&error) {
            refusal.detail.push_str("\n\nClasses are switched off in the management cluster. Set CLUSTER_TOPOLOGY=true for `clusterctl init`, \
                or ClusterTopology=true in the --feature-gates of its controllers.");
        } else if status.code == 404 || (status.code == 403 && !is_admission) {
            // The write itself will tell.
            continue;
        } else if is_admission && object.kind() == "Cluster" && has_topology {
            phase.object(job, refusal)?;
            continue;
        }
        return Err(refusal.into());
    }
    Ok(())
}

/// The webhook gives this no code of its own.
fn is_topology_off(error: &Error) -> bool {
    error
        .status()
        .is_some_and(|status| status.message.contains("ClusterTopology feature flag"))
}
