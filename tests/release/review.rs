//! `review`, and the plans that must never be silent.

use lab::{Cli, chart};
use serde_json::{Value, json};

use crate::site::{RELEASE, Site, object, object_chart, path, workload};

fn changes(site: &Site) -> Value {
    site.plan_json()["resource_changes"][0]["change"]["after"]["changes"].clone()
}

#[test]
fn values_are_shown_and_no_form_of_a_secret_is() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  mtu: '{{ .Values.mtu }}'\n  \
        odd: '{{ .Values.key | b32enc | lower }}'\n  random: r{{ randAlpha 12 }}\n  \
        file: |\n    mtu={{ .Values.mtu }}\n    key={{ .Values.key | adler32sum }}\n    same=1\n\
        ---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: 'plain-{{ .Values.mtu }}'}\n";
    let chart = chart::write(
        "app",
        "1.0.0",
        &[
            ("templates/all.yaml", template),
            (
                "templates/NOTES.txt",
                "Log in with:\n{{ .Values.key | b32enc }}",
            ),
        ],
    );
    for (cli, name) in Cli::BOTH.into_iter().zip(["shown-a", "shown-b"]) {
        let site = Site::with(cli, name);
        let configure = |mtu: u16, key: &str| {
            let secret = format!("set_sensitive = [{{ name = \"key\", value = {key:?} }}]");
            site.configure(path(&chart), &format!("values = {{ mtu = {mtu} }}\n{secret}\nwait = false\nreview = {{ show_values = true }}"));
        };
        configure(1400, "first-secret");
        assert_eq!(changes(&site)[0]["action"], "add");
        site.apply();
        let before = site.data("m");

        configure(1500, "second-secret");
        let (plan, data) = (site.plan(), changes(&site));
        plan.assert_says(r#"~ data.mtu: "1400" -> "1500""#)
            .assert_says("- mtu=1400 + mtu=1500 (sensitive) same=1");
        plan.assert_says("~ data.odd: (sensitive) -> (sensitive)")
            .assert_says("~ data.random (generated anew)");
        plan.assert_never_says("cluster_uid")
            .assert_never_says("owner_token");
        let mtu = json!({"action": "change", "object": format!("ConfigMap {name}/m"), "path": "data.mtu", "from": "1400", "to": "1500"});
        assert!(data.as_array().unwrap().contains(&mtu), "{data:#}");
        let applied = site.run(&["apply", "saved.tfplan"]);
        applied
            .assert_success()
            .assert_never_says("after it was planned");
        site.assert_empty_plan();

        let status = json!([site.release()["changes"], site.release()["metadata"]]);
        assert_eq!(
            (&status[0], &status[1]["notes"], &status[1]["values"]),
            (
                &data,
                &json!("Log in with:\n(sensitive)"),
                &json!(r#"{"mtu":1500}"#)
            )
        );
        for map in [before, site.data("m")] {
            let sum = map["file"].as_str().unwrap().lines().nth(1).unwrap();
            for hidden in [
                map["odd"].as_str().unwrap(),
                map["random"].as_str().unwrap(),
                sum,
                "-secret",
                "plain-",
                "cGxhaW4t",
            ] {
                plan.assert_never_says(hidden);
                assert!(
                    !status.to_string().contains(hidden),
                    "{hidden} is in {status}"
                );
            }
        }
    }
}

#[test]
fn what_is_forbidden_fails_an_update_a_replacement_and_a_destroy() {
    let (site, chart) = (Site::new("forbidden"), object_chart());
    let (map, account) = (
        object("ConfigMap", "m", json!({})),
        object("ServiceAccount", "a", json!({})),
    );
    let forbid = r#"review = { forbid = ["delete:ConfigMap/m"] }"#;
    site.configure_objects(&chart, &[&map, &account], forbid);
    site.apply();
    let breach = "- ConfigMap forbidden/m (delete:ConfigMap/m)";
    for arguments in [
        ["plan", "-destroy"],
        ["plan", &format!("-replace={RELEASE}")],
    ] {
        site.run(&arguments).assert_failure().assert_says(breach);
    }
    site.configure_objects(&chart, &[&account], forbid);
    site.plan_fails().assert_says(breach);

    site.configure_objects(&chart, &[&map], forbid);
    assert_eq!(
        changes(&site),
        json!([{"action": "delete", "object": "ServiceAccount forbidden/a", "path": null, "from": null, "to": null}])
    );
    site.cluster.delete("ConfigMap", &site.id("m"));
    site.run(&["apply", "saved.tfplan"]).assert_failure();
    assert!(site.has("ServiceAccount", "a"));
}

#[test]
fn a_plan_says_what_it_cannot_show_and_what_a_destroy_takes() {
    let (mut site, chart) = (Site::new("told"), object_chart());
    let claim = object(
        "PersistentVolumeClaim",
        "c",
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    );
    let kept = object(
        "ConfigMap",
        "kept",
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );
    let hook = object(
        "ConfigMap",
        "hook",
        json!({"metadata": {"annotations": {"helm.sh/hook": "pre-delete,post-upgrade"}}}),
    );
    let mut agent = workload("DaemonSet", "agent", json!({}));
    site.configure_objects(&chart, &[&agent, &claim, &kept, &hook], "");
    site.apply().assert_says(&format!(
        "Changes to release told/told (at {})",
        site.cluster.url()
    ));

    let uninstall = "Deletes: - PersistentVolumeClaim told/c, with its data - DaemonSet told/agent \
                     Hooks: > ConfigMap hook (pre-delete) Left in place: = ConfigMap told/kept";
    site.run(&["plan", "-destroy"]).assert_says(uninstall);
    site.run(&["plan", &format!("-replace={RELEASE}")]).assert_says(
        r#"- "delete PersistentVolumeClaim told/c, with its data", - "delete DaemonSet told/agent", - "run ConfigMap hook (pre-delete)", - "keep ConfigMap told/kept","#,
    );
    site.run(&["plan", "-refresh-only", "-detailed-exitcode"])
        .assert_success();
    for command in ["taint", "untaint"] {
        site.run(&[command, RELEASE]).assert_success();
        let has_uninstall = site
            .plan()
            .stdout
            .contains("Uninstall of release told/told");
        assert_eq!(has_uninstall, command == "taint");
    }
    site.name = "renamed".into();
    site.configure_objects(&chart, &[&object("ConfigMap", "fresh", json!({}))], "");
    site.plan()
        .assert_says(uninstall)
        .assert_says("Additions: + ConfigMap told/fresh")
        .assert_never_says("more similar");
    site.name = "told".into();

    agent["spec"]["template"]["spec"]["nodeSelector"] = json!({"kubernetes.io/os": "linx"});
    site.configure_objects(
        &chart,
        &[&agent, &claim, &kept, &hook],
        "keep_on_destroy = true",
    );
    site.apply()
        .assert_says("! DaemonSet told/agent: from 2 pods to none")
        .assert_says("> ConfigMap hook (post-upgrade)")
        .assert_never_says("Restarts")
        .assert_never_says("with its data");
    site.run(&["plan", "-destroy"])
        .assert_says("stay in the cluster, and so do these:")
        .assert_says("- DaemonSet told/agent");

    site.configure_objects(
        &chart,
        &[&agent],
        "set = [{ name = \"a\", value = timestamp() }]",
    );
    site.plan()
        .assert_says("No preview of release told/told")
        .assert_says("unknown until apply: `set`");
}

#[test]
fn an_invalid_new_object_fails_the_plan_also_where_its_namespace_is_yet_to_be_made() {
    let (mut site, chart) = (Site::new("invalid"), object_chart());
    let policy = object(
        "NetworkPolicy.networking.k8s.io/v1",
        "p",
        json!({"spec": {"policyTypes": ["Sideways"]}}),
    );
    let map = object("ConfigMap", "m", json!({"data": {"port": 8080}}));
    site.configure_objects(&chart, &[&policy], "");
    site.plan_fails()
        .assert_says("spec.policyTypes[0]: Unsupported value");
    site.namespace = "invalid-absent".into();
    site.configure_objects(&chart, &[&map], "create_namespace = true");
    site.plan_fails()
        .assert_says("invalid-absent/m")
        .assert_says("data.port: must be a string, so put the value in quotes");
}

#[test]
fn an_old_value_that_came_from_a_secret_or_from_chance_is_hidden_when_its_field_goes() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  {{ .Values.key }}: '{{ .Values.secret | b32enc }}'\n  \
                    plain-{{ .Values.key }}: open\n  token: '{{ .Values.token | default (randAlpha 20) }}'\n";
    let site = Site::new("old-values");
    let [old, new] = ["1.0.0", "2.0.0"]
        .map(|version| chart::write("app", version, &[("templates/m.yaml", template)]));
    let configure = |chart, values: &str| {
        let review = r#"review = { show_values = true, forbid = ["delete:pvc"] }"#;
        let secret = r#"set_sensitive = [{ name = "secret", value = "hunter2" }]"#;
        site.configure(
            path(chart),
            &format!("values = {values}\n{secret}\n{review}\nwait = false"),
        );
    };
    configure(&old, r#"{ key = "a" }"#);
    site.apply().assert_says(
        "The cluster has no such kind, or the release has no such object: - delete:pvc",
    );
    configure(&new, r#"{ key = "b", token = "mine" }"#);
    let plan = site.plan();
    plan.assert_says(r#"- data.plain-a: "open""#)
        .assert_says(r#"~ data.token: (sensitive) -> "mine""#);
    for key in ["a", "token"] {
        plan.assert_never_says(site.data("m")[key].as_str().unwrap());
    }
}

#[test]
fn a_hook_shows_what_changes_in_it_and_an_invalid_one_fails_the_plan() {
    let template = "{{ range $name, $policy := .Values.hooks }}\n---\napiVersion: batch/v1\nkind: Job\nmetadata:\n  generateName: {{ $name }}-\n  \
        annotations: {helm.sh/hook: 'pre-upgrade,post-upgrade'}\n  labels: {image: '{{ $.Values.tag }}'}\nspec:\n  template:\n    spec:\n      \
        restartPolicy: {{ $policy }}\n      containers: [{name: main, image: 'app:{{ $.Values.tag }}', workingDir: '/{{ $.Values.key | b32enc }}'}]\n{{ end }}";
    let (site, chart) = (
        Site::new("hook-diff"),
        chart::write("app", "1.0.0", &[("templates/hooks.yaml", template)]),
    );
    let configure = |values: &str, key: &str| {
        let secret = format!("set_sensitive = [{{ name = \"key\", value = {key:?} }}]");
        let review = "review = { show_values = true }\nwait = false";
        site.configure(
            path(&chart),
            &format!("values = {values}\n{secret}\n{review}"),
        );
    };
    configure(r#"{ tag = 1, hooks = { migrate = "Never" } }"#, "hunter2");
    site.apply();

    configure(
        r#"{ tag = 2, hooks = { migrate = "Never", seed = "Never" } }"#,
        "hunter3",
    );
    let container = "spec.template.spec.containers[name=main]";
    site.plan()
        .assert_says(&format!(
            r#"> Job migrate-* (pre-upgrade) ~ {container}.image: "app:1" -> "app:2" ~ {container}.workingDir: (sensitive) -> (sensitive)"#
        ))
        .assert_says("> Job seed-* (post-upgrade, new) + spec.template.spec.containers")
        // Both secrets begin so in base32.
        .assert_never_says("NB2W45DF");
    let image = json!({"action": "hook", "object": "Job migrate-*", "path": format!("{container}.image"), "from": "app:1", "to": "app:2"});
    assert!(changes(&site).as_array().unwrap().contains(&image));

    configure(
        r#"{ tag = 1, hooks = { migrate = "Sometimes" } }"#,
        "hunter2",
    );
    site.plan_fails()
        .assert_says("spec.template.spec.restartPolicy");
}

fn leave_claim_of_a_scale_down(site: &Site) {
    let set = site.cluster.object("StatefulSet", &site.id("db"));
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": set["metadata"]["uid"]});
    let metadata =
        json!({"namespace": site.namespace, "labels": {"app": "db"}, "ownerReferences": [owner]});
    let spec = &set["spec"]["volumeClaimTemplates"][0]["spec"];
    let fields = json!({"metadata": metadata, "spec": spec});
    site.cluster
        .create(&object("PersistentVolumeClaim", "data-db-7", fields));
}

#[test]
fn changes_has_the_fields_of_a_new_object_and_the_server_warns_about_it_by_name() {
    let (site, chart) = (Site::new("added"), object_chart());
    let (map, review) = (
        object("ConfigMap", "m", json!({})),
        "review = { show_values = true }",
    );
    site.configure_objects(&chart, &[&map], review);
    site.apply();
    let secret = object(
        "Secret",
        "s",
        json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": "no", "tls.key": "pem"}}),
    );
    site.configure_objects(&chart, &[&map, &secret], review);
    let entry = |path: Value, to: Value| json!({"action": "add", "object": "Secret added/s", "path": path, "from": null, "to": to});
    let expected = json!([
        entry(Value::Null, Value::Null),
        entry(json!("data[\"tls.crt\"]"), json!("(sensitive)")),
        entry(json!("data[\"tls.key\"]"), json!("(sensitive)")),
        entry(json!("type"), json!("(sensitive)")),
    ]);
    assert_eq!(changes(&site), expected);
    site.run(&["apply", "saved.tfplan"])
        .assert_success()
        .assert_says("- Secret added/s: tls: failed to find any PEM data");
    site.assert_empty_plan();
}

#[test]
fn a_preview_tells_what_the_cluster_loses_besides_what_the_chart_drops() {
    let (site, chart) = (Site::new("losses"), object_chart());
    let service = |port: u16| object("Service", "s", json!({"spec": {"ports": [{"port": port}]}}));
    let secret = |key: &str| {
        object(
            "Secret",
            "s",
            json!({"stringData": {"user": "losses", "key": key}}),
        )
    };
    let app = |container: Value| workload("Deployment", "app", container);
    let reader = |cpu: &str| {
        app(
            json!({"envFrom": [{"secretRef": {"name": "s"}}], "resources": {"limits": {"cpu": cpu}}}),
        )
    };
    let mut set = workload("StatefulSet", "db", json!({}));
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    set["spec"]["volumeClaimTemplates"] = json!([{
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }]);
    let mut installed = reader("1");
    installed["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "OLD"}]);
    let url = "/apis/apps/v1/namespaces/losses/deployments?fieldManager=talos";
    assert_eq!(site.cluster.request("POST", url, &installed).0, 201);

    let url = "/api/v1/namespaces/losses/secrets?fieldManager=manager";
    assert_eq!(site.cluster.request("POST", url, &secret("in-use")).0, 201);

    let review = "review = { show_values = true }\ntake_ownership = true";
    site.configure_objects(
        &chart,
        &[&service(80), &secret(""), &reader("1"), &set],
        review,
    );
    site.apply()
        .assert_says("Restarts: ! Deployment losses/app")
        .assert_says(r#"- spec.template.spec.containers[name=main].env[name=OLD]: {"name":"OLD"}"#)
        .assert_says("~ data.key: (sensitive)")
        .assert_says("overwrites the data of a Secret")
        .assert_never_says("dnsPolicy");
    assert_eq!(site.cluster.object("Secret", "losses/s")["data"]["key"], "");

    leave_claim_of_a_scale_down(&site);
    site.configure_objects(
        &chart,
        &[&service(8080), &secret("second-key"), &reader("1000m")],
        review,
    );
    site.plan()
        .assert_says("Deletes: - PersistentVolumeClaim losses/data-db-0, with its data")
        .assert_says("- PersistentVolumeClaim losses/data-db-7, with its data")
        .assert_says("~ spec.ports[0].port: 80 -> 8080")
        .assert_says("restart no pod: ~ Secret losses/s, read by Deployment losses/app")
        .assert_never_says("Restarts");

    let old = object("PodDisruptionBudget.policy/v1beta1", "b", json!({}));
    for (faulty, cause) in [
        (
            old,
            "does not serve PodDisruptionBudget in policy/v1beta1, only in policy/v1",
        ),
        (
            reader("1GB"),
            "containers[name=main].resources.limits.cpu: must be a quantity",
        ),
    ] {
        site.configure_objects(&chart, &[&faulty], "");
        site.plan_fails().assert_says(cause);
    }
    let astray = object(
        "ConfigMap",
        "m",
        json!({"metadata": {"namespace": "losses-typo"}}),
    );
    site.configure_objects(
        &chart,
        &[&astray],
        r#"ignore_fields = [{ kind = "Configmap", paths = ["data"] }]"#,
    );
    site.plan()
        .assert_says("does not make them: - losses-typo")
        .assert_says("match no object");
}

#[test]
fn a_replacement_adds_what_its_uninstall_deletes_and_names_only_what_stays_as_in_its_way() {
    let site = Site::new("respelled");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: plain}\n---\n\
                    apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}\n";
    let chart = lab::chart::write("app", "1.0.0", &[("templates/m.yaml", template)]);
    site.configure(crate::site::path(&chart), "");
    site.apply();
    let before = std::fs::read_to_string(site.path().join("main.tf")).unwrap();
    let (head, tail) = before.split_once("\"respelled\"").unwrap();
    site.file("main.tf", format!("{head}\"other\"{tail}"));
    site.plan()
        .assert_says("Additions: + ConfigMap respelled/plain")
        .assert_says("ConfigMap respelled/kept, of release")
        .assert_never_says("ConfigMap respelled/plain, of release");

    site.file("main.tf", before);
    site.run(&["taint", crate::site::RELEASE]).assert_success();
    site.plan().assert_says("Additions: + ConfigMap plain");
}

#[test]
fn a_reviewer_sees_new_annotations_a_hook_with_a_random_name_and_the_claims_in_a_namespace() {
    let site = Site::new("foreseen");
    let inner = "foreseen-inner";
    let template = format!(
        "{{{{ if .Values.next }}}}
apiVersion: v1\nkind: ServiceAccount\nmetadata: {{name: s, annotations: {{role: admin}}}}\n---
apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: 'h-{{{{ randAlpha 5 | lower }}}}', annotations: {{helm.sh/hook: post-upgrade}}}}\ndata: {{step: migrate}}
{{{{ else }}}}
apiVersion: v1\nkind: Namespace\nmetadata: {{name: {inner}}}
{{{{ end }}}}"
    );
    let chart = lab::chart::write("app", "1.0.0", &[("templates/m.yaml", &template)]);
    let configure = |next: bool, forbid: &str| {
        site.configure(
            crate::site::path(&chart),
            &format!("values = {{ next = {next} }}\ndelete_foreign_objects = true\nreview = {{ show_values = true, forbid = [{forbid}] }}"),
        );
    };
    configure(false, "");
    site.apply();
    let (code, _) = site.cluster.request(
        "POST",
        &format!("/api/v1/namespaces/{inner}/persistentvolumeclaims"),
        &json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}),
    );
    assert_eq!(code, 201);
    configure(true, "");
    site.plan()
        .assert_says(r#"+ metadata.annotations.role: "admin""#)
        .assert_says(r#"+ data.step: "migrate""#)
        .assert_never_says("meta.helm.sh");
    configure(true, r#""delete:PersistentVolumeClaim""#);
    (site.run(&["plan"]).assert_failure())
        .assert_says(&format!("PersistentVolumeClaim {inner}/data"));
}

#[test]
fn previews_that_differ_are_not_folded_although_their_clusters_are_unknown() {
    let site = Site::new("unfolded");
    site.write(
        r#"resource "terraform_data" "cluster" { input = "https://127.0.0.1:1" }
        resource "kaas_cni_release" "it" {
          for_each   = toset(["east", "west"])
          name       = "app"
          kubernetes = { host = terraform_data.cluster.output }
          manifests  = ["{apiVersion: v1, kind: ConfigMap, metadata: {name: ${each.key}}}"]
        }"#,
    );
    site.plan()
        .assert_says("+ ConfigMap east")
        .assert_says("+ ConfigMap west");
}
