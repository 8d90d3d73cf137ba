//! The error of an apply that has stopped, with what it has left and how to go on.

use apiserver::Error::{Failed, TimedOut};
use release::{Error, Options, Stopped};

use super::{MEND, Subject};
use crate::resources::report::Message;

impl Subject {
    /// `verb` reads after "Cannot". With `is_untracked`, no state has the release afterwards.
    pub fn stopped(
        &self,
        verb: &str,
        stopped: Stopped,
        options: &Options,
        is_untracked: bool,
    ) -> Message {
        let Stopped { error, reached } = stopped;
        let is_late = matches!(error, Error::Cluster(TimedOut { .. }));
        let has_waited = is_late || matches!(error, Error::Cluster(Failed { .. }) | Error::Gate(_));
        let is_network = matches!(&error, Error::Gate(failure) if failure.is_of_network());
        let mut message = self.fault(verb, error.into());
        let Some(reached) = reached else {
            return message;
        };
        let mend = if is_late {
            MEND
        } else {
            "Mend the cause and apply again."
        };
        if reached.rolled_back_to.is_some() && is_network {
            message = message.and_advice("The release has been rolled back.");
        } else if reached.rolled_back_to.is_some() {
            message = message.advice(format!("The release has been rolled back. {mend}"));
            if has_waited && !options.gates.show_logs {
                message.advice +=
                    " Any pod that failed is gone. To get its log here, set `show_logs = true`.";
            }
        } else if is_late && reached.is_partly_undone {
            message = message.advice(mend);
            if options.atomic {
                message = message.and_advice(
                    "If the revision before is broken too, set `atomic = false`, so that no rollback undoes the cure.",
                );
            }
        }
        if is_untracked {
            message = message.and_advice(
                "This create saved no state, because it was taking over what ran before it. What it has added is untracked until an apply succeeds.",
            );
        }
        message
    }
}
