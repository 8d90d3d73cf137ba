use lab::{Cli, chart};
use serde_json::{Value, json};

use crate::support::{
    Charts, MANAGEMENT, SECRET, assert_secret_not_in_state, calling, class_templates, values,
};

fn spec(kind: &str) -> Value {
    class_templates(kind, "openstack")[0]["spec"]["template"]["spec"].clone()
}

#[test]
fn one_apply_gives_a_hosted_tenant_with_its_network_and_cloud_controller() {
    MANAGEMENT.namespace("openstack");
    let charts = Charts::new()
        .with("calico", chart::cni())
        .with_addon("cloud_controller");
    let arguments = format!(
        r#"name = "hosted"
        namespace          = "openstack"
        kubernetes_version = "v1.33.1"
        identity           = {{ secret = "openstack" }}
        network = {{
          id        = "00000000-0000-4000-8000-000000000001"
          subnet_id = "00000000-0000-4000-8000-000000000002"
        }}
        control_plane = {{ service_annotations = {{ "example.com/internal" = "true" }} }}
        workers       = {{ flavor = "m1.large", image = "ubuntu: 24.04", volume_type = "ssd", ssh_key_name = "ops" }}
        cloud         = {{ auth_url = "https://keystone.invalid/v3", region = "one", credential_id = "id" }}
        cloud_credential_secret = var.secret
        {}"#,
        charts.argument()
    );
    let workspace = calling(
        Cli::Tofu,
        "openstack-kamaji",
        &arguments,
        &MANAGEMENT.provider_block(),
    );
    workspace.apply().assert_never_says("canary");

    let kamaji = spec("KamajiControlPlaneTemplate");
    assert_eq!(kamaji["network"]["serviceType"], "LoadBalancer");
    assert_eq!(kamaji["kubelet"]["preferredAddressTypes"][0], "InternalIP");
    let cluster = spec("OpenStackClusterTemplate");
    assert_eq!(cluster["apiServerLoadBalancer"]["enabled"], false);
    assert_eq!(cluster["disableAPIServerFloatingIP"], true);
    assert_eq!(
        cluster["managedSecurityGroups"]["allNodesSecurityGroupRules"][0]["portRangeMin"],
        179
    );
    let machine = spec("OpenStackMachineTemplate");
    assert_eq!(machine["rootVolume"], json!({"sizeGiB": 50, "type": "ssd"}));
    assert_eq!(machine["image"]["filter"]["name"], "ubuntu: 24.04");
    let registration = &spec("KubeadmConfigTemplate")["joinConfiguration"]["nodeRegistration"];
    assert_eq!(registration["kubeletExtraArgs"][2]["name"], "node-ip");

    let tenant = MANAGEMENT.tenant("openstack/hosted");
    assert_eq!(tenant.names("Node", "", "").len(), 2);
    let network = &values(&tenant, "tigera-operator", "calico")["installation"]["calicoNetwork"];
    assert_eq!(network["ipPools"][0]["cidr"], "10.244.0.0/16");
    let cloud = &values(&tenant, "kube-system", "openstack-ccm")["cloudConfig"];
    assert_eq!(cloud["global"]["application-credential-secret"], SECRET);
    assert_secret_not_in_state(&workspace);
    workspace.assert_empty_plan();
    workspace.destroy();
    assert!(MANAGEMENT.get("ClusterClass", "openstack/hosted").is_none());
}
