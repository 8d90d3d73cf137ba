//! `canary`, with an upgrade that only packets can show to be bad.

use lab::Cli;

use crate::site::Site;

#[test]
#[ignore = "needs root: make test-nodes"]
fn an_agent_that_routes_nothing_costs_one_node() {
    let site = Site::new(Cli::Tofu);
    let configure = |values: &str, timeout: u32| {
        site.configure(&format!(
            "values = {{ {values} }}\nnetwork_check = {{ timeout = \"{timeout}s\" }}\n\
             canary = {{ node_selector = {{ \"kubernetes.io/hostname\" = \"node-2\" }}, soak = \"3s\" }}"
        ));
    };
    configure("", 120);
    site.apply();
    let before = site.agents();

    configure("version = \"two\", routes = false", 35);
    site.apply_fails()
        .assert_says("The canary of release kube-system/cni failed")
        .assert_says("a pod on node-2 does not reach a pod on node-1");
    let after = site.agents();
    assert_eq!(after["node-1"], before["node-1"]);
    assert!(after["node-2"][0] == "one" && after["node-2"] != before["node-2"]);

    configure("version = \"three\"", 120);
    site.apply();
    assert!(
        site.agents()
            .values()
            .all(|[version, _]| version == "three")
    );
    site.assert_empty_plan();
}
