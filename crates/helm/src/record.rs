//! Helm's release record: one revision of a release, as it is stored in a Secret.
//!
//! Fields that we do not know are carried along, so rewriting a record of Helm's loses nothing.

use std::{
    io::{BufWriter, Read},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use manifest::Json;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::chart::{Chart, File};

/// Kubernetes caps a Secret at 1 MiB. The margin is for the status, which is rewritten later.
pub const MAX_ENCODED: usize = (1 << 20) - 4096;
const MAX_EXPANDED: u64 = 256 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub name: String,
    pub namespace: String,
    #[serde(rename = "version")]
    pub revision: u32,
    pub info: Info,
    /// Shared, since it is most of a record and its copies differ elsewhere.
    pub chart: Arc<Value>,
    /// The user's values alone.
    #[serde(deserialize_with = "null_as_default")]
    pub config: Map<String, Value>,
    pub manifest: String,
    #[serde(deserialize_with = "null_as_default")]
    pub hooks: Vec<Hook>,
    /// `ssa` makes Helm 4 go on applying server-side.
    pub apply_method: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_deployed: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_deployed: Option<String>,
    pub description: String,
    pub status: Status,
    pub notes: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn is_pending(self) -> bool {
        matches!(
            self,
            Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback
        )
    }

    pub fn from_label(label: &str) -> Self {
        serde_json::from_value(label.into()).unwrap_or_default()
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<String>,
    pub last_run: HookRun,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HookRun {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<String>,
    /// `Succeeded`, `Failed`, `Running`, `Unknown` or empty.
    pub phase: String,
}

impl Hook {
    pub fn fires_on(&self, event: &str) -> bool {
        self.events.iter().any(|listed| listed == event)
    }
}

/// Without the manifest, which may hold a Secret.
impl std::fmt::Debug for Hook {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Hook({} {})", self.kind, self.name)
    }
}

/// None of these quotes the record, which holds secrets.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not base64")]
    Base64,
    #[error("its compressed data is damaged")]
    Gzip,
    #[error("it is not a Helm release in JSON")]
    Json,
    #[error(
        "the release's record would take {0} bytes even without the chart's files, and a Secret holds 1 MiB"
    )]
    TooLarge(usize),
}

impl Record {
    /// Reads the `release` key of a Secret.
    pub fn decode(encoded: &[u8]) -> Result<Self, Error> {
        let mut bytes = BASE64_STANDARD.decode(encoded).map_err(|_| Error::Base64)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            let mut expanded = Vec::new();
            MultiGzDecoder::new(&bytes[..])
                .take(MAX_EXPANDED)
                .read_to_end(&mut expanded)
                .map_err(|_| Error::Gzip)?;
            bytes = expanded;
        }
        serde_json::from_slice(&bytes).map_err(|_| Error::Json)
    }

    /// The `release` key of a Secret. The chart's files are left out if it would not fit with them.
    pub fn encode(&self) -> Result<String, Error> {
        let whole = pack(self)?;
        if whole.len() <= MAX_ENCODED {
            return Ok(whole);
        }
        let chart = json!({"metadata": self.chart["metadata"], "lock": self.chart["lock"], "values": self.chart["values"]});
        match pack(&Self {
            chart: Arc::new(chart),
            ..self.clone()
        })? {
            lean if lean.len() <= MAX_ENCODED => Ok(lean),
            lean => Err(Error::TooLarge(lean.len())),
        }
    }

    pub fn has_hooks(&self, event: &str) -> bool {
        self.hooks.iter().any(|hook| hook.fires_on(event))
    }

    /// Whether the event has a hook that has not run well in this revision.
    pub fn has_hooks_due(&self, event: &str) -> bool {
        (self.hooks.iter()).any(|hook| hook.fires_on(event) && hook.last_run.phase != "Succeeded")
    }

    pub fn forget_hook_runs(&mut self) {
        for hook in &mut self.hooks {
            hook.last_run = HookRun::default();
        }
    }

    pub fn chart_name(&self) -> &str {
        self.chart.text("/metadata/name")
    }

    pub fn chart_version(&self) -> &str {
        self.chart.text("/metadata/version")
    }

    pub fn app_version(&self) -> &str {
        self.chart.text("/metadata/appVersion")
    }

    /// An annotation of the stored chart. Helm keeps these when it rewrites or rolls back to the
    /// record, and drops them when it upgrades, so they describe the content and nothing else.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.chart["metadata"]["annotations"][key].as_str()
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        if self.annotation(key) != Some(value) {
            let stored = Arc::make_mut(&mut self.chart);
            let mut chart = manifest::Object::from(stored.take());
            chart.set_annotation(key, value);
            *stored = chart.into_json();
        }
    }
}

