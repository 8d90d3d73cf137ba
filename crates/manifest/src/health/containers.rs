//! What a container's status says: how it has run, and why it is not ready.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::Json;

/// A container whose log may hold the cause of a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub container: String,
    /// The container has been started anew, so the cause is in the log of the run before.
    pub is_previous: bool,
}

#[derive(Clone, Debug)]
pub struct Trouble {
    pub text: String,
    pub log: Option<Log>,
}

/// The latest restart of a container that is running again.
#[derive(Clone, Debug)]
pub(super) struct Restart {
    pub started: Option<Timestamp>,
    /// How long the run before lasted.
    pub lasted: SignedDuration,
    pub trouble: Trouble,
}

fn time(status: &Value, pointer: &str) -> Option<Timestamp> {
    status.text(pointer).parse().ok()
}

pub(super) fn started(status: &Value) -> Option<Timestamp> {
    time(status, "/state/running/startedAt")
}

pub(super) fn restart(status: &Value, is_init: bool) -> Option<Restart> {
    if status.count("/restartCount") == 0 || status.at("/state/running").is_null() {
        return None;
    }
    let last = status.at("/lastState/terminated");
    let run = time(last, "/startedAt").zip(time(last, "/finishedAt"));
    let how = ending(last).map(|how| format!(" after it {how}"));
    Some(Restart {
        started: started(status),
        lasted: run.map_or(SignedDuration::ZERO, |(from, to)| to.duration_since(from)),
        trouble: described(
            status,
            is_init,
            &format!("has restarted{}", how.unwrap_or_default()),
        ),
    })
}

pub(super) fn trouble(status: &Value, is_init: bool) -> Option<Trouble> {
    let (waiting, ended) = (status.at("/state/waiting"), status.at("/state/terminated"));
    let last = status.at("/lastState/terminated");
    let is_done = ended.integer("/exitCode") == Some(0) && (is_init || last.is_null());
    if status.flag("/ready") || is_done {
        return None;
    }
    let exits_well = |run: &Value| !is_init && run.integer("/exitCode") == Some(0);
    let state =
        if exits_well(last) && (exits_well(ended) || waiting["reason"] == "CrashLoopBackOff") {
            "keeps exiting with code 0, although it has to keep running".to_owned()
        } else if waiting.is_null() {
            ending(ended).unwrap_or_else(|| "is running but not ready".to_owned())
        } else {
            let message = waiting["message"].as_str().map(str::to_owned);
            let detail = match waiting.text("/reason") {
                "CrashLoopBackOff" => ending(last).or(message),
                _ => message,
            };
            let detail = detail.map(|detail| format!(": {detail}"));
            format!(
                "is in {}{}",
                waiting.text("/reason"),
                detail.unwrap_or_default()
            )
        };
    Some(described(status, is_init, &state))
}

/// For a pod that has no other trouble. A first exit with 0 is none in itself, since it is how a Job's container ends.
pub(super) fn clean_exit(status: &Value, is_init: bool) -> Option<Trouble> {
    let how = ending(status.at("/state/terminated")).filter(|_| !is_init)?;
    Some(described(status, is_init, &how))
}

/// Whether the runtime could not even start the process. Then its message is the cause, and there is no log.
fn never_started(run: &Value) -> bool {
    ["StartError", "ContainerCannotRun"].contains(&run.text("/reason"))
}

/// Any other message of a run is not shown: it can be the tail of its log.
fn ending(run: &Value) -> Option<String> {
    let code = run.integer("/exitCode")?;
    Some(if never_started(run) {
        format!("could not start: {}", run.text("/message"))
    } else {
        format!("exited with code {code} ({})", run.text("/reason"))
    })
}

fn described(status: &Value, is_init: bool, state: &str) -> Trouble {
    let (name, image) = (status.text("/name"), status.text("/image"));
    let (ended, last) = (
        status.at("/state/terminated"),
        status.at("/lastState/terminated"),
    );
    let run = if ended.is_null() { last } else { ended };
    let is_running = !status.at("/state/running").is_null();
    let has_log = is_running || !(run.is_null() || never_started(run));
    let role = if is_init {
        "init container"
    } else {
        "container"
    };
    Trouble {
        text: format!("{role} {name} ({image}) {state}"),
        // While a container waits to be started again, its current log is still that of the failed run.
        log: has_log.then(|| Log {
            container: name.to_owned(),
            is_previous: is_running && !last.is_null(),
        }),
    }
}
