//! `kaas_cni_release` and `helm_release`, with the same chart and otherwise their defaults.

use std::path::Path;

use lab::{Cluster, Node, chart};
use serde_json::json;

use crate::{
    Options,
    meter::{APPLY, Meter, Network, PLAN, Subject},
    table::Table,
};

const NODES: usize = 3;

const CONFIG_MAPS: &str = "{{ range $index := until (int .Values.count) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: map-{{ $index }}
data:
  setting: {{ if eq $index 0 }}{{ $.Values.first }}{{ else }}constant{{ end }}
{{ end }}
";

pub fn resource(subject: Subject, chart: &Path, more: &str) -> String {
    let kind = if subject == Subject::Kaas {
        "kaas_cni_release"
    } else {
        "helm_release"
    };
    format!(
        r#"resource "{kind}" "it" {{
          name      = "cilium"
          namespace = "kube-system"
          chart     = {}
          {more}
        }}"#,
        json!(chart)
    )
}

pub fn cilium(options: &Options, networks: &[Network], old: &Path, new: &Path) {
    compare(options, networks, |table, subject, network| {
        let cluster = Cluster::with_nodes(NODES);
        let meter = Meter::new(options, subject, &cluster);
        meter.set_network(network);
        for (work, chart, command, expected) in [
            ("Install Cilium 1.17.5", old, APPLY, "1 added"),
            ("Plan with no change", old, PLAN, "No changes"),
            ("Upgrade to 1.17.6", new, APPLY, "1 changed"),
        ] {
            meter.configure(&resource(subject, chart, ""));
            table.add(work, network, subject, meter.measure(command, expected));
        }
    });
}

pub fn config_maps(options: &Options) {
    compare(options, &options.networks(), |table, subject, network| {
        install_and_change(options, table, subject, network, 200);
    });
}

pub fn growth(options: &Options) {
    let (mut table, network) = (Table::default(), options.last_network());
    for _ in 0..options.runs {
        for count in [200, 2000] {
            install_and_change(options, &mut table, Subject::Kaas, network, count);
        }
    }
    table.print();
}

/// The two take turns, so that a machine which slows down for a while slows both.
fn compare(options: &Options, networks: &[Network], run: impl Fn(&mut Table, Subject, Network)) {
    let mut table = Table::default();
    for &network in networks {
        for turn in 0..options.runs.max(options.runs_of(Subject::Helm)) {
            let subjects = options.subjects(Subject::Helm);
            for subject in subjects.filter(|&subject| turn < options.runs_of(subject)) {
                run(&mut table, subject, network);
            }
        }
    }
    table.print_against(Subject::Helm);
}

fn install_and_change(
    options: &Options,
    table: &mut Table,
    subject: Subject,
    network: Network,
    count: usize,
) {
    let cluster = Cluster::with_nodes(0);
    for number in 0..NODES {
        cluster.add_node(&Node::new(&format!("node-{number}")).networked());
    }
    let chart = chart::write("maps", "1.0.0", &[("templates/maps.yaml", CONFIG_MAPS)]);
    let meter = Meter::new(options, subject, &cluster);
    meter.set_network(network);
    for (work, first, expected) in [
        (format!("Install {count} ConfigMaps"), "old", "1 added"),
        (format!("Change one of {count}"), "new", "1 changed"),
    ] {
        let values = json!({"count": count, "first": first});
        let values = format!("values = [jsonencode({values})]");
        meter.configure(&resource(subject, chart.path(), &values));
        table.add(&work, network, subject, meter.measure(APPLY, expected));
        let live = cluster.object("ConfigMap", "kube-system/map-0");
        assert_eq!(live["data"]["setting"], first);
    }
}
