//! One call of the engine: whose it is, its session, and its warnings.

use apiserver::Session;
use manifest::{Object, ObjectRef};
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

    pub(super) async fn cluster_uid(&self) -> Result<Option<String>, Error> {
        Ok(self.cache.cluster_uid(&self.session).await?)
    }

    /// The root's Lease, which exists while someone writes and after a kill.
    pub(super) async fn lease(&self) -> Result<Option<Object>, apiserver::Error> {
        let (namespace, name) = (&self.owner.id.namespace, self.owner.lease_name());
        let lease = ObjectRef::new("coordination.k8s.io/v1", "Lease", namespace, &name);
        match self.session.get(&lease).await {
            // An identity that only plans has no use for Leases.
            Err(error) if error.is(403) => Ok(None),
            other => other,
        }
    }

    pub(super) async fn lease_uid(&self) -> Result<Option<String>, apiserver::Error> {
        Ok(self.lease().await?.map(|lease| lease.uid().to_owned()))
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
