//! Asking the server whether a plan's writes can succeed, before any is made.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Cause, Discovery, Error, Session, Status, Write};
use futures::future::{join_all, try_join_all};
use manifest::{
    Object, ObjectKey, ObjectRef, health::is_workload, is_built_in, plain::is_plain_config_map,
};

use crate::{
    objects::{self, MANAGER, served_by},
    occupants::is_container,
    plan::{Plan, deletes_claims},
    revision::Revision,
    spec::{Options, Spec},
};

/// How long a kind is awaited that nothing in this release can provide: another's operator may be just starting.
const OTHERS_CRDS: Duration = Duration::from_secs(20);

const DRY_RUNS: Duration = Duration::from_secs(10);

/// Where an object is tried whose own namespace is yet to be made. Every cluster has it, and it is all but empty.
const STAND_IN: &str = "kube-public";

/// The objects whose kind is not served, and that no CRD in the release will serve. A kind that is only down is not among them.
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
            && !discovery.is_silent(api_version)
            && !coming.contains(&format!("{api_version}/{kind}"))
    };
    revision.objects.iter().filter(is_unserved).collect()
}

/// Whether an object whose kind is not served is of an API that Kubernetes has removed. An upgrade brings only stable ones.
pub fn is_retired(object: &Object) -> bool {
    is_built_in(object.group())
        && ["alpha", "beta"]
            .iter()
            .any(|stage| object.api_version().contains(stage))
}

/// The namespaces of new objects that do not exist. The release's own is often another resource's to make.
pub async fn absent_namespaces(session: &Session, plan: &Plan) -> Vec<String> {
    let is_made = |name: &&str| {
        *name == plan.revision.record.namespace || name.is_empty() || plan.makes_namespace(name)
    };
    let new = plan.writes().filter(|write| !is_update(write));
    let names: BTreeSet<&str> = new.map(|write| write.object.namespace()).collect();
    let is_absent = async |name: &str| {
        matches!(session.get(&ObjectRef::namespace(name)).await, Ok(None)).then(|| name.to_owned())
    };
    let reads: Vec<_> = (names.into_iter().filter(|name| !is_made(name)))
        .map(is_absent)
        .collect();
    join_all(reads).await.into_iter().flatten().collect()
}

/// Refuses a kind that will not be served. An object from `manifests` may wait for the release's own operator.
pub async fn kinds(session: &Session, spec: &Spec, revision: &Revision) -> Result<(), Error> {
    let discovery = session.discover().await?;
    let has_operator = revision.objects.iter().any(is_workload);
    for object in unserved(revision, &discovery) {
        let (api_version, kind) = (object.api_version(), object.kind());
        let is_alike = |given: &Object| given.api_version() == api_version && given.kind() == kind;
        // No CRD can add to a built-in group, or add a version by appearing.
        if is_built_in(object.group()) || discovery.find_any(api_version, kind).is_some() {
            session.locate(api_version, kind).await?;
        } else if !(has_operator && spec.manifests.iter().any(is_alike)) {
            match session
                .within(OTHERS_CRDS)
                .await_kind(api_version, kind)
                .await
            {
                Err(Error::TimedOut { .. }) => {
                    return Err(discovery.not_served(api_version, kind));
                }
                other => other?,
            };
        }
    }
    Ok(())
}

/// What the dry runs found, short of a certain refusal.
#[derive(Default)]
pub struct Findings {
    /// The immutable fields that would change.
    pub immutable: Vec<(ObjectRef, String)>,
    /// Those of their objects that are otherwise valid, and can be made anew with no loss of data.
    pub replaceable: BTreeSet<ObjectKey>,
    /// Refusals that something in the same run may cure.
    pub doubts: Vec<Error>,
    /// Whether the identity may not make some of the dry runs.
    pub is_denied: bool,
}

pub fn is_update(write: &Write) -> bool {
    write.live.is_some()
}

