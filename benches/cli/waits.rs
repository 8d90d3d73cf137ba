//! A CNI install that one node holds up, until the benchmark itself turns that node ready.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use lab::{Cluster, Node, chart, eventually};
use serde_json::{Value, json};

use crate::{
    Options,
    meter::{APPLY, Meter, Sample, Subject},
    releases::resource,
    table::{heading, mebibytes, median, medians, row, seconds},
};

const LAST: &str = "last";

pub fn growth(options: &Options) {
    heading(&["Nodes", "Plugin's CPU", "Peak memory", "Requests", "Lag"]);
    for (nodes, unreachable, label) in [
        (3, 0, "3"),
        (1000, 0, "1,000"),
        (1000, 1, "1,000, one unreachable"),
    ] {
        let run = |_| install(options, nodes, unreachable, |_, _| ());
        let (samples, lags): (Vec<Sample>, Vec<Duration>) = (0..options.runs).map(run).unzip();
        let sample = medians(&samples);
        row(&[
            label.to_owned(),
            seconds(sample.plugin_cpu),
            mebibytes(sample.peak_kib),
            sample.requests.to_string(),
            format!("{} ms", median(lags).as_millis()),
        ]);
    }
}

pub fn long(options: &Options) {
    install(options, 3, 0, |cluster, meter| {
        heading(&["Minute", "Memory", "Reads", "Watches", "Lease renewals"]);
        meter.proxy.clear();
        let started = Instant::now();
        for minute in [1, 5, 10, 20, 30] {
            while started.elapsed() < Duration::from_mins(minute) {
                // Far more heartbeats than a real node sends, so that a leak would show.
                set_network(cluster, false);
                sleep(Duration::from_millis(200));
            }
            let requests = meter.proxy.requests();
            let count = |test: fn(&lab::Request) -> bool| {
                let matching = requests.iter().filter(|request| test(request));
                matching.count().to_string()
            };
            row(&[
                minute.to_string(),
                format!("{:.1} MiB", f64::from(meter.resident_kib()) / 1024.0),
                count(|request| !request.is_write() && !request.is_watch()),
                count(lab::Request::is_watch),
                count(|request| request.is_write() && request.path.contains("/leases/")),
            ]);
        }
    });
}

/// `meanwhile` runs when only the last node is awaited. Also gives the time from just before that
/// node's update is sent until the provider's next write arrives.
fn install(
    options: &Options,
    nodes: usize,
    unreachable: usize,
    meanwhile: impl FnOnce(&Cluster, &Meter),
) -> (Sample, Duration) {
    let cluster = Cluster::with_nodes(nodes - 1);
    for number in 1..=unreachable {
        cluster.disconnect_node(&format!("node-{number}"));
    }
    cluster.add_node(&Node::new(LAST).networked());
    set_network(&cluster, false);
    let meter = Meter::new(options, Subject::Kaas, &cluster);
    meter.set_network(options.last_network());
    let chart = options
        .cilium("1.17.5")
        .unwrap_or_else(|| chart::cni().into());
    meter.configure(&resource(Subject::Kaas, &chart, "timeout = 3600"));
    let (sample, turned) = meter.measure_while(APPLY, "1 added", |run| {
        eventually("every agent is ready", || {
            assert!(run.is_running(), "{}", run.printed());
            let sets = cluster.list("DaemonSet", "", "");
            let is_ready = sets
                .iter()
                .all(|set| set["status"]["numberReady"] == nodes - unreachable);
            (is_ready && !sets.is_empty()).then_some(())
        });
        // The other nodes and the operator follow, and until then the last node is not the last.
        eventually("nothing is written for a second", || {
            let before = revision(&cluster);
            sleep(Duration::from_secs(1));
            (revision(&cluster) == before).then_some(())
        });
        meanwhile(&cluster, &meter);
        let turned = Instant::now();
        set_network(&cluster, true);
        turned
    });
    let writes = meter.proxy.writes();
    let record = writes
        .iter()
        .rfind(|write| write.path.contains("/secrets/"));
    let lag = record.and_then(|record| record.arrived.checked_duration_since(turned));
    (sample, lag.expect("the wait outlasted the last node"))
}

/// It moves with every write to the cluster.
fn revision(cluster: &Cluster) -> Value {
    let (_, mut list) = cluster.request("GET", "/api/v1/nodes?limit=1", &Value::Null);
    list["metadata"]["resourceVersion"].take()
}

fn set_network(cluster: &Cluster, is_up: bool) {
    let status = if is_up { "False" } else { "True" };
    let conditions = json!([
        {"type": "Ready", "status": "True", "message": fastrand::u64(..).to_string()},
        {"type": "NetworkUnavailable", "status": status},
    ]);
    cluster.patch_status("Node", LAST, &json!({"conditions": conditions}));
}
