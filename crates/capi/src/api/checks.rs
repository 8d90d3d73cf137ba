//! What Cluster API would refuse late, or accept and then choke on.

use manifest::{Json, Object, ObjectKey, Snapshot};
use serde_json::Value;

use super::{
    GROUP, KubernetesVersion,
    bundle::Bundle,
    class,
    cluster::{self, PoolKind},
    owners, refs, title,
    variables::{Definitions, listed},
    version,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub subject: Subject,
    pub text: String,
}

/// The part of a cluster's description that is at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Class,
    Version,
    ControlPlaneReplicas,
    Pool(PoolKind, String),
    Variables,
    PoolVariables,
    PodCidrs,
    ServiceCidrs,
    ServiceDomain,
    Documents,
}

impl Subject {
    fn has(self, text: impl Into<String>) -> Problem {
        Problem {
            subject: self,
            text: text.into(),
        }
    }
}

const EVEN: &str = "a kubeadm control plane with stacked etcd needs an odd number of replicas";
const LEFT_BEHIND: &str = "Cluster API would accept it, and leave the machines on the old one";
const BOUNDS: &str =
    "has replicas together with autoscaler bounds, and each would undo the other; set only one";

/// Faults that the documents show by themselves.
pub fn documents(bundle: &Bundle) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (kind, pool) in cluster::pools(&bundle.root) {
        if !pool["replicas"].is_null() && cluster::has_autoscaler_bounds(&pool["metadata"]) {
            let name = pool.text("/name");
            problems
                .push(Subject::Pool(kind, name.to_owned()).has(format!("pool {name} {BOUNDS}")));
        }
    }
    let mut fault = |object: &Object, text: &str| {
        problems.push(Subject::Documents.has(format!("{} {text}", title(object))));
    };
    for object in bundle.objects() {
        let replicas = object.integer("/spec/replicas");
        if object.group() == GROUP
            && replicas.is_some()
            && cluster::has_autoscaler_bounds(object.at("/metadata"))
        {
            fault(object, BOUNDS);
        }
        if object.kind() == "KubeadmControlPlane"
            && replicas.is_some_and(|n| n % 2 == 0)
            && is_stacked(object.at("/spec"))
        {
            fault(object, &format!("cannot run: {EVEN}"));
        }
        let name = object.text("/spec/clusterName");
        if object.group() == GROUP
            && bundle.root.kind() == "Cluster"
            && !name.is_empty()
            && name != bundle.root.name()
        {
            fault(object, "names another cluster in spec.clusterName");
        }
        let own_version = match object.kind() {
            "Cluster" => object.at("/spec/topology/version"),
            "KubeadmControlPlane" => object.at("/spec/version"),
            _ => &Value::Null,
        };
        if let Some(Err(error)) = own_version.as_str().map(str::parse::<KubernetesVersion>) {
            fault(object, &format!("has an invalid version: {error}"));
        }
    }
    if bundle.root.kind() == "ClusterClass" {
        for reference in refs::all(&bundle.root) {
            let template = bundle.get(&reference.target);
            if let Some((template, written)) = template
                .zip(reference.api_version)
                .filter(|(t, written)| t.api_version() != written)
            {
                let text = format!(
                    "is {}, but {} refers to it as {written}; use one version for both",
                    template.api_version(),
                    reference.slot
                );
                fault(template, &text);
            }
        }
    }
    problems
}

fn is_stacked(kubeadm_control_plane_spec: &Value) -> bool {
    kubeadm_control_plane_spec
        .at("/kubeadmConfigSpec/clusterConfiguration/etcd/external")
        .is_null()
}

