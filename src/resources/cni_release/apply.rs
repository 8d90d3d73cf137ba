//! Create and update, which are one procedure: look, decide, take the Lease, roll out.

use std::time::Duration;

use apiserver::{Error, Session};
use helm::record::Status as RecordStatus;
use manifest::health::is_workload;
use tokio::time::Instant;

use super::{
    change::{Action, Change},
    decide::{self, Claim, Entry},
    desired::{ADOPTED, Desired},
    draft::Purpose,
    job::{Call, Fault, Job, MANAGER},
    model::{self, Behaviour, Status, Target},
    objects::is_home,
    packing, preflight,
    prepare::{self, ChartHandle, Preparation},
    refresh::UNFINISHED_UPDATE,
    rollout::{self, Rollout},
    target::{self, Link},
};
use crate::{
    resources::{
        arguments::{Adoption, Operation},
        charts,
        clusters::Clusters,
        ownership::{Finality, Token},
    },
    terraform::{Attributes, Context, Diagnostic, Outcome, State},
};

/// How long a kind is awaited that nothing in this release can provide: another's operator may be just starting.
const OTHERS_CRDS: Duration = Duration::from_secs(20);

pub async fn apply(
    cx: &Context<Clusters>,
    planned: &Attributes,
    prior: Option<&State<Status>>,
) -> Outcome<Status> {
    let mut apply = match Apply::new(cx, planned, prior) {
        Ok(apply) => apply,
        Err(error) => return error.into(),
    };
    let mut reached = None;
    match (apply.run(&mut reached).await, reached) {
        (Ok(status), _) => Outcome::Done(status),
        (Err(fault), status) => {
            let error = apply
                .job
                .word(if prior.is_some() { "update" } else { "install" }, fault);
            Outcome::Failed { error, status }
        }
    }
}

struct Apply<'a> {
    job: Job<'a>,
    planned: &'a Attributes,
    prior: Option<&'a State<Status>>,
    target: Target,
    behaviour: Behaviour,
    adoption: Adoption,
    allowed: Duration,
}

/// A change that this state may make.
struct Admitted {
    change: Change,
    token: Token,
    entry: Entry,
}

impl Admitted {
    /// Whether it takes what ran before this state came. State for that would let a destroy delete it.
    fn is_taking(&self) -> bool {
        matches!(self.entry, Entry::Adopt | Entry::TakeOver)
            || self.change.record.annotation(ADOPTED).is_some()
    }
}

impl<'a> Apply<'a> {
    fn new(
        cx: &'a Context<Clusters>,
        planned: &'a Attributes,
        prior: Option<&'a State<Status>>,
    ) -> Result<Self, Diagnostic> {
        let target: Target = planned.get()?;
        Ok(Self {
            job: Job::new(cx, model::id(planned)?, target.tenant.as_ref()),
            allowed: model::allowed(
                planned,
                if prior.is_some() {
                    Operation::Update
                } else {
                    Operation::Create
                },
            )?,
            behaviour: planned.get()?,
            adoption: planned.get()?,
            planned,
            prior,
            target,
        })
    }

    /// `reached` is what to save if this fails.
    async fn run(&mut self, reached: &mut Option<Status>) -> Result<Status, Fault> {
        let reach =
            target::reach_patiently(&self.job, &self.target, Instant::now() + self.allowed).await?;
        let link = reach.required(&self.target)?;
        link.session.api().may_be_starting();
        let outcome = self.run_at(&link, reached).await;
        self.job.pass_on_warnings(&link.session);
        outcome
    }

    async fn run_at(&self, link: &Link, reached: &mut Option<Status>) -> Result<Status, Fault> {
        let (job, session) = (&self.job, &link.session);
        let desired = Desired::of(
            self.planned,
            Some(session.api().server()),
            &mut job.redactor(),
        )?;
        let desired =
            desired.ok_or_else(|| Diagnostic::bug("The arguments are unknown during apply."))?;
        let request = charts::request(
            self.planned.get()?,
            self.planned.get()?,
            Some(&job.cx.provider),
        );
        let mut chart = ChartHandle::new(request, self.planned.known()?.unwrap_or_default());
        let recalling = session.cached(&job.topic(Call::Apply));
        let cluster_uid = recalling.cluster_uid().await?;
        let claim = claim(job, self.prior, &cluster_uid, self.adoption.take_ownership);
        let preparation = Preparation {
            job,
            desired: &desired,
            claim: &claim,
            skip_crds: self.behaviour.skip_crds,
            purpose: Purpose::Apply,
        };

        let mut admitted = self.admit(&preparation, &recalling, &mut chart).await?;
        drop(recalling);
        self.make_namespace(session, &admitted.change).await?;
        let lease = job.store(session).lease(None).await?;
        let work = async {
            let session = lease.session();
            if !job
                .store(session)
                .index()
                .await?
                .is_same(&admitted.change.history)
            {
                admitted = self.admit(&preparation, session, &mut chart).await?;
            }
            self.announce(&admitted);
            let rollout = Rollout {
                job,
                link,
                session,
                behaviour: &self.behaviour,
                token: &admitted.token,
            };
            let outcome = rollout.run(&mut admitted.change).await;
            let status = status(&admitted, chart.digest(), &cluster_uid);
            let Err(fault) = outcome else {
                return Ok(status);
            };
            let rolled_back = self.roll_back(&rollout, &admitted.change, &fault).await;
            if !matches!(fault, Fault::Overtaken(_)) {
                *reached = self.after_failure(&claim, &admitted, status, rolled_back);
            }
            Err(fault)
        };
        let outcome = work.await;
        lease.release().await;
        outcome
    }

