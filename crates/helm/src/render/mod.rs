//! A chart and values in, manifests out: byte for byte what Helm 4.1 renders.

mod cluster;
mod context;
mod documents;
mod error;

use std::collections::BTreeMap;

pub use cluster::Cluster;
pub use context::Release;
pub(crate) use documents::{sort_in, write_document};
pub use error::Error;

pub use super::template::{Entropy, KeySearch, Lookup, Trees};
use super::{
    chart::{Chart, File},
    record::Hook,
    resolve::{self, Resolved},
    template::{self, Engine},
    values::Values,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Rendered {
    /// Every document but the hooks, in install order, as Helm's record holds them.
    pub manifest: String,
    /// In install order by kind. Running them orders them by weight.
    pub hooks: Vec<Hook>,
    /// The manifests under `crds/`, each named by its path from the top chart: `cni/crds/pool.yaml`.
    pub crds: Vec<File>,
    /// The `NOTES.txt` of the top chart.
    pub notes: String,
    /// The other `NOTES.txt` files, which are those of subcharts, in the order of their paths.
    pub subchart_notes: Vec<String>,
    /// Whether a template drew on chance or the clock, so that another render may differ.
    pub volatile: bool,
    /// The chart as Helm stores it: with its enabled subcharts only, and imported values.
    pub chart: Chart,
}

/// What the renders of one process pass on to each other.
#[derive(Clone, Default)]
pub struct Shared {
    pub keys: KeySearch,
    pub trees: Trees,
}

/// Renders a chart. It blocks, and does its work on a thread with a stack of its own.
pub fn render(
    chart: &Chart,
    user_values: &Values,
    release: &Release,
    cluster: &Cluster,
    entropy: Entropy,
) -> Result<Rendered, Error> {
    render_sharing(
        chart,
        user_values,
        release,
        cluster,
        entropy,
        Shared::default(),
    )
}

/// As [`render`], for one of many.
pub fn render_sharing(
    chart: &Chart,
    user_values: &Values,
    release: &Release,
    cluster: &Cluster,
    entropy: Entropy,
    shared: Shared,
) -> Result<Rendered, Error> {
    template::isolated(|| {
        let Resolved { chart, values } = resolve::resolve(chart, user_values)?;
        let capabilities = cluster.capabilities(&chart.metadata.kube_version)?;
        let files = context::templates(&chart, &values, release, &capabilities);
        let mut engine = Engine::new(cluster.lookup, entropy);
        (engine.host.chance.key_search, engine.trees) = (shared.keys, shared.trees);
        let mut outputs = run(&mut engine, files)?;
        let notes = outputs.remove(&format!("{}/templates/NOTES.txt", chart.metadata.name));
        let subchart_notes = outputs
            .extract_if(.., |path, _| path.ends_with("NOTES.txt"))
            .map(|(_, notes)| template::lossy(&notes).into_owned())
            .collect();
        let (manifest, hooks) = documents::assemble(&outputs)?;
        Ok(Rendered {
            manifest,
            hooks,
            crds: crds_below(&chart, &chart.metadata.name),
            notes: template::lossy(&notes.unwrap_or_default()).into_owned(),
            subchart_notes,
            volatile: engine.host.chance.was_used(),
            chart,
        })
    })?
}

/// Parses every file, then runs all but the partials. The order decides which of two definitions
/// wins, and what each file finds in maps that others have changed.
fn run(
    engine: &mut Engine,
    files: BTreeMap<String, context::Template>,
) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut files: Vec<_> = files.into_iter().collect();
    files.sort_by_cached_key(|(path, _)| path.matches('/').count());
    files.reverse();
    let failed = |error, engine: &Engine| Error::Template {
        error,
        asked_cluster: engine.host.asked_cluster,
    };
    for (path, file) in &files {
        (engine.add(path, file.source)).map_err(|error| failed(error, engine))?;
    }
    let printed = files
        .into_iter()
        .filter(|(path, _)| !context::is_partial(path));
    printed
        .map(|(path, file)| {
            let output = engine.render(&path, file.root(&path));
            Ok((path, output.map_err(|error| failed(error, engine))?))
        })
        .collect()
}

/// [`Rendered::crds`] without a render: Helm installs them first, so templates see their kinds.
pub fn crds(chart: &Chart, user_values: &Values) -> Result<Vec<File>, Error> {
    let name = &chart.metadata.name;
    if (chart.dependencies.iter()).all(|child| crds_below(child, "").is_empty()) {
        return Ok(crds_below(chart, name));
    }
    Ok(crds_below(
        &resolve::resolve(chart, user_values)?.chart,
        name,
    ))
}

fn crds_below(chart: &Chart, path: &str) -> Vec<File> {
    let is_manifest = |name: &str| {
        let (_, extension) = name.rsplit_once('.').unwrap_or_default();
        ["yaml", "yml", "json"].contains(&&*extension.to_ascii_lowercase())
    };
    let own = (chart.files.iter())
        .filter(|file| file.name.starts_with("crds/") && is_manifest(&file.name))
        .map(|file| File {
            name: format!("{path}/{}", file.name),
            data: file.data.clone(),
        });
    let below = (chart.dependencies.iter())
        .flat_map(|child| crds_below(child, &format!("{path}/charts/{}", child.metadata.name)));
    own.chain(below).collect()
}

impl Rendered {
    /// The notes as `--render-subchart-notes` gives them. Helm's order is random; here the top chart is first.
    pub fn all_notes(&self) -> String {
        let all = std::iter::once(&self.notes).chain(&self.subchart_notes);
        let filled = all.map(String::as_str).filter(|notes| !notes.is_empty());
        filled.collect::<Vec<_>>().join("\n")
    }

    /// Moves the files of `crds/` to the start of the manifest, as `--include-crds` does.
    pub fn include_crds(&mut self) {
        let mut text = String::new();
        for crd in self.crds.drain(..) {
            write_document(&mut text, &crd.name, &template::lossy(&crd.data));
        }
        self.manifest.insert_str(0, &text);
    }

    /// What `helm template` prints.
    pub fn printed(mut self, include_crds: bool) -> String {
        if include_crds {
            self.include_crds();
        }
        let mut text = format!("{}\n", self.manifest.trim_end());
        for hook in &self.hooks {
            write_document(&mut text, &hook.path, &hook.manifest);
        }
        text
    }
}
