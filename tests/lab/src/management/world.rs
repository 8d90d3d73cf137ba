//! The stand-in's view of the management cluster: reads come from mirrors, and a write that would
//! repeat the last one is left out, so a settled cluster costs no requests.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::shape::{self, Version};
use crate::{
    api::{self, Api, items, text},
    mirror::Mirror,
    runtime::block_on,
};

/// The stand-in's field manager for applies.
pub const MANAGER: &str = "capi-topology";

pub type Object = Arc<Value>;

pub struct World {
    api: Api,
    pub version: Version,
    pub changed: Arc<Notify>,
    mirrors: RefCell<HashMap<String, Rc<Mirror>>>,
    /// By UID: what was last applied, and the generation that it led to.
    applied: RefCell<HashMap<String, (Value, Value)>>,
    /// By UID. The live status cannot serve, because a schema may prune it.
    reported: RefCell<HashMap<String, Value>>,
}

impl World {
    pub fn new(api: Api, version: Version, changed: Arc<Notify>) -> Self {
        let (mirrors, applied, reported) = Default::default();
        Self {
            api,
            version,
            changed,
            mirrors,
            applied,
            reported,
        }
    }

    fn mirror(&self, kind: &str) -> Result<Rc<Mirror>> {
        if let Some(mirror) = self.mirrors.borrow().get(kind) {
            return Ok(Rc::clone(mirror));
        }
        let mirror = Rc::new(block_on(Mirror::start(&self.api, kind, &self.changed))?);
        self.mirrors
            .borrow_mut()
            .insert(kind.to_owned(), Rc::clone(&mirror));
        Ok(mirror)
    }

    pub fn get(&self, kind: &str, id: &str) -> Result<Option<Object>> {
        Ok(self.mirror(kind)?.get(id))
    }

    pub fn all(&self, kind: &str, test: impl Fn(&Value) -> bool) -> Result<Vec<Object>> {
        Ok(self.mirror(kind)?.matching(test))
    }

    /// The objects of a kind whose `spec.clusterName` names a cluster.
    pub fn members(&self, kind: &str, cluster: &Value) -> Result<Vec<Object>> {
        self.all(kind, |object| {
            object["spec"]["clusterName"] == api::name(cluster)
                && shape::namespace(object) == shape::namespace(cluster)
        })
    }

    /// What a reference in `holder` names, if it is set and the object exists.
    pub fn follow(&self, holder: &Value, reference: &Value) -> Result<Option<Object>> {
        let Some(name) = reference["name"].as_str() else {
            return Ok(None);
        };
        self.get(
            text(&reference["kind"]),
            &format!("{}/{name}", shape::namespace(holder)),
        )
    }

    pub fn require(&self, holder: &Value, reference: &Value) -> Result<Object> {
        let (kind, name) = (text(&reference["kind"]), &reference["name"]);
        self.follow(holder, reference)?
            .with_context(|| format!("{kind} {name} not found"))
    }

    fn remember(&self, object: Value) -> Result<Object> {
        self.mirror(text(&object["kind"]))?.remember(object.clone());
        Ok(Arc::new(object))
    }

    pub fn apply(&self, desired: Value) -> Result<Object> {
        let uid = |object: &Value| text(&object["metadata"]["uid"]).to_owned();
        if let Some(live) = self.get(text(&desired["kind"]), &api::id(&desired))?
            && let Some((last, generation)) = self.applied.borrow().get(&uid(&live))
            && (*last == desired && *generation == live["metadata"]["generation"]
                || api::is_deleting(&live))
        {
            return Ok(live);
        }
        let live = block_on(self.api.apply(MANAGER, &desired))?;
        let generation = live["metadata"]["generation"].clone();
        self.applied
            .borrow_mut()
            .insert(uid(&live), (desired, generation));
        self.remember(live)
    }

    /// A merge patch that fails if the object has changed since it was read.
    pub fn patch(&self, object: &Value, mut change: Value) -> Result<Object> {
        change["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        self.remember(block_on(self.api.patch(
            &api::kind(object),
            &api::id(object),
            "",
            &change,
        ))?)
    }

    /// Adds an entry to `finalizers` or `ownerReferences`, unless the object is being deleted.
    pub fn add(&self, object: &Object, list: &str, entry: Value) -> Result<Object> {
        let mut entries = items(&object["metadata"][list]).to_vec();
        if entries.contains(&entry) || api::is_deleting(object) {
            return Ok(Arc::clone(object));
        }
        entries.push(entry);
        self.patch(object, json!({"metadata": {list: entries}}))
    }

    pub fn remove_finalizer(&self, object: &Value, finalizer: &str) -> Result<()> {
        let all = items(&object["metadata"]["finalizers"]);
        let rest: Vec<_> = all.iter().filter(|name| *name != finalizer).collect();
        if rest.len() < all.len() {
            self.patch(object, json!({"metadata": {"finalizers": rest}}))?;
        }
        Ok(())
    }

    pub fn delete(&self, object: &Value) -> Result<()> {
        if api::is_deleting(object) {
            return Ok(());
        }
        let (kind, id) = (api::kind(object), api::id(object));
        block_on(self.api.delete(&kind, &id))?;
        block_on(self.api.get(&kind, &id))?
            .map(|left| self.remember(left))
            .transpose()
            .map(drop)
    }

    /// Merges a status into the object's, and dates its conditions.
    pub fn report(&self, object: &Value, mut status: Value) -> Result<()> {
        let uid = text(&object["metadata"]["uid"]);
        if self.reported.borrow().get(uid) == Some(&status) {
            return Ok(());
        }
        let undated = status.clone();
        for pointer in ["/conditions", "/v1beta2/conditions"] {
            let before = items(shape::first(&object["status"], &[pointer]));
            let conditions = status.pointer_mut(pointer).and_then(Value::as_array_mut);
            for new in conditions.into_iter().flatten() {
                let same = before
                    .iter()
                    .find(|old| old["type"] == new["type"] && old["status"] == new["status"]);
                new["lastTransitionTime"] = same.map_or_else(
                    || api::now().into(),
                    |old| old["lastTransitionTime"].clone(),
                );
            }
        }
        let change = json!({"status": status});
        self.remember(block_on(self.api.patch(
            &api::kind(object),
            &api::id(object),
            "/status",
            &change,
        ))?)?;
        self.reported.borrow_mut().insert(uid.to_owned(), undated);
        Ok(())
    }
}
