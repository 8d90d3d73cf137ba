//! What the arguments ask for, and the record that would hold it. No I/O.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use helm::{
    chart::Chart,
    postrender::PostRender,
    record::{Record, Status, stored_chart},
    render::Rendered,
    values::{Values, as_stored},
};
use manifest::{FieldPattern, Id, Object, ObjectKey};
use serde_json::{Value, json};

use crate::{reviewed::Reviewed, verb::Verb};

/// On a record's chart: a hash of the chart, values and manifests that it was rendered from.
const INPUTS: &str = "terraform-provider-kaas/inputs";
/// On a record's chart: the revision took over objects that were there before the release.
pub const ADOPTED: &str = "terraform-provider-kaas/adopted";

/// The chart's name in the record of a release that has only manifests.
pub const NO_CHART: &str = "manifests";

#[derive(Clone, Default)]
pub struct Spec {
    pub values: Values,
    pub manifests: Vec<Object>,
    pub post_render: PostRender,
    pub options: Options,
    /// The revision that this state last applied, if it owns the release.
    pub applied: Option<u32>,
    /// `None` where an apply cannot know what its plan saw.
    pub reviewed: Option<Reviewed>,
    /// For a preview: the objects that the same apply deletes first, with the release that this one replaces.
    pub going: BTreeSet<ObjectKey>,
    /// For the preview of a create: whether it resumes a failed one, whose state only the apply is handed.
    pub is_retry: bool,
    /// Whether the state has relied on the deployed values.
    pub was_reusing: bool,
    /// The values in state, if `set_wo` is in use. What stored revisions hold beyond these may be an earlier secret.
    pub stated: Option<Values>,
    /// What `changes` has promised, if anything: each action with its object, as users read it.
    pub promised: Option<BTreeSet<(Verb, String)>>,
    /// For a preview that shows values: `values`, with each secret replaced by another.
    pub decoys: Option<Values>,
    /// For the same: the values of the state that are no secret.
    pub earlier_public: Option<Values>,
}

/// Each means what the argument of its name does.
#[derive(Clone, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent switches"
)]
pub struct Options {
    pub wait: bool,
    pub wait_for_jobs: bool,
    pub wait_for_nodes: bool,
    pub atomic: bool,
    pub skip_crds: bool,
    pub create_namespace: bool,
    pub take_ownership: bool,
    pub delete_foreign_objects: bool,
    pub disable_webhooks: bool,
    pub upgrade_crds: bool,
    pub force_update: bool,
    pub cleanup_on_fail: bool,
    pub upgrade_install: bool,
    pub replace: bool,
    pub recreate_pods: bool,
    pub render_subchart_notes: bool,
    /// `on_drift = "report"`.
    pub keeps_drift: bool,
    pub ignore_fields: Vec<IgnoredFields>,
    pub description: Option<String>,
    pub max_history: usize,
    pub gates: crate::gates::Gates,
    /// A rollback gets as long again.
    pub timeout: Duration,
}

/// One entry of `ignore_fields`.
#[derive(Clone)]
pub struct IgnoredFields {
    pub kind: String,
    /// `None` for every object of the kind.
    pub name: Option<String>,
    pub paths: Vec<FieldPattern>,
}

/// Whether this provider began the revision, and did not finish it.
pub fn is_interrupted(record: &Record) -> bool {
    record.annotation(INPUTS).is_some() && record.info.status != Status::Deployed
}

impl IgnoredFields {
    pub(crate) fn covers(&self, object: &Object) -> bool {
        self.kind == object.kind() && (self.name.as_ref()).is_none_or(|name| name == object.name())
    }
}

impl Spec {
    fn inputs(&self, chart_digest: Option<&str>) -> String {
        let mut inputs = vec![
            json!(chart_digest),
            json!(self.values),
            json!(self.manifests),
        ];
        // Records from before there was such a thing must keep their hash.
        inputs.extend((!self.post_render.is_empty()).then(|| json!(self.post_render)));
        hex::encode(digest(&SHA256, Value::from(inputs).to_string().as_bytes()))
    }

    /// Whether we rendered `record` from just this.
    pub(crate) fn made(&self, record: &Record, chart_digest: Option<&str>) -> bool {
        record.annotation(INPUTS) == Some(&self.inputs(chart_digest))
    }

    /// Whether Helm may have rendered `record` from just this. Only a comparison can settle it.
    pub(crate) fn may_have_made(&self, record: &Record, chart: Option<&Chart>) -> bool {
        let is_same_chart = |chart: &Chart| {
            record.chart_name() == chart.metadata.name
                && record.chart_version() == chart.metadata.version
        };
        record.annotation(INPUTS).is_none()
            && chart.is_some_and(is_same_chart)
            && as_stored(&record.config) == as_stored(&self.values)
    }

    /// Whether the user wrote the object, and not a chart.
    pub fn has_manifest(&self, kind: &str, name: &str) -> bool {
        (self.manifests.iter()).any(|given| given.kind() == kind && given.name() == name)
    }

    pub(crate) fn sign(&self, record: &mut Record, chart_digest: Option<&str>) {
        record.set_annotation(INPUTS, &self.inputs(chart_digest));
    }

    /// A record of the rendered chart followed by the manifests. Its revision and status are left to the caller.
    pub(crate) fn record(&self, id: &Id, rendered: Option<Rendered>) -> Record {
        let mut record = Record {
            name: id.name.to_string(),
            namespace: id.namespace.to_string(),
            // Helm cannot list a release that has no chart.
            chart: Arc::new(
                json!({"metadata": {"apiVersion": "v2", "name": NO_CHART, "version": "0.0.0"}}),
            ),
            config: self.values.clone(),
            ..Record::default()
        };
        if let Some(rendered) = rendered {
            record.chart = Arc::new(stored_chart(&rendered.chart));
            record.info.notes = if self.options.render_subchart_notes {
                rendered.all_notes()
            } else {
                rendered.notes
            };
            record.manifest = rendered.manifest;
            record.hooks = rendered.hooks;
        }
        for object in &self.manifests {
            record.manifest += "---\n# Source: manifests\n";
            record.manifest += &yaml::write(object.json());
        }
        record
    }
}
