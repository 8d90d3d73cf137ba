//! Telling what people wrote on a Cluster from what Cluster API filled in, by its `managedFields`.

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::cluster;

fn entries(object: &Object) -> &[Value] {
    object.items("/metadata/managedFields")
}

/// The claims on `path` by managers that are not controllers. A controller's name depends on how it
/// was built, but only controllers write status.
fn claims<'a>(object: &'a Object, path: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let is_controller = |manager: &Value| {
        manager == "capi-topology"
            || entries(object)
                .iter()
                .any(|e| e["manager"] == *manager && e["subresource"] == "status")
    };
    let written = entries(object)
        .iter()
        .filter(move |entry| !is_controller(&entry["manager"]));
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
