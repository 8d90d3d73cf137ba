//! Groups of machines: a control plane or a `MachineDeployment`, and its rolling replacement.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    shape::{self, CLUSTER_NAME, merged},
    world::{Object, World},
};
use crate::api::{self, text};

pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
pub const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";
const REVISION: &str = "machine-template-hash";

pub struct Group {
    pub object: Object,
    pub machines: Vec<Object>,
    pub sets: Vec<Object>,
    /// Stands for everything whose change replaces a machine.
    revision: String,
}

impl Group {
    pub fn new(world: &World, cluster: &Value, object: Object) -> Result<Self> {
        let spec = &object["spec"];
        let (key, inputs) = match spec.get("template") {
            // Any `rollout.after` counts as one that has just passed.
            Some(template) => (
                DEPLOYMENT_NAME,
                json!([template["spec"], spec["rollout"]["after"]]),
            ),
            None => (
                "cluster.x-k8s.io/control-plane-name",
                json!([
                    spec["version"],
                    shape::machine_template(&object),
                    spec["kubeadmConfigSpec"],
                ]),
            ),
        };
        let members = |kind| -> Result<_> {
            let mut members = world.members(kind, cluster)?;
            members.retain(|member| shape::label(member, key) == api::name(&object));
            Ok(members)
        };
        Ok(Self {
            machines: members("Machine")?,
            sets: members("MachineSet")?,
            revision: shape::suffix(&inputs),
            object,
        })
    }

    pub fn is_control_plane(&self) -> bool {
        self.object["kind"] != "MachineDeployment"
    }

    /// A control plane that runs as pods in the management cluster, and has no machines.
    pub fn is_hosted(&self) -> bool {
        shape::machine_template(&self.object).is_null()
    }

    pub fn wanted(&self) -> usize {
        let replicas = self.object["spec"]["replicas"]
            .as_u64()
            .and_then(|count| count.try_into().ok());
        if api::is_deleting(&self.object) {
            0
        } else {
            replicas.unwrap_or(1)
        }
    }

    fn is_current(&self, member: &Value) -> bool {
        shape::label(member, REVISION) == self.revision
    }

    /// What the status claims. As upstream, workers still look up to date until their new
    /// `MachineSet` exists.
    pub fn seems_current(&self, machine: &Value) -> bool {
        self.is_current(machine)
            || !self.is_control_plane() && !self.sets.iter().any(|set| self.is_current(set))
    }

    /// Adds or removes at most one machine. A rollout has one spare, and goes on only when the new
    /// machines have joined and, if they are workers, are Ready.
    pub fn step(&self, world: &World, cluster: &Value) -> Result<()> {
        let finalizer = if self.is_control_plane() {
            "controlplane.cluster.x-k8s.io"
        } else {
            "cluster.x-k8s.io/machinedeployment"
        };
        if api::is_deleting(&self.object) {
            self.machines
                .iter()
                .try_for_each(|machine| world.delete(machine))?;
            return if self.machines.is_empty() {
                world.remove_finalizer(&self.object, finalizer)
            } else {
                Ok(())
            };
        }
        let object = world.add(&self.object, "finalizers", finalizer.into())?;
        if object["spec"]["replicas"].is_null() {
            world.patch(&object, json!({"spec": {"replicas": 1}}))?;
        }
        if self.is_hosted() {
            return Ok(());
        }
        let (new, old): (Vec<_>, Vec<_>) = self
            .machines
            .iter()
            .partition(|machine| self.is_current(machine));
        let owner = if self.is_control_plane() {
            object
        } else {
            self.machine_set(world, cluster, new.len())?
        };
        if self
            .machines
            .iter()
            .any(|machine| api::is_deleting(machine))
        {
            return Ok(());
        }
        let settled = new.iter().all(|machine| {
            if self.is_control_plane() {
                has_node(machine)
            } else {
                is_ready(machine)
            }
        });
        let (count, wanted) = (self.machines.len(), self.wanted());
        if new.len() < wanted && count <= wanted && (settled || !self.is_control_plane()) {
            self.add_machine(world, cluster, &owner)?;
        } else if count > wanted && (settled || old.is_empty() || count > wanted + 1) {
            let victim = old
                .first()
                .or(new.iter().find(|machine| !has_node(machine)))
                .or(new.first());
            // As upstream, an old `MachineSet` is scaled down before its Machine goes.
            let owns_victim = |set: &&Object| {
                old.first()
                    .is_some_and(|victim| shape::is_owned_by(victim, set))
            };
            if let Some(set) = self.sets.iter().find(owns_victim) {
                let left = old
                    .iter()
                    .skip(1)
                    .filter(|machine| shape::is_owned_by(machine, set));
                world.patch(set, json!({"spec": {"replicas": left.count()}}))?;
            }
            victim.map(|machine| world.delete(machine)).transpose()?;
        }
        Ok(())
    }

