//! What one operation has to hand, besides its session.

use futures::future::BoxFuture;
use helm::{record::Record, values::Values};
use manifest::{Id, Object, redact::Redactor};
use parking_lot::Mutex;
use serde_json::Value;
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

    /// Learns as secrets the values of a stored revision that are not among `known`, since they may have come from `set_wo`.
    pub(crate) fn learn_values(&self, record: &Record, known: &Values) {
        fn learn(redactor: &mut Redactor, stored: &Value, known: &Value) {
            match stored {
                _ if stored == known => {}
                Value::String(text) => redactor.add(text),
                Value::Array(items) => (0..)
                    .zip(items)
                    .for_each(|(at, item): (usize, _)| learn(redactor, item, &known[at])),
                Value::Object(map) => map
                    .iter()
                    .for_each(|(key, item)| learn(redactor, item, &known[key])),
                // Shorter ones would be masked all over a message.
                Value::Number(number)
                    if number.as_u64() > Some(9999) && stored.as_f64() != known.as_f64() =>
                {
                    redactor.add(&number.to_string());
                }
                Value::Null | Value::Bool(_) | Value::Number(_) => {}
            }
        }
        for (key, stored) in &record.config {
            learn(
                &mut self.redactor.lock(),
                stored,
                known.get(key).unwrap_or(&Value::Null),
            );
        }
    }

    pub(crate) fn learn_secrets<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) {
        self.redactor.lock().add_secrets(objects);
    }
}
