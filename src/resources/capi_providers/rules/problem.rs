//! Why a set of providers cannot be installed as it is.

use super::{components, metadata, name::Name, version::Version};

#[derive(Debug, PartialEq, Eq)]
pub enum Problem {
    Metadata(Name, Version, metadata::Error),
    Components(Name, components::Error),
    Substitution(Name, String),
    MissingVariables(Name, Vec<String>),
    LineBreak {
        variable: String,
    },
    /// The provider keeps `contract`, which a core that keeps `core` cannot drive.
    Contract {
        name: Name,
        contract: String,
        core: String,
    },
    /// The same for a provider that is in the cluster and not in the arguments.
    ForeignContract {
        name: Name,
        core: String,
    },
    Downgrade {
        name: Name,
        from: Version,
        to: Version,
    },
    TooFar {
        name: Name,
        from: Version,
        to: Version,
    },
    /// Objects may still be stored in a version that the new CRD lacks.
    StoredVersion {
        name: Name,
        crd: String,
        version: String,
    },
    /// It runs in another namespace than its components name, so a second copy would start.
    Elsewhere {
        name: Name,
        namespace: String,
    },
    /// No record lists the objects of the version that runs, so those that the next one drops would stay.
    NotTakenOver {
        name: Name,
        running: Version,
    },
    /// There are ClusterClasses, and the provider would run with their feature gate off.
    TopologyOff(Name),
    /// It would be removed, and these Clusters need it.
    InUse {
        name: Name,
        clusters: Vec<String>,
    },
}
