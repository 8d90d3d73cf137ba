//! Rendering a release for a cluster, or for none while there is none yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
};

use apiserver::{self, Discovery, Query, Session};
use helm::{
    chart::{Chart, File},
    record::Record,
    render::{self, Cluster, Entropy, Release, Rendered},
};
use manifest::{
    FieldPath, Json, Object, ObjectKey, ObjectRef, diff::changed_fields, health::is_crd,
};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{
    desired::Desired,
    job::{Fault, Job},
    objects,
};
use crate::{resources::charts::render_failure, terraform::Diagnostic};

/// The fields that come out differently at every render, such as certificates.
pub type Generated = BTreeMap<ObjectKey, BTreeSet<FieldPath>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Apply,
    /// Nothing will be written, so no key is generated.
    Preview,
    /// A preview that is compared with nothing, and so need not know what is generated.
    Outline,
}

pub struct Draft {
    pub record: Record,
    pub objects: Vec<Object>,
    /// Known only in a preview.
    pub generated: Generated,
}

impl Draft {
    /// Whether a stored record holds the same, but for what is generated.
    pub fn matches(&self, record: &Record, stored: &[Object]) -> bool {
        let stored: BTreeMap<ObjectKey, &Object> =
            stored.iter().map(|object| (object.key(), object)).collect();
        let is_same = |object: &Object| {
            stored
                .get(&object.key())
                .is_some_and(|old| changes(old, object, &self.generated).is_empty())
        };
        let hooks = |record: &Record| {
            record
                .hooks
                .iter()
                .map(|hook| (hook.path.clone(), hook.events.clone()))
                .collect::<BTreeSet<_>>()
        };
        stored.len() == self.objects.len()
            && self.objects.iter().all(is_same)
            && hooks(record) == hooks(&self.record)
    }
}

/// The fields in which two versions of an object differ, less those that are generated.
pub fn changes(old: &Object, new: &Object, generated: &Generated) -> Vec<FieldPath> {
    let mut fields = changed_fields(old.json(), new.json());
    if let Some(generated) = generated.get(&new.key()) {
        fields.retain(|field| !generated.contains(field));
    }
    fields
}

/// What a chart may ask of a live cluster.
#[derive(Clone)]
pub struct Facts {
    pub session: Session,
    pub version: String,
    pub discovery: Arc<Discovery>,
}

impl Facts {
    pub async fn of(session: &Session) -> Result<Self, apiserver::Error> {
        let (version, discovery) = tokio::try_join!(session.version(), session.discover_recent())?;
        Ok(Self {
            session: session.clone(),
            version,
            discovery,
        })
    }

    async fn look_up(&self, reference: &ObjectRef) -> Result<Vec<Object>, apiserver::Error> {
        match self.discovery.find(&reference.api_version, &reference.kind) {
            None => Ok(Vec::new()),
            Some(_) if reference.name.is_empty() => {
                self.session
                    .list(
                        &Query::all(&reference.api_version, &reference.kind)
                            .within(&reference.namespace),
                    )
                    .await
            }
            Some(endpoint) if endpoint.namespaced && reference.namespace.is_empty() => {
                Ok(Vec::new())
            }
            Some(_) => Ok(self.session.get(reference).await?.into_iter().collect()),
        }
    }
}

pub struct Drafter<'a> {
    pub job: &'a Job<'a>,
    pub desired: &'a Desired,
    pub chart: Option<Arc<Chart>>,
    pub facts: Option<&'a Facts>,
    pub skip_crds: bool,
}

/// What a render's lookups found, and the first that failed.
#[derive(Default)]
struct Lookups {
    answers: BTreeMap<ObjectRef, Vec<Object>>,
    failure: Option<apiserver::Error>,
}

