//! Installs other people's charts with us and with Helm 3, each on a real API server of its own, and
//! compares what is live: `make install-corpus CHARTS=<folder>`.

mod compare;
mod site;
mod trial;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use trial::{Bench, Verdict};

/// What charts leave behind, such as kept objects, piles up in the clusters.
const CHARTS_FOR_EACH_BENCH: usize = 50;

#[test]
#[ignore = "needs a folder of charts in CHARTS"]
fn every_chart_that_helm_3_installs_ends_the_same_here() {
    // An API server calls whatever address a chart's webhook or APIService names.
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1,
        "run it with no network, as `make install-corpus` does"
    );
    let folder = std::env::var_os("CHARTS").expect("set CHARTS to a folder of charts");
    let mut tally = BTreeMap::new();
    for batch in charts(Path::new(&folder)).chunks(CHARTS_FOR_EACH_BENCH) {
        let mut bench = Bench::start();
        for (number, chart) in batch.iter().enumerate() {
            let (verdict, remark) = bench.try_chart(chart, &format!("r{number}"));
            println!("{verdict:?} {} {remark}", chart.display());
            *tally.entry(verdict).or_insert(0) += 1;
            if verdict == Verdict::Failed {
                bench = Bench::start();
            }
        }
    }
    println!("{tally:?}");
    assert!(tally.contains_key(&Verdict::Same), "no chart was installed");
    assert!(!tally.contains_key(&Verdict::Failed) && !tally.contains_key(&Verdict::Different));
}

/// Every chart folder and archive, but not the subcharts inside them.
fn charts(path: &Path) -> Vec<PathBuf> {
    if path.extension().is_some_and(|end| end == "tgz") || path.join("Chart.yaml").exists() {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().flat_map(|entry| charts(entry)).collect()
}
