//! Turns `values.schema.json` into a validator that judges as Helm's does, without the network.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use jsonschema::{Draft, PatternOptions, PatternSyntax, Retrieve, Uri, Validator};
use serde_json::{Value, json};
use url::Url;

use super::meter::{Meter, REFERENCES, holds_reference, longest_way, refers_in_place};
use crate::{template::regexp, values::Values};

/// Where Helm considers the schema to be.
const LOCATION: &str = "file:///values.schema.json";

/// Compiling a chain of references takes time and memory by the square of its length.
const MAX_CHAINED: usize = 2000;

#[derive(Debug, Clone)]
pub struct Schema {
    pub text: Bytes,
    /// Compiling takes far longer than validating, and a fleet renders copies of one chart many times.
    compiled: Arc<OnceLock<Result<Compiled, String>>>,
}

impl Schema {
    pub fn new(text: Bytes) -> Self {
        let compiled = Arc::default();
        Self { text, compiled }
    }

    pub(crate) fn compiled(&self) -> &Result<Compiled, String> {
        self.compiled.get_or_init(|| compile(&self.text, None))
    }

    /// Whether listing the errors of `instance` stays within what `meter` has left. It is a trial run,
    /// because errors would quote the meter's keyword.
    pub(crate) fn can_list_errors(&self, instance: &Value, meter: &Meter) -> bool {
        meter.spend(self.text.len() * size_of::<Value>())
            && compile(&self.text, Some((meter, instance)))
                .is_ok_and(|trial| meter.allows(&trial.validator, instance))
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Debug)]
pub(crate) struct Compiled {
    pub validator: Validator,
    /// Each pattern as the chart wrote it, by its rewritten form.
    pub patterns: HashMap<String, String>,
}

fn compile(text: &[u8], trial: Option<(&Meter, &Value)>) -> Result<Compiled, String> {
    let mut schema: Value =
        serde_json::from_slice(text).map_err(|error| format!("it is not JSON: {error}"))?;
    let declared = schema
        .as_object_mut()
        .and_then(|schema| schema.remove("$schema"));
    let draft = draft(
        declared
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default(),
    );

    let location = Url::parse(LOCATION).map_err(|error| error.to_string())?;
    let mut local = vec![location.clone()];
    let mut patterns = HashMap::new();
    visit(&mut schema, &location, &mut |node, base| {
        if !local.contains(base) {
            local.push(base.clone());
        }
        rewrite_patterns(node, &mut patterns);
    });
    visit(&mut schema, &location, &mut |node, base| {
        drop_remote_reference(node, base, &local);
    });

    if chained_references(&mut schema, &location, holds_reference) > MAX_CHAINED {
        return Err(format!(
            "more than {MAX_CHAINED} of its references lead to further references"
        ));
    }

    let mut options = jsonschema::options();
    if let Some((meter, instance)) = trial {
        let in_place = chained_references(&mut schema, &location, refers_in_place);
        let way = longest_way(&schema, in_place, instance);
        visit(&mut schema, &location, &mut |node, _| meter.mark(node));
        options = meter.attach(options, way);
    }

    // The library checks that the patterns of its root schema are JavaScript's, which the
    // rewritten ones are not. So the root is only a reference to the chart's.
    let validator = options
        .with_draft(draft)
        .with_pattern_options(PatternOptions::regex().syntax(PatternSyntax::Engine))
        .with_retriever(Only(schema))
        .build(&json!({ "$ref": LOCATION }))
        .map_err(|error| error.to_string())?;
    Ok(Compiled {
        validator,
        patterns,
    })
}

/// Serves the chart's schema and nothing else.
struct Only(Value);

impl Retrieve for Only {
    fn retrieve(
        &self,
        uri: &Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        if uri.as_str() == LOCATION {
            Ok(self.0.clone())
        } else {
            Err("a schema cannot refer to another file".into())
        }
    }
}

