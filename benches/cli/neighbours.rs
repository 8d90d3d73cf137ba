//! What a plan reads as its namespace fills with other people's objects, and with other releases.

use lab::{Cluster, chart};
use serde_json::json;

use crate::{
    Options,
    meter::{APPLY, Meter, Network, PLAN, Subject},
    table::Table,
};

const CONFIG_MAPS: &str = "{{ range $index := until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ $index }}
data:
  setting: constant
{{ end }}
";

/// Requests and bytes are the same in every run, so there is one.
pub fn measure(options: &Options) {
    let (mut table, cluster) = (Table::default(), Cluster::api_only());
    let chart = chart::write("maps", "1.0.0", &[("templates/maps.yaml", CONFIG_MAPS)]);
    let install = |namespace: &str, releases: usize, count: usize| {
        let meter = Meter::new(options, Subject::Kaas, &cluster);
        meter.configure(&format!(
            r#"resource "kaas_cni_release" "it" {{
              count            = {releases}
              name             = "release-${{count.index}}"
              namespace        = "{namespace}"
              create_namespace = true
              chart            = {}
              values           = {{ count = {count} }}
              wait             = false
            }}"#,
            json!(chart.path())
        ));
        meter.measure(APPLY, &format!("{releases} added"));
        meter
    };
    let mut plan = |work: String, meter: &Meter| {
        let sample = meter.measure(PLAN, "No changes");
        table.add(&work, Network::default(), Subject::Kaas, sample);
    };
    // The first are read one by one, and the second with a list.
    for count in [12, 200] {
        let namespace = format!("maps-{count}");
        let meter = install(&namespace, 1, count);
        plan(format!("Plan {count} ConfigMaps"), &meter);
        add_neighbours(&cluster, &namespace);
        plan(format!("Plan {count} beside 20 MB of others"), &meter);
    }
    for releases in [5, 50] {
        let meter = install(&format!("releases-{releases}"), releases, 12);
        plan(format!("Plan {releases} releases of 12"), &meter);
    }
    table.print();
}

/// They have Helm's label, so that no selector keeps them out.
fn add_neighbours(cluster: &Cluster, namespace: &str) {
    let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
    for number in 0..40 {
        cluster.create(&json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": format!("other-{number}"), "labels": labels},
            "data": {"bulk": "x".repeat(500_000)},
        }));
    }
}
