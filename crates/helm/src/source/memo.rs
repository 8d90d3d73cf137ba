//! Does each piece of work once, however many ask for it at the same time.

use std::{collections::HashMap, sync::Arc, time::Instant};

use tokio::sync::Mutex;

use super::{Error, digest::Digest};

type Slot<T> = Arc<Mutex<Option<(Result<T, Error>, Instant)>>>;

pub(super) struct Memo<T>(Mutex<HashMap<Digest, Slot<T>>>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// A success is kept for good. A failure goes to those who were already waiting, so that they
    /// do not sit through an outage one after another; whoever asks later tries again.
    pub fn get(
        &self,
        key: Digest,
        work: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        // Boxed, because an `async fn` keeps two copies of a future that it takes, and these nest.
        self.get_boxed(key, Box::pin(work))
    }

    async fn get_boxed(
        &self,
        key: Digest,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        let slot = self.0.lock().await.entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((result, finished)) = &*slot
            && (result.is_ok() || *finished > asked)
        {
            return result.clone();
        }
        let result = work.await;
        *slot = Some((result.clone(), Instant::now()));
        result
    }
}
