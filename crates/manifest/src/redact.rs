//! Clearing known secrets out of text that a template or the API server wrote.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{FieldPath, Json, Object};

const MASK: &str = "(sensitive)";
/// Shorter secrets, such as `true`, are masked only where they stand as a word.
const SHORT: usize = 6;

/// Shorter values that are not known to be secret are left alone: they are mostly ordinary words.
const SHORT_VALUE: usize = 8;

const LONGEST_PASSWORD: usize = 256;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
    /// The text in Secrets. Some of it is no secret, such as a database's name.
    data: BTreeSet<String>,
    /// The names and namespaces of the objects that have been met, and the names of their containers.
    names: BTreeSet<String>,
    /// The user's other values, each with its path. Any of them may be marked `sensitive()`.
    values: Vec<(String, String)>,
}

impl Redactor {
    /// Learns a secret in each form that a message may quote it in.
    pub fn add(&mut self, secret: &str) {
        if secret.trim().is_empty() {
            return;
        }
        self.secrets.extend(spellings(secret));
        // Passwords turn up so in logs and refusals. A whole file does not.
        if secret.len() <= LONGEST_PASSWORD {
            let forms = encodings(secret).chain([secret.to_uppercase(), secret.to_lowercase()]);
            self.secrets
                .extend(forms.filter(|form| form.len() >= SHORT));
        }
    }

    /// Learns values that [`Self::clean_quoting`] will name instead of showing.
    pub fn add_values(&mut self, value: &Value, path: &FieldPath) {
        match value {
            Value::String(text) if text.len() >= SHORT_VALUE => {
                let long = spellings(text).filter(|spelling| spelling.len() >= SHORT_VALUE);
                self.values
                    .extend(long.map(|spelling| (spelling, format!("(the value of {path})"))));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.add_values(item, &path.item(index, None, item));
                }
            }
            Value::Object(map) => map
                .iter()
                .for_each(|(key, item)| self.add_values(item, &path.field(key))),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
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

    /// Learns the data of each Secret among `objects`, but for what their names give away.
    pub fn add_secrets<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        let mut learnt = Self::default();
        for object in objects {
            let containers = object.items("/spec/template/spec/containers").iter();
            let names = containers.map(|container| container.text("/name"));
            (self.names).extend(
                names
                    .chain([object.name(), object.namespace()])
                    .map(str::to_owned),
            );
            self.values.retain(|(value, _)| value != object.kind());
            if object.is("", "Secret") {
                learnt.add_all(object.at("/stringData"));
                learnt.add_all(object.at("/data"));
                let keys = object.at("/data").as_object().into_iter().flatten();
                let texts =
                    keys.filter_map(|(key, _)| String::from_utf8(object.secret_data(key)?).ok());
                texts.for_each(|text| learnt.add(&text));
            }
        }
        self.data.extend(learnt.secrets);
        // To mask such a word would blank the names in a plan, and so tell what it is.
        let names = self.names.iter().map(String::as_str);
        let open = names
            .chain(["true", "false"])
            .collect::<Vec<_>>()
            .join("\0");
        self.data.retain(|text| !open.contains(text));
    }

    /// A redactor for values themselves, which also knows each secret as a chart's functions leave it.
    #[must_use]
    pub fn for_values(&self, digests: impl Fn(&str) -> Vec<String>) -> Self {
        let mut secrets: Vec<String> = self.secrets().cloned().collect();
        for secret in self.secrets() {
            secrets.extend(
                [secret.to_uppercase(), secret.to_lowercase()]
                    .into_iter()
                    .chain(encodings(secret))
                    .chain(digests(secret))
                    .filter(|form| form.len() >= SHORT),
            );
        }
        secrets.sort();
        secrets.dedup();
        Self {
            secrets,
            ..Self::default()
        }
    }

    /// Learns the secrets of another.
    pub fn extend(&mut self, other: Self) {
        self.secrets.extend(other.secrets);
        self.data.extend(other.data);
        self.names.extend(other.names);
    }

