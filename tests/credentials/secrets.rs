//! Canaries in every place that takes a secret, and a search for them in all that comes out.

use lab::{Cli, Folder, Output, Port, Repository, Workspace};
use serde_json::json;

use crate::{
    provider::{certificate_user, plant_tenant},
    support::{CLUSTER, assert_has, assert_hidden, assert_not_stored, release, workspace},
};

/// Every planted secret starts with this.
const CANARY: &str = "canary-bird";

/// Copies every value into a Secret, a config map's data and annotations, and the notes.
const SPREAD: &str = r"
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {all: {{ toJson .Values | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations: {all: {{ toJson .Values | quote }}}
data: {all: {{ toJson .Values | quote }}}
";

#[track_caller]
fn assert_clean(output: &Output, more: &[&str]) {
    let lines = output.stdout.lines().chain(output.stderr.lines());
    // The CLIs log the stored value of any dynamic attribute, which no provider can prevent.
    let printed: Vec<_> = lines
        .filter(|line| !line.contains("UpgradeResourceState: ignoring dynamic block"))
        .collect();
    let secrets = [&[CANARY, CLUSTER.token()], more].concat();
    assert_hidden("the output", &printed.join("\n"), &secrets);
}

#[track_caller]
fn assert_error_about(output: &Output, address: &str) {
    let mut errors = output.stderr.split("\nError: ").skip(1);
    assert!(
        errors.any(|error| error.contains(&format!("with {address},"))),
        "{address} did not fail"
    );
}

/// Everything in the release's state but the arguments that hold canaries by the user's choice.
#[track_caller]
fn assert_computed_clean(workspace: &Workspace) {
    let mut instance = workspace.instance("kaas_cni_release.it").unwrap();
    for argument in [
        "values",
        "set_sensitive",
        "manifests",
        "repository_password",
    ] {
        assert_has(&instance["attributes"][argument].take().to_string(), CANARY);
    }
    assert_hidden("the state", &format!("{instance:#}"), &[CANARY]);
}

/// Canaries come from the environment, since a saved plan holds the configuration's text.
fn plant(workspace: &Workspace, round: u32) {
    workspace.env("TF_VAR_stored", format!("{CANARY}-stored-{round}"));
    workspace.env("TF_VAR_passing", format!("{CANARY}-passing-{round}"));
    workspace.env("TF_VAR_round", round.to_string());
}

const VARIABLES: &str = r#"
variable "round" { type = number }
variable "stored" { sensitive = true }
variable "passing" {
  sensitive = true
  ephemeral = true
}
"#;

fn life_of_a_release(cli: Cli, name: &str) {
    let repository = Repository::start();
    let files = [
        ("templates/spread.yaml", SPREAD),
        ("templates/NOTES.txt", "{{ toYaml .Values }}"),
    ];
    repository.publish(lab::chart::write("spread", "1.0.0", &files).path());
    let admin = CLUSTER.issue_certificate(name, "system:masters");
    let user = certificate_user(&admin);
    plant_tenant(name, Some(&CLUSTER.kubeconfig_for(&user)));
    let admin_key = [
        admin.key.lines().nth(1).unwrap(),
        user["client-key-data"].as_str().unwrap(),
    ];

    let workspace = workspace(cli);
    workspace.env("TF_LOG", "trace");
    workspace.env("KUBE_TOKEN", CLUSTER.token());
    workspace.write(&format!(
        r#"{VARIABLES}
        provider "kaas" {{
          host                   = "{host}"
          cluster_ca_certificate = {ca}
          registries             = [{{ url = "oci://registry.invalid", username = "me", password = var.passing }}]
        }}
        resource "kaas_cni_release" "it" {{
          tenant              = "default/{name}"
          name                = "{name}"
          repository          = "{repository}"
          repository_username = "me"
          repository_password = "${{var.stored}}-repository"
          chart               = "spread"
          wait_for_nodes      = false
          values              = {{ plain = "visible", marked = "${{var.stored}}-marked" }}
          set_sensitive = [
            {{ name = "simple", value = "${{var.stored}}-simple" }},
            {{ name = "labels.example\\.com/key", value = "${{var.stored}}-escaped" }},
            {{ name = "list[0].key", value = "${{var.stored}}-indexed" }},
          ]
          set_wo          = [{{ name = "writeOnly", value = var.passing }}]
          set_wo_revision = var.round
          manifests = [{{
            apiVersion = "v1", kind = "Secret", metadata = {{ name = "{name}-extra" }}
            stringData = {{ key = "${{var.stored}}-manifest" }}
          }}]
        }}"#,
        host = CLUSTER.url(),
        ca = json!(CLUSTER.ca()),
        repository = repository.url(),
    ));
    let run = |arguments: &[&str]| {
        let output = workspace.run(arguments);
        assert_clean(output.assert_success(), &admin_key);
        output
    };
    let passing = format!("{CANARY}-passing");
    let never_stored = [
        passing.as_str(),
        CLUSTER.token(),
        admin_key[0],
        admin_key[1],
    ];

    for round in [1, 2] {
        plant(&workspace, round);
        run(&["plan", "-out=saved.tfplan"]);
        assert_not_stored(&workspace, &never_stored);
        // The provider's own log lines are among those searched.
        run(&["apply", "saved.tfplan"]).assert_says(&format!("/configmaps/{name}"));
        assert_not_stored(&workspace, &never_stored);
        assert_computed_clean(&workspace);
        let arrived = CLUSTER.object("ConfigMap", name)["data"]["all"].to_string();
        assert_eq!(arrived.matches(CANARY).count(), 5, "{arrived}");
    }

    let edit = format!("{CANARY}-edited");
    CLUSTER.patch("ConfigMap", name, &json!({"data": {"all": edit}}));
    CLUSTER.patch(
        "Secret",
        &format!("{name}-extra"),
        &json!({"stringData": {"key": edit}}),
    );
    run(&["apply", "-refresh-only", "-auto-approve"]);
    assert_eq!(
        workspace.attributes("kaas_cni_release.it")["drift"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_computed_clean(&workspace);
    run(&["apply", "-auto-approve"]);
    run(&["destroy", "-auto-approve"]);
}

#[test]
fn no_canary_escapes_in_the_life_of_a_release_under_tofu() {
    life_of_a_release(Cli::Tofu, "life-tofu");
}

#[test]
fn no_canary_escapes_in_the_life_of_a_release_under_terraform() {
    life_of_a_release(Cli::Terraform, "life-terraform");
}

/// Applies one release for each chart and way of passing `.Values.it`. Each must fail cleanly, at once.
fn assert_failures_are_clean(group: &str, charts: &[&[(&str, &str)]]) {
    let ways = [
        "values = { it = var.stored }",
        r#"set_sensitive = [{ name = "it", value = var.stored }]"#,
        "set_wo = [{ name = \"it\", value = var.passing }]\nset_wo_revision = 1",
    ];
    let charts: Vec<Folder> = charts
        .iter()
        .map(|files| lab::chart::write("failing", "1.0.0", files))
        .collect();
    let (mut configuration, mut names) = (CLUSTER.provider_block() + VARIABLES, Vec::new());
    for (chart, way) in charts.iter().flat_map(|chart| ways.map(|way| (chart, way))) {
        let name = format!("{group}-{}", names.len());
        configuration += &release(&name, chart, way).replacen("\"it\"", &format!("\"{name}\""), 1);
        names.push(name);
    }
    let workspace = workspace(Cli::Terraform);
    workspace.env("TF_LOG_PROVIDER", "trace");
    plant(&workspace, 1);
    workspace.write(&configuration);
    let output = workspace.apply_fails();
    assert_clean(&output, &[]);
    output.assert_never_says("before the deadline");
    for name in names {
        assert_error_about(&output, &format!("kaas_cni_release.{name}"));
    }
}

#[test]
fn a_template_or_schema_error_does_not_repeat_a_secret() {
    let template = |text| [("templates/it.yaml", text)];
    assert_failures_are_clean(
        "render",
        &[
            &template(r#"{{ fail (printf "bad %s or %s" .Values.it (b64enc .Values.it)) }}"#),
            &template("{{ .Values.it | mustFromJson }}"),
            &template("{{ .Values.it.field }}"),
            &template("{{ semver .Values.it }}"),
            &template(
                "kind: ConfigMap\ndata: [{{ .Values.it }}\n{{ .Values.it }}: *{{ .Values.it }}",
            ),
            &[(
                "values.schema.json",
                r#"{"properties": {"it": {"type": "integer"}}}"#,
            )],
            &[(
                "values.schema.json",
                r#"{"properties": {"it": {"enum": ["a"], "pattern": "^a$"}}}"#,
            )],
        ],
    );
}

#[test]
fn a_refusal_by_the_server_does_not_repeat_a_secret() {
    let object =
        |rest: &str| format!("apiVersion: v1\nmetadata: {{name: {{{{ .Release.Name }}}}}}\n{rest}");
    let objects = [
        object("kind: Service\nspec: {ports: [{port: 1, protocol: {{ .Values.it }} }]}"),
        object("kind: Service\nspec: {ports: [{port: {{ .Values.it }} }]}"),
        object("kind: ConfigMap\ndata: {key: [{{ .Values.it }}]}"),
        object("kind: Secret\ndata: {key: {{ .Values.it }} }"),
        object(
            "kind: Secret\ntype: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: {{ .Values.it }} }",
        ),
    ];
    let files = objects
        .each_ref()
        .map(|object| [("templates/it.yaml", object.as_str())]);
    assert_failures_are_clean("refused", &files.each_ref().map(|files| &files[..]));
}

#[test]
fn a_failed_login_does_not_repeat_its_secret() {
    let (closed, repository) = (Port::reserve(), Repository::start());
    repository.publish(crate::support::note_chart("1.0.0").path());
    let workspace = workspace(Cli::Terraform);
    workspace.env("TF_LOG_PROVIDER", "trace");
    plant(&workspace, 1);
    workspace.write(&format!(
        r#"{VARIABLES}
        provider "kaas" {{ registries = [{{ url = "oci://{closed}", username = "me", password = var.passing }}] }}
        locals {{
          good = {{ host = "{host}", insecure = true, token = sensitive(file("token")) }}
          cases = {{
            token      = {{ kubernetes = merge(local.good, {{ token = var.stored }}), repository = "{served}" }}
            proxy      = {{ kubernetes = merge(local.good, {{ proxy_url = "http://me:${{var.stored}}@{closed}" }}), repository = "{served}" }}
            registry   = {{ kubernetes = local.good, repository = "oci://{closed}/charts" }}
            repository = {{ kubernetes = local.good, repository = "http://{closed}" }}
            url        = {{ kubernetes = local.good, repository = "http://me:${{var.stored}}@{closed}/?token=${{var.stored}}" }}
          }}
        }}
        resource "kaas_cni_release" "it" {{
          for_each            = toset(["token", "proxy", "registry", "repository", "url"])
          kubernetes          = local.cases[each.key].kubernetes
          repository          = local.cases[each.key].repository
          repository_username = each.key == "repository" ? "me" : null
          repository_password = each.key == "repository" ? var.stored : null
          name                = each.key
          chart               = "note"
          version             = "1.0.0"
          timeouts            = {{ create = "3s", read = "3s" }}
        }}"#,
        closed = closed.address(),
        host = CLUSTER.url(),
        served = repository.url(),
    ));
    workspace.file("token", CLUSTER.token());
    // Charts fail at plan, and a cluster that is out of reach only at apply.
    for cases in [
        &["registry", "repository", "url"][..],
        &["token"],
        &["proxy"],
    ] {
        let addresses: Vec<_> = cases
            .iter()
            .map(|case| format!("kaas_cni_release.it[\"{case}\"]"))
            .collect();
        let targets: Vec<_> = addresses
            .iter()
            .map(|address| format!("-target={address}"))
            .collect();
        let arguments: Vec<_> = ["apply", "-auto-approve"]
            .into_iter()
            .chain(targets.iter().map(String::as_str))
            .collect();
        let output = workspace.run(&arguments);
        assert_clean(output.assert_failure(), &[]);
        for address in addresses {
            assert_error_about(&output, &address);
        }
    }
}
