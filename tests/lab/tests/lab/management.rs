//! The Cluster API stand-in.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Client, Helm, Hold, Management, Provider, Version, chart, documents, eventually, tools};
use serde_json::{Value, json};

const ID: &str = "default/one";

/// The quickstart's class and templates, rewritten if need be for v1beta1.
fn class(version: Version) -> Vec<Value> {
    let read =
        |name| std::fs::read_to_string(tools::checkout("examples/quickstart").join(name)).unwrap();
    let text = format!(
        "{}---\n{}",
        read("templates.yaml"),
        read("clusterclass.yaml")
    );
    if version == Version::V1beta2 {
        return documents(&text);
    }
    let mut objects = documents(
        &text
            .replace("v1beta2", "v1beta1")
            .replace("templateRef", "ref"),
    );
    objects[4]["spec"]["template"]["spec"] = json!({});
    let worker = &mut objects[5]["spec"]["workers"]["machineDeployments"][0];
    let class = worker.as_object_mut().unwrap().remove("class");
    *worker = json!({"class": class, "template": worker});
    objects
}

fn cluster(version: Version, kubernetes: &str, workers: u8) -> Value {
    let mut topology = json!({
        "version": kubernetes, "controlPlane": {"replicas": 1},
        "workers": {"machineDeployments": [{"name": "pool", "class": "default-worker", "replicas": workers}]},
        "variables": [{"name": "controlPlaneHost", "value": "host"}, {"name": "ipV4Addresses", "value": ["a"]}],
    });
    match version {
        Version::V1beta1 => topology["class"] = "kubeadm".into(),
        Version::V1beta2 => topology["classRef"] = json!({"name": "kubeadm"}),
    }
    json!({
        "apiVersion": format!("cluster.x-k8s.io/{}", version.name()), "kind": "Cluster",
        "metadata": {"name": "one"}, "spec": {"topology": topology},
    })
}

fn apply_class(management: &Management, objects: &[Value]) {
    for object in objects {
        management.apply(object);
    }
    management.wait("ClusterClass", "kubeadm", |class| {
        class["status"]["observedGeneration"] == class["metadata"]["generation"]
    });
}

/// Waits until there are just so many Machines, all running and passing the test.
fn machines(management: &Management, count: usize, test: impl Fn(&Value) -> bool) -> Vec<String> {
    eventually("the Machines are as wanted", || {
        let all = management.list("Machine", "", "");
        let good = |machine| test(machine) && machine["status"]["phase"] == "Running";
        (all.len() == count && all.iter().all(good)).then(|| management.names("Machine", "", ""))
    })
}

#[test]
fn a_tenant_is_available_only_once_a_cni_runs() {
    let version = Version::V1beta2;
    let management = Management::with_tenants(version);
    apply_class(&management, &class(version));
    management.apply(&cluster(version, "v1.33.1", 1));
    let names = machines(&management, 2, |_| true);
    let waiting = management.wait_for_condition("Cluster", ID, "ControlPlaneInitialized");
    assert_eq!(waiting["status"]["conditions"][0]["reason"], "NotAvailable");

    let secret = management.object("Secret", "one-kubeconfig");
    let kubeconfig = BASE64_STANDARD
        .decode(secret["data"]["value"].as_str().unwrap())
        .unwrap();
    assert_eq!(
        Client::new(str::from_utf8(&kubeconfig).unwrap()).names("Node", "", ""),
        names
    );
    let helm = Helm::v4().on(management.tenant(ID).kubeconfig());
    helm.run(&["install", "cni", &chart::cni(), "-n", "kube-system"]);
    management.wait_for_condition("Cluster", ID, "Available");

    management.delete("Cluster", ID);
    management.wait_until_gone("Cluster", ID);
    assert_eq!(management.names("Machine", "", ""), [""; 0]);
    assert_eq!(management.get("Secret", "one-kubeconfig"), None);
}

