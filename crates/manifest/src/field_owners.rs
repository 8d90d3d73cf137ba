//! Who owns which field of a live object, as its `managedFields` say.

use serde_json::{Map, Value, json};

use super::{Json, Object, controllers::Editor};

/// One manager's claim on a field and on what lies below it.
#[derive(Clone, Copy)]
struct Claim<'a> {
    fields: &'a Value,
    ours: bool,
    applied: bool,
    editor: Editor,
}

impl Claim<'_> {
    fn is_leaf(self) -> bool {
        self.fields.as_object().is_some_and(Map::is_empty)
    }
}

/// The claims on one field, to be walked down beside the object.
#[derive(Clone, Default)]
pub(super) struct Claims<'a>(Vec<Claim<'a>>);

impl<'a> Claims<'a> {
    pub fn on(live: &'a Object, is_ours: &dyn Fn(&str) -> bool) -> Self {
        Self::among(entries(live), is_ours)
    }

    /// The claims once the object has changed hands. `handed` is from [`first_hand_over`].
    pub fn after(
        live: &'a Object,
        handed: Option<&'a Value>,
        is_ours: &dyn Fn(&str) -> bool,
    ) -> Self {
        match handed {
            Some(entries) => Self::among(entries.items(""), &|manager| manager == HEIR),
            None => Self::on(live, is_ours),
        }
    }

    fn among(entries: &'a [Value], is_ours: &dyn Fn(&str) -> bool) -> Self {
        let claim = |entry: &'a Value| Claim {
            fields: &entry["fieldsV1"],
            ours: is_ours(entry.text("/manager")),
            applied: entry["operation"] == "Apply",
            editor: Editor::of(entry.text("/manager")),
        };
        Self(entries.iter().map(claim).collect())
    }

    pub fn field(&self, key: &str) -> Self {
        let key = format!("f:{key}");
        self.below(|fields| fields.get(&key))
    }

    pub fn item(&self, item: &Value) -> Self {
        self.below(|fields| {
            fields
                .as_object()?
                .iter()
                .find(|(key, _)| selects(key, item))
                .map(|(_, below)| below)
        })
    }

    /// The `k:` or `v:` key under which some manager owns `item`.
    pub fn key_of(&self, item: &Value) -> Option<&'a str> {
        let maps = self.0.iter().filter_map(|claim| claim.fields.as_object());
        maps.flat_map(Map::keys)
            .map(String::as_str)
            .find(|key| selects(key, item))
    }

    /// Who else owns the field whole. A person counts before a controller.
    pub fn editor(&self) -> Option<Editor> {
        let others = self.0.iter().filter(|claim| !claim.ours && claim.is_leaf());
        others.map(|claim| claim.editor).max()
    }

    /// Whether we own the field, or anything below it.
    pub fn has_ours(&self) -> bool {
        self.0.iter().any(|claim| claim.ours)
    }

    /// Whether an apply of ours that leaves the field out removes it.
    pub fn is_only_ours(&self) -> bool {
        self.has_ours() && self.0.iter().all(|claim| claim.ours)
    }

    fn below(&self, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        Self(
            self.0
                .iter()
                .filter_map(|claim| {
                    Some(Claim {
                        fields: step(claim.fields)?,
                        ..*claim
                    })
                })
                .collect(),
        )
    }

    /// Whether the whole of `written` is still ours, so that no one has changed it since we wrote it.
    pub fn still_ours(&self, written: &Value) -> bool {
        // An update's claim on a mapping also looks like a leaf once others have taken all of its keys.
        self.0
            .iter()
            .any(|claim| claim.ours && claim.is_leaf() && (claim.applied || !written.is_object()))
    }

    /// Whether the field is owned whole, as an atomic list is.
    pub fn is_atomic(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|claim| claim.is_leaf())
    }

    /// Whether managers own single items of this list, so that each may add its own.
    pub fn is_shared_list(&self) -> bool {
        self.0.iter().any(|claim| !claim.is_leaf())
    }

    fn count(&self, written: &Value) -> usize {
        match written {
            _ if self.0.is_empty() => 0,
            _ if self.is_atomic() => 1,
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| self.field(key).count(value))
                .sum(),
            Value::Array(items) => items.iter().map(|item| self.item(item).count(item)).sum(),
            _ => 1,
        }
    }
}

/// Whether a `k:{"name":"a"}` or `v:"a"` key stands for `item`. Key fields that it leaves to a default match.
pub(super) fn selects(key: &str, item: &Value) -> bool {
    let Some((form, json)) = key.split_once(':') else {
        return false;
    };
    match (form, serde_json::from_str::<Value>(json)) {
        ("k", Ok(Value::Object(fields))) => fields
            .iter()
            .all(|(name, value)| item[name].is_null() || item[name] == *value),
        ("v", Ok(value)) => value == *item,
        _ => false,
    }
}

