//! Explaining a wait that has not ended well, with events and logs.

use std::time::Duration;

use apiserver::{Error, Query, Session};
use futures::future::join_all;
use manifest::{
    Object, Readiness, Reason,
    health::{Log, Pod, Store, View},
};

use super::queries;
use crate::context::Context;

const MOST_EVENT_LISTS: usize = 30;
const MOST_LOGS: usize = 3;
const LOG_LINES: usize = 15;
const LONGEST_LINE: usize = 300;

/// How long the last words of a failed operation may take. After Ctrl-C the command must end at once.
pub fn grace(session: &Session) -> Session {
    session.grace(if session.is_cancelled() {
        Duration::from_millis(600)
    } else {
        Duration::from_secs(5)
    })
}

/// The reasons of an error that is the end of a wait.
pub fn reasons(error: &mut Error) -> Option<&mut Vec<Reason>> {
    match error {
        Error::TimedOut { pending: reasons }
        | Error::Cancelled { pending: reasons }
        | Error::Failed { reasons } => Some(reasons),
        _ => None,
    }
}

/// Adds to the view what these lists bring in time.
pub async fn read(session: &Session, view: &mut View, queries: &[Query]) {
    let lists: Vec<_> = queries.iter().map(|query| session.list(query)).collect();
    for object in join_all(lists).await.into_iter().flatten().flatten() {
        view.put(object);
    }
}

pub struct Diagnosis<'a> {
    pub cx: &'a Context<'a>,
    /// From [`grace`].
    pub session: &'a Session,
    pub objects: &'a [&'a Object],
    pub show_logs: bool,
}

impl Diagnosis<'_> {
    /// Reads the events of what the reasons name, and puts what `check` then says in their place.
    pub async fn add_causes(
        &self,
        view: &mut View,
        reasons: &mut Vec<Reason>,
        check: impl FnOnce(&View) -> Readiness,
    ) {
        let (owners, pods) = view.suspects(self.objects, reasons);
        let owners = owners
            .iter()
            .map(|owner| queries::warnings(owner.namespace(), owner.uid()));
        let pods = pods
            .iter()
            .map(|pod| queries::warnings(&pod.namespace, &pod.uid));
        let events: Vec<Query> = pods.chain(owners).take(MOST_EVENT_LISTS).collect();
        read(self.session, view, &events).await;
        if let Readiness::Pending(now) | Readiness::Failed(now) = check(view) {
            Reason::update(reasons, now);
        }
        if !self.show_logs {
            return;
        }
        // The pods of one workload mostly fail alike, so each gives one log.
        let first = |object: &&Object| {
            let (_, pods) = view.suspects(&[object], reasons);
            pods.into_iter()
                .find_map(|pod| Some(self.quote(pod, pod.trouble().log.as_ref()?)))
        };
        let logs: Vec<_> = self
            .objects
            .iter()
            .filter_map(first)
            .take(MOST_LOGS)
            .collect();
        let logs = join_all(logs).await;
        reasons.extend(logs);
    }

    async fn quote(&self, pod: &Pod, log: &Log) -> Reason {
        let subject = format!(
            "the log of container {} in {}",
            log.container,
            pod.reference()
        );
        match self
            .session
            .log_tail(&pod.reference(), log, LOG_LINES)
            .await
        {
            Err(cause) => format!("{subject} could not be read: {cause}").into(),
            Ok(text) if text.trim().is_empty() => format!("{subject} is empty").into(),
            Ok(text) => {
                // Before any line is cut, which could leave half of a secret.
                let text = self.cx.redactor.lock().clean_quoting(&text);
                let line = |line: &str| {
                    let shown = line.chars().filter(|c| !c.is_control() || *c == '\t');
                    format!("| {}", shown.take(LONGEST_LINE).collect::<String>())
                };
                Reason {
                    causes: text.lines().map(line).collect(),
                    ..format!("{subject} ends with:").into()
                }
            }
        }
    }
}
