//! How to tell that a provider's webhooks answer. A Deployment is available well before they do.

use std::collections::BTreeMap;

use manifest::{Json, Object, Readiness, Reason, Snapshot, health::is_crd};
use serde_json::{Value, json};

use super::{
    components::{INJECTS_CA, client_configs},
    package::Package,
};

/// The objects into which cert-manager is to put a CA.
pub fn injected(package: &Package) -> Vec<&Object> {
    let is_injected = |object: &&Object| {
        INJECTS_CA
            .iter()
            .any(|key| object.annotation(key).is_some())
            && !client_configs(object).is_empty()
    };
    package.objects.iter().filter(is_injected).collect()
}

pub fn have_authority(injected: &[&Object], seen: &Snapshot) -> Readiness {
    let has_ca = |live: &Object| {
        (client_configs(live).iter()).all(|pointer| !live.at(pointer).text("/caBundle").is_empty())
    };
    let lacking =
        (injected.iter()).filter(|object| !seen.get(&object.reference()).is_some_and(has_ca));
    let reason = |object: &&Object| {
        Reason::about(
            object,
            format!("{object} has no caBundle, which cert-manager's cainjector writes"),
        )
    };
    Readiness::unless(lacking.map(reason).collect())
}

/// For each server behind the webhooks, an empty object whose dry run calls it.
///
/// Mutating webhooks are preferred, because they are called before the schema can refuse the object.
pub fn probes(package: &Package) -> Vec<Object> {
    let mut probes = BTreeMap::new();
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        let configurations = package
            .objects
            .iter()
            .filter(|object| object.kind() == kind);
        for webhook in configurations.flat_map(|object| object.items("/webhooks")) {
            let config = &webhook["clientConfig"];
            let server = [config.text("/service/name"), config.text("/url")];
            if webhook["failurePolicy"] != "Ignore"
                && !probes.contains_key(&server)
                && let Some(probe) =
                    (webhook.items("/rules").iter()).find_map(|rule| probe(package, rule))
            {
                probes.insert(server, probe);
            }
        }
    }
    probes.into_values().collect()
}

/// An object of one of the package's own kinds, whose creation the rule matches.
fn probe(package: &Package, rule: &Value) -> Option<Object> {
    let has = |list: &str, name: &str| {
        rule.items(list)
            .iter()
            .any(|item| item == name || item == "*")
    };
    let mut crds = package.objects.iter().filter(|object| is_crd(object));
    crds.find_map(|crd| {
        let group = crd.text("/spec/group");
        let mut versions = crd.items("/spec/versions").iter();
        let version = versions.find(|version| {
            version.flag("/served") && has("/apiVersions", version.text("/name"))
        })?;
        let matches = has("/operations", "CREATE")
            && has("/apiGroups", group)
            && has("/resources", crd.text("/spec/names/plural"));
        let mut probe = Object::from(json!({
            "apiVersion": format!("{group}/{}", version.text("/name")),
            "kind": crd.at("/spec/names/kind"),
            "metadata": {"name": "kaas-probe"},
        }));
        if crd.text("/spec/scope") == "Namespaced" {
            probe.set_namespace(&package.namespace);
        }
        matches.then_some(probe)
    })
}

#[cfg(test)]
mod tests {
    use super::{
        super::package::{build, tests::files},
        *,
    };

    const COMPONENTS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.g.io, annotations: {cert-manager.io/inject-ca-from: home/c}}
spec:
  group: g.io
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  conversion: {strategy: Webhook}
  versions: [{name: v0, served: false}, {name: v1, served: true}, {name: v2, served: true}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: v}
webhooks:
- {clientConfig: {service: {name: s}}, rules: [{operations: ['*'], apiGroups: [g.io], apiVersions: ['*'], resources: [pools]}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: m}
webhooks:
- {clientConfig: {service: {name: s}}, rules: [{operations: [UPDATE], apiGroups: [g.io], apiVersions: [v1], resources: [pools]}]}
- {clientConfig: {service: {name: s}}, rules: [{operations: [CREATE], apiGroups: [g.io], apiVersions: [v2], resources: [pools]}]}
";

    #[test]
    fn one_create_that_a_mutating_webhook_sees_probes_each_server() {
        let files = [files("ipam-x", "v0.1.0", "v1beta2", COMPONENTS)];
        let package = build(&files, &[].into(), &[].into()).unwrap().0.remove(0);
        let expected = json!({"apiVersion": "g.io/v2", "kind": "Pool", "metadata": {"name": "kaas-probe", "namespace": "home"}});
        assert_eq!(probes(&package), [expected.into()]);

        let injected = injected(&package);
        let mut live = injected[0].clone();
        assert!(!have_authority(&injected, &Snapshot::from_iter([live.clone()])).is_ready());
        live.set(
            &["spec", "conversion", "webhook", "clientConfig", "caBundle"],
            "Y2E=",
        );
        assert!(have_authority(&injected, &Snapshot::from_iter([live])).is_ready());
    }
}
