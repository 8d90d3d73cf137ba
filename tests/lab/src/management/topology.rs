//! From a class to a cluster's own objects.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    class,
    shape::{self, CLUSTER_NAME, POOL_NAME, Version, merged},
    world::{Object, World},
};
use crate::api::{self, items, text};

const OWNED: &str = "topology.cluster.x-k8s.io/owned";
const DEFER: &str = "topology.cluster.x-k8s.io/defer-upgrade";
const MINIMUM: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";

struct Topology<'a> {
    world: &'a World,
    cluster: &'a Value,
    class: &'a Value,
}

/// Makes the objects match the topology, and says whether an upgrade is under way.
pub fn reconcile(world: &World, cluster: &Value, class_id: &str) -> Result<bool> {
    let class = world.get("ClusterClass", class_id)?;
    let class = &*class.with_context(|| format!("ClusterClass {class_id} not found"))?;
    ensure!(
        class::is_observed(class),
        "ClusterClass is not successfully reconciled: ClusterClass.status.observedGeneration must be {}, but is {}",
        class["metadata"]["generation"],
        class["status"]["observedGeneration"].as_u64().unwrap_or(0),
    );
    let variables = class::admit(class, cluster)?;
    if variables != items(&cluster["spec"]["topology"]["variables"]) {
        let cluster = world.patch(
            cluster,
            json!({"spec": {"topology": {"variables": variables}}}),
        )?;
        return Topology {
            world,
            cluster: &cluster,
            class,
        }
        .reconcile();
    }
    Topology {
        world,
        cluster,
        class,
    }
    .reconcile()
}

