//! The live fields that an apply removes although no chart of ours ever had them.
//!
//! They are what an earlier installer wrote, and what a controller added to a list that is written whole.

use serde_json::Value;

use super::{
    FieldPath, Json, Object, Segment,
    controllers::{Editor, is_blank},
    diff::{FieldChange, changes_at},
    field_owners::{Claims, first_hand_over, selects},
    field_path::list_key,
};

/// What the server fills in again, by key. It is listed among an installer's fields, but is no loss.
const DEFAULTS: [(&str, &[&str]); 44] = [
    ("allocateLoadBalancerNodePorts", &["true"]),
    ("backoffLimit", &["6"]),
    ("completionMode", &["NonIndexed"]),
    ("completions", &["1"]),
    ("concurrencyPolicy", &["Allow"]),
    ("defaultMode", &["420"]),
    ("dnsPolicy", &["ClusterFirst"]),
    ("enableServiceLinks", &["true"]),
    ("expirationSeconds", &["3600"]),
    ("externalTrafficPolicy", &["Cluster"]),
    ("failedJobsHistoryLimit", &["1"]),
    ("failurePolicy", &["Fail"]),
    ("failureThreshold", &["3"]),
    ("imagePullPolicy", &["IfNotPresent", "Always"]),
    ("internalTrafficPolicy", &["Cluster"]),
    ("matchPolicy", &["Equivalent"]),
    ("maxSurge", &["25%"]),
    ("maxUnavailable", &["25%", "1"]),
    ("parallelism", &["1"]),
    ("path", &["/"]),
    ("periodSeconds", &["10"]),
    ("podManagementPolicy", &["OrderedReady"]),
    ("podReplacementPolicy", &["TerminatingOrFailed"]),
    ("port", &["443"]),
    ("preemptionPolicy", &["PreemptLowerPriority"]),
    ("progressDeadlineSeconds", &["600"]),
    ("protocol", &["TCP"]),
    ("reinvocationPolicy", &["Never"]),
    ("replicas", &["1"]),
    ("restartPolicy", &["Always"]),
    ("revisionHistoryLimit", &["10"]),
    ("schedulerName", &["default-scheduler"]),
    ("scheme", &["HTTP"]),
    ("scope", &["*"]),
    ("sessionAffinity", &["None"]),
    ("strategy", &["None"]),
    ("successThreshold", &["1"]),
    ("successfulJobsHistoryLimit", &["3"]),
    ("terminationGracePeriodSeconds", &["30"]),
    ("terminationMessagePath", &["/dev/termination-log"]),
    ("terminationMessagePolicy", &["File"]),
    ("timeoutSeconds", &["1", "10"]),
    ("type", &["RollingUpdate", "ClusterIP", "Opaque"]),
    ("volumeMode", &["Filesystem"]),
];

/// Keys whose value the server works out from others, and tools' notes to themselves.
const DERIVED: [&str; 15] = [
    "apiGroup",
    "apiVersion",
    "deprecated.daemonset.template.generation",
    "divisor",
    "kind",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/metadata.name",
    "listKind",
    "phase",
    "policyTypes",
    "serviceAccount",
    "singular",
    "targetPort",
    "whenDeleted",
    "whenScaled",
];

pub fn losses(sent: &Object, live: &Object, is_ours: &dyn Fn(&str) -> bool) -> Vec<FieldChange> {
    let handed = first_hand_over(live, sent, is_ours);
    let mut search = Search {
        is_first: handed.is_some(),
        found: Vec::new(),
    };
    if live.api_version() == sent.api_version() {
        let claims = Claims::after(live, handed.as_ref(), is_ours);
        search.below(&FieldPath::default(), &claims, live.json(), sent.json());
    }
    let mut found = search.found;
    found.retain(|field| field.after.is_null() && !is_default(field));
    found
}

struct Search {
    /// Whether the object changes hands. Later, what we drop shows between two of our versions.
    is_first: bool,
    found: Vec<FieldChange>,
}

