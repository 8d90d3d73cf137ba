//! The attributes of `kaas_cluster_class`.

use std::collections::BTreeMap;

use capi::api::bundle::Bundle;
use manifest::{DnsSubdomain, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    resources::{
        arguments::Placement,
        fleet::{Holding, Owner, Role, Wanted, converge::Written, in_manifests},
        manifests,
    },
    terraform::{Attributes, Diagnostic, Dynamic, Secret},
};

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Name of the ClusterClass, in place of the one in `manifests`.
    #[schemars(extend("x-replace" = true))]
    pub name: DnsSubdomain<63>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Documents {
    /// One ClusterClass, its templates and any other objects that it needs, as a list of YAML or JSON texts and of objects. All go into `namespace`.
    pub manifests: Dynamic,
    /// Values for `${VAR}` and `${VAR:=default}` in `manifests`. Unless this is null, a variable without a value is an error, and `$${VAR}` stands for a shell's own.
    pub substitutions: Option<BTreeMap<String, Secret>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Waiting {
    /// Wait until an edit has rolled through every cluster of the class. Clusters that were paused or unavailable, or that need a new variable, are skipped with a warning.
    #[serde(default = "yes")]
    pub wait_for_rollout: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// `namespace/name`.
    #[schemars(extend("x-stable" = true))]
    pub id: Id,
    /// UID of the ClusterClass.
    #[schemars(extend("x-stable" = true))]
    pub uid: Option<String>,
    /// The live name of each template by its written name, or by `Kind/name` where two kinds share that.
    pub templates: BTreeMap<String, String>,
    /// What the last refresh found to differ from what was written, as `object: field path`. The next apply mends it.
    pub drift: Vec<String>,
    /// Ties the ClusterClass to this state. A state with an older token neither writes nor deletes.
    #[schemars(extend("x-stable" = true))]
    pub owner_token: String,
    /// Whether the create failed part-way. The next apply resumes it.
    pub unfinished: bool,
}

impl Status {
    pub(super) fn new(id: &Id, written: Written, unfinished: bool) -> Self {
        Self {
            id: id.clone(),
            uid: written.root.map(|root| root.uid().to_owned()),
            templates: written.templates,
            drift: Vec::new(),
            owner_token: written.token,
            unfinished,
        }
    }

    pub(super) fn owner(&self) -> Owner {
        Owner {
            role: Role::Class,
            id: self.id.clone(),
        }
    }

    pub(super) fn holding(&self) -> Holding<'_> {
        Holding {
            token: &self.owner_token,
            uid: self.uid.as_deref().unwrap_or_default(),
        }
    }
}

/// `None` while the name or the namespace is unknown.
pub fn owner(arguments: &Attributes) -> Result<Option<Owner>, Diagnostic> {
    let parts = arguments
        .known::<Placement>()?
        .zip(arguments.known::<Name>()?);
    Ok(parts.map(|(placement, Name { name })| Owner {
        role: Role::Class,
        id: Id::new(&placement.namespace, &name),
    }))
}

/// `None` while the documents are unknown, and after an import.
pub fn wanted(arguments: &Attributes, id: &Id) -> Result<Option<Wanted>, Diagnostic> {
    if arguments.is_null("manifests") {
        return Ok(None);
    }
    let Some(Documents {
        manifests,
        substitutions,
    }) = arguments.known()?
    else {
        return Ok(None);
    };
    let documents = manifests::parse(&manifests, substitutions.as_ref())?;
    let bundle =
        Bundle::new(Role::Class.kind(), id, documents).map_err(|error| in_manifests(&error))?;
    Ok(Some(Wanted {
        digest: bundle.digest(),
        bundle,
        protected: false,
        inputs: vec![serde_json::json!(substitutions)],
    }))
}
