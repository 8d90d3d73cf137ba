//! Addresses, proxies, and the life of connections.

use std::time::Duration;

use futures::future::join_all;
use http_body_util::BodyExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    pki,
    servers::{Server, loopback, tls},
    support::{CLUSTER, Denied, admin, assert_has, open, try_open},
};

fn localhost_tls(protocol: &str) -> tokio_rustls::TlsAcceptor {
    let key = pki::key();
    tls(
        &pki::sign(&pki::named(&["127.0.0.1"]), &key),
        &key,
        protocol,
        None,
    )
}

#[tokio::test]
async fn an_ipv6_address_is_dialled_and_verified() {
    let Ok(listener) = TcpListener::bind("[::1]:0").await else {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    };
    let host = Server::relay(listener).address.to_string();
    assert_has(
        &open(admin(json!({"host": host}))).refusal().await,
        "not for ::1",
    );
    let caller = open(admin(
        json!({"host": host, "tls_server_name": "kubernetes"}),
    ));
    assert_eq!(caller.name().await, "admin");
}

#[tokio::test]
async fn a_path_prefix_is_kept_in_both_http_versions() {
    for protocol in ["h2", "http/1.1"] {
        let gateway = Server::gateway("/k8s/clusters/c-1", Some(localhost_tls(protocol))).await;
        for path in ["/k8s/clusters/c-1", "/k8s/clusters/c-1/"] {
            let caller = open(admin(json!({"host": gateway.url("https") + path})));
            assert_eq!(caller.name().await, "admin");
        }
    }
}

#[tokio::test]
async fn each_kind_of_proxy_tunnels_and_a_wrong_login_is_definite() {
    let login = Some("me:p@ss:/word");
    for (scheme, proxy) in [
        ("http", Server::http_proxy(login, None).await),
        (
            "https",
            Server::http_proxy(login, Some(localhost_tls("http/1.1"))).await,
        ),
        ("socks5", Server::socks_proxy(login).await),
        ("socks5h", Server::socks_proxy(login).await),
    ] {
        let through = |login: &str| {
            open(admin(
                json!({"proxy_url": format!("{scheme}://{login}{}", proxy.address)}),
            ))
        };
        assert_eq!(through("me:p%40ss%3A%2Fword@").name().await, "admin");
        assert_eq!(proxy.targets(), [CLUSTER.url().replace("https://", "")]);
        for wrong in ["me:canary@", ""] {
            let refusal = through(wrong).refusal().await;
            assert_has(&refusal, "user name and password");
            assert!(!refusal.contains("canary"));
        }
    }
}

#[tokio::test]
async fn https_proxy_applies_and_the_proxy_resolves_the_name() {
    for (scheme, proxy) in [
        ("http", Server::http_proxy(None, None).await),
        ("socks5", Server::socks_proxy(None).await),
    ] {
        let url = proxy.url(scheme);
        let variables = [("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "other.invalid")];
        let block = admin(json!({"host": "api.invalid:6443", "tls_server_name": "kubernetes"}));
        assert_eq!(try_open(block, &variables).unwrap().name().await, "admin");
        assert_eq!(
            try_open(admin(json!({})), &variables).unwrap().name().await,
            "admin"
        );
        assert_eq!(
            proxy.targets(),
            ["api.invalid:6443"],
            "loopback goes direct"
        );
    }
}

#[tokio::test]
async fn a_closed_port_is_an_outage_that_says_whose_it_is() {
    let port = lab::Port::reserve();
    let closed = port.address();
    let outage = open(admin(json!({"host": closed}))).outage().await;
    assert_has(&outage, "cannot connect to the server: Connection refused");
    let outage = open(admin(json!({"proxy_url": closed}))).outage().await;
    assert_has(&outage, &format!("cannot connect to the proxy {closed}"));
}

#[tokio::test]
async fn a_server_that_never_answers_times_out_once_for_all_who_wait() {
    let mute = loopback().await;
    let caller = open(admin(json!({"host": mute.local_addr().unwrap()})));
    let outages = join_all((0..20).map(|_| caller.outage()));
    for outage in tokio::time::timeout(Duration::from_secs(90), outages)
        .await
        .unwrap()
    {
        assert_has(&outage, "no answer in 10 s");
    }
}

#[tokio::test]
async fn requests_share_one_connection_until_watches_fill_it() {
    let relay = Server::relay(loopback().await);
    let caller = open(admin(json!({"host": relay.address})));
    for _ in 0..3 {
        join_all((0..50).map(|_| caller.name())).await;
    }
    assert_eq!(relay.connections(), 1);

    let _watches = join_all((0..120).map(|_| caller.watch("nothing"))).await;
    assert_eq!(caller.name().await, "admin");
    assert_eq!(relay.connections(), 2);
}

#[tokio::test]
async fn over_http_1_a_watch_does_not_hold_up_requests() {
    let gateway = Server::gateway("", Some(localhost_tls("http/1.1"))).await;
    let caller = open(admin(json!({"host": gateway.address})));
    let _watch = caller.watch("nothing").await;
    for _ in 0..20 {
        assert_eq!(caller.name().await, "admin");
    }
    assert!(gateway.connections() < 10, "connections are reused");
}

#[tokio::test]
async fn a_quiet_watch_lives_on_and_a_dead_connection_is_replaced() {
    let relay = Server::relay(loopback().await);
    let (healthy, cut) = (
        open(admin(json!({}))),
        open(admin(json!({"host": relay.address}))),
    );
    let (mut quiet, mut dead) = (healthy.watch("awaited").await, cut.watch("awaited").await);
    relay.go_silent();

    let ended = tokio::time::timeout(Duration::from_mins(1), dead.frame())
        .await
        .unwrap();
    assert!(matches!(
        Denied::from(ended.unwrap().unwrap_err()),
        Denied::Passing(_)
    ));
    assert_eq!(cut.name().await, "admin");

    CLUSTER
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "awaited"}}));
    let event = quiet.frame().await.unwrap().unwrap().into_data().unwrap();
    assert_has(&String::from_utf8_lossy(&event), "ADDED");
}
