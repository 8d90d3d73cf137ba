//! The course of every create and update: survey, claim, check, take the Lease, write, finish.

use std::collections::BTreeMap;

use apiserver::Session;
use async_trait::async_trait;
use manifest::Object;

use super::{
    Failure, Holding, Job, MANAGER, Record, Standing, Survey, Wanted, Writer,
    claim::Claim,
    preflight::{self, Phase},
    removal,
    survey::owned_parts,
};
use crate::{
    resources::{
        arguments::{Adoption, Operation},
        ownership::{self, Token},
    },
    terraform::{Diagnostic, Outcome},
};

/// What a class and a tenant do differently.
#[async_trait]
pub trait Steps: Sync {
    /// What the checks found out for the writes.
    type Checked: Send + Sync;

    async fn check(
        &self,
        job: &Job<'_>,
        survey: &Survey,
        phase: Phase,
    ) -> Result<Self::Checked, Failure>;

    /// Writes, waits and prunes.
    async fn write(&self, writer: &mut Writer<'_>, checked: &Self::Checked) -> Result<(), Failure>;
}

#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Create,
    /// With the `drift` that the plan was made for.
    Update(Holding<'a>, &'a [String]),
}

impl Intent<'_> {
    pub fn operation(self) -> Operation {
        match self {
            Self::Create => Operation::Create,
            Self::Update(..) => Operation::Update,
        }
    }
}

/// What goes into state.
pub struct Written {
    pub token: String,
    pub templates: BTreeMap<String, String>,
    /// `None` if the create stopped before it.
    pub root: Option<Object>,
}

pub struct Course<'a, S> {
    pub job: &'a Job<'a>,
    pub wanted: &'a Wanted,
    pub adoption: &'a Adoption,
    pub intent: Intent<'a>,
    pub steps: &'a S,
}

struct Prepared<C> {
    survey: Survey,
    claim: Claim,
    /// `None` if there is nothing to write but the record.
    checked: Option<C>,
}

