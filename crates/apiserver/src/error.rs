//! Why a request or a wait did not succeed.

use manifest::{Json, Object, Reason, mistakes::mistakes};
use serde_json::Value;

/// Each `action` reads after "could not", as in "apply DaemonSet kube-system/cilium".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server's definite answer.
    #[error("could not {action}: {status}")]
    Refused { action: String, status: Box<Status> },
    /// A fault in the connection that no retry cures, such as an untrusted certificate.
    #[error("could not {action} at {server}: {cause}")]
    Connection {
        action: String,
        server: String,
        cause: String,
    },
    /// Passing faults lasted until the deadline.
    #[error("could not {action} at {server} before the deadline: {cause}")]
    Unreachable {
        action: String,
        server: String,
        cause: String,
    },
    #[error(
        "the cluster does not serve {kind} in {api_version}{}",
        alternatives(served)
    )]
    NotServed {
        api_version: String,
        kind: String,
        served: Vec<String>,
    },
    /// The cluster answers, but the conversion webhook or the `APIService` of one kind does not.
    #[error("{kind} in {api_version} cannot be read: {cause}")]
    KindDown {
        api_version: String,
        kind: String,
        cause: String,
    },
    #[error("{name:?} cannot be the name of a Kubernetes object or namespace")]
    Unaddressable { name: String },
    #[error("the wait timed out on:{}", bullets(pending))]
    TimedOut { pending: Vec<Reason> },
    #[error("interrupted while waiting on:{}", bullets(pending))]
    Cancelled { pending: Vec<Reason> },
    /// A wait found that what it awaits has failed for good.
    #[error("the wait ended on:{}", bullets(reasons))]
    Failed { reasons: Vec<Reason> },
    #[error("another apply, {holder}, is writing now and holds {lease}")]
    Busy { lease: String, holder: String },
    #[error("another apply took over {lease} while this one could not renew it")]
    LeaseLost { lease: String },
}

impl Error {
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused { status, .. } => Some(status),
            _ => None,
        }
    }

    /// Whether the server refused with this HTTP status code.
    pub fn is(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }

    /// Adds the fields at fault to a refusal of `object`. The server leaves them out where it cannot even read it.
    pub(super) fn about(mut self, object: &Object) -> Self {
        if let Self::Refused { status, .. } = &mut self
            && (status.code == 422 || status.message.starts_with("failed to convert new object"))
        {
            status.mistakes = mistakes(object);
        }
        self
    }

    /// Whether the identity lacks the permission, as opposed to admission refusing the object.
    pub fn is_denied(&self) -> bool {
        (self.status())
            .is_some_and(|status| status.code == 403 && status.message.contains(" cannot "))
    }

    /// Whether nothing can be created there, because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.status()
            .is_some_and(|status| status.has_cause("NamespaceTerminating"))
    }

    /// Whether no version of the kind is served, so that no such object can exist.
    pub fn is_unknown_kind(&self) -> bool {
        matches!(self, Self::NotServed { served, .. } if served.is_empty())
    }
}

fn alternatives(served: &[String]) -> String {
    if served.is_empty() {
        String::new()
    } else {
        format!(", only in {}", served.join(", "))
    }
}

fn bullets(lines: &[impl ToString]) -> String {
    lines
        .iter()
        .flat_map(|line| {
            [
                "\n  - ".to_owned(),
                line.to_string().replace('\n', "\n    "),
            ]
        })
        .collect()
}

/// A refusal, as the API server's `Status` object gives it. Its text may quote what was sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub code: u16,
    /// Such as `NotFound` or `Invalid`; empty when the reply did not come from an API server.
    pub reason: String,
    pub message: String,
    /// The name of the object that it is about.
    pub name: String,
    pub causes: Vec<Cause>,
    /// What we have found wrong with the object ourselves.
    pub mistakes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// Such as `FieldValueInvalid`.
    pub reason: String,
    pub field: String,
    pub message: String,
}

