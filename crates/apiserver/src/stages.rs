//! The writes that releases, classes and tenants share. The objects of a stage are written at once.

use std::time::Duration;

use futures::future::join_all;
use manifest::{
    Object,
    field_owners::{Transfers, managed_versions, prepared},
    has_same_owner,
    health::{self, Expectations, is_crd},
    is_built_in,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{Deletion, Discovery, Error, Patch, Query, Session, exchange::Backoff};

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
    pub transfers: Transfers,
    /// Whether to take whatever Helm 3 takes, as a chart may rely on.
    pub is_lenient: bool,
    /// Whether its CRD has just been changed.
    pub follows_crd: bool,
}

impl Write {
    pub fn new(object: Object, live: Option<Object>) -> Self {
        Self {
            object,
            live,
            transfers: Transfers::default(),
            is_lenient: false,
            follows_crd: false,
        }
    }

    /// The `managedFields` that `live` must have before the apply, if it has others.
    pub fn owners(
        &self,
        live: &Object,
        manager: FieldManager,
        discovery: &Discovery,
    ) -> Option<Value> {
        let is_gone = |version: &str| {
            !is_built_in(live.group())
                && version != self.object.api_version()
                && discovery.find(version, live.kind()).is_none()
        };
        prepared(
            live,
            &self.object,
            (manager.name, &manager.is_ours),
            &self.transfers,
            &is_gone,
        )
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
        let may_lag = (is_after_crd || write.follows_crd) && !is_built_in(write.object.group());
        while may_lag && Instant::now() < until {
            // To be lenient now would drop the very fields that the CRD has gained.
            match self.write(write, manager, namespace, false).await {
                Err(error) if error.is(422) || error.is(500) => backoff.pause(None).await,
                other => return other,
            }
        }
        self.write(write, manager, namespace, write.is_lenient)
            .await
    }

    async fn write(
        &self,
        write: &Write,
        manager: FieldManager,
        namespace: &str,
        is_lenient: bool,
    ) -> Result<(), Error> {
        let mut object = write.object.clone();
        let endpoint = self.await_kind(object.api_version(), object.kind()).await?;
        endpoint.place(&mut object, namespace);
        match &write.live {
            // It would take the write, and then vanish.
            Some(live) if live.is_terminating() => self.wait_gone(&[live]).await?,
            Some(live) => {
                let may_be_stale = write.follows_crd
                    && managed_versions(live).any(|version| version != object.api_version());
                let discovery = if may_be_stale {
                    self.rediscover().await?
                } else {
                    self.discover().await?
                };
                self.take_field_ownership(live, manager.name, |live| {
                    write.owners(live, manager, &discovery)
                })
                .await?;
            }
            None => {}
        }
        if is_lenient {
            self.apply_leniently(&object, manager.name).await.map(drop)
        } else {
            self.apply(&object, manager.name).await.map(drop)
        }
    }

    /// Gives an object the `managedFields` that `owners` finds for it, if any. One that has changed is read again.
    pub async fn take_field_ownership(
        &self,
        live: &Object,
        manager: &str,
        owners: impl Fn(&Object) -> Option<Value>,
    ) -> Result<(), Error> {
        let mut again = None;
        loop {
            let live = again.as_ref().unwrap_or(live);
            let reference = live.reference();
            let Some(fields) = owners(live) else {
                return Ok(());
            };
            let metadata =
                json!({"resourceVersion": live.resource_version(), "managedFields": fields});
            let patch = Patch::Merge(json!({"metadata": metadata}));
            match self.patch(&reference, &patch, manager).await {
                // The same apply may have retired the version in which it was read.
                Err(error) if error.is(409) || matches!(error, Error::NotServed { .. }) => {
                    again = self.get(&reference).await?;
                }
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
