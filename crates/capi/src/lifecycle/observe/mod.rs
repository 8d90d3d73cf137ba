//! What is wanted beside what is live, and the difference between them.

mod adopt;
pub(super) mod related;

use manifest::{
    FieldPath, Json, Object, ObjectRef, Segment, Snapshot,
    drift::{ObjectDrift, object_drift},
};
pub use related::{Class, Related};

use super::{
    context::Context,
    error::{Drift, Error},
    record::{Entry, MANAGER, Owner, Record},
    spec::Spec,
};
use crate::api::bundle::Bundle;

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
}

/// For a plan or a write.
pub(super) async fn observe(cx: &Context<'_>, spec: &Spec) -> Result<Observed, Error> {
    let root = cx.session.get(&spec.bundle.root.reference()).await?;
    let mut record = root.as_ref().map(Record::on).unwrap_or_default();
    if let Some(root) = root.as_ref().filter(|_| record.inventory.is_none()) {
        let kept = adopt::templates(cx, &spec.bundle, root).await?;
        record.inventory = Some(kept).filter(|kept| !kept.is_empty());
    }
    let mut observed = Observed::placed(cx, spec, record).await?;
    observed.live = cx.session.get_all(observed.parts()).await?;
    observed.live.extend(root);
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
        let objects = self.wanted.objects().flat_map(|wanted| {
            object_drift(wanted, self.live.get(&wanted.reference()), &|manager| {
                manager == MANAGER
            })
        });
        let objects = objects.filter(
            |drift| !matches!(drift, ObjectDrift::Field(_, path) if is_version_of_ref(path)),
        );
        let unapplied = (!is_applied).then_some(Drift::Unapplied);
        unapplied
            .into_iter()
            .chain(objects.map(Drift::Object))
            .collect()
    }

    /// Whether writing would change nothing. The digest leaves out Secret data, so that is compared here.
    pub(super) fn is_current(&self) -> bool {
        let has_data = |secret: &Object| {
            let live = self.live.get(&secret.reference());
            let mut data = secret.at("/data").as_object().into_iter().flatten();
            data.all(|(key, value)| live.is_some_and(|live| live.at("/data")[key] == *value))
        };
        let mut secrets = self.wanted.objects().filter(|part| part.is("", "Secret"));
        self.drift().is_empty() && secrets.all(has_data)
    }
}

/// In v1beta1 the controllers move each ref to the newest version of its kind.
fn is_version_of_ref(path: &FieldPath) -> bool {
    matches!(path.segments(), [.., Segment::Field(holder), Segment::Field(field)]
        if field == "apiVersion" && (holder == "ref" || holder.ends_with("Ref")))
}
