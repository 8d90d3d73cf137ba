//! Writes our crates' `tracing` events to stderr, in the form that the CLI merges into its log.
//!
//! Libraries are never heard, at any level: HTTP clients trace headers and bodies.

use std::{
    fmt,
    io::{self, Write},
};

use serde_json::{Map, Value as Json};
use tracing::{Event, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

/// The most specific one that is set decides.
const VARIABLES: [&str; 3] = ["TF_LOG_PROVIDER_KAAS", "TF_LOG_PROVIDER", "TF_LOG"];

pub fn install() {
    let mut settings = VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    let level = match settings.find(|setting| !setting.is_empty()) {
        // The CLI takes every other word, such as `json`, as `trace`.
        Some(setting) => setting.parse().ok().filter(|_| setting != "1"),
        None => Some(LevelFilter::OFF),
    };
    // A target is a prefix, and each crate's name starts with this one's.
    let own = Targets::new().with_target(
        env!("CARGO_CRATE_NAME"),
        level.unwrap_or(LevelFilter::TRACE),
    );
    let subscriber = tracing_subscriber::registry().with(own).with(JsonLines);
    // This fails only if there is a subscriber already.
    tracing::subscriber::set_global_default(subscriber).ok();
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let metadata = event.metadata();
        let mut line = Map::new();
        line.insert(
            "@level".into(),
            metadata.level().as_str().to_lowercase().into(),
        );
        let module = metadata.target().replacen("kaas_", "kaas::", 1);
        line.insert("@module".into(), module.into());
        // The CLI reads the line as JSON only if the time has exactly six decimals.
        let now = format!("{:.6}", jiff::Timestamp::now());
        line.insert("@timestamp".into(), now.into());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let key = match field.name() {
                "message" => "@message",
                name => name,
            };
            let text = format!("{value:?}");
            // `Debug` quotes a string, and the CLI would quote it again.
            let unquoted = serde_json::from_str(&text).unwrap_or(text);
            line.insert(key.into(), Json::String(unquoted));
        });
        let line = format!("{}\n", Json::Object(line));
        // A log that nobody reads is no reason to fail.
        io::stderr().write_all(line.as_bytes()).ok();
    }
}
