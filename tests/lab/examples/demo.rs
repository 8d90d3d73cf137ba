//! `make demo`: applies `examples/quickstart` to a bare cluster with the installed provider, shows the
//! tenant's nodes turning Ready, and destroys it all again.

use std::{collections::BTreeMap, time::Duration};

use lab::{Cli, Cluster, Helm, Management, Run, Version, Workspace, chart, published};

const TENANT: &str = "kaas/cluster01";

fn main() {
    let chart = chart::cilium().unwrap_or_else(chart::cni);
    assert!(
        std::path::Path::new(&chart).exists(),
        "CHART: {chart} does not exist"
    );
    println!(
        "Real:      the provider, OpenTofu, Helm, and each cluster's etcd, API server and controllers."
    );
    println!(
        "Simulated: cert-manager, Cluster API's components and controllers, the machines and their kubelets. No container runs."
    );
    println!("Chart:     {chart}");
    if chart::cilium().is_none() {
        println!(
            "           This one only has Cilium's shape. For the real one: make demo CHART=<archive>"
        );
    }

    heading("Starting a cluster with no Cluster API");
    let management = Management::on(published::bare_cluster(), Version::V1beta2);
    println!("{}", management.url());
    let workspace = Workspace::with_installed_provider(Cli::Tofu);
    let _sources = published::quickstart(&workspace, &management.kubeconfig());
    workspace.env("TF_VAR_chart", &chart);

    heading("tofu apply");
    let mut shown = BTreeMap::new();
    follow(workspace.spawn_apply(), || {
        if let Some(tenant) = management.started_tenant(TENANT) {
            show_node_changes(&tenant, &mut shown);
        }
    });

    heading("helm list --namespace kube-system (in the tenant)");
    let helm = Helm::v4().on(management.tenant(TENANT).kubeconfig());
    print!(
        "{}",
        helm.run(&["list", "--namespace", "kube-system"]).stdout
    );

    heading("tofu plan");
    show_progress(&workspace.assert_empty_plan().stdout);

    heading("tofu destroy");
    follow(workspace.spawn(&["destroy", "-auto-approve"]), || ());
    drop(management);
    println!("\nAll servers have stopped.");
}

fn heading(text: &str) {
    println!("\n==> {text}");
}

/// Shows a command's progress until it ends, and calls `meanwhile` as it goes.
fn follow(run: Run, mut meanwhile: impl FnMut()) {
    let mut shown = 0;
    loop {
        let is_running = run.is_running();
        meanwhile();
        let printed = run.printed();
        let complete = printed.rfind('\n').map_or(0, |end| end + 1);
        show_progress(printed.get(shown..complete).unwrap_or_default());
        shown = complete;
        if !is_running {
            break;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    run.wait().assert_success();
}

/// Leaves out the body of the plan, which repeats every manifest.
fn show_progress(text: &str) {
    let starts = [
        "kaas_",
        "Plan:",
        "Warning:",
        "No changes",
        "Apply complete",
        "Destroy complete",
    ];
    for line in text.lines() {
        if starts.iter().any(|start| line.starts_with(start)) && !line.contains("Refreshing state")
        {
            println!("{line}");
        }
    }
}

fn show_node_changes(tenant: &Cluster, shown: &mut BTreeMap<String, bool>) {
    for node in tenant.list("Node", "", "") {
        let name = node["metadata"]["name"].as_str().unwrap_or_default();
        let is_ready = node["status"]["conditions"][0]["status"] == "True";
        if shown.insert(name.to_owned(), is_ready) != Some(is_ready) {
            println!(
                "    node {name:<40} {}",
                if is_ready {
                    "Ready"
                } else {
                    "NotReady (no CNI)"
                }
            );
        }
    }
}
