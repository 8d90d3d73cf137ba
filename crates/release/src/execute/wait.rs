//! Waiting for a release's objects, and explaining a wait that does not end well.

use std::{collections::BTreeMap, time::Duration};

use apiserver::{Error, Query, Session};
use futures::future::{join, join_all, try_join_all};
use manifest::{
    Json, Object, Readiness, Reason, Snapshot,
    health::{self, Expectations, is_crd, is_workload},
};

use crate::{context::Context, event::Event, objects::MANAGED_BY, spec::Options};

/// With more workloads than this in a namespace, one watch on all its pods is cheaper than one for each.
const MOST_POD_WATCHES: usize = 4;

/// How long the last words of a failed operation may take. After Ctrl-C the command must end at once.
pub fn grace(session: &Session) -> Session {
    session.grace(if session.is_cancelled() {
        Duration::from_millis(600)
    } else {
        Duration::from_secs(5)
    })
}

/// Waits until a hook has run.
pub async fn hook(session: &Session, hook: &Object) -> Result<(), Error> {
    if !(hook.is("batch", "Job") || hook.is("", "Pod") || is_crd(hook)) {
        return Ok(());
    }
    let watch = Watch {
        objects: vec![hook],
        expectations: Expectations::default(),
        with_nodes: false,
    };
    let check = |seen: &Snapshot| health::check_hook(hook, seen);
    match session.wait(&[Query::one(&hook.reference())], check).await {
        Ok(_) => Ok(()),
        Err(error) => Err(watch.explain_by(session, error, check).await),
    }
}

/// What a release's readiness depends on.
pub struct Watch<'a> {
    objects: Vec<&'a Object>,
    expectations: Expectations,
    with_nodes: bool,
}

impl<'a> Watch<'a> {
    pub fn new(objects: &'a [Object], options: &Options) -> Self {
        let expectations = Expectations {
            jobs: options.wait_for_jobs,
            node_network: options.wait_for_nodes,
            nodes: None,
        };
        let objects: Vec<&Object> = objects
            .iter()
            .filter(|object| expectations.awaits(object) && !is_crd(object))
            .collect();
        let with_nodes = options.wait_for_nodes || objects.iter().any(|object| is_workload(object));
        Self {
            objects,
            expectations,
            with_nodes,
        }
    }

    pub async fn until_ready(&mut self, cx: &Context<'_>, session: &Session) -> Result<(), Error> {
        if let Some(count) = cx
            .node_count
            .as_ref()
            .filter(|_| self.expectations.node_network)
        {
            self.expectations.nodes = Some(count(session.deadline()).await?);
        }
        // A DaemonSet has a pod on each node, so its counters are watched alone for as long as they decide.
        let mut with_daemons = false;
        let warnings = loop {
            let is_watched = |owner: &Object| with_daemons || owner.kind() != "DaemonSet";
            let queries = [self.queries(), pod_queries(&self.objects, is_watched)].concat();
            let (mut warnings, mut lacks_daemons) = (Vec::new(), false);
            let check = |seen: &Snapshot| {
                let verdict = health::check(&self.objects, seen, self.expectations);
                warnings = verdict.warnings;
                lacks_daemons = verdict.counts_daemons && !with_daemons;
                if lacks_daemons {
                    Readiness::Ready
                } else {
                    verdict.readiness
                }
            };
            match session.wait(&queries, check).await {
                // Nodes only excuse pods here, so an identity that may not see them can do without.
                Err(error)
                    if error.is(403) && self.with_nodes && !self.expectations.node_network =>
                {
                    self.with_nodes = false;
                }
                Err(error) => return Err(error),
                Ok(_) if lacks_daemons => with_daemons = true,
                Ok(seen) => {
                    // Freeing a large cluster's nodes and pods takes longer than the write that is now due.
                    tokio::task::spawn_blocking(|| drop(seen));
                    break warnings;
                }
            }
        };
        if !warnings.is_empty() {
            cx.report(Event::NotAllRunning(warnings));
        }
        Ok(())
    }

    /// Adds what is pending now and its latest events to an error that is the end of a wait.
    pub async fn explain(&self, session: &Session, result: Result<(), Error>) -> Result<(), Error> {
        let Err(error) = result else {
            return Ok(());
        };
        let check = |seen: &Snapshot| {
            let mut written = self.objects.clone();
            written.retain(|object| seen.get(&object.reference()).is_some());
            health::check(&written, seen, self.expectations).readiness
        };
        Err(self.explain_by(session, error, check).await)
    }

    async fn explain_by(
        &self,
        session: &Session,
        mut error: Error,
        check: impl Fn(&Snapshot) -> Readiness,
    ) -> Error {
        let (Error::TimedOut { pending: reasons }
        | Error::Cancelled { pending: reasons }
        | Error::Failed { reasons }) = &mut error
        else {
            return error;
        };
        let brief = grace(session);
        let namespaces: std::collections::BTreeSet<&str> = self
            .objects
            .iter()
            .map(|object| object.namespace())
            .collect();
        let events = namespaces.iter().map(|namespace| {
            Query::all("v1", "Event")
                .within(namespace)
                .field("type", "Warning")
        });
        let (facts, mut causes) = (self.queries(), pod_queries(&self.objects, |_| true));
        causes.extend(events);
        let facts: Vec<_> = facts.iter().map(|query| brief.list(query)).collect();
        let causes: Vec<_> = causes.iter().map(|query| brief.list_some(query)).collect();
        let (facts, causes) = join(try_join_all(facts), join_all(causes)).await;
        if let Ok(facts) = facts
            && let Readiness::Pending(now) | Readiness::Failed(now) =
                check(&facts.into_iter().chain(causes).flatten().collect())
        {
            Reason::update(reasons, now);
        }
        error
    }

    /// The queries that show the objects and the nodes.
    fn queries(&self) -> Vec<Query> {
        let mut kinds: BTreeMap<Query, Vec<&Object>> = BTreeMap::new();
        for object in &self.objects {
            kinds
                .entry(Query::all(object.api_version(), object.kind()).within(object.namespace()))
                .or_default()
                .push(object);
        }
        let objects = kinds.into_iter().map(|(kind, objects)| match objects[..] {
            [only] => Query::one(&only.reference()),
            _ => kind.label(MANAGED_BY.0, MANAGED_BY.1),
        });
        let nodes = self.with_nodes.then(|| Query::all("v1", "Node"));
        nodes.into_iter().chain(objects).collect()
    }
}

/// The queries that show the pods of those objects that are wanted.
fn pod_queries(objects: &[&Object], is_wanted: impl Fn(&Object) -> bool) -> Vec<Query> {
    let mut owners: BTreeMap<&str, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        if (is_workload(object) || object.is("batch", "Job")) && is_wanted(object) {
            owners.entry(object.namespace()).or_default().push(object);
        }
    }
    let mut queries = Vec::new();
    for (namespace, owners) in owners {
        let pods = || Query::all("v1", "Pod").within(namespace);
        if owners.len() > MOST_POD_WATCHES {
            queries.push(pods());
            continue;
        }
        queries.extend(owners.iter().map(|owner| {
            let labels = owner
                .at("/spec/selector/matchLabels")
                .as_object()
                .into_iter()
                .flatten();
            let all = if owner.kind() == "Job" {
                pods().label("job-name", owner.name())
            } else {
                pods()
            };
            labels.fold(all, |query, (key, value)| query.label(key, value.text("")))
        }));
    }
    queries
}
