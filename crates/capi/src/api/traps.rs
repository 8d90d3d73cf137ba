//! Mistakes that Cluster API accepts, and that show only as a cluster that never comes up.

use manifest::{Json, Object};
use serde_json::Value;

use super::{Family, bundle::Bundle, condition, title};

/// The API group of the OpenStack Resource Controller.
pub const ORC_GROUP: &str = "openstack.k-orc.cloud";

const KUBELET: &str = "Check `systemctl cat kubelet` on the machine for a drop-in that overrides kubeadm's, and the case of its host name.";
const INTERNAL_IP: &str = "`exec` and `logs` will fail through Konnectivity: put InternalIP first in kubelet.preferredAddressTypes, and give the kubelet --node-ip.";

/// Traps that the documents show. `has_orc` says whether the server has [`ORC_GROUP`].
pub fn in_documents(bundle: &Bundle, has_orc: bool) -> Vec<String> {
    let is = |object: &Object, kind: &str| object.kind().trim_end_matches("Template") == kind;
    let has_kamaji = bundle
        .objects()
        .any(|object| is(object, "KamajiControlPlane"));
    let mut found = Vec::new();
    for object in bundle.objects() {
        let spec = object.at(if object.kind().ends_with("Template") {
            "/spec/template/spec"
        } else {
            "/spec"
        });
        let mut warn = |text: &str| found.push(format!("{} {text}", title(object)));
        if has_kamaji && is(object, "OpenStackCluster") && has_own_endpoint(spec, &bundle.root) {
            warn(
                "has the API server's load balancer or floating IP on. Kamaji's Service is the endpoint: turn both off.",
            );
        }
        let first_address = spec.text("/kubelet/preferredAddressTypes/0");
        if is(object, "KamajiControlPlane") && !["", "InternalIP"].contains(&first_address) {
            warn(&format!("does not prefer InternalIP. {INTERNAL_IP}"));
        }
        if is(object, "ProxmoxMachine") && spec["full"] == false && !spec["format"].is_null() {
            warn("has `full: false` together with `format`. A linked clone takes no format.");
        }
        if spec
            .items("/files")
            .iter()
            .chain(spec.items("/kubeadmConfigSpec/files"))
            .any(drops_kubeadm_arguments)
        {
            warn(&format!(
                "writes a file in kubelet.service.d that resets ExecStart without kubeadm's arguments, so no Node will join. {KUBELET}"
            ));
        }
    }
    let pools = bundle
        .root
        .items("/spec/topology/workers/machinePools")
        .iter();
    found.extend(pools.filter(|pool| !pool.items("/taints").is_empty()).map(|pool| {
        format!(
            "The machine pool {} has taints. Cluster API v1.13 refuses those, and then passes on no other edit of the cluster. Set them in the pool's template instead.",
            pool.text("/name")
        )
    }));
    if !has_orc
        && bundle
            .objects()
            .any(|object| object.kind().starts_with("OpenStack"))
    {
        let text = "The OpenStack provider needs the OpenStack Resource Controller, whose CRDs are missing. Install ORC in the management cluster.";
        found.push(text.to_owned());
    }
    found
}

/// The floating IP is on unless it is turned off. A class's patches may decide either.
fn has_own_endpoint(spec: &Value, root: &Object) -> bool {
    let balanced = spec.flag("/apiServerLoadBalancer/enabled")
        || (!spec.at("/apiServer/managedLoadBalancer").is_null()
            && *spec.at("/apiServer/managedLoadBalancer/enabled") != false);
    let floating = !spec.flag("/disableAPIServerFloatingIP")
        && *spec.at("/apiServer/enableFloatingIP") != false;
    (balanced && !is_patched(root, &["LoadBalancer"]))
        || (floating && !is_patched(root, &["FloatingIP"]))
}

fn drops_kubeadm_arguments(file: &Value) -> bool {
    let content = file.text("/content");
    file.text("/path").contains("kubelet.service.d/")
        && content.lines().any(|line| line.trim() == "ExecStart=")
        && !content.contains("KUBELET_KUBECONFIG_ARGS")
        && !content.contains("--bootstrap-kubeconfig")
}

fn patched_paths(class: &Object) -> impl Iterator<Item = &str> {
    let definitions = class
        .items("/spec/patches")
        .iter()
        .flat_map(|patch| patch.items("/definitions"));
    definitions
        .flat_map(|definition| definition.items("/jsonPatches"))
        .map(|change| change.text("/path"))
}

/// Whether a patch of the class may set a field whose path has one of `words`.
pub(super) fn is_patched(class: &Object, words: &[&str]) -> bool {
    class
        .items("/spec/patches")
        .iter()
        .any(|patch| !patch["external"].is_null())
        || patched_paths(class).any(|path| words.iter().any(|word| path.contains(word)))
}

/// Whether a patch of the class sets the whole of the field whose path has this ending.
pub(super) fn is_replaced(class: &Object, ending: &str) -> bool {
    patched_paths(class).any(|path| path.ends_with(ending))
}

