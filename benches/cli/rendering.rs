//! Our renderer and `helm template`, each as a process that reads the archive and prints the manifest.

use std::{path::Path, process::Command};

use helm::{
    chart,
    render::{self, Cluster, Entropy, Release},
};
use lab::{Helm, Output, Run};
use serde_json::json;

use crate::{
    Options,
    meter::with_cpu,
    table::{heading, median, row},
};

/// A run is so short that it takes many more of them to settle a median.
const REPEATS: usize = 7;

pub fn print(archive: &Path) {
    let release = Release {
        name: "cilium".to_owned(),
        namespace: "kube-system".to_owned(),
        revision: 1,
        is_upgrade: false,
    };
    let values = json!({"hubble": {"tls": {"enabled": false}}});
    let rendered = render::render(
        &chart::load(archive).expect("a chart"),
        values.as_object().expect("a map"),
        &release,
        &Cluster::offline(None, &[]),
        Entropy::Real,
    );
    print!("{}", rendered.expect("a render").printed(false));
}

pub fn compare(options: &Options, archive: &Path) {
    let (helm, this) = (Helm::v4(), std::env::current_exe().expect("our own path"));
    let archive = &archive.to_string_lossy();
    // Without Hubble's certificates the chart generates no key.
    let template = [
        "template",
        "cilium",
        archive,
        "--namespace=kube-system",
        "--set=hubble.tls.enabled=false",
    ];
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..usize::from(options.runs) * REPEATS {
        let one = with_cpu(|| Run::start(Command::new(&this).args(["--print", archive])).wait());
        let other = with_cpu(|| helm.run(&template));
        assert_eq!(one.0.assert_success().stdout, other.0.stdout);
        ours.push(one);
        theirs.push(other);
    }
    let medians = |runs: Vec<(Output, _)>| {
        let wall = median(runs.iter().map(|(output, _)| output.elapsed));
        (wall, median(runs.iter().map(|(_, cpu)| *cpu)))
    };
    let (ours, theirs) = (medians(ours), medians(theirs));
    heading(&["Work", "Times faster", "Wall", "CPU"]);
    row(&[
        "Render Cilium 1.17.5".to_owned(),
        format!("{:.1}", theirs.0.div_duration_f32(ours.0)),
        format!("{:.0?} / {:.0?}", ours.0, theirs.0),
        format!("{:.0?} / {:.0?}", ours.1, theirs.1),
    ]);
}
