//! What is wanted beside what is live, and the difference between them.

mod adopt;
pub(super) mod outlines;
pub(super) mod related;

use manifest::{
    FieldPath, Object, ObjectRef, PART_OF, Segment, Snapshot,
    drift::{ObjectDrift, object_drift},
};
pub use related::{Class, Related};

use super::{
    context::Context,
    error::{Drift, Error},
    record::{Entry, MANAGER, Owner, Record},
    spec::{Request, Spec},
};
use crate::api::{
    blanks,
    bundle::{Bundle, is_shareable},
    sizes, topology,
};

#[derive(Clone, Debug)]
pub struct Observed {
    pub owner: Owner,
    /// With live names and our marks.
    pub wanted: Bundle,
    pub digest: String,
    /// The root, the wanted parts and the parts that are no longer wanted, as far as they exist.
    pub live: Snapshot,
    /// Empty if there is no root.
    pub record: Record,
    pub cluster_uid: Option<String>,
    /// The UID of the root's Lease, where that tells whether its create was killed.
    pub lease: Option<String>,
}

/// For a plan or a write.
pub(super) async fn observe(
    cx: &Context<'_>,
    Request { spec, prior, .. }: Request<'_>,
) -> Result<Observed, Error> {
    let root = cx.session.get(&spec.bundle.root.reference()).await?;
    let mut record = root.as_ref().map(Record::on).unwrap_or_default();
    if let Some(root) = root.as_ref().filter(|_| record.inventory.is_none()) {
        let kept = adopt::templates(cx, &spec.bundle, root).await?;
        record.inventory = Some(kept).filter(|kept| !kept.is_empty());
    }
    let mut observed = Observed::placed(cx, spec, record).await?;
    observed.live = cx.session.get_all(observed.parts()).await?;
    observed.live.extend(root);
    observed.keep_filled(prior.and_then(|prior| prior.documents.as_ref()));
    observed.cluster_uid = cx.cluster_uid().await?;
    if prior.is_none() && observed.record.create.is_some() {
        observed.lease = cx.lease_uid().await?;
    }
    Ok(observed)
}

impl Observed {
    /// With nothing live yet.
    pub fn new(spec: &Spec, record: Record) -> Result<Self, Error> {
        let named = spec.bundle.named(|hashed| record.alias(hashed));
        let mut wanted = named.map_err(Error::Documents)?;
        wanted
            .objects_mut()
            .for_each(|object| spec.owner.mark(object));
        Ok(Self {
            owner: spec.owner.clone(),
            wanted,
            digest: spec.digest.clone(),
            live: Snapshot::default(),
            record,
            cluster_uid: None,
            lease: None,
        })
    }

    /// As [`Self::new`], with no namespace on what the server has outside of one.
    pub(super) async fn placed(
        cx: &Context<'_>,
        spec: &Spec,
        record: Record,
    ) -> Result<Self, Error> {
        let mut observed = Self::new(spec, record)?;
        let discovery = cx.session.discover().await?;
        for object in observed.wanted.objects_mut() {
            if let Some(endpoint) = discovery
                .find_any(object.api_version(), object.kind())
                .cloned()
            {
                endpoint.place(object, &spec.owner.id.namespace);
            }
        }
        Ok(observed)
    }

    /// Makes what a provider has filled into a blank, and a size that is left out, part of what is wanted.
    pub fn keep_filled(&mut self, before: Option<&Bundle>) {
        for part in &mut self.wanted.others {
            if let Some(live) = self.live.get(&part.reference()) {
                sizes::keep(part, live, &self.wanted.root, MANAGER);
            }
        }
        for wanted in self.wanted.objects_mut() {
            if let Some(live) = self.live.get(&wanted.reference()) {
                let before = before.and_then(|before| before.get(&wanted.key()));
                blanks::keep_filled(wanted, live, before);
            }
        }
    }

    /// The wanted parts, and the recorded ones that are no longer wanted.
    pub fn parts(&self) -> Vec<ObjectRef> {
        let recorded = self
            .record
            .entries()
            .iter()
            .map(|entry| entry.object.clone());
        let retired = recorded.filter(|object| self.wanted.get(&object.key()).is_none());
        let wanted = self.wanted.others.iter().map(Object::reference);
        wanted.chain(retired).collect()
    }

    pub fn root(&self) -> Option<&Object> {
        self.live.get(&self.wanted.root.reference())
    }

    /// Our parts among `live` that are no longer wanted.
    pub(super) fn retired(&self, live: &Snapshot) -> Vec<Object> {
        let is_retired =
            |part: &&Object| self.owner.owns(part) && self.wanted.get(&part.key()).is_none();
        live.objects().filter(is_retired).cloned().collect()
    }

    /// The wanted parts and `retired`.
    pub(super) fn inventory(&self, retired: &[Object]) -> Vec<Entry> {
        let wanted = self.wanted.others.iter().map(|part| {
            let template = self.wanted.template(&part.key());
            let imported = template.filter(|template| template.hashed != template.live.name);
            Entry {
                object: part.reference(),
                stands_for: imported.map(|template| template.hashed.clone()),
            }
        });
        // A retired template keeps its alias, so that undoing the edit goes back to it.
        let retired = retired.iter().map(|part| {
            let recorded = self.record.entry(&part.key());
            recorded.cloned().unwrap_or_else(|| Entry {
                object: part.reference(),
                stands_for: None,
            })
        });
        wanted.chain(retired).collect()
    }

    /// Where the cluster no longer has what was written.
    pub fn drift(&self) -> Vec<Drift> {
        let is_applied = self.record.applied.as_ref() == Some(&self.digest);
        let objects = self
            .wanted
            .objects()
            .flat_map(|wanted| self.drift_of(wanted));
        let unapplied = (!is_applied).then_some(Drift::Unapplied);
        unapplied
            .into_iter()
            .chain(objects.map(Drift::Object))
            .collect()
    }

    pub(super) fn drift_of(&self, wanted: &Object) -> Vec<ObjectDrift> {
        let live = self.live.get(&wanted.reference());
        // Another class or tenant writes under our manager's name, and leaves its own marks.
        let is_shared = live.is_some_and(|live| self.is_shared(live));
        let is_mark = |path: &FieldPath| {
            ["labels", "annotations"]
                .iter()
                .any(|map| path.is_within(&["metadata", map, PART_OF]))
        };
        let mut drift = object_drift(wanted, live, &|manager| manager == MANAGER && !is_shared);
        drift.retain(|drift| !matches!(drift, ObjectDrift::Field(_, path) if is_version_of_ref(path) || (is_shared && is_mark(path))));
        let misordered = live
            .into_iter()
            .flat_map(|live| topology::misordered(wanted, live));
        drift.extend(misordered.map(|list| ObjectDrift::Field(wanted.reference(), list)));
        drift
    }

    /// Whether another class or tenant wrote this part last, and may share it with us.
    pub(super) fn is_shared(&self, live: &Object) -> bool {
        is_shareable(live) && Owner::of(live).is_some() && !self.owner.owns(live)
    }

    /// Whether writing would change nothing.
    pub(super) fn is_current(&self) -> bool {
        self.drift().is_empty() && self.wanted.has_secret_data(&self.live)
    }
}

/// In v1beta1 the controllers move each ref to the newest version of its kind.
fn is_version_of_ref(path: &FieldPath) -> bool {
    matches!(path.segments(), [.., Segment::Field(holder), Segment::Field(field)]
        if field == "apiVersion" && (holder == "ref" || holder.ends_with("Ref")))
}