impl Status {
    pub(super) fn parse(status: &Value) -> Option<Self> {
        let cause = |cause: &Value| Cause {
            reason: cause.text("/reason").to_owned(),
            field: cause.text("/field").to_owned(),
            message: cause.text("/message").to_owned(),
        };
        (status["kind"] == "Status").then(|| Self {
            code: u16::try_from(status.count("/code")).unwrap_or_default(),
            reason: status.text("/reason").to_owned(),
            message: status.text("/message").to_owned(),
            name: status.text("/details/name").to_owned(),
            causes: status.items("/details/causes").iter().map(cause).collect(),
            mistakes: Vec::new(),
        })
    }

    /// Where an applied object does not fit its kind's types, as `path: problem`. The server gives this only as text.
    pub fn misfits(&self) -> Vec<String> {
        let rest = (self
            .message
            .strip_prefix("failed to create typed patch object"))
        .and_then(|rest| rest.split_once("): "));
        let lines = rest.into_iter().flat_map(|(_, errors)| errors.lines());
        let reword = |line: &str| match line.split_once(", got ") {
            // What follows is the value, in Go's notation.
            Some((start, _)) if start.ends_with(": expected string") => start.replace(
                ": expected string",
                ": must be a string, so put the value in quotes",
            ),
            Some((start, _)) => start.replace("numeric (int or float)", "a number"),
            None => line.to_owned(),
        };
        lines
            .filter(|line| *line != "errors:")
            .map(|line| reword(line.trim().trim_start_matches('.')))
            .collect()
    }

    pub fn has_cause(&self, reason: &str) -> bool {
        self.causes.iter().any(|cause| cause.reason == reason)
    }
}

impl Cause {
    /// The rule that was broken, without the value, which the server quotes in full.
    pub fn rule(&self) -> String {
        let Some((verdict, rest)) = self.message.split_once(": ") else {
            return self.message.clone();
        };
        if !verdict.ends_with(" value") || verdict == "Required value" {
            return self.message.clone();
        }
        match after_value(rest) {
            Some(rule) => format!("{verdict}: {rule}"),
            None => verdict.to_owned(),
        }
    }
}

/// What follows the first `: ` that is outside quotes and brackets.
fn after_value(text: &str) -> Option<&str> {
    let (mut depth, mut quoted, mut escaped) = (0_usize, false, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 && text[at..].starts_with(": ") => return Some(&text[at + 2..]),
            _ => {}
        }
    }
    None
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fields: Vec<String> = (self.causes.iter())
            .filter(|cause| self.code == 422 && !cause.field.is_empty())
            .map(|cause| format!("{}: {}", cause.field, cause.rule()))
            .chain(self.misfits())
            .chain(self.mistakes.clone())
            .collect();
        if fields.is_empty() {
            write!(f, "{} (HTTP {})", self.message, self.code)
        } else {
            write!(f, "the server finds it invalid:{}", bullets(&fields))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(message: &str) -> String {
        Cause {
            reason: String::new(),
            field: String::new(),
            message: message.into(),
        }
        .rule()
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named_and_not_quoted() {
        let message = "failed to create typed patch object (a/b; /v1, Kind=ConfigMap): errors:\n  \
                       .data.port: expected string, got &value.valueUnstructured{Value:8080}\n  .dta: field not declared in schema";
        let status = Status {
            code: 500,
            message: message.into(),
            ..Status::default()
        };
        assert_eq!(
            status.misfits(),
            [
                "data.port: must be a string, so put the value in quotes",
                "dta: field not declared in schema"
            ]
        );
    }

    #[test]
    fn a_rule_is_shown_without_the_value_that_broke_it() {
        assert_eq!(
            rule(r#"Invalid value: {"a": "b: \"c\": d"}: field is immutable"#),
            "Invalid value: field is immutable"
        );
        assert_eq!(
            rule(r#"Unsupported value: "x: y": supported values: "TCP""#),
            r#"Unsupported value: supported values: "TCP""#
        );
        assert_eq!(rule(r#"Duplicate value: "hunter2""#), "Duplicate value");
        assert_eq!(
            rule("Required value: must name an image"),
            "Required value: must name an image"
        );
        assert_eq!(
            rule("Forbidden: may not be set: see docs"),
            "Forbidden: may not be set: see docs"
        );
    }
}
