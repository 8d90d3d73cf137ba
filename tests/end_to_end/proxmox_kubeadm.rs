use std::process::Command;

use lab::{Cli, Folder, Hold, Management, Version, documents, published};
use serde_json::{Value, json};

use crate::support::{Charts, MANAGEMENT, calling, class_templates};

const ARGUMENTS: &str = r#"
  namespace           = "proxmox"
  image               = { node = "pve1", template_id = 9000 }
  allowed_nodes       = ["pve1", "pve2"]
  network             = { gateway = "198.51.100.1", prefix = 25, dns_servers = ["198.51.100.53"] }
  worker_size         = { cores = 8 }
  ssh_authorized_keys = ["ssh-ed25519 AAAA ops: laptop"]
"#;

const TENANT: &str = r#"
resource "kaas_tenant_cluster" "one" {
  name                   = "cluster01"
  namespace              = module.it.namespace
  class                  = module.it.class
  kubernetes_version     = "v1.33.1"
  control_plane_replicas = 3
  workers                = { general = { class = "default-worker", replicas = 2 } }
  variables              = { controlPlaneHost = "198.51.100.10", ipV4Addresses = ["198.51.100.11-198.51.100.19"] }
  wait_for               = "none"
}
"#;

/// The lab applies no class patches, so this does, and has the API server judge the result.
fn patched(kind: &str) -> Value {
    let class = MANAGEMENT.object("ClusterClass", "proxmox/proxmox-kubeadm");
    let cluster = MANAGEMENT.object("Cluster.cluster.x-k8s.io", "proxmox/cluster01");
    let list = |value: &Value| value.as_array().unwrap().clone();
    let variable = |name: &str| {
        let variables = list(&cluster["spec"]["topology"]["variables"]);
        variables
            .iter()
            .find(|variable| variable["name"] == name)
            .unwrap()["value"]
            .clone()
    };
    let patches = (list(&class["spec"]["patches"]).into_iter())
        .flat_map(|patch| list(&patch["definitions"]))
        .filter(|definition| definition["selector"]["kind"] == kind)
        .flat_map(|definition| list(&definition["jsonPatches"]));
    let mut copy = class_templates(kind, "proxmox").remove(0);
    for patch in patches {
        let from = &patch["valueFrom"];
        let value = match (from["variable"].as_str(), from["template"].as_str()) {
            (Some(name), _) => variable(name),
            (_, Some(template)) => {
                let host = variable("controlPlaneHost");
                let text = template.replace("{{ .controlPlaneHost }}", host.as_str().unwrap());
                assert!(!text.contains("{{"), "{text}");
                documents(&text).remove(0)
            }
            (None, None) => patch["value"].clone(),
        };
        assert_eq!(patch["op"], "add");
        let (parent, field) = patch["path"].as_str().unwrap().rsplit_once('/').unwrap();
        copy.pointer_mut(parent).expect("the parent exists")[field] = value;
    }
    copy["metadata"] = json!({"name": "patched"});
    MANAGEMENT.apply(&copy)["spec"]["template"]["spec"].take()
}

/// The kubeconfig that kube-vip is given before and after kubeadm, on a machine that is a folder.
fn kube_vip_kubeconfigs(config: &Value, is_first: bool) -> [Value; 2] {
    let machine = Folder::new();
    let file = &config["files"][0];
    let manifest = machine.write(
        &file["path"].as_str().unwrap()[1..],
        file["content"].as_str().unwrap(),
    );
    if is_first {
        machine.write("run/kubeadm/kubeadm.yaml", "");
    }
    ["preKubeadmCommands", "postKubeadmCommands"].map(|stage| {
        let command = config[stage][0].as_str().unwrap();
        let command = command
            .replace(" /run/", " run/")
            .replace(" /etc/kubernetes/manifests/", " etc/kubernetes/manifests/");
        let shell = Command::new("sh")
            .args(["-c", &command])
            .current_dir(machine.path())
            .status();
        assert!(shell.unwrap().success());
        let pod = &documents(&std::fs::read_to_string(&manifest).unwrap())[0]["spec"];
        assert_eq!(
            pod["containers"][0]["env"][0],
            json!({"name": "address", "value": "198.51.100.10"})
        );
        assert_eq!(
            pod["containers"][0]["volumeMounts"][0]["mountPath"],
            "/etc/kubernetes/admin.conf"
        );
        pod["volumes"][0]["hostPath"]["path"].clone()
    })
}

