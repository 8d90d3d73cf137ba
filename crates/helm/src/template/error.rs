//! Why a template failed, and where.

use std::fmt;

use super::budget::Limit;

/// A template that could not be parsed or run. It is boxed to keep deep recursion light.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    place: Place,
    message: String,
    /// The expression at fault, as written, unless the message says it all.
    expression: Option<String>,
    /// The `include`, `template` and `tpl` calls that led there, innermost first.
    callers: Vec<Place>,
}

/// A position in a template's source. Lines and columns count from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl Error {
    /// Deep recursion would list thousands of callers: the first few and the outermost tell it all.
    const CALLERS: usize = 8;

    pub(super) fn new(place: Place, message: String, expression: Option<String>) -> Self {
        Self(Box::new(Details {
            place,
            message,
            expression,
            callers: Vec::new(),
        }))
    }

    pub(super) fn called_from(mut self, caller: Place) -> Self {
        let callers = &mut self.0.callers;
        callers.truncate(Self::CALLERS - 1);
        if callers.last() != Some(&caller) {
            callers.push(caller);
        }
        self
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.place, self.0.message)?;
        if let Some(expression) = &self.0.expression {
            write!(f, "\n  in {{{{ {expression} }}}}")?;
        }
        for caller in &self.0.callers {
            write!(f, "\n  called from {caller}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// A failure that has no position yet: whoever evaluates the expression adds it.
#[derive(Debug)]
pub enum Fault {
    Invalid(String),
    /// Something that Helm does and we do not. Functions that hide their errors never hide it.
    Unsupported(String),
    /// The chart's own words, from `fail` or `required`.
    Refused(String),
    Limit(Limit),
    /// The failure of a template that was called from here.
    Nested(Error),
}

impl From<Limit> for Fault {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        Self::Invalid(message.to_owned())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Nested(error)
    }
}
