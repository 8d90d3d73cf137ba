//! A Cluster or ClusterClass with the documents that come with it, and the live names of its templates.
//!
//! Cluster API refuses most edits to a template and ignores the rest, so a template is named after
//! its content: an edit makes a new object, and the references to it move.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use manifest::{Id, Json, Object, ObjectKey, Snapshot};
use serde_json::{Value, json};

use super::{ApiVersion, CLUSTER_NAME, GROUP, refs, title};

/// Kinds that are templates even while nothing names them. Another `…Template` may be named by a
/// bare string, which cannot be found and rewritten.
const TEMPLATES: [&str; 5] = [
    "ClusterTemplate",
    "ControlPlaneTemplate",
    "MachineTemplate",
    "MachinePoolTemplate",
    "ConfigTemplate",
];
/// With a dash and the hash, a live name still fits in a label.
const STEM: usize = 52;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("there must be exactly one {kind} of the group {GROUP}, and there are {found}")]
    Roots { kind: &'static str, found: usize },
    #[error("{0} has an apiVersion other than {GROUP}/v1beta2 or {GROUP}/v1beta1")]
    Version(String),
    #[error("{0} appears twice; all documents go into one namespace")]
    Twice(String),
    #[error("{0} belongs in a kaas_cluster_class of its own")]
    StrayClass(String),
    #[error("{0} belongs in a kaas_tenant_cluster of its own")]
    StrayCluster(String),
    #[error(
        "{0} would be deleted with everything in it; leave it out, and set `namespace` and `create_namespace`"
    )]
    Namespace(String),
    #[error("{0} refers to itself, directly or through other templates")]
    Cycle(String),
}

#[derive(Clone, Debug)]
pub struct Bundle {
    pub root: Object,
    pub others: Vec<Object>,
    /// Empty until [`Bundle::named`].
    pub templates: Vec<Template>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub written: String,
    /// The name that its content gives it.
    pub hashed: String,
    /// The object that stands for it: named `hashed`, unless an import kept an older name.
    pub live: ObjectKey,
}

