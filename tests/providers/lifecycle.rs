use lab::{Cli, Cluster, Image, Proxy, documents};
use serde_json::json;

use crate::site::{ADDRESS, CORE, CRD, METAL, Published, Site, inventory, manager, pods_ever};

const CREDENTIALS: &str = "
apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData:
  password: ${PASSWORD}
  note: only-in-the-file
";
const SETTINGS: &str = r#"substitutions = { CLUSTER_TOPOLOGY = "true", PASSWORD = "canary-1" }
    image_overrides = { infrastructure-metal = { repository = "mirror.invalid/capi" } }"#;

#[test]
fn providers_are_installed_mended_upgraded_and_removed_once_no_cluster_needs_them() {
    let cluster = Cluster::with_nodes(1);
    let proxy = Proxy::start(&cluster);
    let site = Site::new(Cli::Tofu, proxy.provider_block());
    let metal = Published {
        more: CREDENTIALS,
        ..METAL
    };
    site.configure(CORE, Some(metal), SETTINGS);
    let output = site.apply();
    output.assert_says("Deployment cluster-api/manager");
    output
        .assert_never_says("canary")
        .assert_never_says("only-in-the-file");
    assert!(!site.state().to_string().contains("only-in-the-file"));
    assert_eq!(
        inventory(&cluster),
        ["cluster-api v1.11.0", "infrastructure-metal v0.1.0"]
    );
    let pod = &manager(&cluster, METAL.label)["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        pod["image"],
        "mirror.invalid/capi/infrastructure-metal:v0.1.0"
    );
    assert_eq!(pod["args"][0], "--feature-gates=ClusterTopology=true");
    assert_eq!(
        cluster.object("Secret", "infrastructure-metal/credentials")["data"]["password"],
        "Y2FuYXJ5LTE="
    );
    assert_eq!(
        cluster.names(CRD, "", "clusterctl.cluster.x-k8s.io").len(),
        3
    );

    let saved = format!("\u{feff}{}", CORE.components().replace('\n', "\r\n"));
    site.file("cluster-api/v1.11.0/core-components.yaml", saved);
    proxy.clear();
    site.assert_empty_plan();
    assert_eq!(proxy.writes().len(), 0);

    cluster.delete("Secret", "infrastructure-metal/credentials");
    let pods = pods_ever(&cluster);
    site.apply()
        .assert_says("Secret infrastructure-metal/credentials: missing");
    assert!(
        cluster
            .get("Secret", "infrastructure-metal/credentials")
            .is_some()
    );
    assert_eq!(pods_ever(&cluster), pods);

    // An upgrade that never comes up can be taken back, although the inventory lists it.
    cluster.set_image("cluster-api:v1.12.0", Image::NeverPulls);
    site.configure(
        CORE.at("v1.12.0"),
        Some(metal),
        &format!("{SETTINGS}\ntimeouts = {{ update = \"8s\" }}"),
    );
    site.apply_fails()
        .assert_says("cluster-api: v1.11.0 -> v1.12.0");
    site.configure(CORE, Some(metal), SETTINGS);
    site.apply();
    assert_eq!(inventory(&cluster)[0], "cluster-api v1.11.0");

    let converting = Published {
        served: &["v1beta2", "v1"],
        ..METAL.at("v0.2.0")
    };
    site.configure(CORE.at("v1.13.0"), Some(converting), SETTINGS);
    proxy.clear();
    site.apply()
        .assert_says("with its webhooks down meanwhile")
        .assert_says("components use PASSWORD");
    let stops = proxy
        .writes()
        .into_iter()
        .filter(|write| write.query.contains("kaas-capi-providers"));
    assert_eq!(
        stops.map(|write| write.path).collect::<Vec<_>>(),
        ["/apis/apps/v1/namespaces/infrastructure-metal/deployments/manager"]
    );
    assert_eq!(manager(&cluster, METAL.label)["status"]["readyReplicas"], 1);
    assert!(
        cluster
            .get("Secret", "infrastructure-metal/credentials")
            .is_none()
    );
    site.assert_empty_plan();

    nothing_goes_while_a_cluster_needs_it(&site, &cluster);
}

fn nothing_goes_while_a_cluster_needs_it(site: &Site, cluster: &Cluster) {
    cluster.apply_yaml(
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: one}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: Rack
metadata: {name: one, labels: {cluster.x-k8s.io/cluster-name: one}}",
    );
    site.destroy_fails()
        .assert_says("cluster-api is needed by the Clusters default/one");
    site.configure(CORE.at("v1.13.0"), None, "");
    site.apply_fails()
        .assert_says("infrastructure-metal is needed by the Clusters default/one");
    assert_eq!(inventory(cluster).len(), 2);

    cluster.delete("Cluster", "one");
    site.apply()
        .assert_says("- Deployment infrastructure-metal/manager")
        .assert_says("Keeping CRDs of the provider infrastructure-metal");
    assert_eq!(inventory(cluster), ["cluster-api v1.13.0"]);
    assert!(
        cluster
            .get("infrastructure.cluster.x-k8s.io/v1/Rack", "one")
            .is_some()
    );
    let destroyed = site.destroy();
    destroyed
        .assert_says("Deletes: - CustomResourceDefinition clusters.cluster.x-k8s.io")
        .assert_says("- Deployment cluster-api/manager")
        .assert_never_says("Keeping CRDs")
        .assert_never_says("Left some objects");
    assert!(cluster.get(CRD, "clusters.cluster.x-k8s.io").is_none());
    assert_eq!(cluster.names("Deployment", "", ""), [""; 0]);
    assert_eq!(
        cluster.names("Secret", "kube-system", "owner=helm"),
        [""; 0]
    );
}

#[test]
fn what_clusterctl_installed_is_imported_or_taken_over_and_nothing_restarts() {
    let cluster = Cluster::with_nodes(1);
    let site = Site::new(Cli::Terraform, cluster.provider_block());
    // A first install brings the inventory, and the rest is then made anew as clusterctl makes it.
    site.configure(CORE, None, "");
    site.apply();
    let mut entry = cluster.object("Provider", "cluster-api/cluster-api");
    site.destroy();
    entry["metadata"] = json!({"name": "cluster-api", "namespace": "cluster-api", "labels": entry["metadata"]["labels"]});
    let components = CORE
        .components()
        .replace("${CLUSTER_TOPOLOGY:=false}", "false");
    for object in documents(&components).iter().skip(1).chain([&entry]) {
        cluster.create(object);
    }
    cluster.wait_for_condition("Deployment", "cluster-api/manager", "Available");
    let pods = pods_ever(&cluster);

    site.apply_fails()
        .assert_says("The provider cluster-api is already installed");
    assert!(site.instance(ADDRESS).is_none());
    site.import(ADDRESS, "cluster-api");
    assert_eq!(site.attributes(ADDRESS)["core"]["version"], "v1.11.0");
    site.apply().assert_never_says("Restart");
    site.assert_empty_plan();

    let other = Site::new(Cli::Tofu, cluster.provider_block());
    other.configure(CORE, Some(METAL), "take_ownership = true");
    other.apply();
    site.destroy()
        .assert_says("A later create has taken it over");
    other.assert_empty_plan();
    let mut now = pods_ever(&cluster);
    now.retain(|pod| pod.starts_with("cluster-api/"));
    assert_eq!(now, pods);
}
