//! A watched copy of all objects of one kind, for the simulated controllers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::api::{self, Api};
use crate::runtime::Task;

/// Objects by id.
pub type Objects = BTreeMap<String, Arc<Value>>;

pub struct Mirror {
    objects: Arc<Mutex<Objects>>,
    _watch: Task,
}

impl Mirror {
    /// Notifies `changed` after every event.
    pub async fn start(api: &Api, kind: &str, changed: &Arc<Notify>) -> Result<Self> {
        let resource = api.resolve(kind).await?.resource;
        let all = kube::Api::<DynamicObject>::all_with(api.client.clone(), &resource);
        let objects = Arc::<Mutex<Objects>>::default();
        let (copy, changed) = (Arc::clone(&objects), Arc::clone(changed));
        let entry = |mut object: DynamicObject| {
            object.metadata.managed_fields = None;
            let object = json!(object);
            (api::id(&object), Arc::new(object))
        };
        let watch = Task::spawn(async move {
            let mut events = watcher::watcher(all, watcher::Config::default())
                .default_backoff()
                .boxed();
            let mut listed = Objects::new();
            while let Some(event) = events.next().await {
                let mut objects = copy.lock().unwrap();
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(object)) => listed.extend([entry(object)]),
                    Ok(Event::InitDone) => *objects = std::mem::take(&mut listed),
                    Ok(Event::Apply(object)) => objects.extend([entry(object)]),
                    Ok(Event::Delete(object)) => drop(objects.remove(&entry(object).0)),
                    Err(_) => continue,
                }
                changed.notify_one();
            }
        });
        Ok(Self {
            objects,
            _watch: watch,
        })
    }

    pub fn snapshot(&self) -> Objects {
        self.objects.lock().unwrap().clone()
    }
}
