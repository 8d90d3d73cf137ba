//! Whether a live object still holds what we wrote.
//!
//! Only written fields are compared. A difference in a field that is still ours in
//! `managedFields` came from the server itself, as a default, a respelling or a webhook's edit,
//! and applying again would not change it; so it is not drift. Nor is a field that a controller has
//! filled in as it was meant to.

use serde_json::Value;

use super::{
    FieldPath, Object, ObjectRef,
    controllers::Editor,
    diff::FieldChange,
    field_owners::{Claims, is_autoscaled},
    field_path::list_key,
    quantity::{QUANTITY_MAPS, same_amount},
};

/// Mappings of free text, where an empty string is a value and not "use the default".
pub(super) const TEXT_MAPS: [&str; 3] = ["data", "labels", "annotations"];

/// One way in which an object is no longer as we wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectDrift {
    Missing(ObjectRef),
    Field(ObjectRef, FieldPath),
}

/// As the `drift` attribute stores it.
impl std::fmt::Display for ObjectDrift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing(object) => write!(f, "{object}: missing"),
            Self::Field(object, field) => write!(f, "{object}: {field}"),
        }
    }
}

/// How `live` differs from what was written. Read in another API version, its fields cannot be compared.
pub fn object_drift(
    written: &Object,
    live: Option<&Object>,
    is_ours: &dyn Fn(&str) -> bool,
) -> Vec<ObjectDrift> {
    match live {
        None => vec![ObjectDrift::Missing(written.reference())],
        Some(live) if live.api_version() != written.api_version() => Vec::new(),
        Some(live) => (drifted_fields(written, live, is_ours).into_iter())
            .map(|field| ObjectDrift::Field(written.reference(), field))
            .collect(),
    }
}

/// The written fields that `live` no longer has. `is_ours` knows our field managers by name.
pub fn drifted_fields(
    written: &Object,
    live: &Object,
    is_ours: &dyn Fn(&str) -> bool,
) -> Vec<FieldPath> {
    repairs(written, live, is_ours)
        .into_iter()
        .map(|repair| repair.path)
        .collect()
}

/// For each of [`drifted_fields`], the change from what is live back to what was written.
pub fn repairs(
    written: &Object,
    live: &Object,
    is_ours: &dyn Fn(&str) -> bool,
) -> Vec<FieldChange> {
    let mut found = Vec::new();
    let claims = Claims::on(live, is_ours);
    for (key, value) in written.json().as_object().into_iter().flatten() {
        if !["apiVersion", "kind", "status"].contains(&key.as_str()) {
            let place = Place {
                path: FieldPath::default().field(key),
                claims: claims.field(key),
                outer_editor: None,
                parent: "",
                key,
            };
            place.compare(value, &live.json()[key], &mut found);
        }
    }
    if is_autoscaled(live) {
        found.retain(|repair| !repair.path.is_within(&["spec", "replicas"]));
    }
    found
}

struct Place<'a> {
    path: FieldPath,
    claims: Claims<'a>,
    /// Who else owns the atomic field that this one lies in.
    outer_editor: Option<Editor>,
    parent: &'a str,
    key: &'a str,
}

