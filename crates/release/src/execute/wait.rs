//! Waiting for a release's objects.

use std::collections::BTreeSet;

use apiserver::{Query, Session};
use manifest::{
    Json, Object, Readiness, Reason,
    health::{
        Expectations, Rollout, Sandboxes, View, is_cni_agent, is_crd, is_workload, sandbox_failures,
    },
};

use super::{
    clock::Clock,
    diagnose::{self, Diagnosis, grace},
    queries,
};
use crate::{
    context::Context,
    error::Error,
    event::Event,
    gates::Failure,
    plan::{Action, Plan},
    spec::Options,
};

/// What a release's readiness depends on, and what was last seen of it.
pub struct Watch<'a> {
    pub cx: &'a Context<'a>,
    pub options: &'a Options,
    pub plan: &'a Plan,
    pub view: View,
    pub clock: Clock,
    objects: Vec<&'a Object>,
    expectations: Expectations,
    /// Whether pods that get no network are this rollout's fault.
    judges_sandboxes: bool,
    /// The UIDs of the pods that got none before it either. `None` until the first look.
    failed_before: Option<BTreeSet<String>>,
    was_deployed: bool,
}

impl<'a> Watch<'a> {
    /// `was_deployed` says that the rollout starts from a revision that was wholly in place.
    pub fn new(
        cx: &'a Context<'a>,
        options: &'a Options,
        plan: &'a Plan,
        was_deployed: bool,
    ) -> Self {
        let expectations = Expectations {
            jobs: options.wait_for_jobs,
            node_network: options.wait_for_nodes,
            nodes: None,
        };
        let objects: Vec<&Object> = (plan.revision.objects.iter())
            .filter(|object| expectations.awaits(object) && !is_crd(object))
            .filter(|object| !plan.left_alone.contains(&object.key()))
            .collect();
        Self {
            cx,
            options,
            plan,
            view: View::default(),
            clock: Clock::start(),
            judges_sandboxes: options.wait_for_nodes
                && plan.action != Action::Rollback
                && objects.iter().any(|object| is_cni_agent(object)),
            failed_before: (!was_deployed).then(BTreeSet::new),
            was_deployed,
            objects,
            expectations,
        }
    }

    pub async fn until_ready(&mut self, session: &Session) -> Result<(), Error> {
        if let Some(count) = self
            .cx
            .node_count
            .as_ref()
            .filter(|_| self.expectations.node_network)
        {
            self.expectations.nodes = Some(count(session.deadline()).await?);
        }
        let (queries, optional) = self.queries();
        let (mut rollout, mut warnings) =
            (Rollout::new(&self.objects, self.expectations), Vec::new());
        let waited = self.wait(session, &queries, optional, |view, now| {
            let verdict = rollout.verdict(view, Some(now));
            warnings = verdict.warnings;
            verdict.readiness
        });
        if let Err(mut error) = waited.await {
            // The watch on a Job can be ahead of that on its pods.
            let is_stale = matches!(error, apiserver::Error::Failed { .. });
            self.explain(session, &mut error, is_stale).await;
            return Err(error.into());
        }
        warnings.extend(self.emptied());
        self.until_pods_have_network(session, None).await?;
        if !warnings.is_empty() {
            self.cx.report(Event::NotAllRunning(warnings));
        }
        Ok(())
    }

    /// A wait that fills the view, with the pods that get no network too where those count.
    pub async fn wait(
        &mut self,
        session: &Session,
        queries: &[Query],
        mut optional: Vec<Query>,
        mut check: impl FnMut(&View, jiff::Timestamp) -> Readiness,
    ) -> Result<(), apiserver::Error> {
        optional.extend(self.judges_sandboxes.then(queries::sandbox_failures));
        let (failed_before, clock) = (&mut self.failed_before, &self.clock);
        let check = |view: &View| {
            failed_before.get_or_insert_with(|| {
                sandbox_failures(view)
                    .into_keys()
                    .map(str::to_owned)
                    .collect()
            });
            check(view, clock.now())
        };
        session
            .wait_in(&mut self.view, queries, &optional, check)
            .await
    }

