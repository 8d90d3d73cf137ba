//! What one operation has to hand, besides its session.

use futures::future::BoxFuture;
use manifest::{Id, Object, redact::Redactor};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::event::Event;

/// Asks, until a deadline, how many Nodes the cluster should have.
pub type NodeCount =
    Box<dyn Fn(Instant) -> BoxFuture<'static, Result<usize, apiserver::Error>> + Send + Sync>;

pub struct Context<'a> {
    pub id: &'a Id,
    pub cancel: &'a CancellationToken,
    /// Learns each Secret that the operation meets.
    pub redactor: &'a Mutex<Redactor>,
    pub events: Box<dyn Fn(Event) + Send + Sync + 'a>,
    /// Only a tenant's management cluster knows it.
    pub node_count: Option<NodeCount>,
}

impl Context<'_> {
    pub(crate) fn report(&self, event: Event) {
        (self.events)(event);
    }

    pub(crate) fn learn_secrets<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) {
        self.redactor.lock().add_secrets(objects);
    }
}
