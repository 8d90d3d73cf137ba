//! The writes and waits of one create or update, made under the Lease.

use std::{collections::BTreeSet, slice::from_ref};

use apiserver::{FieldManager, Patch, Session};
use futures::future::try_join_all;
use manifest::{Id, Object, field_owners::handed_over};
use serde_json::{Value, json};

use crate::{
    api::{cluster, hold, owners, readiness::Goal, retention, sizes::Size, topology},
    lifecycle::{
        context::Context,
        diagnose,
        error::{Error, Event, Stall},
        holds,
        observe::{Observed, outlines, related},
        plan::{Plan, Step, class::Rendered},
        prune,
        record::{Create, MANAGER, RECORD_MANAGER, Record, SIZE_MANAGER},
        spec::Spec,
        watch,
    },
};

const FIELD_MANAGER: FieldManager = FieldManager {
    name: MANAGER,
    is_ours: |manager| manager == MANAGER,
};

pub struct Writer<'a> {
    pub cx: &'a Context<'a>,
    /// Its writes stop if the Lease is lost.
    pub session: &'a Session,
    pub spec: &'a Spec,
    pub observed: &'a Observed,
    /// Written with the root.
    pub record: Record,
    /// The root as it was last seen.
    pub root: Option<Object>,
    /// Parts that were pruned and linger.
    pub leaving: Vec<Object>,
    /// The sizes that stay in the topology, though the configuration leaves them out.
    pub sizes: Vec<Size>,
    /// Whether a hold could not be lifted.
    pub is_still_holding: bool,
}

