//! One shared management cluster, ways to ask it who we are, and searches for secrets.

use std::{io::Read, sync::LazyLock};

use apiserver::connect::{self, Environment};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use kaas::{resources::connection::Connection, terraform::Diagnostic};
use lab::{Cli, Folder, Management, Version, Workspace};
use serde_json::{Value, json};

pub static CLUSTER: LazyLock<Management> =
    LazyLock::new(|| Management::with_tenants(Version::V1beta2));

/// A connection to the shared server, with `more` laid over it.
pub fn connection(more: Value) -> Value {
    let mut block = json!({"host": CLUSTER.url(), "cluster_ca_certificate": CLUSTER.ca()});
    let Value::Object(more) = more else {
        panic!("not an object")
    };
    block.as_object_mut().unwrap().extend(more);
    block
}

/// As [`connection`], with the admin's token.
pub fn admin(more: Value) -> Value {
    let mut block = connection(more);
    block["token"] = CLUSTER.token().into();
    block
}

pub fn try_open(block: Value, variables: &[(&str, &str)]) -> Result<Caller, Diagnostic> {
    let environment: Environment = variables.iter().copied().collect();
    let connection: Connection = serde_json::from_value(block).unwrap();
    let settings = connection.settings(&environment)?;
    let (client, _) = connect::client(&settings, &environment).map_err(|e| connection.blame(&e))?;
    Ok(Caller(client))
}

pub fn open(block: Value) -> Caller {
    try_open(block, &[]).unwrap()
}

pub struct Caller(pub kube::Client);

#[derive(Debug, PartialEq)]
pub enum Denied {
    Status(u16),
    Definite(String),
    Passing(String),
}

impl From<kube::Error> for Denied {
    fn from(error: kube::Error) -> Self {
        let words = connect::describe(&error);
        if connect::is_definite(&error) {
            Self::Definite(words)
        } else {
            Self::Passing(words)
        }
    }
}

impl Caller {
    /// The `userInfo` that the server sees.
    pub async fn review(&self) -> Result<Value, Denied> {
        let request = Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
            .header("content-type", "application/json")
            .body(b"{}".to_vec().into());
        let response = self.0.send(request.unwrap()).await?;
        if !response.status().is_success() {
            return Err(Denied::Status(response.status().as_u16()));
        }
        let body = response.into_body().collect_bytes().await?;
        Ok(serde_json::from_slice::<Value>(&body).unwrap()["status"]["userInfo"].take())
    }

    pub async fn name(&self) -> String {
        self.review().await.unwrap()["username"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The words of a failure that must be definite.
    pub async fn refusal(&self) -> String {
        match self.review().await {
            Err(Denied::Definite(words)) => words,
            other => panic!("expected a definite failure, got {other:?}"),
        }
    }

    /// The words of a failure that must be worth a retry.
    pub async fn outage(&self) -> String {
        match self.review().await {
            Err(Denied::Passing(words)) => words,
            other => panic!("expected a passing failure, got {other:?}"),
        }
    }

    /// Opens a watch on one config map, which need not exist.
    pub async fn watch(&self, name: &str) -> kube::client::Body {
        let path = format!(
            "/api/v1/namespaces/default/configmaps?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D{name}"
        );
        let request = Request::get(path).body(Vec::new().into()).unwrap();
        let response = self.0.send(request).await.unwrap();
        assert_eq!(response.status(), 200);
        response.into_body()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

pub fn workspace(cli: Cli) -> Workspace {
    Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas"))
}

/// A secret as it is, and in base64 at each alignment that a longer text could give it.
pub fn spellings(secret: &str) -> Vec<String> {
    let encoded = (0..3).map(|skipped| {
        let rest = &secret.as_bytes()[skipped..];
        BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3])
    });
    encoded.chain([secret.to_owned()]).collect()
}

#[track_caller]
pub fn assert_hidden(place: &str, text: &str, secrets: &[&str]) {
    for secret in secrets {
        for spelling in spellings(secret) {
            let line = text.lines().find(|line| line.contains(&spelling));
            assert!(
                line.is_none(),
                "{place} shows {secret}: {:.600}",
                line.unwrap()
            );
        }
    }
}

/// Every member of `saved.tfplan`, which is a zip archive, one after the other.
pub fn saved_plan(workspace: &Workspace) -> String {
    let archive = std::fs::read(workspace.path().join("saved.tfplan")).unwrap();
    let (mut rest, mut content) = (archive.as_slice(), Vec::new());
    while let Some(start) = rest.windows(4).position(|bytes| bytes == b"PK\x03\x04") {
        let length =
            |at: usize| usize::from(u16::from_le_bytes([rest[start + at], rest[start + at + 1]]));
        let mut member =
            flate2::bufread::DeflateDecoder::new(&rest[start + 30 + length(26) + length(28)..]);
        member.read_to_end(&mut content).unwrap();
        rest = member.into_inner();
    }
    let content = String::from_utf8_lossy(&content).into_owned();
    assert_has(&content, "terraform.local/kaas/kaas");
    content
}

#[track_caller]
pub fn assert_not_stored(workspace: &Workspace, secrets: &[&str]) {
    assert_hidden("the state", &format!("{:#}", workspace.state()), secrets);
    assert_hidden("the saved plan", &saved_plan(workspace), secrets);
}

/// A chart whose one config map is named after the release and holds `.Values.text`.
pub fn note_chart(version: &str) -> Folder {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {text: '{{ .Values.text }}'}}";
    lab::chart::write(
        "note",
        version,
        &[("templates/map.yaml", map), ("values.yaml", "text: hello")],
    )
}

/// `kaas_cni_release.it`, for a cluster that has no nodes.
pub fn release(name: &str, chart: &Folder, more: &str) -> String {
    format!(
        r#"
        resource "kaas_cni_release" "it" {{
          name           = "{name}"
          chart          = {}
          wait_for_nodes = false
          {more}
        }}
        "#,
        json!(chart.path())
    )
}

pub fn everything() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
}

/// Deletes a service account, and waits until the server has stopped remembering its token.
pub fn revoke(account: &str, token: &str) {
    CLUSTER.delete("ServiceAccount", account);
    let holder = lab::Client::new(&CLUSTER.kubeconfig_for(&json!({"token": token})));
    lab::eventually("the token is refused", || {
        (holder.request("GET", "/api", &Value::Null).0 == 401).then_some(())
    });
}
