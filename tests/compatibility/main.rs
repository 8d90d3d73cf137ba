//! What each release stored, in state and in the cluster, still works with this build.
//!
//! `tests/fixtures/released/<version>` holds a configuration, and the state and objects that the
//! release made of it. They are never edited. For a new release, copy the configuration to a folder
//! of its version and run this test with `--ignored`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lab::{Cli, Management, Version, Workspace};
use serde_json::{Value, json};

const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-kaas");
const NAMESPACE: &str = "kaas";
/// Stands for the UID of whichever cluster the objects are in.
const CLUSTER_UID: &str = "CLUSTER-UID";
const OURS: &str = "terraform-provider-kaas/part-of,!topology.cluster.x-k8s.io/owned";
/// In an order in which they can be created.
const STORED: [(&str, &str); 8] = [
    ("Secret", "owner=helm"),
    ("ConfigMap", "app.kubernetes.io/managed-by=Helm"),
    ("DevClusterTemplate", OURS),
    ("DevMachineTemplate", OURS),
    ("KubeadmConfigTemplate", OURS),
    ("KubeadmControlPlaneTemplate", OURS),
    ("ClusterClass", OURS),
    ("Cluster.cluster.x-k8s.io", "terraform-provider-kaas/owner"),
];

fn released() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released")
}

fn state_file(cli: Cli) -> String {
    format!("{}.tfstate", cli.program().file_name().unwrap().display())
}

fn workspace(cli: Cli, folder: &Path, kubeconfig: PathBuf) -> Workspace {
    let workspace = Workspace::new(cli, PROVIDER);
    for file in [
        "clusterclass.yaml",
        "templates.yaml",
        "chart/Chart.yaml",
        "chart/templates/all.yaml",
    ] {
        workspace.file(file, fs::read(folder.join(file)).unwrap());
    }
    workspace.write(&fs::read_to_string(folder.join("main.tf")).unwrap());
    workspace.env("KUBE_CONFIG_PATH", kubeconfig);
    workspace
}

fn cluster_uid(management: &Management) -> String {
    management.object("Namespace", "kube-system")["metadata"]["uid"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn restore(management: &Management, object: &Value) {
    let created = management.create(object);
    let kind = format!(
        "{}/{}",
        created["apiVersion"].as_str().unwrap(),
        created["kind"].as_str().unwrap()
    );
    let id = format!(
        "{NAMESPACE}/{}",
        created["metadata"]["name"].as_str().unwrap()
    );
    management.patch(
        &kind,
        &id,
        &json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}}),
    );
    if created["kind"] == "ClusterClass" {
        management.wait(&kind, &id, |class| {
            class["status"]["observedGeneration"] == class["metadata"]["generation"]
        });
    }
}

#[test]
fn what_each_release_stored_plans_empty_is_repaired_and_is_destroyed() {
    let folders: Vec<PathBuf> = fs::read_dir(released())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!folders.is_empty());
    let management = Management::objects_only(Version::V1beta2);
    management.namespace(NAMESPACE);
    for (folder, cli) in folders
        .iter()
        .flat_map(|folder| Cli::BOTH.map(|cli| (folder, cli)))
    {
        let read = |file: &str| fs::read_to_string(folder.join(file)).unwrap();
        let objects: Vec<Value> = serde_json::from_str(&read("objects.json")).unwrap();
        for object in &objects {
            restore(&management, object);
        }
        let workspace = workspace(cli, folder, management.kubeconfig());
        workspace.file(
            "terraform.tfstate",
            read(&state_file(cli)).replace(CLUSTER_UID, &cluster_uid(&management)),
        );
        workspace.assert_empty_plan().assert_never_says("Warning");

        // The same record and the same template names must come of the same configuration.
        let settings = || management.object("ConfigMap", "kaas/settings")["data"].clone();
        let templates = || management.names("DevMachineTemplate", NAMESPACE, OURS);
        let before = (settings(), templates());
        management.delete("ConfigMap", "kaas/settings");
        management.delete(
            "DevMachineTemplate",
            &format!("{NAMESPACE}/{}", before.1[0]),
        );
        workspace.apply();
        assert_eq!((settings(), templates()), before);

        workspace.destroy();
        for (kind, labels) in STORED {
            assert_eq!(management.names(kind, NAMESPACE, labels), [""; 0], "{kind}");
        }
    }
}

#[test]
#[ignore = "writes the fixtures of a new release"]
fn record_this_release() {
    let folder = released().join(env!("CARGO_PKG_VERSION"));
    assert!(
        !folder.join("objects.json").exists(),
        "this version has been recorded"
    );
    let management = Management::objects_only(Version::V1beta2);
    let save_state = |cli: Cli, workspace: &Workspace| {
        let state =
            format!("{:#}\n", workspace.state()).replace(&cluster_uid(&management), CLUSTER_UID);
        fs::write(folder.join(state_file(cli)), state).unwrap();
    };
    let terraform = workspace(Cli::Terraform, &folder, management.kubeconfig());
    terraform.apply();
    save_state(Cli::Terraform, &terraform);
    let tofu = workspace(Cli::Tofu, &folder, management.kubeconfig());
    tofu.file("terraform.tfstate", terraform.state().to_string());
    tofu.apply().assert_says("0 added, 0 changed");
    save_state(Cli::Tofu, &tofu);

    let mut objects = Vec::new();
    for (kind, labels) in STORED {
        let names = management.names(kind, NAMESPACE, labels);
        objects.extend(
            names
                .iter()
                .map(|name| management.object(kind, &format!("{NAMESPACE}/{name}"))),
        );
    }
    for object in &mut objects {
        object.as_object_mut().unwrap().remove("status");
        let kept = [
            "name",
            "namespace",
            "labels",
            "annotations",
            "managedFields",
        ];
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|field, _| kept.contains(&field.as_str()));
    }
    let lines: Vec<String> = objects.iter().map(Value::to_string).collect();
    fs::write(
        folder.join("objects.json"),
        format!("[\n{}\n]\n", lines.join(",\n")),
    )
    .unwrap();
}
