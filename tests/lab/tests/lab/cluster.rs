//! Clusters, workspaces and their cleanup.

use std::{path::Path, process::Command};

use lab::{Cli, Client, Cluster, Helm, Image, Node, Repository, Run, Workspace, chart, eventually};
use serde_json::{Value, json};

fn pod(name: &str, image: &str, restart: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {
            "nodeName": "node-1", "restartPolicy": restart,
            "containers": [{"name": "main", "image": image}],
        },
    })
}

fn waits_with(pod: &Value, reason: &str) -> bool {
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
}

#[test]
fn pods_and_nodes_follow_the_cni() {
    let cluster = Cluster::with_nodes(2);
    cluster.create(&pod("web", "web", "Always"));
    cluster.wait("Pod", "kube-system/web", |pod| {
        waits_with(pod, "ContainerCreating")
    });

    let repository = Repository::start();
    repository.publish(chart::cni());
    cluster.set_image("agent", Image::NeverPulls);
    let helm = Helm::v4().on(cluster.kubeconfig());
    helm.run(&[
        "install",
        "cni",
        "cni",
        "--repo",
        &repository.url(),
        "-n",
        "kube-system",
    ]);
    cluster.wait_for_condition("Deployment", "kube-system/cni-operator", "Available");
    eventually("the failed pull is an event", || {
        let events = cluster.list("Event", "kube-system", "");
        events.into_iter().find(|event| event["reason"] == "Failed")
    });
    let node = cluster.object("Node", "node-1");
    assert_eq!(node["status"]["conditions"][0]["status"], "False");
    assert_eq!(
        node["spec"]["taints"][0]["key"],
        "node.kubernetes.io/not-ready"
    );

    cluster.set_image("agent", Image::Works);
    cluster.wait("Node", "node-1", |node| node["spec"]["taints"].is_null());
    cluster.wait_for_condition("Pod", "kube-system/web", "Ready");

    cluster.set_image("broken", Image::Crashes);
    cluster.create(&pod("good", "hook", "Never"));
    cluster.create(&pod("bad", "broken", "Never"));
    cluster.create(&pod("loop", "broken", "Always"));
    cluster.wait("Pod", "kube-system/good", |pod| {
        pod["status"]["phase"] == "Succeeded"
    });
    cluster.wait("Pod", "kube-system/bad", |pod| {
        pod["status"]["phase"] == "Failed"
    });
    cluster.wait("Pod", "kube-system/loop", |pod| {
        waits_with(pod, "CrashLoopBackOff")
    });

    let agents_ready = |count: u8| {
        cluster.wait("DaemonSet", "kube-system/cni", |set| {
            set["status"]["numberReady"] == count
        })
    };
    cluster.add_node(&Node::new("cloud").uninitialized());
    agents_ready(3);
    cluster.disconnect_node("node-2");
    agents_ready(2);
    cluster.reset_node("node-2");
    agents_ready(3);

    Helm::v3()
        .on(cluster.kubeconfig())
        .run(&["uninstall", "cni", "-n", "kube-system"]);
    eventually("the agents are gone", || {
        cluster
            .list("Pod", "", "k8s-app=cni")
            .is_empty()
            .then_some(())
    });
}

#[test]
fn issued_credentials_have_only_their_own_rights() {
    let cluster = Cluster::api_only();
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]);
    let token = cluster.issue_token("reader", &rules);
    let reader = Client::new(&cluster.kubeconfig_for(&json!({"token": token})));
    let code = |path| reader.request("GET", path, &Value::Null).0;
    eventually("the role applies", || {
        (code("/api/v1/nodes") == 200).then_some(())
    });
    assert_eq!(code("/api/v1/secrets"), 403);
}

#[test]
fn both_clis_apply_in_a_workspace() {
    for cli in Cli::BOTH {
        let workspace = Workspace::new(cli, "unused");
        workspace.write(
            r#"terraform {
                 required_providers {}
               }
               resource "terraform_data" "one" { input = "a" }"#,
        );
        workspace.apply().assert_says("1 added");
        workspace.assert_empty_plan();
        assert_eq!(
            workspace.attributes("terraform_data.one")["input"]["value"],
            "a"
        );
        assert_eq!(
            workspace.plan_json()["resource_changes"][0]["change"]["actions"][0],
            "no-op"
        );
        workspace.destroy();
        assert_eq!(workspace.instance("terraform_data.one"), None);
    }
}

#[test]
#[ignore = "the child process of the next test"]
fn hold_a_folder_and_a_process() {
    if std::env::var_os("LAB_HOLD").is_some() {
        let folder = lab::Folder::new();
        let run = Run::start(Command::new("/bin/sh").args(["-c", "echo $$; exec sleep 600"]));
        let id = eventually("it starts", || run.printed().trim().parse::<u32>().ok());
        println!("holding\t{}\t{id}\t", folder.path().display());
        run.wait();
    }
}

#[test]
fn nothing_outlives_a_killed_test_process() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["hold_a_folder", "--ignored", "--nocapture"])
        .env("LAB_HOLD", "1");
    let child = Run::start(&mut command);
    let held: Vec<String> = eventually("the child holds both", || {
        Some(
            child
                .printed()
                .split_once("holding\t")?
                .1
                .split('\t')
                .map(String::from)
                .collect(),
        )
    });
    let is_running = || {
        let state = Run::start(Command::new("ps").args(["-o", "stat=", "-p", &held[1]])).wait();
        state.succeeded() && !state.says("Z")
    };
    assert!(Path::new(&held[0]).exists() && is_running());
    child.kill();
    eventually("both are gone", || {
        (!Path::new(&held[0]).exists() && !is_running()).then_some(())
    });
}
