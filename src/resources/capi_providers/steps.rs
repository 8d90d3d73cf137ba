//! Which providers are installed and removed, in which order. A preview shows these steps, and an apply runs them. No I/O.

use std::collections::BTreeMap;

use manifest::Ownership;

use super::{
    rules::{
        checks::{self, Observed},
        name::{Name, Role},
        package::{self, Package},
    },
    schema::{Behaviour, Installed},
    state::Held,
};

/// The write of one provider.
pub struct Install<'a> {
    pub package: &'a Package,
    pub ownership: Ownership,
    pub take_ownership: bool,
    /// The revision that this state has last written.
    pub applied: Option<u32>,
    /// Whether its old pods go first.
    pub must_stop: bool,
}

/// By namespace. The namespaces are filled side by side, each with one provider after the other.
pub type Stage<'a> = BTreeMap<&'a str, Vec<Install<'a>>>;

/// The core comes first, with the inventory's CRD. Then come all others.
pub fn installs<'a>(
    packages: &'a [Package],
    held: &Held,
    observed: &Observed,
    behaviour: &Behaviour,
) -> [Stage<'a>; 2] {
    let (mut core, mut others) = (Stage::new(), Stage::new());
    // The providers that are in place when the second stage begins.
    let mut homes: BTreeMap<_, _> = (held.providers.iter())
        .map(|(name, one)| (name, &one.namespace))
        .collect();
    homes.extend(package::core(packages).map(|core| (&core.name, &core.namespace)));
    for package in packages {
        let (name, is_core) = (&package.name, package.name.role == Role::Core);
        let own = held.providers.get(name);
        let token = own.and_then(Installed::token);
        let is_imported = own.is_some() && token.is_none();
        // `clusterctl upgrade apply` makes the provider's objects anew, and may add some.
        let follows_clusterctl = own.is_some_and(|own| own.version != package.version.to_string())
            && (observed.entry(name)).is_some_and(|entry| entry.version == package.version);
        // What the providers of one namespace share passes to whichever comes first.
        let has_sibling = !is_core
            && (homes.iter()).any(|(other, home)| *other != name && **home == package.namespace);
        let stage = if is_core { &mut core } else { &mut others };
        stage.entry(&package.namespace).or_default().push(Install {
            package,
            take_ownership: behaviour.take_ownership
                || is_imported
                || follows_clusterctl
                || has_sibling,
            applied: own.filter(|_| token.is_some()).map(|own| own.revision),
            ownership: token.map_or(Ownership::New, Ownership::Owned),
            must_stop: checks::must_stop(package, observed),
        });
    }
    [core, others]
}

/// What becomes of the providers that a state holds and that are no longer wanted.
pub struct Removal {
    /// In order, with the core last.
    pub uninstalled: Vec<Name>,
    /// Those that are only forgotten: all with `keep_on_destroy`, and any that was imported and never written.
    pub left: Vec<Name>,
}

impl Removal {
    pub fn new(wanted: &[Package], held: &Held, behaviour: &Behaviour) -> Self {
        let names = held.providers.keys().rev().cloned();
        let (uninstalled, left) = names
            .filter(|name| wanted.iter().all(|package| package.name != *name))
            .partition(|name| !behaviour.keep_on_destroy && held.providers[name].token().is_some());
        Self { uninstalled, left }
    }

    /// The provider that goes last. In a destroy that is the core, which every Cluster needs.
    pub fn last(&self) -> &[Name] {
        self.uninstalled.last().map_or(&[], std::slice::from_ref)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::rules::package::tests::files, *};

    /// From words such as `addon-a@home`.
    fn packages(words: &str) -> Vec<Package> {
        let one = |word: &str| {
            let (label, namespace) = word.split_once('@').unwrap();
            let files = [files(label, "v1.13.0", "v1beta2", "")];
            Package {
                namespace: namespace.into(),
                ..package::build(&files, &[].into(), &[].into())
                    .unwrap()
                    .0
                    .remove(0)
            }
        };
        words.split_whitespace().map(one).collect()
    }

    fn held(written: &str, imported: &str) -> Held {
        let mut held = Held::default();
        for (words, token) in [(written, Some("1-a")), (imported, None)] {
            for package in packages(words) {
                let installed = Installed {
                    version: package.version.to_string(),
                    namespace: package.namespace,
                    revision: 1,
                    owner_token: token.map(str::to_owned),
                };
                held.providers.insert(package.name, installed);
            }
        }
        held
    }

    #[test]
    fn the_core_comes_first_and_only_an_import_or_a_sibling_takes_objects() {
        let apart = "addon-a@a cluster-api@core addon-b@b";
        let together = "cluster-api@core addon-a@a addon-b@a";
        for (wanted, written, imported, expected) in [
            (apart, "", "", "cluster-api; a & b"),
            (apart, apart, "", "cluster-api; a & b"),
            (apart, "", "cluster-api@core", "cluster-api takes; a & b"),
            (together, "", "", "cluster-api; a, b"),
            (together, "addon-a@a", "", "cluster-api; a, b takes"),
            (
                "cluster-api@core addon-a@core",
                "",
                "",
                "cluster-api; a takes",
            ),
        ] {
            let (packages, held) = (packages(wanted), held(written, imported));
            let one = |install: &Install| {
                let takes = if install.take_ownership { " takes" } else { "" };
                format!("{}{takes}", install.package.name.short)
            };
            let queue = |queue: &Vec<Install>| queue.iter().map(one).collect::<Vec<_>>().join(", ");
            let stages = installs(
                &packages,
                &held,
                &Observed::default(),
                &Behaviour::default(),
            )
            .map(|stage| stage.values().map(queue).collect::<Vec<_>>().join(" & "));
            assert_eq!(stages.join("; "), expected, "{written} | {imported}");
        }
    }

    #[test]
    fn the_core_goes_last_and_what_was_only_imported_or_is_kept_stays() {
        let held = held("cluster-api@core bootstrap-b@b", "addon-a@a");
        for (wanted, keep_on_destroy, expected) in [
            ("", false, ["b cluster-api", "a", "cluster-api"]),
            ("", true, ["", "a b cluster-api", ""]),
            ("cluster-api@core addon-a@a", false, ["b", "", "b"]),
        ] {
            let behaviour = Behaviour {
                keep_on_destroy,
                ..Behaviour::default()
            };
            let removal = Removal::new(&packages(wanted), &held, &behaviour);
            let found = [&removal.uninstalled, &removal.left, removal.last()].map(|names| {
                names
                    .iter()
                    .map(|name| &*name.short)
                    .collect::<Vec<_>>()
                    .join(" ")
            });
            assert_eq!(found, expected);
        }
    }
}
