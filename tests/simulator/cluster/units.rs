//! What pods and Machines have in common: each runs one edition, which decides whether it works.

use manifest::Object;
use serde_json::Value;

use super::Cluster;

const EDITION: &str = "simulator/edition";
const STARTED: &str = "simulator/started";
/// In milliseconds, as [`Cluster::now`]: how long the edition `bad-later` works.
const SHORT_LIFE: i64 = 2_000;
/// The same for a canary's soak, and that of a first wave.
pub const SOAK: i64 = 3_000;

/// A pod or a Machine that a controller has given up for another edition.
#[derive(Clone)]
pub struct Replacement {
    pub name: String,
    pub edition: String,
    /// The names of those which by then had not run that edition well for a whole soak.
    pub unproven: Vec<String>,
}

pub fn edition(unit: &Object) -> &str {
    unit.annotation(EDITION).unwrap_or_default()
}

fn start(unit: &Object) -> i64 {
    unit.annotation(STARTED).unwrap().parse().unwrap()
}

impl Cluster {
    pub(super) fn started(&self, mut unit: Value, edition: &str) -> Value {
        let annotations = &mut unit["metadata"]["annotations"];
        annotations[EDITION] = edition.into();
        annotations[STARTED] = self.now.to_string().into();
        unit
    }

    /// If it works only for now, the controllers are due again when that ends.
    pub(super) fn works(&mut self, unit: &Object) -> bool {
        match edition(unit) {
            "bad-later" if self.now < start(unit) + SHORT_LIFE => {
                let end = start(unit) + SHORT_LIFE;
                self.due = Some(self.due.map_or(end, |due| due.min(end)));
                true
            }
            edition => !edition.starts_with("bad"),
        }
    }

    /// Removes it, so that its controller makes the next.
    pub(super) fn replace(&mut self, old: &Object, with: &str) {
        let mut units = self.all(old.kind());
        units.retain(|unit| {
            edition(unit) != with || !self.works(unit) || self.now < start(unit) + SOAK
        });
        self.replacements.push(Replacement {
            name: old.name().into(),
            edition: with.into(),
            unproven: units.iter().map(|unit| unit.name().into()).collect(),
        });
        self.remove(old);
    }
}
