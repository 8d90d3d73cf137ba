//! The providers' files and the arguments, made into what is installed.

use std::collections::{BTreeSet, HashSet};

use aws_lc_rs::digest::{Context, SHA256};
use manifest::Object;

use super::{
    components,
    images::{self, Overrides},
    metadata,
    name::{Name, Role},
    problem::Problem,
    variables::{self, Unset, Values},
    version::Version,
};

/// One version of a provider as it is published, with Unix line ends.
pub struct Files {
    pub name: Name,
    pub version: Version,
    pub metadata: String,
    pub components: String,
}

impl Files {
    /// States hold it, so how it is computed never changes.
    pub fn digest(&self) -> String {
        let mut context = Context::new(&SHA256);
        context.update(self.metadata.as_bytes());
        context.update(self.components.as_bytes());
        format!("sha256:{}", hex::encode(context.finish()))
    }
}

pub struct Package {
    pub name: Name,
    pub version: Version,
    pub contract: String,
    pub namespace: String,
    pub objects: Vec<Object>,
}

/// Keys of the arguments that changed nothing.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Unused {
    pub substitutions: Vec<String>,
    pub image_overrides: Vec<String>,
}

/// The packages in the order of `files`, or all that is wrong with any of them.
pub fn build(
    files: &[Files],
    values: &Values,
    overrides: &Overrides,
) -> Result<(Vec<Package>, Unused), Vec<Problem>> {
    let used: BTreeSet<&str> = (files.iter())
        .flat_map(|files| variables::used(&files.components).into_keys())
        .collect();
    let (given, idle): (Vec<_>, Vec<_>) = values
        .iter()
        .partition(|(key, _)| used.contains(key.as_str()));
    let broken = given
        .into_iter()
        .filter(|(_, value)| variables::has_line_break(value));
    let mut problems: Vec<_> = broken
        .map(|(key, _)| Problem::LineBreak {
            variable: key.clone(),
        })
        .collect();
    if !problems.is_empty() {
        return Err(problems);
    }

    let mut packages = Vec::new();
    for files in files {
        match package(files, values) {
            Ok(package) => packages.push(package),
            Err(problem) => problems.push(*problem),
        }
    }
    problems.extend(contracts(&packages));
    if !problems.is_empty() {
        return Err(problems);
    }

    let (mut matched, mut written) = (BTreeSet::new(), HashSet::new());
    for Package {
        name,
        namespace,
        objects,
        ..
    } in &mut packages
    {
        // Some projects put several providers in one namespace. What they share belongs to the first.
        objects.retain(|object| written.insert((namespace.clone(), object.key())));
        for object in objects {
            images::apply(object, name, overrides, &mut matched);
        }
    }
    let unmatched = overrides.keys().filter(|key| !matched.contains(*key));
    let unused = Unused {
        substitutions: idle.into_iter().map(|(key, _)| key.clone()).collect(),
        image_overrides: unmatched.cloned().collect(),
    };
    Ok((packages, unused))
}

fn package(files: &Files, values: &Values) -> Result<Package, Box<Problem>> {
    let (name, version) = (files.name.clone(), files.version.clone());
    let missing: Vec<String> = (variables::used(&files.components).into_iter())
        .filter(|(key, unset)| *unset == Unset::Missing && !values.contains_key(*key))
        .map(|(key, _)| key.to_owned())
        .collect();
    if !missing.is_empty() {
        return Err(Problem::MissingVariables(name, missing).into());
    }
    let contract = metadata::contract(&files.metadata, &version)
        .map_err(|error| Problem::Metadata(name.clone(), version.clone(), error))?;
    let text = variables::fill(&files.components, values)
        .map_err(|cause| Problem::Substitution(name.clone(), cause))?;
    let (namespace, objects) = components::objects(&text, &name, &version)
        .map_err(|error| Problem::Components(name.clone(), error))?;
    Ok(Package {
        name,
        version,
        contract,
        namespace,
        objects,
    })
}

pub fn core(packages: &[Package]) -> Option<&Package> {
    packages
        .iter()
        .find(|package| package.name.role == Role::Core)
}

fn contracts(packages: &[Package]) -> Vec<Problem> {
    let Some(core) = core(packages) else {
        return Vec::new();
    };
    let unfit =
        (packages.iter()).filter(|package| !metadata::accepts(&core.contract, &package.contract));
    let problem = |package: &Package| Problem::Contract {
        name: package.name.clone(),
        contract: package.contract.clone(),
        core: core.contract.clone(),
    };
    unfit.map(problem).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn files(label: &str, tag: &str, contract: &str, objects: &str) -> Files {
        let version: Version = tag.to_owned().try_into().unwrap();
        let (major, minor) = version.series;
        Files {
            name: Name::from_label(label),
            version,
            metadata: format!(
                "{{apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3, releaseSeries: [{{major: {major}, minor: {minor}, contract: {contract}}}]}}"
            ),
            components: format!(
                "{{apiVersion: v1, kind: Namespace, metadata: {{name: home}}}}\n---\n{objects}"
            ),
        }
    }

    fn problems(files: &[Files], values: &Values) -> Vec<Problem> {
        build(files, values, &Overrides::new())
            .err()
            .unwrap_or_default()
    }

    #[test]
    fn every_providers_missing_variables_are_named_at_once() {
        let all = [
            files(
                "cluster-api",
                "v1.13.0",
                "v1beta2",
                "# ${B} ${A} ${SET} ${D:=x}",
            ),
            files("ipam-x", "v0.1.0", "v1beta2", "# ${C}"),
        ];
        let values = Values::from([("SET".into(), String::new().into())]);
        assert_eq!(
            problems(&all, &values),
            [
                Problem::MissingVariables(Name::core(), vec!["A".into(), "B".into()]),
                Problem::MissingVariables(Name::from_label("ipam-x"), vec!["C".into()]),
            ]
        );
        let values = Values::from([("A".into(), "x\nkind: Secret".to_owned().into())]);
        assert_eq!(
            problems(&all, &values),
            [Problem::LineBreak {
                variable: "A".into()
            }]
        );
    }

    #[test]
    fn a_core_drives_its_own_contract_and_v1beta2_the_one_before() {
        for (core, other, fits) in [
            ("v1beta2", "v1beta2", true),
            ("v1beta2", "v1beta1", true),
            ("v1beta1", "v1beta2", false),
            ("v1beta2", "v1alpha4", false),
        ] {
            let all = [
                files("cluster-api", "v1.13.0", core, ""),
                files("ipam-x", "v0.1.0", other, ""),
            ];
            assert_eq!(
                problems(&all, &Values::new()).is_empty(),
                fits,
                "{core} {other}"
            );
        }
    }

    #[test]
    fn a_shared_namespace_is_written_once_and_idle_keys_are_found() {
        let all =
            ["bootstrap-k", "control-plane-k"].map(|label| files(label, "v1.0.0", "v1beta2", ""));
        let values = Values::from([("TYPO".into(), String::new().into())]);
        let overrides = Overrides::from([("ipam-x".into(), images::Override::default())]);
        let (packages, unused) = build(&all, &values, &overrides).unwrap();
        let kinds = |at: usize| {
            packages[at]
                .objects
                .iter()
                .map(Object::kind)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (kinds(0), kinds(1)),
            (vec!["Namespace", "Provider"], vec!["Provider"])
        );
        assert_eq!(unused.substitutions, ["TYPO"]);
        assert_eq!(unused.image_overrides, ["ipam-x"]);
    }
}
