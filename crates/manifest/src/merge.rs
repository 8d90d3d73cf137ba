//! What to send for an object that exists, so that a server-side apply ends as the chart means it.
//!
//! Left to itself, an apply overwrites what controllers filled in, and keeps any field that has
//! another owner or none. Helm 3 compares the old chart with the new one, and has neither fault.

use serde_json::{Map, Value};

use super::{
    FieldPath, Object,
    controllers::{Editor, is_blank},
    drift::{TEXT_MAPS, drifted_fields},
    field_owners::{Claims, Transfers, first_hand_over, selects},
    field_path::list_key,
    is_built_in,
};

/// Mappings to which others add keys of their own, so that dropping one drops only our keys.
const SHARED_MAPS: [&str; 5] = ["metadata", "labels", "annotations", "data", "binaryData"];
/// The server fills in each of a pair from the other.
const ALIASES: [(&str, &str); 2] = [
    ("serviceAccountName", "serviceAccount"),
    ("serviceAccount", "serviceAccountName"),
];
/// Keys of which one mapping may hold only one.
const EXCLUSIVE: [&[&str]; 4] = [
    &["value", "valueFrom"],
    &[
        "fieldRef",
        "resourceFieldRef",
        "configMapKeyRef",
        "secretKeyRef",
        "fileKeyRef",
    ],
    &["exec", "httpGet", "tcpSocket", "grpc", "sleep"],
    &["minAvailable", "maxUnavailable"],
];
/// Mappings in which one key says which of the others may be there.
const TAGGED: [(&str, &str); 5] = [
    ("strategy", "type"),
    ("updateStrategy", "type"),
    ("seccompProfile", "type"),
    ("appArmorProfile", "type"),
    ("conversion", "strategy"),
];

/// The object to apply, and the fields that must change hands first. `earlier` are the versions that we wrote before.
pub fn merge(
    wanted: &Object,
    earlier: &[&Object],
    live: &Object,
    is_ours: &dyn Fn(&str) -> bool,
) -> (Object, Transfers) {
    let (mut sent, mut transfers) = (wanted.clone(), Transfers::default());
    let handed = first_hand_over(live, wanted, is_ours);
    if live.api_version() != wanted.api_version() {
        return (sent, transfers);
    }
    let root = Place {
        path: FieldPath::default(),
        keys: Vec::new(),
        name: "",
        claims: Claims::on(live, is_ours),
        live: live.json(),
    };
    let earlier: Vec<&Value> = earlier.iter().map(|old| old.json()).collect();
    for old in &earlier {
        root.drop_fields(old, wanted.json(), &mut transfers);
    }
    if is_built_in(wanted.group()) {
        root.drop_rivals(wanted.json(), &mut transfers);
    }
    // Until the first apply, the other owner is the object's installer, whose fields are about to be ours.
    let earlier = if root.claims.has_ours() {
        earlier
    } else {
        Vec::new()
    };
    // To leave one of those out would remove it.
    let root = Place {
        claims: Claims::after(live, handed.as_ref(), is_ours),
        ..root
    };
    root.spare(
        sent.json_mut(),
        &earlier,
        &drifted_fields(wanted, live, is_ours),
    );
    transfers.taken.sort();
    transfers.taken.dedup();
    (sent, transfers)
}

/// A field of the live object.
struct Place<'a> {
    path: FieldPath,
    /// The same path in `fieldsV1`.
    keys: Vec<String>,
    /// Its key. A list's items have the list's.
    name: &'a str,
    claims: Claims<'a>,
    live: &'a Value,
}

