//! What the cluster's controllers do. They act between commands, and while the provider watches.

use std::sync::Arc;

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::{
    Cluster, PAUSED,
    api::{CORE, PLANES},
    key,
    units::edition,
};

impl Cluster {
    /// Runs every controller until none has work left.
    pub fn settle(&mut self) {
        if self.due.is_some_and(|due| due <= self.now) {
            (self.due, self.settled) = (None, 0);
        }
        self.aside(|cluster| {
            while std::mem::replace(&mut cluster.settled, cluster.version) != cluster.version {
                cluster.each("DaemonSet", Self::run_daemons);
                cluster.each("Deployment", Self::roll);
                cluster.each("Job", Self::run_job);
                cluster.each("ClusterClass", Self::accept_class);
                cluster.each("Cluster", Self::tend_tenant);
                cluster.each("Namespace", Self::empty_namespace);
            }
        });
    }

    fn each(&mut self, kind: &str, act: fn(&mut Self, &Object)) {
        for object in self.all(kind) {
            act(self, &object);
        }
    }

    pub(super) fn amend(&mut self, object: &Object, path: &[&str], value: Value) {
        if *path.iter().fold(object.json(), |place, key| &place[key]) != value {
            let mut next = object.clone();
            next.set(path, value);
            self.put(next);
        }
    }

