//! Tenants with a Cilium release each, beside `kubernetes_manifest` and `helm_release` together.
//!
//! One API server stands for all tenants. Each has an address of its own in front of it, and a
//! namespace of its own in it. No pod runs there, so neither side waits.

use std::{fs, path::Path};

use flate2::read::GzDecoder;
use lab::{Cluster, Folder, Proxy, Repository, chart};
use serde_json::json;

use crate::{
    Options,
    meter::{APPLY, Meter, PLAN, Subject, connection},
    table::Table,
    tenants,
};

const VERSIONS: [&str; 2] = ["1.17.5", "1.17.6"];

pub fn compare(options: &Options, old: &Path, new: &Path) {
    let (mut table, repository) = (Table::default(), Repository::start());
    for archive in [old, new] {
        repository.publish(with_own_cluster_roles(archive).path().join("cilium"));
    }
    let mut downloads = Vec::new();
    for subject in options.subjects(Subject::BothPeers) {
        downloads.push(run(options, &mut table, subject, &repository).to_string());
    }
    table.print_against(Subject::BothPeers);
    let downloads = downloads.join(" / ");
    println!(
        "\nDownloads of the index or the chart in the first plan of the upgrade: {downloads}."
    );
}

/// Each run upgrades to the other version. Returns the downloads of the first plan to do so.
fn run(options: &Options, table: &mut Table, subject: Subject, repository: &Repository) -> usize {
    let (count, network) = (options.tenants, options.last_network());
    let (management, shared) = (tenants::with_class(count), Cluster::api_only());
    let mut meter = Meter::new(options, subject, &management);
    let first = Proxy::start(&shared);
    meter.tenants = (0..count).map(|_| first.twin(&shared)).collect();
    for (index, proxy) in meter.tenants.iter().enumerate() {
        management.create(&json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"namespace": "kaas", "name": format!("tenant-{index}-kubeconfig")},
            "stringData": {"value": proxy.kubeconfig_text()},
        }));
    }
    meter.set_network(network);
    let configure = |run: u8| {
        let version = VERSIONS[usize::from(run) % VERSIONS.len()];
        let releases = releases(subject, &meter.tenants, &repository.url(), version);
        meter.configure(&(tenants::resource(subject, count) + &releases));
    };
    let mut measure = |work: &str, command: &[&str], expected: &str| {
        let before = repository.requests().len();
        table.add(work, network, subject, meter.measure(command, expected));
        repository.requests().len() - before
    };
    configure(0);
    let work = format!("Create {count} tenants and releases");
    measure(&work, APPLY, &format!("{} added", 2 * count));
    let mut downloads = None;
    for run in 1..=options.runs_of(subject) {
        measure("Plan with no change", PLAN, "No changes");
        configure(run);
        let planned = measure("Plan an upgrade", &["plan"], &format!(" {count} to change"));
        downloads.get_or_insert(planned);
        measure("Apply the upgrade", APPLY, &format!(" {count} changed"));
    }
    downloads.unwrap_or_default()
}

fn releases(subject: Subject, tenants: &[Proxy], repository: &str, version: &str) -> String {
    let common = |index: &str| {
        format!(
            r#"name             = "cilium"
            namespace        = "tenant-{index}"
            create_namespace = true
            repository       = "{repository}"
            chart            = "cilium"
            version          = "{version}"
            values           = [jsonencode({{ tls = {{ secretsNamespace = {{ name = "secrets-{index}" }} }} }})]
            wait             = false"#
        )
    };
    if subject == Subject::Kaas {
        return format!(
            r#"resource "kaas_cni_release" "cilium" {{
              count      = {}
              tenant     = "kaas/tenant-${{count.index}}"
              depends_on = [kaas_tenant_cluster.fleet]
              {}
            }}"#,
            tenants.len(),
            common("${count.index}")
        );
    }
    // hashicorp/helm has one cluster to a provider block.
    let release = |(index, proxy): (usize, &Proxy)| {
        format!(
            r#"provider "helm" {{
              alias = "tenant_{index}"
              {}
            }}
            resource "helm_release" "tenant_{index}" {{
              provider   = helm.tenant_{index}
              depends_on = [kubernetes_manifest.fleet]
              {}
            }}"#,
            connection("helm", proxy),
            common(&index.to_string())
        )
    };
    let releases: Vec<String> = tenants.iter().enumerate().map(release).collect();
    releases.join("\n")
}

/// Cilium, unpacked. Its cluster roles and their bindings have fixed names, which here end in the namespace.
fn with_own_cluster_roles(archive: &Path) -> Folder {
    let folder = Folder::new();
    tar::Archive::new(GzDecoder::new(&chart::archive(archive)[..]))
        .unpack(folder.path())
        .expect("unpack Cilium");
    for (part, name) in [("agent", "cilium"), ("operator", "cilium-operator")] {
        for kind in ["clusterrole", "clusterrolebinding"] {
            let path = format!("cilium/templates/cilium-{part}/{kind}.yaml");
            let text = fs::read_to_string(folder.path().join(&path)).expect("read a template");
            let own = format!("  name: {name}-{{{{ .Release.Namespace }}}}\n");
            folder.write(&path, text.replace(&format!("  name: {name}\n"), &own));
        }
    }
    folder
}
