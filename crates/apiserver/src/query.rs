//! Which objects to list or watch. No I/O.

use std::fmt;

use manifest::ObjectRef;
use serde_json::Value;

use super::{Endpoint, Error, request::Request};

/// Asks for one object's metadata alone.
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub(super) api_version: String,
    pub(super) kind: String,
    namespace: String,
    labels: Vec<String>,
    fields: Vec<String>,
    metadata_only: bool,
    is_shortcut: bool,
}

impl Query {
    /// Every object of a kind, in every namespace.
    pub fn all(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: String::new(),
            labels: Vec::new(),
            fields: Vec::new(),
            metadata_only: false,
            is_shortcut: false,
        }
    }

    /// One object, whether or not it exists yet.
    pub fn one(reference: &ObjectRef) -> Self {
        Self::all(&reference.api_version, &reference.kind)
            .within(&reference.namespace)
            .field("metadata.name", &reference.name)
    }

    #[must_use]
    pub fn within(mut self, namespace: &str) -> Self {
        namespace.clone_into(&mut self.namespace);
        self
    }

    #[must_use]
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels
            .push(format!("{}={}", label_text(key), label_text(value)));
        self
    }

    /// With each label of a mapping.
    #[must_use]
    pub fn labels(self, labels: &Value) -> Self {
        let labels = labels.as_object().into_iter().flatten();
        labels.fold(self, |query, (key, value)| {
            query.label(key, value.as_str().unwrap_or_default())
        })
    }

    #[must_use]
    pub fn label_not(mut self, key: &str, value: &str) -> Self {
        self.labels
            .push(format!("{}!={}", label_text(key), label_text(value)));
        self
    }

    #[must_use]
    pub fn has_label(mut self, key: &str) -> Self {
        self.labels.push(label_text(key));
        self
    }

    #[must_use]
    pub fn field(mut self, path: &'static str, value: &str) -> Self {
        self.fields.push(format!("{path}={}", field_text(value)));
        self
    }

    /// Objects come with their metadata alone.
    #[must_use]
    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// See [`Request::is_shortcut`].
    pub(super) fn shortcut(mut self) -> Self {
        self.is_shortcut = true;
        self
    }

    pub(super) fn list(
        &self,
        endpoint: &Endpoint,
        parameters: &[(&str, &str)],
    ) -> Result<Request, Error> {
        let partial =
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        self.request("list", partial, endpoint, parameters)
    }

    pub(super) fn watch(&self, endpoint: &Endpoint, version: &str) -> Result<Request, Error> {
        self.request(
            "watch",
            METADATA,
            endpoint,
            &[
                ("watch", "true"),
                ("allowWatchBookmarks", "true"),
                ("resourceVersion", version),
            ],
        )
    }

    fn request(
        &self,
        verb: &str,
        partial: &'static str,
        endpoint: &Endpoint,
        parameters: &[(&str, &str)],
    ) -> Result<Request, Error> {
        let (labels, fields) = (self.labels.join(","), self.fields.join(","));
        let selectors = [
            ("labelSelector", labels.as_str()),
            ("fieldSelector", fields.as_str()),
        ];
        let given = selectors
            .iter()
            .chain(parameters)
            .filter(|(_, value)| !value.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        let mut request = Request::get(
            format!("{verb} {self}"),
            format!("{}?{query}", endpoint.collection(&self.namespace)?),
        );
        request.kind = Some((endpoint.api_version.clone(), endpoint.kind.clone()));
        request.is_shortcut = self.is_shortcut;
        if self.metadata_only {
            request.accept = partial;
        }
        Ok(request)
    }
}

/// Label selectors have no escapes. What no label can hold becomes `?`, which the server refuses.
fn label_text(text: &str) -> String {
    text.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c),
        "?",
    )
}

fn field_text(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace(',', "\\,")
        .replace('=', "\\=")
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} objects", self.kind)?;
        if self.namespace.is_empty() {
            Ok(())
        } else {
            write!(f, " in {}", self.namespace)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_add_a_term_to_a_selector() {
        let pods = Endpoint {
            api_version: "v1".into(),
            kind: "Pod".into(),
            plural: "pods".into(),
            namespaced: true,
        };
        let query = Query::all("v1", "Pod")
            .within("a")
            .label("app", "x,tier!=y")
            .field("metadata.name", "p,q=r&s");
        assert_eq!(
            query.list(&pods, &[]).unwrap().path,
            "/api/v1/namespaces/a/pods?labelSelector=app%3Dx%3Ftier%3F%3Fy&fieldSelector=metadata.name%3Dp%5C%2Cq%5C%3Dr%26s"
        );
    }
}