impl Drafter<'_> {
    /// The objects in `crds/`.
    pub fn crds(&self) -> Result<Vec<Object>, Diagnostic> {
        let Some(chart) = self.chart.as_ref().filter(|_| !self.skip_crds) else {
            return Ok(Vec::new());
        };
        let files = render::crds(chart, &self.desired.values)
            .map_err(|error| render_failure(&error, &self.job.redactor()))?;
        let parse = |file: &File| {
            objects::parse(&format!(
                "# Source: {}\n{}",
                file.name,
                String::from_utf8_lossy(&file.data).trim_start_matches('\u{feff}')
            ))
        };
        Ok(files
            .iter()
            .map(parse)
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }

    pub async fn draft(
        &self,
        revision: u32,
        is_upgrade: bool,
        crds: &[Object],
        purpose: Purpose,
    ) -> Result<Draft, Fault> {
        let lookups = Arc::new(Mutex::new(Lookups::default()));
        let render = |entropy| self.render(revision, is_upgrade, crds, entropy, &lookups);
        let rendered = render(if purpose == Purpose::Apply {
            Entropy::Real
        } else {
            Entropy::StandIn(1)
        })
        .await?;
        let is_volatile = rendered.as_ref().is_some_and(|rendered| rendered.volatile);
        let twin = async {
            if purpose == Purpose::Preview && is_volatile {
                render(Entropy::StandIn(2)).await
            } else {
                Ok(None)
            }
        };
        let first = async {
            let record = self.desired.record(&self.job.id, rendered);
            Ok((self.objects(&record.manifest)?, record))
        };
        let (twin, (objects, record)) = tokio::try_join!(biased; twin, first)?;
        let mut generated = Generated::new();
        if let Some(twin) = twin {
            let twins: BTreeMap<_, _> = self
                .objects(&twin.manifest)?
                .into_iter()
                .map(|twin| (twin.key(), twin))
                .collect();
            let fields = |object: &Object| {
                Some(
                    changed_fields(object.json(), twins.get(&object.key())?.json())
                        .into_iter()
                        .collect(),
                )
            };
            generated.extend(
                objects
                    .iter()
                    .filter_map(|object| Some((object.key(), fields(object)?))),
            );
        }
        Ok(Draft {
            record,
            objects,
            generated,
        })
    }

    fn objects(&self, manifest: &str) -> Result<Vec<Object>, Diagnostic> {
        let objects = objects::written(
            manifest,
            &self.job.id,
            self.facts.map(|facts| &*facts.discovery),
        )?;
        self.job.redactor().add_secrets(&objects);
        Ok(objects)
    }

    async fn render(
        &self,
        revision: u32,
        is_upgrade: bool,
        crds: &[Object],
        entropy: Entropy,
        lookups: &Arc<Mutex<Lookups>>,
    ) -> Result<Option<Rendered>, Fault> {
        let Some(chart) = self.chart.clone() else {
            return Ok(None);
        };
        let (id, values, facts) = (
            self.job.id.clone(),
            self.desired.values.clone(),
            self.facts.cloned(),
        );
        // Helm installs `crds/` before it renders. We render before any write, so we add what they will serve.
        let mut api_versions: Vec<String> = crds.iter().flat_map(served_by).collect();
        let (runtime, shared) = (Handle::current(), Arc::clone(lookups));
        let rendering = tokio::task::spawn_blocking(move || {
            let release = Release {
                name: id.name.to_string(),
                namespace: id.namespace.to_string(),
                revision,
                is_upgrade,
            };
            let Some(facts) = facts else {
                return render::render(
                    &chart,
                    &values,
                    &release,
                    &Cluster::offline(None, &api_versions),
                    entropy,
                );
            };
            let lookup = |api_version: &str, kind: &str, namespace: &str, name: &str| {
                let mut lookups = shared.lock().unwrap_or_else(PoisonError::into_inner);
                lookups.answer(
                    &ObjectRef::new(api_version, kind, namespace, name),
                    |wanted| runtime.block_on(facts.look_up(wanted)),
                )
            };
            api_versions.extend(facts.discovery.api_versions());
            let cluster = Cluster {
                kube_version: facts.version.clone(),
                api_versions,
                lookup: &lookup,
            };
            render::render(&chart, &values, &release, &cluster, entropy)
        });
        let Some(finished) = self.job.cx.cancel.run_until_cancelled(rendering).await else {
            return Err(apiserver::Error::Cancelled {
                pending: vec!["the chart to render".into()],
            }
            .into());
        };
        let mut lookups = lookups.lock().unwrap_or_else(PoisonError::into_inner);
        self.job
            .redactor()
            .add_secrets(lookups.answers.values().flatten());
        match (finished.map_err(Diagnostic::bug)?, lookups.failure.take()) {
            (Ok(rendered), _) => Ok(Some(rendered)),
            (Err(_), Some(failure)) => Err(failure.into()),
            (Err(error), None) if self.facts.is_none() && error.may_depend_on_cluster() => Err(
                Fault::NoWayYet(render_failure(&error, &self.job.redactor())),
            ),
            (Err(error), None) => Err(render_failure(&error, &self.job.redactor()).into()),
        }
    }
}

impl Lookups {
    /// What `lookup` returns: the object, a list for an empty name, or an empty map.
    fn answer(
        &mut self,
        wanted: &ObjectRef,
        ask: impl FnOnce(&ObjectRef) -> Result<Vec<Object>, apiserver::Error>,
    ) -> Result<Value, String> {
        if !self.answers.contains_key(wanted) {
            let found = ask(wanted).map_err(|error| self.failure.insert(error).to_string())?;
            self.answers.insert(wanted.clone(), found);
        }
        let found = self.answers.get(wanted).map_or(&[][..], Vec::as_slice);
        Ok(match found.first() {
            _ if wanted.name.is_empty() => {
                json!({"apiVersion": wanted.api_version, "kind": format!("{}List", wanted.kind), "items": found})
            }
            Some(object) => object.json().clone(),
            None => json!({}),
        })
    }
}

/// The `group/version` and `group/version/Kind` that a CRD serves.
pub fn served_by(object: &Object) -> Vec<String> {
    let versions = object
        .items("/spec/versions")
        .iter()
        .filter(|version| is_crd(object) && version.flag("/served"));
    let api_versions =
        versions.map(|version| format!("{}/{}", object.text("/spec/group"), version.text("/name")));
    api_versions
        .flat_map(|api_version| {
            [
                format!("{api_version}/{}", object.text("/spec/names/kind")),
                api_version,
            ]
        })
        .collect()
}