impl Place<'_> {
    fn compare(&self, written: &Value, live: &Value, found: &mut Vec<FieldChange>) {
        if written == live || self.claims.still_ours(written) {
            return;
        }
        let editor = self.claims.editor().or(self.outer_editor);
        if editor.is_some_and(|editor| editor.may_fill(&self.path, written)) {
            return;
        }
        match written {
            Value::Object(map) => {
                for (key, value) in map.iter().filter(|(key, value)| live[key] != **value) {
                    let place = Place {
                        path: self.path.field(key),
                        claims: self.claims.field(key),
                        outer_editor: editor,
                        parent: self.key,
                        key,
                    };
                    place.compare(value, &live[key], found);
                }
            }
            Value::Array(items) => {
                self.compare_lists(items, live.as_array().map_or(&[], Vec::as_slice), found);
            }
            _ if self.is_equivalent(written, live) => {}
            _ => found.push(FieldChange::new(self.path.clone(), live, written)),
        }
    }

    fn compare_lists(&self, written: &[Value], live: &[Value], found: &mut Vec<FieldChange>) {
        let key = list_key(written, live);
        let may_grow = self.claims.is_shared_list() || (key.is_some() && !self.claims.is_atomic());
        // An empty list is how a chart leaves room for a controller, as in an aggregated ClusterRole.
        if !may_grow && !written.is_empty() && written.len() != live.len() {
            let before = if live.is_empty() {
                Value::Null
            } else {
                live.into()
            };
            found.push(FieldChange::new(
                self.path.clone(),
                &before,
                &written.into(),
            ));
            return;
        }
        for (index, item) in written.iter().enumerate() {
            let place = Place {
                path: self.path.item(index, key, item),
                claims: self.claims.item(item),
                outer_editor: self.claims.editor().or(self.outer_editor),
                ..*self
            };
            let counterpart = match key {
                Some(key) => live.iter().find(|candidate| candidate[key] == item[key]),
                None if may_grow => live.iter().find(|candidate| place.matches(item, candidate)),
                None => live.get(index),
            };
            match counterpart {
                Some(counterpart) => place.compare(item, counterpart, found),
                None => found.push(FieldChange::new(place.path, &Value::Null, item)),
            }
        }
    }

    fn matches(&self, written: &Value, live: &Value) -> bool {
        let mut found = Vec::new();
        Place {
            path: FieldPath::default(),
            claims: Claims::default(),
            ..*self
        }
        .compare(written, live, &mut found);
        found.is_empty()
    }

    fn is_equivalent(&self, written: &Value, live: &Value) -> bool {
        match (written, live) {
            (Value::Null, _) => true,
            _ if TEXT_MAPS.contains(&self.parent) => self.is_rewrapped(written, live),
            // Left empty for a default or for injection, as a webhook's `caBundle` is.
            (Value::String(text), _) if text.is_empty() => live.is_null() || self.key != "value",
            // The server leaves out zero values.
            (Value::Bool(_) | Value::Number(_), Value::Null) => *written == false || *written == 0,
            (Value::Number(_), Value::Number(_)) => same_amount(written, live),
            _ => QUANTITY_MAPS.contains(&self.parent) && same_amount(written, live),
        }
    }

    /// Base64 reads back without the line breaks that it was written with.
    fn is_rewrapped(&self, written: &Value, live: &Value) -> bool {
        self.parent == "data"
            && matches!((written, live), (Value::String(written), Value::String(live)) if written.replace(['\r', '\n'], "") == *live)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drift(written: Value, live: Value) -> Vec<String> {
        drifted_fields(&written.into(), &live.into(), &|manager| manager == "helm")
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    fn owned(manager: &str, subresource: &str, spec_fields: &Value, spec: &Value) -> Value {
        let entry = json!({"manager": manager, "operation": "Apply", "subresource": subresource, "fieldsV1": {"f:spec": spec_fields}});
        json!({"metadata": {"managedFields": [entry]}, "spec": spec})
    }

    #[test]
    fn defaults_respellings_and_injected_items_are_not_drift() {
        let written = json!({"spec": {"hostPID": false, "caBundle": "", "rules": [], "nodeName": null,
            "containers": [{"name": "a", "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}}]}});
        let live = json!({"spec": {"dnsPolicy": "ClusterFirst", "caBundle": "Q0E=", "rules": [{"verbs": ["get"]}],
            "containers": [{"name": "sidecar"}, {"name": "a", "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}]}});
        assert_eq!(drift(written, live), [""; 0]);
    }

    #[test]
    fn edits_and_removals_are_named_by_path() {
        let written = json!({"data": {"debug": "", "mtu": "1000", "gone": ""},
            "spec": {"containers": [{"name": "a", "args": ["-v"], "env": [{"name": "E", "value": ""}]}, {"name": "b"}]}});
        let live = json!({"data": {"debug": "true", "mtu": "1k"},
            "spec": {"containers": [{"name": "a", "args": ["-v", "-x"], "env": [{"name": "E", "value": "1"}]}]}});
        assert_eq!(
            drift(written, live),
            [
                "data.debug",
                "data.gone",
                "data.mtu",
                "spec.containers[name=a].args",
                "spec.containers[name=a].env[name=E].value",
                "spec.containers[name=b]"
            ]
        );
    }

    #[test]
    fn a_webhooks_edit_is_not_drift_but_anothers_is() {
        let written = json!({"spec": {"image": "a"}});
        let (fields, spec) = (json!({"f:image": {}}), json!({"image": "mirror/a"}));
        assert_eq!(
            drift(written.clone(), owned("helm", "", &fields, &spec)),
            [""; 0]
        );
        assert_eq!(
            drift(written, owned("kubectl-set", "", &fields, &spec)),
            ["spec.image"]
        );
    }

    #[test]
    fn what_a_controller_is_meant_to_fill_is_drift_only_if_a_person_wrote_it() {
        let webhook = |policy: &str, bundle: &str, seconds: u8| json!([{"name": "w", "failurePolicy": policy, "timeoutSeconds": seconds, "clientConfig": {"caBundle": bundle}}]);
        let written = json!({"webhooks": webhook("Ignore", "Cg==", 5), "data": {"ca": ""}});
        let fields = json!({"f:data": {"f:ca": {}}, "f:webhooks": {"k:{\"name\":\"w\"}": {
            "f:failurePolicy": {}, "f:timeoutSeconds": {}, "f:clientConfig": {"f:caBundle": {}},
        }}});
        let by = |manager: &str| {
            let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": fields});
            let live = json!({"metadata": {"managedFields": [entry]}, "webhooks": webhook("Fail", "Q0E=", 9), "data": {"ca": "x"}});
            drift(written.clone(), live)
        };
        assert_eq!(by("pilot-discovery"), ["webhooks[name=w].timeoutSeconds"]);
        assert_eq!(by("argocd-server").len(), 2);
        assert_eq!(by("kubectl-edit").len(), 4);
    }

    #[test]
    fn autoscaling_is_not_drift_but_scaling_by_hand_is() {
        let written = json!({"spec": {"replicas": 2}});
        let (fields, spec) = (json!({"f:replicas": {}}), json!({"replicas": 5}));
        assert_eq!(
            drift(
                written.clone(),
                owned("kube-controller-manager", "scale", &fields, &spec)
            ),
            [""; 0]
        );
        assert_eq!(
            drift(written, owned("kubectl", "scale", &fields, &spec)),
            ["spec.replicas"]
        );
    }

    #[test]
    fn an_item_added_to_an_atomic_list_is_drift() {
        let written = json!({"spec": {"subjects": [{"name": "agent"}]}});
        let spec = json!({"subjects": [{"name": "agent"}, {"name": "guest"}]});
        assert_eq!(
            drift(
                written,
                owned("kubectl-edit", "", &json!({"f:subjects": {}}), &spec)
            ),
            ["spec.subjects"]
        );
    }
}
