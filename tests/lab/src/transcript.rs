//! What commands said and wrote, as text that is the same in every run.

use std::{fmt::Write, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    api::{items, name, text},
    proxy::Request,
    workspace::Workspace,
};

/// What differs from run to run, and what stands for it.
static VARYING: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (r"127\.0\.0\.1:\d{5}", "127.0.0.1:[port]"),
        (r"[^\s`'\x22]*/lab-\w{6}", "[folder]"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[uid]"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]"),
        (r"\S*_\d+_[0-9a-f]{8}", "[holder]"),
    ];
    let compile = |(pattern, stand_in)| (Regex::new(pattern).expect("a pattern"), stand_in);
    patterns.map(compile).into()
});

/// The text of a snapshot, built step by step.
///
/// ```ignore
/// let mut transcript = Transcript::default();
/// transcript.apply("An install", &workspace);
/// transcript.writes(proxy.writes(), |_| None);
/// insta::assert_snapshot!(transcript.text());
/// ```
#[derive(Default)]
pub struct Transcript {
    text: String,
    masks: Vec<(Regex, &'static str)>,
}

impl Transcript {
    /// Hides something else that varies, such as the names of pods.
    pub fn mask(&mut self, pattern: &str, stand_in: &'static str) {
        self.masks
            .push((Regex::new(pattern).expect("a pattern"), stand_in));
    }

    /// Runs a command, and notes how it ended and all its diagnostics.
    pub fn run(&mut self, title: &str, workspace: &Workspace, arguments: &[&str]) {
        // As JSON, a diagnostic is neither wrapped nor folded into others like it.
        let (command, rest) = arguments.split_first().expect("a command");
        let output = workspace.run(&[&[command, "-json"], rest].concat());
        let ending = if output.succeeded() { "ok" } else { "fails" };
        self.line(&format!("\n=== {title} ({command}: {ending})"));
        let events = output.stdout.lines().map(|line| {
            serde_json::from_str(line).unwrap_or_else(|_| panic!("expected JSON, but {output}"))
        });
        let events: Vec<Value> = events.collect();
        let mut diagnostics: Vec<&Value> = (events.iter())
            .filter_map(|event| event.get("diagnostic"))
            .collect();
        // Resources are worked on at once.
        diagnostics.sort_by_key(|diagnostic| match subject(diagnostic) {
            "" => text(&diagnostic["summary"]),
            subject => subject,
        });
        for (index, diagnostic) in diagnostics.iter().enumerate() {
            // An apply plans each resource a second time.
            self.diagnostic(diagnostic, diagnostics[..index].contains(diagnostic));
        }
    }

    pub fn plan(&mut self, title: &str, workspace: &Workspace) {
        self.run(title, workspace, &["plan"]);
    }

    pub fn apply(&mut self, title: &str, workspace: &Workspace) {
        self.run(title, workspace, &["apply", "-auto-approve"]);
    }

    pub fn destroy(&mut self, title: &str, workspace: &Workspace) {
        self.run(title, workspace, &["destroy", "-auto-approve"]);
    }

    /// Refreshes the state, and notes the `drift` of these resources.
    pub fn drift(&mut self, title: &str, workspace: &Workspace, addresses: &[&str]) {
        let refresh = ["apply", "-refresh-only", "-auto-approve"];
        self.run(title, workspace, &refresh);
        for address in addresses {
            self.line(&format!("drift of {address}:"));
            for entry in items(&workspace.attributes(address)["drift"]) {
                self.line(&format!("    {}", text(entry)));
            }
        }
    }

    /// Notes writes in their order, without the Lease's renewals.
    ///
    /// Neighbours with one method and one `stage` are sent at once, so they are sorted and joined by `&`.
    pub fn writes(&mut self, mut writes: Vec<Request>, stage: impl Fn(&Request) -> Option<usize>) {
        writes.retain(|write| !write.is_renewal());
        self.line(if writes.is_empty() {
            "no writes"
        } else {
            "writes:"
        });
        let are_concurrent = |one: &Request, other: &Request| {
            one.method == other.method && stage(one).is_some() && stage(one) == stage(other)
        };
        for group in writes.chunk_by_mut(are_concurrent) {
            group.sort_by(|one, other| one.path.cmp(&other.path));
            for (index, write) in group.iter().enumerate() {
                let joint = if index == 0 { ' ' } else { '&' };
                self.line(&format!("  {joint} {}", describe(write)));
            }
        }
    }

    pub fn text(&self) -> String {
        let masks = VARYING.iter().chain(&self.masks);
        masks.fold(self.text.trim().to_owned(), |text, (pattern, stand_in)| {
            pattern.replace_all(&text, *stand_in).into_owned()
        })
    }

    fn diagnostic(&mut self, diagnostic: &Value, is_repeat: bool) {
        let mut place = subject(diagnostic).to_owned();
        if let Some((attribute, _)) = text(&diagnostic["snippet"]["code"]).split_once(" = ") {
            write!(place, ", at {}", attribute.trim()).unwrap();
        }
        let (severity, summary) = (text(&diagnostic["severity"]), text(&diagnostic["summary"]));
        if is_repeat {
            return self.line(&format!("again [{place}]: {summary}"));
        }
        self.line(&format!("{severity} [{place}]: {summary}"));
        for line in text(&diagnostic["detail"]).lines() {
            self.line(&format!("    {line}"));
        }
    }

    fn line(&mut self, line: &str) {
        writeln!(self.text, "{}", line.trim_end()).unwrap();
    }
}

fn subject(diagnostic: &Value) -> &str {
    let block = || text(&diagnostic["snippet"]["context"]);
    diagnostic["address"].as_str().unwrap_or_else(block)
}

/// The method and the object, with the field manager and, for a Helm record, its status.
fn describe(write: &Request) -> String {
    let sent: Value = serde_json::from_slice(&write.body).unwrap_or_default();
    let mut steps = write.path.rsplit('/');
    let last = steps.next().unwrap_or_default();
    let mut line = match write.method.as_str() {
        "POST" => format!("POST {last}/{}", name(&sent)),
        method => format!("{method} {}/{last}", steps.next().unwrap_or_default()),
    };
    let mut pairs = write.query.split('&');
    if let Some(manager) = pairs.find_map(|pair| pair.strip_prefix("fieldManager=")) {
        write!(line, " as {manager}").unwrap();
    }
    if let Some(status) = sent["metadata"]["labels"]["status"].as_str() {
        write!(line, " ({status})").unwrap();
    }
    if sent["metadata"].get("managedFields").is_some() {
        line.push_str(" (managedFields)");
    }
    line
}