/// Changes that a running cluster cannot make. `live` holds the bundle's objects as they are now,
/// and `may_skip` says that its class plans upgrades over several minor versions.
pub fn transition(bundle: &Bundle, live: &Snapshot, may_skip: bool) -> Vec<Problem> {
    let new = &bundle.root;
    let Some(old) = live.get(&new.reference()) else {
        return Vec::new();
    };
    let mut problems = Vec::new();
    match (cluster::class_of(old), cluster::class_of(new)) {
        (Some(_), Some(_)) => {
            let [from, to] = [old, new].map(|cluster| cluster.text("/spec/topology/version"));
            let is_checked = [old, new].map(|c| c.annotation(cluster::ANY_VERSION).is_none());
            problems.extend(upgrade(from, to, may_skip).filter(|_| is_checked == [true; 2]));
            let [was, is] = [old, new].map(|c| c.at("/spec/clusterNetwork/serviceDomain").as_str());
            if is.is_some_and(|is| is != was.unwrap_or("cluster.local")) {
                problems.push(Subject::ServiceDomain.has(format!(
                    "the service domain of a running cluster cannot change: {LEFT_BEHIND}"
                )));
            }
        }
        (Some(_), None) => problems.push(
            Subject::Class.has("the cluster was made from a class, and cannot do without one"),
        ),
        (None, Some(_)) => problems.push(
            Subject::Class.has("the cluster was made without a class, and cannot take one on"),
        ),
        (None, None) => {
            for (what, part) in [
                ("control plane", cluster::control_plane as fn(&Object) -> _),
                ("infrastructure cluster", cluster::infrastructure),
            ] {
                if let Some(was) = part(old)
                    .map(|r| r.target)
                    .filter(|was| part(new).is_none_or(|is| is.target != *was))
                {
                    let text = format!(
                        "the {what} is {} {}; renaming or removing it would destroy the cluster",
                        was.kind, was.name
                    );
                    problems.push(Subject::Documents.has(text));
                }
            }
            let plane =
                cluster::control_plane(new).and_then(|reference| bundle.get(&reference.target));
            if let Some((new, old)) =
                plane.and_then(|plane| Some((plane, live.get(&plane.reference())?)))
            {
                problems.extend(upgrade(
                    old.text("/spec/version"),
                    new.text("/spec/version"),
                    false,
                ));
            }
        }
    }
    for (subject, what, field) in [
        (Subject::PodCidrs, "pod", "pods"),
        (Subject::ServiceCidrs, "service", "services"),
    ] {
        let [was, is] = [old, new]
            .map(|cluster| cluster.at("/spec/clusterNetwork")[field].items("/cidrBlocks"));
        let is_filled_in =
            is.is_empty() && !owners::is_written(old, &["spec", "clusterNetwork", field]);
        if was != is && !is_filled_in {
            let text =
                format!("the {what} CIDRs of a running cluster cannot change: {LEFT_BEHIND}s");
            problems.push(subject.has(text));
        }
    }
    problems
}

fn upgrade(from: &str, to: &str, may_skip: bool) -> Option<Problem> {
    let (from, to): (KubernetesVersion, KubernetesVersion) = (from.parse().ok()?, to.parse().ok()?);
    if to.is_below(&from) {
        return Some(Subject::Version.has(format!(
            "Kubernetes cannot be downgraded from {from}, even to undo an upgrade in progress"
        )));
    }
    let skipped = to.skipped_since(&from).filter(|_| !may_skip)?;
    Some(Subject::Version.has(format!(
        "an upgrade from {from} cannot skip a minor version; go to {skipped} first"
    )))
}

pub fn no_such_class(
    ObjectKey {
        namespace, name, ..
    }: &ObjectKey,
) -> Problem {
    Subject::Class.has(format!("there is no ClusterClass {namespace}/{name}"))
}

