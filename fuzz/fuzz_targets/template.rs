//! Any template can be searched for the values that it reads, and renders or fails with an error.

#![no_main]

use std::sync::LazyLock;

use helm::{
    chart::{Chart, File},
    render::{self, Cluster, Entropy, Release},
    values::{self, Values},
};

/// These are slow by design, and would take all the time.
const SLOW: [&str; 3] = ["bcrypt", "htpasswd", "derivePassword"];

static VALUES: LazyLock<Values> = LazyLock::new(|| {
    let text = "{s: text, n: 3, f: 1.5, t: true, z: null, l: [1, a, [b]], m: {a: 1, b: {c: d}}}";
    values::parse(text).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if SLOW.iter().any(|name| text.contains(name)) {
        return;
    }
    let mut chart = Chart::default();
    chart.metadata.name = "fuzz".into();
    chart.templates.push(File {
        name: "templates/a.yaml".into(),
        data: bytes.to_vec().into(),
    });
    helm::unread::unread(&chart, &VALUES, &helm::render::Trees::default());
    let release = Release {
        name: "fuzz".into(),
        namespace: "default".into(),
        revision: 1,
        is_upgrade: false,
    };
    let cluster = Cluster::offline(None, &[]);
    let rendered = render::render(&chart, &VALUES, &release, &cluster, Entropy::StandIn(1));
    drop(rendered.map_err(|error| error.to_string()));
});
