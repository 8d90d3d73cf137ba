//! What a plan reads as its namespace fills with other people's objects, and with other releases.

use lab::{Cluster, chart};
use serde_json::{Value, json};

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
  labels: {{ toJson $.Values.labels }}
data:
  setting: constant
{{ end }}
";

/// Requests and bytes are the same in every run, so there is one.
pub fn measure(options: &Options) {
    let (mut table, cluster) = (Table::default(), Cluster::api_only());
    let chart = chart::write("maps", "1.0.0", &[("templates/maps.yaml", CONFIG_MAPS)]);
    let install = |namespace: &str, releases: usize, count: usize, labels: &Value| {
        let meter = Meter::new(options, Subject::Kaas, &cluster);
        meter.configure(&format!(
            r#"resource "kaas_cni_release" "it" {{
              count            = {releases}
              name             = "release-${{count.index}}"
              namespace        = "{namespace}"
              create_namespace = true
              chart            = {}
              values           = {{ count = {count}, labels = {labels} }}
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
    // A few are read one by one, and many with a list.
    let (none, usual) = (
        json!({}),
        json!({"app.kubernetes.io/instance": "release-0"}),
    );
    for (count, kind, labels) in [
        (12, "bare", &none),
        (200, "labelled", &usual),
        (200, "bare", &none),
    ] {
        let namespace = format!("{kind}-{count}");
        let meter = install(&namespace, 1, count, labels);
        plan(format!("Plan {count} {kind} ConfigMaps"), &meter);
        add_neighbours(&cluster, &namespace);
        plan(
            format!("Plan {count} {kind} beside 20 MB of others"),
            &meter,
        );
    }
    for releases in [5, 50] {
        let meter = install(&format!("releases-{releases}"), releases, 12, &none);
        plan(format!("Plan {releases} releases of 12"), &meter);
    }
    table.print();
}

/// They have Helm's label, so only a label of the chart's own keeps them out.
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
