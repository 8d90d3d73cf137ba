//! What a release with no further argument catches.

use lab::{Cli, chart};

use crate::site::{BUSYBOX, Site};

#[test]
#[ignore = "needs root: make test-nodes"]
fn a_missing_plugin_fails_the_install_and_no_pod_outlives_its_release() {
    let site = Site::new(Cli::Tofu);
    site.configure("values = { plugin = \"absent\" }");
    site.apply_fails()
        .assert_says("Pods get no network from release kube-system/cni")
        .assert_says("Pod kube-system/coredns-")
        .assert_says("failed to find plugin \"absent\"");

    site.configure("");
    site.apply();

    // The old agents remove their configuration 2 s after they are told to stop.
    site.run(&["apply", "-auto-approve", "-replace=kaas_cni_release.cni"])
        .assert_success();
    let is_configured = |node: &str| site.nodes.path(node, "etc/cni/net.d/10-lab.conf").exists();
    assert!(is_configured("node-1") && is_configured("node-2"));
    site.configure("values = { os = \"linxu\" }\nnetwork_check = {}");
    site.apply_fails()
        .assert_says("would leave no node with a network");
    site.configure("values = { name = \"renamed\" }");
    site.apply();
    assert_eq!(site.nodes.names("Pod", "kube-system", "app=cni").len(), 2);
    assert!(is_configured("node-1") && is_configured("node-2"));

    site.file("app.tf", format!(r#"
        resource "kaas_cni_release" "app" {{
          name       = "app"
          depends_on = [kaas_cni_release.cni]
          manifests  = [{{
            apiVersion = "apps/v1", kind = "Deployment", metadata = {{ name = "app" }}
            spec = {{
              selector = {{ matchLabels = {{ app = "app" }} }}
              template = {{
                metadata = {{ labels = {{ app = "app" }} }}
                spec = {{ terminationGracePeriodSeconds = 8, containers = [{{ name = "app", image = "{BUSYBOX}", command = ["sleep", "9999"] }}] }}
              }}
            }}
          }}]
        }}"#));
    site.apply();
    assert_eq!(site.nodes.names("Pod", "", "app").len(), 3);
    site.destroy().assert_never_says("cannot end");
    assert_eq!(site.nodes.names("Pod", "", "app"), [""; 0]);
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn an_agent_that_crashes_is_rolled_back_and_each_failure_gives_its_cause() {
    let site = Site::new(Cli::Terraform);
    site.configure("");
    site.apply();

    let pod = |name: &str, init: &str, main: &str| {
        let container = |name: &str, command: &str| {
            format!(r#"[{{ name = "{name}", image = "{BUSYBOX}", command = {command} }}]"#)
        };
        format!(
            r#"{{ apiVersion = "v1", kind = "Pod", metadata = {{ name = "{name}" }}, spec = {{ hostNetwork = true, initContainers = {}, containers = {} }} }}"#,
            container("setup", init),
            container("main", main)
        )
    };
    let pods = [
        pod("missing", r#"["true"]"#, r#"["/no/such/program"]"#),
        pod("init", r#"["false"]"#, r#"["true"]"#),
        pod("brief", r#"["true"]"#, r#"["true"]"#),
    ];
    site.file("pods.tf", format!("resource \"kaas_cni_release\" \"pods\" {{\nname = \"pods\"\ntimeout = 45\nmanifests = [{}]\n}}", pods.join(", ")));
    let hook = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: migrate, annotations: {{helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}}}}\n\
         spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, hostNetwork: true,\n  \
         containers: [{{name: main, image: '{BUSYBOX}', args: [-c, 'echo {{{{ .Values.password }}}} is refused; exit 1']}}]}}}}}}\n"
    );
    let chart = chart::write("hook", "1.0.0", &[("templates/hook.yaml", &hook)]);
    site.file("hook.tf", format!(
        "resource \"kaas_cni_release\" \"hook\" {{\nname = \"hook\"\nchart = {}\nshow_logs = true\nset_sensitive = [{{ name = \"password\", value = \"hunter2\" }}]\n}}",
        serde_json::json!(chart.path())
    ));
    site.configure(
        r#"atomic = true
        timeout = 45
        show_logs = true
        values = { version = "two" }
        set_sensitive = [{ name = "then", value = "sh -c 'echo no route to the hub; sleep 2; exit 7'" }]"#,
    );
    let failure = site.apply_fails();
    for part in [
        "exited with code 7",
        "kubectl logs -n kube-system cni-",
        "| no route to the hub",
        "Rollback to 1",
        "| (sensitive) is refused",
        "/no/such/program",
        "init container setup",
        "keeps exiting with code 0",
    ] {
        failure.assert_says(part);
    }
    assert!(site.nodes.get("Job", "migrate").is_none());
    assert!(site.agents().values().all(|[version, _]| version == "one"));
}
