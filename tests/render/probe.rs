//! Runs short templates inside the `probe` chart, with us and, many to a process, with Helm.

use std::{collections::BTreeMap, fs, path::Path, sync::LazyLock};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use helm::{
    chart::{self, Chart, File},
    render::{self, Cluster, Entropy, Rendered},
    values::Values,
};
use regex::Regex;

use crate::job::{self, Job, fixture};

/// What a template printed, or its error.
pub type Outcome = Result<Vec<u8>, String>;

static PROBE: LazyLock<Chart> = LazyLock::new(|| chart::load(&fixture("probe")).unwrap());

/// The case itself, and a manifest that carries its output through as a comment.
fn files(number: usize, case: &str) -> [(String, String); 2] {
    let partial = format!("templates/_case-{number}.tpl");
    let carrier = format!(r#"# {number}:{{{{ include "probe/{partial}" . | b64enc }}}}"#);
    [
        (partial, case.to_owned()),
        (format!("templates/case-{number}.yaml"), carrier),
    ]
}

fn outputs(manifest: &str) -> impl Iterator<Item = (usize, Vec<u8>)> {
    manifest.lines().filter_map(|line| {
        let (number, encoded) = line.strip_prefix("# ")?.split_once(':')?;
        Some((
            number.parse().ok()?,
            BASE64_STANDARD.decode(encoded).unwrap(),
        ))
    })
}

/// Renders the probe chart with more templates, given by path and source.
pub fn render_with<P: Into<String>, S: Into<Vec<u8>>>(
    templates: impl IntoIterator<Item = (P, S)>,
    cluster: &Cluster,
    entropy: Entropy,
) -> Result<Rendered, render::Error> {
    let mut chart = PROBE.clone();
    chart
        .templates
        .extend(templates.into_iter().map(|(name, source)| File {
            name: name.into(),
            data: source.into().into(),
        }));
    render::render(&chart, &Values::new(), &job::release(), cluster, entropy)
}

pub fn ours(case: &str, entropy: Entropy) -> Outcome {
    let rendered = render_with(files(0, case), &Cluster::offline(None, &[]), entropy);
    let rendered = rendered.map_err(|error| error.to_string())?;
    Ok(outputs(&rendered.manifest).next().unwrap().1)
}

pub fn helms(case: &str) -> Vec<u8> {
    by_helm([(0, case)].into()).remove(&0).unwrap().unwrap()
}

fn write_chart<'a>(folder: &Path, cases: impl IntoIterator<Item = (usize, &'a str)>) {
    let write = |name: &str, content: &[u8]| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    };
    for name in ["Chart.yaml", "values.yaml"] {
        write(name, &fs::read(fixture("probe").join(name)).unwrap());
    }
    for file in PROBE.templates.iter().chain(&PROBE.files) {
        write(&file.name, &file.data);
    }
    for (name, source) in cases.into_iter().flat_map(|(n, case)| files(n, case)) {
        write(&name, source.as_bytes());
    }
}

/// Renders the cases as one chart, and again without each one that fails.
fn by_helm(mut cases: BTreeMap<usize, &str>) -> BTreeMap<usize, Outcome> {
    let culprit = Regex::new(r"case-(\d+)\.").unwrap();
    let mut outcomes = BTreeMap::new();
    let folder = tempfile::tempdir().unwrap();
    write_chart(folder.path(), cases.clone());
    while !cases.is_empty() {
        match Job::new(folder.path()).by_helm() {
            Ok(manifest) => {
                outcomes.extend(outputs(&manifest).map(|(n, output)| (n, Ok(output))));
                break;
            }
            Err(error) => {
                let found = culprit
                    .captures(&error)
                    .unwrap_or_else(|| panic!("{error:.2000}"));
                let number = found[1].parse().unwrap();
                for (name, _) in files(number, cases.remove(&number).unwrap()) {
                    fs::remove_file(folder.path().join(name)).unwrap();
                }
                outcomes.insert(number, Err(error));
            }
        }
    }
    outcomes
}

/// The cases that Helm cannot render. `helm lint` tells that for many charts in one process.
fn refused_by_lint(cases: &BTreeMap<usize, &str>) -> Vec<usize> {
    let folder = tempfile::tempdir().unwrap();
    let mut lint = job::command();
    lint.current_dir(folder.path()).args(["lint", "control"]);
    write_chart(&folder.path().join("control"), [(0, "{{ 1 }}")]);
    for (number, case) in cases {
        write_chart(&folder.path().join(number.to_string()), [(*number, *case)]);
        lint.arg(number.to_string());
    }
    let report = String::from_utf8_lossy(&lint.output().unwrap().stdout).into_owned();
    let failed = report
        .split("==> Linting ")
        .filter(|part| part.contains("[ERROR] templates"));
    let number = |part: &str| {
        part.lines()
            .next()
            .unwrap()
            .parse()
            .expect("lint refuses a sound chart")
    };
    failed.map(number).collect()
}

/// Asserts that Helm prints what we printed for each case, and fails where we failed.
pub fn assert_helm_agrees(trials: &[(String, Outcome)]) {
    let cases = |succeeded: bool| -> BTreeMap<usize, &str> {
        let trials = trials.iter().enumerate();
        let chosen = trials.filter(|(_, (_, ours))| ours.is_ok() == succeeded);
        chosen
            .map(|(number, (case, _))| (number, case.as_str()))
            .collect()
    };
    let mut failed = cases(false);
    for number in refused_by_lint(&failed) {
        failed.remove(&number);
    }
    // Lint lets `fail` and `required` pass, so what it spares gets a real render.
    let theirs = by_helm(cases(true)).into_iter().chain(by_helm(failed));
    let shown = |outcome: &Outcome| match outcome {
        Ok(output) => output.escape_ascii().to_string(),
        Err(error) => format!("fails: {error:.400}"),
    };
    let mut differences = 0;
    for (number, theirs) in theirs {
        let (case, ours) = &trials[number];
        if ours.as_ref().ok() != theirs.as_ref().ok() {
            println!(
                "{case}\n  ours: {}\n  Helm: {}",
                shown(ours),
                shown(&theirs)
            );
            differences += 1;
        }
    }
    assert_eq!(differences, 0, "of {} cases", trials.len());
}
