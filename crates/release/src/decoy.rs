//! Rendering a release with other secrets and other chance. What comes out the same tells of neither.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use apiserver::Session;
use helm::{
    record::{Record, restored_chart},
    source::Fetched,
    values::{Values, as_stored},
};
use manifest::{FieldPath, Object, ObjectKey, diff::changed_fields};

use crate::{
    chart::Chart,
    context::Context,
    disclosure::{Decoy, Disclosure, decoys},
    lookup::Lookups,
    observe::Observed,
    plan::{Plan, hook_objects},
    render::{Purpose, Renderer},
    revision::Revision,
    spec::Spec,
};

pub struct Decoys<'a> {
    pub cx: &'a Context<'a>,
    pub session: &'a Session,
    pub spec: &'a Spec,
    pub chart: &'a Chart<'a>,
}

impl Decoys<'_> {
    /// `None` unless values are shown, and the chart takes the other secrets.
    pub async fn of(&self, plan: &Plan, observed: &Observed) -> Option<Decoy> {
        let revision = plan.revision.record.revision;
        let is_upgrade = observed.history.last_deployed().is_some() && revision > 1;
        let spec = self.with(self.spec.decoys.clone()?);
        let decoy =
            (self.render(&spec, self.chart, (revision, is_upgrade), Purpose::Decoy)).await?;
        let old = observed.history.last_deployed_record();
        let public = self.spec.earlier_public.clone().unwrap_or_default();
        let (mut earlier, mut had_secrets) = (BTreeMap::new(), false);
        if let Some(old) = old {
            let (values, public) = (as_stored(&old.config), as_stored(&public));
            let other = decoys(&values, &public);
            had_secrets = other != values;
            let written = |object: &Object| {
                (self.spec.has_manifest(object.kind(), object.name()))
                    .then(|| (object.key(), (object.clone(), Vec::new())))
            };
            earlier.extend(plan.revision.objects.iter().filter_map(written));
            earlier.extend(self.earlier(old, other, observed).await.unwrap_or_default());
        }
        let hooks = named_as(
            hook_objects(&decoy.record),
            &hook_objects(&plan.revision.record),
        );
        let objects = named_as(decoy.objects, &plan.revision.objects);
        Some(Decoy {
            objects: hooks.into_iter().chain(objects).chain(decoy.crds).collect(),
            earlier,
            had_secrets,
        })
    }

    /// The deployed revision with the values `other`, and the fields of each object that secrets or chance have shaped.
    async fn earlier(
        &self,
        old: &Record,
        other: Values,
        observed: &Observed,
    ) -> Option<BTreeMap<ObjectKey, (Object, Vec<FieldPath>)>> {
        // A record holds no subcharts, so today's stand in for them.
        let mut content = restored_chart(&old.chart)?;
        (content.dependencies).clone_from(&self.chart.content()?.dependencies);
        let has_subcharts = !content.dependencies.is_empty();
        let fetched = Fetched {
            chart: Arc::new(content),
            digest: String::new(),
            warning: None,
        };
        let chart = &Chart {
            fetcher: self.chart.fetcher,
            request: None,
            expected: None,
            fetched: Some(fetched),
        };
        let render = async |values: Values, purpose: Purpose| {
            let spec = Spec {
                manifests: Vec::new(),
                ..self.with(values)
            };
            let revision = (old.revision, old.revision > 1);
            let Revision {
                record, objects, ..
            } = self.render(&spec, chart, revision, purpose).await?;
            Some([hook_objects(&record), objects].concat())
        };
        let twins = render(other, Purpose::Decoy).await?;
        // This tells what a newer subchart alters from what a secret does.
        let mut plain = Vec::new();
        if has_subcharts {
            plain = render(as_stored(&old.config), Purpose::Outline).await?;
        }
        let old_hooks = hook_objects(old);
        let compare = |twin: Object| {
            let is_it = |object: &&Object| object.key() == twin.key();
            let deployed = (observed.deployed(&twin)).or_else(|| old_hooks.iter().find(is_it))?;
            let mut tainted = changed_fields(deployed.json(), twin.json());
            if let Some(plain) = plain.iter().find(is_it) {
                tainted.retain(|path| {
                    let value = path.find(plain.json());
                    value.is_null() || value != path.find(twin.json())
                });
            }
            Some((twin.key(), (twin, tainted)))
        };
        Some(twins.into_iter().filter_map(compare).collect())
    }

    async fn notes(&self, record: &Record) -> Option<String> {
        let spec = self.with(self.spec.decoys.clone()?);
        let revision = (record.revision, record.revision > 1);
        let decoy = self
            .render(&spec, self.chart, revision, Purpose::Decoy)
            .await?;
        Some(decoy.record.info.notes)
    }

    fn with(&self, values: Values) -> Spec {
        Spec {
            values,
            ..self.spec.clone()
        }
    }

    async fn render(
        &self,
        spec: &Spec,
        chart: &Chart<'_>,
        (revision, is_upgrade): (u32, bool),
        purpose: Purpose,
    ) -> Option<Revision> {
        let renderer = Renderer {
            cx: self.cx,
            spec,
            cluster: Some(Lookups::new(self.session).await.ok()?),
        };
        renderer
            .render(chart, revision, is_upgrade, purpose)
            .await
            .ok()
    }
}

/// Gives each twin whose name came out differently that of the next object of its kind which has no twin.
fn named_as(mut twins: Vec<Object>, objects: &[Object]) -> Vec<Object> {
    let keys = |all: &[Object]| all.iter().map(Object::key).collect::<BTreeSet<_>>();
    let (theirs, ours) = (keys(&twins), keys(objects));
    let mut lone: Vec<&Object> =
        (objects.iter().filter(|one| !theirs.contains(&one.key()))).collect();
    for twin in twins.iter_mut().filter(|twin| !ours.contains(&twin.key())) {
        if let Some(at) = lone.iter().position(|one| one.kind() == twin.kind()) {
            twin.set(&["metadata", "name"], lone.remove(at).name());
        }
    }
    twins
}

/// The notes of `record`, less each line that a secret may have shaped.
pub async fn open_notes(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    chart: &mut Chart<'_>,
    record: &Record,
) -> String {
    // Without the chart there is no decoy, and so nothing is shown.
    chart.load(session.deadline(), cx.cancel).await.ok();
    let decoys = Decoys {
        cx,
        session,
        spec,
        chart,
    };
    let decoy = decoys.notes(record).await.unwrap_or_default();
    Disclosure::new(None, &cx.redactor.lock()).beside(&record.info.notes, &decoy)
}
