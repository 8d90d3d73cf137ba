//! The answer to "is it ready?", with the reasons when it is not.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Not yet: a line for each thing that is awaited.
    Pending(Vec<String>),
    /// Waiting longer will not help.
    Failed(Vec<String>),
}

impl Readiness {
    pub fn pending(reason: impl Into<String>) -> Self {
        Self::Pending(vec![reason.into()])
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Failed(vec![reason.into()])
    }

    /// Ready when there is no reason to wait.
    pub fn unless(reasons: Vec<String>) -> Self {
        if reasons.is_empty() {
            Self::Ready
        } else {
            Self::Pending(reasons)
        }
    }

    pub fn is_ready(&self) -> bool {
        *self == Self::Ready
    }

    /// The worse of the two, with the reasons of both when they are as bad.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Failed(mut reasons), Self::Failed(more)) => {
                reasons.extend(more);
                Self::Failed(reasons)
            }
            (Self::Pending(mut reasons), Self::Pending(more)) => {
                reasons.extend(more);
                Self::Pending(reasons)
            }
            (worse @ Self::Failed(_), Self::Pending(_))
            | (Self::Pending(_), worse @ Self::Failed(_))
            | (worse, Self::Ready)
            | (Self::Ready, worse) => worse,
        }
    }
}

impl FromIterator<Self> for Readiness {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::Ready, Self::and)
    }
}
