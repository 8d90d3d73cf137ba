//! The classes that this plan will write.
//!
//! Terraform plans a class before the tenants that refer to it, and in the same process. So they
//! can be checked against the class that they will meet, even in the plan that creates it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use apiserver::Session;
use capi::api::bundle::Bundle;
use manifest::ObjectKey;

static PLANNED: Mutex<BTreeMap<(String, ObjectKey), Arc<Bundle>>> = Mutex::new(BTreeMap::new());

pub fn announce(session: &Session, class: Bundle) {
    let key = (session.api().server().to_owned(), class.root.key());
    PLANNED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(key, Arc::new(class));
}

pub fn planned(session: &Session, class: &ObjectKey) -> Option<Arc<Bundle>> {
    let key = (session.api().server().to_owned(), class.clone());
    PLANNED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .get(&key)
        .cloned()
}
