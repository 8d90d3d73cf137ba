//! Waiting for a release's objects, and explaining a wait that does not end well.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;

use super::{job::Job, model::Behaviour, objects::MANAGED_BY, target::Link};
use crate::{
    apiserver::{Error, Query, Session},
    manifest::{
        Json, Object, Readiness, Snapshot,
        ready::{self, Expectations, is_definition, is_workload},
    },
    resources::{
        fleet::expected_nodes,
        report::{bullets, capped},
    },
};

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

pub async fn established(session: &Session, objects: &[&Object]) -> Result<(), Error> {
    let definitions: Vec<&Object> = objects
        .iter()
        .copied()
        .filter(|object| is_definition(object))
        .collect();
    let queries: Vec<Query> = definitions
        .iter()
        .map(|definition| Query::one(&definition.reference()))
        .collect();
    session
        .wait(&queries, |seen| {
            ready::judge(&definitions, seen, Expectations::default()).readiness
        })
        .await
        .map(drop)
}

/// Waits until a hook has run.
pub async fn hook(session: &Session, hook: &Object) -> Result<(), Error> {
    if !(hook.is("batch", "Job") || hook.is("", "Pod") || is_definition(hook)) {
        return Ok(());
    }
    let watch = Watch {
        queries: queries(&[hook], false),
        objects: vec![hook],
        expectations: Expectations::default(),
    };
    let judge = |seen: &Snapshot| ready::judge_hook(hook, seen);
    match session.wait(&[Query::one(&hook.reference())], judge).await {
        Ok(_) => Ok(()),
        Err(error) => Err(watch.explain_by(session, error, judge).await),
    }
}

/// What a release's readiness depends on.
pub struct Watch<'a> {
    objects: Vec<&'a Object>,
    expectations: Expectations,
    queries: Vec<Query>,
}

impl<'a> Watch<'a> {
    pub fn new(objects: &'a [Object], behaviour: &Behaviour) -> Self {
        let expectations = Expectations {
            jobs: behaviour.wait_for_jobs,
            node_network: behaviour.wait_for_nodes,
            nodes: None,
        };
        let objects: Vec<&Object> = objects
            .iter()
            .filter(|object| expectations.awaits(object) && !is_definition(object))
            .collect();
        let with_nodes =
            behaviour.wait_for_nodes || objects.iter().any(|object| is_workload(object));
        Self {
            queries: queries(&objects, with_nodes),
            objects,
            expectations,
        }
    }

    pub async fn until_ready(
        &mut self,
        job: &Job<'_>,
        session: &Session,
        link: &Link,
    ) -> Result<(), Error> {
        if let Some((management, tenant)) = link
            .tenant
            .as_ref()
            .filter(|_| self.expectations.node_network)
        {
            self.expectations.nodes =
                Some(expected_nodes(&management.until(session.deadline()), tenant).await?);
        }
        let mut warnings = Vec::new();
        let mut judge = |seen: &Snapshot| {
            let verdict = ready::judge(&self.objects, seen, self.expectations);
            warnings = verdict.warnings;
            verdict.readiness
        };
        match session.wait(&self.queries, &mut judge).await {
            // Nodes only excuse pods here, so an identity that may not see them can do without.
            Err(error) if error.is(403) && !self.expectations.node_network => {
                session.wait(&queries(&self.objects, false), judge).await?
            }
            other => other?,
        };
        if !warnings.is_empty() {
            job.warn(
                format!("Not all of {} is running", job.subject),
                &bullets(capped(warnings, 20)),
            );
        }
        Ok(())
    }

    /// The error with what is pending now and its latest events, if it is the end of a wait.
    pub async fn explain(&self, session: &Session, error: Error) -> Error {
        self.explain_by(session, error, |seen| {
            let written: Vec<&Object> = self
                .objects
                .iter()
                .copied()
                .filter(|object| seen.get(&object.reference()).is_some())
                .collect();
            ready::judge(&written, seen, self.expectations).readiness
        })
        .await
    }

    async fn explain_by(
        &self,
        session: &Session,
        mut error: Error,
        judge: impl Fn(&Snapshot) -> Readiness,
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
        let events: Vec<Query> = namespaces
            .iter()
            .map(|namespace| {
                Query::all("v1", "Event")
                    .within(namespace)
                    .field("type", "Warning")
            })
            .collect();
        let mut lists = join_all(
            self.queries
                .iter()
                .chain(&events)
                .map(|query| brief.list(query))
                .collect::<Vec<_>>(),
        )
        .await;
        let events = lists.split_off(self.queries.len()).into_iter().flatten();
        if let Ok(lists) = lists.into_iter().collect::<Result<Vec<_>, _>>()
            && let Readiness::Pending(now) | Readiness::Failed(now) =
                judge(&lists.into_iter().chain(events).flatten().collect())
        {
            // A reason starts with its object's kind and name.
            let subject = |reason: &str| reason.split(' ').take(2).collect::<String>();
            reasons.retain(|earlier| !now.iter().any(|reason| subject(reason) == subject(earlier)));
            reasons.extend(now);
        }
        error
    }
}

/// The queries that show the objects and their pods.
fn queries(objects: &[&Object], with_nodes: bool) -> Vec<Query> {
    let mut kinds: BTreeMap<Query, Vec<&Object>> = BTreeMap::new();
    let mut owners: BTreeMap<&str, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        kinds
            .entry(Query::all(object.api_version(), object.kind()).within(object.namespace()))
            .or_default()
            .push(object);
        if is_workload(object) || object.is("batch", "Job") {
            owners.entry(object.namespace()).or_default().push(object);
        }
    }
    let mut queries: Vec<Query> = with_nodes
        .then(|| Query::all("v1", "Node"))
        .into_iter()
        .collect();
    queries.extend(kinds.into_iter().map(|(kind, objects)| match objects[..] {
        [only] => Query::one(&only.reference()),
        _ => kind.label(MANAGED_BY.0, MANAGED_BY.1),
    }));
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
