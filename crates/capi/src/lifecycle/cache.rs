//! What the classes and tenants of one provider share, by server.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use apiserver::{Error, Query, Session};
use manifest::{Object, ObjectKey, ObjectRef, Snapshot};
use net::{Kept, SingleFlight};
use parking_lot::Mutex;

use super::{record::Owner, spec::Written};
use crate::api::bundle::Bundle;

/// So many reads of one kind in one namespace show that a list will pay.
const SINGLE_READS: usize = 8;
/// How old an answer may be. A refresh and the apply after it run in different processes.
const FRESH_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Cache {
    /// Set while a planned change to Cluster API's providers has yet to be applied, so a missing kind or feature gate may still come.
    pub awaits_providers: AtomicBool,
    /// Terraform plans a class before the tenants that refer to it, and in the same process. So they
    /// can be checked against the class that they will meet, even in the plan that creates it.
    planned: Mutex<BTreeMap<(String, ObjectKey), Arc<Bundle>>>,
    /// In a refresh, a whole fleet asks for objects of the same few kinds.
    reads: Mutex<BTreeMap<(String, Query), usize>>,
    lists: SingleFlight<(String, Query), Arc<Snapshot>>,
    cluster_uids: SingleFlight<String, Option<String>>,
    /// What a delete has left for the create that follows it. Should that fail, it goes back into state.
    spared: Mutex<BTreeMap<ObjectKey, Written>>,
    /// The roots that a refresh has dropped from state. The CLI plans their create next, even in a destroy.
    dropped: Mutex<BTreeSet<ObjectKey>>,
}

impl Cache {
    pub(super) fn announce(&self, session: &Session, class: Bundle) {
        let key = (session.api().server().to_owned(), class.root.key());
        self.planned.lock().insert(key, Arc::new(class));
    }

    pub(super) fn planned(&self, session: &Session, class: &ObjectKey) -> Option<Arc<Bundle>> {
        let key = (session.api().server().to_owned(), class.clone());
        self.planned.lock().get(&key).cloned()
    }

    pub(super) fn spare(&self, owner: &Owner, written: Written) {
        self.spared.lock().insert(owner.root().key(), written);
    }

    pub fn take_spared(&self, owner: &Owner) -> Option<Written> {
        self.spared.lock().remove(&owner.root().key())
    }

    pub(super) fn note_dropped(&self, owner: &Owner) {
        self.dropped.lock().insert(owner.root().key());
    }

    pub fn was_dropped(&self, owner: &Owner) -> bool {
        self.dropped.lock().contains(&owner.root().key())
    }

    /// What tells the management cluster from any other, if this identity may read it.
    pub async fn cluster_uid(&self, session: &Session) -> Result<Option<String>, Error> {
        let read = async {
            match session.cluster_uid().await {
                Err(error) if error.is(403) => Ok(None),
                other => other.map(Some),
            }
        };
        let server = session.api().server().to_owned();
        self.cluster_uids.get(server, is_fresh, read).await
    }

    /// As [`Session::get`], but perhaps from a list by `label` that other resources share. Only a
    /// request for the object itself ever says that it is gone.
    pub(super) async fn get(
        &self,
        session: &Session,
        reference: &ObjectRef,
        label: &str,
    ) -> Result<Option<Object>, Error> {
        let query = Query::all(&reference.api_version, &reference.kind)
            .within(&reference.namespace)
            .has_label(label);
        let key = (session.api().server().to_owned(), query.clone());
        let reads = *(self.reads.lock().entry(key.clone()))
            .and_modify(|reads| *reads += 1)
            .or_insert(1);
        if reads > SINGLE_READS {
            let list = async {
                let found = session.list(&query).await.unwrap_or_default();
                Ok::<_, Infallible>(Arc::new(Snapshot::from_iter(found)))
            };
            let Ok(listed) = self.lists.get(key, is_fresh, list).await;
            if let Some(object) = listed.get(reference) {
                return Ok(Some(object.clone()));
            }
        }
        session.get(reference).await
    }
}

fn is_fresh<T>(kept: &Kept<T>) -> bool {
    kept.began.elapsed() <= FRESH_FOR
}