/// Where a cluster does not fit its class, whose control plane template is given if it was found.
pub fn against_class(
    cluster: &Object,
    class: &Object,
    control_plane: Option<&Object>,
) -> Vec<Problem> {
    let mut problems = variables(cluster, class);
    for (kind, pool) in cluster::pools(cluster) {
        let (name, wanted) = (pool.text("/name"), pool.text("/class"));
        let subject = Subject::Pool(kind, name.to_owned());
        match class::worker_class(class, kind, wanted).map(class::worker_body) {
            None => problems.push(subject.has(unknown_worker_class(class, kind, wanted))),
            Some(worker)
                if !pool["replicas"].is_null()
                    && cluster::has_autoscaler_bounds(&worker["metadata"]) =>
            {
                problems
                    .push(subject.has(format!("through its worker class, pool {name} {BOUNDS}")));
            }
            Some(_) => {}
        }
    }
    let is_kubeadm = |template: &&Object| template.kind() == "KubeadmControlPlaneTemplate";
    let may_be_external = super::traps::is_patched(class, &["etcd/external"])
        || super::traps::is_replaced(class, "/etcd");
    if has_even_control_plane(cluster)
        && !may_be_external
        && control_plane
            .filter(is_kubeadm)
            .is_some_and(|t| is_stacked(t.at("/spec/template/spec")))
    {
        problems.push(Subject::ControlPlaneReplicas.has(EVEN));
    }
    let offered: Vec<_> = class
        .items("/spec/kubernetesVersions")
        .iter()
        .filter_map(Value::as_str)
        .collect();
    if !offered.is_empty()
        && !offered
            .iter()
            .any(|offered| version::same(offered, cluster.text("/spec/topology/version")))
    {
        problems.push(Subject::Version.has(format!(
            "the class offers only these versions: {}",
            listed(&offered)
        )));
    }
    problems
}

pub fn has_even_control_plane(cluster: &Object) -> bool {
    cluster
        .integer("/spec/topology/controlPlane/replicas")
        .is_some_and(|replicas| replicas % 2 == 0)
}

fn unknown_worker_class(class: &Object, kind: PoolKind, wanted: &str) -> String {
    let names: Vec<_> = class::worker_classes(class, kind)
        .iter()
        .map(|worker| worker.text("/class"))
        .collect();
    format!(
        "there is no worker class {wanted}; the class has {}",
        listed(&names)
    )
}

/// The missing, unknown and mistyped variables of a cluster.
pub fn variables(cluster: &Object, class: &Object) -> Vec<Problem> {
    let definitions = Definitions::of(class);
    let given = cluster::variables(cluster);
    let own = given
        .iter()
        .chain(cluster.items("/spec/topology/controlPlane/variables/overrides"));
    let faults = definitions
        .missing(given)
        .into_iter()
        .chain(own.flat_map(|variable| definitions.faults(variable)));
    let mut problems: Vec<_> = faults.map(|text| Subject::Variables.has(text)).collect();
    for (_, pool) in cluster::pools(cluster) {
        let faults = pool
            .items("/variables/overrides")
            .iter()
            .flat_map(|variable| definitions.faults(variable));
        problems.extend(faults.map(|text| {
            Subject::PoolVariables.has(format!("in pool {}, {text}", pool.text("/name")))
        }));
    }
    problems
}

/// Whether the class is known not to define `variable`.
pub fn is_undefined(class: &Object, variable: &str) -> bool {
    Definitions::of(class).lacks(variable)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    const TOPOLOGY: &str =
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {
        clusterNetwork: {pods: {cidrBlocks: [10.0.0.0/16]}},
        topology: {classRef: {name: k}, version: v1.33.1, controlPlane: {replicas: 3},
          workers: {machineDeployments: [{name: p, class: small, replicas: 1}]}}}}";
    const PLAIN: &str = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c},
        spec: {controlPlaneRef: {apiGroup: cp.io, kind: KubeadmControlPlane, name: cp}}}
