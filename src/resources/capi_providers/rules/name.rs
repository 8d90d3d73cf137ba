//! A provider's role and name, and where the well-known ones are published.

use std::fmt;

use manifest::{DnsLabel, DnsSubdomain, Id, NameError};

/// Each line holds a provider's label and its repository on GitHub.
const WELL_KNOWN: &str = include_str!("well_known.txt");

/// In the order in which clusterctl installs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Core,
    Bootstrap,
    ControlPlane,
    Infrastructure,
    Ipam,
    RuntimeExtension,
    Addon,
}

impl Role {
    pub const ALL: [Self; 7] = [
        Self::Core,
        Self::Bootstrap,
        Self::ControlPlane,
        Self::Infrastructure,
        Self::Ipam,
        Self::RuntimeExtension,
        Self::Addon,
    ];

    /// As labels and file names spell it, and as clusterctl's inventory does.
    fn spellings(self) -> (&'static str, &'static str) {
        match self {
            Self::Core => ("core", "CoreProvider"),
            Self::Bootstrap => ("bootstrap", "BootstrapProvider"),
            Self::ControlPlane => ("control-plane", "ControlPlaneProvider"),
            Self::Infrastructure => ("infrastructure", "InfrastructureProvider"),
            Self::Ipam => ("ipam", "IPAMProvider"),
            Self::RuntimeExtension => ("runtime-extension", "RuntimeExtensionProvider"),
            Self::Addon => ("addon", "AddonProvider"),
        }
    }

    pub fn argument(self) -> String {
        self.spellings().0.replace('-', "_")
    }

    pub fn inventory_type(self) -> &'static str {
        self.spellings().1
    }
}

/// It displays as clusterctl's label for the provider, such as `bootstrap-kubeadm`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub role: Role,
    pub short: String,
}

impl Name {
    pub fn new(role: Role, short: &str) -> Self {
        let short = short.to_owned();
        Self { role, short }
    }

    pub fn core() -> Self {
        Self::new(Role::Core, "cluster-api")
    }

    pub fn from_label(label: &str) -> Self {
        let named = Role::ALL[1..].iter().find_map(|role| {
            let short = label.strip_prefix(role.spellings().0)?.strip_prefix('-')?;
            Some(Self::new(*role, short))
        });
        named.unwrap_or_else(|| Self::new(Role::Core, label))
    }

    /// The release that holds the provider. It is not in the provider's own namespace, which
    /// only the files tell and which a new version may change.
    pub fn release(&self) -> Result<Id, NameError> {
        self.short.parse::<DnsLabel>()?;
        let name: DnsSubdomain<53> = format!("capi-{self}").parse()?;
        Ok(Id::new(&"kube-system".parse()?, &name))
    }

    /// The URL under which a well-known provider's versions lie.
    pub fn well_known_source(&self) -> Option<String> {
        let (_, repository) = well_known().find(|(name, _)| name == self)?;
        Some(format!("https://github.com/{repository}/releases/download"))
    }

    /// The well-known names of a role.
    pub fn well_known_in(role: Role) -> Vec<String> {
        let names = well_known().filter(|(name, _)| name.role == role);
        names.map(|(name, _)| name.short).collect()
    }

    pub fn components_file(&self) -> String {
        match (self.role, self.short.as_str()) {
            (Role::Infrastructure, "docker") => "infrastructure-components-development.yaml".into(),
            (Role::RuntimeExtension, "nutanix") => "runtime-extensions-components.yaml".into(),
            (role, _) => format!("{}-components.yaml", role.spellings().0),
        }
    }

    /// Whether it is released with the core, whose rule for upgrades it shares.
    pub fn is_in_tree(&self) -> bool {
        self.role == Role::Core
            || (matches!(self.role, Role::Bootstrap | Role::ControlPlane)
                && self.short == "kubeadm")
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.role != Role::Core {
            write!(f, "{}-", self.role.spellings().0)?;
        }
        f.write_str(&self.short)
    }
}

fn well_known() -> impl Iterator<Item = (Name, &'static str)> {
    let rows = WELL_KNOWN.lines().filter_map(|line| line.split_once(' '));
    rows.map(|(label, repository)| (Name::from_label(label), repository.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_well_known_name_gives_its_url_and_its_file() {
        for (label, repository, file) in [
            (
                "cluster-api",
                "kubernetes-sigs/cluster-api",
                "core-components.yaml",
            ),
            (
                "control-plane-kamaji",
                "clastix/cluster-api-control-plane-provider-kamaji",
                "control-plane-components.yaml",
            ),
            (
                "infrastructure-docker",
                "kubernetes-sigs/cluster-api",
                "infrastructure-components-development.yaml",
            ),
        ] {
            let name = Name::from_label(label);
            let url = format!("https://github.com/{repository}/releases/download");
            assert_eq!(name.well_known_source(), Some(url));
            assert_eq!(name.components_file(), file);
            assert_eq!(name.to_string(), label);
        }
        assert_eq!(
            Name::new(Role::Bootstrap, "kamaji").well_known_source(),
            None
        );
    }

    #[test]
    fn every_well_known_name_fits_a_release_and_a_path_does_not() {
        assert_eq!(well_known().count(), WELL_KNOWN.lines().count());
        for (name, _) in well_known() {
            assert!(name.release().is_ok(), "{name}");
        }
        for short in ["", "../x", "AWS", "a.b", &"x".repeat(40)] {
            assert!(Name::new(Role::Infrastructure, short).release().is_err());
        }
    }
}
