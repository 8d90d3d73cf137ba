//! Which server certificates are trusted, and how a refusal reads.

use rcgen::{BasicConstraints, CertificateParams, IsCa};
use serde_json::json;

use crate::{
    pki,
    servers::{Server, tls},
    support::{CLUSTER, admin, assert_has, open},
};

/// A gateway with a certificate from the cluster's CA, and that certificate.
async fn gateway(params: &CertificateParams, client_ca: Option<&str>) -> (String, String) {
    let key = pki::key();
    let certificate = pki::sign(params, &key);
    let server = Server::gateway("", Some(tls(&certificate, &key, "h2", client_ca))).await;
    (server.url("https"), certificate)
}

fn stranger() -> String {
    pki::named(&["stranger"])
        .self_signed(&pki::key())
        .unwrap()
        .pem()
}

#[tokio::test]
async fn an_unknown_authority_is_a_definite_refusal_unless_insecure() {
    for ca in [json!(stranger()), json!(null)] {
        let refusal = open(admin(json!({"cluster_ca_certificate": ca})))
            .refusal()
            .await;
        assert_has(&refusal, "signed by an unknown authority");
    }
    let insecure = open(admin(
        json!({"cluster_ca_certificate": null, "insecure": true}),
    ));
    assert_eq!(insecure.name().await, "admin");
}

#[tokio::test]
async fn any_certificate_of_a_bundle_will_do() {
    let bundle = stranger() + &CLUSTER.ca().replace('\n', "\r\n");
    assert_eq!(
        open(admin(json!({"cluster_ca_certificate": bundle})))
            .name()
            .await,
        "admin"
    );
}

#[tokio::test]
async fn tls_server_name_decides_which_name_must_match() {
    let (host, _) = gateway(&pki::named(&["api.example.test", "192.0.2.1"]), None).await;
    let refusal = open(admin(json!({"host": host}))).refusal().await;
    assert_has(
        &refusal,
        "is for [api.example.test, 192.0.2.1] and not for 127.0.0.1",
    );
    for name in ["api.example.test", "192.0.2.1"] {
        let caller = open(admin(json!({"host": host, "tls_server_name": name})));
        assert_eq!(caller.name().await, "admin");
    }
}

#[tokio::test]
async fn a_pinned_certificate_is_trusted_alone_and_still_needs_the_right_name() {
    let params = pki::named(&["127.0.0.1"]);
    let ((host, pinned), (sibling, _)) =
        (gateway(&params, None).await, gateway(&params, None).await);
    let with = |host: &str, name: &str| {
        open(admin(
            json!({"host": host, "cluster_ca_certificate": pinned, "tls_server_name": name}),
        ))
    };
    assert_eq!(with(&host, "").name().await, "admin");
    assert_has(
        &with(&host, "other.test").refusal().await,
        "not for other.test",
    );
    assert_has(&with(&sibling, "").refusal().await, "unknown authority");
}

#[tokio::test]
async fn a_self_signed_certificate_marked_as_a_ca_can_be_pinned() {
    let (mut params, key) = (pki::named(&["127.0.0.1"]), pki::key());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&key).unwrap().pem();
    let host = Server::gateway("", Some(tls(&certificate, &key, "h2", None)))
        .await
        .url("https");
    let pinned = open(admin(
        json!({"host": host, "cluster_ca_certificate": certificate}),
    ));
    assert_eq!(pinned.name().await, "admin");
    assert_has(
        &open(admin(json!({"host": host}))).refusal().await,
        "not trusted",
    );
}

#[tokio::test]
async fn an_expired_certificate_is_final_and_one_from_the_future_is_awaited() {
    let (mut expired, mut early) = (pki::named(&["127.0.0.1"]), pki::named(&["127.0.0.1"]));
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    early.not_before = rcgen::date_time_ymd(3000, 1, 1);
    let (expired, early) = (gateway(&expired, None).await, gateway(&early, None).await);
    for pin in [false, true] {
        let to = |(host, own): &(String, String)| {
            let ca = if pin { own.clone() } else { CLUSTER.ca() };
            open(admin(json!({"host": host, "cluster_ca_certificate": ca})))
        };
        assert_has(&to(&expired).refusal().await, "has expired");
        assert_has(&to(&early).outage().await, "not valid yet");
    }
}

#[tokio::test]
async fn a_client_certificate_refused_in_the_handshake_is_definite() {
    let (host, _) = gateway(&pki::named(&["127.0.0.1"]), Some(&stranger())).await;
    assert_has(
        &open(admin(json!({"host": host}))).refusal().await,
        "requires a client certificate",
    );

    let ours = CLUSTER.issue_certificate("someone", "people");
    let block =
        json!({"host": host, "client_certificate": ours.certificate, "client_key": ours.key});
    assert_has(
        &open(admin(block)).refusal().await,
        "refused the client certificate",
    );
}

#[tokio::test]
async fn credentials_are_never_sent_in_the_clear() {
    let plain = Server::gateway("", None).await;
    let caller = open(admin(json!({"host": plain.url("http")})));
    // The server forbids the anonymous user this request, and would have answered the admin.
    assert_eq!(
        caller.review().await,
        Err(crate::support::Denied::Status(403))
    );
    assert_has(
        &open(admin(json!({"host": plain.url("https")})))
            .outage()
            .await,
        "does not speak TLS",
    );
}

#[tokio::test]
async fn a_server_certificate_may_be_marked_as_a_ca_and_is_checked_like_any_other() {
    let mut params = pki::named(&["127.0.0.1"]);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let (host, _) = gateway(&params, None).await;
    assert_eq!(open(admin(json!({"host": host}))).name().await, "admin");
    let other_name = admin(json!({"host": host, "tls_server_name": "other.test"}));
    assert_has(&open(other_name).refusal().await, "not for other.test");

    let key = pki::key();
    let mut forged = pem::parse(pki::sign(&params, &key))
        .unwrap()
        .into_contents();
    *forged.last_mut().unwrap() ^= 1;
    params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (certificate, words) in [
        (pki::pem("CERTIFICATE", &forged), "unknown authority"),
        (pki::sign(&params, &key), "has expired"),
    ] {
        let server = Server::gateway("", Some(tls(&certificate, &key, "h2", None))).await;
        let caller = open(admin(json!({"host": server.url("https")})));
        assert_has(&caller.refusal().await, words);
    }
}

#[tokio::test]
async fn insecure_takes_a_certificate_that_cannot_even_be_verified() {
    let key = pki::key();
    let certificate = pki::sign_version_1("127.0.0.1", &key);
    let server = Server::gateway("", Some(tls(&certificate, &key, "h2", None))).await;
    let host = server.url("https");
    assert_has(
        &open(admin(json!({"host": host}))).refusal().await,
        "not trusted",
    );
    let insecure = json!({"host": host, "cluster_ca_certificate": null, "insecure": true});
    assert_eq!(open(admin(insecure)).name().await, "admin");
}