    fn labels(&self, cluster: &Value) -> Value {
        let name = api::name(&self.object);
        let own = if self.is_control_plane() {
            json!({CONTROL_PLANE: "", "cluster.x-k8s.io/control-plane-name": name})
        } else {
            json!({DEPLOYMENT_NAME: name})
        };
        let given = shape::first(
            &self.object["spec"],
            &[
                "/template/metadata/labels",
                "/machineTemplate/metadata/labels",
            ],
        );
        merged(&[
            given,
            &own,
            &json!({CLUSTER_NAME: api::name(cluster), REVISION: self.revision}),
        ])
    }

    /// Applies the current `MachineSet`, and deletes those that have run empty.
    fn machine_set(&self, world: &World, cluster: &Value, current: usize) -> Result<Object> {
        for set in self.sets.iter().filter(|set| !self.is_current(set)) {
            if !self
                .machines
                .iter()
                .any(|machine| shape::is_owned_by(machine, set))
            {
                world.delete(set)?;
            }
        }
        let labels = self.labels(cluster);
        world.apply(json!({
            "apiVersion": world.version.api_version(), "kind": "MachineSet",
            "metadata": {
                "name": format!("{}-{}", api::name(&self.object), self.revision),
                "namespace": shape::namespace(cluster), "labels": labels,
                "ownerReferences": [shape::owner(&self.object)],
            },
            "spec": {
                "clusterName": api::name(cluster), "replicas": self.wanted().min(current + 1),
                "selector": {"matchLabels": labels}, "template": self.object["spec"]["template"],
            },
        }))
    }

    fn add_machine(&self, world: &World, cluster: &Value, owner: &Value) -> Result<()> {
        let name = format!(
            "{}-{}",
            api::name(owner),
            shape::suffix(&fastrand::u64(..).into())
        );
        let mut metadata = json!({"name": name, "namespace": shape::namespace(cluster), "labels": self.labels(cluster)});
        if !self.is_control_plane() {
            metadata["labels"]["cluster.x-k8s.io/set-name"] = api::name(owner).into();
        }
        let template = world.require(cluster, shape::machine_template(&self.object))?;
        let mut infrastructure = json!({
            "apiVersion": template["apiVersion"], "kind": text(&template["kind"]).trim_end_matches("Template"),
            "metadata": metadata, "spec": merged(&[&template["spec"]["template"]["spec"]]),
        });
        metadata["finalizers"] = json!([MACHINE_FINALIZER]);
        metadata["ownerReferences"] = json!([shape::owner(owner)]);
        let machine = world.apply(json!({
            "apiVersion": world.version.api_version(), "kind": "Machine", "metadata": metadata,
            "spec": {
                "clusterName": api::name(cluster),
                "version": shape::first(&self.object["spec"], &["/version", "/template/spec/version"]),
                "bootstrap": {"dataSecretName": name},
                "infrastructureRef": world.version.reference(&infrastructure),
            },
        }))?;
        infrastructure["metadata"]["ownerReferences"] = json!([shape::owner(&machine)]);
        infrastructure["metadata"]["annotations"] =
            json!({"cluster.x-k8s.io/cloned-from-name": api::name(&template)});
        world.apply(infrastructure).map(drop)
    }
}

pub fn has_node(machine: &Value) -> bool {
    machine["status"]["nodeRef"].is_object()
}

pub fn is_ready(machine: &Value) -> bool {
    api::condition(machine, "NodeHealthy") == "True" && !api::is_deleting(machine)
}
