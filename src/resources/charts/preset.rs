//! Cilium values for kinds of cluster. They are part of what users' clusters run, so they never change.

use helm::values::{self, Values};
use serde_json::{Value, json};
use url::{Host, Url};

use super::Preset;

pub(super) fn values(preset: Preset, user: &Values, server: Option<&str>) -> Values {
    // The chart restarts nothing by default, which leaves agents and operator on different configurations.
    let mut all = map(
        json!({"rollOutCiliumPods": true, "operator": {"rollOutPods": true}, "envoy": {"rollOutPods": true}}),
    );
    let own = match preset {
        Preset::Talos => Some(talos()),
        Preset::Kubeadm => server
            .filter(|_| lacks_api_endpoint(user))
            .and_then(endpoint),
    };
    all.extend(own.map(map).unwrap_or_default());
    all
}

/// Takes out of `merged` each key that the preset can set.
pub(super) fn remove(preset: Preset, merged: &mut Values) {
    fn subtract(from: &mut Values, keys: &Values) {
        from.retain(|key, value| match (value, keys.get(key)) {
            (Value::Object(inner), Some(Value::Object(keys))) => {
                subtract(inner, keys);
                !inner.is_empty()
            }
            (_, found) => found.is_none(),
        });
    }
    let needs_endpoint = map(json!({"kubeProxyReplacement": true}));
    subtract(
        merged,
        &values(preset, &needs_endpoint, Some("https://api")),
    );
}

fn talos() -> Value {
    json!({
        "ipam": {"mode": "kubernetes"},
        "kubeProxyReplacement": true,
        // KubePrism, the load balancer on every Talos node.
        "k8sServiceHost": "localhost",
        "k8sServicePort": 7445,
        "cgroup": {"autoMount": {"enabled": false}, "hostRoot": "/sys/fs/cgroup"},
        // The chart's own lists less SYS_MODULE, which Talos does not grant.
        "securityContext": {"capabilities": {
            "ciliumAgent": [
                "CHOWN", "KILL", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "SYS_ADMIN", "SYS_RESOURCE", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID",
            ],
            "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
        }},
    })
}

fn endpoint(server: &str) -> Option<Value> {
    let url = Url::parse(server).ok()?;
    let host = match url.host()? {
        // Cilium adds the brackets itself.
        Host::Ipv6(address) => address.to_string(),
        other => other.to_string(),
    };
    Some(json!({"k8sServiceHost": host, "k8sServicePort": url.port_or_known_default()?}))
}

/// Whether Cilium is to replace kube-proxy, and so cannot rely on it, yet is not told where the API is.
pub fn lacks_api_endpoint(values: &Values) -> bool {
    let replaces = values
        .get("kubeProxyReplacement")
        .is_some_and(|mode| *mode == true || mode == "true" || mode == "strict");
    let is_given = |key: &str| {
        values
            .get(key)
            .is_some_and(|value| !value.is_null() && value != "")
    };
    replaces && !is_given("k8sServiceHost") && !is_given("k8sServiceHostRef")
}

fn map(value: Value) -> Values {
    match values::from_json(value) {
        Value::Object(map) => map,
        _ => Values::new(),
    }
}
