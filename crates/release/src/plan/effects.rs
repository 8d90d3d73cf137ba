//! What follows from a write or a delete for other objects than the one that it names.

use std::ops::Range;

use manifest::{Json, Object, ObjectRef, health::is_workload};
use serde_json::Value;

/// Far more pods than a StatefulSet has, so that a mistyped count cannot fill a plan.
const MOST_CLAIMS: usize = 1000;

/// Whether it is a StatefulSet whose claims go with it. One that has no pods may still have claims.
pub fn deletes_claims(live: &Object) -> bool {
    live.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
}

/// The claims that Kubernetes deletes when a StatefulSet becomes `wanted`, or goes.
pub fn lost_claims(live: &Object, wanted: Option<&Object>) -> Vec<ObjectRef> {
    let ordinals = |set: &Object| -> Range<i64> {
        let first = set.count("/spec/ordinals/start");
        let count = (set.integer("/spec/replicas")).or(live.integer("/spec/replicas"));
        first..first.saturating_add(count.unwrap_or(1))
    };
    let scaled = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";
    let kept = match wanted {
        _ if !live.is("apps", "StatefulSet") => return Vec::new(),
        None if deletes_claims(live) => 0..0,
        Some(wanted) if wanted.text(scaled) == "Delete" => ordinals(wanted),
        Some(_) | None => return Vec::new(),
    };
    let lost = (ordinals(live).take(MOST_CLAIMS)).filter(|ordinal| !kept.contains(ordinal));
    let claims = |ordinal: i64| {
        (live.items("/spec/volumeClaimTemplates").iter()).map(move |template| {
            let name = format!(
                "{}-{}-{ordinal}",
                template.text("/metadata/name"),
                live.name()
            );
            ObjectRef::new("v1", "PersistentVolumeClaim", live.namespace(), &name)
        })
    };
    lost.flat_map(claims).collect()
}

/// Whether a write changes the nodes on which a workload's pods may run.
pub fn is_moved(wanted: &Object, live: &Object) -> bool {
    let differs =
        |key: &&str| wanted.at("/spec/template/spec")[key] != live.at("/spec/template/spec")[key];
    is_workload(wanted)
        && ["nodeSelector", "affinity", "tolerations", "nodeName"]
            .iter()
            .any(differs)
}

/// Whether a workload's pods mount the ConfigMap or the Secret, or take variables from it.
pub(super) fn reads(workload: &Object, source: &Object) -> bool {
    fn names(value: &Value, keys: [&str; 3], name: &str) -> bool {
        match value {
            Value::Object(fields) => fields.iter().any(|(key, inner)| {
                let is_named = inner["name"] == name || inner["secretName"] == name;
                (keys.contains(&key.as_str()) && is_named) || names(inner, keys, name)
            }),
            Value::Array(items) => items.iter().any(|item| names(item, keys, name)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
        }
    }
    let keys = match source.kind() {
        "Secret" => ["secret", "secretRef", "secretKeyRef"],
        _ => ["configMap", "configMapRef", "configMapKeyRef"],
    };
    is_workload(workload)
        && workload.namespace() == source.namespace()
        && names(workload.at("/spec/template/spec"), keys, source.name())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_go_only_where_the_policy_says_so() {
        let set = |replicas: Option<u8>, when: &str| {
            Object::from(json!({
                "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
                "spec": {
                    "replicas": replicas, "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
                    "persistentVolumeClaimRetentionPolicy": {when: "Delete"},
                },
            }))
        };
        assert!(deletes_claims(&set(Some(0), "whenDeleted")));
        for (when, wanted, expected) in [
            ("whenDeleted", None, "data-db-0 data-db-1 data-db-2"),
            ("whenDeleted", Some(Some(1)), ""),
            ("whenScaled", None, ""),
            ("whenScaled", Some(Some(1)), "data-db-1 data-db-2"),
            ("whenScaled", Some(Some(5)), ""),
            ("whenScaled", Some(None), ""),
        ] {
            let wanted = wanted.map(|replicas| set(replicas, when));
            let lost = lost_claims(&set(Some(3), when), wanted.as_ref());
            let names: Vec<_> = lost.into_iter().map(|claim| claim.name).collect();
            assert_eq!(names.join(" "), expected, "{when} {wanted:?}");
        }
    }
}
