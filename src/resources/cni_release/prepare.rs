//! Reading what is live and choosing the revision to bring about. Nothing here writes.
//!
//! A stored revision is used again wherever it holds what is wanted, because a new render would
//! bring new certificates.

use apiserver::{Discovery, Session};
use futures::future::{OptionFuture, join3, try_join};
use helm::{
    record::{Record, Status},
    source::{Fetched, Request},
};
use manifest::{Object, ObjectRef, health::is_workload};
use tokio::time::Instant;

use super::{
    change::{Action, Change},
    decide::Claim,
    desired::Desired,
    draft::{Drafter, Facts, Generated, Purpose},
    history::History,
    job::{Fault, Job},
    model::Pin,
    objects,
    sight::Sight,
    store::Store,
};
use crate::{resources::charts, terraform::Diagnostic};

/// The chart, fetched only if it turns out to be needed.
pub struct ChartHandle {
    request: Option<Request>,
    /// The digest that is installed or planned, which may spare the fetch.
    expected: Option<String>,
    pub fetched: Option<Fetched>,
}

impl ChartHandle {
    pub fn new(request: Option<Request>, pin: Pin) -> Self {
        let expected = pin.chart_digest.filter(|_| request.is_some());
        Self {
            request: request.map(|request| Request {
                installed: pin.chart_version,
                ..request
            }),
            expected,
            fetched: None,
        }
    }

    pub async fn fetch(&mut self, job: &Job<'_>, deadline: Instant) -> Result<(), Diagnostic> {
        if let (Some(request), None) = (&self.request, &self.fetched) {
            self.fetched = Some(charts::fetch(job.cx, request, deadline).await?);
        }
        Ok(())
    }

    pub fn is_local(&self) -> bool {
        self.request.as_ref().is_some_and(Request::is_local)
    }

    pub fn digest(&self) -> Option<&str> {
        self.fetched
            .as_ref()
            .map(|fetched| fetched.digest.as_str())
            .or(self.expected.as_deref())
    }

    /// Whether the chart has turned out to be another than was expected.
    pub fn has_changed(&self) -> bool {
        self.expected.is_some() && self.digest() != self.expected.as_deref()
    }
}

pub struct Preparation<'a> {
    pub job: &'a Job<'a>,
    pub desired: &'a Desired,
    pub claim: &'a Claim,
    pub skip_crds: bool,
    pub purpose: Purpose,
}

struct Content {
    record: Record,
    objects: Vec<Object>,
    crds: Vec<Object>,
    generated: Generated,
}

impl Content {
    fn stored(job: &Job<'_>, record: Record, discovery: &Discovery) -> Result<Self, Diagnostic> {
        let objects = objects::written(&record.manifest, &job.id, Some(discovery))?;
        job.redactor().add_secrets(&objects);
        Ok(Self {
            record,
            objects,
            crds: Vec::new(),
            generated: Generated::new(),
        })
    }

    fn references(&self) -> Vec<ObjectRef> {
        let all = self.objects.iter().chain(&self.crds);
        all.map(Object::reference).collect()
    }

    fn into_change(self, job: &Job<'_>, history: History, action: Action, sight: Sight) -> Change {
        Change {
            id: job.id.clone(),
            history,
            action,
            record: self.record,
            objects: self.objects,
            crds: self.crds,
            generated: self.generated,
            earlier: sight.earlier,
            live: sight.live,
        }
    }
}

