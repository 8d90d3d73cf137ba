//! `kaas_tenant_cluster` and `kubernetes_manifest`, planning the same Clusters of one class.

use std::time::Duration;

use lab::{Hold, Management, Version, documents, tools};

use crate::{
    Options,
    meter::{APPLY, Meter, PLAN, Subject},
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
    let mut table = Table::default();
    let round_trips: Vec<Duration> = options.round_trips().collect();
    for subject in options.subjects(Subject::Kubernetes) {
        plan(options, &mut table, subject, &round_trips, 100);
    }
    table.print_against(Subject::Kubernetes);
}

pub fn growth(options: &Options) {
    let (mut table, round_trips) = (Table::default(), [options.last_round_trip()]);
    for count in [10, 100] {
        plan(options, &mut table, Subject::Kaas, &round_trips, count);
    }
    table.print();
}

/// A plan changes nothing, so all runs share one cluster.
fn plan(
    options: &Options,
    table: &mut Table,
    subject: Subject,
    round_trips: &[Duration],
    count: usize,
) {
    let management = with_class();
    for index in 0..count {
        // Stand-in controllers at work would take the cores from what is measured.
        management.hold(&format!("kaas/tenant-{index}"), Hold::Everything);
    }
    let (kind, arguments) = if subject == Subject::Kaas {
        ("kaas_tenant_cluster", OURS)
    } else {
        ("kubernetes_manifest", THEIRS)
    };
    let meter = Meter::new(options, subject, &management);
    meter.configure(&format!(
        "resource \"{kind}\" \"fleet\" {{\ncount = {count}{arguments}}}"
    ));
    meter.measure(APPLY, &format!("{count} added"));
    for &round_trip in round_trips {
        meter.proxy.set_round_trip(round_trip);
        for _ in 0..options.runs {
            let sample = meter.measure(PLAN, "No changes");
            table.add(
                &format!("Plan {count} tenants"),
                round_trip,
                subject,
                sample,
            );
        }
    }
}

fn with_class() -> Management {
    let management = Management::objects_only(Version::V1beta2);
    management.namespace("kaas");
    for file in ["templates.yaml", "clusterclass.yaml"] {
        let text = std::fs::read_to_string(tools::checkout("examples/quickstart").join(file));
        for mut document in documents(&text.expect("read the quickstart")) {
            document["metadata"]["namespace"] = "kaas".into();
            management.apply(&document);
        }
    }
    management.wait("ClusterClass", "kaas/kubeadm", |class| {
        class["status"]["observedGeneration"] == class["metadata"]["generation"]
    });
    management
}
