//! A cache that does each piece of work once, however many ask for it at the same time.

use std::{collections::HashMap, convert::Infallible, hash::Hash, sync::Arc};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

/// Those who ask for one key take turns. Work that fails or is dropped leaves nothing behind, so
/// the next in line does its own.
pub struct SingleFlight<K, V>(parking_lot::Mutex<HashMap<K, Slot<V>>>);

type Slot<V> = Arc<Mutex<Option<Kept<V>>>>;

pub struct Kept<V> {
    pub value: V,
    /// When the work began: the value tells of no earlier time.
    pub began: Instant,
    ended: Instant,
}

impl<K, V> Default for SingleFlight<K, V> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> SingleFlight<K, V> {
    /// The kept value if it `is_fresh`, or else the result of `work`.
    pub async fn get<E>(
        &self,
        key: K,
        is_fresh: impl FnOnce(&Kept<V>) -> bool,
        work: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        self.turn(key).await.get(is_fresh, work).await
    }

    /// The wait alone, for a caller that puts a deadline on it.
    pub async fn turn(&self, key: K) -> Turn<V> {
        let asked = Instant::now();
        let slot = Arc::clone(self.0.lock().entry(key).or_default());
        let slot = slot.lock_owned().await;
        Turn { slot, asked }
    }
}

/// Keeps the others who ask for its key waiting.
pub struct Turn<V> {
    slot: OwnedMutexGuard<Option<Kept<V>>>,
    asked: Instant,
}

impl<V: Clone> Turn<V> {
    pub async fn get<E>(
        mut self,
        is_fresh: impl FnOnce(&Kept<V>) -> bool,
        work: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        if let Some(kept) = self.slot.as_ref().filter(|kept| is_fresh(kept)) {
            return Ok(kept.value.clone());
        }
        let began = Instant::now();
        let value = work.await?;
        *self.slot = Some(Kept {
            value: value.clone(),
            began,
            ended: Instant::now(),
        });
        Ok(value)
    }
}

impl<T: Clone, E: Clone> Turn<Result<T, E>> {
    /// A success serves while it `is_fresh`. A failure goes to those who were already waiting, so
    /// that they do not sit through an outage one after another; whoever asks later tries again.
    pub async fn share(
        self,
        is_fresh: impl FnOnce(&T) -> bool,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let asked = self.asked;
        let serves = |kept: &Kept<Result<T, E>>| {
            kept.ended > asked || kept.value.as_ref().is_ok_and(is_fresh)
        };
        let work = async { Ok::<_, Infallible>(work.await) };
        let Ok(result) = self.get(serves, work).await;
        result
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn slow(result: Result<u8, u8>) -> Result<u8, u8> {
        sleep(SECOND).await;
        result
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_serves_its_key_until_it_is_too_old() {
        let cache = SingleFlight::default();
        let is_fresh = |kept: &Kept<u8>| kept.began.elapsed() < 3 * SECOND;
        let get = |key, value| cache.get(key, is_fresh, slow(Ok(value)));
        let together = tokio::join!(biased; get('a', 1), get('a', 2), get('b', 3));
        assert_eq!(together, (Ok(1), Ok(1), Ok(3)));
        assert_eq!(get('a', 4).await, Ok(1));
        sleep(2 * SECOND).await;
        assert_eq!(get('a', 5).await, Ok(5));
    }

    #[tokio::test(start_paused = true)]
    async fn the_next_in_line_does_the_work_that_failed_or_was_dropped() {
        let cache = SingleFlight::default();
        let get = |result| cache.get((), |_| true, slow(result));
        let dropped = timeout(SECOND / 2, get(Ok(1)));
        let (dropped, failed, last) = tokio::join!(biased; dropped, get(Err(2)), get(Ok(3)));
        assert_eq!((dropped.ok(), failed, last), (None, Err(2), Ok(3)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_shared_failure_reaches_only_those_who_waited_for_it() {
        let cache = SingleFlight::default();
        let share = async |result| cache.turn(()).await.share(|_| true, slow(result)).await;
        let together = tokio::join!(biased; share(Err(1)), share(Ok(2)));
        assert_eq!(together, (Err(1), Err(1)));
        assert_eq!(share(Ok(3)).await, Ok(3));
        assert_eq!(share(Ok(4)).await, Ok(3));
    }
}
