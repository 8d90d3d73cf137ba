//! The arguments that every resource has.

use std::time::Duration;

use manifest::DnsLabel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Refresh and plan never wait for readiness, so this only has to outlast a short outage.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer timeouts are cut to this, which no clock overflows on.
const LONGEST: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Placement {
    /// Namespace to put it in.
    #[serde(default = "DnsLabel::default_namespace")]
    #[schemars(extend("x-replace" = true))]
    pub namespace: DnsLabel,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Adoption {
    /// Create the namespace if it is missing. Destroy leaves it in place.
    #[serde(default)]
    pub create_namespace: bool,
    /// Take over what already exists under the same names, where the provider would otherwise refuse.
    #[serde(default)]
    pub take_ownership: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Timing {
    /// How long each operation may take, retries and waits included, as durations such as `"20m"` or `"1h30m"`.
    pub timeouts: Option<Timeouts>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Timeouts {
    /// For a create.
    pub create: Option<Span>,
    /// For a refresh or a plan: 30 seconds unless set.
    pub read: Option<Span>,
    /// For an update.
    pub update: Option<Span>,
    /// For a destroy.
    pub delete: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Read,
    Update,
    Delete,
}

impl Timing {
    /// The time allowed. `otherwise` is the resource's own default for writes.
    pub fn allowed(&self, operation: Operation, otherwise: Duration) -> Duration {
        let timeouts = self.timeouts.clone().unwrap_or_default();
        let (given, otherwise) = match operation {
            Operation::Create => (timeouts.create, otherwise),
            Operation::Read => (timeouts.read, READ_TIMEOUT),
            Operation::Update => (timeouts.update, otherwise),
            Operation::Delete => (timeouts.delete, otherwise),
        };
        given.map_or(otherwise, |span| span.0).min(LONGEST)
    }

    pub fn deadline(&self, operation: Operation, otherwise: Duration) -> Instant {
        Instant::now() + self.allowed(operation, otherwise)
    }
}

/// A positive length of time, written as Go writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Span(Duration);

impl Span {
    pub fn duration(self) -> Duration {
        self.0.min(LONGEST)
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parsed = text
            .parse::<jiff::SignedDuration>()
            .ok()
            .filter(jiff::SignedDuration::is_positive);
        let parsed = parsed
            .ok_or("expected a positive duration in h, m and s, such as \"90s\" or \"1h30m\"")?;
        Ok(Self(parsed.unsigned_abs()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_must_be_positive() {
        let seconds = |text: &str| {
            Span::try_from(text.to_owned())
                .map(|span| span.0.as_secs())
                .ok()
        };
        assert_eq!(seconds("1h30m"), Some(5400));
        assert_eq!(seconds("1.5m"), Some(90));
        for bad in ["20", "", "0s", "-5m", "2d", "soon"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
    }
}