#[test]
fn a_short_tenant_gets_its_addresses_kube_vip_and_two_sizes_from_the_class() {
    // No servers are started for a tenant whose infrastructure is held.
    MANAGEMENT.hold(
        "proxmox/cluster01",
        Hold::Infrastructure("not needed".into()),
    );
    let rest = MANAGEMENT.provider_block() + TENANT;
    let workspace = calling(Cli::Terraform, "proxmox-kubeadm", ARGUMENTS, &rest);
    workspace.apply();

    let cluster = patched("ProxmoxClusterTemplate");
    assert_eq!(
        cluster["controlPlaneEndpoint"],
        json!({"host": "198.51.100.10", "port": 6443})
    );
    assert_eq!(
        cluster["ipv4Config"]["addresses"],
        json!(["198.51.100.11-198.51.100.19"])
    );
    assert_eq!(cluster["ipv4Config"]["gateway"], "198.51.100.1");

    let config = &patched("KubeadmControlPlaneTemplate")["kubeadmConfigSpec"];
    assert_eq!(
        config["joinConfiguration"]["nodeRegistration"]["kubeletExtraArgs"][0]["name"],
        "provider-id"
    );
    assert_eq!(
        config["users"][0]["sshAuthorizedKeys"],
        json!(["ssh-ed25519 AAAA ops: laptop"])
    );
    // The commands are for the machines' GNU sed.
    if cfg!(target_os = "linux") {
        let (admin, super_admin) = (
            "/etc/kubernetes/admin.conf",
            "/etc/kubernetes/super-admin.conf",
        );
        assert_eq!(kube_vip_kubeconfigs(config, true), [super_admin, admin]);
        assert_eq!(kube_vip_kubeconfigs(config, false), [admin, admin]);
    }

    let machines = class_templates("ProxmoxMachineTemplate", "proxmox");
    let cores: Vec<_> = machines
        .iter()
        .map(|machine| &machine["spec"]["template"]["spec"]["numCores"])
        .collect();
    assert_eq!(cores, [2, 8]);
    workspace.assert_empty_plan();
    workspace.destroy();
}

#[test]
fn one_apply_takes_a_bare_cluster_to_the_class() {
    let cluster = Management::on(published::bare_cluster(), Version::V1beta2);
    let mirror = published::providers();
    let charts = Charts::new().with_addon("cert_manager");
    let cluster_api =
        json!({"mirror": mirror.path(), "cert_manager": charts.source("cert_manager")});
    let credentials = r#"proxmox_api = { url = "https://pve.invalid", token = "t", secret = "s" }"#;
    let arguments = format!("{ARGUMENTS}cluster_api = {cluster_api}\n{credentials}");
    let workspace = calling(
        Cli::Terraform,
        "proxmox-kubeadm",
        &arguments,
        &cluster.provider_block(),
    );
    workspace.apply().assert_says("3 added");
    assert_eq!(cluster.names("Provider", "", "").len(), 5);
    assert_eq!(
        cluster.names("ClusterClass", "proxmox", ""),
        ["proxmox-kubeadm"]
    );
    let substitutions = &workspace.attributes("kaas_capi_providers.this")["substitutions"];
    assert_eq!(substitutions["PROXMOX_URL"], "https://pve.invalid");
    workspace.assert_empty_plan();
}
