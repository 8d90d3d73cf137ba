//! Everything in a chart and its subcharts that can read a value: templates, texts for `tpl`,
//! defaults and conditions.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    flow::{Flow, Flows, Thing},
    reads::Reads,
    trace::Tracer,
};
use crate::{
    chart::{Chart, Dependency},
    template::{Trees, lossy},
    values::Values,
};

/// What a scope counts for, since aliases can multiply them.
const SCOPE_STEPS: usize = 2000;

/// Texts for `tpl` may be fragments that do not parse, so they are only searched.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\.Values((?:\.[A-Za-z0-9_]+)*)|(?:include|template) +\\?"([^"\\]+)"#)
        .expect("a valid pattern")
});

/// `None` if the templates do not parse, or take too long to follow.
pub fn reads<'v>(chart: &Chart, values: &'v Values, trees: &Trees) -> Option<Reads<'v>> {
    let mut survey = Survey {
        tracer: Tracer::new(Flows::new(Reads::of(values))),
        scopes: Vec::new(),
        definitions: BTreeMap::new(),
    };
    survey.parse(chart, "", trees)?;
    survey.note_strings(values.values());
    survey.add_scope(chart, String::new(), None)?;
    for (scope, chart, path) in std::mem::take(&mut survey.scopes) {
        if survey.tracer.flows.has_values(scope) && !chart.metadata.is_library() {
            survey.follow(scope, chart, &path)?;
        }
    }
    Some(survey.tracer.flows.reads)
}

struct Survey<'c, 'v> {
    tracer: Tracer<'v>,
    /// Each scope, with its chart and that chart's path.
    scopes: Vec<(usize, &'c Chart, String)>,
    /// The names that each chart defines, by its path.
    definitions: BTreeMap<String, Vec<String>>,
}

impl<'c> Survey<'c, '_> {
    fn parse(&mut self, chart: &Chart, path: &str, trees: &Trees) -> Option<()> {
        for file in &chart.templates {
            let name = format!("{path}{}", file.name);
            let parsed = trees.parse(&name, &file.data).ok()?;
            self.tracer
                .templates
                .insert(name, vec![parsed.body.clone()]);
            for (name, tree) in &parsed.definitions {
                let name = lossy(name).into_owned();
                self.definitions
                    .entry(path.into())
                    .or_default()
                    .push(name.clone());
                let named = self.tracer.templates.entry(name).or_default();
                // Many subcharts bring a copy of one library.
                if !named
                    .iter()
                    .any(|other| other.source.text == tree.source.text)
                {
                    named.push(tree.clone());
                }
            }
        }
        self.note_strings(chart.values.values());
        let manual = |name: &str| name.to_lowercase().contains("readme") || name.contains(".md");
        for file in chart.files.iter().filter(|file| !manual(&file.name)) {
            self.tracer.texts.extend(
                Some(lossy(&file.data))
                    .filter(|text| text.contains("{{"))
                    .map(Into::into),
            );
        }
        let mut below = chart.dependencies.iter().enumerate();
        below.try_for_each(|(index, subchart)| {
            self.parse(subchart, &format!("{path}{index}/"), trees)
        })
    }

    fn note_strings<'a>(&mut self, values: impl Iterator<Item = &'a Value>) {
        let mut waiting: Vec<_> = values.collect();
        while let Some(value) = waiting.pop() {
            match value {
                Value::String(text) => {
                    self.tracer.flows.reads.note_words(text);
                    self.tracer
                        .texts
                        .extend(text.contains("{{").then(|| text.clone()));
                }
                Value::Array(items) => waiting.extend(items),
                Value::Object(map) => {
                    self.tracer
                        .texts
                        .extend(map.keys().filter(|key| key.contains("{{")).cloned());
                    waiting.extend(map.values());
                }
                Value::Null | Value::Bool(_) | Value::Number(_) => {}
            }
        }
    }

    /// Subcharts that are switched off count too.
    fn add_scope(
        &mut self,
        chart: &'c Chart,
        path: String,
        place: Option<(usize, &str)>,
    ) -> Option<()> {
        self.tracer.spend(SCOPE_STEPS)?;
        let flows = &mut self.tracer.flows;
        let scope = flows.add_scope(place);
        let values = Flow::from([Thing::Values(scope)]);
        note_defaults(flows, &values, &chart.values);
        let (listed, missing) = (&chart.metadata.dependencies, chart.missing_dependencies());
        for dependency in listed {
            for condition in dependency.condition.split(',').map(str::trim) {
                flows.path(values.clone(), condition.split('.'));
            }
            for tag in &dependency.tags {
                flows.path([Thing::Values(0)].into(), ["tags", tag]);
            }
            if missing.contains(&dependency.name) {
                let own = flows.field(&values, dependency.local_name());
                flows.consume(&own);
            }
        }
        for (index, subchart) in chart.dependencies.iter().enumerate() {
            let own = subchart.metadata.name.as_str();
            let uses = listed.iter().filter(|one| one.name == own);
            let mut names: Vec<_> = uses.map(Dependency::local_name).collect();
            names.extend(names.is_empty().then_some(own));
            for name in names {
                self.add_scope(subchart, format!("{path}{index}/"), Some((scope, name)))?;
            }
        }
        self.scopes.push((scope, chart, path));
        Some(())
    }

    fn follow(&mut self, scope: usize, chart: &Chart, path: &str) -> Option<()> {
        let tracer = &mut self.tracer;
        (tracer.flows.current, tracer.computes_names) = (scope, false);
        let context = Flow::from([Thing::Context(scope)]);
        for file in &chart.templates {
            tracer.follow(&format!("{path}{}", file.name), context.clone())?;
        }
        for text in tracer.texts.clone() {
            tracer.spend(text.len() / 64)?;
            for mention in MENTION.captures_iter(&text) {
                if let Some(keys) = mention.get(1) {
                    let keys = keys.as_str().split('.').skip(1);
                    let found = tracer.flows.path([Thing::Values(scope)].into(), keys);
                    tracer.flows.consume(&found);
                } else {
                    tracer.follow(&mention[2], Flow::new())?;
                }
            }
        }
        // Any of its own definitions may be meant for a text that the user has yet to write.
        let computes_names = tracer.computes_names;
        let is_reachable = |at: &str| at == path || computes_names && at.starts_with(path);
        let reachable = self.definitions.iter().filter(|(at, _)| is_reachable(at));
        let mut names = reachable.flat_map(|(_, names)| names);
        names.try_for_each(|name| tracer.follow(name, Flow::new()))
    }
}

fn note_defaults(flows: &mut Flows, at: &Flow, defaults: &Values) {
    for (key, default) in defaults {
        let given = flows.field(at, key);
        if let Some(defaults) = default
            .as_object()
            .filter(|_| !given.is_empty() && key != "Values")
        {
            note_defaults(flows, &given, defaults);
        }
    }
}
