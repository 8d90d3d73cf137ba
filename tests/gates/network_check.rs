//! What `network_check` asks of the cluster. Only `tests/nodes` can show what it proves.

use lab::{Image, Node};

use crate::site::Site;

#[test]
fn it_says_what_it_skips_costs_the_same_on_more_nodes_and_names_a_pod_that_does_not_start() {
    let mut site = Site::alone(lab::Cli::Tofu, 1);
    let proxy = site.proxy();
    let pods_made = |arguments: &str, said: &str| {
        proxy.clear();
        site.configure_cni(&format!("network_check = {{ {arguments} }}"));
        site.run(&["apply", "-auto-approve"]).assert_says(said);
        for kind in ["Pod", "Service", "Job"] {
            assert_eq!(
                site.cluster
                    .names(kind, "", "terraform-provider-kaas/network-check"),
                [""; 0]
            );
        }
        proxy
            .writes()
            .iter()
            .filter(|write| write.method == "POST" && write.path.ends_with("/pods"))
            .count()
    };
    assert_eq!(pods_made("", "The cluster runs no CoreDNS"), 0);

    assert_eq!(
        pods_made("image = \"busybox\"", "Skipped DNS in the network check"),
        2
    );
    for number in 2..=8 {
        site.cluster.add_node(
            &Node::new(&format!("node-{number}"))
                .networked()
                .control_plane(),
        );
    }
    assert_eq!(pods_made("image = \"busybox:2\"", "Apply complete"), 6);

    assert_eq!(
        pods_made("namespace = \"typo\"", "There is no namespace typo"),
        0
    );

    site.cluster.set_image("busybox", Image::NeverPulls);
    let said =
        "a new pod does not start on node-1: container server (busybox) is in ImagePullBackOff";
    assert_eq!(pods_made("image = \"busybox\", timeout = \"10s\"", said), 3);
}
