//! Why a call failed: in the engine, or on the way to it.

use manifest::Id;

use crate::{
    resources::clusters::{TenantError, Unusable},
    terraform::Diagnostic,
};

pub enum Fault {
    Engine(release::Error),
    /// An argument is at fault.
    Argument(Diagnostic),
    /// A file that the connection names does not exist, but this apply may write it.
    AbsentFile(Diagnostic),
    UnknownConnection,
    NoSuchTenant(Id),
    /// The management cluster at this URL lacks the tenant, but is not the state's.
    WrongManagement(String),
    NoKubeconfig(Id),
    UnusableKubeconfig(TenantError),
    /// The connection leads to another cluster at another address than the state's.
    WrongCluster {
        expected: String,
        found: String,
    },
    /// The plan does what these rules of `review.forbid` forbid.
    Forbidden(std::collections::BTreeSet<String>),
    /// The preset needs an address of the API server, and none that is known will do.
    NoAddressForNodes {
        server: String,
    },
    NothingToImport {
        server: String,
    },
}

impl Fault {
    /// Whether there is no way to the cluster yet, although this apply may make one.
    pub fn is_early(&self) -> bool {
        matches!(self, Self::AbsentFile(_) | Self::NoKubeconfig(_))
    }

    pub fn of_cluster(&self) -> Option<&apiserver::Error> {
        match self {
            Self::Engine(release::Error::Cluster(error)) => Some(error),
            _ => None,
        }
    }
}

impl From<release::Error> for Fault {
    fn from(error: release::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<apiserver::Error> for Fault {
    fn from(error: apiserver::Error) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Diagnostic> for Fault {
    fn from(error: Diagnostic) -> Self {
        Self::Argument(error)
    }
}

impl From<Unusable> for Fault {
    fn from(unusable: Unusable) -> Self {
        match unusable {
            Unusable::Absent(error) => Self::AbsentFile(error),
            Unusable::Invalid(error) => Self::Argument(error),
        }
    }
}

impl From<TenantError> for Fault {
    fn from(error: TenantError) -> Self {
        match error {
            TenantError::Api(error) => error.into(),
            TenantError::Kubeconfig { .. } => Self::UnusableKubeconfig(error),
        }
    }
}
