//! The fault proxy.

use std::{
    net::TcpStream,
    sync::LazyLock,
    time::{Duration, Instant},
};

use lab::{Client, Cluster, Fault, Helm, Proxy, Request, When, chart, eventually};
use serde_json::{Value, json};

static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::api_only);

fn is_open(proxy: &Proxy) -> bool {
    TcpStream::connect(proxy.url().trim_start_matches("https://")).is_ok()
}

#[test]
fn a_write_whose_reply_is_lost_has_landed() {
    let proxy = Proxy::start(&CLUSTER);
    let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: lost}}";
    let chart = chart::write("lost", "1.0.0", &[("templates/config.yaml", config)]);
    let when = When::matching(|request| request.is_write() && request.path.contains("configmaps"));
    let fault = proxy.inject(when, Fault::LoseReply(Duration::from_hours(1)));
    let helm = Helm::v4().on(proxy.kubeconfig());
    helm.spawn(&["install", "lost", chart.path().to_str().unwrap()])
        .wait()
        .assert_failure();

    fault.assert_fired();
    assert!(proxy.requests().iter().all(|request| request.http2));
    assert!(CLUSTER.get("ConfigMap", "lost").is_some());
    eventually("connections are refused", || {
        (!is_open(&proxy)).then_some(())
    });
    proxy.come_up();
    helm.run(&["list"]).assert_says("pending-install");
}

#[test]
fn faults_strike_the_requests_that_they_name() {
    let proxy = Proxy::start(&CLUSTER);
    proxy.set_round_trip(Duration::from_millis(50));
    let client = Client::new(proxy.kubeconfig_text());
    let get = |path| client.request("GET", path, &Value::Null);
    proxy.inject(When::always().nth(2).times(2), Fault::Status(429));
    let started = Instant::now();
    assert_eq!([(); 4].map(|()| get("/version").0), [200, 429, 429, 200]);
    assert!(
        started.elapsed() >= Duration::from_millis(6 * 50),
        "four requests and two handshakes"
    );

    let page = proxy.inject(When::always(), Fault::Html(404));
    assert_eq!(get("/version"), (404, json!("<html><h1>404</h1></html>")));
    page.lift();

    proxy.clear();
    let watch = "/api/v1/namespaces?watch=true&timeoutSeconds=1";
    proxy.inject(When::matching(Request::is_watch).nth(1), Fault::ExpireWatch);
    assert_eq!(get(watch).1["object"]["code"], 410);
    let events = get(watch).1.to_string();
    assert!(events.contains("kube-system"), "{events}");
    let answers: Vec<_> = proxy
        .requests()
        .iter()
        .map(|request| request.status)
        .collect();
    assert_eq!(answers, [None, Some(200)]);
}