/// A chart as a record stores it, which is without its subcharts.
pub fn stored_chart(chart: &Chart) -> Value {
    let files = |files: &[File]| -> Value {
        files
            .iter()
            .map(|file| json!({"name": file.name, "data": BASE64_STANDARD.encode(&file.data)}))
            .collect()
    };
    json!({
        "metadata": chart.metadata,
        "lock": chart.lock,
        "values": chart.values,
        "schema": chart.schema.as_ref().map(|schema| BASE64_STANDARD.encode(&schema.text)),
        "templates": files(&chart.templates),
        "files": files(&chart.files),
    })
}

/// The chart that [`stored_chart`] was given, without its schema.
pub fn restored_chart(stored: &Value) -> Option<Chart> {
    let file = |file: &Value| {
        Some(File {
            name: file.text("/name").to_owned(),
            data: BASE64_STANDARD.decode(file.text("/data")).ok()?.into(),
        })
    };
    let files = |pointer: &str| {
        stored
            .items(pointer)
            .iter()
            .map(file)
            .collect::<Option<_>>()
    };
    let values = crate::values::from_json(stored["values"].clone());
    Some(Chart {
        metadata: serde_json::from_value(stored["metadata"].clone()).ok()?,
        values: values.as_object().cloned().unwrap_or_default(),
        templates: files("/templates")?,
        files: files("/files")?,
        ..Chart::default()
    })
}

fn pack(record: &Record) -> Result<String, Error> {
    let gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    let mut json = BufWriter::with_capacity(1 << 16, gzip);
    serde_json::to_writer(&mut json, record).map_err(|_| Error::Json)?;
    let gzip = json.into_inner().map_err(|_| Error::Gzip)?;
    Ok(BASE64_STANDARD.encode(gzip.finish().map_err(|_| Error::Gzip)?))
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(length: usize) -> String {
        let mut random = fastrand::Rng::with_seed(1);
        std::iter::repeat_with(|| random.alphanumeric())
            .take(length)
            .collect()
    }

    #[test]
    fn a_record_of_helms_survives_a_rewrite_with_fields_we_do_not_know() {
        let stored = json!({"name": "a", "version": 2, "config": null, "novel": 1,
            "info": {"status": "pending-upgrade", "deleted": ""}});
        let record = Record::decode(BASE64_STANDARD.encode(stored.to_string()).as_bytes()).unwrap();
        let again = Record::decode(record.encode().unwrap().as_bytes()).unwrap();
        assert_eq!(
            (again.revision, again.info.status.to_string()),
            (2, "pending-upgrade".into())
        );
        assert_eq!(
            (&again.rest["novel"], &again.info.rest["deleted"]),
            (&json!(1), &json!(""))
        );
    }

    #[test]
    fn the_charts_files_go_first_and_the_manifest_never() {
        let chart = json!({"metadata": {"name": "big"}, "files": [{"name": "f", "data": noise(1_200_000)}]});
        let record = Record {
            chart: chart.into(),
            manifest: "kind: A".into(),
            ..Record::default()
        };
        let lean = Record::decode(record.encode().unwrap().as_bytes()).unwrap();
        assert_eq!(
            (lean.chart_name(), &lean.chart["files"], &*lean.manifest),
            ("big", &Value::Null, "kind: A")
        );
        let huge = Record {
            manifest: noise(1_200_000),
            ..Record::default()
        };
        assert!(matches!(huge.encode(), Err(Error::TooLarge(_))));
    }

    #[test]
    fn a_damaged_record_is_an_error() {
        assert_eq!(Record::decode(b"!").err(), Some(Error::Base64));
        assert_eq!(Record::decode(b"H4sIAAAA").err(), Some(Error::Gzip));
        assert_eq!(Record::decode(b"Ingi").err(), Some(Error::Json));
    }
}