---
{apiVersion: cp.io/v1, kind: KubeadmControlPlane, metadata: {name: cp}, spec: {version: v1.33.1, replicas: 3}}";

    fn bundle(text: &str) -> Bundle {
        Bundle::new(
            "Cluster",
            &"n/c".parse().unwrap(),
            text.split("\n---\n").map(object).collect(),
        )
        .unwrap()
    }

    fn subjects(problems: Vec<Problem>) -> Vec<Subject> {
        problems
            .into_iter()
            .map(|problem| problem.subject)
            .collect()
    }

    fn change(base: &str, from: &str, to: &str, class: Option<&Object>) -> Vec<Subject> {
        subjects(transition(
            &bundle(&base.replace(from, to)),
            &bundle(base).objects().cloned().collect(),
            class.is_some_and(class::plans_upgrades),
        ))
    }

    #[test]
    fn versions_go_up_one_minor_at_a_time_in_both_forms() {
        for base in [TOPOLOGY, PLAIN] {
            assert_eq!(change(base, "v1.33.1", "1.34.9", None), []);
            assert_eq!(change(base, "v1.33.1", "v1.33.0", None), [Subject::Version]);
            assert_eq!(change(base, "v1.33.1", "v1.35.0", None), [Subject::Version]);
        }
        let stepping = object("spec: {kubernetesVersions: [v1.33.1, v1.34.0, v1.35.0]}");
        assert_eq!(change(TOPOLOGY, "v1.33.1", "v1.35.0", Some(&stepping)), []);
        let annotated = format!("name: c, annotations: {{{}: ''}}}}", cluster::ANY_VERSION);
        let unchecked = TOPOLOGY.replace("name: c}", &annotated);
        assert_eq!(change(&unchecked, "v1.33.1", "v1.32.0", None), []);
    }

    #[test]
    fn networks_forms_and_control_planes_are_fixed() {
        let domain = |name| {
            change(
                TOPOLOGY,
                "{pods",
                &format!("{{serviceDomain: {name}, pods"),
                None,
            )
        };
        assert_eq!(domain("other.local"), [Subject::ServiceDomain]);
        assert_eq!(domain("cluster.local"), []);
        assert_eq!(
            change(TOPOLOGY, "10.0.", "10.1.", None),
            [Subject::PodCidrs]
        );
        assert_eq!(
            change(TOPOLOGY, "pods", "services", None),
            [Subject::PodCidrs, Subject::ServiceCidrs]
        );
        assert_eq!(
            change(TOPOLOGY, "topology", "other", None),
            [Subject::Class]
        );
        assert_eq!(
            change(PLAIN, "name: cp", "name: new", None),
            [Subject::Documents]
        );
    }

    #[test]
    fn even_replicas_need_an_external_etcd() {
        let even = |more: &str| {
            subjects(documents(&bundle(
                &PLAIN.replace("replicas: 3", &format!("replicas: 2{more}")),
            )))
        };
        assert_eq!(even(""), [Subject::Documents]);
        assert_eq!(
            even(", kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {}}}}"),
            []
        );

        let cluster = object(&TOPOLOGY.replace("replicas: 3", "replicas: 2"));
        let class = object("spec: {workers: {machineDeployments: [{class: small}]}}");
        let with = |kind: &str| {
            subjects(against_class(
                &cluster,
                &class,
                Some(&object(&format!("kind: {kind}"))),
            ))
        };
        assert_eq!(
            with("KubeadmControlPlaneTemplate"),
            [Subject::ControlPlaneReplicas]
        );
        assert_eq!(with("KamajiControlPlaneTemplate"), []);
    }

    #[test]
    fn replicas_exclude_autoscaler_bounds_wherever_those_are_set() {
        let bounds = format!(
            "metadata: {{annotations: {{{}: '1'}}}}",
            cluster::AUTOSCALER_MIN
        );
        let own = TOPOLOGY.replace("class: small", &format!("class: small, {bounds}"));
        assert_eq!(
            subjects(documents(&bundle(&own))),
            [Subject::Pool(PoolKind::Deployment, "p".into())]
        );
        let class = object(&format!(
            "spec: {{workers: {{machineDeployments: [{{class: small, template: {{{bounds}}}}}]}}}}"
        ));
        assert_eq!(
            subjects(against_class(&object(TOPOLOGY), &class, None)),
            [Subject::Pool(PoolKind::Deployment, "p".into())]
        );
    }

    #[test]
    fn an_unknown_worker_class_lists_the_known_ones() {
        let class = object("spec: {workers: {machineDeployments: [{class: large}, {class: gpu}]}}");
        assert_eq!(
            against_class(&object(TOPOLOGY), &class, None)[0].text,
            "there is no worker class small; the class has large, gpu"
        );
    }
}
