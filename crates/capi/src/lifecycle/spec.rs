//! What is asked of the engine: the configuration, and what a state remembers.

use std::{collections::BTreeMap, num::NonZeroUsize, time::Duration};

use manifest::{Object, Ownership, Token};

use super::record::Owner;
use crate::api::{bundle::Bundle, forecast::Limit, readiness::Goal};

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent arguments")]
pub struct Spec {
    pub owner: Owner,
    /// The documents as the user wrote them.
    pub bundle: Bundle,
    pub digest: String,
    /// Whether arguments describe the Cluster, and not manifests.
    pub is_from_class: bool,
    /// False in a plan that does not know all variables, labels and annotations yet.
    pub is_whole: bool,
    pub protected: bool,
    pub create_namespace: bool,
    pub take_ownership: bool,
    /// How far a new tenant must come. `None` also keeps an update or a class's edit from waiting.
    pub goal: Option<Goal>,
    /// Only a plan checks it. Terraform plans again right before it applies.
    pub limit: Limit,
    /// Of a class. Without any, an edit reaches all clusters at once.
    pub waves: Vec<Wave>,
}

/// Some clusters of a class, which take an edit together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wave {
    /// The labels that its clusters have. A cluster belongs to the first wave that selects it.
    pub selector: BTreeMap<String, String>,
    pub max_concurrent: Option<NonZeroUsize>,
    pub soak: Duration,
    /// For the rollout of each cluster.
    pub timeout: Duration,
}

/// All the rest, together.
impl Default for Wave {
    fn default() -> Self {
        Self {
            selector: BTreeMap::new(),
            max_concurrent: None,
            soak: Duration::ZERO,
            timeout: Duration::from_hours(1),
        }
    }
}

impl Spec {
    /// For these documents, with every option off.
    pub fn new(owner: Owner, bundle: Bundle) -> Self {
        Self {
            owner,
            digest: bundle.digest(),
            bundle,
            is_from_class: false,
            is_whole: true,
            protected: false,
            create_namespace: false,
            take_ownership: false,
            goal: None,
            limit: Limit::default(),
            waves: Vec::new(),
        }
    }
}

/// What goes into state.
pub struct Written {
    pub token: Option<Token>,
    pub cluster_uid: Option<String>,
    pub templates: BTreeMap<String, String>,
    /// `None` if the create stopped before it.
    pub root: Option<Object>,
}

/// What a state remembers of its root.
#[derive(Clone, Debug)]
pub struct Prior {
    pub ownership: Ownership,
    pub uid: Option<String>,
    /// Of the management cluster, if some identity was allowed to read it.
    pub cluster_uid: Option<String>,
    pub unfinished: bool,
    pub protected: bool,
    pub last_refresh: LastRefresh,
    /// The documents that it last applied. Only an update needs them.
    pub documents: Option<Bundle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastRefresh {
    InSync,
    Drifted,
    /// The root was gone or going, so an update has to create it again.
    Lost,
}

impl Prior {
    /// The token outlives `clusterctl move`, which changes the UID. The UID serves until an import has stamped one.
    pub fn holds(&self, root: &Object) -> bool {
        match Token::on(root) {
            Some(live) => !self.ownership.is_superseded_by(Some(&live)),
            None => self.uid.as_deref() == Some(root.uid()),
        }
    }

    /// Whether the management cluster is another than the state's. One that has the root with our
    /// very token has taken its place, by `clusterctl move` or a restore.
    pub fn is_elsewhere(&self, cluster_uid: Option<&str>, root: Option<&Object>) -> bool {
        let uids = self.cluster_uid.as_deref().zip(cluster_uid);
        let token = root.and_then(Token::on).map(Ownership::Owned);
        uids.is_some_and(|(ours, live)| ours != live) && token.as_ref() != Some(&self.ownership)
    }

    pub fn is_lost(&self) -> bool {
        self.last_refresh == LastRefresh::Lost
    }
}

/// Which of Terraform's commands is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Plan,
    Apply,
}

/// A create, or with `prior` an update.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'a Spec,
    pub prior: Option<&'a Prior>,
    pub phase: Phase,
}
