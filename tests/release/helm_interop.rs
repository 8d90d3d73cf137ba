//! Releases pass between Helm and us, in both directions and in any state.

use base64::prelude::{BASE64_STANDARD, Engine};
use helm::record::{Record, Status};
use lab::{Helm, Image, chart};
use serde_json::json;

use crate::site::{RELEASE, Site, path, plain_chart};

type Major = (&'static str, fn() -> Helm);
const HELMS: [Major; 2] = [("3", Helm::v3), ("4", Helm::v4)];

#[test]
fn helm_lists_gets_rolls_back_upgrades_and_uninstalls_our_release() {
    let chart = plain_chart();
    for (major, helm) in HELMS {
        let site = Site::new(&format!("to-helm-{major}"));
        let helm = |arguments: &[&str]| site.helm_as(helm(), arguments);
        for data in ["{ a = \"1\" }", "{ a = \"2\", b = \"2\" }"] {
            site.configure(
                path(&chart),
                &format!("values = {{ maps = {{ m = {data} }} }}"),
            );
            site.apply();
        }
        let listed = &helm(&["list", "-o", "json"]).json()[0];
        assert_eq!(
            json!([listed["revision"], listed["status"], listed["chart"]]),
            json!(["2", "deployed", "plain-1.0.0"])
        );
        assert_eq!(
            helm(&["get", "values", &site.name, "-o", "json"]).json(),
            json!({"maps": {"m": {"a": "2", "b": "2"}}})
        );
        let template = site.helm(&[
            "template",
            &site.name,
            path(&chart),
            "--set-string",
            "maps.m.a=2,maps.m.b=2",
        ]);
        assert_eq!(
            helm(&["get", "manifest", &site.name]).stdout.trim(),
            template.stdout.trim()
        );
        helm(&["rollback", &site.name, "1"]);
        assert_eq!(site.data("m"), json!({"a": "1"}));
        helm(&[
            "upgrade",
            &site.name,
            path(&chart),
            "--set",
            "maps.m.c=helm",
        ]);
        assert_eq!(site.data("m"), json!({"c": "helm"}));
        helm(&["uninstall", &site.name]);
        assert!(site.records().is_empty() && !site.has("ConfigMap", "m"));
    }
}

#[test]
fn an_imported_release_upgrades_with_no_removed_field_left_behind() {
    let chart = plain_chart();
    for (major, helm) in HELMS {
        let site = Site::new(&format!("from-helm-{major}"));
        site.helm_as(
            helm(),
            &[
                "install",
                &site.name,
                path(&chart),
                "--set",
                "maps.m.a=x,maps.m.old=x,maps.gone.a=x,secret.a=x,secret.old=x",
            ],
        );
        site.configure(
            path(&chart),
            r#"values = { maps = { m = { a = "y" } }, secret = { a = "y" } }"#,
        );
        site.import(RELEASE, &site.own(""));
        site.apply();
        assert_eq!(site.data("m"), json!({"a": "y"}));
        assert_eq!(site.certificates(), [json!({"a": "eQ=="})]);
        assert!(!site.has("ConfigMap", "gone"));
        site.assert_empty_plan();
    }
}

#[test]
fn an_install_that_helm_was_killed_in_is_resumed_as_it_stands() {
    let site = Site::new("ghost");
    site.cluster.set_image("agent-ghost", Image::Hangs);
    let arguments = [
        "install",
        "ghost",
        &chart::cni(),
        "-n",
        "ghost",
        "--wait",
        "--set",
        "image.repository=agent-ghost",
    ];
    let running = Helm::v4().on(site.cluster.kubeconfig()).spawn(&arguments);
    site.cluster.wait("DaemonSet", "ghost/ghost", |agents| {
        agents["status"]["currentNumberScheduled"] == 2
    });
    site.cluster
        .wait("Deployment", "ghost/ghost-operator", |operator| {
            operator["status"]["readyReplicas"] == 2
        });
    running.kill();
    assert_eq!(site.history(), ["pending-install"]);
    let before = (site.pods(), site.certificates());

    site.cluster.set_image("agent-ghost", Image::Works);
    site.configure_cni(r#"values = { image = { repository = "agent-ghost" } }"#);
    site.apply()
        .assert_says("Revision 1 was left as pending-install");
    assert_eq!((site.pods(), site.certificates()), before);
    assert_eq!(site.history(), ["deployed"]);
}

#[test]
fn a_release_in_state_is_resumed_from_any_status_with_no_uninstall() {
    let (site, chart) = (Site::new("statuses"), plain_chart());
    let uid = || site.cluster.object("ConfigMap", "statuses/m")["metadata"]["uid"].clone();
    site.configure(path(&chart), "values = { maps = { m = {} } }");
    site.apply();
    let before = uid();
    for status in [
        Status::PendingUpgrade,
        Status::PendingRollback,
        Status::Failed,
        Status::Uninstalling,
    ] {
        let id = site.id(site.records().last().unwrap());
        let stored = site.cluster.object("Secret", &id);
        let mut record = Record::decode(
            &BASE64_STANDARD
                .decode(stored["data"]["release"].as_str().unwrap())
                .unwrap(),
        )
        .unwrap();
        record.info.status = status;
        site.cluster.patch("Secret", &id, &json!({"metadata": {"labels": {"status": status}}, "stringData": {"release": record.encode().unwrap()}}));
        site.apply().assert_says(&format!("was left as {status}"));
        assert_eq!(
            (site.history().pop().unwrap(), uid()),
            ("deployed".to_owned(), before.clone())
        );
    }
    site.assert_empty_plan();
}