/// Likely causes of a cluster that does not come up. `nodes` are its Nodes, if it answers.
pub fn in_cluster(family: &Family, nodes: &[Object]) -> Vec<String> {
    let mut found = Vec::new();
    let kamaji = family
        .control_plane()
        .filter(|plane| plane.kind() == "KamajiControlPlane");
    let lacks_address = |s: &&Object| {
        s.text("/spec/type") == "LoadBalancer" && s.items("/status/loadBalancer/ingress").is_empty()
    };
    if let Some(service) = family
        .seen()
        .all("", "Service")
        .find(lacks_address)
        .filter(|_| kamaji.is_some())
    {
        found.push(format!("Kamaji's {} has no address: the management cluster needs a cloud controller or a load balancer.", title(service)));
    }
    if let Some((object, message)) = unreachable_endpoint(family) {
        found.push(format!("{} cannot reach an endpoint ({message}). Check the management cluster's DNS and routes for it.", title(object)));
    }
    let is_provisioned = |m: &Object| {
        m.flag("/status/infrastructureReady")
            || m.flag("/status/initialization/infrastructureProvisioned")
    };
    if let Some(machine) = family
        .machines()
        .find(|m| is_provisioned(m) && m.at("/status/nodeRef").is_null() && !m.is_terminating())
    {
        found.push(format!(
            "{} is provisioned, but no Node has appeared for it. {KUBELET}",
            title(machine)
        ));
    }
    let is_uninitialized = |node: &&Object| {
        node.items("/spec/taints")
            .iter()
            .any(|t| t["key"] == "node.cloudprovider.kubernetes.io/uninitialized")
    };
    if let Some(node) = nodes.iter().find(is_uninitialized) {
        found.push(format!(
            "{} carries the cloud's uninitialized taint. Install the cloud controller.",
            title(node)
        ));
    }
    let reports = nodes
        .iter()
        .filter_map(|node| node.condition("Ready"))
        .chain(
            family
                .machines()
                .filter_map(|m| condition(m, "NodeHealthy")),
        );
    if reports.into_iter().any(|report| {
        ["NetworkPluginNotReady", "cni plugin not initialized"]
            .iter()
            .any(|sign| report.message.contains(sign))
    }) {
        let text = "The Nodes have no CNI. Install one with kaas_cni_release. If that release depends on this cluster, \
                    wait_for must be \"control_plane\" or \"machines\": \"available\" waits for the CNI that waits for it.";
        found.push(text.to_owned());
    }
    let lacks_internal_ip = |node: &&Object| {
        !node
            .items("/status/addresses")
            .iter()
            .any(|address| address["type"] == "InternalIP")
    };
    if let Some(node) = nodes
        .iter()
        .find(lacks_internal_ip)
        .filter(|_| kamaji.is_some())
    {
        found.push(format!("{} has no InternalIP. {INTERNAL_IP}", title(node)));
    }
    found
}

fn unreachable_endpoint<'a>(family: &Family<'a>) -> Option<(&'a Object, &'a str)> {
    let is_network = |message: &&str| {
        [
            "i/o timeout",
            "no such host",
            "server misbehaving",
            "dial tcp: lookup",
        ]
        .iter()
        .any(|sign| message.contains(sign))
    };
    family.seen().objects().find_map(|object| {
        let is_provider = object.group().starts_with("infrastructure.");
        let conditions = object
            .items("/status/conditions")
            .iter()
            .filter(|c| is_provider || c["type"] == "InfrastructureReady");
        let mut messages = conditions
            .map(|c| c.text("/message"))
            .chain([object.text("/status/failureMessage")]);
        Some((object, messages.find(is_network)?))
    })
}

/// Likely causes of a deletion that does not end.
pub fn in_deletion(family: &Family) -> Vec<String> {
    let mut found: Vec<_> = unreachable_endpoint(family)
        .map(|(object, message)| format!("{} cannot reach an endpoint ({message}).", title(object)))
        .into_iter()
        .collect();
    if family
        .seen()
        .objects()
        .any(|object| object.kind().starts_with("OpenStack") && object.is_terminating())
    {
        let text = "OpenStack may only have soft-deleted the servers, which then keep their ports. \
                    Look with `openstack server list --deleted --status SOFT_DELETED`, and force their deletion.";
        found.push(text.to_owned());
    }
    found
}

#[cfg(test)]
mod tests {
    use manifest::Snapshot;

    use super::*;
    use crate::api::object;

