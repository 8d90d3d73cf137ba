//! Asking the server whether a plan's writes can succeed, before any is made.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Cause, Discovery, Session, Write};
use futures::future::try_join_all;
use manifest::{Object, ObjectRef, field_owners::handed_over, health::is_workload};

use crate::{
    objects::{self, MANAGER, served_by},
    plan::Plan,
    revision::Revision,
    spec::Spec,
};

/// How long a kind is awaited that nothing in this release can provide: another's operator may be just starting.
const OTHERS_CRDS: Duration = Duration::from_secs(20);

const DRY_RUNS: Duration = Duration::from_secs(10);

/// The objects whose kind is not served, and that no CRD in the release will serve.
pub fn unserved<'a>(revision: &'a Revision, discovery: &Discovery) -> Vec<&'a Object> {
    let hooks =
        (revision.record.hooks.iter()).filter(|hook| hook.kind == "CustomResourceDefinition");
    let hooks: Vec<Object> = hooks
        .filter_map(|hook| objects::parse(&hook.manifest).ok())
        .flatten()
        .collect();
    let all = revision.objects.iter().chain(&revision.crds).chain(&hooks);
    let coming: BTreeSet<String> = all.flat_map(served_by).collect();
    let is_unserved = |object: &&Object| {
        let (api_version, kind) = (object.api_version(), object.kind());
        discovery.find(api_version, kind).is_none()
            && !coming.contains(&format!("{api_version}/{kind}"))
    };
    revision.objects.iter().filter(is_unserved).collect()
}

/// Refuses a kind that will not be served. An object from `manifests` may wait for the release's own operator.
pub async fn kinds(
    session: &Session,
    spec: &Spec,
    revision: &Revision,
) -> Result<(), apiserver::Error> {
    let discovery = session.discover().await?;
    let has_operator = revision.objects.iter().any(is_workload);
    for object in unserved(revision, &discovery) {
        let (api_version, kind) = (object.api_version(), object.kind());
        let is_alike = |given: &Object| given.api_version() == api_version && given.kind() == kind;
        // No CRD can add to a built-in group, or add a version by appearing.
        if !object.group().contains('.') || discovery.find_any(api_version, kind).is_some() {
            session.locate(api_version, kind).await?;
        } else if !(has_operator && spec.manifests.iter().any(is_alike)) {
            match session
                .within(OTHERS_CRDS)
                .await_kind(api_version, kind)
                .await
            {
                Err(apiserver::Error::TimedOut { .. }) => {
                    return Err(discovery.not_served(api_version, kind));
                }
                other => other?,
            };
        }
    }
    Ok(())
}

/// Tries each update as a dry run, and returns the immutable fields that would change.
///
/// One that we may not try, or that gets no answer, is left for the apply to find out: it may be
/// the one that mends the webhook which does not answer.
pub async fn updates(
    session: &Session,
    plan: &Plan,
) -> Result<Vec<(ObjectRef, String)>, apiserver::Error> {
    let left = session
        .deadline()
        .saturating_duration_since(tokio::time::Instant::now());
    let brief = session.within(DRY_RUNS.min(left / 3));
    let trials: Vec<_> = plan
        .writes()
        .map(|write| try_update(&brief, write))
        .collect();
    Ok(try_join_all(trials).await?.concat())
}

/// The immutable fields that the write would change.
async fn try_update(
    session: &Session,
    Write { object, live, .. }: &Write,
) -> Result<Vec<(ObjectRef, String)>, apiserver::Error> {
    let Some(live) = live.as_ref().filter(|live| !live.is_terminating()) else {
        return Ok(Vec::new());
    };
    let error = match session.dry_run(object, MANAGER.name).await {
        Ok(_) | Err(apiserver::Error::NotServed { .. } | apiserver::Error::Unreachable { .. }) => {
            return Ok(Vec::new());
        }
        Err(error) => error,
    };
    let Some(status) = error.status() else {
        return Err(error);
    };
    let fixed = status.causes.iter().filter(|cause| is_immutable(cause));
    let fixed: BTreeSet<_> = fixed
        .map(|cause| (object.reference(), cause.field.clone()))
        .collect();
    // Other refusals may be cured by this very apply: by a new CRD or webhook, or by the removal of an earlier tool's fields.
    let is_certain = [422, 500].contains(&status.code)
        && !object.group().contains('.')
        && handed_over(live, object, MANAGER.name, &MANAGER.is_ours).is_none();
    if fixed.is_empty() && is_certain {
        Err(error)
    } else {
        Ok(fixed.into_iter().collect())
    }
}

/// The API has no code for this; validation says it in these words.
fn is_immutable(cause: &Cause) -> bool {
    const SIGNS: [&str; 6] = [
        "immutable",
        "may not change",
        "may not be changed",
        "cannot change",
        "updates to",
        "cannot be changed",
    ];
    let rule = cause.rule();
    SIGNS.iter().any(|sign| rule.contains(sign))
}
