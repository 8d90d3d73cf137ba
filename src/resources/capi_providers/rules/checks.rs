//! Whether the packages can follow what a cluster has now.

use std::collections::BTreeSet;

use manifest::{Json, Object, Snapshot, health::is_crd};

use super::{
    components::client_configs,
    inventory::{self, Entry},
    metadata::accepts,
    name::Name,
    package::{self, Package},
    problem::Problem,
    version::{self, Step},
};

#[derive(Default)]
pub struct Observed {
    pub inventory: Vec<Entry>,
    /// Those of the packages' CRDs that exist.
    pub crds: Snapshot,
    /// The metadata of every provider's CRDs.
    pub labelled: Vec<Object>,
    pub has_classes: bool,
    pub has_cert_manager: bool,
    /// The providers whose listed version never came up, so that going back from it is safe.
    pub abandoned: BTreeSet<Name>,
    /// The providers that this state has installed.
    pub held: BTreeSet<Name>,
}

impl Observed {
    pub fn entry(&self, name: &Name) -> Option<&Entry> {
        self.inventory.iter().find(|entry| entry.name == *name)
    }
}

/// `leaving` are the providers that the same apply removes.
pub fn problems(packages: &[Package], leaving: &[Name], observed: &Observed) -> Vec<Problem> {
    let mut found = Vec::new();
    for package in packages {
        found.extend(succession(package, observed));
        found.extend(stored_versions(package, observed));
        if observed.has_classes && package.objects.iter().any(has_topology_off) {
            found.push(Problem::TopologyOff(package.name.clone()));
        }
    }
    if let Some(core) = package::core(packages) {
        let is_ours = |name: &Name| {
            leaving.contains(name) || packages.iter().any(|package| package.name == *name)
        };
        let others = observed
            .inventory
            .iter()
            .filter(|entry| !is_ours(&entry.name));
        let unfit = others.filter(|entry| !fits(&core.contract, &entry.name, observed));
        found.extend(unfit.map(|entry| Problem::ForeignContract {
            name: entry.name.clone(),
            core: core.contract.clone(),
        }));
    }
    found
}

fn succession(package: &Package, observed: &Observed) -> Option<Problem> {
    let entry = observed.entry(&package.name)?;
    let (name, from, to) = (
        package.name.clone(),
        entry.version.clone(),
        package.version.clone(),
    );
    if entry.namespace != package.namespace && !entry.is_released {
        let namespace = entry.namespace.clone();
        return Some(Problem::Elsewhere { name, namespace });
    }
    match version::step(&name, &from, &to) {
        Step::Allowed if from != to && !entry.is_released && !observed.held.contains(&name) => {
            Some(Problem::NotTakenOver {
                name,
                running: from,
            })
        }
        Step::Allowed => None,
        Step::Down if observed.abandoned.contains(&name) => None,
        Step::Down => Some(Problem::Downgrade { name, from, to }),
        Step::TooFar => Some(Problem::TooFar { name, from, to }),
    }
}

/// Each of the package's CRDs that exists, with the live one.
fn crds<'a>(
    package: &'a Package,
    observed: &'a Observed,
) -> impl Iterator<Item = (&'a Object, &'a Object)> {
    let wanted = package.objects.iter().filter(|object| is_crd(object));
    wanted.filter_map(|crd| Some((crd, observed.crds.get(&crd.reference())?)))
}

fn versions(crd: &Object) -> impl Iterator<Item = &str> {
    crd.items("/spec/versions")
        .iter()
        .map(|version| version.text("/name"))
}

fn stored_versions(package: &Package, observed: &Observed) -> Vec<Problem> {
    let mut found = Vec::new();
    for (crd, live) in crds(package, observed) {
        let stored = live
            .items("/status/storedVersions")
            .iter()
            .map(|version| version.text(""));
        let dropped = stored.filter(|stored| !versions(crd).any(|version| version == *stored));
        found.extend(dropped.map(|version| Problem::StoredVersion {
            name: package.name.clone(),
            crd: crd.name().to_owned(),
            version: version.to_owned(),
        }));
    }
    found
}

fn has_topology_off(object: &Object) -> bool {
    let containers = object.items("/spec/template/spec/containers").iter();
    let arguments = containers.flat_map(|container| container.items("/args"));
    let mut gates = arguments
        .filter_map(|argument| argument.text("").strip_prefix("--feature-gates="))
        .flat_map(|gates| gates.split(','));
    gates.any(|gate| gate == "ClusterTopology=false")
}

/// We have no metadata for another's provider, but its CRDs are labelled with the contracts that they keep.
fn fits(core: &str, name: &Name, observed: &Observed) -> bool {
    let label = name.to_string();
    let own =
        (observed.labelled.iter()).filter(|crd| crd.label(inventory::PROVIDER) == Some(&label));
    let contracts: Vec<&str> = own
        .filter_map(|crd| crd.at("/metadata/labels").as_object())
        .flat_map(|labels| labels.keys())
        .filter_map(|key| key.strip_prefix("cluster.x-k8s.io/"))
        .filter(|key| key.starts_with("v1"))
        .collect();
    contracts.is_empty() || contracts.iter().any(|contract| accepts(core, contract))
}

