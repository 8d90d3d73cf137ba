//! Errors and warnings as the CLI shows them.

use std::fmt;

/// Whether a diagnostic stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// One step on the way from a block to a value inside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Attribute(String),
    Key(String),
    Index(usize),
}

/// A message for the user. With a path, the CLI quotes the line of configuration at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// One line. The CLI folds warnings that share it, so it should name its object.
    pub summary: String,
    pub detail: String,
    pub path: Vec<Step>,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            summary: summary.into(),
            detail: detail.into(),
            path: Vec::new(),
        }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(summary, detail)
        }
    }

    /// An error that no configuration should be able to cause.
    pub fn bug(detail: impl fmt::Display) -> Self {
        Self::error(
            "Internal error in the provider",
            format!("{detail}\n\nThis is a bug in the provider. Please report it."),
        )
    }

    /// Points at a top-level attribute, in place of any earlier path.
    #[must_use]
    pub fn at(mut self, attribute: impl Into<String>) -> Self {
        self.path = vec![Step::Attribute(attribute.into())];
        self
    }

    /// Moves the path so far below a top-level attribute.
    #[must_use]
    pub fn within(mut self, attribute: impl Into<String>) -> Self {
        self.path.insert(0, Step::Attribute(attribute.into()));
        self
    }

    /// Descends into an attribute of a nested object.
    #[must_use]
    pub fn attribute(mut self, name: impl Into<String>) -> Self {
        self.path.push(Step::Attribute(name.into()));
        self
    }

    /// Descends into an element of a map.
    #[must_use]
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.path.push(Step::Key(key.into()));
        self
    }

    /// Descends into an element of a list.
    #[must_use]
    pub fn index(mut self, index: usize) -> Self {
        self.path.push(Step::Index(index));
        self
    }

    /// Cuts the path to what a CLI can find in the source: a top-level attribute and a list index.
    ///
    /// Given a nested attribute, it quotes the resource's header instead. Given a map key, it
    /// crashes if the map is written with a key such as `1` that is not a string.
    #[must_use]
    pub fn locatable(mut self) -> Self {
        let kept = match self.path.get(1) {
            Some(Step::Index(_)) => 2,
            Some(Step::Attribute(_) | Step::Key(_)) | None => 1,
        };
        if self.path.len() > kept {
            let place = format!("`{}`", spell(&self.path));
            if !self.summary.contains(&place) && !self.detail.contains(&place) {
                self.detail = format!("In {place}: {}", self.detail);
            }
            self.path.truncate(kept);
        }
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.summary, self.detail)
    }
}

/// Spells a path as HCL does, such as `workers["gpu"].replicas`.
pub(super) fn spell(path: &[Step]) -> String {
    let steps = path.iter().enumerate().map(|(position, step)| match step {
        Step::Attribute(name) if position == 0 => name.clone(),
        Step::Attribute(name) => format!(".{name}"),
        Step::Key(key) => format!("[{key:?}]"),
        Step::Index(index) => format!("[{index}]"),
    });
    steps.collect()
}
