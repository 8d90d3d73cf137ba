//! One call of the engine: whose it is, its session, and its warnings.

use apiserver::Session;
use manifest::Object;
use parking_lot::Mutex;

use super::{
    cache::Cache,
    error::{Error, Event},
    record::Owner,
    spec::Phase,
};

pub struct Context<'a> {
    pub session: Session,
    pub owner: Owner,
    pub cache: &'a Cache,
    pub events: Mutex<Vec<Event>>,
}

impl Context<'_> {
    pub async fn root(&self) -> Result<Option<Object>, Error> {
        Ok(self.session.get(&self.owner.root()).await?)
    }

    pub(super) fn warn(&self, events: impl IntoIterator<Item = Event>) {
        self.events.lock().extend(events);
    }

    /// For a fault that something earlier in the same apply may still cure.
    pub(super) fn object(&self, phase: Phase, error: Error) -> Result<(), Error> {
        match phase {
            Phase::Plan => self.warn([Event::Foreseen(error)]),
            Phase::Apply => return Err(error),
        }
        Ok(())
    }
}
