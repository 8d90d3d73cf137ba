//! The few Go structs that templates can reach.

use std::rc::Rc;

use super::{Access, Shape, Struct, Value};

impl Shape {
    pub fn with(self, access: Access, values: impl Into<Vec<Value>>) -> Value {
        let (shape, values) = (self, values.into());
        Value::Struct(Rc::new(Struct { shape, values }), access)
    }

    pub fn type_name(self, access: Access) -> &'static str {
        let pointer = match self {
            Self::Capabilities => "*common.Capabilities",
            Self::KubeVersion => "*common.KubeVersion",
            Self::HelmVersion => "*version.BuildInfo",
            Self::Certificate => "*sprig.certificate",
            Self::Semver => "*semver.Version",
        };
        match access {
            Access::Pointer => pointer,
            Access::Field | Access::Copy => pointer.trim_start_matches('*'),
        }
    }

    /// Those in lower case are private: only `printf` shows them.
    fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Capabilities => &["KubeVersion", "APIVersions", "HelmVersion"],
            Self::KubeVersion => &["Version", "normalizedVersion", "Major", "Minor"],
            Self::HelmVersion => &[
                "Version",
                "GitCommit",
                "GitTreeState",
                "GoVersion",
                "KubeClientVersion",
            ],
            Self::Certificate => &["Cert", "Key"],
            Self::Semver => &["major", "minor", "patch", "pre", "metadata", "original"],
        }
    }
}

impl Struct {
    pub fn is_public(field: &str) -> bool {
        field.starts_with(char::is_uppercase)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.shape.fields().iter().copied().zip(&self.values)
    }

    pub fn public_fields(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.fields().filter(|(name, _)| Self::is_public(name))
    }

    pub fn get(&self, field: &str) -> &Value {
        let found = self.fields().find(|(name, _)| *name == field);
        found.map_or(&Value::Nil, |(_, value)| value)
    }

    pub fn text(&self, field: &str) -> &[u8] {
        self.get(field).as_bytes().unwrap_or_default()
    }

    pub fn number(&self, field: &str) -> u64 {
        match self.get(field) {
            Value::Uint(number, _) => *number,
            _ => 0,
        }
    }

    /// The result of the `String` method, if Go finds one.
    pub fn display(&self, access: Access) -> Option<Vec<u8>> {
        match self.shape {
            Shape::KubeVersion if access != Access::Copy => {
                let names = ["normalizedVersion", "Version"];
                let text = names.map(|name| self.text(name));
                text.iter().find(|t| !t.is_empty()).map(|t| t.to_vec())
            }
            Shape::Semver => {
                let [major, minor, patch] = ["major", "minor", "patch"].map(|f| self.number(f));
                let mut text = format!("{major}.{minor}.{patch}").into_bytes();
                for (mark, field) in [(b'-', "pre"), (b'+', "metadata")] {
                    if !self.text(field).is_empty() {
                        text.push(mark);
                        text.extend(self.text(field));
                    }
                }
                Some(text)
            }
            _ => None,
        }
    }
}
