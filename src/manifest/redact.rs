//! Clearing known secrets out of text that a template or the API server wrote.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Json, Object};

const MASK: &str = "(sensitive)";
/// Shorter secrets, such as `true`, are masked only where they stand as a word.
const SHORT: usize = 6;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    /// Learns a secret in each form that a message may quote it in.
    pub fn add(&mut self, secret: &str) {
        if secret.trim().is_empty() {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let go_escaped = escaped
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026");
        self.secrets.extend([
            secret.to_owned(),
            escaped.to_owned(),
            go_escaped,
            BASE64_STANDARD.encode(secret),
        ]);
        self.secrets.extend(
            secret
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORT)
                .map(str::to_owned),
        );
    }

    /// Learns every string and number in `value`.
    pub fn add_all(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Object(map) => map.values().for_each(|item| self.add_all(item)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Learns the data of each Secret among `objects`.
    pub fn add_secrets<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        for secret in objects.into_iter().filter(|object| object.is("", "Secret")) {
            self.add_all(secret.at("/stringData"));
            self.add_all(secret.at("/data"));
            for key in secret
                .at("/data")
                .as_object()
                .into_iter()
                .flat_map(|data| data.keys())
            {
                if let Some(Ok(text)) = secret.secret_data(key).map(String::from_utf8) {
                    self.add(&text);
                }
            }
        }
    }

    pub fn clean(&self, text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        for secret in &self.secrets {
            for (start, _) in text.match_indices(secret.as_str()) {
                let end = start + secret.len();
                let is_word = !text[..start].ends_with(char::is_alphanumeric)
                    && !text[end..].starts_with(char::is_alphanumeric);
                if secret.len() >= SHORT || is_word {
                    hidden[start..end].fill(true);
                }
            }
        }
        let mut clean = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                clean.push(character);
            } else if at == 0 || !hidden[at - 1] {
                clean.push_str(MASK);
            }
        }
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_is_masked_plain_quoted_and_in_base64() {
        let mut redactor = Redactor::default();
        redactor.add("pass\"wörd<1>");
        let text = format!(
            r#"pass"wörd<1> "pass\"wörd\u003c1\u003e" {}"#,
            BASE64_STANDARD.encode("pass\"wörd<1>")
        );
        assert_eq!(
            redactor.clean(&text),
            "(sensitive) \"(sensitive)\" (sensitive)"
        );
    }

    #[test]
    fn a_short_secret_does_not_shred_other_words() {
        let mut redactor = Redactor::default();
        redactor.add("a");
        assert_eq!(
            redactor.clean("invalid value \"a\""),
            "invalid value \"(sensitive)\""
        );
    }

    #[test]
    fn secret_data_is_known_decoded_and_line_by_line() {
        let data = BASE64_STANDARD.encode("first-line\nsecond-line");
        let mut redactor = Redactor::default();
        redactor.add_secrets([
            &json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": data}}).into(),
        ]);
        assert_eq!(redactor.clean("near second-line"), "near (sensitive)");
    }
}
