//! Fitting an object to its kind's schema, as the server does for a plain create but not for an apply.

use serde_json::Value;

use super::{FieldPath, Json, Object, field_path::list_key, is_built_in};

/// The document at `/openapi/v3` for one API version.
pub struct OpenApi(Value);

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    all: &'a Value,
    /// Null where anything may stand.
    node: &'a Value,
}

impl From<Value> for OpenApi {
    fn from(mut document: Value) -> Self {
        Self(
            document
                .pointer_mut("/components/schemas")
                .map(Value::take)
                .unwrap_or_default(),
        )
    }
}

impl OpenApi {
    pub fn of(&self, object: &Object) -> Option<Schema<'_>> {
        let is_its =
            |kind: &Value| kind["kind"] == object.kind() && kind["group"] == object.group();
        let mut nodes = self.0.as_object()?.values();
        let node = nodes.find(|node| {
            node.items("/x-kubernetes-group-version-kind")
                .iter()
                .any(is_its)
        })?;
        Some(Schema { all: &self.0, node })
    }
}

impl<'a> Schema<'a> {
    /// The object without what a create would drop, and the unknown fields among that.
    pub fn fit(self, object: &Object) -> (Object, Vec<FieldPath>) {
        let (mut fitted, mut unknown) = (object.clone(), Vec::new());
        let drops_nulls = !is_built_in(object.group());
        self.prune(
            fitted.json_mut(),
            &FieldPath::default(),
            drops_nulls,
            &mut unknown,
        );
        (fitted, unknown)
    }

    /// The object with only the last of any list items that share a key.
    pub fn without_repeats(self, object: &Object) -> Object {
        let mut single = object.clone();
        self.drop_repeats(single.json_mut());
        single
    }

    /// Puts the items that [`Self::without_repeats`] took from `original` back into `merged`, each in its place.
    pub fn restore_repeats(self, original: &Value, merged: &mut Value) {
        match (original, merged) {
            (Value::Object(original), Value::Object(merged)) => {
                for (key, inner) in merged {
                    if let (Some(schema), Some(original)) = (self.field(key), original.get(key)) {
                        schema.restore_repeats(original, inner);
                    }
                }
            }
            (Value::Array(original), Value::Array(merged)) => {
                let mut repeats = Vec::new();
                for (index, item) in original.iter().enumerate() {
                    if self.is_repeated(original, index) {
                        repeats.push(item.clone());
                    } else if let Some(at) = merged
                        .iter()
                        .rposition(|other| self.is_same_item(item, other))
                    {
                        self.items().restore_repeats(item, &mut merged[at]);
                        merged.splice(at..at, repeats.drain(..));
                    }
                }
            }
            _ => {}
        }
    }

