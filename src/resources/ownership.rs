//! Which state an object belongs to, and when a delete must do nothing.
//!
//! Each create stamps a new token on what it makes and keeps it in state. A state whose token is
//! no longer the live one has been superseded, by its own replacement under
//! `create_before_destroy` or by another state, and never writes or deletes.

use std::fmt;

use manifest::Object;

use crate::terraform::{Diagnostic, Successor};

/// A label, because Helm keeps a record's labels and drops its annotations.
pub const OWNER_LABEL: &str = "terraform-provider-kaas/owner";

/// `<generation>-<random>`. Tokens are ordered, since `helm rollback` brings old labels back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    generation: u64,
    random: String,
}

impl Token {
    /// A token that supersedes `previous`.
    pub fn after(previous: Option<&Self>) -> Self {
        let generation = previous.map_or(1, |previous| previous.generation.saturating_add(1));
        Self {
            generation,
            random: format!("{:016x}", fastrand::u64(..)),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (generation, random) = text.split_once('-')?;
        Some(Self {
            generation: generation.parse().ok()?,
            random: random.to_owned(),
        })
    }

    pub fn on(object: &Object) -> Option<Self> {
        Self::parse(object.label(OWNER_LABEL)?)
    }

    /// Whether this live token shuts out a state that holds `held`.
    ///
    /// An older one does not: the cluster was restored from a backup, or its history was cut.
    pub fn supersedes(&self, held: Option<&str>) -> bool {
        held.and_then(Self::parse)
            .is_none_or(|held| *self != held && self.generation >= held.generation)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.generation, self.random)
    }
}

/// Whether a delete is only Terraform clearing a failed create out of the way of its retry.
///
/// When the successor's name was unknown at plan, leaving objects behind is the lesser harm.
pub fn is_resumed(unfinished: bool, successor: Successor) -> bool {
    match successor {
        Successor::Same | Successor::Unknown => unfinished,
        Successor::None | Successor::Other => false,
    }
}

/// The refresh warning that explains the replacement that Terraform plans after a failed create.
pub fn will_resume(subject: &str) -> Diagnostic {
    Diagnostic::warning(
        format!("The creation of {subject} did not finish"),
        "The next apply resumes it. Terraform shows that as a replacement, but nothing is deleted and nothing that is already right restarts.",
    )
}

/// The error for an update from a state that has been superseded.
pub fn superseded(subject: &str) -> Diagnostic {
    Diagnostic::error(
        format!("Another state now manages {subject}"),
        "It was created again or taken over since this state last wrote it, so this state no longer changes it. \
         Remove it from this state or, to manage it from here again, remove it and import it.",
    )
}

/// The warning for a delete from a state that has been superseded.
pub fn left_to_successor(subject: &str) -> Diagnostic {
    Diagnostic::warning(
        format!("Left {subject} in place"),
        "A later create has taken it over, so it was only removed from this state.",
    )
}

/// Whether a refusal stands, or something else in the same apply may yet remove its cause.
#[derive(Clone, Copy)]
pub enum Finality {
    Final,
    Foretold,
}

impl Finality {
    pub fn refusal(self, summary: String, cause: &str, advice: &str) -> Diagnostic {
        match self {
            Self::Final => {
                Diagnostic::error(summary, format!("{cause}Nothing was changed. {advice}"))
            }
            Self::Foretold => Diagnostic::warning(
                summary,
                format!(
                    "{cause}Unless this plan removes that first, the apply will refuse. {advice}"
                ),
            ),
        }
    }
}

/// The refusal of a create that finds something finished in its place.
pub fn already_exists(
    subject: &str,
    resource_type: &str,
    import_id: &str,
    finality: Finality,
) -> Diagnostic {
    finality.refusal(
        format!("There is already {subject}"),
        "",
        &format!(
            "To manage it from here, set `take_ownership = true` or import it:\n\n  \
             import {{\n    to = {resource_type}.<name>\n    id = {import_id:?}\n  }}"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_newer_or_rival_token_shuts_a_state_out() {
        let first = Token::after(None);
        let (second, rival) = (Token::after(Some(&first)), Token::after(None));
        let held = first.to_string();
        assert!(!first.supersedes(Some(&held)));
        assert!(second.supersedes(Some(&held)));
        assert!(rival.supersedes(Some(&held)));
        assert!(!first.supersedes(Some(&second.to_string())));
    }

    #[test]
    fn a_finished_resource_is_always_really_deleted() {
        for successor in [
            Successor::None,
            Successor::Same,
            Successor::Other,
            Successor::Unknown,
        ] {
            assert!(!is_resumed(false, successor));
        }
        assert!(is_resumed(true, Successor::Same));
        assert!(!is_resumed(true, Successor::Other));
    }
}
