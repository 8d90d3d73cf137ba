//! `kaas_tenant_cluster` and `kubernetes_manifest`, planning the same Clusters of one class.

use lab::{Hold, Management, Version, documents, tools};
use serde_json::Value;

use crate::{
    Options,
    meter::{APPLY, Meter, Network, PLAN, Subject},
    table::Table,
};

const OURS: &str = r#"
  name                   = "tenant-${count.index}"
  namespace              = "kaas"
  class                  = "kubeadm"
  kubernetes_version     = "v1.33.1"
  control_plane_replicas = 3
  workers                = { cpu-node = { class = "default-worker", replicas = 2 } }
  variables              = { controlPlaneHost = "192.0.2.10", ipV4Addresses = ["192.0.2.11-192.0.2.19"] }
  wait_for               = "none"
"#;

/// It names `maxPods` since its apply fails when admission adds a default to the list.
const THEIRS: &str = r#"
  manifest = {
    apiVersion = "cluster.x-k8s.io/v1beta2"
    kind       = "Cluster"
    metadata   = { name = "tenant-${count.index}", namespace = "kaas" }
    spec = {
      topology = {
        classRef     = { name = "kubeadm" }
        version      = "v1.33.1"
        controlPlane = { replicas = 3 }
        workers      = { machineDeployments = [{ name = "cpu-node", class = "default-worker", replicas = 2 }] }
        variables = [
          { name = "controlPlaneHost", value = "192.0.2.10" },
          { name = "ipV4Addresses", value = ["192.0.2.11-192.0.2.19"] },
          { name = "maxPods", value = "110" },
        ]
      }
    }
  }
"#;

pub fn compare(options: &Options) {
    let (mut table, networks) = (Table::default(), options.networks());
    for subject in options.subjects(Subject::Kubernetes) {
        plan(options, &mut table, subject, &networks, options.tenants);
    }
    table.print_against(Subject::Kubernetes);
}

pub fn growth(options: &Options) {
    let (mut table, networks) = (Table::default(), [options.last_network()]);
    for count in [options.tenants.div_ceil(10), options.tenants] {
        plan(options, &mut table, Subject::Kaas, &networks, count);
    }
    table.print();
}

/// A plan changes nothing, so all runs share one cluster.
fn plan(
    options: &Options,
    table: &mut Table,
    subject: Subject,
    networks: &[Network],
    count: usize,
) {
    let management = with_class(count);
    let meter = Meter::new(options, subject, &management);
    meter.configure(&resource(subject, count));
    meter.measure(APPLY, &format!("{count} added"));
    for &network in networks {
        meter.set_network(network);
        for _ in 0..options.runs_of(subject) {
            let sample = meter.measure(PLAN, "No changes");
            table.add(&format!("Plan {count} tenants"), network, subject, sample);
        }
    }
}

/// The tenants `kaas/tenant-0` and so on, as the resource `fleet`.
pub fn resource(subject: Subject, count: usize) -> String {
    let (kind, arguments) = if subject == Subject::Kaas {
        ("kaas_tenant_cluster", OURS)
    } else {
        ("kubernetes_manifest", THEIRS)
    };
    format!("resource \"{kind}\" \"fleet\" {{\ncount = {count}{arguments}}}\n")
}

/// The quickstart's class and its templates.
pub fn class_documents() -> Vec<Value> {
    let read = |file| {
        let text = std::fs::read_to_string(tools::checkout("examples/quickstart").join(file));
        documents(&text.expect("read the quickstart"))
    };
    ["templates.yaml", "clusterclass.yaml"].map(read).concat()
}

/// A management cluster that is ready for so many tenants.
pub fn with_class(count: usize) -> Management {
    let management = Management::objects_only(Version::V1beta2);
    management.namespace("kaas");
    for mut document in class_documents() {
        document["metadata"]["namespace"] = "kaas".into();
        management.apply(&document);
    }
    management.wait("ClusterClass", "kaas/kubeadm", |class| {
        class["status"]["observedGeneration"] == class["metadata"]["generation"]
    });
    for index in 0..count {
        // Stand-in controllers at work would take the cores from what is measured.
        management.hold(&format!("kaas/tenant-{index}"), Hold::Everything);
    }
    management
}