    fn with(self, node: &'a Value) -> Self {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        Self {
            node: name.map_or(node, |name| &self.all[name]),
            ..self
        }
    }

    /// `None` if the mapping may not have this key.
    fn field(self, key: &str) -> Option<Self> {
        let (declared, others) = (&self.node["properties"], &self.node["additionalProperties"]);
        let is_open = declared.is_null()
            || !others.is_null()
            || self.node.flag("/x-kubernetes-preserve-unknown-fields");
        declared
            .get(key)
            .or(is_open.then_some(others))
            .map(|node| self.with(node))
    }

    fn items(self) -> Self {
        self.with(&self.node["items"])
    }

    fn keys(self) -> Vec<&'a str> {
        let keys = match self.node.items("/x-kubernetes-list-map-keys") {
            [] if self.node["x-kubernetes-list-type"].is_null() => {
                std::slice::from_ref(&self.node["x-kubernetes-patch-merge-key"])
            }
            keys => keys,
        };
        keys.iter().filter_map(Value::as_str).collect()
    }

    fn is_same_item(self, one: &Value, other: &Value) -> bool {
        let declared = &self.items().node["properties"];
        let is_same = |key: &&str| {
            let [one, other] = [one, other].map(|item| {
                item.get(key)
                    .filter(|value| !value.is_null())
                    .unwrap_or(&declared[key]["default"])
            });
            one == other
        };
        match &self.keys()[..] {
            [] => self.node["x-kubernetes-list-type"] == "set" && one == other,
            keys => keys.iter().all(is_same),
        }
    }

    fn is_repeated(self, items: &[Value], index: usize) -> bool {
        (items[index + 1..].iter()).any(|later| self.is_same_item(&items[index], later))
    }

    fn prune(
        self,
        value: &mut Value,
        path: &FieldPath,
        drops_nulls: bool,
        unknown: &mut Vec<FieldPath>,
    ) {
        match value {
            _ if self.node.is_null() => {}
            Value::Object(map) => map.retain(|key, inner| {
                let Some(schema) = self.field(key) else {
                    unknown.extend((!inner.is_null()).then(|| path.field(key)));
                    return false;
                };
                schema.prune(inner, &path.field(key), drops_nulls, unknown);
                !(drops_nulls
                    && inner.is_null()
                    && schema.node.is_object()
                    && !schema.node.flag("/nullable"))
            }),
            Value::Array(items) => {
                // An item of a keyed list must have its key, and a create takes null for an empty item.
                if !self.keys().is_empty() {
                    items.retain(|item| !item.is_null());
                }
                let key = list_key(items, &[]);
                for (index, item) in items.iter_mut().enumerate() {
                    let path = path.item(index, key, item);
                    self.items().prune(item, &path, drops_nulls, unknown);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    fn drop_repeats(self, value: &mut Value) {
        match value {
            Value::Object(map) => {
                for (key, inner) in map {
                    self.field(key).inspect(|schema| schema.drop_repeats(inner));
                }
            }
            Value::Array(items) => {
                let last = (0..items.len()).filter(|&index| !self.is_repeated(items, index));
                *items = last.map(|index| items[index].clone()).collect();
                for item in items {
                    self.items().drop_repeats(item);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn api() -> OpenApi {
        let port = json!({"properties": {"name": {}, "port": {}, "protocol": {"default": "TCP"}}});
        let thing = json!({
            "x-kubernetes-group-version-kind": [{"group": "example.com", "kind": "Thing"}],
            "properties": {
                "apiVersion": {}, "kind": {}, "config": {"type": "object"}, "maybe": {"nullable": true},
                "free": {"x-kubernetes-preserve-unknown-fields": true},
                "ports": {"x-kubernetes-list-map-keys": ["port", "protocol"], "items": {"allOf": [{"$ref": "#/components/schemas/Port"}]}},
            },
        });
        json!({"components": {"schemas": {"Port": port, "Thing": thing}}}).into()
    }

    fn thing(mut fields: Value) -> Object {
        (fields["apiVersion"], fields["kind"]) = ("example.com/v1".into(), "Thing".into());
        fields.into()
    }

    #[test]
    fn unknown_fields_and_nulls_go_only_where_a_create_drops_them() {
        let object = thing(
            json!({"config": null, "maybe": null, "free": {"a": null}, "typo": 1, "ports": [{"name": "a", "stray": {}}, null]}),
        );
        let (fitted, unknown) = api().of(&object).unwrap().fit(&object);
        assert_eq!(
            fitted.json(),
            thing(json!({"maybe": null, "free": {"a": null}, "ports": [{"name": "a"}]})).json()
        );
        assert_eq!(
            unknown.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["ports[name=a].stray", "typo"]
        );
    }

    #[test]
    fn repeated_items_leave_for_the_merge_and_come_back_in_their_order() {
        let (first, udp, last) = (
            json!({"name": "a", "port": 1}),
            json!({"port": 1, "protocol": "UDP"}),
            json!({"name": "b", "port": 1, "protocol": "TCP"}),
        );
        let (api, object) = (api(), thing(json!({"ports": [first, udp, last]})));
        let schema = api.of(&object).unwrap();
        assert_eq!(
            schema.without_repeats(&object).at("/ports"),
            &json!([udp, last])
        );
        let mut merged = json!({"ports": [udp, last, {"port": 9}]});
        schema.restore_repeats(object.json(), &mut merged);
        assert_eq!(merged["ports"], json!([first, udp, last, {"port": 9}]));
    }
}