    /// What the state should say once a rollout has failed, or `None` to leave it as it was.
    fn after_failure(
        &self,
        claim: &Claim,
        admitted: &Admitted,
        mut status: Status,
        rolled_back: Option<u32>,
    ) -> Option<Status> {
        let is_own = match (claim, self.prior) {
            (Claim::Held { .. }, _) => true,
            (Claim::Unbound, _) => false,
            // A failed update keeps its prior arguments, so its status must not speak of another target.
            (Claim::New { .. }, prior) => {
                !admitted.is_taking()
                    && prior.is_none_or(|prior| self.planned.same::<Target>(&prior.arguments))
            }
        };
        let Some(prior) = self.prior else {
            return is_own.then_some(Status {
                unfinished: true,
                ..status
            });
        };
        match rolled_back {
            Some(revision) => {
                (status.revision, status.status) = (revision, RecordStatus::Deployed.to_string());
            }
            None => status.drift = vec![UNFINISHED_UPDATE.to_owned()],
        }
        let Status {
            chart_version,
            app_version,
            chart_digest,
            unfinished,
            ..
        } = prior.status.clone();
        is_own.then_some(Status {
            chart_version,
            app_version,
            chart_digest,
            unfinished,
            ..status
        })
    }

    /// Everything that can refuse the change, before anything is written.
    async fn admit(
        &self,
        preparation: &Preparation<'_>,
        session: &Session,
        chart: &mut ChartHandle,
    ) -> Result<Admitted, Fault> {
        let job = &self.job;
        let mut change = preparation.change(session, chart).await?;
        if chart.has_changed() {
            let detail =
                "The chart is no longer the one that was planned. Nothing was changed. Plan again.";
            return Err(
                Diagnostic::error("The chart changed after the plan", detail)
                    .at("chart")
                    .into(),
            );
        }
        let (entry, token) = decide::admit(
            preparation.claim,
            &change.history,
            change.action != Action::Add,
        )
        .map_err(|refusal| preflight::refusal(job, self.target.tenant.as_ref(), refusal))?;
        match preflight::foreign_objects(job, &change, Finality::Final) {
            Some(refusal) if !self.adoption.take_ownership => return Err(refusal.into()),
            found if change.history.base().is_none() => {
                let was_adopting = change
                    .history
                    .records_in_effect()
                    .any(|record| record.annotation(ADOPTED).is_some());
                if found.is_some() || was_adopting {
                    change.record.set_annotation(ADOPTED, "true");
                }
            }
            Some(_) | None => {}
        }
        self.check_kinds(preparation.desired, session, &change)
            .await?;
        preflight::updates(job, session, &change).await?;
        packing::check_size(&change.record)?;
        rollout::begin(job, &mut change);
        Ok(Admitted {
            change,
            token,
            entry,
        })
    }

    /// An object from `manifests` may wait for a CRD that the release's own operator creates.
    async fn check_kinds(
        &self,
        desired: &Desired,
        session: &Session,
        change: &Change,
    ) -> Result<(), Error> {
        let discovery = session.discover().await?;
        let has_operator = change.objects.iter().any(is_workload);
        for object in preflight::unserved(change, &discovery) {
            let (api_version, kind) = (object.api_version(), object.kind());
            let is_from_manifests = desired
                .manifests
                .iter()
                .any(|given| given.api_version() == api_version && given.kind() == kind);
            if !preflight::may_become_served(object, &discovery) {
                session.locate(api_version, kind).await?;
            } else if !(has_operator && is_from_manifests) {
                let brief = session.until(session.deadline().min(Instant::now() + OTHERS_CRDS));
                brief
                    .await_kind(api_version, kind)
                    .await
                    .map_err(|error| match error {
                        Error::TimedOut { .. } => discovery.not_served(api_version, kind),
                        other => other,
                    })?;
            }
        }
        Ok(())
    }

