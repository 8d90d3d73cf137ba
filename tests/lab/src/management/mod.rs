//! A management cluster with a stand-in for the Cluster API controllers.
//!
//! The stand-in makes the same objects as the real ones, and reports on them in the same order,
//! one step at a time. `docs/guides/lab.md` lists where it falls short of them.

mod admission;
mod class;
mod crds;
mod machines;
mod report;
mod shape;
mod tenant;
mod topology;
mod world;

use std::{
    collections::{HashMap, HashSet},
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

pub use crds::Provider;
use serde_json::Value;
pub use shape::Version;
use tokio::sync::Notify;

use self::{admission::Webhook, tenant::Tenant, world::World};
use crate::{
    api::{self, text},
    client::eventually,
    cluster::{COLLECTORS, Cluster},
    runtime::block_on,
};

/// How long each stage lasts at least, so that a wait which ends too early can be caught.
const STEP: Duration = Duration::from_millis(100);

/// A way in which a tenant gets stuck. To block its deletion, put a finalizer on one of its
/// Machines or infrastructure machines.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The infrastructure cluster is not ready, with this message.
    Infrastructure(String),
    /// New machines are provisioned, but no Node appears for them.
    Nodes,
    /// The stand-in does not touch the tenant at all, so a test may write its status.
    Everything,
}

/// What a test has asked of one tenant, and what it may ask for.
#[derive(Clone, Default)]
struct Script {
    hold: Option<Hold>,
    networked: bool,
    servers: Option<Arc<Cluster>>,
}

#[derive(Default)]
struct Shared {
    scripts: Mutex<HashMap<String, Script>>,
    /// Namespaces that no test looks at any more.
    abandoned: Mutex<HashSet<String>>,
    changed: Arc<Notify>,
    stopping: AtomicBool,
}

impl Shared {
    fn script<T>(&self, id: &str, access: impl FnOnce(&mut Script) -> T) -> T {
        access(
            self.scripts
                .lock()
                .unwrap()
                .entry(id.to_owned())
                .or_default(),
        )
    }
}

/// It serves Cluster API's own kinds, kubeadm's and the `Dev` infrastructure's in one version, and
/// dereferences to its [`Cluster`]. Tenants are named `namespace/name`, and need not exist yet.
///
/// The CRDs have open schemas, unless `LAB_CRDS` names a folder of upstream's.
pub struct Management {
    shared: Arc<Shared>,
    controllers: Option<JoinHandle<()>>,
    webhook: Webhook,
    cluster: Cluster,
}

impl Management {
    /// Each tenant gets a real control plane, and each of its Machines a node.
    pub fn with_tenants(version: Version) -> Self {
        Self::start(version, true)
    }

    /// Tenants get no servers, which is far cheaper. Their kubeconfigs lead to a closed port, and
    /// their Machines are not Ready until [`Self::pretend_cni`].
    pub fn objects_only(version: Version) -> Self {
        Self::start(version, false)
    }

    fn start(version: Version, real_tenants: bool) -> Self {
        let cluster = Cluster::api_only();
        crds::install(&cluster, &crds::standard(version));
        // Only now, because the garbage collector is slow to notice new kinds.
        cluster.servers.start_controllers(COLLECTORS);
        let management = Self::control(cluster, version, real_tenants);
        management.webhook.await_calls(&management.cluster, version);
        management
    }

    /// Plays the controllers on a cluster that will come by [`Self::crds`] in another way.
    pub fn on(cluster: Cluster, version: Version) -> Self {
        Self::control(cluster, version, true)
    }

    /// The CRDs of the core, kubeadm and `Dev` providers, and of `more`.
    pub fn crds(version: Version, more: &[Provider]) -> Vec<Value> {
        let mut packages = crds::standard(version);
        packages.extend(more.iter().flat_map(|provider| provider.packages()));
        crds::definitions(&packages)
    }

