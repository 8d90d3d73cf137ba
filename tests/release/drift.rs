//! Changes made behind Terraform's back.

use lab::Cli;
use serde_json::json;

use crate::site::{Site, any_cni, path, plain_chart};

#[test]
fn drift_is_named_and_repaired_with_no_new_certificates() {
    let site = Site::alone(Cli::Tofu, 2);
    site.configure(&any_cni(), "");
    site.apply();
    site.configure(
        &any_cni(),
        r#"set = [{ name = "image.tag", value = "v2" }]"#,
    );
    site.apply();
    site.assert_empty_plan();
    let (certificates, config) = (site.certificates(), site.data("cilium-config"));

    site.cluster.delete("DaemonSet", "kube-system/cilium");
    site.cluster.patch(
        "ConfigMap",
        "kube-system/cilium-config",
        &json!({"data": {"routing-mode": "by-hand", "added": "x"}}),
    );
    let repair = site.apply();
    repair
        .assert_says("DaemonSet kube-system/cilium: missing")
        .assert_says("ConfigMap kube-system/cilium-config: data.routing-mode");
    repair
        .assert_never_says("by-hand")
        .assert_never_says("data.added");
    assert_eq!(
        site.data("cilium-config")["routing-mode"],
        config["routing-mode"]
    );
    assert_eq!(
        site.cluster.object("DaemonSet", "kube-system/cilium")["status"]["numberReady"],
        2
    );
    assert_eq!(
        (site.certificates(), site.records().len()),
        (certificates.clone(), 2)
    );

    site.helm(&["rollback", "cilium", "1"]);
    site.run(&["apply", "-refresh-only", "-auto-approve"])
        .assert_success();
    site.apply()
        .assert_says("revision 3 is deployed, but this state applied revision 2");
    let agents = site.cluster.object("DaemonSet", "kube-system/cilium");
    assert!(
        agents["spec"]["template"]["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap()
            .contains(":v2")
    );
    assert_eq!(site.certificates(), certificates);
    site.assert_empty_plan();
}

#[test]
fn an_autoscalers_count_is_not_drift_and_survives_an_upgrade() {
    let site = Site::new("autoscaled");
    site.configure_cni("");
    site.apply();
    let scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "autoscaled-operator"}, "spec": {"replicas": 1}});
    let url = "/apis/apps/v1/namespaces/autoscaled/deployments/autoscaled-operator/scale?fieldManager=kube-controller-manager";
    assert_eq!(site.cluster.request("PUT", url, &scale).0, 200);
    site.assert_empty_plan();
    site.configure_cni("values = { config = { mtu = 1400 } }");
    site.apply();
    assert_eq!(
        site.cluster.object("Deployment", &site.own("-operator"))["spec"]["replicas"],
        1
    );
}

#[test]
fn a_release_that_helm_uninstalled_is_installed_again() {
    let (site, chart) = (Site::new("uninstalled"), plain_chart());
    site.configure(path(&chart), "values = { maps = { m = {} } }");
    site.apply();
    site.helm(&["uninstall", "uninstalled", "--keep-history"]);
    site.apply().assert_says("1 added");
    assert!(site.has("ConfigMap", "m"));
    assert_eq!(site.history(), ["uninstalled", "deployed"]);
}

#[test]
fn a_plan_reads_none_of_its_neighbours() {
    let (mut site, chart) = (Site::new("neighbours"), plain_chart());
    let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
    site.cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other", "namespace": "neighbours", "labels": labels}}));
    let proxy = site.proxy();
    for (count, most_lists) in [(12, 0), (70, 1)] {
        site.configure(
            path(&chart),
            &format!(r#"values = {{ maps = {{ for n in range({count}) : "m${{n}}" => {{}} }} }}"#),
        );
        site.apply();
        proxy.clear();
        site.assert_empty_plan();
        let requests = proxy.requests();
        // The one list is of names, and shows that there is a neighbour.
        let lists: Vec<_> = requests
            .iter()
            .filter(|request| request.path.ends_with("/configmaps"))
            .collect();
        assert_eq!(lists.len(), most_lists, "{lists:#?}");
        assert!(lists.iter().all(|list| list.query.contains("limit=71")));
    }
}
