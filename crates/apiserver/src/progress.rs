//! Saying what a wait waits for while it lasts: in the log, and on the Lease.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use manifest::{ObjectRef, Reason, redact::Redactor};
use parking_lot::Mutex;
use tokio::time::Instant;

/// On a large cluster the reasons change with every event.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_NOTE: usize = 8000;

/// What each wait under one Lease waits for. The next renewal carries it.
#[derive(Clone, Default)]
pub(super) struct Board(Arc<Mutex<BTreeMap<u64, Vec<String>>>>);

impl Board {
    pub fn note(&self) -> Option<String> {
        let lines: Vec<String> = self.0.lock().values().flatten().cloned().collect();
        let mut note = lines.join("\n");
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        (!note.is_empty()).then_some(note)
    }
}

/// One wait's reasons, as it last told them.
pub(super) struct Progress {
    id: u64,
    server: String,
    board: Option<Board>,
    redactor: Option<Arc<Redactor>>,
    /// Redacting takes time, so reasons that are as before are not worded again.
    reasons: Vec<Reason>,
    told: Vec<String>,
    quiet_until: Instant,
}

impl Progress {
    pub fn new(server: &str, board: Option<Board>, redactor: Option<Arc<Redactor>>) -> Self {
        Self {
            id: fastrand::u64(..),
            server: server.to_owned(),
            board,
            redactor,
            reasons: Vec::new(),
            told: Vec::new(),
            quiet_until: Instant::now(),
        }
    }

    pub fn tell(&mut self, pending: &[Reason]) {
        if Instant::now() < self.quiet_until || pending == self.reasons {
            return;
        }
        self.reasons = pending.to_vec();
        let lines: Vec<String> = pending.iter().map(|reason| self.line(reason)).collect();
        if lines == self.told {
            return;
        }
        for line in lines.iter().filter(|line| !self.told.contains(line)) {
            tracing::info!(
                cluster = self.server,
                "waiting on: {}",
                line.replace('\n', " | ")
            );
        }
        if let Some(board) = &self.board {
            board.0.lock().insert(self.id, lines.clone());
        }
        (self.told, self.quiet_until) = (lines, Instant::now() + PAUSE);
    }

    /// A reason may quote a secret, so without a redactor only its object is named.
    fn line(&self, reason: &Reason) -> String {
        match (&self.redactor, &reason.object) {
            (Some(redactor), _) => redactor.clean(&reason.to_string()),
            (None, Some(key)) => {
                ObjectRef::new("", &key.kind, &key.namespace, &key.name).to_string()
            }
            (None, None) => "the cluster".to_owned(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(board) = &self.board {
            board.0.lock().remove(&self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_board_holds_what_the_current_waits_say_and_no_secret() {
        let (board, mut redactor) = (Board::default(), Redactor::default());
        redactor.add("hunter2");
        let pod = ObjectRef::new("v1", "Pod", "a", "b");
        let reasons = [Reason::at(&pod, "Pod a/b cannot pull hunter2".into())];
        for (redactor, note) in [
            (Some(Arc::new(redactor)), "Pod a/b cannot pull (sensitive)"),
            (None, "Pod a/b"),
        ] {
            let mut progress = Progress::new("server", Some(board.clone()), redactor);
            progress.tell(&reasons);
            assert_eq!(board.note().as_deref(), Some(note));
        }
        assert_eq!(board.note(), None);
    }
}
