//! What one render may spend.
//!
//! A render has a thread to itself, so the meters are thread-local: any value can report its own
//! size, and any loop can ask whether to go on, with no context to pass around. A value gives its
//! memory back in `Drop`, which cannot be handed one.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

const MIB: usize = 1 << 20;
/// The longest string, and the most that all templates together may print.
const TEXT: usize = 32 * MIB;
/// The most that live strings, lists and maps may hold.
const MEMORY: usize = 256 * MIB;
const ITEMS: usize = 2_000_000;
const STEPS: u64 = 20_000_000;
const TIME: Duration = Duration::from_mins(1);
/// Helm's own limit on one template including itself.
pub const INCLUDES: u32 = 1_000;
/// Open blocks, parentheses and template calls together, while running.
pub const CALL_DEPTH: usize = 10_000;
/// Open blocks and parentheses in one source, and levels in one value.
pub const NESTING: usize = 1_000;
/// Holds `CALL_DEPTH` unoptimised frames twice over. Only the pages in use take memory.
pub const STACK: usize = 128 * MIB;

/// A limit that a template ran into. Functions that hide their errors never hide these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the text would pass the limit of {} MiB", TEXT / MIB)]
    Text,
    #[error("the render's values would pass the limit of {} MiB of memory", MEMORY / MIB)]
    Memory,
    #[error("the list would pass the limit of {ITEMS} items")]
    Items,
    #[error("the render passed the limit of {STEPS} steps")]
    Steps,
    #[error("the render passed the limit of {} seconds", TIME.as_secs())]
    Time,
    #[error("the template includes itself more than {INCLUDES} deep")]
    Includes,
    #[error("templates and blocks are nested more than {CALL_DEPTH} deep")]
    CallDepth,
    #[error("the value contains itself, or is nested more than {NESTING} deep")]
    Nesting,
}

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
    static TAKEN: Cell<u64> = const { Cell::new(0) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Starts the clock for this thread's render.
pub fn start() {
    DEADLINE.set(Some(Instant::now() + TIME));
}

/// Runs `wait` off the clock: a slow cluster is not the template's fault.
pub fn unmetered<T>(wait: impl FnOnce() -> T) -> T {
    let before = Instant::now();
    let result = wait();
    DEADLINE.set(DEADLINE.get().map(|deadline| deadline + before.elapsed()));
    result
}

pub fn hold(bytes: usize) {
    HELD.set(HELD.get().saturating_add(bytes));
}

pub fn release(bytes: usize) {
    HELD.set(HELD.get().saturating_sub(bytes));
}

/// Memory outside any value, which counts until this is dropped.
#[derive(Default)]
pub struct Claim(usize);

impl Claim {
    /// The next step of the render fails if this is too much.
    pub fn new(bytes: usize) -> Self {
        hold(bytes);
        Self(bytes)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Limit> {
        self.0 += bytes;
        hold(bytes);
        room_for(0)
    }

    pub fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        release(self.0);
    }
}

/// Counts one block, call, turn of a loop or visit to a collection.
pub fn step() -> Result<(), Limit> {
    let taken = TAKEN.get() + 1;
    TAKEN.set(taken);
    if taken > STEPS {
        return Err(Limit::Steps);
    }
    if taken.is_multiple_of(16) && DEADLINE.get().is_some_and(|end| Instant::now() > end) {
        return Err(Limit::Time);
    }
    room_for(0)
}

/// Counts a visit to a collection that lies `depth` levels inside a value.
pub fn descend(depth: usize) -> Result<usize, Limit> {
    if depth >= NESTING {
        return Err(Limit::Nesting);
    }
    step().map(|()| depth + 1)
}

pub fn room_for(bytes: usize) -> Result<(), Limit> {
    within(HELD.get().saturating_add(bytes), MEMORY, Limit::Memory)
}

pub fn text(length: usize) -> Result<(), Limit> {
    within(length, TEXT, Limit::Text)
}

pub fn items(count: usize) -> Result<(), Limit> {
    within(count, ITEMS, Limit::Items)
}

fn within(amount: usize, most: usize, limit: Limit) -> Result<(), Limit> {
    if amount > most { Err(limit) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps() -> Result<(), Limit> {
        (0..32).try_for_each(|_| step())
    }

    #[test]
    fn a_render_ends_at_its_deadline() {
        start();
        assert_eq!(steps(), Ok(()));
        DEADLINE.set(Instant::now().checked_sub(Duration::from_secs(1)));
        assert_eq!(steps(), Err(Limit::Time));
    }

    #[test]
    fn waiting_for_the_cluster_moves_the_deadline() {
        start();
        let before = DEADLINE.get().unwrap();
        unmetered(|| std::thread::sleep(Duration::from_millis(5)));
        assert!(DEADLINE.get().unwrap() >= before + Duration::from_millis(5));
    }
}
