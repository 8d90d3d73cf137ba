//! Other providers' kinds. With `LAB_CRDS` their schemas are real; their controllers never are.

use lab::documents;

use crate::site::{CLASS, Site, TENANT, assert_all_replaced, manifests};

const KAMAJI_ON_OPENSTACK: &str = include_str!("../fixtures/fleet/kamaji-openstack.yaml");
const TALOS_ON_PROXMOX: &str = include_str!("../fixtures/fleet/talos-proxmox.yaml");

#[test]
fn a_flavor_is_a_one_line_edit_under_kamaji_on_openstack() {
    let site = Site::new();
    site.file("class.yaml", KAMAJI_ON_OPENSTACK);
    let configure = |flavor: &str| {
        let class = site.resource(
            CLASS,
            &format!(
                "manifests = [file(\"class.yaml\")]\nsubstitutions = {{ FLAVOR = {flavor:?} }}"
            ),
        );
        site.configure(&[
            &class,
            &site.tenant("control_plane_replicas = 2\nvariables = {}"),
        ]);
    };
    configure("m1.medium");
    site.apply()
        .assert_says("turn both off")
        .assert_says("--node-ip")
        .assert_says("Install ORC");
    assert_eq!((site.control_planes().len(), site.workers().len()), (0, 1));
    let workers = site.workers();

    configure("m1.large");
    site.apply();
    assert_all_replaced(&workers, &site.workers());
    let [template] = &site.ours("OpenStackMachineTemplate")[..] else {
        panic!("the old template is still there")
    };
    assert_eq!(
        site.client
            .object("OpenStackMachineTemplate", &site.id(template))["spec"]["template"]["spec"]["flavor"],
        "m1.large"
    );
    site.assert_empty_plan();
}

#[test]
fn a_talos_control_plane_rotates_in_manifests() {
    let site = Site::new();
    let configure = |text: &str| {
        site.configure(&[&site.resource(
            TENANT,
            &format!("wait_for = \"available\"\n{}", manifests(&documents(text))),
        )]);
    };
    configure(&TALOS_ON_PROXMOX.replace("full: true", "full: false"));
    site.plan().assert_says("A linked clone takes no format");
    configure(TALOS_ON_PROXMOX);
    site.apply();
    let planes = site.control_planes();
    configure(&TALOS_ON_PROXMOX.replace("numCores: 2", "numCores: 4"));
    site.apply();
    assert_all_replaced(&planes, &site.control_planes());
    assert_eq!(site.ours("ProxmoxMachineTemplate").len(), 1);
    site.assert_empty_plan();
}

/// The stand-in has no MachinePool controller, so nothing is awaited.
#[test]
fn a_machine_pool_is_pointed_at_its_new_bootstrap_config() {
    let site = Site::new();
    let pool = "
{apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfig, metadata: {name: pool}, spec: {preKubeadmCommands: [first]}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata: {name: pool}
spec:
  clusterName: one
  template:
    spec:
      clusterName: one
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfig, name: pool}}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachineTemplate, name: control-plane}
---
";
    let apply = |command: &str| {
        let text = pool.replace("first", command) + TALOS_ON_PROXMOX;
        site.configure(&[&site.resource(
            TENANT,
            &format!("wait_for = \"none\"\n{}", manifests(&documents(&text))),
        )]);
        site.apply();
        let name = site.client.object("MachinePool", &site.id("pool"))["spec"]["template"]["spec"]
            ["bootstrap"]["configRef"]["name"]
            .clone();
        assert_eq!(
            site.client
                .object("KubeadmConfig", &site.id(name.as_str().unwrap()))["spec"]["preKubeadmCommands"]
                [0],
            command
        );
        name
    };
    assert_ne!(apply("first"), apply("second"));
}