    fn roll(&mut self, deployment: &Object) {
        let ready = u8::from(works(deployment));
        let status = json!({"observedGeneration": deployment.generation(), "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready, "availableReplicas": ready});
        self.amend(deployment, &["status"], status);
    }

    fn run_job(&mut self, job: &Object) {
        let end = if works(job) { "Complete" } else { "Failed" };
        let status = json!({"conditions": [{"type": end, "status": "True"}]});
        self.amend(job, &["status"], status);
    }

    fn empty_namespace(&mut self, namespace: &Object) {
        if !namespace.is_terminating() {
            return;
        }
        for object in self.within(namespace.name()) {
            self.delete(&object.to_string());
        }
        if self.within(namespace.name()).is_empty() {
            self.remove(namespace);
        }
    }

    /// A class owns its templates, and is observed only while they all exist.
    fn accept_class(&mut self, class: &Object) {
        let mut is_whole = true;
        for slot in [
            "infrastructure",
            "controlPlane",
            "controlPlane/machineInfrastructure",
        ] {
            let reference = class.at(&format!("/spec/{slot}/templateRef"));
            is_whole &= self.own(class, reference);
        }
        if is_whole {
            let status = json!({"observedGeneration": class.generation()});
            self.amend(class, &["status"], status);
        }
    }

    /// Returns whether the target exists.
    fn own(&mut self, owner: &Object, target: &Value) -> bool {
        let key = key(
            target.text("/kind"),
            owner.namespace(),
            target.text("/name"),
        );
        let found = self.get(&key).cloned();
        if let Some(target) = &found {
            self.amend(target, &["metadata", "ownerReferences"], owners(owner));
        }
        found.is_some()
    }

    /// Takes one step with a tenant, which has a control plane of one Machine.
    fn tend_tenant(&mut self, tenant: &Object) {
        let (namespace, name) = (tenant.namespace(), tenant.name());
        let home = self.get(&key("Namespace", "", namespace));
        // They may see an edit of the class before they see a pause that came first.
        let is_paused = tenant.annotation(PAUSED).is_some();
        if self.is_held || (is_paused && (tenant.holds("Paused") || tenant.is_terminating())) {
            return;
        } else if tenant.is_terminating() {
            return self.remove(tenant);
        } else if home.is_none_or(|home| home.is_terminating()) {
            return;
        } else if tenant.finalizers().is_empty() {
            let finalizers = json!(["cluster.cluster.x-k8s.io"]);
            return self.amend(tenant, &["metadata", "finalizers"], finalizers);
        }
        let plane_name = format!("{name}-cp");
        let plane_key = key("KubeadmControlPlane", namespace, &plane_name);
        let mut wanted = String::new();
        if let Some(class) = tenant.at("/spec/topology/classRef/name").as_str() {
            let Some(class) = self.get(&key("ClusterClass", namespace, class)).cloned() else {
                return;
            };
            let template = class.text("/spec/controlPlane/machineInfrastructure/templateRef/name");
            let Some(template) = self.get(&key("DevMachineTemplate", namespace, template)) else {
                return;
            };
            let vm = template.at("/spec/template/spec/backend/inMemory/vm");
            let duration = vm.text("/provisioning/startupDuration");
            duration.trim_end_matches('s').clone_into(&mut wanted);
            let spec =
                || json!({"spec": {"version": tenant.at("/spec/topology/version"), "replicas": 1}});
            let plane = self.ensure(tenant, (PLANES, "KubeadmControlPlane"), &plane_name, spec);
            let annotations = class.at("/spec/controlPlane/metadata/annotations");
            self.amend(&plane, &["metadata", "annotations"], annotations.clone());
            if tenant.at("/spec/controlPlaneRef").is_null() {
                let reference =
                    json!({"apiGroup": plane.group(), "kind": plane.kind(), "name": plane_name});
                return self.amend(tenant, &["spec", "controlPlaneRef"], reference);
            }
        } else if !(self.own(tenant, tenant.at("/spec/infrastructureRef"))
            && self.own(tenant, tenant.at("/spec/controlPlaneRef")))
        {
            return;
        }
        if let Some(plane) = self.get(&plane_key).cloned() {
            self.run_machine(tenant, &plane, &wanted);
        }
    }

    /// Gives the tenant a Machine of this edition, and reports how that fares.
    fn run_machine(&mut self, tenant: &Object, plane: &Object, wanted: &str) {
        let name = tenant.name();
        let machine = self.get(&key("Machine", tenant.namespace(), name)).cloned();
        let machine = machine.unwrap_or_else(|| {
            let labels = json!({"cluster.x-k8s.io/cluster-name": name, "cluster.x-k8s.io/control-plane": ""});
            let machine = self.started(json!({"metadata": {"labels": labels}}), wanted);
            self.ensure(tenant, (CORE, "Machine"), name, || machine)
        });
        if edition(&machine) != wanted {
            return self.replace(&machine, wanted);
        }
        let is_ready = self.works(&machine);
        let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "observedGeneration": tenant.generation()});
        if machine.at("/status").is_null() || machine.holds("Ready") != is_ready {
            let status =
                json!({"nodeRef": {"name": name}, "conditions": [condition("Ready", is_ready)]});
            self.amend(&machine, &["status"], status);
        }
        let status = json!({
            "observedGeneration": plane.generation(), "version": plane.at("/spec/version"),
            "replicas": 1, "readyReplicas": u8::from(is_ready),
        });
        self.amend(plane, &["status"], status);
        let secret = format!("{name}-kubeconfig");
        self.ensure(tenant, ("v1", "Secret"), &secret, || json!({}));
        let conditions = [
            condition("RemoteConnectionProbe", true),
            condition("TopologyReconciled", true),
            condition("Available", is_ready),
            condition("Paused", tenant.annotation(PAUSED).is_some()),
        ];
        let mut status = json!({
            "observedGeneration": tenant.generation(),
            "initialization": {"controlPlaneInitialized": true},
        });
        status["conditions"] = Vec::from(conditions).into();
        self.amend(tenant, &["status"], status);
    }

    /// Makes an object that `owner` owns, unless it exists.
    pub(super) fn ensure(
        &mut self,
        owner: &Object,
        (version, kind): (&str, &str),
        name: &str,
        body: impl FnOnce() -> Value,
    ) -> Arc<Object> {
        if let Some(live) = self.get(&key(kind, owner.namespace(), name)) {
            return Arc::clone(live);
        }
        let mut object = Object::from(body());
        object.set(&["apiVersion"], version);
        object.set(&["kind"], kind);
        object.set(&["metadata", "name"], name);
        object.set(&["metadata", "ownerReferences"], owners(owner));
        object.set_namespace(owner.namespace());
        self.put(object)
    }
}

fn works(workload: &Object) -> bool {
    workload.text("/spec/template/spec/containers/0/image") != "simulated-bad"
}

fn owners(owner: &Object) -> Value {
    json!([{"apiVersion": owner.api_version(), "kind": owner.kind(), "name": owner.name(), "uid": owner.uid(), "controller": true}])
}
