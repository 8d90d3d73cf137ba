//! Reading what a plan decides on.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use apiserver::{Discovery, Session, Unreadable};
use futures::future::{OptionFuture, join3};
use helm::record::Record;
use manifest::{Id, Object, ObjectKey, ObjectRef, Snapshot, health::is_workload};

use crate::{
    compare::{self, Schemas},
    context::Context,
    error::Error,
    history::History,
    lookup::Lookups,
    objects,
    occupants::{self, Occupants},
    revision::Revision,
    spec::Options,
    storage::Storage,
};

/// How long a kind that is down is awaited, where the operation may be what mends it.
pub const KIND_PATIENCE: Duration = Duration::from_secs(5);

/// The objects of one revision.
pub type Inventory = BTreeMap<ObjectKey, Object>;

#[derive(Default)]
pub struct Observed {
    pub history: History,
    /// What each revision that is in effect wrote, oldest first.
    pub written: Vec<Inventory>,
    /// Those that exist of the objects that were written or are wanted.
    pub live: Snapshot,
    /// Those that were written, and may or may not exist.
    pub unreadable: Unreadable,
    /// The CRDs and Namespaces that must stay although they are not wanted.
    pub occupied: BTreeMap<ObjectKey, Occupants>,
    /// Those that it takes to tell drift.
    pub schemas: Schemas,
    /// With `force_update`, the objects that the server will not update in place.
    pub immutable: BTreeSet<ObjectKey>,
}

impl Observed {
    /// The history, with no live object yet.
    pub fn new(id: &Id, history: History, discovery: &Discovery) -> Result<Self, Error> {
        let inventory = |record: &Record| {
            let objects = objects::written(&record.manifest, id, Some(discovery))?.into_iter();
            Ok(objects.map(|object| (object.key(), object)).collect())
        };
        Ok(Self {
            written: history
                .records_in_effect()
                .map(inventory)
                .collect::<Result<_, Error>>()?,
            history,
            ..Self::default()
        })
    }

    pub fn live(&self, object: &Object) -> Option<&Object> {
        self.live.get(&object.reference())
    }

    pub fn is_unreadable(&self, object: &Object) -> bool {
        !self.unreadable.objects.is_empty() && self.unreadable.objects.contains(&object.key())
    }

    /// The object as each revision in effect that has it wrote it, oldest first.
    pub fn versions(&self, object: &Object) -> impl Iterator<Item = &Object> + use<'_> {
        let key = object.key();
        self.written
            .iter()
            .filter_map(move |revision| revision.get(&key))
    }

    /// The object as the last deployed revision wrote it.
    pub fn deployed(&self, object: &Object) -> Option<&Object> {
        self.history.last_deployed()?;
        self.written.first()?.get(&object.key())
    }

    /// Whether a live object was left by one of the release's hooks.
    pub fn is_own_hook(&self, live: &Object) -> bool {
        let mut hooks = self
            .history
            .records_in_effect()
            .flat_map(|record| &record.hooks);
        objects::is_hook(live)
            && hooks.any(|hook| hook.kind == live.kind() && hook.name == live.name())
    }

    /// Each object that was written, in its oldest version.
    pub fn written_once(&self) -> Vec<&Object> {
        let once: BTreeMap<_, _> = self.written.iter().rev().flatten().collect();
        once.into_values().collect()
    }

    /// Reads the objects that were written. It needs no render, and so can run beside one.
    pub async fn read_written(
        &self,
        cx: &Context<'_>,
        session: &Session,
    ) -> Result<(Snapshot, Unreadable), Error> {
        let (live, unreadable) = session.get_written(self.written_once()).await?;
        cx.learn_secrets(live.objects());
        Ok((live, unreadable))
    }

    /// Reads the schemas for the objects that the newest revision wrote.
    pub async fn read_schemas(&mut self, session: &Session) {
        let written = self
            .written
            .last()
            .into_iter()
            .flat_map(Inventory::values)
            .collect();
        self.schemas = compare::schemas(session, written, &self.live).await;
    }

    /// Looks inside each CRD and Namespace among `doomed`. Returns whether any must stay, which calls for a new plan.
    pub async fn read_occupants(
        &mut self,
        session: &Session,
        id: &Id,
        options: &Options,
        doomed: &[&Object],
    ) -> Result<bool, Error> {
        if !options.delete_foreign_objects {
            self.occupied = occupants::of_containers(session, id, doomed).await?;
        }
        Ok(!self.occupied.is_empty())
    }

    /// Reads the objects that only `wanted` has, or that it has in another API version.
    pub async fn read_wanted(
        &mut self,
        cx: &Context<'_>,
        session: &Session,
        wanted: &Revision,
    ) -> Result<(), Error> {
        let written = self.written_once().into_iter();
        let mut asked: BTreeSet<ObjectRef> = written.map(Object::reference).collect();
        let mut references: Vec<ObjectRef> = wanted
            .objects
            .iter()
            .chain(&wanted.crds)
            .map(Object::reference)
            .collect();
        references.retain(|reference| asked.insert(reference.clone()));
        let found = if self.written.is_empty() {
            session.find_all(references).await?
        } else {
            session.get_all(references).await?
        };
        cx.learn_secrets(found.objects());
        self.live.extend(found);
        Ok(())
    }
}

/// The history and the objects that it wrote.
pub async fn observe(cx: &Context<'_>, session: &Session) -> Result<Observed, Error> {
    let history = Storage::new(session, cx.id).history().await?;
    let mut observed = Observed::new(cx.id, history, &*session.discover().await?)?;
    (observed.live, observed.unreadable) = observed.read_written(cx, session).await?;
    Ok(observed)
}

/// Whether the preview of a first install may take it that none of its objects exists.
///
/// An earlier install by another tool shows in any one kind of workload. The apply looks for every object.
pub async fn seems_absent(session: &Session, wanted: &Revision) -> Result<bool, Error> {
    let first = wanted.objects.iter().find(|object| is_workload(object));
    let Some(first) = first.filter(|_| wanted.crds.is_empty()) else {
        return Ok(false);
    };
    let alike = (wanted.objects.iter()).filter(|object| object.is(first.group(), first.kind()));
    let found = session.find_all(alike.map(Object::reference).collect());
    Ok(found.await?.is_empty())
}

/// Fills a cached session with the first reads of a preview, which meets any failure again.
pub async fn prefetch(session: &Session, id: &Id, is_installed: bool) {
    let storage = Storage::new(session, id);
    let current = OptionFuture::from(is_installed.then(|| storage.current()));
    drop(join3(Lookups::new(session), storage.index(), current).await);
}
