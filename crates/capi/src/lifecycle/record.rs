//! The labels and annotations that we leave on objects. They are a stored format: add, never change.

use std::collections::BTreeSet;

use manifest::{Id, OWNER_LABEL, Object, ObjectKey, ObjectRef, PART_OF, Token};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::api::{ApiVersion, cluster, hold};

pub const MANAGER: &str = "terraform-provider-kaas";
/// Apart from [`MANAGER`], so that what it patches is never taken for a field of the user's.
pub const RECORD_MANAGER: &str = "terraform-provider-kaas-record";

/// Holds the size of a group that its topology no longer gives, until someone scales it.
pub const SIZE_MANAGER: &str = "terraform-provider-kaas-size";

const UNFINISHED: &str = "terraform-provider-kaas/unfinished";
const CREATE: &str = "terraform-provider-kaas/create";
const APPLIED: &str = "terraform-provider-kaas/applied";
const INVENTORY: &str = "terraform-provider-kaas/inventory";
const AWAITED: &str = "terraform-provider-kaas/awaited";
const HOLDING: &str = "terraform-provider-kaas/holding";
const KEPT: &str = "terraform-provider-kaas/kept";
const PROTECTION: &str = "terraform-provider-kaas/deletion-protection";
/// The value of [`APPLIED`] from an apply's first write to its last. Server-side apply can replace
/// an annotation in the same write as the spec, but cannot remove one that a patch has set.
const PENDING: &str = "pending";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Class,
    Tenant,
}

impl Role {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Class => "ClusterClass",
            Self::Tenant => "Cluster",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub role: Role,
    pub id: Id,
}

impl Owner {
    pub fn of_root(root: &Object) -> Option<Self> {
        let mut roles = [Role::Class, Role::Tenant].into_iter();
        Some(Self {
            role: roles.find(|role| role.kind() == root.kind())?,
            id: cluster::id(root)?,
        })
    }

    /// A read falls back to whichever version is served.
    pub fn root(&self) -> ObjectRef {
        ObjectRef::new(
            ApiVersion::V1Beta2.as_str(),
            self.role.kind(),
            &self.id.namespace,
            &self.id.name,
        )
    }

    pub fn lease_name(&self) -> String {
        format!("kaas.{}.{}", self.role.kind().to_lowercase(), self.id.name)
    }

    pub fn mark(&self, object: &mut Object) {
        object.set_label(PART_OF, &self.id.name);
        object.set_annotation(PART_OF, &self.to_string());
    }

    /// Each cluster's copies of a class's templates inherit the marks, and are the cluster's own.
    pub fn owns(&self, part: &Object) -> bool {
        Self::of(part) == Some(&self.to_string())
            && part.label("topology.cluster.x-k8s.io/owned").is_none()
    }

    /// Whether this class holds the cluster back from an edit.
    pub fn holds(&self, cluster: &Object) -> bool {
        self.role == Role::Class && hold::holder(cluster).as_ref() == Some(&self.id)
    }

    /// Whose part an object is, if it is anyone's.
    pub fn of(part: &Object) -> Option<&str> {
        part.annotation(PART_OF)
    }
}

/// As in `ClusterClass kaas/kubeadm`.
impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.role.kind(), self.id)
    }
}

/// A part that was written and is not known to be gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub object: ObjectRef,
    /// For an imported template that kept its name: the name that its content would have given it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
}

/// The last create that wrote a root, until its state lets go of it for a retry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Create {
    /// The UID of the Lease that it held.
    pub lease: String,
    /// Of its documents.
    pub digest: String,
}

/// What the root says about the applies so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub token: Option<Token>,
    /// Its create has not finished.
    pub unfinished: bool,
    pub create: Option<Create>,
    /// The digest of the documents, once an apply of them has finished.
    pub applied: Option<String>,
    /// `None` until we first write the root.
    pub inventory: Option<Vec<Entry>>,
    /// The clusters that were healthy when the rollout in progress began.
    pub awaited: BTreeSet<String>,
    /// A class may be holding clusters. It says so before the first hold, and until the last has been lifted.
    pub holding: bool,
    /// What a class keeps only because clusters still use it.
    pub kept: BTreeSet<String>,
    pub protected: bool,
}

impl Record {
    pub fn on(root: &Object) -> Self {
        let set = |key| {
            root.annotation(key)
                .unwrap_or_default()
                .split(',')
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect()
        };
        Self {
            token: Token::on(root),
            unfinished: root.annotation(UNFINISHED) == Some("true"),
            create: root
                .annotation(CREATE)
                .and_then(|text| serde_json::from_str(text).ok()),
            applied: root
                .annotation(APPLIED)
                .filter(|digest| *digest != PENDING)
                .map(str::to_owned),
            inventory: root
                .annotation(INVENTORY)
                .and_then(|text| serde_json::from_str(text).ok()),
            awaited: set(AWAITED),
            holding: root.annotation(HOLDING) == Some("true"),
            kept: set(KEPT),
            protected: root.annotation(PROTECTION) == Some("true"),
        }
    }

