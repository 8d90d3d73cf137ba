//! The root context of each chart: `.Values`, `.Chart`, `.Files`, `.Release` and `.Subcharts`.

use std::collections::BTreeMap;

use crate::{
    chart::{Chart, Dependency, Maintainer, Metadata},
    template::{Map, MapType, Value},
    values::Values,
};

/// What templates see as `.Release`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub is_upgrade: bool,
}

/// A template file, with the context that all files of its chart share.
pub struct Template<'a> {
    pub source: &'a [u8],
    context: Map,
    base_path: String,
}

impl Template<'_> {
    /// The dot of the file at `path`, which is about to run.
    pub fn root(&self, path: &str) -> Value {
        let about = [
            ("Name", path.into()),
            ("BasePath", self.base_path.as_str().into()),
        ];
        (self.context).insert("Template".into(), Map::new(MapType::Values, about).into());
        self.context.seen_as(MapType::Values).into()
    }
}

pub fn is_partial(path: &str) -> bool {
    path.rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with('_'))
}

/// The templates of a chart and its subcharts, by path.
pub fn templates<'a>(
    chart: &'a Chart,
    values: &Values,
    release: &Release,
    capabilities: &Value,
) -> BTreeMap<String, Template<'a>> {
    let mut collector = Collector {
        templates: BTreeMap::new(),
        capabilities: capabilities.clone(),
        release: Value::dict([
            ("Name", release.name.as_str().into()),
            ("Namespace", release.namespace.as_str().into()),
            ("Revision", Value::int(release.revision.into())),
            ("IsUpgrade", release.is_upgrade.into()),
            ("IsInstall", (!release.is_upgrade).into()),
            ("Service", "Helm".into()),
        ]),
    };
    let values = values
        .iter()
        .map(|(key, value)| (key.as_str(), Value::from_json(value)));
    collector.visit(
        chart,
        &chart.metadata.name,
        &Map::new(MapType::Values, values),
        true,
    );
    collector.templates
}

struct Collector<'a> {
    templates: BTreeMap<String, Template<'a>>,
    release: Value,
    capabilities: Value,
}

impl<'a> Collector<'a> {
    /// Returns the chart's context.
    fn visit(&mut self, chart: &'a Chart, path: &str, values: &Map, is_root: bool) -> Value {
        let subcharts = chart.dependencies.iter().map(|child| {
            let name = child.metadata.name.as_str();
            // Helm reads the name as a path, so a subchart with a dot in its name misses its values.
            let own = name
                .split('.')
                .try_fold(values.clone(), |map, key| inner(&map, key.as_bytes()));
            let own = own.map_or_else(
                || Map::empty(MapType::Values),
                |own| own.seen_as(MapType::Values),
            );
            share_globals(values, &own);
            (
                name,
                self.visit(child, &format!("{path}/charts/{name}"), &own, false),
            )
        });
        let subcharts = Value::dict(subcharts);
        let files = (chart.files.iter()).map(|f| (f.name.as_str(), Value::Bytes((*f.data).into())));
        let entries = [
            ("Chart", metadata(&chart.metadata, is_root)),
            ("Files", Map::new(MapType::Files, files).into()),
            ("Release", self.release.clone()),
            ("Capabilities", self.capabilities.clone()),
            ("Values", values.clone().into()),
            ("Subcharts", subcharts),
        ];
        let context = Map::new(MapType::Any, entries);
        for file in &chart.templates {
            if is_partial(&file.name) || !chart.metadata.is_library() {
                let template = Template {
                    source: &file.data,
                    context: context.clone(),
                    base_path: format!("{path}/templates"),
                };
                self.templates
                    .insert(format!("{path}/{}", file.name), template);
            }
        }
        context.into()
    }
}

fn inner(map: &Map, key: &[u8]) -> Option<Map> {
    match map.get(key)? {
        Value::Map(inner) => Some(inner),
        _ => None,
    }
}

/// Helm copies only two levels of `global` down, so a `set` on anything deeper shows in both charts.
fn share_globals(parent: &Map, child: &Map) {
    fn share(from: &Map, to: &Map, levels_copied: usize) {
        for (key, value) in from.snapshot() {
            match (&value, to.get(&key)) {
                (Value::Map(from), Some(Value::Map(to))) if levels_copied > 1 => {
                    share(from, &to, levels_copied - 1);
                }
                (Value::Map(_) | Value::List(_), Some(own))
                    if own.deep_equal(&value) == Ok(true) =>
                {
                    to.insert(key, value);
                }
                _ => {}
            }
        }
    }
    if let Some((from, to)) = inner(parent, b"global").zip(inner(child, b"global")) {
        share(&from, &to, 2);
    }
}

fn texts(texts: &[String]) -> Value {
    Value::list(texts.iter().map(|text| text.as_str().into()))
}

/// `.Chart`, which has the names of Helm's Go fields.
fn metadata(metadata: &Metadata, is_root: bool) -> Value {
    let annotations = metadata.annotations.iter();
    let annotations = match annotations.len() {
        0 => Map::nil(MapType::Strings),
        _ => Map::new(
            MapType::Strings,
            annotations.map(|(k, v)| (k.as_str(), v.as_str().into())),
        ),
    };
    Value::dict([
        ("Name", metadata.name.as_str().into()),
        ("Home", metadata.home.as_str().into()),
        ("Sources", texts(&metadata.sources)),
        ("Version", metadata.version.as_str().into()),
        ("Description", metadata.description.as_str().into()),
        ("Keywords", texts(&metadata.keywords)),
        (
            "Maintainers",
            Value::list(metadata.maintainers.iter().map(maintainer)),
        ),
        ("Icon", metadata.icon.as_str().into()),
        ("APIVersion", metadata.api_version.as_str().into()),
        ("Condition", metadata.condition.as_str().into()),
        ("Tags", metadata.tags.as_str().into()),
        ("AppVersion", metadata.app_version.as_str().into()),
        ("Deprecated", metadata.deprecated.into()),
        ("Annotations", annotations.into()),
        ("KubeVersion", metadata.kube_version.as_str().into()),
        (
            "Dependencies",
            Value::list(metadata.dependencies.iter().map(dependency)),
        ),
        ("Type", metadata.kind.as_str().into()),
        ("IsRoot", is_root.into()),
    ])
}

fn maintainer(maintainer: &Maintainer) -> Value {
    Value::dict([
        ("Name", maintainer.name.as_str().into()),
        ("Email", maintainer.email.as_str().into()),
        ("URL", maintainer.url.as_str().into()),
    ])
}

fn dependency(dependency: &Dependency) -> Value {
    let imports = dependency.import_values.iter().map(Value::from_decoded);
    Value::dict([
        ("Name", dependency.name.as_str().into()),
        ("Version", dependency.version.as_str().into()),
        ("Repository", dependency.repository.as_str().into()),
        ("Condition", dependency.condition.as_str().into()),
        ("Tags", texts(&dependency.tags)),
        ("Enabled", dependency.enabled.into()),
        ("ImportValues", Value::list(imports)),
        ("Alias", dependency.alias.as_str().into()),
    ])
}
