//! The fields that a reviewer sees, and the lines for each.

use manifest::{
    ObjectRef, Segment,
    diff::{FieldChange, changes},
};
use release::{
    Disclosure, HIDDEN, Spec,
    plan::{Action, Plan},
};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

const LONGEST_VALUE: usize = 240;
const CONTEXT_LINES: usize = 2;
/// Of the labels and annotations that every object of a chart has.
const USUAL_KEYS: [&str; 3] = ["app.kubernetes.io/", "helm.sh/chart", "meta.helm.sh/"];

/// The fields of a new object, but for those that name it. All of a chart's first install would bury what the user wrote.
pub fn of_addition(
    plan: &Plan,
    spec: &Spec,
    object: &ObjectRef,
    disclosure: Option<&Disclosure>,
) -> Vec<FieldChange> {
    let is_spelled_out = disclosure.is_some()
        && (plan.action != Action::Install || spec.has_manifest(&object.kind, &object.name));
    let wanted = is_spelled_out.then(|| plan.wanted(object)).flatten();
    let mut fields = wanted.map_or_else(Vec::new, |wanted| changes(&Value::Null, wanted.json()));
    fields.retain(|field| match field.path.segments() {
        [Segment::Field(top), _, Segment::Field(key)] if top == "metadata" => {
            !USUAL_KEYS.iter().any(|usual| key.starts_with(usual))
        }
        _ => !field.path.is_header(),
    });
    fields
}

/// The first line names the field, and any others are the diff of its text.
pub fn lines(
    object: &ObjectRef,
    field: &FieldChange,
    remark: &str,
    disclosure: Option<&Disclosure>,
) -> Vec<String> {
    let mark = match (&field.before, &field.after) {
        (Value::Null, _) => '+',
        (_, Value::Null) => '-',
        _ => '~',
    };
    let head = format!("{mark} {}{remark}", field.path);
    let Some([before, after]) = disclosure.map(|disclosure| disclosure.values(object, field))
    else {
        return vec![head];
    };
    let [before, after] = [before, after].map(|text| text.map(unfolded));
    if [&before, &after]
        .into_iter()
        .flatten()
        .any(|text| text.trim_end().contains('\n'))
    {
        return [
            vec![format!("{head}:")],
            diff(&before.unwrap_or_default(), &after.unwrap_or_default()),
        ]
        .concat();
    }
    // Where two long values begin alike, the part in which they differ is the one to show.
    let shared = (before.iter().zip(&after)).map(|(before, after)| {
        before
            .chars()
            .zip(after.chars())
            .take_while(|(one, other)| one == other)
            .count()
    });
    let skipped = shared.sum::<usize>().saturating_sub(LONGEST_VALUE / 2);
    let values = [(before, &field.before), (after, &field.after)]
        .into_iter()
        .filter_map(|(text, value)| {
            let text = text?;
            let is_quoted = value.is_string() && text != HIDDEN;
            let text = excerpt(
                &text,
                if text.chars().count() > LONGEST_VALUE {
                    skipped
                } else {
                    0
                },
                LONGEST_VALUE,
            );
            Some(if is_quoted {
                Value::from(text).to_string()
            } else {
                text
            })
        });
    vec![format!(
        "{head}: {}",
        values.collect::<Vec<_>>().join(" -> ")
    )]
}

/// A long line of JSON, such as Envoy's configuration, with a line for each key.
fn unfolded(text: String) -> String {
    let is_folded = text.len() > LONGEST_VALUE && !text.trim_end().contains('\n');
    match serde_json::from_str::<Value>(&text) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) if is_folded => format!("{json:#}"),
        _ => text,
    }
}

fn diff(before: &str, after: &str) -> Vec<String> {
    if before != after
        && before
            .lines()
            .map(str::trim_end)
            .eq(after.lines().map(str::trim_end))
    {
        return vec!["    Only the ends of lines change.".to_owned()];
    }
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before, after);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        lines.extend((!lines.is_empty()).then(|| "    ...".to_owned()));
        for change in hunk
            .iter()
            .flat_map(|operation| diff.iter_changes(operation))
        {
            let mark = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            // A control character could redraw the reviewer's terminal.
            let text = excerpt(change.value().trim_end(), 0, LONGEST_VALUE)
                .replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
            lines.push(format!("  {mark} {text}").trim_end().to_owned());
        }
    }
    lines.extend(
        lines
            .is_empty()
            .then(|| "    Only hidden lines change.".to_owned()),
    );
    lines
}

pub fn excerpt(text: &str, skipped: usize, most: usize) -> String {
    let shown: String = text.chars().skip(skipped).take(most).collect();
    let start = if skipped > 0 { "..." } else { "" };
    match text.chars().count().saturating_sub(skipped + most) {
        0 => format!("{start}{shown}"),
        rest => format!("{start}{shown}... ({rest} more characters)"),
    }
}
