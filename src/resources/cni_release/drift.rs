//! The entries of `drift`. State holds them and later calls read them, so their text never changes.

use release::Drift;

use super::schema::Status;
use crate::resources::report::Reporter;

impl Status {
    pub fn has_drift(&self, drift: &Drift) -> bool {
        self.drift.contains(&text(drift))
    }

    pub fn has_only_drift(&self, drift: &Drift) -> bool {
        self.drift == [text(drift)]
    }
}

pub fn entry(drift: &Drift, reporter: &Reporter) -> String {
    match drift {
        // A secret value can be part of a name or a key.
        Drift::Object(_) => reporter.redact_text(&text(drift)),
        _ => text(drift),
    }
}

/// As [`entry`], for drift that is about no object, and so names no secret.
pub fn text(drift: &Drift) -> String {
    match drift {
        Drift::NotDeployed { revision, status } => {
            format!("release: revision {revision} is {status}")
        }
        Drift::OtherRevision { revision, applied } => {
            format!(
                "release: revision {revision} is deployed, but this state applied revision {applied}"
            )
        }
        Drift::OtherVersion { found, applied } => {
            format!("release: its chart is version {found}, but this state applied {applied}")
        }
        Drift::OtherValues => {
            "release: its values are not those that this state applied".to_owned()
        }
        Drift::Reinstalled => "release: it was installed again by another tool".to_owned(),
        Drift::UnfinishedUpdate => "release: the last update did not finish".to_owned(),
        Drift::OtherCluster => "release: the target is now another cluster".to_owned(),
        Drift::RecordsGone => {
            "release: its namespace is gone, but not all of its objects".to_owned()
        }
        Drift::Object(drift) => drift.to_string(),
    }
}