    const CLUSTER: &str =
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c, namespace: ns},
        spec: {controlPlaneRef: {apiGroup: infrastructure.io, kind: KamajiControlPlane, name: x}}}";

    fn document(kind: &str, body: &str) -> Object {
        let group = match kind {
            "Machine" => "cluster.x-k8s.io/",
            "Node" | "Service" => "",
            _ => "infrastructure.io/",
        };
        object(&format!(
            "{{apiVersion: {group}v1, kind: {kind}, metadata: {{name: x, namespace: ns, labels: {{cluster.x-k8s.io/cluster-name: c}}}}, {body}}}"
        ))
    }

    fn planned(documents: &[(&str, &str)], has_orc: bool) -> String {
        let documents = documents
            .iter()
            .map(|(kind, spec)| document(kind, &format!("spec: {spec}")))
            .chain([object(CLUSTER)]);
        in_documents(
            &Bundle::new("Cluster", &"ns/c".parse().unwrap(), documents.collect()).unwrap(),
            has_orc,
        )
        .join("\n")
    }

    fn observed(kind: &str, body: &str) -> String {
        let seen: Snapshot = [
            object(CLUSTER),
            document("KamajiControlPlane", ""),
            document(kind, body),
        ]
        .into_iter()
        .collect();
        let nodes: Vec<_> = seen.all("", "Node").cloned().collect();
        in_cluster(&Family::of(&seen, "ns", "c").unwrap(), &nodes).join("\n")
    }

    #[test]
    fn a_machine_pool_takes_no_taints() {
        for (list, warnings) in [("machinePools", 1), ("machineDeployments", 0)] {
            let topology = format!(
                "spec: {{topology: {{workers: {{{list}: [{{name: m, taints: [{{key: k}}]}}]}}}}, "
            );
            let cluster = object(&CLUSTER.replace("spec: {", &topology));
            let bundle = Bundle::new("Cluster", &"ns/c".parse().unwrap(), vec![cluster]);
            assert_eq!(in_documents(&bundle.unwrap(), true).len(), warnings);
        }
    }

    #[test]
    fn kamaji_on_openstack_wants_no_second_endpoint() {
        let with = |spec| {
            planned(
                &[("KamajiControlPlane", "{}"), ("OpenStackCluster", spec)],
                true,
            )
        };
        for spec in [
            "{}",
            "{disableAPIServerFloatingIP: true, apiServerLoadBalancer: {enabled: true}}",
            "{apiServer: {enableFloatingIP: false, managedLoadBalancer: {}}}",
        ] {
            assert!(with(spec).contains("turn both off"), "{spec}");
        }
        assert_eq!(with("{disableAPIServerFloatingIP: true}"), "");
        assert_eq!(with("{apiServer: {enableFloatingIP: false}}"), "");
        assert_eq!(planned(&[("OpenStackCluster", "{}")], true), "");
        assert!(planned(&[("OpenStackCluster", "{}")], false).contains("Install ORC"));
    }

    #[test]
    fn traps_in_templates_are_named() {
        let kamaji =
            "{template: {spec: {kubelet: {preferredAddressTypes: [Hostname, InternalIP]}}}}";
        assert!(planned(&[("KamajiControlPlaneTemplate", kamaji)], true).contains("--node-ip"));
        assert!(
            planned(
                &[(
                    "ProxmoxMachineTemplate",
                    "{template: {spec: {full: false, format: raw}}}"
                )],
                true
            )
            .contains("takes no format")
        );
        assert_eq!(
            planned(
                &[(
                    "ProxmoxMachineTemplate",
                    "{template: {spec: {format: raw}}}"
                )],
                true
            ),
            ""
        );
        let drop_in = r#"{files: [{path: /etc/systemd/system/kubelet.service.d/20.conf, content: "ExecStart=\nExecStart=/usr/bin/kubelet"}]}"#;
        assert!(planned(&[("KubeadmConfig", drop_in)], true).contains("systemctl cat kubelet"));
        assert_eq!(
            planned(
                &[(
                    "KubeadmConfig",
                    &drop_in.replace("bin/kubelet", "bin/kubelet $KUBELET_KUBECONFIG_ARGS")
                )],
                true
            ),
            ""
        );
    }

    #[test]
    fn a_stalled_cluster_gets_its_likely_cause() {
        for (kind, body, cause) in [
            (
                "Service",
                "spec: {type: LoadBalancer}",
                "needs a cloud controller or a load balancer",
            ),
            (
                "OpenStackCluster",
                "status: {conditions: [{message: 'dial tcp: lookup keystone: no such host'}]}",
                "lookup keystone",
            ),
            (
                "Machine",
                "status: {initialization: {infrastructureProvisioned: true}}",
                "systemctl cat kubelet",
            ),
            (
                "Node",
                "spec: {taints: [{key: node.cloudprovider.kubernetes.io/uninitialized}]}",
                "Install the cloud controller",
            ),
            (
                "Node",
                "status: {conditions: [{type: Ready, message: 'reason:NetworkPluginNotReady'}]}",
                "no CNI",
            ),
            (
                "Node",
                "status: {addresses: [{type: Hostname}]}",
                "has no InternalIP",
            ),
        ] {
            assert!(
                observed(kind, body).contains(cause),
                "{kind}: {}",
                observed(kind, body)
            );
        }
        assert_eq!(
            observed("Node", "status: {addresses: [{type: InternalIP}]}"),
            ""
        );
    }

    #[test]
    fn a_stuck_openstack_deletion_points_at_soft_deleted_servers() {
        let mut machine = document("OpenStackMachine", "");
        machine.set(&["metadata", "deletionTimestamp"], "now");
        let seen: Snapshot = [object(CLUSTER), machine].into_iter().collect();
        assert!(in_deletion(&Family::of(&seen, "ns", "c").unwrap())[0].contains("soft-deleted"));
    }
}
