//! Why a text is not YAML. Errors give a place and never quote content, which may be secret.

use super::{MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH};

/// A problem and where it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("document {document}, line {line}: {problem}")]
pub struct Error {
    /// Counted from 1, as [`Document::number`](super::Document::number) is.
    pub document: usize,
    /// Counted from 1 in the whole text.
    pub line: usize,
    pub problem: Problem,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Syntax(&'static str),
    #[error("{problem} {context} that starts on line {start}")]
    Unfinished {
        problem: &'static str,
        context: &'static str,
        start: usize,
    },
    #[error("a tab is used as indentation; YAML allows only spaces")]
    Tab,
    #[error("control characters are not allowed")]
    ControlCharacter,
    #[error("the text is neither UTF-8 nor UTF-16 with a byte order mark")]
    Encoding,
    #[error("an alias (*) names no finished anchor; quote the value if it is text")]
    UnknownAnchor,
    #[error("anchors and aliases expand to more than {} MiB", MAX_ALIAS_BYTES >> 20)]
    Expansion,
    #[error("the text would take more than {} MiB of memory", MAX_BYTES >> 20)]
    Size,
    #[error("lists and maps are nested more than {MAX_DEPTH} deep")]
    Depth,
    #[error("a merge key (<<) needs a map or a list of maps")]
    Merge,
    #[error("a map key cannot be null, a list, a map or a huge integer; quote it if it is text")]
    Key,
    #[error("the value does not fit its tag")]
    Tag,
    #[error("JSON has no infinity or NaN; quote the value if it is text")]
    NotFinite,
}

/// A problem on a line, before its document is known.
pub(super) type Located = (usize, Problem);