fn entries(live: &Object) -> &[Value] {
    live.items("/metadata/managedFields")
}

/// Whether one of our managers wrote the field that `keys` lead to, or any part of it.
pub fn is_written_by(live: &Object, keys: &[&str], is_ours: &dyn Fn(&str) -> bool) -> bool {
    (keys.iter())
        .fold(Claims::on(live, is_ours), |claims, key| claims.field(key))
        .has_ours()
}

/// Whether something other than a person with kubectl has set `spec.replicas` through `/scale`.
pub fn is_autoscaled(live: &Object) -> bool {
    entries(live).iter().any(|entry| {
        entry["subresource"] == "scale" && !entry.text("/manager").starts_with("kubectl")
    })
}

/// New `managedFields` in which `manager` applies all that the object's installers wrote, or
/// `None` if it already does.
///
/// Server-side apply removes a field only from its sole owner. Without this hand-over, a field
/// that an earlier tool wrote would stay for ever once we stop setting it. The installers are
/// those that `is_ours` names and, on first contact, whoever owns most of what we write.
pub fn handed_over(
    live: &Object,
    written: &Object,
    manager: &str,
    is_ours: &dyn Fn(&str) -> bool,
) -> Option<Value> {
    let is_main = |entry: &Value| entry.text("/subresource").is_empty();
    let is_final = |entry: &Value| {
        is_main(entry) && entry["manager"] == manager && entry["operation"] == "Apply"
    };
    let share = |entry: &Value| {
        Claims(vec![Claim {
            fields: &entry["fieldsV1"],
            ours: true,
            applied: true,
            editor: Editor::Person,
        }])
        .count(written.json())
    };
    let known = entries(live)
        .iter()
        .any(|entry| is_main(entry) && is_ours(entry.text("/manager")));
    let main_author = entries(live)
        .iter()
        .filter(|entry| !known && is_main(entry) && share(entry) > 0)
        .max_by_key(|entry| share(entry));
    let (taken, mut kept): (Vec<&Value>, Vec<&Value>) = entries(live).iter().partition(|entry| {
        is_main(entry) && (is_ours(entry.text("/manager")) || Some(*entry) == main_author)
    });
    if taken.iter().all(|entry| is_final(entry)) {
        return None;
    }
    let mut fields = json!({});
    for entry in &taken {
        unite(&mut fields, &entry["fieldsV1"]);
    }
    let merged = json!({
        "manager": manager, "operation": "Apply", "apiVersion": taken.first()?["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    kept.push(&merged);
    Some(json!(kept))
}

/// Stands for our manager, where its name does not matter.
const HEIR: &str = "";

/// As [`handed_over`], if no manager of ours has written the object yet.
pub(super) fn first_hand_over(
    live: &Object,
    written: &Object,
    is_ours: &dyn Fn(&str) -> bool,
) -> Option<Value> {
    let is_first = !Claims::on(live, is_ours).has_ours();
    (is_first.then(|| handed_over(live, written, HEIR, is_ours))).flatten()
}

/// Fields that must change hands before an apply, each as its keys in `fieldsV1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transfers {
    /// They become ours alone, so that the apply removes them.
    pub taken: Vec<Vec<String>>,
    /// They stop being ours, so that the apply leaves them.
    pub released: Vec<Vec<String>>,
}

/// The API versions in which the object's managers wrote it.
pub fn managed_versions(live: &Object) -> impl Iterator<Item = &str> {
    entries(live).iter().map(|entry| entry.text("/apiVersion"))
}

/// As [`handed_over`], and then with `transfers` made.
///
/// An entry in a version that `is_gone` moves to the written one, since the server refuses any
/// apply for which it cannot convert every entry.
pub fn prepared(
    live: &Object,
    written: &Object,
    (manager, is_ours): (&str, &dyn Fn(&str) -> bool),
    transfers: &Transfers,
    is_gone: &dyn Fn(&str) -> bool,
) -> Option<Value> {
    let handed = handed_over(live, written, manager, is_ours);
    let mut all = handed
        .as_ref()
        .map_or(entries(live), |all| all.items(""))
        .to_vec();
    let is_own = |entry: &Value| {
        entry["manager"] == manager
            && entry["operation"] == "Apply"
            && entry.text("/subresource").is_empty()
    };
    if !transfers.taken.is_empty() && !all.iter().any(is_own) {
        all.push(json!({
            "manager": manager, "operation": "Apply", "apiVersion": written.api_version(),
            "fieldsType": "FieldsV1", "fieldsV1": {},
        }));
    }
    for entry in all.iter_mut().filter(|entry| entry.is_object()) {
        if is_gone(entry.text("/apiVersion")) {
            entry["apiVersion"] = written.api_version().into();
        }
        let (is_own, fields) = (is_own(entry), &mut entry["fieldsV1"]);
        for keys in &transfers.taken {
            disown(fields, keys);
            if is_own {
                unite(
                    fields,
                    &keys
                        .iter()
                        .rfold(json!({}), |below, key| json!({key: below})),
                );
            }
        }
        for keys in transfers.released.iter().filter(|_| is_own) {
            disown(fields, keys);
        }
    }
    (all != entries(live)).then(|| all.into())
}

/// Removes a field, and any parent that was there only to lead to it. Returns whether nothing is left.
fn disown(fields: &mut Value, keys: &[String]) -> bool {
    let (Value::Object(map), Some((key, rest))) = (fields, keys.split_first()) else {
        return keys.is_empty();
    };
    map.get_mut(key)
        .is_some_and(|below| rest.is_empty() || disown(below, rest))
        && {
            map.remove(key);
            map.is_empty()
        }
}

fn unite(into: &mut Value, from: &Value) {
    if let (Value::Object(into), Value::Object(from)) = (into, from) {
        for (key, below) in from {
            unite(into.entry(key).or_insert_with(|| json!({})), below);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(entries: &[(&str, &str, Value)]) -> Object {
        let entries: Vec<_> = entries
            .iter()
            .map(|(manager, operation, data)| {
                json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:data": data}})
            })
            .collect();
        json!({"metadata": {"managedFields": entries}}).into()
    }

    fn hand_over(live: &Object) -> Option<Vec<(String, Value)>> {
        let written = json!({"data": {"a": "1", "b": "2", "c": "3"}}).into();
        let entries = handed_over(live, &written, "helm", &|manager| manager.contains("helm"))?;
        Some(
            entries
                .items("")
                .iter()
                .map(|e| (e.text("/manager").into(), e["fieldsV1"]["f:data"].clone()))
                .collect(),
        )
    }

    #[test]
    fn the_main_author_hands_over_and_a_hand_edit_stays() {
        let object = live(&[
            ("kubectl-edit", "Update", json!({"f:c": {}, "f:extra": {}})),
            (
                "talos",
                "Update",
                json!({"f:a": {}, "f:b": {}, "f:old": {}}),
            ),
        ]);
        assert_eq!(
            hand_over(&object).unwrap(),
            [
                ("kubectl-edit".into(), json!({"f:c": {}, "f:extra": {}})),
                ("helm".into(), json!({"f:a": {}, "f:b": {}, "f:old": {}}))
            ]
        );
    }

    #[test]
    fn client_side_helm_is_merged_into_our_entry() {
        let object = live(&[
            ("helm", "Apply", json!({"f:a": {}})),
            ("helm", "Update", json!({"f:old": {}})),
        ]);
        assert_eq!(
            hand_over(&object).unwrap(),
            [("helm".into(), json!({"f:a": {}, "f:old": {}}))]
        );
    }

    #[test]
    fn transfers_move_single_fields_and_a_version_that_is_gone_is_replaced() {
        let object = live(&[
            ("helm", "Apply", json!({"f:a": {}, "f:b": {}})),
            ("kubectl-patch", "Update", json!({"f:c": {}})),
        ]);
        let written = json!({"apiVersion": "v2", "data": {"a": "1"}}).into();
        let keys = |key: &str| vec![vec!["f:data".to_owned(), key.to_owned()]];
        let prepare = |transfers, is_gone: bool| {
            prepared(
                &object,
                &written,
                ("helm", &|name| name == "helm"),
                &transfers,
                &|_| is_gone,
            )
        };
        assert_eq!(prepare(Transfers::default(), false), None);
        let moved = prepare(
            Transfers {
                taken: keys("f:c"),
                released: keys("f:b"),
            },
            true,
        )
        .unwrap();
        assert_eq!(
            moved[0]["fieldsV1"],
            json!({"f:data": {"f:a": {}, "f:c": {}}})
        );
        assert_eq!(
            (&moved[1]["fieldsV1"], &moved[1]["apiVersion"]),
            (&json!({}), &json!("v2"))
        );
    }

    #[test]
    fn nothing_is_taken_from_others_once_the_object_is_ours() {
        let object = live(&[
            ("helm", "Apply", json!({"f:a": {}})),
            ("operator", "Update", json!({"f:b": {}, "f:c": {}})),
        ]);
        assert_eq!(hand_over(&object), None);
    }
}