    /// Whether no state tracks the root, given the UID of its Lease if there is one.
    ///
    /// A create that returns, even with an error, gives up its Lease and leaves a state. One that is killed does neither.
    pub fn is_abandoned(&self, lease: Option<&str>) -> bool {
        match &self.create {
            None => self.unfinished,
            // A retry that was killed before it wrote the root has left another Lease.
            Some(create) => lease.is_some_and(|lease| self.unfinished || lease == create.lease),
        }
    }

    /// The record of a root that any create may resume.
    #[must_use]
    pub fn reopened(self) -> Self {
        Self {
            unfinished: true,
            create: None,
            ..self
        }
    }

    pub fn entries(&self) -> &[Entry] {
        self.inventory.as_deref().unwrap_or_default()
    }

    pub fn entry(&self, part: &ObjectKey) -> Option<&Entry> {
        self.entries()
            .iter()
            .find(|entry| entry.object.key() == *part)
    }

    /// The name of the imported template that stands for the one with this hashed name.
    pub fn alias(&self, hashed: &ObjectKey) -> Option<String> {
        let is_it = |entry: &&Entry| {
            entry.object.kind == hashed.kind && entry.stands_for.as_ref() == Some(&hashed.name)
        };
        self.entries()
            .iter()
            .find(is_it)
            .map(|entry| entry.object.name.clone())
    }

    fn annotations(&self) -> [(&'static str, Option<String>); 8] {
        let flag = |is_set: bool| is_set.then(|| "true".to_owned());
        let set = |items: &BTreeSet<String>| {
            (!items.is_empty()).then(|| Vec::from_iter(items.clone()).join(","))
        };
        [
            (UNFINISHED, flag(self.unfinished)),
            (
                CREATE,
                self.create.as_ref().map(|create| json!(create).to_string()),
            ),
            (
                APPLIED,
                Some(self.applied.as_deref().unwrap_or(PENDING).to_owned()),
            ),
            (INVENTORY, Some(json!(self.entries()).to_string())),
            (AWAITED, set(&self.awaited)),
            (HOLDING, flag(self.holding)),
            (KEPT, set(&self.kept)),
            (PROTECTION, flag(self.protected)),
        ]
    }

    pub fn stamp(&self, root: &mut Object) {
        if let Some(token) = &self.token {
            root.set_label(OWNER_LABEL, &token.to_string());
        }
        for (key, value) in self.annotations() {
            match value {
                Some(value) => root.set_annotation(key, &value),
                None => drop(root.remove(&["metadata", "annotations", key])),
            }
        }
    }

    /// A merge patch that leaves this very root with this record.
    pub fn patch(&self, root: &Object) -> Value {
        let annotations: Map<_, _> = self
            .annotations()
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value.into()))
            .collect();
        let labels = json!({OWNER_LABEL: self.token.as_ref().map(Token::to_string)});
        json!({"metadata": {"uid": root.uid(), "labels": labels, "annotations": annotations}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_record_never_changes() {
        let stored = json!({"metadata": {
            "labels": {"terraform-provider-kaas/owner": "2-ab"},
            "annotations": {
                "terraform-provider-kaas/unfinished": "true",
                "terraform-provider-kaas/create": r#"{"digest":"0123456789","lease":"u"}"#,
                "terraform-provider-kaas/applied": "pending",
                "terraform-provider-kaas/inventory": r#"[{"apiVersion":"i.io/v1","kind":"T","name":"old","namespace":"ns","standsFor":"t-0123456789"}]"#,
                "terraform-provider-kaas/awaited": "ns/a,ns/b",
                "terraform-provider-kaas/holding": "true",
                "terraform-provider-kaas/kept": "variable motd",
                "terraform-provider-kaas/deletion-protection": "true",
            },
        }});
        let record = Record::on(&stored.clone().into());
        assert!(record.unfinished && record.protected && record.applied.is_none());
        assert_eq!(
            record
                .alias(&ObjectRef::new("i.io/v1", "T", "ns", "t-0123456789").key())
                .unwrap(),
            "old"
        );
        let mut root = Object::from(json!({}));
        record.stamp(&mut root);
        assert_eq!(*root.json(), stored);
    }

    #[test]
    fn a_clusters_copy_of_a_template_is_not_the_classs() {
        let owner = Owner {
            role: Role::Class,
            id: "ns/a".parse().unwrap(),
        };
        let mut template = Object::from(json!({}));
        owner.mark(&mut template);
        assert_eq!(Owner::of(&template), Some("ClusterClass ns/a"));
        assert!(
            owner.owns(&template)
                && !Owner {
                    role: Role::Tenant,
                    ..owner.clone()
                }
                .owns(&template)
        );
        template.set_label("topology.cluster.x-k8s.io/owned", "");
        assert!(!owner.owns(&template));
    }
}
