//! Keeping the size of a group whose `replicas` an edit leaves out.
//!
//! A field that its only owner no longer applies is removed, and Cluster API then defaults it to
//! one. It keeps the size by itself only for a pool that has both of the autoscaler's bounds.

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::{
    Family, GROUP, class,
    cluster::{self, AUTOSCALER_MAX, AUTOSCALER_MIN, PoolKind},
    merge, owners,
};

/// The size that a live topology gives to a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Size {
    /// `None` for the control plane.
    pub pool: Option<(PoolKind, String)>,
    pub replicas: i64,
}

fn is_bounded(metadata: &[&Value]) -> bool {
    [AUTOSCALER_MIN, AUTOSCALER_MAX]
        .iter()
        .all(|bound| (metadata.iter()).any(|one| one["annotations"][bound].is_string()))
}

/// The sizes that `live` has in its topology, and `wanted` leaves out of groups that stay.
pub fn dropped(live: &Object, wanted: &Object, class: Option<&Object>) -> Vec<Size> {
    let plane = "/spec/topology/controlPlane/replicas";
    let plane = live.integer(plane).filter(|_| wanted.at(plane).is_null());
    let pools = cluster::pools(wanted).filter_map(|(kind, entry)| {
        let worker = class.and_then(|class| class::worker_class(class, kind, entry.text("/class")));
        let inherited = &worker.map_or(&Value::Null, class::worker_body)["metadata"];
        if !entry["replicas"].is_null() || is_bounded(&[&entry["metadata"], inherited]) {
            return None;
        }
        let (_, was) =
            cluster::pools(live).find(|(k, was)| *k == kind && was["name"] == entry["name"])?;
        let name = entry.text("/name").to_owned();
        Some((Some((kind, name)), was.integer("/replicas")?))
    });
    let all = plane.map(|count| (None, count)).into_iter().chain(pools);
    all.map(|(pool, replicas)| Size { pool, replicas })
        .collect()
}

impl Size {
    /// What a second manager applies to the group, so that the size outlasts the topology
    /// controller's claim. `None` if the group was not seen, or has yet to be given this size.
    pub fn claim(&self, family: &Family) -> Option<Object> {
        let group = match &self.pool {
            None => family.control_plane(),
            Some((kind, name)) => (family.members(kind.kind()))
                .find(|live| live.label(kind.label()) == Some(name.as_str())),
        }?;
        let claim = json!({
            "apiVersion": group.api_version(), "kind": group.kind(), "spec": {"replicas": self.replicas},
            "metadata": {"namespace": group.namespace(), "name": group.name(), "uid": group.uid()},
        });
        (group.integer("/spec/replicas") == Some(self.replicas)).then(|| claim.into())
    }

    /// Puts it back into a Cluster's topology.
    pub fn restore(&self, cluster: &mut Object) {
        let replicas = self.replicas;
        let topology = match &self.pool {
            None => json!({"controlPlane": {"replicas": replicas}}),
            Some((kind, name)) => {
                json!({"workers": {kind.field(): [{"name": name, "replicas": replicas}]}})
            }
        };
        merge::over(cluster.json_mut(), &json!({"spec": {"topology": topology}}));
    }
}

/// Gives a control plane or a pool among a cluster's manifests its live size, if an apply by `manager` would remove that.
pub fn keep(part: &mut Object, live: &Object, cluster: &Object, manager: &str) {
    let is_pool = PoolKind::ALL.iter().any(|kind| part.is(GROUP, kind.kind()));
    let is_plane = cluster::control_plane(cluster).is_some_and(|plane| plane.target == part.key());
    if (is_plane || (is_pool && !is_bounded(&[part.at("/metadata")])))
        && part.at("/spec/replicas").is_null()
        && let Some(replicas) =
            owners::written_by(live, |name| name == manager).integer("/spec/replicas")
    {
        part.set(&["spec", "replicas"], replicas);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    fn cluster(plane: &str, pools: &str) -> Object {
        object(&format!(
            "spec: {{topology: {{controlPlane: {{{plane}}}, workers: {{machineDeployments: [{pools}]}}}}}}"
        ))
    }

    fn bounds() -> String {
        format!("metadata: {{annotations: {{{AUTOSCALER_MIN}: '1', {AUTOSCALER_MAX}: '9'}}}}")
    }

    #[test]
    fn a_size_that_is_left_out_is_kept_unless_the_autoscaler_takes_over() {
        let live = cluster("replicas: 3", "{name: a, replicas: 50}, {name: b}");
        let class = object(&format!(
            "spec: {{workers: {{machineDeployments: [{{class: auto, {}}}]}}}}",
            bounds()
        ));
        let bounded = format!("{{name: a, {}}}", bounds());
        for (plane, pools, expected) in [
            ("replicas: 1", "{name: a, replicas: 1}", &[][..]),
            ("", "{name: a}, {name: b}, {name: new}", &[3, 50]),
            ("replicas: 3", "{name: b}", &[]),
            ("replicas: 3", &bounded, &[]),
            ("replicas: 3", &bounded.replace("min-size", "x"), &[50]),
            ("replicas: 3", "{name: a, class: auto}", &[]),
        ] {
            let mut wanted = cluster(plane, pools);
            let found = dropped(&live, &wanted, Some(&class));
            let counts: Vec<_> = found.iter().map(|size| size.replicas).collect();
            assert_eq!(counts, expected, "{plane}; {pools}");
            for size in found {
                size.restore(&mut wanted);
            }
            assert_eq!(dropped(&live, &wanted, Some(&class)), []);
        }
    }

    #[test]
    fn a_manifest_keeps_the_size_that_its_apply_would_remove() {
        let root = object("spec: {controlPlaneRef: {apiGroup: c.io, kind: Plane, name: x}}");
        let pool = "apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment";
        let (named, bounded) = ("metadata: {name: x}", bounds());
        for (kind, metadata, ours, expected) in [
            (pool, named, Some("f:replicas"), Some(3)),
            (pool, named, None, Some(3)),
            (pool, named, Some("f:template"), None),
            (pool, &bounded, Some("f:replicas"), None),
            ("apiVersion: c.io/v1, kind: Plane", named, None, Some(3)),
            ("apiVersion: apps/v1, kind: Deployment", named, None, None),
        ] {
            let mut part = object(&format!("{{{kind}, {metadata}}}"));
            let mut live = part.clone();
            live.set(&["spec", "replicas"], 3);
            let entries = ours.iter().map(|field| {
                json!({"manager": "us", "apiVersion": part.api_version(), "fieldsV1": {"f:spec": {*field: {}}}})
            });
            live.set(&["metadata", "managedFields"], entries.collect::<Value>());
            keep(&mut part, &live, &root, "us");
            assert_eq!(part.integer("/spec/replicas"), expected, "{kind} {ours:?}");
        }
    }
}
