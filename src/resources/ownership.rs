//! What users are told about whose a release, a class or a tenant is.

use crate::terraform::Diagnostic;

/// The refresh warning that explains the replacement that Terraform plans after a failed create.
pub fn will_resume(subject: &str) -> Diagnostic {
    Diagnostic::warning(
        format!("The creation of {subject} did not finish"),
        "The next apply resumes it. Terraform shows that as a replacement, but nothing is deleted and nothing that is already right restarts, unless its name or target changes or is unknown.",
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
