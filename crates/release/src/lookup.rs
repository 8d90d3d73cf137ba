//! A template's `lookup`, answered by a live cluster.

use std::{collections::BTreeMap, sync::Arc};

use apiserver::{Discovery, Error, Query, Session};
use manifest::{Object, ObjectRef};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;

/// What a chart may ask of a cluster. Each question goes to it once, so that two renders agree.
pub struct Lookups {
    session: Session,
    runtime: Handle,
    pub version: String,
    pub discovery: Arc<Discovery>,
    pub answers: Mutex<BTreeMap<ObjectRef, Vec<Object>>>,
    /// The last that failed, which a template would only pass on as text.
    pub failure: Mutex<Option<Error>>,
}

impl Lookups {
    pub async fn new(session: &Session) -> Result<Arc<Self>, Error> {
        let (version, discovery) = tokio::try_join!(session.version(), session.discover_recent())?;
        Ok(Arc::new(Self {
            session: session.clone(),
            runtime: Handle::current(),
            version,
            discovery,
            answers: Mutex::default(),
            failure: Mutex::default(),
        }))
    }

    /// The object, a list for an empty name, or an empty map. It blocks.
    pub fn answer(&self, wanted: &ObjectRef) -> Result<Value, String> {
        let known = self.answers.lock().get(wanted).cloned();
        let found = known.map_or_else(|| self.runtime.block_on(self.ask(wanted)), Ok);
        let found = found.map_err(|error| self.failure.lock().insert(error).to_string())?;
        let answer = match found.first() {
            _ if wanted.name.is_empty() => {
                json!({"apiVersion": wanted.api_version, "kind": format!("{}List", wanted.kind), "items": found})
            }
            Some(object) => object.json().clone(),
            None => json!({}),
        };
        self.answers.lock().insert(wanted.clone(), found);
        Ok(answer)
    }

    async fn ask(&self, wanted: &ObjectRef) -> Result<Vec<Object>, Error> {
        match self.discovery.find(&wanted.api_version, &wanted.kind) {
            None => Ok(Vec::new()),
            Some(_) if wanted.name.is_empty() => {
                let query = Query::all(&wanted.api_version, &wanted.kind).within(&wanted.namespace);
                self.session.list(&query).await
            }
            Some(endpoint) if endpoint.namespaced && wanted.namespace.is_empty() => Ok(Vec::new()),
            Some(_) => Ok(self.session.get(wanted).await?.into_iter().collect()),
        }
    }
}
