//! Sorts a chart's files into metadata, values, templates, subcharts and the rest.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Map, Value};

use super::{
    Chart, Error, File, Lock, MAX_SUBCHART_DEPTH, Metadata, Schema, archive, budget::Budget, folder,
};
use crate::values::{self, Values};

impl Chart {
    /// Reads a gzipped tar archive, as `helm package` writes it.
    pub fn from_archive(archive: &[u8]) -> Result<Self, Error> {
        let mut budget = Budget::new();
        chart(archive::files(archive, &mut budget)?, &mut budget, 0)
    }

    /// Builds a chart from files that are named by their paths inside it.
    pub fn from_files(files: Vec<File>) -> Result<Self, Error> {
        chart(files, &mut Budget::new(), 0)
    }
}

/// Reads a folder or an archive, as `helm template <path>` would. It blocks.
pub fn load(path: &Path) -> Result<Chart, Error> {
    if path.is_dir() {
        Chart::from_files(folder::files(path)?)
    } else {
        Chart::from_archive(&archive::read(path)?)
    }
}

fn chart(files: Vec<File>, budget: &mut Budget, depth: usize) -> Result<Chart, Error> {
    if depth > MAX_SUBCHART_DEPTH {
        return Err(Error::TooDeep);
    }
    let mut chart = Chart {
        metadata: metadata(&files, budget)?,
        ..Chart::default()
    };
    let is_v1 = chart.metadata.api_version == "v1";
    let mut subcharts = BTreeMap::<String, Vec<File>>::new();
    for file in files {
        if matches!(&*file.name, "Chart.lock" | "requirements.lock") {
            let lock = Lock::read(&document(&file, budget)?);
            chart.lock = Some(lock.map_err(|problem| Error::invalid(&file.name, &problem))?);
        }
        match (&*file.name, file.name.split_once('/')) {
            ("requirements.yaml" | "requirements.lock", _) if is_v1 => chart.files.push(file),
            ("Chart.yaml" | "Chart.lock" | "requirements.yaml" | "requirements.lock", _) => {}
            ("values.yaml", _) => chart.values = defaults(&file, budget)?,
            ("values.schema.json", _) => chart.schema = Some(Schema::new(file.data)),
            (_, Some(("templates", _))) => chart.templates.push(file),
            (_, Some(("charts", below))) if extension(below) != "prov" => {
                // An archive has no path below its own name.
                let (entry, name) = below.split_once('/').unwrap_or((below, ""));
                let inner = File {
                    name: name.into(),
                    data: file.data,
                };
                subcharts.entry(entry.into()).or_default().push(inner);
            }
            _ => chart.files.push(file),
        }
    }
    for (name, files) in subcharts {
        if !name.starts_with(['_', '.']) {
            let loaded = subchart(&name, files, budget, depth + 1);
            chart
                .dependencies
                .push(loaded.map_err(|cause| Error::Subchart {
                    name,
                    cause: cause.into(),
                })?);
        }
    }
    Ok(chart)
}

fn subchart(
    entry: &str,
    files: Vec<File>,
    budget: &mut Budget,
    depth: usize,
) -> Result<Chart, Error> {
    match files.first() {
        Some(file) if file.name.is_empty() && extension(entry) == "tgz" => {
            chart(archive::files(&file.data, budget)?, budget, depth)
        }
        _ => chart(files, budget, depth),
    }
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn metadata(files: &[File], budget: &mut Budget) -> Result<Metadata, Error> {
    let find = |name: &str| files.iter().rfind(|file| file.name == name);
    let mut fields = document(find("Chart.yaml").ok_or(Error::NoMetadata)?, budget)?;
    let mut origin = "Chart.yaml";
    if let Some(requirements) = find("requirements.yaml") {
        fields.extend(document(requirements, budget)?);
        origin = "Chart.yaml with requirements.yaml";
    }
    Metadata::read(&fields).map_err(|problem| Error::invalid(origin, &problem))
}

fn document(file: &File, budget: &mut Budget) -> Result<Map<String, Value>, Error> {
    let value = yaml::decode(&file.data).and_then(|text| yaml::first(&text));
    match value.map_err(|error| Error::invalid(&file.name, &error))? {
        Value::Null => Ok(Map::new()),
        Value::Object(fields) => budget.spend(values::weight(&fields)).map(|()| fields),
        _ => Err(Error::invalid(
            &file.name,
            &"it must be a map of names to values",
        )),
    }
}

fn defaults(file: &File, budget: &mut Budget) -> Result<Values, Error> {
    let text = yaml::decode(&file.data).map_err(|error| Error::invalid(&file.name, &error))?;
    let defaults = values::parse(&text).map_err(|error| Error::invalid(&file.name, &error))?;
    budget.spend(values::weight(&defaults))?;
    Ok(defaults)
}
