//! Go templates that stand outside a chart, such as those in a ClusterClass's patches.

use serde_json::Value as Json;

use crate::template::{self, Engine, Entropy, Value};

/// Runs each text by itself on `data`, whose numbers are all floats, as Go decodes them from JSON.
///
/// A text gives `None` if it fails, or if its result depends on chance, the clock or a cluster.
pub fn render(texts: &[&str], data: &Json) -> Vec<Option<String>> {
    let lookup = |_: &str, _: &str, _: &str, _: &str| Err("there is no cluster".to_owned());
    let run = |text: &&str| {
        let mut engine = Engine::new(&lookup, Entropy::StandIn(0));
        engine.add("snippet", text.as_bytes()).ok()?;
        let output = engine.render("snippet", Value::from_decoded(data)).ok()?;
        (!engine.host.chance.was_used()).then(|| template::lossy(&output).into_owned())
    };
    if texts.is_empty() {
        return Vec::new();
    }
    template::isolated(|| texts.iter().map(run).collect()).unwrap_or(vec![None; texts.len()])
}
