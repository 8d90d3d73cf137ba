//! Exec plugins, played by shell scripts.

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use futures::future::join_all;
use lab::{Folder, eventually};
use serde_json::{Value, json};

use crate::support::{CLUSTER, Caller, Denied, assert_has, connection, open};

pub const V1: &str = "client.authentication.k8s.io/v1";

/// A plugin that prints what it was last told to, and counts its runs.
pub struct Plugin(Folder);

impl Plugin {
    /// `first` is shell that runs before it prints, in the plugin's folder.
    pub fn new(first: &str) -> Self {
        let folder = Folder::new();
        let script = format!(
            "cd \"${{0%/*}}\"\necho >> runs\n{first}\nread -r answer < answer\nprintf %s \"$answer\"\n"
        );
        folder.write("login.sh", script);
        folder.write("runs", "");
        Self(folder)
    }

    pub fn issue(&self, status: &Value) {
        self.print(
            &json!({"apiVersion": V1, "kind": "ExecCredential", "status": status}).to_string(),
        );
    }

    fn print(&self, text: &str) {
        self.0.write("answer", text);
    }

    pub fn runs(&self) -> usize {
        self.read("runs").len()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    /// The `exec` attribute.
    pub fn attribute(&self) -> Value {
        json!({"api_version": V1, "command": "/bin/sh", "args": [self.0.path().join("login.sh")]})
    }

    fn caller(&self) -> Caller {
        open(connection(json!({"exec": self.attribute()})))
    }
}

#[tokio::test]
async fn a_plugin_runs_once_for_many_requests_and_not_before_the_first() {
    let plugin = Plugin::new("");
    plugin.issue(&json!({"token": CLUSTER.token()}));
    let caller = plugin.caller();
    assert_eq!(plugin.runs(), 0);
    join_all((0..20).map(|_| caller.name())).await;
    assert_eq!((caller.name().await.as_str(), plugin.runs()), ("admin", 1));
}

#[tokio::test]
async fn an_expired_certificate_is_renewed_on_a_new_connection() {
    let plugin = Plugin::new("");
    let caller = plugin.caller();
    for (user, expires) in [
        ("first", "2020-01-01T00:00:00Z"),
        ("second", "3000-01-01T00:00:00+01:00"),
    ] {
        let issued = CLUSTER.issue_certificate(user, "people");
        plugin.issue(&json!({
            "clientCertificateData": issued.certificate, "clientKeyData": issued.key,
            "expirationTimestamp": expires,
        }));
        assert_eq!(caller.name().await, user);
    }
    assert_eq!((caller.name().await.as_str(), plugin.runs()), ("second", 2));
}

#[tokio::test]
async fn a_401_renews_the_token_within_the_same_request() {
    let plugin = Plugin::new("");
    let caller = plugin.caller();
    plugin.issue(&json!({"token": "withdrawn"}));
    assert_eq!(caller.review().await, Err(Denied::Status(401)));
    plugin.issue(&json!({"token": CLUSTER.token()}));
    assert_eq!(caller.name().await, "admin");
}

#[tokio::test]
async fn a_kubeconfigs_plugin_is_found_beside_it_and_told_of_the_cluster_but_has_no_input() {
    let plugin =
        Plugin::new("read -r line && exit 1\nprintf %s \"$KUBERNETES_EXEC_INFO\" > \"$TO\"");
    plugin.issue(&json!({"token": CLUSTER.token()}));
    // A link, because a script that was just written may still be open in a forked test.
    std::os::unix::fs::symlink("/bin/sh", plugin.0.path().join("sh")).unwrap();
    let exec = json!({
        "apiVersion": V1, "command": "./sh", "args": plugin.attribute()["args"],
        "env": [{"name": "TO", "value": "info"}], "provideClusterInfo": true,
    });
    let path = plugin
        .0
        .write("config", CLUSTER.kubeconfig_for(&json!({"exec": exec})));
    assert_eq!(open(json!({"config_path": path})).name().await, "admin");
    let info: Value = serde_json::from_str(&plugin.read("info")).unwrap();
    assert_eq!(info["spec"]["interactive"], false);
    assert_eq!(info["spec"]["cluster"]["server"], CLUSTER.url());
}

#[tokio::test]
async fn what_a_plugin_prints_is_never_shown() {
    let credential = |status: Value| json!({"apiVersion": V1, "status": status}).to_string();
    for (printed, cause) in [
        ("canary".into(), "did not print an ExecCredential"),
        (
            credential(json!("canary")),
            "did not print an ExecCredential",
        ),
        (
            credential(json!({"other": "canary"})),
            "neither a token nor",
        ),
        (credential(json!({"token": "a\ncanary"})), "line break"),
        (
            credential(json!({"clientKeyData": "canary"})),
            "without its certificate",
        ),
        (
            credential(json!({"token": "t", "expirationTimestamp": "canary"})),
            "RFC 3339",
        ),
        (
            credential(json!({"token": "canary"})).replace(V1, "canary"),
            "another API version",
        ),
    ] {
        let plugin = Plugin::new("");
        plugin.print(&printed);
        let refusal = plugin.caller().refusal().await;
        assert_has(&refusal, cause);
        assert!(!refusal.contains("canary"), "{refusal}");
    }
}

#[tokio::test]
async fn a_failure_shows_stderr_without_the_secrets_that_the_plugin_was_given() {
    let plugin = Plugin::new("echo canary-out\necho \"bad login: $SECRET $*\" >&2\nexit 3");
    let mut exec = plugin.attribute();
    exec["env"] = json!({"SECRET": "canary-env"});
    let args = [
        "--client-secret=canary-1",
        "--password",
        "canary-2",
        "--region",
        "north-1",
    ];
    exec["args"]
        .as_array_mut()
        .unwrap()
        .extend(args.map(Value::from));
    assert_eq!(
        open(connection(json!({"exec": exec}))).refusal().await,
        "the exec plugin /bin/sh failed (exit status: 3). Its stderr: bad login: (hidden) \
         --client-secret=(hidden) --password (hidden) --region north-1"
    );
}

#[tokio::test]
async fn a_plugin_that_cannot_start_says_why() {
    let folder = Folder::new();
    let with = |command: &str| {
        let exec =
            json!({"apiVersion": V1, "command": command, "installHint": "Ask the platform team."});
        open(
            json!({"config_path": folder.write("config", CLUSTER.kubeconfig_for(&json!({"exec": exec})))}),
        )
    };
    assert_has(
        &with("./absent").refusal().await,
        "absent was not found. Ask the platform team.",
    );
    fs::set_permissions(folder.write("text", ""), fs::Permissions::from_mode(0o644)).unwrap();
    assert_has(
        &with("./text").refusal().await,
        "could not be started: Permission denied",
    );
}

#[tokio::test]
async fn a_slow_plugin_is_not_restarted_when_a_request_gives_up_on_it() {
    let plugin = Plugin::new("until [ -e go ]; do sleep 0.1; done");
    plugin.issue(&json!({"token": CLUSTER.token()}));
    let caller = plugin.caller();
    while plugin.runs() == 0 {
        tokio::time::timeout(Duration::from_millis(100), caller.review())
            .await
            .unwrap_err();
    }
    plugin.0.write("go", "");
    assert_eq!((caller.name().await.as_str(), plugin.runs()), ("admin", 1));
}

#[tokio::test]
async fn a_plugin_that_hangs_is_ended_with_its_children_at_the_deadline() {
    let plugin = Plugin::new("echo 'Open this URL' >&2\nsleep 600 &\necho $! > child\nwait");
    let caller = plugin.caller();
    let skip_ahead = async {
        while plugin.read("child").is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        tokio::time::pause();
    };
    let (refusal, ()) = tokio::join!(caller.refusal(), skip_ahead);
    assert_has(&refusal, "did not finish in 25 s");
    assert_has(&refusal, "Open this URL");
    let child = nix::unistd::Pid::from_raw(plugin.read("child").trim().parse().unwrap());
    eventually("the plugin's child has ended", || {
        // In a container nothing may reap an orphan.
        let stat = fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or_default();
        (stat.contains(") Z ") || nix::sys::signal::kill(child, None).is_err()).then_some(())
    });
}

#[tokio::test]
async fn a_plugin_may_leave_an_agent_that_holds_stderr() {
    let agent = "while [ -e login.sh ] && [ ! -e stop ]; do sleep 0.1; done; echo bye >&2; echo alive > agent";
    let plugin = Plugin::new(&format!("({agent}) > /dev/null &"));
    plugin.issue(&json!({"token": CLUSTER.token()}));
    assert_eq!(plugin.caller().name().await, "admin");
    plugin.0.write("stop", "");
    eventually("the agent outlives its last words", || {
        (!plugin.read("agent").is_empty()).then_some(())
    });
}