impl Search {
    fn at(&mut self, path: &FieldPath, claims: &Claims, live: &Value, sent: &Value) {
        let is_lost = match sent {
            _ if live == sent => return,
            // Defaults lie within a mapping, so that is taken key by key.
            Value::Null if claims.is_atomic() || path.is_item() => {
                self.is_first && claims.is_only_ours()
            }
            _ if claims.is_atomic() => self.is_first || claims.editor() == Some(Editor::Controller),
            _ => return self.below(path, claims, live, sent),
        };
        match sent {
            _ if !is_lost => {}
            Value::Null if path.is_item() => {
                (self.found).push(FieldChange::new(path.clone(), live, sent));
            }
            _ => self.found.extend(changes_at(path, live, sent)),
        }
    }

    fn below(&mut self, path: &FieldPath, claims: &Claims, live: &Value, sent: &Value) {
        for (key, value) in live.as_object().into_iter().flatten() {
            self.at(&path.field(key), &claims.field(key), value, &sent[key]);
        }
        let (items, sent) = (live.items(""), sent.items(""));
        for (index, item) in items.iter().enumerate() {
            if let Some(key) = claims.key_of(item) {
                let twin = sent.iter().find(|candidate| selects(key, candidate));
                let path = path.item(index, list_key(items, sent), item);
                self.at(
                    &path,
                    &claims.item(item),
                    item,
                    twin.unwrap_or(&Value::Null),
                );
            }
        }
    }
}

fn is_default(FieldChange { path, before, .. }: &FieldChange) -> bool {
    let Some(Segment::Field(key)) = path.segments().last() else {
        return false;
    };
    if path.is_within(&["data"]) {
        return false;
    }
    let text = before
        .as_str()
        .map_or_else(|| before.to_string(), str::to_owned);
    let is_listed = |(name, values): &(&str, &[&str])| name == key && values.contains(&&*text);
    is_blank(before)
        || *before == 0
        || (key == "suspend" || key == "manualSelector") && *before == false
        || DERIVED.contains(&key.as_str())
        || DEFAULTS.iter().any(is_listed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_installer_or_a_controller_wrote_is_lost_and_a_default_is_not() {
        let env = |name: &str| {
            (
                format!(r#"k:{{"name":"{name}"}}"#),
                json!({".": {}, "f:name": {}}),
            )
        };
        let installer = json!({
            "f:image": {}, "f:hostPID": {}, "f:dnsPolicy": {},
            "f:env": Value::Object([env("A"), env("B")].into_iter().collect()),
        });
        let live = json!({
            "image": "a", "hostPID": true, "dnsPolicy": "ClusterFirst", "byHand": 1,
            "env": [{"name": "A"}, {"name": "B"}], "routes": [{"name": "r", "to": 1, "weight": 5}],
        });
        let sent =
            json!({"image": "b", "env": [{"name": "A"}], "routes": [{"name": "r", "to": 2}]});
        for (manager, editor, expected) in [
            (
                "talos",
                "operator",
                "env[name=B] hostPID routes[name=r].weight",
            ),
            ("helm", "operator", "routes[name=r].weight"),
            ("helm", "kubectl-edit", ""),
        ] {
            let entry = |manager: &str, fields: &Value| json!({"manager": manager, "operation": "Update", "fieldsV1": fields});
            let mut live = Object::from(live.clone());
            let edited = json!({"f:routes": {}, "f:byHand": {}});
            let entries = json!([entry(manager, &installer), entry(editor, &edited)]);
            live.set(&["metadata", "managedFields"], entries);
            let lost = losses(&sent.clone().into(), &live, &|name| name == "helm");
            let paths: Vec<_> = lost.iter().map(|field| field.path.to_string()).collect();
            assert_eq!(paths.join(" "), expected, "{manager} and {editor}");
        }
    }
}