impl Place<'_> {
    /// `None` if it is not live.
    fn field(&self, key: &str) -> Option<Self> {
        let (name, live) = self.live.as_object()?.get_key_value(key)?;
        Some(Self {
            path: self.path.field(key),
            keys: [&self.keys[..], &[format!("f:{key}")]].concat(),
            name,
            claims: self.claims.field(key),
            live,
        })
    }

    /// `None` unless it is live, in a list whose items are owned one by one.
    fn item(&self, items: &[Value], index: usize) -> Option<Self> {
        let (item, live) = (&items[index], self.live.as_array()?);
        let key = self.claims.key_of(item)?;
        Some(Self {
            path: self.path.item(index, list_key(items, live), item),
            keys: [&self.keys[..], &[key.to_owned()]].concat(),
            name: self.name,
            claims: self.claims.item(item),
            live: live.iter().find(|candidate| selects(key, candidate))?,
        })
    }

    /// This item in another version of its list.
    fn item_in<'v>(&self, list: &'v Value) -> Option<&'v Value> {
        let key = self.keys.last()?;
        list.as_array()?
            .iter()
            .find(|candidate| selects(key, candidate))
    }

    fn take(&self, transfers: &mut Transfers) {
        if !self.claims.is_only_ours() {
            transfers.taken.push(self.keys.clone());
        }
    }

    /// Takes what `old` had and `new` has not, whoever else has come to own it.
    fn drop_fields(&self, old: &Value, new: &Value, transfers: &mut Transfers) {
        match old {
            _ if old == new || self.claims.is_atomic() => {}
            Value::Object(map) => {
                for (key, value) in map {
                    let is_written = new
                        .get(key)
                        .is_some_and(|new| !new.is_null() || TEXT_MAPS.contains(&self.name));
                    match self.field(key) {
                        Some(place) if is_written || SHARED_MAPS.contains(&place.name) => {
                            place.drop_fields(value, &new[key], transfers);
                        }
                        Some(place) => place.drop_whole(value, transfers),
                        None => {}
                    }
                }
                let aliases = ALIASES
                    .iter()
                    .filter(|(key, alias)| old[key] != new[key] && new[alias].is_null());
                aliases
                    .filter_map(|(_, alias)| self.field(alias))
                    .for_each(|place| place.take(transfers));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let Some(place) = self.item(items, index) else {
                        continue;
                    };
                    match place.item_in(new) {
                        Some(new) => place.drop_fields(item, new, transfers),
                        None => place.drop_whole(item, transfers),
                    }
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    fn drop_whole(&self, old: &Value, transfers: &mut Transfers) {
        let is_filled = is_blank(old) && !is_blank(self.live);
        let is_controllers =
            !self.claims.has_ours() && self.claims.editor() == Some(Editor::Controller);
        if self.keys == ["f:spec", "f:replicas"] {
            // A chart drops the count to make way for an autoscaler, and the default is one pod.
            transfers.released.push(self.keys.clone());
        } else if !is_filled && !is_controllers {
            self.take(transfers);
        }
    }

    /// Takes the live fields that cannot stand beside those of `new`.
    fn drop_rivals(&self, new: &Value, transfers: &mut Transfers) {
        match new {
            _ if new == self.live || self.claims.is_atomic() || TEXT_MAPS.contains(&self.name) => {}
            Value::Object(map) => {
                let live = self.live.as_object().into_iter().flat_map(Map::keys);
                for place in live.filter_map(|key| self.field(key)) {
                    match &new[place.name] {
                        Value::Null if self.excludes(map, place.name) => place.take(transfers),
                        inner => place.drop_rivals(inner, transfers),
                    }
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.item(items, index)
                        .inspect(|place| place.drop_rivals(item, transfers));
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    /// Whether a mapping that gains the keys of `new` must lose `key`.
    fn excludes(&self, new: &Map<String, Value>, key: &str) -> bool {
        let mut gained = (new
            .iter()
            .filter(|(key, value)| !value.is_null() && self.live[key].is_null()))
        .map(|(key, _)| key.as_str());
        if let Some((_, tag)) = TAGGED.iter().find(|(name, _)| *name == self.name) {
            return match new.get(*tag) {
                Some(kind @ Value::String(_)) => *kind != self.live[tag],
                _ => gained.next().is_some(),
            };
        }
        // A volume is its name and one source.
        gained.any(|gained| {
            self.name == "volumes"
                || EXCLUSIVE
                    .iter()
                    .any(|group| group.contains(&gained) && group.contains(&key))
        })
    }

    /// Leaves out of `sent` what others have filled in, unless the chart now says something new about it.
    fn spare(&self, sent: &mut Value, earlier: &[&Value], drifted: &[FieldPath]) {
        match sent {
            Value::Object(map) => map.retain(|key, value| {
                let Some(place) = self.field(key).filter(|place| place.live != value) else {
                    return true;
                };
                let earlier: Vec<&Value> = earlier.iter().map(|old| &old[key]).collect();
                if !place.claims.is_atomic() {
                    place.spare(value, &earlier, drifted);
                    return true;
                }
                let is_left = if is_blank(value) {
                    earlier.iter().all(|old| is_blank(old))
                } else {
                    (place.claims.editor()).is_some_and(|editor| editor != Editor::Person)
                        && !earlier.is_empty()
                        && earlier.iter().all(|old| *old == value)
                };
                !is_left
                    || place.claims.has_ours()
                    || drifted.iter().any(|path| path.starts_with(&place.path))
            }),
            Value::Array(items) => {
                for index in 0..items.len() {
                    if let Some(place) = self
                        .item(items, index)
                        .filter(|place| !place.claims.is_atomic())
                    {
                        let earlier: Vec<&Value> = earlier
                            .iter()
                            .map(|old| place.item_in(old).unwrap_or(&Value::Null))
                            .collect();
                        place.spare(&mut items[index], &earlier, drifted);
                    }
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

    /// What is sent of `spec`, and the transfers, where we own `ours` of it and `manager` owns `theirs`.
    fn merged(
        [old, new, live]: [&Value; 3],
        ours: &Value,
        manager: &str,
        theirs: &Value,
    ) -> (Value, String) {
        let object = |spec: &Value| Object::from(json!({"apiVersion": "apps/v1", "spec": spec}));
        let entry = |manager: &str, fields: &Value| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}});
        let mut live = object(live);
        live.set(
            &["metadata", "managedFields"],
            json!([entry("helm", ours), entry(manager, theirs)]),
        );
        let (sent, transfers) = merge(&object(new), &[&object(old)], &live, &|manager| {
            manager == "helm"
        });
        let taken = transfers
            .taken
            .iter()
            .map(|keys| format!("take {}", keys[1..].join("/")));
        let released = transfers
            .released
            .iter()
            .map(|keys| format!("release {}", keys[1..].join("/")));
        (
            sent.json()["spec"].clone(),
            taken.chain(released).collect::<Vec<_>>().join(", "),
        )
    }

    #[test]
    fn a_field_that_would_be_left_behind_changes_hands() {
        let other = json!({"f:other": {}});
        let variable = |source: Value| {
            let mut item = source;
            item["name"] = "A".into();
            json!({"env": [item]})
        };
        let owns = |field: &str| json!({"f:env": {r#"k:{"name":"A"}"#: {field: {}}}});
        let from = variable(json!({"valueFrom": {"fieldRef": {}}}));
        for (old, new, live, ours, theirs, expected) in [
            (
                json!({"a": 1}),
                json!({}),
                json!({"a": 1}),
                json!({"f:a": {}}),
                other.clone(),
                "",
            ),
            (
                json!({"a": 1}),
                json!({}),
                json!({"a": 1}),
                json!({"f:a": {}}),
                json!({"f:a": {}}),
                "take f:a",
            ),
            (
                json!({"replicas": 5}),
                json!({}),
                json!({"replicas": 5}),
                json!({"f:replicas": {}}),
                other.clone(),
                "release f:replicas",
            ),
            (
                json!({"labels": {"a": "1"}}),
                json!({}),
                json!({"labels": {"a": "1", "b": "2"}}),
                json!({"f:labels": {"f:a": {}}}),
                json!({"f:labels": {"f:b": {}}}),
                "",
            ),
            (
                json!({"serviceAccountName": "a"}),
                json!({}),
                json!({"serviceAccountName": "a", "serviceAccount": "a"}),
                json!({"f:serviceAccountName": {}}),
                other.clone(),
                "take f:serviceAccount",
            ),
            (
                json!({}),
                json!({"strategy": {"type": "Recreate"}}),
                json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}),
                json!({"f:a": {}}),
                other.clone(),
                "take f:strategy/f:rollingUpdate",
            ),
            (
                from.clone(),
                from.clone(),
                variable(json!({"value": "x"})),
                owns("f:name"),
                owns("f:value"),
                r#"take f:env/k:{"name":"A"}/f:value"#,
            ),
            (
                from,
                json!({"env": []}),
                variable(json!({"value": "x"})),
                owns("f:name"),
                owns("f:value"),
                r#"take f:env/k:{"name":"A"}"#,
            ),
        ] {
            assert_eq!(
                merged([&old, &new, &live], &ours, "kubectl-edit", &theirs),
                (new.clone(), expected.to_owned()),
                "{old} to {new}"
            );
        }
    }

    #[test]
    fn what_a_controller_filled_in_is_not_sent_until_the_chart_changes_it() {
        let (ours, theirs) = (
            json!({"f:a": {}}),
            json!({"f:token": {}, "f:routes": {}, "f:image": {}}),
        );
        let old = json!({"a": 1, "token": "", "routes": [{"to": "x"}], "image": "a"});
        let live =
            json!({"a": 1, "token": "t", "routes": [{"to": "x", "weight": 1}], "image": "b"});
        let sent = |new: &Value, manager| merged([&old, new, &live], &ours, manager, &theirs).0;
        assert_eq!(sent(&old, "operator"), json!({"a": 1, "image": "a"}));
        assert_eq!(
            sent(&old, "kubectl-edit"),
            json!({"a": 1, "routes": [{"to": "x"}], "image": "a"})
        );
        let changed = json!({"a": 1, "token": "mine", "routes": [{"to": "y"}], "image": "a"});
        assert_eq!(sent(&changed, "operator"), changed);
        assert_eq!(
            merged([&old, &json!({"a": 1}), &live], &ours, "operator", &theirs).1,
            ""
        );
    }
}
