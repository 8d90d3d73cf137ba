//! The answer to "is it ready?", with the reasons when it is not.

use std::fmt;

use crate::{Object, ObjectKey, ObjectRef};

/// Why one thing is not ready.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reason {
    /// What it is about, where that is one object.
    pub object: Option<ObjectKey>,
    pub text: String,
    /// What lies behind it, such as the pods of a workload.
    pub causes: Vec<String>,
}

impl Reason {
    pub fn about(object: &Object, text: String) -> Self {
        Self {
            object: Some(object.key()),
            ..text.into()
        }
    }

    pub fn at(object: &ObjectRef, text: String) -> Self {
        Self {
            object: Some(object.key()),
            ..text.into()
        }
    }

    /// Puts each of `later` in the place of the earlier reason about its object, unless it only says less.
    pub fn update(reasons: &mut Vec<Self>, later: Vec<Self>) {
        for reason in later {
            let says_as_much = |earlier: &Self| {
                earlier.text == reason.text && earlier.causes.starts_with(&reason.causes)
            };
            if !reasons.iter().any(says_as_much) {
                reasons
                    .retain(|earlier| earlier.object.is_none() || earlier.object != reason.object);
                reasons.push(reason);
            }
        }
    }
}

impl<T: Into<String>> From<T> for Reason {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        self.causes
            .iter()
            .try_for_each(|cause| write!(f, "\n{cause}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// Not yet: a reason for each thing that is awaited.
    Pending(Vec<Reason>),
    /// Waiting longer will not help.
    Failed(Vec<Reason>),
}

impl Readiness {
    pub fn pending(reason: impl Into<Reason>) -> Self {
        Self::Pending(vec![reason.into()])
    }

    pub fn failed(reason: impl Into<Reason>) -> Self {
        Self::Failed(vec![reason.into()])
    }

    /// Ready when there is no reason to wait.
    pub fn unless(reasons: Vec<Reason>) -> Self {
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

/// How many pods or nodes one reason lists before it only counts the rest.
pub(crate) const LISTED: usize = 5;

pub(crate) fn listed<T, Line: From<String>>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    describe: impl Fn(T) -> Line,
) -> Vec<Line> {
    let items = items.into_iter();
    let rest = (items.len() > LISTED).then(|| format!("and {} more", items.len() - LISTED).into());
    items.take(LISTED).map(describe).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_reason_replaces_the_one_about_its_object_unless_it_says_less() {
        let about = |name: &str, text: &str, causes: &[&str]| Reason {
            causes: causes.iter().map(ToString::to_string).collect(),
            ..Reason::about(&json!({"metadata": {"name": name}}).into(), text.into())
        };
        let mut reasons = vec![
            about("a", "0 ready", &["pod"]),
            about("b", "1 ready", &[]),
            "outage".into(),
        ];
        let later = vec![
            about("a", "0 ready", &[]),
            about("b", "2 ready", &[]),
            "other".into(),
        ];
        Reason::update(&mut reasons, later);
        let lines: Vec<_> = reasons.iter().map(ToString::to_string).collect();
        assert_eq!(lines, ["0 ready\npod", "outage", "2 ready", "other"]);
    }
}