impl Topology<'_> {
    fn reconcile(&self) -> Result<bool> {
        let (world, cluster) = (self.world, self.cluster);
        let infrastructure = world.apply(self.instance(&self.class["spec"]["infrastructure"])?)?;
        let control_plane = self.control_plane()?;
        if cluster["spec"]["controlPlaneRef"].is_null() {
            world.patch(
                cluster,
                json!({
                    "metadata": {"labels": self.labels(None)},
                    "spec": {
                        "controlPlaneRef": world.version.reference(&control_plane),
                        "infrastructureRef": world.version.reference(&infrastructure),
                    },
                }),
            )?;
        }

        let version = &cluster["spec"]["topology"]["version"];
        let running = &control_plane["status"]["version"];
        let workers_must_wait = running.is_string() && running != version;
        let mut groups = vec![control_plane];
        for pool in shape::pools(cluster) {
            groups.push(self.deployment(pool, workers_must_wait)?);
        }
        self.prune(&groups)?;
        let machines = world.members("Machine", cluster)?;
        Ok(workers_must_wait
            || machines
                .iter()
                .any(|machine| machine["spec"]["version"] != *version))
    }

    fn control_plane(&self) -> Result<Object> {
        let part = &self.class["spec"]["controlPlane"];
        let topology = &self.cluster["spec"]["topology"];
        let mut object = self.instance(part)?;
        let metadata = self.metadata(
            &part["metadata"],
            &topology["controlPlane"]["metadata"],
            None,
        );
        for key in ["labels", "annotations"] {
            object["metadata"][key] = merged(&[&object["metadata"][key], &metadata[key]]);
        }
        object["spec"]["version"] = topology["version"].clone();
        if let Some(replicas) = topology["controlPlane"].get("replicas") {
            object["spec"]["replicas"] = replicas.clone();
        }
        if let Some(machines) = part.get("machineInfrastructure") {
            let contract = Version::of(&object);
            let reference = contract.reference(&*self.copy(machines, None)?);
            let template = &mut object["spec"]["machineTemplate"];
            template["metadata"] = metadata;
            match contract {
                Version::V1beta1 => template["infrastructureRef"] = reference,
                Version::V1beta2 => template["spec"]["infrastructureRef"] = reference,
            }
        }
        self.world.apply(object)
    }

    fn deployment(&self, pool: &Value, must_wait: bool) -> Result<Object> {
        let (world, cluster) = (self.world, self.cluster);
        let worker =
            shape::worker_class(self.class, &pool["class"]).context("no such worker class")?;
        let name = self.name(Some(pool), &cluster["metadata"]["uid"]);
        let live = world.get(
            "MachineDeployment",
            &format!("{}/{name}", shape::namespace(cluster)),
        )?;
        let is_deferred = |live: &Value| {
            pool["metadata"]["annotations"][DEFER].is_string()
                && live["spec"]["template"]["spec"]["version"]
                    != cluster["spec"]["topology"]["version"]
        };
        if let Some(live) = live.as_ref().filter(|live| must_wait || is_deferred(live)) {
            return Ok(live.clone());
        }
        let metadata = self.metadata(&worker["metadata"], &pool["metadata"], Some(pool));
        let minimum = text(&metadata["annotations"][MINIMUM]).parse().ok();
        let current = live.and_then(|live| live["spec"]["replicas"].as_u64());
        // Only within the autoscaler's bounds does Cluster API keep a size that is no longer applied.
        let replicas = (pool["replicas"].as_u64()).or(minimum.and(current.max(minimum)));
        let copy = |part| {
            Ok::<_, anyhow::Error>(
                world
                    .version
                    .reference(&*self.copy(&worker[part], Some(pool))?),
            )
        };
        let mut deployment = json!({
            "apiVersion": world.version.api_version(), "kind": "MachineDeployment",
            "metadata": merged(&[&self.identity(&name), &metadata]),
            "spec": {
                "clusterName": api::name(cluster),
                "selector": {"matchLabels": self.labels(Some(pool))},
                "template": {
                    "metadata": metadata,
                    "spec": {
                        "clusterName": api::name(cluster), "version": cluster["spec"]["topology"]["version"],
                        "bootstrap": {"configRef": copy("bootstrap")?},
                        "infrastructureRef": copy("infrastructure")?,
                    },
                },
            },
        });
        if let Some(replicas) = replicas {
            deployment["spec"]["replicas"] = replicas.into();
        }
        if let Some(domain) = pool.get("failureDomain").or(worker.get("failureDomain")) {
            deployment["spec"]["template"]["spec"]["failureDomain"] = domain.clone();
        }
        if let Some(rollout) = pool.get("rollout") {
            deployment["spec"]["rollout"] = rollout.clone();
        }
        world.apply(deployment)
    }

    /// Deletes the pools that were dropped, and the copies of templates that no group uses.
    fn prune(&self, groups: &[Object]) -> Result<()> {
        let is_ours = |object: &Value| {
            object["metadata"]["labels"][OWNED].is_string()
                && shape::is_owned_by(object, self.cluster)
        };
        for deployment in self.world.all("MachineDeployment", is_ours)? {
            if !groups
                .iter()
                .any(|group| api::name(group) == api::name(&deployment))
            {
                self.world.delete(&deployment)?;
            }
        }
        let references = groups.iter().flat_map(|group| {
            [
                shape::machine_template(group),
                &group["spec"]["template"]["spec"]["bootstrap"]["configRef"],
            ]
        });
        let used: Vec<_> = references
            .filter(|reference| !reference.is_null())
            .collect();
        for kind in used.iter().map(|reference| text(&reference["kind"])) {
            for copy in self.world.all(kind, is_ours)? {
                if !used
                    .iter()
                    .any(|reference| reference["name"] == api::name(&copy))
                {
                    self.world.delete(&copy)?;
                }
            }
        }
        Ok(())
    }

    /// The object that a template describes.
    fn instance(&self, part: &Value) -> Result<Value> {
        let template = self.world.require(self.class, shape::template_of(part))?;
        let name = self.name(
            None,
            &json!([self.cluster["metadata"]["uid"], template["kind"]]),
        );
        let mut object = self.clone_of(&template, &name, None);
        object["kind"] = text(&template["kind"]).trim_end_matches("Template").into();
        object["spec"] = merged(&[&template["spec"]["template"]["spec"]]);
        Ok(object)
    }

    /// The cluster's own copy of a template. Equal content gives an equal name, and so no rollout.
    fn copy(&self, part: &Value, pool: Option<&Value>) -> Result<Object> {
        let template = self.world.require(self.class, shape::template_of(part))?;
        let inputs = class::patch_inputs(self.class, self.cluster, &template, pool);
        let name = self.name(pool, &json!([template["kind"], template["spec"], inputs]));
        let mut copy = self.clone_of(&template, &name, pool);
        class::patch(&mut copy, &inputs);
        self.world.apply(copy)
    }

    fn clone_of(&self, template: &Value, name: &str, pool: Option<&Value>) -> Value {
        let mut metadata = self.identity(name);
        metadata["labels"] = self.labels(pool);
        metadata["annotations"] = json!({
            "cluster.x-k8s.io/cloned-from-name": api::name(template),
            "cluster.x-k8s.io/cloned-from-groupkind": format!("{}.{}", text(&template["kind"]), shape::group(template)),
        });
        json!({
            "apiVersion": template["apiVersion"], "kind": template["kind"],
            "metadata": metadata, "spec": merged(&[&template["spec"]]),
        })
    }

    fn name(&self, pool: Option<&Value>, seed: &Value) -> String {
        let pool = pool
            .map(|pool| format!("-{}", text(&pool["name"])))
            .unwrap_or_default();
        format!("{}{pool}-{}", api::name(self.cluster), shape::suffix(seed))
    }

    fn identity(&self, name: &str) -> Value {
        let owners = [shape::owner(self.cluster)];
        json!({"name": name, "namespace": shape::namespace(self.cluster), "ownerReferences": owners})
    }

    fn labels(&self, pool: Option<&Value>) -> Value {
        let mut labels = json!({CLUSTER_NAME: api::name(self.cluster), OWNED: ""});
        if let Some(pool) = pool {
            labels[POOL_NAME] = pool["name"].clone();
        }
        labels
    }

    /// The labels and annotations of a group of machines.
    fn metadata(&self, of_class: &Value, of_topology: &Value, pool: Option<&Value>) -> Value {
        let labels = merged(&[
            &of_class["labels"],
            &of_topology["labels"],
            &self.labels(pool),
        ]);
        let annotations = merged(&[&of_class["annotations"], &of_topology["annotations"]]);
        json!({"labels": labels, "annotations": annotations})
    }
}
