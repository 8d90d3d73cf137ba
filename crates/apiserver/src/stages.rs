//! The writes that releases, classes and tenants share. The objects of a stage are written at once.

use std::time::Duration;

use futures::future::join_all;
use manifest::{
    Json, Object,
    field_owners::handed_over,
    has_same_owner,
    health::{self, Expectations, is_crd},
};
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use crate::{Deletion, Error, Patch, Query, Session, session::Backoff};

const SCHEMA_LAG: Duration = Duration::from_secs(5);

/// Whose name the fields that we write are under.
#[derive(Clone, Copy)]
pub struct FieldManager {
    pub name: &'static str,
    /// Whether a manager's fields count as ours.
    pub is_ours: fn(&str) -> bool,
}

/// One server-side apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub object: Object,
    /// The object as it was observed, whose installer's fields become ours first.
    pub live: Option<Object>,
    /// Keys of `data` to remove if the apply leaves them, as it does those that have no owner.
    pub stale_keys: Vec<String>,
}

impl Write {
    pub fn new(object: Object, live: Option<Object>) -> Self {
        Self {
            object,
            live,
            stale_keys: Vec::new(),
        }
    }
}

impl Session {
    /// Applies each stage, and waits for its CRDs before the next.
    ///
    /// A kind that is not served yet is awaited. Its objects go to `namespace` if they turn out to need one.
    pub async fn apply_stages(
        &self,
        stages: &[Vec<Write>],
        manager: FieldManager,
        namespace: &str,
    ) -> Result<(), Error> {
        let mut is_after_crd = false;
        for stage in stages {
            let writes = stage
                .iter()
                .map(|write| self.write_patiently(write, manager, namespace, is_after_crd));
            all(writes.collect()).await?;
            is_after_crd |= stage
                .iter()
                .any(|write| is_crd(&write.object) && write.live.is_some());
            self.await_crds(stage.iter().map(|write| &write.object).collect())
                .await?;
        }
        Ok(())
    }

    /// A CRD's new schema takes effect a moment after it is stored, and nothing tells when.
    async fn write_patiently(
        &self,
        write: &Write,
        manager: FieldManager,
        namespace: &str,
        is_after_crd: bool,
    ) -> Result<(), Error> {
        let (until, mut backoff) = (Instant::now() + SCHEMA_LAG, Backoff::default());
        let may_lag = is_after_crd && write.object.group().contains('.');
        loop {
            match self.write(write, manager, namespace).await {
                Err(error)
                    if may_lag && (error.is(422) || error.is(500)) && Instant::now() < until =>
                {
                    backoff.pause(None).await;
                }
                other => return other,
            }
        }
    }

    async fn write(
        &self,
        write: &Write,
        manager: FieldManager,
        namespace: &str,
    ) -> Result<(), Error> {
        let mut object = write.object.clone();
        let endpoint = self.await_kind(object.api_version(), object.kind()).await?;
        endpoint.place(&mut object, namespace);
        match &write.live {
            // It would take the write, and then vanish.
            Some(live) if live.is_terminating() => self.wait_gone(&[live]).await?,
            Some(live) => {
                let owners =
                    |live: &Object| handed_over(live, &object, manager.name, &manager.is_ours);
                self.take_field_ownership(live, manager.name, owners)
                    .await?;
            }
            None => {}
        }
        let stored = self.apply(&object, manager.name).await?;
        let left = (write.stale_keys.iter()).filter(|key| !stored.at("/data")[key].is_null());
        let left: Map<String, Value> = left.map(|key| (key.clone(), Value::Null)).collect();
        if !left.is_empty() {
            let patch = Patch::Merge(json!({"data": left}));
            self.patch(&stored.reference(), &patch, manager.name)
                .await?;
        }
        Ok(())
    }

    /// Gives an object the `managedFields` that `owners` finds for it, if any. One that has changed is read again.
    pub async fn take_field_ownership(
        &self,
        live: &Object,
        manager: &str,
        owners: impl Fn(&Object) -> Option<Value>,
    ) -> Result<(), Error> {
        let (reference, mut again) = (live.reference(), None);
        loop {
            let live = again.as_ref().unwrap_or(live);
            let Some(fields) = owners(live) else {
                return Ok(());
            };
            let metadata =
                json!({"resourceVersion": live.resource_version(), "managedFields": fields});
            let patch = Patch::Merge(json!({"metadata": metadata}));
            match self.patch(&reference, &patch, manager).await {
                Err(error) if error.is(409) => again = self.get(&reference).await?,
                other => return other.map(drop),
            }
            if again.is_none() {
                return Ok(());
            }
        }
    }

    /// Waits until the CRDs among `objects` are established.
    pub async fn await_crds(&self, mut objects: Vec<&Object>) -> Result<(), Error> {
        objects.retain(|object| is_crd(object));
        let queries: Vec<Query> =
            (objects.iter().map(|crd| Query::one(&crd.reference()))).collect();
        let check = |seen: &_| health::check(&objects, seen, Expectations::default()).readiness;
        self.wait(&queries, check).await.map(drop)
    }

    /// Deletes these very objects unless someone has claimed them since they were read, and returns those that linger.
    ///
    /// With `wait`, a stage is gone before the next goes, since its finalizers may need an operator in the next.
    pub async fn delete_stages(
        &self,
        stages: &[Vec<Object>],
        wait: bool,
    ) -> Result<Vec<Object>, Error> {
        let mut lingering = Vec::new();
        for stage in stages {
            let deletes = stage.iter().map(|seen| async move {
                Ok(self.delete_unless_claimed(seen).await?.then_some(seen))
            });
            let left: Vec<&Object> = all(deletes.collect())
                .await?
                .into_iter()
                .flatten()
                .collect();
            if wait {
                self.wait_gone(&left).await?;
            } else {
                lingering.extend(left.into_iter().cloned());
            }
        }
        Ok(lingering)
    }

    async fn delete_unless_claimed(&self, seen: &Object) -> Result<bool, Error> {
        let (reference, mut version) = (seen.reference(), seen.resource_version().to_owned());
        loop {
            let unchanged = Deletion {
                resource_version: Some(&version),
                ..Deletion::of(seen)
            };
            match self.try_delete(&reference, unchanged).await {
                Err(error) if error.is(409) => {}
                other => return other,
            }
            match self.get(&reference).await? {
                Some(live) if live.uid() == seen.uid() && has_same_owner(seen, &live) => {
                    live.resource_version().clone_into(&mut version);
                }
                Some(_) | None => return Ok(false),
            }
        }
    }
}

/// Lets every write end before it reports the first failure, so that none is still in flight afterwards.
async fn all<T>(writes: Vec<impl Future<Output = Result<T, Error>>>) -> Result<Vec<T>, Error> {
    join_all(writes).await.into_iter().collect()
}
