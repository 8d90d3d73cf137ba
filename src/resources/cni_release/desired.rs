//! What the arguments ask for, and the record that would hold it. No I/O.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use helm::{
    chart::Chart,
    record::{Record, stored_chart},
    render::Rendered,
    values::{self, Values},
};
use manifest::{Id, Object, redact::Redactor};
use serde_json::{Value, json};

use super::model::{Manifests, WriteOnly};
use crate::{
    resources::{charts::UserValues, manifests},
    terraform::{Attributes, Diagnostic},
};

/// On a record's chart: a hash of the chart, values and manifests that it was rendered from.
const INPUTS: &str = "terraform-provider-kaas/inputs";
/// On a record's chart: the revision took over objects that were there before the release.
pub const ADOPTED: &str = "terraform-provider-kaas/adopted";

pub struct Desired {
    pub values: Values,
    pub manifests: Vec<Object>,
}

impl Desired {
    /// `None` while some of it is unknown. `redactor` learns its secrets.
    pub fn of(
        arguments: &Attributes,
        server: Option<&str>,
        redactor: &mut Redactor,
    ) -> Result<Option<Self>, Diagnostic> {
        let (Some(given), Some(write_only), Some(manifests)) = (
            arguments.known()?,
            arguments.known::<WriteOnly>()?,
            arguments.known()?,
        ) else {
            return Ok(None);
        };
        let user = UserValues::new(&given, &write_only.set_wo, server)?;
        let manifests = objects_of(&manifests)?;
        *redactor = user.redactor;
        redactor.add_secrets(&manifests);
        Ok(Some(Self {
            values: user.values,
            manifests,
        }))
    }

    pub fn inputs(&self, chart_digest: Option<&str>) -> String {
        let inputs = json!([chart_digest, self.values, self.manifests]).to_string();
        hex::encode(digest(&SHA256, inputs.as_bytes()))
    }

    /// Whether we rendered `record` from just this.
    pub fn made(&self, record: &Record, chart_digest: Option<&str>) -> bool {
        record.annotation(INPUTS) == Some(&self.inputs(chart_digest))
    }

    /// Whether Helm may have rendered `record` from just this. Only a comparison can settle it.
    pub fn may_have_made(&self, record: &Record, chart: Option<&Chart>) -> bool {
        // A record does not tell integers from floats.
        let as_stored = |config: &Values| values::from_json(Value::Object(config.clone()));
        let is_same_chart = |chart: &Chart| {
            record.chart_name() == chart.metadata.name
                && record.chart_version() == chart.metadata.version
        };
        record.annotation(INPUTS).is_none()
            && chart.is_some_and(is_same_chart)
            && as_stored(&record.config) == as_stored(&self.values)
    }

    pub fn sign(&self, record: &mut Record, chart_digest: Option<&str>) {
        record.set_annotation(INPUTS, &self.inputs(chart_digest));
    }

    /// A record of the rendered chart followed by the manifests. Its revision and status are left to the caller.
    pub fn record(&self, id: &Id, rendered: Option<Rendered>) -> Record {
        let mut record = Record {
            name: id.name.to_string(),
            namespace: id.namespace.to_string(),
            // Helm cannot list a release that has no chart.
            chart: Arc::new(
                json!({"metadata": {"apiVersion": "v2", "name": "manifests", "version": "0.0.0"}}),
            ),
            config: self.values.clone(),
            ..Record::default()
        };
        if let Some(rendered) = rendered {
            record.chart = Arc::new(stored_chart(&rendered.chart));
            record.info.notes = rendered.notes;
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

pub fn objects_of(given: &Manifests) -> Result<Vec<Object>, Diagnostic> {
    let objects = given
        .manifests
        .as_ref()
        .map_or_else(|| Ok(Vec::new()), |given| manifests::parse(given, None))?;
    let mut seen = std::collections::HashSet::new();
    match objects.iter().find(|object| !seen.insert(object.key())) {
        Some(twice) => Err(Diagnostic::error(
            "Invalid manifests",
            format!("They hold {twice} twice."),
        )
        .at("manifests")),
        None => Ok(objects),
    }
}