impl<S: Steps> Course<'_, S> {
    /// Creates or updates. `status` is told whether what was written is unfinished.
    pub async fn outcome<T>(&self, status: impl Fn(Written, bool) -> T) -> Outcome<T> {
        let is_create = matches!(self.intent, Intent::Create);
        let mut begun = None;
        let result = self.run(&mut begun).await;
        match self
            .job
            .conclude(if is_create { "create" } else { "update" }, result)
        {
            Ok(written) => Outcome::Done(status(written, false)),
            // A failed update keeps its prior state: the root says "pending", which every refresh shows as drift.
            Err(error) => Outcome::Failed {
                error,
                status: begun.filter(|_| is_create).map(|begun| status(begun, true)),
            },
        }
    }

    /// On failure, `begun` holds what a create must leave in state, if anything.
    async fn run(&self, begun: &mut Option<Written>) -> Result<Written, Failure> {
        let (job, id) = (self.job, &self.job.owner.id);
        let prepared = self.prepare().await?;
        if prepared.checked.is_none() && prepared.survey.record.protected == self.wanted.protected {
            let survey = &prepared.survey;
            return Ok(written(survey, &survey.record, survey.root()));
        }
        if self.adoption.create_namespace && prepared.survey.root().is_none() {
            job.session.ensure_namespace(&id.namespace, MANAGER).await?;
        }
        let lease = job
            .session
            .lease(&id.namespace, &job.owner.lease_name(), None)
            .await?;
        let result = self.write(lease.session(), prepared, begun).await;
        lease.release().await;
        result
    }

    async fn prepare(&self) -> Result<Prepared<S::Checked>, Failure> {
        let job = self.job;
        let mut survey = Survey::take(job, self.wanted).await?;
        let may_create = match self.intent {
            Intent::Create => true,
            Intent::Update(_, drift) => super::is_lost(&job.owner, drift),
        };
        // Server-side apply onto a terminating object succeeds, and is then lost with it.
        if let Some(root) = survey
            .root()
            .filter(|root| root.is_terminating() && may_create)
        {
            removal::await_root(job, root).await?;
            survey = Survey::take(job, self.wanted).await?;
        }
        if !may_create && survey.root().is_none_or(Object::is_terminating) {
            return Err(Diagnostic::error(
                format!("{} has been deleted since the plan", job.owner),
                "Nothing was changed. Plan again.",
            )
            .into());
        }
        let claim = self.claim(&survey)?;
        let is_idle = matches!(self.intent, Intent::Update(_, []))
            && survey.record.token.is_some()
            && survey.is_current();
        if is_idle {
            return Ok(Prepared {
                survey,
                claim,
                checked: None,
            });
        }
        if !self.adoption.take_ownership {
            preflight::strangers(job, &survey)?;
        }
        let checked = Some(self.steps.check(job, &survey, Phase::Apply).await?);
        Ok(Prepared {
            survey,
            claim,
            checked,
        })
    }

    fn claim(&self, survey: &Survey) -> Result<Claim, Diagnostic> {
        let owner = &self.job.owner;
        let Intent::Update(holding, _) = self.intent else {
            let found = survey.root().map(|_| &survey.record);
            return match Claim::of_create(
                owner.role,
                found,
                survey.is_current(),
                self.adoption.take_ownership,
            ) {
                Claim::Refuse => Err(ownership::already_exists(
                    &format!("a {owner}"),
                    owner.role.resource_type(),
                    &owner.id.to_string(),
                    ownership::Finality::Final,
                )),
                claim => Ok(claim),
            };
        };
        match survey.root().map(|root| holding.standing(root)) {
            Some(Standing::Superseded) => Err(ownership::superseded(&owner.to_string())),
            Some(Standing::Held) if !survey.record.unfinished => Ok(Claim::Manage),
            Some(Standing::Held) | None => Ok(Claim::Create),
        }
    }

    async fn write(
        &self,
        session: &Session,
        mut prepared: Prepared<S::Checked>,
        begun: &mut Option<Written>,
    ) -> Result<Written, Failure> {
        let job = self.job;
        // The checks came first so that a refusal writes nothing, not even a Lease. Its last holder may have written since.
        let root = session.get(&self.wanted.bundle.root.reference()).await?;
        let identity = |root: &Object| (root.uid().to_owned(), Record::on(root));
        if root.as_ref().map(identity) != prepared.survey.root().map(identity) {
            prepared = self.prepare().await?;
        }
        let Prepared {
            survey,
            claim,
            checked,
        } = &prepared;
        let mut writer = Writer {
            job,
            session,
            survey,
            record: survey.record.clone(),
            retired: survey.retired(&job.owner).cloned().collect(),
            root: survey.root().cloned(),
        };
        if let Some(checked) = checked {
            let mut kinds: Vec<_> = survey.wanted.others.iter().map(Object::reference).collect();
            kinds.extend(
                survey
                    .record
                    .entries()
                    .iter()
                    .map(|entry| entry.object.clone()),
            );
            writer.retired = owned_parts(job, kinds).await?;
            writer
                .retired
                .retain(|part| survey.wanted.get(&part.key()).is_none());
            writer.record.token = match self.intent {
                Intent::Create => Some(Token::after(
                    survey.record.token.as_ref(),
                    fastrand::u64(..),
                )),
                Intent::Update(holding, _) => Token::parse(holding.token),
            };
            writer.record.applied = None;
            writer.record.unfinished = *claim == Claim::Create;
            if let Err(failure) = self.steps.write(&mut writer, checked).await {
                // State for what was only being taken over would let a destroy delete it.
                *begun = (*claim == Claim::Create)
                    .then(|| written(survey, &writer.record, writer.root.as_ref()));
                return Err(failure);
            }
        }
        let finished = writer.finish(self.wanted.protected).await;
        let written = written(survey, &writer.record, writer.root.as_ref());
        if let Err(error) = finished {
            *begun = (*claim == Claim::Create).then_some(written);
            return Err(error.into());
        }
        if *claim == Claim::Recover {
            let detail = "This provider had already written it with the same content, so this state manages it from now on.";
            job.cx.warn(Diagnostic::warning(
                format!("Adopted {}", job.owner),
                detail,
            ));
        }
        Ok(written)
    }

    /// The checks of a plan.
    pub async fn foresee(&self, survey: &Survey) -> Result<Option<S::Checked>, Failure> {
        let job = self.job;
        if matches!(self.intent, Intent::Update(..)) {
            self.claim(survey)?;
        }
        preflight::warn_of_traps(job, &self.wanted.bundle).await?;
        // The second plan of a replacement sees what its first half will delete, and cannot tell it from a stranger.
        let is_clear = match self.intent {
            Intent::Create => survey.root().is_none(),
            Intent::Update(..) => !survey.root().is_some_and(Object::is_terminating),
        };
        if !is_clear {
            preflight::references(job, &survey.wanted).await?;
            return Ok(None);
        }
        if let Some(error) = preflight::strangers(job, survey)
            .err()
            .filter(|_| !self.adoption.take_ownership)
        {
            Phase::Plan.object(job, error)?;
        }
        self.steps.check(job, survey, Phase::Plan).await.map(Some)
    }
}

fn written(survey: &Survey, record: &Record, root: Option<&Object>) -> Written {
    Written {
        token: record
            .token
            .as_ref()
            .map(Token::to_string)
            .unwrap_or_default(),
        templates: survey.wanted.template_names(),
        root: root.cloned(),
    }
}

/// The root of an import, and the token for its state: the live one, or else one that its first update stamps.
pub async fn import(job: &Job<'_>) -> Result<Written, Failure> {
    let reference = job.owner.root();
    job.session
        .locate_any(&reference.api_version, &reference.kind)
        .await?;
    let missing = || {
        Diagnostic::error(
            format!("There is no {}", job.owner),
            "Check the id, which is namespace/name, and the provider's connection.",
        )
    };
    let root = job.root().await?.ok_or_else(missing)?;
    let token = Token::on(&root).unwrap_or_else(|| Token::after(None, fastrand::u64(..)));
    Ok(Written {
        token: token.to_string(),
        templates: BTreeMap::new(),
        root: Some(root),
    })
}
