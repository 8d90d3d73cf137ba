//! One tenant's life: infrastructure, kubeconfig, control plane, workers, and the reverse.

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    Hold, Script,
    machines::{self, CONTROL_PLANE, Group, MACHINE_FINALIZER},
    report::{self, Progress},
    shape::{self, CLUSTER_NAME},
    topology,
    world::{Object, World},
};
use crate::{
    api::{self, text},
    cluster::{self, Cluster},
    kubelet::Node,
    mirror::Mirror,
    pki::Authority,
    port::Port,
    runtime::block_on,
};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";

pub struct Tenant {
    pub id: String,
    servers: Servers,
    progress: Progress,
}

enum Servers {
    Wanted,
    Starting(mpsc::Receiver<Cluster>),
    Running {
        nodes: Mirror,
        cluster: Arc<Cluster>,
    },
    Pretended(Port, Box<Authority>),
}

/// The objects that hang off a Cluster.
pub struct Family {
    pub cluster: Object,
    pub infrastructure: Option<Object>,
    pub control_plane: Option<Group>,
    pub workers: Vec<Group>,
}

impl Family {
    fn read(world: &World, id: &str) -> Result<Self> {
        let cluster = world.get("Cluster", id)?.context("the Cluster is gone")?;
        let group = |object| Group::new(world, &cluster, object);
        Ok(Self {
            infrastructure: world.follow(&cluster, &cluster["spec"]["infrastructureRef"])?,
            control_plane: world
                .follow(&cluster, &cluster["spec"]["controlPlaneRef"])?
                .map(group)
                .transpose()?,
            workers: world
                .members("MachineDeployment", &cluster)?
                .into_iter()
                .map(group)
                .collect::<Result<_>>()?,
            cluster,
        })
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.control_plane.iter().chain(&self.workers)
    }
}

impl Tenant {
    pub fn new(id: &str, is_real: bool) -> Self {
        let servers = if is_real {
            Servers::Wanted
        } else {
            Servers::Pretended(Port::reserve(), Authority::new().into())
        };
        Self {
            id: id.to_owned(),
            servers,
            progress: Progress::default(),
        }
    }

    pub fn servers(&self) -> Option<Arc<Cluster>> {
        match &self.servers {
            Servers::Running { cluster, .. } => Some(Arc::clone(cluster)),
            Servers::Wanted | Servers::Starting(_) | Servers::Pretended(..) => None,
        }
    }

    /// Machines move before the topology does, and the report comes last. So, as upstream, there is
    /// a moment when a change has been observed and nothing says that work is left.
    pub fn step(&mut self, world: &World, cluster: &Object, script: &Script) -> Result<()> {
        if script.hold == Some(Hold::Everything) {
            return Ok(());
        }
        self.progress.paused = cluster["spec"]["paused"] == true
            || cluster["metadata"]["annotations"]["cluster.x-k8s.io/paused"].is_string();
        let mut outcome = Ok(());
        if !self.progress.paused {
            world.add(cluster, "finalizers", FINALIZER.into())?;
            let family = Family::read(world, &self.id)?;
            if api::is_deleting(cluster) {
                if !take_down(world, &family)? {
                    return world.remove_finalizer(&family.cluster, FINALIZER);
                }
            } else {
                outcome = self.provision(world, &family, script);
            }
            outcome = outcome.and(self.step_machines(world, script));
        }
        let mut family = Family::read(world, &self.id)?;
        if let Some(class) = shape::class_id(cluster)
            && !self.progress.paused
            && !api::is_deleting(cluster)
        {
            let result = topology::reconcile(world, &family.cluster, &class);
            self.progress.topology = Some(result.map_err(|error| format!("{error:#}")));
            // The Cluster stays as it was read, so that no later generation is claimed.
            family = Family {
                cluster: family.cluster,
                ..Family::read(world, &self.id)?
            };
        }
        outcome.and(report::publish(world, &family, &self.progress))
    }

