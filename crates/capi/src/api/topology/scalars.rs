//! Arguments that are written as text, and checked as they are read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Cidr(String);

impl TryFrom<String> for Cidr {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<ipnet::IpNet>()
            .map(|_| Self(text))
            .map_err(|_| "expected a CIDR, such as 10.244.0.0/16 or fd00::/56")
    }
}

/// A length of time in whole seconds, which is how v1beta2 stores it. Zero often means "no limit".
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "")]
pub struct Seconds(pub(super) u32);

impl TryFrom<String> for Seconds {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = text.parse::<jiff::SignedDuration>().ok();
        time.filter(|time| time.subsec_nanos() == 0)
            .and_then(|time| i32::try_from(time.as_secs()).ok()?.try_into().ok())
            .map(Self)
            .ok_or("expected a duration in h, m and whole s, such as \"0s\", \"90s\" or \"1h30m\"")
    }
}

impl From<Seconds> for std::time::Duration {
    fn from(Seconds(seconds): Seconds) -> Self {
        Self::from_secs(seconds.into())
    }
}

impl From<Seconds> for String {
    fn from(Seconds(seconds): Seconds) -> Self {
        match (seconds / 3600, seconds % 3600, seconds % 60) {
            (hours @ 1.., 0, _) => format!("{hours}h"),
            (_, _, 0) if seconds > 0 => format!("{}m", seconds / 60),
            _ => format!("{seconds}s"),
        }
    }
}

/// A number of machines, or a percentage of them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Amount(String);

impl TryFrom<String> for Amount {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digits = text.strip_suffix('%').unwrap_or(&text);
        let is_valid = !digits.starts_with(['+', '-']) && digits.parse::<i32>().is_ok();
        is_valid
            .then_some(Self(text))
            .ok_or("expected a whole number or a percentage, such as 1 or \"25%\"")
    }
}

/// A time, spelled as Kubernetes spells it: in UTC and whole seconds.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Moment(String);

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<jiff::Timestamp>()
            .map(|time| Self(format!("{time:.0}")))
            .map_err(|_| "expected a time in RFC 3339, such as \"2026-03-01T02:00:00Z\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_has_one_spelling() {
        let seconds = |text: &str| Seconds::try_from(text.to_owned()).ok().map(String::from);
        for (text, spelled) in [
            ("5m0s", "5m"),
            ("0s", "0s"),
            ("1h30m", "90m"),
            ("7200s", "2h"),
            ("1m1s", "61s"),
        ] {
            assert_eq!(seconds(text).unwrap(), spelled);
        }
        for bad in ["", "5", "-1s", "1500ms", "999999h"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
        let moment = Moment::try_from("2026-03-01T03:00:00.25+01:00".to_owned());
        assert_eq!(moment.unwrap().0, "2026-03-01T02:00:00Z");
        assert!(Moment::try_from("2026-03-01".to_owned()).is_err());
        for (text, is_valid) in [
            ("0", true),
            ("25%", true),
            ("-1", false),
            ("%", false),
            ("1.5", false),
        ] {
            assert_eq!(
                Amount::try_from(text.to_owned()).is_ok(),
                is_valid,
                "{text}"
            );
        }
    }
}
