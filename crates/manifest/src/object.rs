//! One Kubernetes object, kept as the JSON that it is.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Json, ObjectKey, ObjectRef};

/// A Kubernetes object. `Debug` shows only which one, because it may be a Secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(Value);

/// Why a document is not an object that can be applied.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    #[error("it is not a mapping with apiVersion, kind and metadata")]
    NotAMapping,
    #[error("it has no {0}")]
    Missing(&'static str),
    #[error("its {0} is not a string; put it in quotes")]
    NotText(String),
    #[error("its {0} is not a mapping")]
    NotAMap(String),
}

impl Object {
    /// The objects of a document that a user wrote: itself, or the items of a `List` kind.
    pub fn all_in(mut document: Value) -> Result<Vec<Self>, ShapeError> {
        let is_list = document.text("/kind").ends_with("List") && document.get("items").is_some();
        if !is_list {
            return Ok(vec![Self::checked(document)?]);
        }
        let mut objects = Vec::new();
        if let Value::Array(items) = document["items"].take() {
            let kind = document.text("/kind").trim_end_matches("List");
            for mut item in items {
                // The API server leaves both out of the items of a typed list.
                if item.is_object() && item["kind"].is_null() && !kind.is_empty() {
                    item["kind"] = kind.into();
                    if item["apiVersion"].is_null() {
                        item["apiVersion"] = document["apiVersion"].clone();
                    }
                }
                objects.extend(Self::all_in(item)?);
            }
        }
        Ok(objects)
    }

    fn checked(value: Value) -> Result<Self, ShapeError> {
        if !value.is_object() {
            return Err(ShapeError::NotAMapping);
        }
        for (pointer, field, required) in [
            ("/apiVersion", "apiVersion", true),
            ("/kind", "kind", true),
            (
                "/metadata/name",
                "metadata.name",
                value.text("/metadata/generateName").is_empty(),
            ),
            ("/metadata/namespace", "metadata.namespace", false),
        ] {
            match value.at(pointer) {
                Value::String(text) if !text.is_empty() => {}
                Value::Null | Value::String(_) if required => {
                    return Err(ShapeError::Missing(field));
                }
                Value::Null | Value::String(_) => {}
                _ => return Err(ShapeError::NotText(field.to_owned())),
            }
        }
        for field in ["labels", "annotations"] {
            match &value["metadata"][field] {
                Value::Null => {}
                Value::Object(map) => {
                    if let Some((key, _)) = map.iter().find(|(_, v)| !v.is_string() && !v.is_null())
                    {
                        return Err(ShapeError::NotText(format!("metadata.{field}[{key:?}]")));
                    }
                }
                _ => return Err(ShapeError::NotAMap(format!("metadata.{field}"))),
            }
        }
        Ok(Self(value))
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    pub fn json_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    pub fn into_json(self) -> Value {
        self.0
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        super::reference::group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The namespace, which is empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    pub fn generation(&self) -> i64 {
        self.count("/metadata/generation")
    }

    /// Whether its controller has seen the current `spec`.
    pub fn is_observed(&self) -> bool {
        self.count("/status/observedGeneration") >= self.generation()
    }

    pub fn is_terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers")
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// The decoded value of one key of a Secret.
    pub fn secret_data(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.0["data"][key].as_str()?).ok()
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(
            self.api_version(),
            self.kind(),
            self.namespace(),
            self.name(),
        )
    }

    pub fn key(&self) -> ObjectKey {
        self.reference().key()
    }

    /// Sets the field at `path`, making mappings of whatever is in the way.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let mut place = &mut self.0;
        for key in path {
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[*key];
        }
        *place = value.into();
    }

    /// Takes out the field at `path`.
    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        let (last, parents) = path.split_last()?;
        let parent = parents
            .iter()
            .try_fold(&mut self.0, |value, key| value.get_mut(*key))?;
        parent.as_object_mut()?.remove(*last)
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "labels", key], value);
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.set(&["metadata", "annotations", key], value);
    }

    /// Sets the namespace; an empty one makes the object cluster-scoped.
    pub fn set_namespace(&mut self, namespace: &str) {
        if namespace.is_empty() {
            self.remove(&["metadata", "namespace"]);
        } else {
            self.set(&["metadata", "namespace"], namespace);
        }
    }

    /// The object as it should be applied.
    ///
    /// What `kubectl get -o yaml` adds is dropped, since a stale UID or version would be taken as
    /// a precondition. A Secret's `stringData` moves to `data`, because server-side apply cannot
    /// own, and so never removes, a key that came through `stringData`.
    #[must_use]
    pub fn for_apply(mut self) -> Self {
        for field in [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "managedFields",
            "selfLink",
        ] {
            self.remove(&["metadata", field]);
        }
        self.remove(&["status"]);
        if self.is("", "Secret")
            && let Value::Object(plain) = self.at("/stringData").clone()
            && plain
                .values()
                .all(|value| value.is_string() || value.is_null())
        {
            self.remove(&["stringData"]);
            for (key, value) in &plain {
                self.set(&["data", key], BASE64_STANDARD.encode(value.text("")));
            }
        }
        self
    }
}

/// For objects that the API server sent or that we built. Users' text goes through [`Object::all_in`].
impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl Json for Object {
    fn at(&self, pointer: &str) -> &Value {
        self.0.at(pointer)
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.reference().fmt(f)
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Object({self})")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_flattened_at_any_depth() {
        let map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        let inner = json!({"kind": "ConfigMapList", "items": [map("b")]});
        let objects = Object::all_in(json!({"kind": "List", "items": [map("a"), inner]})).unwrap();
        assert_eq!(
            objects.iter().map(Object::name).collect::<Vec<_>>(),
            ["a", "b"]
        );
    }

    #[test]
    fn the_items_of_a_typed_list_take_their_kind_from_it() {
        let items = json!([{"metadata": {"name": "a"}}]);
        let list =
            |kind: &str| Object::all_in(json!({"apiVersion": "v1", "kind": kind, "items": items}));
        assert_eq!(
            list("ConfigMapList").unwrap()[0].reference(),
            ObjectRef::new("v1", "ConfigMap", "", "a")
        );
        assert_eq!(list("List"), Err(ShapeError::Missing("apiVersion")));
    }

    #[test]
    fn a_malformed_document_names_the_field() {
        let error = |value| Object::all_in(value).unwrap_err().to_string();
        assert_eq!(
            error(json!({"kind": "A", "metadata": {"name": "a"}})),
            "it has no apiVersion"
        );
        assert_eq!(
            error(json!({"apiVersion": "v1", "kind": "A", "metadata": 3})),
            "it has no metadata.name"
        );
        assert_eq!(
            error(
                json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a", "labels": {"v": 1.5}}})
            ),
            "its metadata.labels[\"v\"] is not a string; put it in quotes"
        );
    }

    #[test]
    fn string_data_is_applied_as_data_and_wins() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "uid": "1"},
            "data": {"a": "b2xk", "b": "a2VwdA=="}, "stringData": {"a": "new"}});
        assert_eq!(
            Object::from(secret).for_apply().into_json(),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"a": "bmV3", "b": "a2VwdA=="}})
        );
    }
}