    fn provision(&mut self, world: &World, family: &Family, script: &Script) -> Result<()> {
        let cluster = &family.cluster;
        let (Some(infrastructure), Some(control_plane)) =
            (&family.infrastructure, &family.control_plane)
        else {
            return Ok(());
        };
        adopt(world, family)?;
        self.progress.infrastructure_problem = match &script.hold {
            Some(Hold::Infrastructure(message)) => Some(message.clone()),
            Some(Hold::Nodes | Hold::Everything) | None => None,
        };
        let address = if self.progress.infrastructure_problem.is_none() {
            self.start_servers(world)?
        } else {
            None
        };
        let problem = self.progress.infrastructure_problem.as_deref();
        world.report(
            infrastructure,
            report::infrastructure(address.is_some(), problem),
        )?;
        let Some(port) = address else { return Ok(()) };
        if !self.progress.provisioned {
            if text(&cluster["spec"]["controlPlaneEndpoint"]["host"]).is_empty() {
                world.patch(
                    cluster,
                    json!({"spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": port}}}),
                )?;
            }
            self.progress.provisioned = true;
            return Ok(());
        }
        if control_plane.is_hosted() {
            // Kamaji says that it is initialized before it writes the kubeconfig.
            self.progress.hosted_version = control_plane.object["spec"]["version"].clone();
            if !std::mem::replace(&mut self.progress.initialized, true) {
                return Ok(());
            }
        }
        self.progress.initialized |= control_plane
            .machines
            .iter()
            .any(|machine| machines::has_node(machine));
        self.write_secrets(world, cluster, &control_plane.object, port)
    }

    /// The API server's port, once there is one.
    fn start_servers(&mut self, world: &World) -> Result<Option<u16>> {
        match &self.servers {
            Servers::Wanted => {
                let (started, starting) = mpsc::channel();
                let changed = Arc::clone(&world.changed);
                std::thread::spawn(move || {
                    started.send(Cluster::with_nodes(0)).ok();
                    changed.notify_one();
                });
                self.servers = Servers::Starting(starting);
            }
            Servers::Starting(starting) => {
                if let Ok(cluster) = starting.try_recv() {
                    let nodes = block_on(Mirror::start(&cluster.0, "Node", &world.changed))?;
                    self.servers = Servers::Running {
                        nodes,
                        cluster: Arc::new(cluster),
                    };
                }
            }
            Servers::Running { cluster, .. } => return Ok(Some(cluster.servers.port())),
            Servers::Pretended(port, _) => return Ok(Some(port.address().port())),
        }
        Ok(None)
    }

    /// Writes each Secret only if it is missing, so a test may put another kubeconfig there.
    fn write_secrets(
        &self,
        world: &World,
        cluster: &Value,
        owner: &Value,
        port: u16,
    ) -> Result<()> {
        let authority = match &self.servers {
            Servers::Running { cluster, .. } => &cluster.authority,
            Servers::Pretended(_, authority) => authority,
            Servers::Wanted | Servers::Starting(_) => return Ok(()),
        };
        for (purpose, key) in [("ca", "tls.crt"), ("kubeconfig", "value")] {
            if world
                .get("Secret", &format!("{}-{purpose}", self.id))?
                .is_some()
            {
                continue;
            }
            let content = if purpose == "ca" {
                authority.pem()
            } else {
                let admin = authority.client("kubernetes-admin", "system:masters");
                cluster::kubeconfig(
                    &format!("https://127.0.0.1:{port}"),
                    &authority.pem(),
                    &json!({
                        "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
                        "client-key-data": BASE64_STANDARD.encode(admin.key),
                    }),
                )
            };
            world.apply(json!({
                "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
                "metadata": {
                    "name": format!("{}-{purpose}", api::name(cluster)), "namespace": shape::namespace(cluster),
                    "labels": {CLUSTER_NAME: api::name(cluster)}, "ownerReferences": [shape::owner(owner)],
                },
                "data": {key: BASE64_STANDARD.encode(content)},
            }))?;
        }
        Ok(())
    }

    fn step_machines(&self, world: &World, script: &Script) -> Result<()> {
        let family = Family::read(world, &self.id)?;
        for group in family.groups() {
            for machine in &group.machines {
                self.step_machine(world, group, machine, script)?;
            }
        }
        let family = Family::read(world, &self.id)?;
        let may_grow = self.progress.provisioned && !api::is_deleting(&family.cluster);
        let mut moving = family
            .groups()
            .filter(|group| may_grow || api::is_deleting(&group.object));
        moving.try_for_each(|group| group.step(world, &family.cluster))
    }

    /// Provisioning, Provisioned, then Running once there is a Node.
    fn step_machine(
        &self,
        world: &World,
        group: &Group,
        machine: &Value,
        script: &Script,
    ) -> Result<()> {
        let name = api::name(machine);
        let infrastructure = world.follow(machine, &machine["spec"]["infrastructureRef"])?;
        let may_boot = group.is_control_plane() || self.progress.initialized;
        let phase = match text(&machine["status"]["phase"]) {
            "Deleting" if infrastructure.is_none() => {
                if let Servers::Running { cluster, .. } = &self.servers {
                    block_on(cluster.0.delete("Node", name))?;
                }
                return world.remove_finalizer(machine, MACHINE_FINALIZER);
            }
            _ if api::is_deleting(machine) => "Deleting",
            "" | "Pending" if may_boot => "Provisioning",
            "" | "Pending" => "Pending",
            "Provisioning" => "Provisioned",
            "Provisioned" if script.hold == Some(Hold::Nodes) => "Provisioned",
            _ => "Running",
        };
        match (phase, &infrastructure) {
            ("Deleting", Some(infrastructure)) => world.delete(infrastructure)?,
            ("Provisioned", Some(infrastructure)) => {
                world.report(infrastructure, report::infrastructure(true, None))?;
            }
            _ => {}
        }
        let node = match &self.servers {
            _ if phase != "Running" => None,
            Servers::Running { cluster, nodes } => {
                if !machines::has_node(machine) && nodes.get(name).is_none() {
                    nodes.remember(block_on(cluster.0.create(&node_of(machine).object()))?);
                }
                nodes.get(name)
            }
            _ if script.networked => Some(node_of(machine).networked().object().into()),
            _ => Some(node_of(machine).object().into()),
        };
        world.report(
            machine,
            report::machine(world.version, group, machine, phase, node.as_deref()),
        )
    }
}

