//! What is wanted beside what is live, and the difference between them.

use std::collections::BTreeSet;

use apiserver::{Error, Query};
use capi::api::{
    bundle::Bundle,
    refs::{self, Ref},
};
use futures::future::try_join_all;
use manifest::{Json, Object, ObjectRef, Snapshot, drift::drifted_fields};

use super::{
    Failure, Holding, Job, MANAGER, Owner, Record, Standing, Wanted, adopt, in_manifests, reader,
    record::{Entry, PART_OF},
};
use crate::{
    resources::{ownership, report},
    terraform::Diagnostic,
};

const TERMINATING: &str = "being deleted";

pub struct Survey {
    /// With live names and our marks.
    pub wanted: Bundle,
    pub digest: String,
    /// The root, the wanted parts and the parts that are no longer wanted, as far as they exist.
    pub live: Snapshot,
    /// Empty if there is no root.
    pub record: Record,
}

/// What a refresh found.
pub enum Refreshed {
    Gone,
    /// The root is gone or going. The state stays, or a destroy would forget what is left.
    Lost {
        drift: Vec<String>,
    },
    /// It cannot be judged, so the state stays as it is.
    Unjudged,
    Found(Box<Survey>),
}

/// Whether `drift` comes from [`Refreshed::Lost`], so that an update has to create the root again.
pub fn is_lost(owner: &Owner, drift: &[String]) -> bool {
    drift.iter().any(|entry| {
        *entry == format!("{owner}: missing") || *entry == format!("{owner}: {TERMINATING}")
    })
}

impl Survey {
    /// For a plan or a write.
    pub async fn take(job: &Job<'_>, wanted: &Wanted) -> Result<Self, Failure> {
        let root = job.session.get(&wanted.bundle.root.reference()).await?;
        let mut record = root.as_ref().map(Record::on).unwrap_or_default();
        if let Some(root) = root.as_ref().filter(|_| record.inventory.is_none()) {
            record.inventory = Some(adopt::templates(job, &wanted.bundle, root).await?)
                .filter(|kept| !kept.is_empty());
        }
        let mut survey = Self::new(job, wanted, record).await?;
        survey.live = job.session.get_all(survey.parts()).await?;
        survey.live.extend(root);
        Ok(survey)
    }

    /// `wanted` is `None` for an import that has no manifests yet.
    pub async fn refresh(
        job: &Job<'_>,
        wanted: Option<&Wanted>,
        holding: Holding<'_>,
        unfinished: bool,
    ) -> Result<Refreshed, Failure> {
        let (owner, session) = (&job.owner, &job.session);
        let reference =
            wanted.map_or_else(|| owner.root(), |wanted| wanted.bundle.root.reference());
        let Some(root) = reader::get_shared(session, &reference).await? else {
            let kinds = wanted
                .into_iter()
                .flat_map(|wanted| &wanted.bundle.others)
                .map(Object::reference);
            let is_clean = !has_leftovers(job, kinds.collect()).await?;
            return Ok(if is_clean {
                Refreshed::Gone
            } else {
                Refreshed::Lost {
                    drift: report::drift_entries(&reference, None),
                }
            });
        };
        if holding.standing(&root) == Standing::Superseded {
            let error = ownership::superseded(&owner.to_string());
            job.cx
                .warn(Diagnostic::warning(error.summary, error.detail));
            return Ok(Refreshed::Unjudged);
        }
        if root.is_terminating() {
            return Ok(Refreshed::Lost {
                drift: vec![format!("{owner}: {TERMINATING}")],
            });
        }
        if unfinished {
            job.cx.warn(ownership::will_resume(&owner.to_string()));
        }
        let Some(wanted) = wanted else {
            return Ok(Refreshed::Unjudged);
        };
        let mut survey = Self::new(job, wanted, Record::on(&root)).await?;
        let parts = survey.parts();
        let found =
            try_join_all(parts.iter().map(|part| reader::get_shared(session, part))).await?;
        survey.live = found.into_iter().flatten().chain([root]).collect();
        Ok(Refreshed::Found(Box::new(survey)))
    }

    async fn new(job: &Job<'_>, wanted: &Wanted, record: Record) -> Result<Self, Failure> {
        let mut named = wanted
            .bundle
            .named(|hashed| record.alias(hashed))
            .map_err(|error| in_manifests(&error))?;
        let discovery = job.session.discover().await?;
        for object in named.objects_mut() {
            job.owner.mark(object);
            if discovery
                .find_any(object.api_version(), object.kind())
                .is_some_and(|endpoint| !endpoint.namespaced)
            {
                object.set_namespace("");
            }
        }
        Ok(Self {
            wanted: named,
            digest: wanted.digest.clone(),
            live: Snapshot::default(),
            record,
        })
    }

    fn parts(&self) -> Vec<ObjectRef> {
        let recorded = self.record.entries().iter().map(|entry| &entry.object);
        let retired = recorded
            .filter(|object| self.wanted.get(&object.key()).is_none())
            .cloned();
        self.wanted
            .others
            .iter()
            .map(Object::reference)
            .chain(retired)
            .collect()
    }

