//! One writer at a time, through a Lease that exists only while someone is writing.
//!
//! A holder is judged dead when its Lease has not changed for the duration that it states, on our own
//! clock, so clocks that disagree do no harm. A holder that has not renewed for nearly that long
//! holds back its writes until it has, so it cannot wake from an outage and overwrite its successor.
//! Where renewals are slow, as behind a webhook that hangs, the holder states a longer duration.

use std::time::Duration;

use manifest::{Json, Object, ObjectRef, Readiness, Reason};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Created, Deletion, Error, Patch, Query, Session, progress::Board, tenure::Tenure};

/// How long a Lease lasts unless renewals are slow, or a test asks for less.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// No Lease lasts longer, whatever it states.
const LONGEST: Duration = Duration::from_mins(2);
const MANAGER: &str = "terraform-provider-kaas";
/// The annotation that shows what the holder waits for, since the CLI shows no progress.
const WAITING_ON: &str = "terraform-provider-kaas/waiting-on";

/// Writes stop this long after a renewal was sent, which leaves one in flight time to land.
fn trusted_for(duration: Duration) -> Duration {
    duration * 4 / 5
}

/// A duration in which two renewals as slow as the last are answered while writes are still trusted.
fn duration_for(latency: Duration, shortest: Duration) -> Duration {
    Duration::from_secs((latency * 3).as_secs())
        .max(shortest)
        .min(LONGEST)
}

/// A held Lease. Dropping it stops the renewals; [`Lease::release`] also spares the next writer the wait.
pub struct Lease {
    held: Object,
    session: Session,
    renewals: AbortOnDropHandle<()>,
}

impl Session {
    /// Runs `work` under [`Self::lease`], with a session whose writes stop if the Lease is lost.
    pub async fn with_lease<Work: Future>(
        &self,
        namespace: &str,
        name: &str,
        owner: Option<&Object>,
        work: impl FnOnce(Self) -> Work,
    ) -> Result<Work::Output, Error> {
        let lease = self.lease(namespace, name, owner).await?;
        let outcome = work(lease.session().clone()).await;
        lease.release().await;
        Ok(outcome)
    }

    /// Takes the Lease, waiting out a dead holder and refusing a live one with [`Error::Busy`].
    ///
    /// With an `owner`, the cluster removes the Lease when that object goes, even if we are killed first.
    pub async fn lease(
        &self,
        namespace: &str,
        name: &str,
        owner: Option<&Object>,
    ) -> Result<Lease, Error> {
        let reference = ObjectRef::new("coordination.k8s.io/v1", "Lease", namespace, name);
        let (holder, duration) = (holder_identity(), self.api.0.lease_duration);
        loop {
            let asked = Instant::now();
            match self
                .urgent()
                .create(&lease_object(&reference, &holder, duration, owner), MANAGER)
                .await?
            {
                Created::New(held) | Created::Exists(held)
                    if held.text("/spec/holderIdentity") == holder =>
                {
                    return Ok(self.hold(held, asked));
                }
                Created::New(other) | Created::Exists(other) => {
                    if self.expires(&other).await? {
                        self.evict(&other).await?;
                    }
                }
            }
        }
    }