fn node_of(machine: &Value) -> Node {
    let node = Node::new(api::name(machine)).version(text(&machine["spec"]["version"]));
    if machine["metadata"]["labels"][CONTROL_PLANE].is_string() {
        node.control_plane()
    } else {
        node
    }
}

/// The Cluster comes to own and label what it refers to, the templates of its groups included.
fn adopt(world: &World, family: &Family) -> Result<()> {
    let cluster = &family.cluster;
    let owner = shape::owner(cluster);
    for object in family
        .infrastructure
        .iter()
        .chain(family.groups().map(|group| &group.object))
    {
        let object = world.add(object, "ownerReferences", owner.clone())?;
        if shape::label(&object, CLUSTER_NAME).is_empty() {
            world.patch(
                &object,
                json!({"metadata": {"labels": {CLUSTER_NAME: api::name(cluster)}}}),
            )?;
        }
        let bootstrap = &object["spec"]["template"]["spec"]["bootstrap"]["configRef"];
        for reference in [shape::machine_template(&object), bootstrap] {
            if let Some(template) = world.follow(cluster, reference)? {
                world.add(&template, "ownerReferences", owner.clone())?;
            }
        }
    }
    Ok(())
}

/// Deletes the workers, or else the control plane, or else the infrastructure, and says whether
/// anything was left.
fn take_down(world: &World, family: &Family) -> Result<bool> {
    if !family.workers.is_empty() {
        family
            .workers
            .iter()
            .try_for_each(|group| world.delete(&group.object))?;
    } else if let Some(control_plane) = &family.control_plane {
        world.delete(&control_plane.object)?;
    } else if let Some(infrastructure) = &family.infrastructure {
        let id = format!("{}-kubeconfig", api::id(&family.cluster));
        world
            .get("Secret", &id)?
            .map(|secret| world.delete(&secret))
            .transpose()?;
        world.delete(infrastructure)?;
    } else {
        return Ok(false);
    }
    Ok(true)
}
