//! `Chart.yaml` and `Chart.lock`. The serde form is the one in Helm's release record.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use crate::{values, version::Version};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub home: String,
    #[serde(skip_serializing_if = "is_default")]
    pub sources: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub keywords: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub maintainers: Vec<Maintainer>,
    #[serde(skip_serializing_if = "is_default")]
    pub icon: String,
    #[serde(skip_serializing_if = "is_default")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub condition: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: String,
    #[serde(skip_serializing_if = "is_default")]
    pub app_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub kube_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Vec<Dependency>,
    /// `application`, `library` or empty.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub kind: String,
    /// Whether `dependencies` is there, even empty. If not, Helm reads no condition further down.
    #[serde(skip)]
    pub lists_dependencies: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub email: String,
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    pub name: String,
    /// A range.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    pub repository: String,
    #[serde(skip_serializing_if = "is_default")]
    pub condition: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub import_values: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub alias: String,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Lock {
    /// RFC 3339.
    pub generated: String,
    pub digest: String,
    pub dependencies: Vec<Dependency>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0} must be {1}")]
    Type(&'static str, &'static str),
    #[error("{0} is required")]
    Missing(&'static str),
    #[error("{0} {1:?} is not valid")]
    Invalid(&'static str, String),
    #[error("more than one dependency has the name or alias {0:?}")]
    Duplicate(String),
}

impl Metadata {
    pub fn is_library(&self) -> bool {
        self.kind == "library"
    }

    pub(super) fn read(document: &Map<String, Value>) -> Result<Self, Problem> {
        let fields = Fields(document);
        let api_version = Some(fields.text("apiVersion")?).filter(|given| !given.is_empty());
        let maintainer = |fields: Fields| {
            Ok(Maintainer {
                name: fields.text("name")?,
                email: fields.text("email")?,
                url: fields.text("url")?,
            })
        };
        let metadata = Self {
            name: fields.text("name")?,
            home: fields.text("home")?,
            sources: fields.texts("sources")?,
            version: fields.text("version")?,
            description: fields.text("description")?,
            keywords: fields.texts("keywords")?,
            maintainers: fields.maps("maintainers", maintainer)?,
            icon: fields.text("icon")?,
            api_version: api_version.unwrap_or_else(|| "v1".into()),
            condition: fields.text("condition")?,
            tags: fields.text("tags")?,
            app_version: fields.text("appVersion")?,
            deprecated: fields.flag("deprecated")?,
            annotations: fields.text_map("annotations")?,
            kube_version: fields.text("kubeVersion")?,
            dependencies: fields.maps("dependencies", Dependency::read)?,
            kind: fields.text("type")?,
            lists_dependencies: !fields.get("dependencies").is_null(),
        };
        metadata.check()?;
        Ok(metadata)
    }

    fn check(&self) -> Result<(), Problem> {
        for (field, value, valid) in [
            (
                "name",
                &self.name,
                !self.name.contains('/') && !matches!(&*self.name, "." | ".."),
            ),
            (
                "version",
                &self.version,
                self.version.parse::<Version>().is_ok(),
            ),
        ] {
            if value.is_empty() {
                return Err(Problem::Missing(field));
            } else if !valid {
                return Err(Problem::Invalid(field, value.clone()));
            }
        }
        if !matches!(&*self.kind, "" | "application" | "library") {
            return Err(Problem::Type("type", "application or library"));
        }
        let mut seen = BTreeSet::new();
        for dependency in &self.dependencies {
            if !dependency
                .alias
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
            {
                return Err(Problem::Invalid("alias", dependency.alias.clone()));
            }
            if !seen.insert(dependency.local_name()) {
                return Err(Problem::Duplicate(dependency.local_name().into()));
            }
        }
        Ok(())
    }
}

impl Dependency {
    /// The name that the parent's values know it by.
    pub fn local_name(&self) -> &str {
        if self.alias.is_empty() {
            &self.name
        } else {
            &self.alias
        }
    }

    fn read(fields: Fields) -> Result<Self, Problem> {
        Ok(Self {
            name: fields.text("name")?,
            version: fields.text("version")?,
            repository: fields.text("repository")?,
            condition: fields.text("condition")?,
            tags: fields.texts("tags")?,
            enabled: fields.flag("enabled")?,
            import_values: fields
                .list("import-values", |item| Ok(values::from_json(item.clone())))?,
            alias: fields.text("alias")?,
        })
    }
}

impl Lock {
    pub(super) fn read(document: &Map<String, Value>) -> Result<Self, Problem> {
        let fields = Fields(document);
        // Helm could not read a record back that held anything but a time here.
        let generated = match fields.text("generated")? {
            none if none.is_empty() => "0001-01-01T00:00:00Z".into(),
            time if time.contains('T') && time.parse::<jiff::Timestamp>().is_ok() => time,
            other => return Err(Problem::Invalid("generated", other)),
        };
        Ok(Self {
            generated,
            digest: fields.text("digest")?,
            dependencies: fields.maps("dependencies", Dependency::read)?,
        })
    }
}

/// A map read as Go reads it into a struct: names match in any case, null is as good as absent,
/// and a number or a boolean will do for a string.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Fields<'a> {
    fn get(self, name: &str) -> &'a Value {
        let found = self
            .0
            .iter()
            .rfind(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or(&Value::Null, |(_, value)| value)
    }

    fn text(self, name: &'static str) -> Result<String, Problem> {
        text(self.get(name))
            .map(|text| one_line(&text))
            .ok_or(Problem::Type(name, "a string"))
    }

    fn flag(self, name: &'static str) -> Result<bool, Problem> {
        match self.get(name) {
            Value::Null => Ok(false),
            value => value.as_bool().ok_or(Problem::Type(name, "true or false")),
        }
    }

    fn list<T>(
        self,
        name: &'static str,
        item: impl Fn(&'a Value) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        match self.get(name) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => items.iter().map(item).collect(),
            _ => Err(Problem::Type(name, "a list")),
        }
    }

    fn texts(self, name: &'static str) -> Result<Vec<String>, Problem> {
        self.list(name, |item| {
            text(item)
                .map(|text| one_line(&text))
                .ok_or(Problem::Type(name, "a list of strings"))
        })
    }

    fn maps<T>(
        self,
        name: &'static str,
        read: impl Fn(Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        self.list(name, |item| {
            read(Self(
                item.as_object()
                    .ok_or(Problem::Type(name, "a list of maps"))?,
            ))
        })
    }

    fn text_map(self, name: &'static str) -> Result<BTreeMap<String, String>, Problem> {
        match self.get(name) {
            Value::Null => Some(BTreeMap::new()),
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| Some((key.clone(), text(value)?)))
                .collect(),
            _ => None,
        }
        .ok_or(Problem::Type(name, "a map of strings"))
    }
}

fn text(value: &Value) -> Option<String> {
    if value.is_null() {
        Some(String::new())
    } else {
        yaml::text_of(value)
    }
}

/// Helm turns white space into spaces, and drops whatever else a terminal would not print.
fn one_line(text: &str) -> String {
    let printed = |c: char| match get_general_category(c) {
        _ if c.is_whitespace() => Some(' '),
        Category::Control | Category::Format | Category::PrivateUse | Category::Unassigned => None,
        _ => Some(c),
    };
    text.chars().filter_map(printed).collect()
}