    /// Waits for the pods that the last wait saw fail to get a network, on these nodes or on any.
    pub async fn until_pods_have_network(
        &self,
        session: &Session,
        nodes: Option<&BTreeSet<&str>>,
    ) -> Result<(), Error> {
        let excused = self.failed_before.clone().unwrap_or_default();
        let mut sandboxes = Sandboxes::suspect(&self.view, &excused, self.clock.now());
        if !self.was_deployed {
            sandboxes.suspect_silent(&self.view);
        }
        let mut optional: Vec<Query> = sandboxes.pods().map(Query::one).collect();
        if optional.is_empty() {
            return Ok(());
        }
        optional.push(queries::sandbox_failures());
        let counts = |node: &str| {
            self.view.nodes.unreachable(node).is_none()
                && nodes.is_none_or(|nodes| nodes.contains(node))
        };
        let check = |view: &View| sandboxes.verdict(view, counts, self.clock.now());
        match session
            .wait_in(&mut View::default(), &[], &optional, check)
            .await
        {
            Err(
                apiserver::Error::Failed { reasons }
                | apiserver::Error::TimedOut { pending: reasons },
            ) => Err(Error::Gate(Failure::NoPodNetwork(reasons))),
            other => Ok(other?),
        }
    }

    /// A warning for each DaemonSet that had pods before its write, and has none now.
    fn emptied(&self) -> BTreeSet<String> {
        let wanted = |set: &Object| set.count("/status/desiredNumberScheduled");
        let warning = |before: &Object| {
            let now = self.view.get(&before.reference())?;
            (wanted(before) > 0 && wanted(now) == 0).then(|| {
                format!("{now} ran on {} nodes, and now runs on none. Check its nodeSelector, affinity and tolerations", wanted(before))
            })
        };
        self.plan
            .writes()
            .filter_map(|write| warning(write.live.as_ref()?))
            .collect()
    }

    /// Adds what is pending and why to an error that is the end of a wait. Where the view `is_stale`, it is read anew.
    pub async fn explain(
        &mut self,
        session: &Session,
        error: &mut apiserver::Error,
        is_stale: bool,
    ) {
        let Some(reasons) = diagnose::reasons(error) else {
            return;
        };
        let session = &grace(session);
        if is_stale {
            let (queries, optional) = self.queries();
            if session
                .wait_in(&mut self.view, &queries, &optional, |_| Readiness::Ready)
                .await
                .is_err()
            {
                return;
            }
        }
        let mut objects = self.objects.clone();
        objects.retain(|object| self.view.has(object));
        let mut rollout = Rollout::new(&objects, self.expectations);
        let mut check = |view: &View| rollout.verdict(view, None).readiness;
        if is_stale && let Readiness::Pending(now) | Readiness::Failed(now) = check(&self.view) {
            Reason::update(reasons, now);
        }
        let diagnosis = Diagnosis {
            cx: self.cx,
            session,
            objects: &objects,
            show_logs: self.options.gates.show_logs,
        };
        diagnosis.add_causes(&mut self.view, reasons, check).await;
    }

    /// The queries that the wait needs, and those that only make it stricter or explain it.
    fn queries(&self) -> (Vec<Query>, Vec<Query>) {
        let release = &self.cx.id.name;
        let (mut needed, mut optional) = (
            queries::objects(&self.objects, release),
            queries::pods(&self.objects, release),
        );
        if self.expectations.node_network || self.options.gates.picks_nodes() {
            needed.push(queries::nodes());
        } else if self.objects.iter().any(|object| is_workload(object)) {
            optional.push(queries::nodes());
        }
        optional.extend(self.judges_sandboxes.then(queries::dns_pods));
        (needed, optional)
    }
}
