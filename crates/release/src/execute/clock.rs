//! The time for checks, which no change of the system's clock can move during a wait.

use jiff::Timestamp;
use tokio::time::Instant;

pub struct Clock(Timestamp, Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Timestamp::now(), Instant::now())
    }

    pub fn now(&self) -> Timestamp {
        self.0
            .checked_add(self.1.elapsed())
            .unwrap_or(Timestamp::MAX)
    }
}