    /// The Lease and the record need their namespace first, even if it is one of the release's own objects.
    async fn make_namespace(&self, session: &Session, change: &Change) -> Result<(), Error> {
        match change
            .objects
            .iter()
            .find(|object| is_home(object, &change.id))
            .map(|home| (home, change.live(home)))
        {
            Some((_, Some(live))) if !live.is_terminating() => Ok(()),
            Some((home, leaving)) => {
                session.wait_gone(leaving.as_slice()).await?;
                session.apply(home, MANAGER).await.map(drop)
            }
            None if self.adoption.create_namespace && change.history.is_absent() => {
                session
                    .ensure_namespace(&change.id.namespace, MANAGER)
                    .await
            }
            None => Ok(()),
        }
    }

    fn announce(&self, Admitted { change, entry, .. }: &Admitted) {
        let subject = &self.job.subject;
        if *entry == Entry::Adopt {
            let detail = "It was installed by this provider with the same chart and values, so it is now managed from this state and from no other.";
            self.job
                .warn(format!("Adopted the existing {subject}"), detail);
        } else if let Some(newest) = change
            .history
            .newest()
            .filter(|newest| newest.status != RecordStatus::Deployed && !change.history.is_absent())
        {
            let detail = format!(
                "Revision {} was left as {}. This apply goes on from there, and uninstalls nothing.",
                newest.revision, newest.status
            );
            self.job
                .warn(format!("Resuming the unfinished {subject}"), &detail);
        }
    }

    /// With `atomic`, undoes a failed upgrade and returns the revision that did so.
    async fn roll_back(&self, failed: &Rollout<'_>, change: &Change, fault: &Fault) -> Option<u32> {
        let has_stopped = matches!(
            fault,
            Fault::Overtaken(_) | Fault::Cluster(Error::Cancelled { .. } | Error::LeaseLost { .. })
        );
        let is_failed_upgrade = change.history.base().is_some()
            && change.action != Action::Keep
            && change.record.info.status == RecordStatus::Failed;
        if !self.behaviour.atomic || has_stopped || !is_failed_upgrade {
            return None;
        }
        let (job, session) = (
            &self.job,
            failed.session.until(Instant::now() + self.allowed),
        );
        let attempt = async {
            let Some(mut change) = prepare::roll_back(job, &session).await? else {
                return Ok(None);
            };
            rollout::begin(job, &mut change);
            Rollout {
                session: &session,
                ..*failed
            }
            .run(&mut change)
            .await?;
            job.warn(
                format!("Rolled {} back", job.subject),
                &format!(
                    "{}, as revision {}.",
                    change.record.info.description, change.record.revision
                ),
            );
            Ok(Some(change.record.revision))
        };
        attempt.await.unwrap_or_else(|fault| {
            let error = job.word("roll back", fault);
            job.warn(error.summary, &error.detail);
            None
        })
    }
}

/// On what grounds the state comes to the cluster with this UID. It warns if that is another than before.
pub fn claim(
    job: &Job<'_>,
    prior: Option<&State<Status>>,
    cluster_uid: &str,
    take_ownership: bool,
) -> Claim {
    let Some(prior) = prior else {
        return Claim::New { take_ownership };
    };
    if !model::is_bound(prior) {
        return Claim::Unbound;
    }
    if prior.status.cluster_uid.as_deref() != Some(cluster_uid) {
        let detail = "The release is installed there. Whatever the earlier cluster has is left alone, and is no longer tracked.";
        job.warn(
            format!("The target of {} is now another cluster", job.subject),
            detail,
        );
        return Claim::New { take_ownership };
    }
    Claim::Held {
        token: prior.status.owner_token.clone(),
        revision: model::applied_revision(prior),
    }
}

fn status(
    Admitted { change, token, .. }: &Admitted,
    chart_digest: Option<&str>,
    cluster_uid: &str,
) -> Status {
    let record = &change.record;
    Status {
        id: change.id.to_string(),
        revision: record.revision,
        status: record.info.status.to_string(),
        chart_version: chart_digest.map(|_| record.chart_version().to_owned()),
        app_version: chart_digest.map(|_| record.app_version().to_owned()),
        chart_digest: chart_digest.map(str::to_owned),
        drift: Vec::new(),
        cluster_uid: Some(cluster_uid.to_owned()),
        owner_token: Some(token.to_string()),
        unfinished: false,
    }
}
