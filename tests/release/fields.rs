//! Objects that only Helm 3 takes, fields that a change leaves behind, and fields that controllers fill.

use lab::Helm;
use serde_json::{Value, json};

use crate::site::{Site, object, object_chart, path, workload};

const CONTAINER: &str = "/spec/template/spec/containers/0";

/// A CRD for `Route` in `<group>.example.com`, served in each of `versions` and stored in the last.
pub fn route_definition(group: &str, versions: &[&str], properties: &Value) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": versions.last() == Some(name), "schema": schema});
    let spec = json!({
        "group": format!("{group}.example.com"), "scope": "Namespaced", "names": {"kind": "Route", "plural": "routes"},
        "versions": versions.iter().map(version).collect::<Vec<_>>(),
    });
    object(
        "CustomResourceDefinition.apiextensions.k8s.io/v1",
        &format!("routes.{group}.example.com"),
        json!({"spec": spec}),
    )
}

#[test]
fn what_helm_3_takes_is_installed_as_helm_3_installs_it() {
    let (site, theirs, chart) = (
        Site::new("lenient"),
        Site::new("lenient-helm"),
        object_chart(),
    );
    site.cluster.apply(&route_definition(
        "lenient",
        &["v1"],
        &json!({"config": {"type": "object"}, "to": {"type": "string"}}),
    ));
    let app = |last: &str| {
        let env = json!([{"name": "MODE", "value": "a"}, {"name": "SAW", "value": "$(MODE)"}, {"name": "MODE", "value": last}]);
        let ports = json!([{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]);
        workload(
            "Deployment",
            "app",
            json!({"env": env, "ports": ports, "securityContext": {"fsGroup": 1, "runAsUser": 2}}),
        )
    };
    let route = object(
        "Route.lenient.example.com/v1",
        "r",
        json!({"spec": {"config": null, "to": "x", "typo": 1}}),
    );
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "item"}, "data": {"a": "1"}}]});
    let pod = |site: &Site| {
        site.cluster.object("Deployment", &site.id("app"))["spec"]["template"].clone()
    };

    site.configure_objects(&chart, &[&app("b"), &route, &list], "");
    site.apply()
        .assert_says("securityContext.fsGroup, which is left out")
        .assert_says("spec.typo");
    let values = site.path().join("objects.json");
    theirs.helm_as(
        Helm::v3(),
        &[
            "install",
            &theirs.name,
            path(&chart),
            "-f",
            values.to_str().unwrap(),
        ],
    );
    assert_eq!(pod(&site), pod(&theirs));
    assert_eq!(
        site.cluster
            .object("Route.lenient.example.com", &site.id("r"))["spec"],
        json!({"to": "x"})
    );
    assert_eq!(site.data("item"), json!({"a": "1"}));
    site.assert_empty_plan();

    // Taking over from Helm restarts nothing.
    theirs.configure_objects(
        &chart,
        &[&app("b"), &route, &list],
        "upgrade_install = true",
    );
    theirs.apply().assert_never_says("Changes to release");
    theirs.assert_empty_plan();

    site.configure_objects(&chart, &[&app("c"), &route, &list], "");
    site.apply();
    let live = site.cluster.object("Deployment", &site.id("app"));
    assert_eq!(
        live.pointer(CONTAINER).unwrap()["env"],
        app("c").pointer(CONTAINER).unwrap()["env"]
    );
    assert_eq!(live["metadata"]["generation"], 2);
    site.assert_empty_plan();

    site.configure_objects(
        &chart,
        &[&workload(
            "Deployment",
            "app",
            json!({"env": [{"name": "MODE", "value": "d"}]}),
        )],
        "",
    );
    site.apply();
    let container = pod(&site)["spec"]["containers"][0].clone();
    assert_eq!(
        (&container["env"], &container["ports"]),
        (&json!([{"name": "MODE", "value": "d"}]), &Value::Null)
    );
}