    fn control(cluster: Cluster, version: Version, real_tenants: bool) -> Self {
        let webhook = Webhook::start(&cluster);
        let shared = Arc::<Shared>::default();
        let (api, controlled) = (cluster.0.clone(), Arc::clone(&shared));
        let controllers = std::thread::spawn(move || {
            let world = World::new(api, version, Arc::clone(&controlled.changed));
            control(&world, &controlled, real_tenants);
        });
        Self {
            shared,
            controllers: Some(controllers),
            webhook,
            cluster,
        }
    }

    /// Serves another provider's kinds. The garbage collector takes up to 30 s to notice them.
    pub fn install(&self, provider: Provider) {
        crds::install(&self.cluster, &provider.packages());
    }

    /// A tenant's own cluster, once it has started.
    #[track_caller]
    pub fn tenant(&self, id: &str) -> Arc<Cluster> {
        eventually(&format!("tenant {id} has servers"), || {
            self.started_tenant(id)
        })
    }

    /// The same, without waiting.
    pub fn started_tenant(&self, id: &str) -> Option<Arc<Cluster>> {
        self.shared.script(id, |script| script.servers.clone())
    }

    /// Makes the Machines of a tenant without servers turn Ready as they join.
    pub fn pretend_cni(&self, id: &str) {
        self.direct(id, |script| script.networked = true);
    }

    pub fn hold(&self, id: &str, hold: Hold) {
        self.direct(id, |script| script.hold = Some(hold));
    }

    /// Ends a hold.
    pub fn release(&self, id: &str) {
        self.direct(id, |script| script.hold = None);
    }

    /// Stops all work in a namespace, so that what a test has left there costs later tests nothing.
    pub fn abandon(&self, namespace: &str) {
        self.shared
            .abandoned
            .lock()
            .unwrap()
            .insert(namespace.to_owned());
    }

    fn direct(&self, id: &str, change: impl FnOnce(&mut Script)) {
        self.shared.script(id, change);
        self.shared.changed.notify_one();
    }
}

impl Deref for Management {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Management {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.shared.changed.notify_one();
        self.controllers.take().map(JoinHandle::join);
    }
}

/// Takes every tenant and class one step further whenever anything has changed.
fn control(world: &World, shared: &Shared, real_tenants: bool) {
    let mut tenants = HashMap::<String, Tenant>::new();
    let mut last_errors = Vec::new();
    while !shared.stopping.load(Ordering::Relaxed) {
        let mut errors = Vec::new();
        let abandoned = shared.abandoned.lock().unwrap().clone();
        let is_tended = |object: &Value| !abandoned.contains(shape::namespace(object));
        let Ok(clusters) = world.all("Cluster", is_tended) else {
            // Cluster API is not installed yet.
            std::thread::sleep(Duration::from_secs(1));
            continue;
        };
        tenants.retain(|uid, tenant| {
            let exists = clusters
                .iter()
                .any(|cluster| cluster["metadata"]["uid"] == **uid);
            if !exists {
                shared.script(&tenant.id, |script| script.servers = None);
            }
            exists
        });
        for cluster in clusters {
            let (id, uid) = (api::id(&cluster), text(&cluster["metadata"]["uid"]));
            let tenant = tenants.entry(uid.to_owned());
            let tenant = tenant.or_insert_with(|| Tenant::new(&id, real_tenants));
            let script = shared.script(&id, |script| script.clone());
            errors.extend(
                tenant
                    .step(world, &cluster, &script)
                    .err()
                    .map(|e| format!("{id}: {e:#}")),
            );
            shared.script(&id, |script| script.servers = tenant.servers());
        }
        // Classes come last, so that their clusters see an edit before it is observed.
        errors.extend(
            class::reconcile_all(world, is_tended)
                .err()
                .map(|error| format!("{error:#}")),
        );

        // Conflicts are routine; only an error that repeats is worth a line.
        for error in errors.iter().filter(|error| last_errors.contains(*error)) {
            eprintln!("[Cluster API stand-in] {error}");
        }
        std::thread::sleep(STEP);
        let patience = Duration::from_secs(if errors.is_empty() { 3600 } else { 1 });
        block_on(async {
            tokio::time::timeout(patience, shared.changed.notified())
                .await
                .ok()
        });
        last_errors = errors;
    }
}
