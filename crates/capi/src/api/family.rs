//! A Cluster with the objects below it, and which belongs to which.

use manifest::{Json, Object, ObjectKey, ObjectRef, Snapshot};

use super::{
    CLUSTER_NAME, GROUP,
    class::REVISION,
    cluster::{self, PoolKind},
    refs,
};

pub struct Family<'a> {
    pub cluster: &'a Object,
    seen: &'a Snapshot,
}

impl<'a> Family<'a> {
    /// `None` if the Cluster is not among what was `seen`.
    pub fn of(seen: &'a Snapshot, namespace: &str, name: &str) -> Option<Self> {
        let cluster = seen.get(&ObjectRef::new(
            super::ApiVersion::V1Beta2.as_str(),
            "Cluster",
            namespace,
            name,
        ))?;
        Some(Self { cluster, seen })
    }

    pub fn find(&self, key: &ObjectKey) -> Option<&'a Object> {
        self.seen.get(&ObjectRef::new(
            &format!("{}/v1", key.group),
            &key.kind,
            &key.namespace,
            &key.name,
        ))
    }

    /// All that was seen, which for a diagnosis includes more than Cluster API's own kinds.
    pub(super) fn seen(&self) -> &'a Snapshot {
        self.seen
    }

    pub(super) fn has_kubeconfig(&self) -> bool {
        let name = format!("{}-kubeconfig", self.cluster.name());
        self.seen
            .get(&ObjectRef::new(
                "v1",
                "Secret",
                self.cluster.namespace(),
                &name,
            ))
            .is_some()
    }

    pub fn control_plane(&self) -> Option<&'a Object> {
        self.find(&cluster::control_plane(self.cluster)?.target)
    }

    pub(super) fn infrastructure(&self) -> Option<&'a Object> {
        self.find(&cluster::infrastructure(self.cluster)?.target)
    }

    pub(super) fn members(&self, kind: &'static str) -> impl Iterator<Item = &'a Object> + use<'a> {
        let cluster = self.cluster;
        let belongs = move |o: &&Object| {
            o.namespace() == cluster.namespace() && o.label(CLUSTER_NAME) == Some(cluster.name())
        };
        self.seen.all(GROUP, kind).filter(belongs)
    }

    pub(super) fn pools(&self) -> impl Iterator<Item = (PoolKind, &'a Object)> {
        PoolKind::ALL
            .into_iter()
            .flat_map(|kind| self.members(kind.kind()).map(move |pool| (kind, pool)))
    }

    pub fn machines(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.members("Machine")
    }

    pub(super) fn control_plane_machines(&self) -> Vec<&'a Object> {
        self.machines()
            .filter(|machine| machine.label("cluster.x-k8s.io/control-plane").is_some())
            .collect()
    }

    /// The MachineSets of a MachineDeployment, or the Machines of a pool or MachineSet.
    pub(super) fn below(&self, owner: &Object, kind: &'static str) -> Vec<&'a Object> {
        let label = match owner.kind() {
            "MachineDeployment" => "cluster.x-k8s.io/deployment-name",
            "MachineSet" => "cluster.x-k8s.io/set-name",
            _ => "cluster.x-k8s.io/pool-name",
        };
        // The label holds only a hash of a name that is longer than 63 characters.
        let is_owner =
            |r: &serde_json::Value| r["kind"] == owner.kind() && r["name"] == owner.name();
        let belongs = |o: &&Object| {
            o.label(label) == Some(owner.name())
                || o.items("/metadata/ownerReferences").iter().any(is_owner)
        };
        self.members(kind).filter(belongs).collect()
    }

    /// Its control plane and the pools of its topology, as far as they were seen.
    pub fn groups(&self) -> impl Iterator<Item = &'a Object> {
        let pools = self
            .pools()
            .filter(|(kind, pool)| pool.label(kind.label()).is_some());
        self.control_plane()
            .into_iter()
            .chain(pools.map(|(_, pool)| pool))
    }

    /// Whether all its groups were last made from the class with this revision.
    pub fn has_revision(&self, revision: Option<&str>) -> bool {
        self.control_plane().is_some()
            && self
                .groups()
                .all(|group| group.annotation(REVISION) == revision)
    }

    /// How many Nodes the cluster has once it is as it was asked to be.
    pub fn expected_nodes(&self) -> usize {
        let wanted = |group: &Object, asked: Option<i64>| {
            asked.or(group.integer("/spec/replicas")).unwrap_or(1)
        };
        let asked = self.cluster.integer("/spec/topology/controlPlane/replicas");
        let mut count = self
            .control_plane()
            .filter(|plane| has_machines(plane))
            .map_or(0, |plane| wanted(plane, asked));
        for (kind, pool) in cluster::pools(self.cluster) {
            let live = self
                .members(kind.kind())
                .find(|live| live.label(kind.label()) == Some(pool.text("/name")));
            let asked = pool.integer("/replicas");
            count += live.map_or(asked.unwrap_or(1), |live| wanted(live, asked));
        }
        let unmanaged = self
            .pools()
            .filter(|(kind, pool)| pool.label(kind.label()).is_none() && !pool.is_terminating());
        count += unmanaged.map(|(_, pool)| wanted(pool, None)).sum::<i64>();
        usize::try_from(count).unwrap_or(0)
    }
}

/// A hosted control plane, such as Kamaji's, has replicas but no Machines.
pub(super) fn has_machines(control_plane: &Object) -> bool {
    refs::all(control_plane)
        .iter()
        .any(|reference| reference.target.kind.ends_with("MachineTemplate"))
}