    /// Waits until the Lease `other` is given up or has expired, and returns whether it has expired.
    pub async fn expires(&self, other: &Object) -> Result<bool, Error> {
        let (reference, holder) = (other.reference(), other.text("/spec/holderIdentity"));
        let stated = other.integer("/spec/leaseDurationSeconds");
        let stated = stated.map_or(LEASE_DURATION, |seconds| {
            Duration::from_secs(seconds.unsigned_abs())
        });
        let expiry = Instant::now() + stated.min(LONGEST);
        let check = |seen: &manifest::Snapshot| match seen
            .get(&reference)
            .filter(|live| live.uid() == other.uid())
        {
            Some(live) if live.at("/spec") == other.at("/spec") => Readiness::pending(Reason::at(
                &reference,
                format!("{reference}, last held by {holder}, to expire"),
            )),
            Some(_) | None => Readiness::Ready,
        };
        match self
            .urgent()
            .until(expiry.min(self.deadline))
            .wait(&[Query::one(&reference)], check)
            .await
        {
            Ok(seen) => match seen
                .get(&reference)
                .filter(|live| live.uid() == other.uid())
            {
                Some(_) => Err(Error::Busy {
                    lease: reference.to_string(),
                    holder: holder.to_owned(),
                }),
                None => Ok(false),
            },
            Err(Error::TimedOut { .. } | Error::Unreachable { .. }) if expiry <= self.deadline => {
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }

    /// Removes a Lease that has expired, unless a renewal has slipped in unseen.
    pub async fn evict(&self, expired: &Object) -> Result<(), Error> {
        let unchanged = Deletion {
            resource_version: Some(expired.resource_version()),
            ..Deletion::of(expired)
        };
        let session = self.urgent();
        session.delete(&expired.reference(), unchanged).await?;
        Ok(())
    }

    fn hold(&self, held: Object, asked: Instant) -> Lease {
        let (state, until) = watch::channel(Ok(asked + trusted_for(self.api.0.lease_duration)));
        let (session, lease, board) = (self.urgent(), held.clone(), Board::default());
        let tenure = Some(Tenure {
            until,
            board: board.clone(),
        });
        let renewals = tokio::spawn(async move {
            let error = session.keep_renewing(&lease, asked, &state, &board).await;
            drop(state.send_replace(Err(error)));
        });
        let session = Self {
            tenure,
            ..self.clone()
        };
        Lease {
            held,
            session,
            renewals: AbortOnDropHandle::new(renewals),
        }
    }

    /// Renews until the Lease is lost.
    async fn keep_renewing(
        &self,
        lease: &Object,
        mut asked: Instant,
        state: &watch::Sender<Result<Instant, Error>>,
        board: &Board,
    ) -> Error {
        let shortest = self.api.0.lease_duration;
        loop {
            let duration = duration_for(asked.elapsed(), shortest);
            sleep_until(asked + shortest * 4 / 15).await;
            asked = Instant::now();
            let until = asked + trusted_for(duration);
            // A shorter duration holds from the moment it lands, although its reply may be lost.
            state.send_modify(|state| state.iter_mut().for_each(|old| *old = until.min(*old)));
            match self
                .grace(LONGEST)
                .renew(lease, duration, board.note())
                .await
            {
                Ok(()) => drop(state.send_replace(Ok(until))),
                Err(Error::Unreachable { .. }) => {}
                Err(error) => return error,
            }
        }
    }

    async fn renew(
        &self,
        lease: &Object,
        duration: Duration,
        note: Option<String>,
    ) -> Result<(), Error> {
        let spec = json!({"renewTime": now(), "leaseDurationSeconds": duration.as_secs()});
        let metadata = json!({"uid": lease.uid(), "annotations": {WAITING_ON: note}});
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
        match self.patch(&lease.reference(), &patch, MANAGER).await {
            Ok(Some(_)) => Ok(()),
            Err(error) if !error.is(409) && !error.is(422) => Err(error),
            Ok(None) | Err(_) => Err(Error::LeaseLost {
                lease: lease.to_string(),
            }),
        }
    }
}

impl Lease {
    /// The session to write through: its writes stop if the Lease is lost.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Gives the Lease up. If that fails it expires by itself, so there is no error to report.
    pub async fn release(self) {
        drop(self.renewals);
        let session = Session {
            tenure: None,
            ..self.session.urgent()
        };
        let (reference, deletion) = (self.held.reference(), Deletion::of(&self.held));
        let patient = session.within(LEASE_DURATION);
        if patient.delete(&reference, deletion).await.is_err() {
            session
                .grace(Duration::from_millis(500))
                .delete(&reference, deletion)
                .await
                .ok();
        }
    }
}

fn lease_object(
    reference: &ObjectRef,
    holder: &str,
    duration: Duration,
    owner: Option<&Object>,
) -> Object {
    let owner = owner.map(|owner| {
        [json!({"apiVersion": owner.api_version(), "kind": owner.kind(), "name": owner.name(), "uid": owner.uid()})]
    });
    Object::from(json!({
        "apiVersion": reference.api_version, "kind": reference.kind,
        "metadata": {"namespace": reference.namespace, "name": reference.name, "ownerReferences": owner},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": duration.as_secs(), "acquireTime": now(), "renewTime": now()},
    }))
}

/// Enough for a person to find the other apply, and unique to this one.
fn holder_identity() -> String {
    let host = ["HOSTNAME", "COMPUTERNAME"]
        .iter()
        .find_map(|name| std::env::var(name).ok());
    let host = host
        .or_else(|| std::fs::read_to_string("/etc/hostname").ok())
        .unwrap_or_default();
    format!(
        "{}_{}_{:08x}",
        host.trim(),
        std::process::id(),
        fastrand::u32(..)
    )
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_stay_trusted_from_one_slow_renewal_to_the_next() {
        for latency in (0..=40).map(Duration::from_secs) {
            assert!(
                trusted_for(duration_for(latency, LEASE_DURATION)) > latency * 2,
                "{latency:?}"
            );
        }
        assert_eq!(
            duration_for(Duration::from_millis(40), LEASE_DURATION),
            LEASE_DURATION
        );
    }
}