#[test]
fn a_change_leaves_no_old_field_behind() {
    let (site, chart) = (Site::new("behind"), object_chart());
    let from = json!([{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    let plain = workload("Deployment", "app", json!({"env": from}));
    let (mut before, mut after) = (plain.clone(), plain);
    before["spec"]["replicas"] = 3.into();
    before["spec"]["template"]["spec"]["serviceAccountName"] = "old".into();
    after["spec"]["strategy"] = json!({"type": "Recreate"});
    let map = |data: Value| object("ConfigMap", "m", json!({"data": data}));

    site.configure_objects(&chart, &[&before, &map(json!({"a": "1"}))], "");
    site.apply();
    site.edit_as("kubectl-patch", "/api/v1/NS/configmaps/m", |map| {
        map["data"] = json!({"a": "1", "hot": "fix", "theirs": "x"});
    });
    site.configure_objects(
        &chart,
        &[&before, &map(json!({"a": "1", "hot": "fix"}))],
        "",
    );
    site.apply();
    site.edit_as("kubectl-set", "/apis/apps/v1/NS/deployments/app", |app| {
        app.pointer_mut(CONTAINER).unwrap()["env"] = json!([{"name": "NODE", "value": "by-hand"}]);
    });

    site.configure_objects(&chart, &[&after, &map(json!({"a": "1"}))], "");
    site.apply();
    let spec = site.cluster.object("Deployment", &site.id("app"))["spec"].clone();
    let pod = &spec["template"]["spec"];
    assert_eq!(
        (&spec["strategy"], &spec["replicas"]),
        (&json!({"type": "Recreate"}), &json!(3))
    );
    assert_eq!(
        [
            &pod["serviceAccountName"],
            &pod["serviceAccount"],
            &pod["containers"][0]["env"][0]["value"]
        ],
        [&Value::Null; 3]
    );
    assert_eq!(site.data("m"), json!({"a": "1", "theirs": "x"}));
    site.assert_empty_plan();
}

#[test]
fn a_crd_can_drop_its_webhook_and_a_version_that_managers_wrote_in() {
    let (site, chart) = (Site::new("versions"), object_chart());
    let properties = json!({"to": {"type": "string"}, "by": {"type": "string"}});
    let (mut hooked, name) = (
        route_definition("hooked", &["v1"], &properties),
        "routes.hooked.example.com",
    );
    let unhooked = hooked.clone();
    let service = json!({"service": {"namespace": "x", "name": "x"}});
    hooked["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": service}});
    let route = |version: &str| {
        object(
            &format!("Route.versions.example.com/{version}"),
            "r",
            json!({"spec": {"to": version}}),
        )
    };

    site.configure_objects(
        &chart,
        &[
            &hooked,
            &route_definition("versions", &["v1alpha1", "v1"], &properties),
            &route("v1alpha1"),
        ],
        "",
    );
    site.apply();
    let bundle = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, site.cluster.ca());
    site.edit_as(
        "cainjector",
        &format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"),
        |crd| {
            crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = bundle.into();
        },
    );
    site.edit_as(
        "operator",
        "/apis/versions.example.com/v1alpha1/NS/routes/r",
        |route| route["spec"]["by"] = "operator".into(),
    );

    site.configure_objects(
        &chart,
        &[
            &unhooked,
            &route_definition("versions", &["v1"], &properties),
            &route("v1"),
        ],
        "",
    );
    site.apply();
    assert_eq!(
        site.cluster.object("CustomResourceDefinition", name)["spec"]["conversion"],
        json!({"strategy": "None"})
    );
    let live = site
        .cluster
        .request(
            "GET",
            "/apis/versions.example.com/v1/namespaces/versions/routes/r",
            &Value::Null,
        )
        .1;
    assert_eq!(live["spec"], json!({"to": "v1", "by": "operator"}));
    site.assert_empty_plan();
}

#[test]
fn what_a_controller_fills_in_is_no_drift_and_outlasts_an_upgrade() {
    let (site, chart) = (Site::new("filled"), object_chart());
    let rule = json!({"type": "object", "properties": {"to": {"type": "string"}, "weight": {"type": "integer"}}});
    site.cluster.apply(&route_definition(
        "filled",
        &["v1"],
        &json!({"rules": {"type": "array", "items": rule}}),
    ));
    let webhook = json!({
        "name": "w.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Ignore",
        "namespaceSelector": {"matchLabels": {"a": "b"}}, "clientConfig": {"caBundle": "Cg==", "service": {"namespace": "x", "name": "x"}},
    });
    let configure = |label: &str, arguments: &str| {
        let objects = [
            object(
                "ValidatingWebhookConfiguration.admissionregistration.k8s.io/v1",
                "filled",
                json!({"webhooks": [webhook]}),
            ),
            object(
                "ConfigMap",
                "m",
                json!({"data": {"ca": "", "mode": "ours"}}),
            ),
            object(
                "Route.filled.example.com/v1",
                "r",
                json!({"spec": {"rules": [{"to": "x"}]}}),
            ),
        ];
        let objects = objects.map(|mut object| {
            object["metadata"]["labels"] = json!({"round": label});
            object
        });
        site.configure_objects(&chart, &objects.each_ref(), arguments);
    };
    let live = || {
        let webhooks = site
            .cluster
            .object("ValidatingWebhookConfiguration", "filled")["webhooks"]
            .clone();
        (
            webhooks,
            site.data("m"),
            site.cluster
                .object("Route.filled.example.com", &site.id("r"))["spec"]
                .clone(),
        )
    };
    let url = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/filled";
    configure("one", "");
    site.apply();
    site.edit_as("pilot-discovery", url, |all| {
        let webhook = &mut all["webhooks"][0];
        (
            webhook["failurePolicy"],
            webhook["clientConfig"]["caBundle"],
        ) = ("Fail".into(), "Q0E=".into());
        webhook["namespaceSelector"]["matchExpressions"] =
            json!([{"key": "control-plane", "operator": "DoesNotExist"}]);
    });
    site.edit_as(
        "operator",
        "/apis/filled.example.com/v1/NS/routes/r",
        |route| route["spec"]["rules"][0]["weight"] = 1.into(),
    );
    site.edit_as("operator", "/api/v1/NS/configmaps/m", |map| {
        map["data"]["ca"] = "injected".into();
    });
    site.assert_empty_plan();

    site.edit_as("operator", "/api/v1/NS/configmaps/m", |map| {
        map["data"]["mode"] = "theirs".into();
    });
    site.plan().assert_says("ConfigMap filled/m: data.mode");
    let (before, ignored) = (
        live(),
        r#"ignore_fields = [{ kind = "ConfigMap", name = "m", paths = ["data.mode"] }]"#,
    );
    configure("two", ignored);
    site.apply();
    assert_eq!(live(), before);
    site.assert_empty_plan();

    site.edit_as("kubectl-edit", url, |all| {
        all["webhooks"][0]["clientConfig"]["caBundle"] = "WA==".into();
    });
    site.plan()
        .assert_says("filled: webhooks[name=w.example.com].clientConfig.caBundle");
}