/// The providers that need cert-manager, if the cluster lacks it.
pub fn lacking_cert_manager<'a>(packages: &'a [Package], observed: &Observed) -> Vec<&'a Name> {
    let needs = |package: &&Package| {
        package
            .objects
            .iter()
            .any(|object| object.group() == "cert-manager.io")
    };
    let lacking = packages
        .iter()
        .filter(|_| !observed.has_cert_manager)
        .filter(needs);
    lacking.map(|package| &package.name).collect()
}

/// Whether the old pods must stop before the upgrade: they would be asked to convert to a version that they do not know.
pub fn must_stop(package: &Package, observed: &Observed) -> bool {
    crds(package, observed).any(|(crd, live)| {
        !client_configs(crd).is_empty()
            && versions(crd).any(|new| !versions(live).any(|old| old == new))
    })
}

#[cfg(test)]
mod tests {
    use super::{
        super::{objects, package::tests::files},
        *,
    };

    fn crd(versions: &str, stored: &str) -> String {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: cs.x}},
              spec: {{conversion: {{strategy: Webhook}}, versions: {versions}}}, status: {{storedVersions: {stored}}}}}"
        )
    }

    fn core(tag: &str, objects: &str) -> Vec<Package> {
        let files = [files("cluster-api", tag, "v1beta2", objects)];
        package::build(&files, &[].into(), &[].into()).unwrap().0
    }

    fn listing(label: &str, namespace: &str, tag: &str) -> Observed {
        let version = tag.to_owned().try_into().unwrap();
        let object = inventory::entry(&Name::from_label(label), namespace, &version);
        let inventory = Vec::from_iter(Entry::read(&object));
        Observed {
            inventory,
            ..Observed::default()
        }
    }

    #[test]
    fn a_version_is_judged_by_what_the_inventory_lists() {
        let found = |tag, observed: &Observed| problems(&core(tag, ""), &[], observed);
        let mut observed = listing("cluster-api", "home", "v1.11.0");
        assert!(matches!(
            found("v1.14.0", &observed)[..],
            [Problem::NotTakenOver { .. }]
        ));
        observed.held.insert(Name::core());
        assert_eq!(found("v1.14.0", &observed), []);
        assert!(matches!(
            found("v1.15.0", &observed)[..],
            [Problem::TooFar { .. }]
        ));
        assert!(matches!(
            found("v1.10.0", &observed)[..],
            [Problem::Downgrade { .. }]
        ));
        observed.abandoned.insert(Name::core());
        assert_eq!(found("v1.10.0", &observed), []);
        let elsewhere = listing("cluster-api", "other", "v1.11.0");
        assert!(matches!(
            found("v1.11.0", &elsewhere)[..],
            [Problem::Elsewhere { .. }]
        ));
    }

    #[test]
    fn a_stored_version_cannot_be_dropped_and_a_new_one_stops_the_old_pods() {
        let (a, ab, b) = ("[{name: a}]", "[{name: a}, {name: b}]", "[{name: b}]");
        for (live, stored, wanted, is_refused, stops) in [
            (a, "[a]", a, false, false),
            (a, "[a]", ab, false, true),
            (ab, "[a, b]", b, true, false),
            (ab, "[b]", b, false, false),
        ] {
            let crds = objects(&crd(live, stored)).into_iter().collect();
            let observed = Observed {
                crds,
                ..Observed::default()
            };
            let packages = core("v1.13.0", &crd(wanted, "[]"));
            assert_eq!(
                !problems(&packages, &[], &observed).is_empty(),
                is_refused,
                "{live} {wanted}"
            );
            assert_eq!(must_stop(&packages[0], &observed), stops, "{live} {wanted}");
        }
    }

    #[test]
    fn anothers_provider_is_judged_by_its_crds_labels() {
        let name = Name::from_label("infrastructure-old");
        for (contract, leaving, is_refused) in [
            ("v1beta1", vec![], false),
            ("v1alpha4", vec![], true),
            ("v1alpha4", vec![name], false),
        ] {
            let mut observed = listing("infrastructure-old", "old", "v0.1.0");
            observed.labelled = objects(&format!(
                "metadata: {{labels: {{cluster.x-k8s.io/provider: infrastructure-old, cluster.x-k8s.io/{contract}: v1}}}}"
            ));
            assert_eq!(
                !problems(&core("v1.13.0", ""), &leaving, &observed).is_empty(),
                is_refused
            );
        }
    }

    #[test]
    fn classes_keep_their_feature_gate_on() {
        for (gate, has_classes, is_refused) in [
            (false, true, true),
            (true, true, false),
            (false, false, false),
        ] {
            let manager = format!(
                "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: m}}, spec: {{template: {{spec: {{containers:
                  [{{args: ['--feature-gates=A=true,ClusterTopology={gate}']}}]}}}}}}}}"
            );
            let observed = Observed {
                has_classes,
                ..Observed::default()
            };
            assert_eq!(
                !problems(&core("v1.13.0", &manager), &[], &observed).is_empty(),
                is_refused
            );
        }
    }
}
