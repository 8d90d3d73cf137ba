//! From arguments to the engine's values, and from its outcome to state.

use std::collections::BTreeMap;

use capi::{
    api::{KubernetesVersion, bundle::Bundle, forecast::Limit},
    lifecycle::{Drift, LastRefresh, Owner, Prior, Refreshed, Role, Spec, Written},
};
use manifest::{DnsSubdomain, Id, Object, Ownership, Token, drift::ObjectDrift, redact::Redactor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::messages;
use crate::{
    resources::{
        arguments::{Adoption, Placement},
        report,
    },
    terraform::{Attributes, Diagnostic, Dynamic, Plan},
};

/// Shorter values, such as counts, would be masked all over a diagnosis.
const SHORTEST_SECRET: usize = 6;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// `namespace/name`. A cluster's is what `tenant` takes in `kaas_cni_release` and `kaas_kubeconfig`.
    #[schemars(extend("x-stable" = true))]
    pub id: Id,
    /// UID of the Cluster or ClusterClass.
    #[schemars(extend("x-stable" = true))]
    pub uid: Option<String>,
    /// UID of the management cluster's `kube-system` namespace, which tells it from any other. Null if the identity may not read that.
    #[schemars(extend("x-stable" = true))]
    pub cluster_uid: Option<String>,
    /// The live name of each template in `manifests` by its written name, or by `Kind/name` where two kinds share that.
    pub templates: BTreeMap<String, String>,
    /// What the last refresh found to differ from what was written, as `object: field path`. The next apply mends it.
    pub drift: Vec<String>,
    /// Ties the Cluster or ClusterClass to this state. A state with an older token neither writes nor deletes.
    #[schemars(extend("x-stable" = true))]
    pub owner_token: String,
    /// Whether the create failed part-way. The next apply resumes it.
    pub unfinished: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Protection {
    /// Make every plan fail that would destroy or replace the cluster, from the end of its create on. To lift it, apply `false` first.
    #[serde(default)]
    pub deletion_protection: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Budget {
    /// Fail a plan that would replace or remove more machines than this, or whose count cannot be known. For a class it is the sum over all its clusters.
    max_replaced_machines: Option<Limit>,
}

/// No limit while it is unknown: the apply plans again.
pub fn limit(arguments: &Attributes) -> Result<Limit, Diagnostic> {
    let budget = arguments.known::<Budget>()?;
    Ok(budget
        .and_then(|budget| budget.max_replaced_machines)
        .unwrap_or_default())
}

impl Status {
    pub fn new(owner: &Owner, written: &Written, unfinished: bool) -> Self {
        Self {
            id: owner.id.clone(),
            uid: written.root.as_ref().map(|root| root.uid().to_owned()),
            cluster_uid: written.cluster_uid.clone(),
            templates: written.templates.clone(),
            drift: Vec::new(),
            owner_token: written.token.iter().map(Token::to_string).collect(),
            unfinished,
        }
    }

    pub fn owner(&self, role: Role) -> Owner {
        let id = self.id.clone();
        Owner { role, id }
    }

    /// The only place that reads `drift`.
    pub fn prior(&self, role: Role, arguments: &Attributes) -> Result<Prior, Diagnostic> {
        let owner = self.owner(role);
        let lost = [
            Drift::Object(ObjectDrift::Missing(owner.root())),
            Drift::Terminating,
        ];
        let lost = lost.map(|drift| messages::drift(&owner, &drift));
        Ok(Prior {
            ownership: Ownership::Owned(Token::parse(&self.owner_token).unwrap_or_default()),
            uid: self.uid.clone(),
            cluster_uid: self.cluster_uid.clone(),
            unfinished: self.unfinished,
            protected: arguments.get::<Protection>()?.deletion_protection,
            documents: None,
            last_refresh: match self.drift.as_slice() {
                [] => LastRefresh::InSync,
                [only] if lost.contains(only) => LastRefresh::Lost,
                _ => LastRefresh::Drifted,
            },
        })
    }

    pub fn refresh(&mut self, owner: &Owner, found: &Refreshed) {
        self.cluster_uid = found.cluster_uid.clone().or(self.cluster_uid.take());
        let drift = found
            .drift
            .iter()
            .map(|drift| messages::drift(owner, drift));
        self.drift = report::drift_attribute(drift.collect());
        if let Some(root) = &found.root {
            self.uid = Some(root.uid().to_owned());
        }
    }
}

/// Refines the plan for a root that stays, and returns whether its documents are written again.
pub fn plan_update(plan: &mut Plan, prior: &Prior, has_same_documents: bool) -> bool {
    let needs_repair = prior.last_refresh != LastRefresh::InSync || prior.unfinished;
    if !plan.is_change() && !needs_repair {
        return false;
    }
    plan.update();
    plan.set("drift", [""; 0]);
    plan.set("unfinished", false);
    if prior.is_lost() {
        plan.after_apply("id");
        plan.after_apply("uid");
    }
    if has_same_documents && !needs_repair {
        plan.keep("templates");
    }
    needs_repair || !has_same_documents
}

/// `None` while the name or the namespace is unknown.
pub fn owner(role: Role, arguments: &Attributes) -> Result<Option<Owner>, Diagnostic> {
    #[derive(Deserialize, JsonSchema)]
    struct Named {
        name: DnsSubdomain,
    }
    let parts = arguments.known::<Placement>()?.zip(arguments.known()?);
    Ok(parts.map(|(placement, Named { name })| Owner {
        role,
        id: Id::new(&placement.namespace, &name),
    }))
}

pub fn manifests(arguments: &Attributes) -> Option<Value> {
    #[derive(Deserialize, JsonSchema)]
    struct Documents {
        manifests: Option<Dynamic>,
    }
    Some(arguments.get::<Documents>().ok()?.manifests?.0)
}

/// The arguments that an import's id gives.
pub fn imported(id: &str) -> Result<Attributes, Diagnostic> {
    let id: Id = id.parse().map_err(|error| messages::invalid_id(&error))?;
    Ok(Attributes::empty()
        .with("name", id.name)
        .with("namespace", id.namespace))
}

/// The spec for these documents, which waits for nothing. An option that is unknown is off.
pub fn spec(
    arguments: &Attributes,
    owner: &Owner,
    documents: Vec<Object>,
) -> Result<Spec, Diagnostic> {
    let bundle = Bundle::new(owner.role.kind(), &owner.id, documents);
    let bundle = bundle.map_err(|error| messages::in_manifests(&error))?;
    let adoption: Adoption = arguments.known()?.unwrap_or_default();
    let protection: Protection = arguments.known()?.unwrap_or_default();
    Ok(Spec {
        is_from_class: arguments.is_null("manifests"),
        protected: protection.deletion_protection,
        create_namespace: adoption.create_namespace,
        take_ownership: adoption.take_ownership,
        limit: limit(arguments)?,
        ..Spec::new(owner.clone(), bundle)
    })
}

/// Any value that was filled into the documents may be secret, unless it shows in a name anyway.
pub fn add_secrets(
    redactor: &mut Redactor,
    arguments: &Attributes,
    bundle: &Bundle,
) -> Result<(), Diagnostic> {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Inputs {
        substitutions: Option<Dynamic>,
        variables: Option<Dynamic>,
        worker_variables: Option<Dynamic>,
        control_plane_variables: Option<Dynamic>,
    }
    redactor.add_secrets(bundle.objects());
    let is_public = |text: &str| {
        let names = |object: &Object| object.name().contains(text) || object.namespace() == text;
        bundle.objects().any(names) || text.parse::<KubernetesVersion>().is_ok()
    };
    let mut values = vec![serde_json::json!(arguments.known::<Inputs>()?)];
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) if text.len() >= SHORTEST_SECRET && !is_public(&text) => {
                redactor.add(&text);
            }
            Value::Array(items) => values.extend(items),
            Value::Object(map) => values.extend(map.into_values()),
            _ => {}
        }
    }
    Ok(())
}