impl Bundle {
    /// Finds the one `kind` among `documents`, calls it `id`, and moves everything into its namespace.
    pub fn new(kind: &'static str, id: &Id, documents: Vec<Object>) -> Result<Self, Error> {
        let (roots, mut others): (Vec<_>, Vec<_>) = documents
            .into_iter()
            .map(Object::for_apply)
            .partition(|object| object.is(GROUP, kind));
        let [mut root] = <[Object; 1]>::try_from(roots).map_err(|roots| Error::Roots {
            kind,
            found: roots.len(),
        })?;
        if ApiVersion::of(&root).as_str() != root.api_version() {
            return Err(Error::Version(title(&root)));
        }
        let mut seen = BTreeSet::new();
        for object in &others {
            if object.is(GROUP, "ClusterClass") {
                return Err(Error::StrayClass(title(object)));
            } else if object.is(GROUP, "Cluster") {
                return Err(Error::StrayCluster(title(object)));
            } else if object.is("", "Namespace") {
                return Err(Error::Namespace(title(object)));
            } else if !seen.insert((
                object.group().to_owned(),
                object.kind().to_owned(),
                object.name().to_owned(),
            )) {
                return Err(Error::Twice(title(object)));
            }
        }
        let written_name = root.name().to_owned();
        root.set(&["metadata", "name"], id.name.as_str());
        for object in others.iter_mut().chain([&mut root]) {
            let written_namespace = object.namespace().to_owned();
            refs::edit(object, |reference, value| {
                let ObjectKey {
                    group,
                    kind,
                    namespace,
                    name,
                } = reference.target;
                let moves = namespace == written_namespace || seen.contains(&(group, kind, name));
                if moves && value.get("namespace").is_some() {
                    value["namespace"] = id.namespace.as_str().into();
                }
            });
            object.set_namespace(&id.namespace);
            // An exported object's owners have other UIDs by now, so it would be collected as garbage.
            object.remove(&["metadata", "ownerReferences"]);
            drop_nulls(object.json_mut());
            if kind == "Cluster" {
                join_cluster(object, &written_name, &id.name);
            }
        }
        Ok(Self {
            root,
            others,
            templates: Vec::new(),
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.others.iter().chain([&self.root])
    }

    pub fn objects_mut(&mut self) -> impl Iterator<Item = &mut Object> {
        self.others.iter_mut().chain([&mut self.root])
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Object> {
        self.objects().find(|object| object.key() == *key)
    }

    pub fn template(&self, live: &ObjectKey) -> Option<&Template> {
        self.templates.iter().find(|one| one.live == *live)
    }

    /// The bundle with its templates under their live names. `kept` may answer, for a template's
    /// key under its hashed name, with the name of an older object that stands for it.
    pub fn named(&self, kept: impl Fn(&ObjectKey) -> Option<String>) -> Result<Self, Error> {
        let mut bundle = self.clone();
        let mut waiting = self.rotating();
        let mut names = BTreeMap::<ObjectKey, String>::new();
        let repoint = |object: &mut Object, names: &BTreeMap<ObjectKey, String>| {
            refs::edit(object, |reference, value| {
                if let Some(name) = names.get(&reference.target) {
                    value["name"] = name.as_str().into();
                }
            });
        };
        while let Some(stuck) = waiting.first() {
            // A template's content includes the live names of the templates that it refers to.
            let is_next = |object: &&Object| {
                waiting.contains(&object.key())
                    && !refs::all(object)
                        .iter()
                        .any(|r| waiting.contains(&r.target))
            };
            let cycle = || Error::Cycle(format!("{} {}", stuck.kind, stuck.name));
            let mut template = self.others.iter().find(is_next).ok_or_else(cycle)?.clone();
            repoint(&mut template, &names);
            let (key, hashed) = (template.key(), hashed_name(&self.root, &template));
            let name = kept(&ObjectKey {
                name: hashed.clone(),
                ..key.clone()
            })
            .unwrap_or_else(|| hashed.clone());
            let live = ObjectKey {
                name: name.clone(),
                ..key.clone()
            };
            bundle.templates.push(Template {
                written: key.name.clone(),
                hashed,
                live,
            });
            waiting.remove(&key);
            names.insert(key, name);
        }
        for object in bundle.objects_mut() {
            repoint(object, &names);
            if let Some(name) = names.get(&object.key()) {
                object.set(&["metadata", "name"], name.as_str());
            }
        }
        Ok(bundle)
    }

    fn rotating(&self) -> BTreeSet<ObjectKey> {
        let mut referred = BTreeSet::new();
        for holder in self.objects() {
            // A MachinePool's bootstrap config is a template in all but name. Its infrastructure is the pool itself.
            let is_pool = holder.is(GROUP, "MachinePool");
            let rotates = |r: &refs::Ref| {
                r.target.kind.ends_with("Template") || (is_pool && r.slot.ends_with(".configRef"))
            };
            referred.extend(
                refs::all(holder)
                    .into_iter()
                    .filter(rotates)
                    .map(|reference| reference.target),
            );
        }
        let rotates = |key: &ObjectKey| {
            referred.contains(key) || TEMPLATES.iter().any(|kind| key.kind.ends_with(kind))
        };
        self.others
            .iter()
            .map(Object::key)
            .filter(rotates)
            .collect()
    }

    /// Each template's live name by its written one, which is `Kind/name` where two kinds share it.
    pub fn template_names(&self) -> BTreeMap<String, String> {
        let entry = |template: &Template| {
            let is_shared = self
                .templates
                .iter()
                .filter(|other| other.written == template.written)
                .count()
                > 1;
            let key = if is_shared {
                format!("{}/{}", template.live.kind, template.written)
            } else {
                template.written.clone()
            };
            (key, template.live.name.clone())
        };
        self.templates.iter().map(entry).collect()
    }

    /// Whether `live` has the values of these Secrets, which [`Self::digest`] leaves out.
    pub fn has_secret_data(&self, live: &Snapshot) -> bool {
        let mut secrets = self.objects().filter(|part| part.is("", "Secret"));
        secrets.all(|secret| {
            let live = live.get(&secret.reference());
            let mut data = secret.at("/data").as_object().into_iter().flatten();
            data.all(|(key, value)| live.is_some_and(|live| live.at("/data")[key] == *value))
        })
    }

    /// A digest of all that is written. Others can read it, so a Secret counts only by its keys.
    pub fn digest(&self) -> String {
        let content = |object: &Object| {
            let mut content = object.json().clone();
            if let Some(Value::Object(data)) =
                content.get_mut("data").filter(|_| object.is("", "Secret"))
            {
                data.values_mut().for_each(|value| *value = true.into());
            }
            (object.key(), content)
        };
        let sorted: BTreeMap<_, _> = self.objects().map(content).collect();
        short_hash(&sorted.into_values().collect())
    }
}

pub fn is_template(part: &Object) -> bool {
    part.kind().ends_with("Template")
}

/// Whether several classes and tenants may list it, as they do a cloud's credentials.
pub fn is_shareable(part: &Object) -> bool {
    part.is("", "Secret") || part.is("", "ConfigMap")
}

/// Whether a part stands for machines or cloud resources, rather than describing them.
pub fn is_running(part: &Object) -> bool {
    let endings = [
        "MachineDeployment",
        "MachinePool",
        "ControlPlane",
        "Cluster",
    ];
    endings.iter().any(|ending| part.kind().ends_with(ending))
}

/// Makes a document part of the cluster `name`, which was written as `written`.
fn join_cluster(object: &mut Object, written: &str, name: &str) {
    fn rename(value: &mut Value, keys: &[&str], written: &str, name: &str) {
        for (key, value) in value.as_object_mut().into_iter().flatten() {
            if keys.contains(&key.as_str()) && value == written {
                *value = name.into();
            }
            rename(value, keys, written, name);
        }
    }
    let keys: &[&str] = if object.group() == GROUP {
        &[CLUSTER_NAME, "clusterName"]
    } else {
        &[CLUSTER_NAME]
    };
    rename(object.json_mut(), keys, written, name);
    // A blank endpoint is room for a controller's answer, which a later apply must not blank again.
    if object.at("/spec/controlPlaneEndpoint/host") == ""
        && object.count("/spec/controlPlaneEndpoint/port") == 0
    {
        object.remove(&["spec", "controlPlaneEndpoint"]);
    }
    // Waits select by this label, and must not depend on a controller having added it yet.
    if object.is(GROUP, "MachineDeployment") || object.is(GROUP, "MachinePool") {
        object.set_label(CLUSTER_NAME, name);
    }
}

/// A key with no value is one more way to spell its absence, and server-side apply refuses it.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Users' clusters hold these names: any change to this function would replace their machines.
fn hashed_name(owner: &Object, template: &Object) -> String {
    let mut content = template.clone();
    content.remove(&["metadata"]);
    let hash = short_hash(&json!([
        owner.kind(),
        owner.name(),
        template.name(),
        content.at("")
    ]));
    let stem: String = template.name().chars().take(STEM).collect();
    format!("{}-{hash}", stem.trim_end_matches(['-', '.']))
}

/// The first ten hexadecimal digits of the SHA-256 of `value` as canonical JSON.
pub(super) fn short_hash(value: &Value) -> String {
    let mut text = String::new();
    canonical(value, &mut text);
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..5])
}

/// JSON with sorted keys, no spaces, and numbers in plain decimal, so that `2.0` is `2`.
fn canonical(value: &Value, text: &mut String) {
    match value {
        Value::Object(map) => {
            text.push('{');
            for (index, (key, value)) in map
                .iter()
                .collect::<BTreeMap<_, _>>()
                .into_iter()
                .enumerate()
            {
                text.push_str(if index == 0 { "" } else { "," });
                canonical(&key.as_str().into(), text);
                text.push(':');
                canonical(value, text);
            }
            text.push('}');
        }
        Value::Array(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                canonical(item, text);
            }
            text.push(']');
        }
        Value::Number(number) if number.is_f64() => {
            text.push_str(&number.as_f64().unwrap_or_default().to_string());
        }
        scalar => text.push_str(&scalar.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    const CLASS: &str = "{apiVersion: cluster.x-k8s.io/v1beta1, kind: ClusterClass, metadata: {name: x, namespace: old},
        spec: {controlPlane: {machineInfrastructure: {ref: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: vm, namespace: old}}}}}";
    const TEMPLATE: &str = "{apiVersion: i.io/v1, kind: VmMachineTemplate, metadata: {name: vm},
        spec: {template: {spec: {flavor: m1.medium, disks: [2, 0.5], note: \"é\\n\"}}}}";

    fn bundle(kind: &'static str, id: &str, documents: &[&str]) -> Result<Bundle, Error> {
        Bundle::new(
            kind,
            &id.parse().unwrap(),
            documents.iter().map(|text| object(text)).collect(),
        )?
        .named(|_| None)
    }

    fn live_name(id: &str, template: &str) -> String {
        bundle("ClusterClass", id, &[CLASS, template])
            .unwrap()
            .others[0]
            .name()
            .to_owned()
    }

    /// The expected digits come from `sha256sum` of the canonical text that the guide specifies.
    #[test]
    fn the_template_hash_never_changes() {
        assert_eq!(live_name("kaas/kubeadm", TEMPLATE), "vm-86b9eafff9");
    }

    #[test]
    fn respelling_rotates_nothing() {
        let respelled = "kind: VmMachineTemplate\napiVersion: 'i.io/v1'\nstatus: {}\nmetadata: {name: vm, labels: {a: b}}\n\
            spec:\n  template:\n    spec:\n      note: |\n        é\n      unset:\n      disks: [2.0, .5]\n      flavor: \"m1.medium\"";
        assert_eq!(
            live_name("kaas/kubeadm", respelled),
            live_name("kaas/kubeadm", TEMPLATE)
        );
    }

    #[test]
    fn an_edit_or_another_owner_gives_another_name() {
        let name = live_name("kaas/kubeadm", TEMPLATE);
        assert_ne!(
            live_name("kaas/kubeadm", &TEMPLATE.replace("medium", "large")),
            name
        );
        assert_ne!(live_name("kaas/other", TEMPLATE), name);
        let cluster = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: x}}";
        assert_ne!(
            bundle("Cluster", "kaas/kubeadm", &[cluster, TEMPLATE])
                .unwrap()
                .others[0]
                .name(),
            name
        );
    }

    #[test]
    fn a_long_name_still_fits_a_label() {
        let name = live_name(
            "kaas/kubeadm",
            &TEMPLATE.replace("name: vm", &format!("name: {}", "a.".repeat(60) + "a")),
        );
        assert!(name.parse::<manifest::DnsSubdomain<63>>().is_ok(), "{name}");
    }

    #[test]
    fn refs_follow_their_template_and_namespace() {
        let bundle = bundle("ClusterClass", "kaas/kubeadm", &[CLASS, TEMPLATE]).unwrap();
        assert_eq!(refs::all(&bundle.root)[0].target, bundle.others[0].key());
        assert_eq!(
            (bundle.root.namespace(), bundle.root.name()),
            ("kaas", "kubeadm")
        );
    }

    #[test]
    fn a_tenant_rotates_templates_and_pool_configs_but_nothing_that_runs() {
        let documents = [
            "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: old}}",
            TEMPLATE,
            "{apiVersion: c.io/v1, kind: TalosControlPlane, metadata: {name: cp},
              spec: {infrastructureTemplate: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: vm}}}",
            "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: {name: pool}, spec: {clusterName: old, template: {spec: {
              bootstrap: {configRef: {apiGroup: b.io, kind: KubeadmConfig, name: vm}}, infrastructureRef: {apiGroup: i.io, kind: VmPool, name: pool}}}}}",
            "{apiVersion: b.io/v1, kind: KubeadmConfig, metadata: {name: vm}}",
            "{apiVersion: i.io/v1, kind: VmPool, metadata: {name: pool}}",
            "{apiVersion: i.io/v1, kind: Metal3DataTemplate, metadata: {name: data}}",
        ];
        let bundle = bundle("Cluster", "kaas/one", &documents).unwrap();
        assert_eq!(
            bundle.template_names().keys().collect::<Vec<_>>(),
            ["KubeadmConfig/vm", "VmMachineTemplate/vm"]
        );
        let refs: Vec<_> = bundle.objects().flat_map(refs::all).collect();
        assert_eq!(
            refs.iter()
                .filter(|reference| bundle.get(&reference.target).is_some())
                .count(),
            3
        );
        assert_eq!(bundle.others[2].text("/spec/clusterName"), "one");
    }

    #[test]
    fn an_edit_rotates_the_templates_that_refer_to_it() {
        let outer = "{apiVersion: c.io/v1, kind: AControlPlaneTemplate, metadata: {name: cp}, spec: {ref: {apiGroup: i.io, kind: VmMachineTemplate, name: vm}}}";
        let names = |inner: &str| {
            bundle("ClusterClass", "kaas/a", &[CLASS, outer, inner]).map(|b| b.template_names())
        };
        assert_ne!(
            names(TEMPLATE).unwrap()["cp"],
            names(&TEMPLATE.replace("medium", "large")).unwrap()["cp"]
        );
        let circular = TEMPLATE.replace(
            "m1.medium",
            "{apiGroup: c.io, kind: AControlPlaneTemplate, name: cp}",
        );
        assert!(matches!(names(&circular), Err(Error::Cycle(_))));
    }

    #[test]
    fn misshapen_bundles_are_refused() {
        let error = |documents: &[&str]| bundle("ClusterClass", "kaas/a", documents).unwrap_err();
        assert_eq!(
            error(&[TEMPLATE]),
            Error::Roots {
                kind: "ClusterClass",
                found: 0
            }
        );
        assert_eq!(
            error(&[CLASS, TEMPLATE, TEMPLATE]),
            Error::Twice("VmMachineTemplate vm".into())
        );
        assert!(matches!(
            error(&[&CLASS.replace("v1beta1", "v1alpha4")]),
            Error::Version(_)
        ));
        assert!(matches!(
            error(&[CLASS, &CLASS.replace("ClusterClass", "Cluster")]),
            Error::StrayCluster(_)
        ));
    }

    #[test]
    fn nothing_is_written_that_would_take_other_objects_with_it() {
        let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: kaas}}";
        assert!(matches!(
            bundle("ClusterClass", "kaas/a", &[CLASS, namespace]),
            Err(Error::Namespace(_))
        ));
        let exported = "{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, metadata: {name: a, ownerReferences: [{uid: stale}]},
            spec: {controlPlaneEndpoint: {host: '', port: 0}}}";
        let root = bundle("Cluster", "kaas/a", &[exported]).unwrap().root;
        assert_eq!(
            (root.at("/metadata"), root.at("/spec")),
            (&json!({"name": "a", "namespace": "kaas"}), &json!({}))
        );
    }

    #[test]
    fn the_digest_ignores_order_and_reveals_no_secret() {
        let secret =
            "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: one}}";
        let digest = |documents: &[&str]| {
            bundle("ClusterClass", "kaas/a", documents)
                .unwrap()
                .digest()
        };
        assert_eq!(
            digest(&[CLASS, TEMPLATE, secret]),
            digest(&[&secret.replace("one", "two"), TEMPLATE, CLASS])
        );
        assert_ne!(
            digest(&[CLASS, TEMPLATE, secret]),
            digest(&[CLASS, TEMPLATE])
        );
    }
}
