//! A stream of JSON values, for the little JSON that is not also YAML.

use serde_json::{Deserializer, Value};

use super::{Document, MAX_BYTES, MAX_DEPTH, scalar};

/// `None` if the text is not JSON, or is beyond the limits that YAML has.
pub(super) fn documents(text: &str) -> Option<Vec<Document>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // The parser has no limit of its own, and maps take by far the most memory for their text.
    let most_memory = 640 * text.matches('{').count() + 32 * text.len();
    if !text.trim_start().starts_with(['{', '[']) || most_memory > MAX_BYTES {
        return None;
    }
    let mut stream = Deserializer::from_str(text).into_iter::<Value>();
    let (mut found, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text.get(stream.byte_offset()..)?.trim_start().len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        let Some(value) = stream.next() else {
            return Some(found);
        };
        let mut value = value
            .ok()
            .filter(|value| value.is_object() || value.is_array())?;
        conform(&mut value, 0)?;
        found.push(Document {
            number: found.len() + 1,
            line,
            value,
        });
    }
}

/// Makes whole numbers integers, and fails on nesting that is too deep.
fn conform(value: &mut Value, depth: usize) -> Option<()> {
    match value {
        Value::Number(number) if number.is_f64() => {
            *number = scalar::through_json(number.as_f64()?)?;
        }
        Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => return None,
        Value::Array(items) => items
            .iter_mut()
            .try_for_each(|item| conform(item, depth + 1))?,
        Value::Object(map) => map
            .values_mut()
            .try_for_each(|item| conform(item, depth + 1))?,
        _ => {}
    }
    Some(())
}
