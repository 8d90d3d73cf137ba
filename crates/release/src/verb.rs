//! What can happen to an object, in the words of `changes` and `forbid`.

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Delete,
    Restart,
    Hook,
    Add,
    Change,
}
