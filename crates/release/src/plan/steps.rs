//! A plan, as a value.

use apiserver::Write;
use manifest::{Object, Token};

use super::{changes::ObjectChange, ownership::Claim, state::Action};
use crate::{
    error::Conflict,
    history::{Entry, Trim},
    revision::Revision,
};

pub struct Plan {
    pub action: Action,
    pub changes: Vec<ObjectChange>,
    pub(crate) claim: Claim,
    /// While there is any, the plan must not run.
    pub(crate) conflicts: Vec<Conflict>,
    /// To stamp on the record. An uninstall has none.
    pub(crate) token: Option<Token>,
    /// Its record is as the first step stores it.
    pub(crate) revision: Revision,
    /// What the Lease and the record need before the first step.
    pub(crate) namespace: Option<Namespace>,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, PartialEq)]
pub enum Namespace {
    /// Create it if it is missing.
    Ensure,
    /// It is one of the release's own objects.
    Apply(Write),
}

/// Each is safe to repeat, so wherever a plan stops, another can finish it.
#[derive(Debug, PartialEq)]
pub enum Step {
    CreateRecord,
    /// Stores the record as it now is, with how its hooks have run.
    UpdateRecord,
    /// Stores the record as `deployed`, with this description.
    MarkDeployed(String),
    /// Creates those of `crds/` that are missing. Those that exist are left as they are, as Helm leaves them.
    ApplyCrds {
        missing: Vec<Write>,
        unestablished: Vec<Object>,
    },
    RunHooks(String),
    /// A hook may have changed anything, so the rest is planned anew.
    ObserveAgain,
    Apply(Vec<Vec<Write>>),
    Delete {
        stages: Vec<Vec<Object>>,
        wait: bool,
    },
    Wait,
    TrimHistory(Vec<(Entry, Trim)>),
}

impl Plan {
    /// The server-side applies of the release's own objects.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.steps
            .iter()
            .flat_map(|step| match step {
                Step::Apply(stages) => stages.as_slice(),
                _ => &[],
            })
            .flatten()
    }
}

impl Step {
    /// Deletes the objects in the reverse of the order in which they are applied.
    pub fn delete(objects: Vec<&Object>, wait: bool) -> Self {
        let mut stages = manifest::order::stages(objects.into_iter().cloned(), Object::kind);
        stages.reverse();
        Self::Delete { stages, wait }
    }
}