fn scale_upgrade_rotate_and_delete(version: Version) -> Management {
    let management = Management::objects_only(version);
    management.pretend_cni(ID);
    let mut class = class(version);
    apply_class(&management, &class);
    let created = management.apply(&cluster(version, "v1.33.1", 1));
    assert_eq!(
        created["spec"]["topology"]["variables"][2],
        json!({"name": "maxPods", "value": "110"})
    );
    machines(&management, 2, |_| true);
    management.apply(&cluster(version, "v1.33.1", 2));
    machines(&management, 3, |_| true);
    management.apply(&cluster(version, "v1.34.0", 2));
    let before = machines(&management, 3, |machine| {
        machine["spec"]["version"] == "v1.34.0"
    });

    class[2]["metadata"]["name"] = "larger".into();
    class[2]["spec"]["template"]["spec"]["backend"]["inMemory"] = json!({});
    class[5] = class[5]
        .to_string()
        .replace("worker-machine", "larger")
        .parse()
        .unwrap();
    apply_class(&management, &class);
    let is_old_worker = |name: &str| name.contains("pool") && before.iter().any(|old| old == name);
    let after = machines(&management, 3, |machine| {
        !is_old_worker(machine["metadata"]["name"].as_str().unwrap())
    });
    assert_eq!(after.iter().filter(|name| before.contains(name)).count(), 1);

    let path = format!(
        "/apis/cluster.x-k8s.io/{}/namespaces/default/clusterclasses/kubeadm",
        version.name()
    );
    assert_eq!(management.request("DELETE", &path, &Value::Null).0, 403);
    management.delete("Cluster", ID);
    management.wait_until_gone("Cluster", ID);
    management.delete("ClusterClass", "kubeadm");
    eventually("the templates are collected", || {
        management
            .list("DevMachineTemplate", "", "")
            .is_empty()
            .then_some(())
    });
    management
}

/// A cluster with no topology, whose control plane is given.
fn plain_cluster(management: &Management, version: Version, control_plane: &Value) {
    let group = "infrastructure.cluster.x-k8s.io";
    let infrastructure = json!({
        "apiVersion": format!("{group}/{}", version.name()), "kind": "DevCluster",
        "metadata": {"name": "one"}, "spec": {"backend": {"inMemory": {}}},
    });
    let reference = |object: &Value| {
        let api_version = object["apiVersion"].as_str().unwrap();
        let (key, value) = match version {
            Version::V1beta1 => ("apiVersion", api_version),
            Version::V1beta2 => ("apiGroup", api_version.split('/').next().unwrap()),
        };
        json!({key: value, "kind": management.apply(object)["kind"], "name": "one"})
    };
    let mut cluster = cluster(version, "", 0);
    cluster["spec"] = json!({"infrastructureRef": reference(&infrastructure), "controlPlaneRef": reference(control_plane)});
    management.apply(&cluster);
}

#[test]
fn v1beta2_runs_a_class_and_a_hosted_control_plane() {
    let management = scale_upgrade_rotate_and_delete(Version::V1beta2);
    management.install(Provider::Kamaji);
    management.hold(ID, Hold::Infrastructure("no route".into()));
    plain_cluster(
        &management,
        Version::V1beta2,
        &json!({
            "apiVersion": "controlplane.cluster.x-k8s.io/v1alpha2", "kind": "KamajiControlPlane",
            "metadata": {"name": "one"}, "spec": {"version": "v1.33.1"},
        }),
    );
    management.wait("Cluster", ID, |cluster| {
        cluster["status"].to_string().contains("no route")
    });
    management.release(ID);
    management.wait("KamajiControlPlane", ID, |plane| {
        plane["status"]["ready"] == true
    });
    management.wait("Secret", "one-kubeconfig", |_| true);

    management.patch("Cluster", ID, &json!({"spec": {"paused": true}}));
    management.wait_for_condition("Cluster", ID, "Paused");
    management.delete("Cluster", ID);
    management.wait("Cluster", ID, |cluster| {
        cluster["status"]["observedGeneration"] == cluster["metadata"]["generation"]
    });
    assert!(management.object("KamajiControlPlane", ID)["metadata"]["deletionTimestamp"].is_null());
    management.patch("Cluster", ID, &json!({"spec": {"paused": false}}));
    management.wait_until_gone("Cluster", ID);
}

#[test]
fn v1beta1_runs_a_class_and_a_talos_control_plane() {
    let management = scale_upgrade_rotate_and_delete(Version::V1beta1);
    management.install(Provider::Talos);
    let template = management.apply(&class(Version::V1beta1)[1]);
    plain_cluster(
        &management,
        Version::V1beta1,
        &json!({
            "apiVersion": "controlplane.cluster.x-k8s.io/v1alpha3", "kind": "TalosControlPlane",
            "metadata": {"name": "one"},
            "spec": {
                "version": "v1.33.1", "replicas": 3,
                "controlPlaneConfig": {"controlplane": {"generateType": "controlplane"}},
                "infrastructureTemplate": {
                    "apiVersion": template["apiVersion"], "kind": template["kind"], "name": template["metadata"]["name"],
                },
            },
        }),
    );
    management.wait("TalosControlPlane", ID, |plane| {
        plane["status"]["readyReplicas"] == 3
    });
    management.wait_for_condition("Cluster", ID, "Ready");
}
