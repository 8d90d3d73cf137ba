//! Keys, certificates, tokens and impersonation, as the real API server judges them.

use apiserver::connect::{self, Environment, Settings};
use base64::prelude::{BASE64_STANDARD, Engine};
use kaas::terraform::Step;
use lab::Folder;
use rcgen::KeyPair;
use serde_json::json;

use crate::{
    pki,
    support::{CLUSTER, Caller, Denied, assert_has, connection, open, try_open},
};

#[tokio::test]
async fn every_key_format_that_kubectl_reads_authenticates() {
    let generate = |algorithm| KeyPair::generate_for(algorithm).unwrap();
    let (p256, rsa) = (pki::key(), generate(&rcgen::PKCS_RSA_SHA256));
    let (p384, p521) = (
        generate(&rcgen::PKCS_ECDSA_P384_SHA384),
        generate(&rcgen::PKCS_ECDSA_P521_SHA512),
    );
    let ed25519 = generate(&rcgen::PKCS_ED25519);
    let curve = pki::pem("EC PARAMETERS", b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07");
    for (user, key, text) in [
        ("sec1", &p256, pki::sec1(&p256)),
        ("sec1-after-parameters", &p256, curve + &pki::sec1(&p256)),
        ("pkcs1", &rsa, pki::pkcs1(&rsa)),
        ("pkcs8-rsa", &rsa, rsa.serialize_pem()),
        ("pkcs8-p256", &p256, p256.serialize_pem()),
        ("pkcs8-p384", &p384, p384.serialize_pem()),
        ("pkcs8-p521", &p521, p521.serialize_pem()),
        ("pkcs8-ed25519", &ed25519, ed25519.serialize_pem()),
        (
            "talos-label",
            &ed25519,
            pki::pem("ED25519 PRIVATE KEY", ed25519.serialized_der()),
        ),
    ] {
        let certificate = pki::sign(&pki::named(&[user]), key);
        let caller = open(connection(
            json!({"client_certificate": certificate, "client_key": text}),
        ));
        assert_eq!(caller.name().await, user);
    }
}

#[tokio::test]
async fn a_version_1_certificate_authenticates_even_in_one_file_with_its_key() {
    let key = pki::key();
    let both = format!(
        "Bag Attributes\n{}{}",
        key.serialize_pem(),
        pki::sign_version_1("old", &key)
    );
    let caller = open(connection(
        json!({"client_certificate": both, "client_key": both}),
    ));
    assert_eq!(caller.name().await, "old");
}

#[tokio::test]
async fn an_expired_certificate_is_named_as_the_cause_of_its_401() {
    let (mut params, key) = (pki::named(&["late"]), pki::key());
    params.not_after = rcgen::date_time_ymd(2020, 2, 3);
    let block =
        json!({"client_certificate": pki::sign(&params, &key), "client_key": key.serialize_pem()});
    assert_has(
        &open(connection(block)).refusal().await,
        "client certificate expired at 2020-02-03",
    );
}

#[tokio::test]
async fn a_token_may_end_in_a_newline_and_a_wrong_one_gets_the_servers_401() {
    let with = |token: &str| open(connection(json!({"token": token})));
    assert_eq!(
        with(&format!("{}\n", CLUSTER.token())).name().await,
        "admin"
    );
    assert_eq!(with("wrong").review().await, Err(Denied::Status(401)));
}

#[tokio::test]
async fn merged_kubeconfigs_find_files_beside_themselves() {
    let (home, issued) = (Folder::new(), CLUSTER.issue_certificate("merged", "people"));
    home.write("clusters/pki/ca.crt", CLUSTER.ca());
    home.write("users/me.crt", issued.certificate);
    home.write("users/me.key", issued.key);
    let cluster = json!({"server": CLUSTER.url(), "certificate-authority": "pki/ca.crt"});
    home.write(
        "clusters/config",
        json!({"clusters": [{"name": "c", "cluster": cluster}]}).to_string(),
    );
    home.write(
        "users/config",
        "users: [{name: u, user: {client-certificate: me.crt, client-key: ../users/me.key}}]\n\
         contexts: [{name: mine, context: {cluster: c, user: u}}]",
    );
    let block =
        json!({"config_paths": ["~/clusters/config", "~/users/config"], "config_context": "mine"});
    let caller = try_open(block, &[("HOME", home.path().to_str().unwrap())]).unwrap();
    assert_eq!(caller.name().await, "merged");
}

#[tokio::test]
async fn a_pod_uses_its_service_account_and_follows_its_rotation() {
    let account = Folder::new();
    account.write("ca.crt", CLUSTER.ca());
    account.write("token", "withdrawn");
    let url = CLUSTER.url();
    let port = url.rsplit(':').next().unwrap();
    let environment: Environment = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", port),
    ]
    .into_iter()
    .collect();
    let settings = Settings::in_cluster(&environment, account.path()).unwrap();
    let caller = Caller(connect::client(&settings, &environment).unwrap().0);
    assert_eq!(caller.review().await, Err(Denied::Status(401)));

    account.write("token", CLUSTER.issue_token("pod", &json!([])));
    // The server closes the connection after a 401, and only a session would try again.
    drop(caller.review().await);
    assert_eq!(caller.name().await, "system:serviceaccount:default:pod");
}