impl Writer<'_> {
    pub async fn run(&mut self, step: &Step, plan: &Plan) -> Result<(), Error> {
        let (session, root) = (self.session, &plan.root);
        match step {
            Step::NoteLease => {
                let (lease, digest) = (
                    self.cx.lease_uid().await?.unwrap_or_default(),
                    self.spec.digest.clone(),
                );
                self.record.create = Some(Create { lease, digest });
            }
            Step::SetVariables(variables) => {
                let unchanged = json!({"uid": self.root.as_ref().map(Object::uid)});
                let patched = set_variables(session, root, unchanged, variables).await?;
                self.root = patched.or(self.root.take());
            }
            Step::TakeFields(wanted) => {
                self.reassign(|live| handed_over(live, wanted, MANAGER, &FIELD_MANAGER.is_ours))
                    .await?;
            }
            Step::ApplyAsItIs => {
                let as_it_is = |live| topology::as_it_is(live, &self.spec.bundle.root);
                if let Some(as_it_is) = self.root.as_ref().and_then(as_it_is) {
                    self.apply_root(as_it_is).await?;
                }
            }
            Step::UnshareFields => {
                self.reassign(|live| owners::unshared(live, MANAGER))
                    .await?;
            }
            Step::KeepSizes(sizes) => self.keep_sizes(sizes).await?,
            Step::ApplyParts(stages) => {
                session
                    .apply_stages(stages, FIELD_MANAGER, root.namespace())
                    .await?;
            }
            Step::ApplyRoot => self.apply_root(root.clone()).await?,
            Step::AwaitClass => watch::await_class(session, &root.reference()).await?,
            Step::DropDefaults(stale, clusters) => {
                try_join_all(
                    clusters
                        .iter()
                        .map(|one| drop_defaults(session, one, stale)),
                )
                .await?;
                let live = session.get(&root.reference()).await?;
                let clusters = related::clusters(self.cx).await?;
                let rest = Rendered::new(&self.observed.wanted.root, live.as_ref(), &clusters);
                self.record.kept = rest.kept_names();
                self.apply_root(rest.class).await?;
                watch::await_class(session, &root.reference()).await?;
            }
            Step::AwaitRollout(revision, clusters) => {
                self.await_rollout(session, revision, clusters).await?;
            }
            Step::Wave(action) => self.act(action, plan).await?,
            Step::Unhold(class) => {
                let lifted = holds::lift(session, &root.reference(), class).await?;
                self.root = lifted.or(self.root.take());
            }
            Step::AwaitTenant(goal) => self.await_tenant(*goal).await?,
            Step::Prune(parts) => {
                let due = prune::due(self.cx, parts).await?;
                self.leaving = session.delete_stages(from_ref(&due), false).await?;
                if let Some(inventory) = &mut self.record.inventory {
                    inventory
                        .retain(|entry| !due.iter().any(|part| part.key() == entry.object.key()));
                }
            }
            Step::Finish => {
                self.record.token.clone_from(&plan.token);
                self.record.unfinished = false;
                self.record.applied = Some(self.spec.digest.clone());
                self.record.awaited.clear();
                self.record.holding = self.is_still_holding;
                self.record.protected = self.spec.protected;
                if let Some(root) = &self.root {
                    self.root = Some(save(session, root, &self.record).await?);
                }
            }
        }
        Ok(())
    }

    async fn keep_sizes(&mut self, sizes: &[Size]) -> Result<(), Error> {
        let outlines = outlines::read(self.session, self.root.as_slice()).await?;
        for size in sizes {
            let claim = |(id, seen): &(Id, _)| size.claim(&watch::family(seen, id)?);
            if let Some(claim) = outlines.first().and_then(claim) {
                match self.session.apply(&claim, SIZE_MANAGER).await {
                    Ok(_) => continue,
                    // No other edit of a tenant from a class needs to write its groups.
                    Err(error) if error.is(403) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            self.sizes.push(size.clone());
        }
        let stay = self.sizes.clone();
        self.cx
            .warn((!stay.is_empty()).then_some(Event::SizesStay(stay)));
        Ok(())
    }

    async fn apply_root(&mut self, mut root: Object) -> Result<(), Error> {
        for size in &self.sizes {
            size.restore(&mut root);
        }
        self.record.stamp(&mut root);
        if let Some(live) = &self.root {
            // Server-side apply would otherwise create it anew if it has just been deleted.
            root.set(&["metadata", "uid"], live.uid());
        }
        self.root = Some(self.session.apply(&root, MANAGER).await?);
        Ok(())
    }

    /// Gives the live root the `managedFields` that `owners` finds for it, if any.
    async fn reassign(&self, owners: impl Fn(&Object) -> Option<Value>) -> Result<(), Error> {
        if let Some(live) = &self.root {
            self.session
                .take_field_ownership(live, RECORD_MANAGER, owners)
                .await?;
        }
        Ok(())
    }

    /// All clusters roll at once, so waiting for one after the other takes no longer, and needs few watches.
    pub(super) async fn await_rollout(
        &self,
        session: &Session,
        revision: &str,
        clusters: &[Id],
    ) -> Result<(), Error> {
        for (done, id) in clusters.iter().enumerate() {
            let waited = self.await_goal(session, id, Goal::RolledOut, Some(revision));
            let Err(cause) = waited.await else { continue };
            let is_leaving = |seen| {
                watch::family(&seen, id).is_none_or(|family| family.cluster.is_terminating())
            };
            let has_failed = matches!(cause, apiserver::Error::Failed { .. });
            if !(has_failed && is_leaving(watch::observe(self.session, id).await?)) {
                return Err(self.stalled(id, cause, &clusters[done + 1..]).await);
            }
        }
        Ok(())
    }

    async fn await_tenant(&self, goal: Goal) -> Result<(), Error> {
        if let Some(root) = self.root.as_ref().filter(|root| cluster::is_paused(root)) {
            self.cx
                .warn([hold::holder(root).map_or(Event::Paused, Event::Held)]);
            return Ok(());
        }
        let id = &self.spec.owner.id;
        let mut waited = self.await_goal(self.session, id, goal, None).await;
        if waited.is_ok() && goal >= Goal::Joined {
            waited = self.session.wait_gone(&Vec::from_iter(&self.leaving)).await;
        }
        match waited {
            Ok(()) => Ok(()),
            Err(cause) => Err(self.stalled(id, cause, &[]).await),
        }
    }

    async fn await_goal(
        &self,
        session: &Session,
        id: &Id,
        goal: Goal,
        revision: Option<&str>,
    ) -> Result<(), apiserver::Error> {
        let postponed = watch::await_goal(session, id, goal, revision).await?;
        self.cx
            .warn((!postponed.is_empty()).then(|| Event::Postponed(id.clone(), postponed)));
        Ok(())
    }

    pub(super) async fn stalled(&self, id: &Id, cause: apiserver::Error, later: &[Id]) -> Error {
        Error::Stalled(Box::new(Stall {
            cluster: id.clone(),
            seen: diagnose::gather(self.session, id, &cause).await,
            cause,
            is_new: self.record.unfinished,
            later: later.to_vec(),
            nodes: Vec::new(),
        }))
    }
}

/// Replaces the whole list, on the conditions in `metadata`.
async fn set_variables(
    session: &Session,
    cluster: &Object,
    metadata: Value,
    variables: &Value,
) -> Result<Option<Object>, apiserver::Error> {
    let patch = json!({"metadata": metadata, "spec": {"topology": {"variables": variables}}});
    session
        .patch(&cluster.reference(), &Patch::Merge(patch), "kaas-variables")
        .await
}

async fn drop_defaults(
    session: &Session,
    cluster: &Object,
    stale: &BTreeSet<String>,
) -> Result<(), apiserver::Error> {
    while let Some(live) = session.get(&cluster.reference()).await?
        && let Some(variables) = retention::without_defaults(&live, |name| stale.contains(name))
    {
        let unchanged = json!({"resourceVersion": live.resource_version()});
        match set_variables(session, &live, unchanged, &variables).await {
            Err(error) if error.is(409) => {}
            // It needs a new variable first, or is not ours to change. The class keeps the old one until a later apply.
            Err(error) if error.is(422) || error.is(403) => break,
            other => return other.map(drop),
        }
    }
    Ok(())
}

pub async fn save(session: &Session, root: &Object, record: &Record) -> Result<Object, Error> {
    let patch = Patch::Merge(record.patch(root));
    let saved = session
        .patch(&root.reference(), &patch, RECORD_MANAGER)
        .await?;
    let reasons = vec![format!("{root} has been deleted").into()];
    Ok(saved.ok_or(apiserver::Error::Failed { reasons })?)
}