/// Tries each write that `is_chosen` as a dry run.
///
/// One that we may not try, or that gets no answer, is left for the apply to find out: it may be
/// the one that mends the webhook which does not answer.
pub async fn writes(
    session: &Session,
    plan: &Plan,
    is_chosen: impl Fn(&Write) -> bool,
) -> Result<Findings, Error> {
    let left = session
        .deadline()
        .saturating_duration_since(tokio::time::Instant::now());
    let (brief, discovery) = (
        session.within(DRY_RUNS.min(left / 3)),
        session.discover().await?,
    );
    // What is deleted first has no live object either, but would be tried as an update.
    let new = plan.creates();
    let is_possible = |write: &&Write| {
        discovery
            .find(write.object.api_version(), write.object.kind())
            .is_some()
            && !write.live.as_ref().is_some_and(Object::is_terminating)
            && (is_update(write)
                || (new.contains(&write.object.reference()) && !is_plain_config_map(&write.object)))
    };
    let mut hooks = plan.hook_writes();
    hooks.retain_mut(|Write { object, .. }| {
        let endpoint = discovery.find(object.api_version(), object.kind());
        let placed =
            endpoint.map(|endpoint| endpoint.place(object, &plan.revision.record.namespace));
        placed.is_some() && !is_plain_config_map(object)
    });
    let chosen: Vec<&Write> = (plan.writes().filter(is_possible))
        .chain(&hooks)
        .filter(|write| is_chosen(write))
        .collect();
    let trials: Vec<_> = chosen
        .iter()
        .map(|write| {
            let home = ObjectRef::namespace(write.object.namespace());
            refusal_of(&brief, write, new.contains(&home))
        })
        .collect();
    let mut findings = Findings::default();
    for (write, refusal) in chosen.iter().zip(try_join_all(trials).await?) {
        if let Some(refusal) = refusal {
            findings.judge(write, refusal, &discovery)?;
        }
    }
    Ok(findings)
}

/// The objects that `force_update` replaces.
pub async fn to_replace(
    session: &Session,
    options: &Options,
    plan: &Plan,
) -> Result<BTreeSet<ObjectKey>, Error> {
    if !options.force_update {
        return Ok(BTreeSet::new());
    }
    Ok(writes(session, plan, is_update).await?.replaceable)
}

/// `is_early` says that the same plan makes the object's namespace.
async fn refusal_of(
    session: &Session,
    write: &Write,
    is_early: bool,
) -> Result<Option<Error>, Error> {
    async fn attempt(
        session: &Session,
        object: &Object,
        is_lenient: bool,
    ) -> Result<Object, Error> {
        if is_lenient {
            session.dry_run_leniently(object, MANAGER.name).await
        } else {
            session.dry_run(object, MANAGER.name).await
        }
    }
    let (object, is_lenient) = (&write.object, write.is_lenient && !write.follows_crd);
    if !is_early {
        match attempt(session, object, is_lenient).await {
            Err(Error::Refused { status, .. })
                if status.code == 404 && status.name == object.namespace() => {}
            Ok(_) | Err(Error::NotServed { .. } | Error::Unreachable { .. }) => return Ok(None),
            Err(refusal @ Error::Refused { .. }) => return Ok(Some(refusal)),
            Err(error) => return Err(error),
        }
    }
    let mut elsewhere = object.clone();
    elsewhere.set_namespace(STAND_IN);
    Ok(
        match attempt(&session.muted(), &elsewhere, is_lenient).await {
            // Admission goes by the namespace, and validation does not.
            Err(Error::Refused { status, .. }) if is_invalid(&status) => Some(Error::Refused {
                action: format!("dry-run {object}"),
                status,
            }),
            _ => None,
        },
    )
}

impl Findings {
    /// Fails if the write cannot succeed whatever comes before it.
    fn judge(&mut self, write: &Write, refusal: Error, discovery: &Discovery) -> Result<(), Error> {
        let (object, Some(status)) = (&write.object, refusal.status()) else {
            return Err(refusal);
        };
        let fixed: BTreeSet<_> = (status.causes.iter().filter(|cause| is_immutable(cause)))
            .map(|cause| (object.reference(), cause.field.clone()))
            .collect();
        let changes_hands = || {
            (write.live.as_ref())
                .is_some_and(|live| write.owners(live, MANAGER, discovery).is_some())
        };
        if refusal.is_denied() {
            self.is_denied = true;
        } else if !fixed.is_empty() {
            // A new object meets one of its name only where the plan has not looked for it.
            if let Some(live) = &write.live {
                self.immutable.extend(fixed);
                let is_valid = status.causes.iter().all(is_immutable) || changes_hands();
                self.replaceable
                    .extend((is_valid && !holds_data(live)).then(|| live.key()));
            }
        } else if write.follows_crd || changes_hands() {
            // The apply changes the CRD, or removes others' fields, before it writes this.
        } else if is_invalid(status) && is_built_in(object.group()) {
            return Err(refusal);
        } else if [400, 422, 500].contains(&status.code) || status.message.contains("denied") {
            self.doubts.push(refusal);
        }
        Ok(())
    }
}

/// Whether the object itself is at fault. A port or an address that is taken may be given up first.
fn is_invalid(status: &Status) -> bool {
    let is_own_fault =
        |cause: &Cause| !cause.field.is_empty() && !cause.message.contains("already allocated");
    match status.code {
        422 => status.causes.iter().any(is_own_fault),
        500 => !status.message.contains("denied the request"),
        _ => false,
    }
}

fn holds_data(live: &Object) -> bool {
    is_container(live)
        || ["PersistentVolume", "PersistentVolumeClaim"].contains(&live.kind())
        || deletes_claims(live)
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