#[tokio::test]
async fn a_kubeconfigs_token_file_and_impersonation_are_honoured() {
    let folder = Folder::new();
    folder.write("token", CLUSTER.token());
    let user = json!({
        "tokenFile": "token", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"],
        "as-user-extra": {"example.com/team": ["x", "y"]},
    });
    let caller =
        open(json!({"config_path": folder.write("config", CLUSTER.kubeconfig_for(&user))}));
    let expected = json!({
        "username": "zoë", "uid": "7", "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/team": ["x", "y"]},
    });
    assert_eq!(caller.review().await.unwrap(), expected);
}

#[tokio::test]
async fn a_bad_setting_is_refused_at_its_attribute_and_never_quoted() {
    let good = CLUSTER.issue_certificate("someone", "people");
    let with_key = |key: String| json!({"client_certificate": good.certificate, "client_key": key});
    let damaged = |label| pki::pem(label, b"canary");
    for (block, attribute, cause) in [
        (json!({"host": ""}), "host", "is empty"),
        (
            json!({"host": "https://canary:port"}),
            "host",
            "invalid port",
        ),
        (
            json!({"tls_server_name": "a canary"}),
            "tls_server_name",
            "DNS name",
        ),
        (
            json!({"proxy_url": "ftp://me:canary@127.0.0.1"}),
            "proxy_url",
            "socks5://",
        ),
        (json!({"token": "a\ncanary"}), "token", "line break"),
        (
            json!({"cluster_ca_certificate": "canary"}),
            "cluster_ca_certificate",
            "not valid PEM",
        ),
        (
            json!({"cluster_ca_certificate": damaged("CERTIFICATE")}),
            "cluster_ca_certificate",
            "damaged",
        ),
        (
            json!({"cluster_ca_certificate": good.key}),
            "cluster_ca_certificate",
            "no CERTIFICATE",
        ),
        (
            json!({"client_certificate": good.certificate}),
            "client_certificate",
            "without its key",
        ),
        (
            json!({"client_key": good.key}),
            "client_key",
            "without its certificate",
        ),
        (
            with_key(BASE64_STANDARD.encode(&good.key)),
            "client_key",
            "base64decode()",
        ),
        (
            with_key(pki::key().serialize_pem()),
            "client_key",
            "does not belong",
        ),
        (with_key(damaged("PRIVATE KEY")), "client_key", "damaged"),
        (
            with_key(damaged("ENCRYPTED PRIVATE KEY")),
            "client_key",
            "passphrase",
        ),
        (
            json!({"exec": {"api_version": "canary", "command": "login"}}),
            "exec",
            "API version",
        ),
        (
            json!({"host": null, "in_cluster": true}),
            "in_cluster",
            "KUBERNETES_SERVICE_HOST",
        ),
    ] {
        let error = try_open(connection(block), &[]).err().unwrap();
        assert_eq!(error.path, [Step::Attribute(attribute.into())], "{error}");
        assert_has(&error.detail, cause);
        assert!(
            !error.detail.contains("canary") && !error.detail.contains("BEGIN"),
            "{error}"
        );
    }
}