/// Charts spell these in many ways; with no version, as in `…/schema#`, the latest is meant.
fn draft(declared: &str) -> Draft {
    [
        ("draft-04", Draft::Draft4),
        ("draft-06", Draft::Draft6),
        ("draft-07", Draft::Draft7),
        ("2019-09", Draft::Draft201909),
    ]
    .into_iter()
    .find_map(|(name, draft)| declared.contains(name).then_some(draft))
    .unwrap_or(Draft::Draft202012)
}

/// Calls `each` on every subschema, with the document that its references start from.
fn visit(node: &mut Value, base: &Url, each: &mut impl FnMut(&mut Values, &Url)) {
    let map = match node {
        Value::Array(items) => return items.iter_mut().for_each(|item| visit(item, base, each)),
        Value::Object(map) => map,
        _ => return,
    };
    let own = document(map.get("$id").or_else(|| map.get("id")), base);
    let base = own.as_ref().unwrap_or(base);
    each(map, base);
    for (keyword, child) in map {
        match (keyword.as_str(), child) {
            ("const" | "enum" | "default" | "examples", _) => {}
            // The keys of these are names, even if they read like keywords.
            (
                "properties" | "patternProperties" | "definitions" | "$defs" | "dependencies"
                | "dependentSchemas" | "dependentRequired",
                Value::Object(named),
            ) => {
                named
                    .values_mut()
                    .for_each(|child| visit(child, base, each));
            }
            (_, child) => visit(child, base, each),
        }
    }
}

fn document(reference: Option<&Value>, base: &Url) -> Option<Url> {
    let mut url = base.join(reference?.as_str()?).ok()?;
    url.set_fragment(None);
    Some(url)
}

/// Helm reads patterns as Go's regular expressions, and charts rely on it: `[\w-\.]`.
fn rewrite_patterns(node: &mut Values, originals: &mut HashMap<String, String>) {
    let mut rewrite = |pattern: String| {
        // One that Go refuses stays as it is: it does no harm where nothing refers to it.
        let rewritten = regexp::compile(pattern.as_bytes())
            .map_or_else(|_| pattern.clone(), |go| go.regex.as_str().into());
        originals.insert(rewritten.clone(), pattern);
        rewritten
    };
    if let Some(Value::String(pattern)) = node.get_mut("pattern") {
        *pattern = rewrite(std::mem::take(pattern));
    }
    if let Some(Value::Object(rules)) = node.get_mut("patternProperties") {
        *rules = std::mem::take(rules)
            .into_iter()
            .map(|(pattern, rule)| (rewrite(pattern), rule))
            .collect();
    }
}

/// Helm would download the other schema. Leaving it out checks less, but changes no output.
fn drop_remote_reference(node: &mut Values, base: &Url, local: &[Url]) {
    if let Some(target) = document(node.get("$ref"), base)
        && matches!(target.scheme(), "http" | "https" | "urn")
        && !local.contains(&target)
    {
        tracing::debug!(%target, "values are not checked against a schema outside the chart");
        node.remove("$ref");
    }
}

/// How many different references may lead on to others, which no chain is longer than.
fn chained_references(schema: &mut Value, location: &Url, leads_on: fn(&Value) -> bool) -> usize {
    let mut references = HashSet::new();
    visit(schema, location, &mut |node, base| {
        let own = REFERENCES.iter().filter_map(|key| node.get(*key)?.as_str());
        references.extend(own.map(|target| (base.clone(), target.to_owned())));
    });
    let root = document(schema.get("$id").or_else(|| schema.get("id")), location);
    let is_end = |(base, target): &(Url, String)| {
        let found = target
            .strip_prefix('#')
            .and_then(|pointer| schema.pointer(pointer));
        base == root.as_ref().unwrap_or(location) && found.is_some_and(|found| !leads_on(found))
    };
    references.iter().filter(|one| !is_end(one)).count()
}
