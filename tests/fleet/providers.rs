//! Other providers' kinds. With `LAB_CRDS` their schemas are real; their controllers never are.

use lab::{Hold, documents};
use serde_json::json;

use crate::{
    fixtures::{self, Class, Plain},
    site::{CLASS, Site, TENANT, assert_all_replaced, manifests},
};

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

/// The test plays Kamaji, which fills in the address.
#[test]
fn an_address_that_a_controller_filled_in_outlives_an_update() {
    let site = Site::new();
    site.management().hold(&site.id("one"), Hold::Everything);
    let configure = |address: &str, team: &str| {
        let text = format!("
{{apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: OpenStackCluster, metadata: {{name: one}}, spec: {{apiServerFixedIP: '{address}', identityRef: {{name: c, cloudName: c}}}}}}
---
{{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {{name: one, labels: {{team: {team}}}}}, spec: {{infrastructureRef: {{apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: one}}}}}}");
        site.configure(&[&site.resource(
            TENANT,
            &format!("wait_for = \"none\"\n{}", manifests(&documents(&text))),
        )]);
        site.apply();
        site.client.object("OpenStackCluster", &site.id("one"))["spec"]["apiServerFixedIP"].clone()
    };
    configure("", "a");
    site.client.patch(
        "OpenStackCluster",
        &site.id("one"),
        &json!({"spec": {"apiServerFixedIP": "10.0.0.7"}}),
    );
    assert_eq!(configure("", "b"), "10.0.0.7");
    site.assert_empty_plan();
    assert_eq!(configure("10.0.0.8", "b"), "10.0.0.8");
    assert_eq!(configure("", "b"), "");
}

/// The test plays the pool's controller, which takes in the edit and replaces nothing.
#[test]
fn a_pool_that_rolls_on_delete_ends_the_wait_with_a_warning() {
    let site = Site::new();
    let configure = |flavor| {
        let mut documents = Plain::with_flavor(flavor).documents(site.version);
        let pool = documents
            .iter_mut()
            .find(|document| document["kind"] == "MachineDeployment");
        pool.unwrap()["spec"]["rollout"] = json!({"strategy": {"type": "OnDelete"}});
        site.configure(&[&site.resource(
            TENANT,
            &format!("wait_for = \"available\"\n{}", manifests(&documents)),
        )]);
    };
    configure(1);
    site.apply().assert_never_says("left to you");
    site.management().hold(&site.id("one"), Hold::Everything);
    let (pool, before) = (site.id("one-a"), site.ours("DevMachineTemplate"));
    let generation =
        site.client.object("MachineDeployment", &pool)["metadata"]["generation"].clone();
    configure(2);
    let apply = site.spawn_apply();
    let edited = site.client.wait("MachineDeployment", &pool, |pool| {
        pool["metadata"]["generation"] != generation
    });
    let status =
        json!({"observedGeneration": edited["metadata"]["generation"], "upToDateReplicas": 0});
    site.client
        .patch_status("MachineDeployment", &pool, &status);
    apply
        .wait()
        .assert_success()
        .assert_says("left to you")
        .assert_says("of the old template (OnDelete)");
    assert_eq!(site.ours("DevMachineTemplate").len(), before.len() + 1);
    site.assert_empty_plan();
}

#[test]
fn an_import_keeps_the_order_in_which_pools_upgrade() {
    let site = Site::new();
    let (pools, mut cluster) = (
        "/spec/topology/workers/machineDeployments",
        fixtures::topology(site.version),
    );
    cluster
        .pointer_mut(pools)
        .unwrap()
        .as_array_mut()
        .unwrap()
        .reverse();
    site.install([Class::default().documents(site.version), vec![cluster]].concat());
    let workers = "workers = { for name in [\"a\", \"b\", \"aa\"] : name => { class = \"small\", replicas = 1 } }";
    site.configure(&[&site.tenant(&format!("class = \"k\"\nwait_for = \"none\"\n{workers}"))]);
    site.import(TENANT, &site.id("one"));
    site.apply();
    let live = site.cluster();
    let live = live.pointer(pools).unwrap().as_array().unwrap();
    assert_eq!(
        live.iter().map(|pool| &pool["name"]).collect::<Vec<_>>(),
        ["b", "a", "aa"]
    );
    site.assert_empty_plan();
}

#[test]
fn a_published_class_file_works_with_its_sample_cluster_and_its_functions() {
    let site = Site::new();
    let mut documents = Class::default().documents(site.version);
    let mut sample = fixtures::topology(site.version);
    sample["metadata"]["name"] = "${CLUSTER_NAME}".into();
    documents.push(sample);
    let configure = |documents: &[_], command: &str| {
        let text = manifests(documents).replace(r#"[\"true\"]"#, &format!(r#"[\"{command}\"]"#));
        site.configure(&[&site.resource(
            CLASS,
            &format!("{text}\nsubstitutions = {{ V = \"v1.33.1\" }}"),
        )]);
    };
    let command = || {
        let name = site.id(site.attributes(CLASS)["templates"]["join"]
            .as_str()
            .unwrap());
        site.client.object("KubeadmConfigTemplate", &name)["spec"]["template"]["spec"]["preKubeadmCommands"][0].clone()
    };
    configure(&documents, "echo $${V%.*} $$$$ x");
    site.apply().assert_says("Skipped the Cluster");
    assert_eq!(site.names("Cluster"), [""; 0]);
    assert_eq!(command(), "echo v1.33 $$ x");

    // What the first release wrote for `$$`, and the state that it left.
    let state = site.state().to_string().replace("$$$$ x", "$$ x");
    site.file("terraform.tfstate", state);
    configure(&documents, "echo $${V%.*} $$ x");
    site.apply().assert_says("changes the manifests");
    assert_eq!(command(), "echo v1.33 $ x");
    site.assert_empty_plan()
        .assert_never_says("changes the manifests");

    // A Secret's values are in no digest.
    let with_secret =
        |password| [documents.clone(), vec![fixtures::secret("cloud", password)]].concat();
    configure(&with_secret("pa$$$$word"), "true");
    site.apply();
    site.file(
        "terraform.tfstate",
        site.state().to_string().replace("pa$$$$", "pa$$"),
    );
    configure(&with_secret("pa$$word"), "true");
    site.plan().assert_says("changes the manifests");
}