    pub fn root(&self) -> Option<&Object> {
        self.live.get(&self.wanted.root.reference())
    }

    /// Our live parts that are no longer wanted.
    pub fn retired<'a>(&'a self, owner: &'a Owner) -> impl Iterator<Item = &'a Object> {
        self.live
            .objects()
            .filter(|object| owner.owns(object) && self.wanted.get(&object.key()).is_none())
    }

    /// The wanted parts and `retired`.
    pub(super) fn inventory<'a>(
        &self,
        retired: impl IntoIterator<Item = &'a Object>,
    ) -> Vec<Entry> {
        let wanted = self.wanted.others.iter().map(|part| {
            let imported = self
                .wanted
                .templates
                .iter()
                .find(|t| t.live == part.key() && t.hashed != t.live.name);
            Entry {
                object: part.reference(),
                stands_for: imported.map(|template| template.hashed.clone()),
            }
        });
        // A retired template keeps its alias, so that undoing the edit goes back to it.
        let retired = retired.into_iter().map(|part| {
            let recorded = self
                .record
                .entries()
                .iter()
                .find(|entry| entry.object.key() == part.key());
            recorded.cloned().unwrap_or_else(|| Entry {
                object: part.reference(),
                stands_for: None,
            })
        });
        wanted.chain(retired).collect()
    }

    /// Where the cluster no longer has what was written.
    pub fn drift(&self) -> Vec<String> {
        let mut drift = Vec::new();
        if self.record.applied.as_ref() != Some(&self.digest) {
            drift.push(format!(
                "{}: no apply of this configuration has finished",
                self.wanted.root
            ));
        }
        for wanted in self.wanted.objects() {
            let reference = wanted.reference();
            match self.live.get(&reference) {
                None => drift.extend(report::drift_entries(&reference, None)),
                // The version that was written is no longer served, and another has other fields.
                Some(live) if live.api_version() != wanted.api_version() => {}
                Some(live) => {
                    let mut fields = drifted_fields(wanted, live, &|manager| manager == MANAGER);
                    // In v1beta1 the controllers move each ref to the newest version of its kind.
                    fields.retain(|field| {
                        !field.to_string().ends_with("Ref.apiVersion")
                            && !field.to_string().ends_with(".ref.apiVersion")
                    });
                    drift.extend(report::drift_entries(&reference, Some(&fields)));
                }
            }
        }
        drift
    }

    /// The live objects whose templates change.
    pub fn repointed(&self) -> Vec<&Object> {
        let is_template = |reference: &Ref| {
            self.wanted
                .templates
                .iter()
                .any(|template| template.live == reference.target)
        };
        let is_repointed = |holder: &&Object| {
            let live = self
                .live
                .get(&holder.reference())
                .map(refs::all)
                .unwrap_or_default();
            let moves = |new: &Ref| {
                live.iter()
                    .any(|old| old.slot == new.slot && old.target != new.target)
            };
            refs::all(holder)
                .iter()
                .any(|reference| is_template(reference) && moves(reference))
        };
        self.wanted.objects().filter(is_repointed).collect()
    }

    /// Whether writing would change nothing. The digest leaves out Secret data, so that is compared here.
    pub(super) fn is_current(&self) -> bool {
        let has_data = |secret: &Object| {
            let live = self.live.get(&secret.reference());
            let mut data = secret.at("/data").as_object().into_iter().flatten();
            data.all(|(key, value)| live.is_some_and(|live| live.at("/data")[key] == *value))
        };
        !self.record.unfinished
            && self.drift().is_empty()
            && self
                .wanted
                .others
                .iter()
                .filter(|part| part.is("", "Secret"))
                .all(has_data)
    }
}

/// Whether a delete that has removed the root still has work to do. A killed one leaves at least its Lease.
pub(super) async fn has_leftovers(job: &Job<'_>, examples: Vec<ObjectRef>) -> Result<bool, Error> {
    let lease = ObjectRef::new(
        "coordination.k8s.io/v1",
        "Lease",
        &job.owner.id.namespace,
        &job.owner.lease_name(),
    );
    let has_lease = match job.session.get(&lease).await {
        // An identity that only plans has no use for Leases.
        Err(error) if error.is(403) => false,
        other => other?.is_some(),
    };
    Ok(has_lease || !owned_parts(job, examples).await?.is_empty())
}

/// Our parts among the kinds of `examples`. This also finds those that an apply made just before it
/// was killed, which no inventory lists.
pub(super) async fn owned_parts(
    job: &Job<'_>,
    examples: Vec<ObjectRef>,
) -> Result<Vec<Object>, Error> {
    let id = &job.owner.id;
    let query = |example: &ObjectRef| {
        Query::all(&example.api_version, &example.kind)
            .within(&id.namespace)
            .label(PART_OF, &id.name)
    };
    let queries: BTreeSet<Query> = examples.iter().map(query).collect();
    let lists = try_join_all(
        queries
            .iter()
            .map(|query| super::watch::list_if_served(&job.session, query)),
    )
    .await?;
    let unique: Snapshot = lists
        .into_iter()
        .flatten()
        .filter(|part| job.owner.owns(part))
        .collect();
    Ok(unique.objects().cloned().collect())
}
