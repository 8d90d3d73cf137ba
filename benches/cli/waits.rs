//! A CNI install that one node holds up, until the benchmark itself turns that node ready.

use std::{
    collections::BTreeMap,
    thread::sleep,
    time::{Duration, Instant},
};

use lab::{Cluster, Node, chart, eventually};
use serde_json::json;

use crate::{
    Options,
    meter::{APPLY, Meter, Sample, Subject},
    releases::resource,
    table::{Table, heading, mebibytes, median, row},
};

const LAST: &str = "last";

pub fn growth(options: &Options) {
    let (mut table, mut lags) = (Table::default(), BTreeMap::<_, Vec<_>>::new());
    for _ in 0..options.runs {
        for nodes in [3, 1000] {
            let (sample, lag) = install(options, nodes, |_, _| ());
            let work = format!("Install on {nodes} nodes");
            table.add(&work, options.last_round_trip(), Subject::Kaas, sample);
            lags.entry(nodes).or_default().push(lag);
        }
    }
    table.print();
    heading(&[
        "Nodes",
        "From the last one's turning ready to our next write",
    ]);
    for (nodes, lags) in lags {
        row(&[nodes.to_string(), format!("{:.0?}", median(lags))]);
    }
}

pub fn long(options: &Options) {
    install(options, 3, |cluster, meter| {
        heading(&["Minute", "Memory", "Reads", "Watches", "Lease renewals"]);
        meter.proxy.clear();
        let started = Instant::now();
        for minute in [0, 5, 10, 20, 30] {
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
                format!(
                    "{} ({} KiB)",
                    mebibytes(meter.resident_kib()),
                    meter.resident_kib()
                ),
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
    meanwhile: impl FnOnce(&Cluster, &Meter),
) -> (Sample, Duration) {
    let cluster = Cluster::with_nodes(nodes - 1);
    cluster.add_node(&Node::new(LAST).networked());
    set_network(&cluster, false);
    let meter = Meter::new(options, Subject::Kaas, &cluster);
    meter.proxy.set_round_trip(options.last_round_trip());
    let chart = options
        .cilium("1.17.5")
        .unwrap_or_else(|| chart::cni().into());
    meter.configure(&resource(Subject::Kaas, &chart, "timeout = 3600"));
    let (sample, turned) = meter.measure_while(APPLY, "1 added", |run| {
        eventually("every agent is ready", || {
            assert!(run.is_running(), "{}", run.printed());
            let sets = cluster.list("DaemonSet", "", "");
            let is_ready = sets.iter().all(|set| set["status"]["numberReady"] == nodes);
            (is_ready && !sets.is_empty()).then_some(())
        });
        // For the operator, and for the provider to catch up.
        sleep(Duration::from_secs(1));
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

fn set_network(cluster: &Cluster, is_up: bool) {
    let status = if is_up { "False" } else { "True" };
    let conditions = json!([
        {"type": "Ready", "status": "True", "message": fastrand::u64(..).to_string()},
        {"type": "NetworkUnavailable", "status": status},
    ]);
    cluster.patch_status("Node", LAST, &json!({"conditions": conditions}));
}
