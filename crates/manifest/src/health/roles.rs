//! Telling from its template what a workload is for, where that changes what a wait may expect.

use serde_json::Value;

use super::nodes::UNINITIALIZED;
use crate::{Json, Object};

fn pod(workload: &Object) -> &Value {
    workload.at("/spec/template/spec")
}

/// A DaemonSet on the host's network that mounts a CNI folder, such as `/etc/cni/net.d` or `/opt/cni/bin`.
pub fn is_cni_agent(workload: &Object) -> bool {
    let is_cni_folder = |volume: &Value| {
        volume
            .text("/hostPath/path")
            .split('/')
            .any(|part| part == "cni")
    };
    workload.is("apps", "DaemonSet")
        && pod(workload).flag("/hostNetwork")
        && pod(workload).items("/volumes").iter().any(is_cni_folder)
}

/// An agent with no probe is ready the moment it starts, also between crashes.
pub(super) fn is_unprobed_agent(workload: &Object) -> bool {
    let has_probe = |container: &Value| {
        !container["readinessProbe"].is_null() || !container["startupProbe"].is_null()
    };
    is_cni_agent(workload) && !pod(workload).items("/containers").iter().any(has_probe)
}

/// A cloud controller manager, which may have to run before the CNI can.
pub(super) fn is_cloud_controller(workload: &Object) -> bool {
    let tolerates = |toleration: &Value| match toleration.text("/key") {
        "" => toleration["operator"] == "Exists",
        key => key == UNINITIALIZED,
    };
    let is_one = |container: &Value| {
        let words = container
            .items("/command")
            .iter()
            .chain(container.items("/args"));
        words.chain([&container["image"]]).any(|word| {
            ["cloud-controller", "cloud-provider"]
                .iter()
                .any(|sign| word.text("").contains(sign))
        })
    };
    pod(workload).items("/tolerations").iter().any(tolerates)
        && pod(workload).items("/containers").iter().any(is_one)
}
