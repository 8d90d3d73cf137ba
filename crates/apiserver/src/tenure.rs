//! Until when the Lease is known to be ours, or why it is not.

use tokio::{sync::watch, time::Instant};

use super::{Error, progress::Board};

#[derive(Clone)]
pub(super) struct Tenure {
    pub until: watch::Receiver<Result<Instant, Error>>,
    pub board: Board,
}

impl Tenure {
    pub fn is_current(&self) -> bool {
        matches!(*self.until.borrow(), Ok(until) if until > Instant::now())
    }

    /// Returns once it is safe to write.
    pub async fn current(&self) -> Result<(), Error> {
        let mut state = self.until.clone();
        let settled = state
            .wait_for(|state| !state.as_ref().is_ok_and(|until| *until <= Instant::now()))
            .await;
        match settled.as_deref() {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(error.clone()),
            Err(_) => Err(Error::LeaseLost {
                lease: "the Lease".to_owned(),
            }),
        }
    }
}