impl Preparation<'_> {
    pub async fn change(
        &self,
        session: &Session,
        chart: &mut ChartHandle,
    ) -> Result<Change, Fault> {
        let store = self.job.store(session);
        let history = async {
            match self.claim {
                Claim::New { .. } => store.history_if_any().await,
                Claim::Unbound | Claim::Held { .. } => store.history().await,
            }
        };
        let (history, facts) = try_join(history, async { Ok(Facts::of(session).await?) }).await?;
        let content = async {
            match self.finished(store, &history, chart.digest()).await? {
                Some(record) => Ok(Content::stored(self.job, record, &facts.discovery)?),
                None => self.rendered(&history, &facts, chart).await,
            }
        };
        let (mut content, mut sight) =
            try_join(content, Sight::ahead(self.job, session, &history)).await?;
        let action = match history
            .newest_record()
            .filter(|newest| holds_same(newest, &content.record))
            .map(|newest| newest.info.status)
        {
            Some(Status::Deployed) => Action::Keep,
            Some(
                Status::PendingInstall
                | Status::PendingUpgrade
                | Status::PendingRollback
                | Status::Failed,
            ) => Action::Resume,
            Some(
                Status::Superseded | Status::Uninstalling | Status::Uninstalled | Status::Unknown,
            )
            | None => Action::Add,
        };
        content.record = match (action, history.newest_record()) {
            (Action::Keep | Action::Resume, Some(newest)) => newest.clone(),
            _ => as_next(content.record, &history),
        };
        self.desired.sign(&mut content.record, chart.digest());
        if self.is_outline(&history) && is_ground_clear(session, &content).await? {
            session.expect(content.references());
        } else {
            sight
                .look_for(self.job, session, content.references())
                .await?;
        }
        Ok(content.into_change(self.job, history, action, sight))
    }

    /// Whether this previews a first install that is to take nothing over.
    fn is_outline(&self, history: &History) -> bool {
        let is_plain = matches!(self.claim, Claim::New { take_ownership } if !take_ownership);
        self.purpose == Purpose::Preview && is_plain && history.is_absent()
    }

    /// A record that we rendered from just these inputs and that was once wholly in place.
    async fn finished(
        &self,
        store: Store<'_>,
        history: &History,
        digest: Option<&str>,
    ) -> Result<Option<Record>, Fault> {
        let is_wanted = |record: &&Record| self.desired.made(record, digest);
        if let Some(base) = history.base_record().filter(is_wanted) {
            return Ok(Some(base.clone()));
        }
        // Helm has moved on from the revision that this state applied.
        let Claim::Held { revision, .. } = self.claim else {
            return Ok(None);
        };
        match history.entries.get(revision).map(|entry| entry.status) {
            Some(Status::Superseded) => Ok(store
                .record(*revision)
                .await?
                .filter(|record| is_wanted(&record))),
            Some(_) | None => Ok(None),
        }
    }

    async fn rendered(
        &self,
        history: &History,
        facts: &Facts,
        chart: &mut ChartHandle,
    ) -> Result<Content, Fault> {
        chart.fetch(self.job, facts.session.deadline()).await?;
        let drafter = Drafter {
            job: self.job,
            desired: self.desired,
            chart: chart.fetched.as_ref().map(|fetched| fetched.chart.clone()),
            facts: Some(facts),
            skip_crds: self.skip_crds,
        };
        let mut crds = drafter.crds()?;
        for definition in &mut crds {
            objects::place(definition, &self.job.id, Some(&facts.discovery));
        }
        // An unfinished revision may have failed on what the cluster was like then, so it too is compared.
        let is_candidate = |record: &&Record| {
            self.desired.made(record, chart.digest())
                || self.desired.may_have_made(record, drafter.chart.as_deref())
        };
        for record in history.records.values().rev().filter(is_candidate) {
            let is_upgrade = history.base().is_some() && record.revision > 1;
            let draft = drafter
                .draft(record.revision, is_upgrade, &crds, Purpose::Preview)
                .await?;
            let stored = Content::stored(self.job, record.clone(), &facts.discovery)?;
            if draft.matches(record, &stored.objects) {
                return Ok(Content { crds, ..stored });
            }
        }
        let draft = drafter
            .draft(
                history.next_revision(),
                history.base().is_some(),
                &crds,
                if self.is_outline(history) {
                    Purpose::Outline
                } else {
                    self.purpose
                },
            )
            .await?;
        Ok(Content {
            record: draft.record,
            objects: draft.objects,
            crds,
            generated: draft.generated,
        })
    }
}

/// Whether an outline may take it that none of the objects exists.
///
/// An earlier install by another tool shows in any one kind of workload. The apply looks for every object.
async fn is_ground_clear(session: &Session, content: &Content) -> Result<bool, Fault> {
    let first = content.objects.iter().find(|object| is_workload(object));
    let Some(first) = first.filter(|_| content.crds.is_empty()) else {
        return Ok(false);
    };
    let alike = (content.objects.iter()).filter(|object| object.is(first.group(), first.kind()));
    let found = session.find_all(alike.map(Object::reference).collect());
    Ok(found.await?.is_empty())
}

/// Makes the first reads of [`Preparation::change`] early, for a recalling session. That meets any failure again.
pub async fn read_ahead(job: &Job<'_>, session: &Session, is_create: bool) {
    let store = job.store(session);
    let current = OptionFuture::from((!is_create).then(|| store.current()));
    drop(join3(Facts::of(session), store.index(), current).await);
}

/// The change back to the last whole revision, if there is one.
pub async fn roll_back(job: &Job<'_>, session: &Session) -> Result<Option<Change>, Fault> {
    let history = job.store(session).history().await?;
    let Some(base) = history.base_record() else {
        return Ok(None);
    };
    let content = Content::stored(
        job,
        as_next(base.clone(), &history),
        &*session.discover().await?,
    )?;
    let mut sight = Sight::ahead(job, session, &history).await?;
    sight.look_for(job, session, content.references()).await?;
    Ok(Some(content.into_change(
        job,
        history,
        Action::RollBack,
        sight,
    )))
}

fn holds_same(one: &Record, other: &Record) -> bool {
    one.manifest == other.manifest && one.chart == other.chart && one.config == other.config
}

fn as_next(mut record: Record, history: &History) -> Record {
    record.revision = history.next_revision();
    record.info.first_deployed = history
        .records_in_effect()
        .next()
        .and_then(|first| first.info.first_deployed.clone());
    record.info.rest.remove("deleted");
    record
        .hooks
        .iter_mut()
        .for_each(|hook| hook.last_run = helm::record::HookRun::default());
    record
}
