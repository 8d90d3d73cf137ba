//! A watched copy of all objects of one kind, for the simulated controllers.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use futures::StreamExt;
use kube::{
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};

use crate::{
    api::{self, Api, text},
    runtime::Task,
};

/// Objects by id.
pub type Objects = BTreeMap<String, Arc<Value>>;

pub struct Mirror {
    store: Arc<Mutex<Store>>,
    _watch: Task,
}

#[derive(Default)]
struct Store {
    objects: Objects,
    deleted_uids: HashSet<String>,
}

impl Store {
    /// Events and the replies to our own writes come in any order; the newest version wins.
    fn put(&mut self, object: Value) {
        let version = |object: &Value| {
            text(&object["metadata"]["resourceVersion"])
                .parse::<u64>()
                .ok()
        };
        let id = api::id(&object);
        let is_newer = self
            .objects
            .get(&id)
            .is_none_or(|held| version(held) < version(&object));
        if is_newer && !self.deleted_uids.contains(text(&object["metadata"]["uid"])) {
            self.objects.insert(id, Arc::new(object));
        }
    }

    fn remove(&mut self, object: &Value) {
        let (id, uid) = (api::id(object), &object["metadata"]["uid"]);
        if self
            .objects
            .get(&id)
            .is_some_and(|held| held["metadata"]["uid"] == *uid)
        {
            self.objects.remove(&id);
        }
        self.deleted_uids.insert(text(uid).to_owned());
    }
}

impl Mirror {
    /// Returns once the copy is full, and notifies `changed` after every event.
    pub async fn start(api: &Api, kind: &str, changed: &Arc<Notify>) -> Result<Self> {
        let resource = api.resolve(kind).await?.resource;
        let all = kube::Api::<DynamicObject>::all_with(api.client.clone(), &resource);
        let store = Arc::<Mutex<Store>>::default();
        let (shared, changed) = (Arc::clone(&store), Arc::clone(changed));
        let plain = |mut object: DynamicObject| {
            object.metadata.managed_fields = None;
            json!(object)
        };
        let (filled, full) = oneshot::channel();
        let watch = Task::spawn(async move {
            let events = watcher::watcher(all, watcher::Config::default());
            let mut events = events.default_backoff().boxed();
            let (mut filled, mut listed) = (Some(filled), Vec::new());
            while let Some(event) = events.next().await {
                let mut store = shared.lock().unwrap();
                match event {
                    Ok(Event::Init) => listed.clear(),
                    Ok(Event::InitApply(object)) => listed.push(plain(object)),
                    Ok(Event::InitDone) => {
                        store.objects.clear();
                        listed.drain(..).for_each(|object| store.put(object));
                        filled.take().map(|filled| filled.send(()));
                    }
                    Ok(Event::Apply(object)) => store.put(plain(object)),
                    Ok(Event::Delete(object)) => store.remove(&plain(object)),
                    Err(_) => continue,
                }
                changed.notify_one();
            }
        });
        tokio::time::timeout(std::time::Duration::from_mins(1), full).await??;
        Ok(Self {
            store,
            _watch: watch,
        })
    }

    pub fn snapshot(&self) -> Objects {
        self.store.lock().unwrap().objects.clone()
    }

    pub fn get(&self, id: &str) -> Option<Arc<Value>> {
        self.store.lock().unwrap().objects.get(id).cloned()
    }

    pub fn matching(&self, test: impl Fn(&Value) -> bool) -> Vec<Arc<Value>> {
        let store = self.store.lock().unwrap();
        store
            .objects
            .values()
            .filter(|object| test(object))
            .cloned()
            .collect()
    }

    /// Takes in the reply to a write, so that the writer need not wait for the event.
    pub fn remember(&self, object: Value) {
        self.store.lock().unwrap().put(object);
    }
}
