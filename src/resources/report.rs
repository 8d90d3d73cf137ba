//! Wording what the cluster said for users: what failed, and what to do next.

use apiserver::{Error, Session};
use manifest::redact::Redactor;
use parking_lot::Mutex;

use super::clusters::Clusters;
use crate::terraform::{Context, Diagnostic};

/// The most entries in `drift`, which is stored in state and shown in plans.
const MOST_DRIFT: usize = 20;

/// A diagnostic on its way to [`Reporter::redact`].
#[derive(Clone, Debug)]
pub struct Message {
    /// Its detail may hold a secret.
    pub diagnostic: Diagnostic,
    /// Whether the detail may quote any of the user's values, as a template's error or a server's refusal does.
    pub is_quoting: bool,
    /// The last paragraph, in our own words. It is not redacted, so a secret such as `true` cannot garble it.
    pub advice: String,
}

impl From<Diagnostic> for Message {
    fn from(diagnostic: Diagnostic) -> Self {
        Self {
            diagnostic,
            is_quoting: false,
            advice: String::new(),
        }
    }
}

impl Message {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Diagnostic::error(summary, detail).into()
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Diagnostic::warning(summary, detail).into()
    }

    /// A diagnostic that is all in our own words, or that is about what holds no secret.
    pub fn verbatim(mut diagnostic: Diagnostic) -> Self {
        let advice = std::mem::take(&mut diagnostic.detail);
        Self::from(diagnostic).advice(advice)
    }

    /// An error from the cluster, and what to do about it.
    pub fn failure(summary: impl Into<String>, error: &Error) -> Self {
        Self {
            is_quoting: error.status().is_some(),
            ..Self::error(summary, sentence(&error.to_string()))
                .advice(advice(error).unwrap_or_default())
        }
    }

    #[must_use]
    pub fn advice(mut self, advice: impl Into<String>) -> Self {
        self.advice = advice.into();
        self
    }

    /// Adds a paragraph to the advice.
    #[must_use]
    pub fn and_advice(mut self, more: &str) -> Self {
        if !self.advice.is_empty() {
            self.advice += "\n\n";
        }
        self.advice += more;
        self
    }

    #[must_use]
    pub fn at(mut self, attribute: &str) -> Self {
        self.diagnostic = self.diagnostic.at(attribute);
        self
    }

    /// The same words as a warning, under another summary.
    #[must_use]
    pub fn into_warning(mut self, summary: String) -> Self {
        self.diagnostic = Diagnostic::warning(summary, self.diagnostic.detail);
        self
    }
}

/// The way out for all that one call tells the user. It redacts that.
pub struct Reporter<'a> {
    pub cx: &'a Context<Clusters>,
    /// Learns the call's secrets as it meets them.
    pub redactor: Mutex<Redactor>,
}

impl<'a> Reporter<'a> {
    pub fn new(cx: &'a Context<Clusters>) -> Self {
        Self {
            cx,
            redactor: Mutex::default(),
        }
    }

    pub fn redact(&self, message: impl Into<Message>) -> Diagnostic {
        let Message {
            mut diagnostic,
            is_quoting,
            advice,
        } = message.into();
        let redactor = self.redactor.lock();
        diagnostic.detail = if is_quoting {
            redactor.clean_quoting(&diagnostic.detail)
        } else {
            redactor.clean(&diagnostic.detail)
        };
        if !diagnostic.detail.is_empty() && !advice.is_empty() {
            diagnostic.detail += "\n\n";
        }
        diagnostic.detail += &advice;
        diagnostic
    }

    /// For text that goes to state.
    pub fn redact_text(&self, text: &str) -> String {
        self.redactor.lock().clean(text)
    }

    pub fn warn(&self, message: impl Into<Message>) {
        self.cx.warn(self.redact(message));
    }

    /// Passes on the `Warning` headers that the session has received.
    pub fn server_warnings(&self, session: &Session, subject: &str) {
        let warnings = capped(session.take_warnings(), 20);
        if !warnings.is_empty() {
            self.warn(Message {
                is_quoting: true,
                ..Message::warning(
                    format!("The API server warns about {subject}"),
                    bullets(warnings),
                )
            });
        }
    }
}

fn advice(error: &Error) -> Option<&'static str> {
    match error {
        Error::Refused { status, .. } => match status.code {
            401 => Some(
                "The cluster does not accept these credentials. They may have expired, or belong to another cluster.",
            ),
            403 if status.message.contains("RBAC") || error.is_denied() => {
                Some("Grant this identity the permission, or connect as another.")
            }
            404 if status.message.starts_with("namespaces ") => {
                Some("Create the namespace, or set `create_namespace = true`.")
            }
            _ => None,
        },
        Error::Unreachable { .. } => {
            Some("Nothing has been forgotten. Run the same command again once the API answers.")
        }
        Error::TimedOut { .. } => Some(
            "What was written stays in place. Mend the cause, or allow more time in `timeouts`, and run the same command again: it goes on from here.",
        ),
        Error::Cancelled { .. } => Some("Run the same command again: it goes on from here."),
        Error::Failed { .. } => Some("Mend the cause and run the same command again."),
        Error::Busy { .. } => Some("Nothing was changed. Let that apply finish, then plan again."),
        Error::LeaseLost { .. } => {
            Some("This apply stopped writing. Let the other one finish, then plan again.")
        }
        Error::Connection { .. }
        | Error::KindDown { .. }
        | Error::NotServed { .. }
        | Error::Unaddressable { .. } => None,
    }
}

/// An error's lower-case clause as a sentence.
pub fn sentence(clause: &str) -> String {
    let is_url = (clause.split(' ').next()).is_some_and(|word| word.contains("://"));
    let mut characters = clause.trim_end().chars();
    let first = if is_url { None } else { characters.next() };
    let mut text: String = first
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(characters)
        .collect();
    if !text.contains('\n') && !text.ends_with('.') {
        text.push('.');
    }
    text
}

/// Indented, since the CLI re-wraps every other line.
pub fn bullets(lines: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    lines
        .into_iter()
        .map(|line| format!("  - {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// At most `most` of the lines, and a count of the rest.
pub fn capped<Line: From<String>>(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    if lines.len() > most {
        let rest = lines.split_off(most).len();
        lines.push(format!("and {rest} more").into());
    }
    lines
}

/// The value of a `drift` attribute.
pub fn drift_attribute(entries: Vec<String>) -> Vec<String> {
    capped(entries, MOST_DRIFT)
}
