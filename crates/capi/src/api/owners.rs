//! Telling what people wrote on a Cluster from what Cluster API filled in, by its `managedFields`.

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::cluster;

fn entries(object: &Object) -> &[Value] {
    object.items("/metadata/managedFields")
}

/// A controller's name depends on how it was built, but only controllers write status.
pub fn is_controller(object: &Object, manager: &str) -> bool {
    let writes_status = |e: &Value| e["manager"] == manager && e["subresource"] == "status";
    manager == "capi-topology" || entries(object).iter().any(writes_status)
}

/// The claims on `path` by managers that are not controllers.
fn claims<'a>(object: &'a Object, path: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let written = entries(object)
        .iter()
        .filter(|entry| !is_controller(object, entry.text("/manager")));
    written.filter_map(|entry| {
        path.iter().try_fold(&entry["fieldsV1"], |fields, key| {
            fields.get(format!("f:{key}"))
        })
    })
}

pub fn is_manager(object: &Object, manager: &str) -> bool {
    entries(object).iter().any(|e| e["manager"] == manager)
}

/// Whether someone asked for the field at `path`. Without a record, someone may have.
pub(super) fn is_written(object: &Object, path: &[&str]) -> bool {
    entries(object).is_empty() || claims(object, path).next().is_some()
}

/// The cluster's variables, less those that it holds only as a default of its class.
pub fn written_variables(cluster: &Object) -> impl Iterator<Item = &Value> {
    cluster::variables(cluster).iter().filter(|variable| {
        let key = format!("k:{}", json!({"name": variable["name"]}));
        // A claim with nothing below it is on the whole list.
        let covers = |claim: &Value| claim.get(&key).is_some() || *claim == json!({});
        entries(cluster).is_empty()
            || claims(cluster, &["spec", "topology", "variables"]).any(covers)
    })
}

/// The part of an object that these managers have written, without the defaults that the server added.
/// It is the whole object if that cannot be told.
pub fn written_by(object: &Object, is_writer: impl Fn(&str) -> bool) -> Value {
    let is_theirs = |e: &&Value| is_writer(e.text("/manager")) && e["subresource"].is_null();
    let own: Vec<_> = entries(object).iter().filter(is_theirs).collect();
    if own.is_empty() || own.iter().any(|e| e["apiVersion"] != object.api_version()) {
        return object.json().clone();
    }
    let claims: Vec<_> = own.iter().map(|entry| &entry["fieldsV1"]).collect();
    claimed(object.json(), &claims)
}

fn claimed(value: &Value, claims: &[&Value]) -> Value {
    let all = || {
        claims
            .iter()
            .filter_map(|claim| claim.as_object())
            .flatten()
    };
    let below = |value: &Value, is_it: &dyn Fn(&str) -> bool| {
        let found: Vec<_> = all()
            .filter(|(key, _)| is_it(key))
            .map(|(_, claim)| claim)
            .collect();
        (!found.is_empty()).then(|| claimed(value, &found))
    };
    match value {
        // A claim with nothing below it is on the whole value.
        _ if all().all(|(key, _)| key == ".") => value.clone(),
        Value::Object(fields) => (fields.iter())
            .filter_map(|(name, field)| {
                Some((
                    name,
                    below(field, &|key| key.strip_prefix("f:") == Some(name))?,
                ))
            })
            .collect(),
        Value::Array(items) => (items.iter())
            .filter_map(|item| below(item, &|key| is_key_of(key, item)))
            .collect(),
        _ => value.clone(),
    }
}

/// A list item is claimed as `k:{"name":"a"}` by its keys, or as `v:"a"` by its value.
fn is_key_of(key: &str, item: &Value) -> bool {
    let (form, json) = key.split_once(':').unwrap_or_default();
    match (form, serde_json::from_str::<Value>(json)) {
        ("k", Ok(Value::Object(keys))) => keys.iter().all(|(key, value)| item[key] == *value),
        ("v", Ok(value)) => value == *item,
        _ => false,
    }
}

/// New `managedFields` in which no one shares a field that `manager` applies, or `None` if no one does.
///
/// Server-side apply removes a field only from its sole owner, so a pool that kubectl wrote too
/// could never be removed. What `manager` does not apply stays with its owner.
pub fn unshared(object: &Object, manager: &str) -> Option<Value> {
    let is_ours = |entry: &Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let ours = &entries(object).iter().find(|entry| is_ours(entry))?["fieldsV1"];
    let mut rest = entries(object).to_vec();
    let is_other = |name: &str| !name.starts_with(manager) && name != "capi-topology";
    for entry in rest
        .iter_mut()
        .filter(|entry| is_other(entry.text("/manager")))
    {
        if let Some(fields) = entry.get_mut("fieldsV1") {
            subtract(fields, ours);
        }
    }
    (rest != entries(object)).then(|| {
        rest.into_iter()
            .filter(|entry| entry["fieldsV1"] != json!({}))
            .collect()
    })
}

fn subtract(theirs: &mut Value, ours: &Value) {
    let Value::Object(theirs) = theirs else {
        return;
    };
    theirs.retain(|key, below| {
        let Some(shared) = ours.get(key) else {
            return true;
        };
        subtract(below, shared);
        *below != json!({})
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(entries: &Value) -> Object {
        let variables = json!([{"name": "mine"}, {"name": "late"}, {"name": "unowned"}]);
        json!({"metadata": {"managedFields": entries}, "spec": {"topology": {"variables": variables}}}).into()
    }

    fn claim(manager: &str, variables: &Value) -> Value {
        json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {"f:topology": {"f:variables": variables}}}})
    }

    #[test]
    fn defaults_belong_to_no_one_or_to_the_controller() {
        let cluster = cluster(&json!([
            claim("kubectl", &json!({r#"k:{"name":"mine"}"#: {".": {}}})),
            claim("manager", &json!({r#"k:{"name":"late"}"#: {".": {}}})),
            {"manager": "manager", "subresource": "status"},
        ]));
        assert_eq!(
            written_variables(&cluster).collect::<Vec<_>>(),
            [&json!({"name": "mine"})]
        );
    }

    #[test]
    fn others_lose_only_what_we_apply_too() {
        let ours = claim("us", &json!({"k:a": {".": {}, "f:value": {}}}));
        let theirs = claim(
            "kubectl",
            &json!({"k:a": {".": {}, "f:value": {}}, "k:b": {".": {}}}),
        );
        let after = unshared(&cluster(&json!([ours, theirs])), "us").unwrap();
        assert_eq!(
            after,
            json!([ours, claim("kubectl", &json!({"k:b": {".": {}}}))])
        );
        assert_eq!(unshared(&cluster(&after), "us"), None);
    }
}
