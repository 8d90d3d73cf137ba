//! What can be known to fail before anything is changed.

use std::collections::BTreeSet;

use apiserver::{self, Cause, Discovery, Session};
use futures::future::try_join_all;
use manifest::{Id, Object, field_owners::handed_over};

use super::{
    change::Change,
    decide::Refusal,
    draft::served_by,
    job::{Fault, Job, MANAGER},
    objects::{self, is_helm, release_of},
};
use crate::{
    resources::{
        ownership::{self, Finality},
        report::{bullets, capped},
    },
    terraform::Diagnostic,
};

pub fn refusal(job: &Job<'_>, tenant: Option<&Id>, refusal: Refusal) -> Diagnostic {
    match refusal {
        Refusal::Exists => exists(job, tenant, Finality::Final),
        Refusal::Superseded => ownership::superseded(&job.subject),
        Refusal::Missing => Diagnostic::error(
            format!("There is no {} to take over", job.subject),
            "This state came from an import or a `moved` block, but the configured cluster has no such release. Check `tenant`, \
             `kubernetes` and the provider block. To install it there after all, remove it from the state first.",
        ),
    }
}

pub fn exists(job: &Job<'_>, tenant: Option<&Id>, finality: Finality) -> Diagnostic {
    let import_id = tenant.map_or_else(
        || job.id.to_string(),
        |tenant| format!("{tenant}/{}", job.id),
    );
    let subject = format!("a {}", job.subject);
    ownership::already_exists(&subject, "kaas_cni_release", &import_id, finality)
}

/// The refusal to take objects that belong to something else, if there are any.
pub fn foreign_objects(job: &Job<'_>, change: &Change, finality: Finality) -> Option<Diagnostic> {
    let describe = |live: &&Object| match release_of(live) {
        Some(release) => format!("{live}, of release {release}"),
        None => live.to_string(),
    };
    let foreign: Vec<String> = change.foreign().iter().map(describe).collect();
    (!foreign.is_empty()).then(|| {
        let cause = format!(
            "These exist already, and are not part of this release:\n{}\n\n",
            bullets(capped(foreign, 25))
        );
        finality.refusal(
            format!("Objects of {} already exist", job.subject),
            &job.redactor().clean(&cause),
            "Set `take_ownership = true` to adopt them.",
        )
    })
}

/// The objects whose kind is not served, and that no CRD in the release will serve.
pub fn unserved<'a>(change: &'a Change, discovery: &Discovery) -> Vec<&'a Object> {
    let hooks = change
        .record
        .hooks
        .iter()
        .filter(|hook| hook.kind == "CustomResourceDefinition");
    let hooks: Vec<Object> = hooks
        .filter_map(|hook| objects::parse(&hook.manifest).ok())
        .flatten()
        .collect();
    let coming: BTreeSet<String> = change
        .objects
        .iter()
        .chain(&change.crds)
        .chain(&hooks)
        .flat_map(served_by)
        .collect();
    let is_served = |object: &&Object| {
        discovery
            .find(object.api_version(), object.kind())
            .is_some()
            || coming.contains(&format!("{}/{}", object.api_version(), object.kind()))
    };
    change
        .objects
        .iter()
        .filter(|object| !is_served(object))
        .collect()
}

/// Whether a CRD could yet serve the object. None can add to a built-in group, or add a version by appearing.
pub fn may_become_served(object: &Object, discovery: &Discovery) -> bool {
    object.group().contains('.')
        && discovery
            .find_any(object.api_version(), object.kind())
            .is_none()
}

/// Tries each update as a dry run. One that we may not try is left for the apply to find out.
pub async fn updates(job: &Job<'_>, session: &Session, change: &Change) -> Result<(), Fault> {
    let existing = change.unsettled().filter_map(|object| {
        Some((
            object,
            change.live(object).filter(|live| !live.is_terminating())?,
        ))
    });
    let trials: Vec<_> = existing
        .map(|(object, live)| try_update(session, change, object, live))
        .collect();
    let fixed = try_join_all(trials).await?.concat();
    if fixed.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "Kubernetes does not allow these fields to change:\n{}\n\nNothing was changed. Put the values back, or delete the \
         objects so that the next apply creates them anew.",
        bullets(fixed)
    );
    Err(Diagnostic::error(
        format!("Cannot update {} in place", job.subject),
        job.redactor().clean(&detail),
    )
    .into())
}

/// The immutable fields that the update would change.
async fn try_update(
    session: &Session,
    change: &Change,
    object: &Object,
    live: &Object,
) -> Result<Vec<String>, apiserver::Error> {
    let Err(error) = session.dry_run(&change.to_send(object), MANAGER).await else {
        return Ok(Vec::new());
    };
    let status = match &error {
        apiserver::Error::Refused { status, .. } => status,
        apiserver::Error::NotServed { .. } => return Ok(Vec::new()),
        _ => return Err(error),
    };
    let fixed: BTreeSet<String> = status
        .causes
        .iter()
        .filter(|cause| is_immutable(cause))
        .map(|cause| format!("{object}: {}", cause.field))
        .collect();
    // Other refusals may be cured by this very apply: by a new CRD or webhook, or by the removal of an earlier tool's fields.
    let is_certain = [422, 500].contains(&status.code)
        && !object.group().contains('.')
        && handed_over(live, object, MANAGER, &is_helm).is_none();
    if fixed.is_empty() && is_certain {
        Err(error)
    } else {
        Ok(fixed.into_iter().collect())
    }
}

/// The API has no code for this; validation says it in these words.
fn is_immutable(cause: &Cause) -> bool {
    let rule = cause.rule();
    [
        "immutable",
        "may not change",
        "may not be changed",
        "cannot change",
        "updates to",
        "cannot be changed",
    ]
    .iter()
    .any(|sign| rule.contains(sign))
}