    fn secrets(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().chain(&self.data)
    }

    /// The text without its secrets.
    pub fn clean(&self, text: &str) -> String {
        self.mask(text, &[])
    }

    /// As [`Self::clean`], for text that may quote any value: a template's error or a server's refusal.
    pub fn clean_quoting(&self, text: &str) -> String {
        self.mask(text, &self.values)
    }

    fn mask(&self, text: &str, values: &[(String, String)]) -> String {
        let mut masks: Vec<Option<&str>> = vec![None; text.len()];
        let values = values.iter().map(|(value, name)| (value, name.as_str()));
        for (hidden, mask) in values.chain(self.secrets().map(|secret| (secret, MASK))) {
            for (start, _) in text.match_indices(hidden.as_str()) {
                let end = start + hidden.len();
                let is_word = !text[..start].ends_with(char::is_alphanumeric)
                    && !text[end..].starts_with(char::is_alphanumeric);
                if hidden.len() >= SHORT || is_word {
                    masks[start..end].fill(Some(mask));
                }
            }
        }
        let mut clean = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            match masks[at] {
                None => clean.push(character),
                Some(mask) if at == 0 || masks[at - 1] != Some(mask) => clean.push_str(mask),
                Some(_) => {}
            }
        }
        clean
    }
}

/// Each form in which a message may quote the text.
fn spellings(text: &str) -> impl Iterator<Item = String> {
    let quoted = Value::from(text).to_string();
    let escaped = quoted[1..quoted.len() - 1].to_owned();
    let go_escaped = escaped
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026");
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| line.len() >= SHORT)
        .map(str::to_owned);
    [
        text.to_owned(),
        escaped,
        go_escaped,
        BASE64_STANDARD.encode(text),
    ]
    .into_iter()
    .chain(lines)
}

/// The text in single quotes, in a URL, and inside a longer text in base64.
fn encodings(text: &str) -> impl Iterator<Item = String> {
    let escape = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let in_url: String = text.bytes().map(escape).collect();
    // Base64 takes three bytes at a time, so whatever stands around the text, one of these is in the result.
    let aligned = (0..3).filter_map(|skip| {
        let rest = text.as_bytes().get(skip..)?;
        Some(BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]))
    });
    [text.replace('\'', "''"), in_url.replace("%20", "+"), in_url]
        .into_iter()
        .chain(aligned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
    fn a_password_is_masked_in_a_url_and_in_a_header() {
        let mut redactor = Redactor::default();
        redactor.add("S3cr3t/p@ss+word");
        assert_eq!(
            redactor.clean("db://app:S3cr3t%2Fp%40ss%2Bword@db Basic YXBwOlMzY3IzdC9wQHNzK3dvcmQ="),
            "db://app:(sensitive)@db Basic YXBwOlMz(sensitive)cmQ="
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

    #[test]
    fn secret_data_that_names_an_object_is_no_secret_unless_the_user_says_so() {
        let data = json!({"user": "postgres", "tls": "true", "password": "hunter2"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": data}).into();
        let mut redactor = Redactor::default();
        redactor.add_secrets([&secret]);
        redactor.add_secrets([&json!({"metadata": {"name": "db-postgresql"}}).into()]);
        redactor.add_secrets([&secret]);
        let text = "db-postgresql true hunter2";
        assert_eq!(redactor.clean(text), "db-postgresql true (sensitive)");
        redactor.add("postgres");
        assert_eq!(redactor.clean(text), "db-(sensitive)ql true (sensitive)");
    }

    #[test]
    fn a_quoted_value_is_named_by_its_path() {
        let mut redactor = Redactor::default();
        redactor.add_values(
            &json!({"ipam": {"mode": "cluster-puddle"}}),
            &FieldPath::default(),
        );
        assert_eq!(
            redactor.clean_quoting("no mode cluster-puddle"),
            "no mode (the value of ipam.mode)"
        );
        assert_eq!(redactor.clean("cluster-puddle"), "cluster-puddle");
    }
}
