//! Renders other people's charts with us and with Helm: `make corpus CHARTS=<folder>`.

use std::{
    collections::BTreeMap,
    fs,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
    time::Duration,
};

use aws_lc_rs::digest::{Context, SHA256};
use helm::version::Version;

use crate::{
    compare::difference,
    job::{Job, fixture},
};

/// Enough for a line with only two possible contents to show both, all but once in 30,000.
const MOST_RUNS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Identical,
    IdenticalWhereHelmIsStable,
    RefusedByBoth,
    Different,
}

#[test]
#[ignore = "needs a folder of charts in CHARTS"]
fn corpus() {
    let folder = std::env::var_os("CHARTS").expect("set CHARTS to a folder of charts");
    let charts = charts(Path::new(&folder));
    let queue = Mutex::new(jobs(&charts).into_iter());
    let tally = Mutex::new(BTreeMap::new());
    let work = || {
        while let Some(job) = { queue.lock().unwrap().next() } {
            let verdict = judge(&job).unwrap_or_else(|difference| {
                let values = job.values.as_deref().unwrap_or(Path::new("defaults"));
                println!(
                    "{} with {}: {difference}",
                    job.chart.display(),
                    values.display()
                );
                Verdict::Different
            });
            *tally.lock().unwrap().entry(verdict).or_insert(0) += 1;
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let tally = tally.into_inner().unwrap();
    let renders: usize = tally.values().sum();
    println!("{} charts, {renders} renders: {tally:?}", charts.len());
    assert!(
        tally.keys().any(|v| *v < Verdict::RefusedByBoth),
        "no chart was rendered"
    );
    assert!(!tally.contains_key(&Verdict::Different));
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Every chart folder and archive, but not the subcharts inside them.
pub fn charts(path: &Path) -> Vec<PathBuf> {
    if has_extension(path, "tgz") || path.join("Chart.yaml").exists() {
        return vec![path.to_owned()];
    }
    entries(path)
        .iter()
        .flat_map(|entry| charts(entry))
        .collect()
}

/// Each chart with its defaults and each `ci/*.yaml`. The newest archive of each Cilium minor
/// version also gets our own value sets.
pub fn jobs(charts: &[PathBuf]) -> Vec<Job> {
    let cilium_version = |chart: &Path| {
        let name = chart.file_stem()?.to_str()?;
        name.strip_prefix("cilium-")?.parse::<Version>().ok()
    };
    let versions: Vec<_> = charts.iter().filter_map(|c| cilium_version(c)).collect();
    let is_newest = |own: Version| {
        !(versions.iter()).any(|v| (v.major, v.minor) == (own.major, own.minor) && *v > own)
    };
    let mut jobs = Vec::new();
    for chart in charts {
        let mut sets = entries(&chart.join("ci"));
        if chart.ends_with("cilium") || cilium_version(chart).is_some_and(is_newest) {
            sets.extend(entries(&fixture("cilium")));
        }
        sets.retain(|set| has_extension(set, "yaml"));
        let sets = std::iter::once(None).chain(sets.into_iter().map(Some));
        jobs.extend(sets.map(|values| Job {
            values,
            ..Job::new(chart)
        }));
    }
    jobs
}

/// Helm's runs are kept between ours. They are only ever grounds to pass: a difference is judged
/// again on fresh ones.
fn judge(job: &Job) -> Result<Verdict, String> {
    let ours = job.by_us();
    let cache = cache_file(job);
    let kept = fs::read(&cache)
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    if let Some(Ok(verdict)) = kept.map(|runs| verdict(&ours, &runs)) {
        return Ok(verdict);
    }
    let mut runs = job.by_helm().map(|run| vec![run]);
    while verdict(&ours, &runs).is_err()
        && ours.is_ok()
        && let Ok(runs) = &mut runs
        && runs.len() < MOST_RUNS
    {
        if runs.len() == 2 {
            // A line that shows the time of day varies only from one second to the next.
            thread::sleep(Duration::from_secs(1));
        }
        runs.push(job.by_helm()?);
        if runs.len() == 8 && runs.iter().all(|run| *run == runs[0]) {
            break;
        }
    }
    fs::write(cache, serde_json::to_vec(&runs).unwrap()).unwrap();
    verdict(&ours, &runs)
}

fn verdict(
    ours: &Result<String, String>,
    runs: &Result<Vec<String>, String>,
) -> Result<Verdict, String> {
    match (ours, runs) {
        (Err(_), Err(_)) => Ok(Verdict::RefusedByBoth),
        (Err(error), Ok(_)) => Err(format!("only we fail: {error}")),
        (Ok(_), Err(error)) => Err(format!("only Helm fails: {error}")),
        (Ok(ours), Ok(runs)) if runs.contains(ours) => Ok(Verdict::Identical),
        (Ok(ours), Ok(runs)) => {
            difference(ours, runs).map_or(Ok(Verdict::IdenticalWhereHelmIsStable), Err)
        }
    }
}

fn cache_file(job: &Job) -> PathBuf {
    fn absorb(digest: &mut Context, path: &Path) {
        digest.update(path.as_os_str().as_encoded_bytes());
        digest.update(&fs::read(path).unwrap_or_default());
        for entry in entries(path) {
            absorb(digest, &entry);
        }
    }
    let mut digest = Context::new(&SHA256);
    for path in std::iter::once(&job.chart).chain(&job.values) {
        absorb(&mut digest, path);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("corpus");
    fs::create_dir_all(&folder).unwrap();
    folder.join(hex::encode(digest.finish()))
}
