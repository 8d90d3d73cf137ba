//! The warnings that the cluster has given about objects.

use std::collections::BTreeMap;

use crate::{Json, Object, ObjectKey, ObjectRef};

pub struct Event {
    pub object: ObjectRef,
    /// Of that object.
    pub uid: String,
    pub reason: String,
    pub message: String,
    /// When it last happened. Such timestamps sort as text.
    pub time: String,
}

impl Event {
    pub(super) fn of(event: &Object) -> Self {
        let about = |field: &str| event.at("/involvedObject").text(field);
        let times = [
            "/lastTimestamp",
            "/series/lastObservedTime",
            "/metadata/creationTimestamp",
        ];
        Self {
            object: ObjectRef::new(
                about("/apiVersion"),
                about("/kind"),
                about("/namespace"),
                about("/name"),
            ),
            uid: about("/uid").to_owned(),
            reason: event.text("/reason").to_owned(),
            message: event.text("/message").to_owned(),
            time: times
                .map(|time| event.text(time))
                .into_iter()
                .max()
                .unwrap_or_default()
                .to_owned(),
        }
    }

    /// A back-off is the latest event of a pod that keeps failing, and hides the one with the cause.
    fn has_cause(&self) -> bool {
        self.reason != "BackOff"
            && !["Error: ImagePullBackOff", "Error: ErrImagePull"].contains(&self.message.as_str())
    }
}

#[derive(Default)]
pub struct Events(BTreeMap<ObjectKey, Event>);

impl Events {
    pub(super) fn insert(&mut self, key: ObjectKey, event: Event) {
        self.0.insert(key, event);
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        self.0.remove(key);
    }

    pub fn all(&self) -> impl Iterator<Item = &Event> {
        self.0.values()
    }

    /// The words that end a line about the object with this UID, or none.
    pub fn remark(&self, uid: &str) -> String {
        let about = self.all().filter(|event| event.uid == uid);
        about
            .max_by_key(|event| (event.has_cause(), &event.time))
            .map(|event| format!(" (latest event: {}: {})", event.reason, event.message))
            .unwrap_or_default()
    }
}
