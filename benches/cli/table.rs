//! Samples in, Markdown tables of their medians out.

use std::time::Duration;

use crate::meter::{Network, Sample, Subject};

/// The upper of the middle two, if the count is even.
pub fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort();
    values.swap_remove(values.len() / 2)
}

pub fn medians(samples: &[Sample]) -> Sample {
    Sample {
        wall: median(samples.iter().map(|sample| sample.wall)),
        cpu: median(samples.iter().map(|sample| sample.cpu)),
        plugin_cpu: median(samples.iter().map(|sample| sample.plugin_cpu)),
        peak_kib: median(samples.iter().map(|sample| sample.peak_kib)),
        requests: median(samples.iter().map(|sample| sample.requests)),
        bytes: median(samples.iter().map(|sample| sample.bytes)),
    }
}

pub fn mebibytes(kib: u32) -> String {
    format!("{:.0} MiB", f64::from(kib) / 1024.0)
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f32())
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |", columns.join(" | "));
    println!("|{}", "---|".repeat(columns.len()));
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

#[derive(Clone, PartialEq)]
struct Case {
    work: String,
    network: Network,
}

#[derive(Default)]
pub struct Table(Vec<(Case, Subject, Sample)>);

impl Table {
    pub fn add(&mut self, work: &str, network: Network, subject: Subject, sample: Sample) {
        eprintln!(
            "{work}, {}: {}",
            subject.providers().join(" and "),
            seconds(sample.wall)
        );
        let work = work.to_owned();
        self.0.push((Case { work, network }, subject, sample));
    }

    /// Each cell holds our figure, then the peer's.
    pub fn print_against(&self, peer: Subject) {
        heading(&[
            "Work",
            "Network",
            "Times faster",
            "Wall",
            "CPU",
            "Plugins' CPU",
            "Peak memory",
            "Requests",
        ]);
        for (case, ours) in self.ours() {
            let theirs = self.medians(case, peer);
            let both = |show: fn(Sample) -> String| match theirs {
                Some(theirs) => format!("{} / {}", show(ours), show(theirs)),
                None => show(ours),
            };
            let ratio = theirs.map(|theirs| theirs.wall.div_duration_f32(ours.wall));
            row(&[
                case.work.clone(),
                case.network.to_string(),
                ratio.map(|ratio| format!("{ratio:.1}")).unwrap_or_default(),
                both(|sample| seconds(sample.wall)),
                both(|sample| seconds(sample.cpu)),
                both(|sample| seconds(sample.plugin_cpu)),
                both(|sample| mebibytes(sample.peak_kib)),
                both(|sample| sample.requests.to_string()),
            ]);
        }
    }

    pub fn print(&self) {
        heading(&[
            "Work",
            "Wall",
            "Plugin's CPU",
            "Peak memory",
            "Requests",
            "Received",
        ]);
        for (case, ours) in self.ours() {
            row(&[
                case.work.clone(),
                seconds(ours.wall),
                seconds(ours.plugin_cpu),
                mebibytes(ours.peak_kib),
                ours.requests.to_string(),
                format!("{} kB", ours.bytes / 1000),
            ]);
        }
    }

    /// Our medians, in the order in which the cases first came.
    fn ours(&self) -> impl Iterator<Item = (&Case, Sample)> {
        let cases = self.0.iter().map(|(case, ..)| case).enumerate();
        cases
            .filter(|(index, case)| !self.0[..*index].iter().any(|(other, ..)| other == *case))
            .filter_map(|(_, case)| Some((case, self.medians(case, Subject::Kaas)?)))
    }

    fn medians(&self, case: &Case, subject: Subject) -> Option<Sample> {
        let entries = self
            .0
            .iter()
            .filter(|entry| entry.0 == *case && entry.1 == subject);
        let samples: Vec<Sample> = entries.map(|entry| entry.2).collect();
        (!samples.is_empty()).then(|| medians(&samples))
    }
}
