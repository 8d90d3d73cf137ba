//! A plan, as a value.

use std::collections::BTreeSet;

use apiserver::Write;
use helm::record::Record;
use manifest::{Json, Object, ObjectKey, ObjectRef, Token};

use super::{
    changes::{Change, ObjectChange},
    effects::deletes_claims,
    hooks,
    ownership::Claim,
    state::Action,
};
use crate::{
    error::Conflict,
    event::Event,
    gates::Gate,
    history::{Entry, Trim},
    objects::{is_admission, is_store},
    revision::Revision,
    spec::ADOPTED,
};

pub struct Plan {
    pub action: Action,
    pub changes: Vec<ObjectChange>,
    /// For a preview that shows values.
    pub decoy: Option<crate::disclosure::Decoy>,
    /// Whether an apply in the same run can be held to `changes`. A CRD or a delete that comes first would alter them.
    pub is_certain: bool,
    /// Whether the identity may not try the writes as dry runs.
    pub is_untried: bool,
    /// Whether a preview has found a conflict or an immutable field, for which the apply will be refused.
    pub is_blocked: bool,
    /// The CRDs that differ from those in `crds/`, and stay so.
    pub(crate) stale_crds: Vec<ObjectRef>,
    /// The wanted objects that it neither writes nor awaits.
    pub(crate) left_alone: BTreeSet<ObjectKey>,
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
    /// The records to delete if a step fails, so that failures too keep to `max_history`.
    pub(crate) spent: Vec<(Entry, Trim)>,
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
    /// Stores the record as `deployed`, with this description and the plan's token.
    MarkDeployed(String),
    /// Stamps the plan's token on a record that is deployed already.
    Stamp,
    /// Writes those of `crds/` that are missing or, with `upgrade_crds`, stale.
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
    /// Deletes these as far as they can be read by now. Their kind was down when the plan was made.
    DeleteUnread(Vec<Object>),
    /// Deletes the pods of these live workloads that a failed attempt has left.
    DeleteStuckPods(Vec<Object>),
    Wait,
    Gate(Gate),
    TrimHistory(Vec<(Entry, Trim)>),
    /// Deletes these records, the last one after the others.
    DeleteRecords(Vec<(Entry, Trim)>),
}

impl Plan {
    pub fn objects(&self) -> &[Object] {
        &self.revision.objects
    }

    /// The object as the chart has it.
    pub fn wanted(&self, object: &ObjectRef) -> Option<&Object> {
        let key = object.key();
        (self.revision.objects.iter().chain(&self.revision.crds))
            .find(|wanted| wanted.name() == key.name && wanted.key() == key)
    }

    /// Adds to the changes each hook that the steps run.
    pub(super) fn with_hooks(mut self, deployed: Option<&Record>) -> Self {
        let record = &self.revision.record;
        let runs = (self.hook_events()).flat_map(|event| hooks::runs(record, event, deployed));
        let runs: Vec<ObjectChange> = runs.collect();
        self.changes.extend(runs);
        self
    }

    fn hook_events(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::RunHooks(event) => Some(event.as_str()),
            _ => None,
        })
    }

    /// The writes of the hooks that it runs, once each and not yet in their namespaces.
    pub(crate) fn hook_writes(&self) -> Vec<Write> {
        let due = (self.hook_events()).flat_map(|event| hooks::due(&self.revision.record, event));
        let mut seen = BTreeSet::new();
        let write = |mut hook: Object| {
            let name = hook.name().replace(hooks::ANY, "00000");
            hook.set(&["metadata", "name"], name);
            Write {
                is_lenient: true,
                ..Write::new(hook, None)
            }
        };
        due.filter(|hook| seen.insert(hook.key()))
            .map(write)
            .collect()
    }

    /// The objects that it is the first to make, but for those of `crds/`.
    pub(crate) fn creates(&self) -> BTreeSet<ObjectRef> {
        let added = self.changes.iter().filter(|one| one.change == Change::Add);
        let added: BTreeSet<&ObjectRef> = added.map(|one| &one.object).collect();
        self.writes()
            .map(|write| write.object.reference())
            .filter(|object| added.contains(object))
            .collect()
    }

    pub(crate) fn makes_namespace(&self, name: &str) -> bool {
        (self.changes.iter()).any(|one| one.object.kind == "Namespace" && one.object.name == name)
    }

    /// The live objects that it deletes.
    pub(crate) fn deletes(&self) -> Vec<&Object> {
        let stages = self.steps.iter().flat_map(|step| match step {
            Step::Delete { stages, .. } => stages.as_slice(),
            _ => &[],
        });
        stages.flatten().collect()
    }

    /// The live StatefulSets and Namespaces that it deletes, and whose claims go with them.
    pub(crate) fn holders_of_claims(&self) -> Vec<&Object> {
        let mut holders = self.deletes();
        holders.retain(|live| deletes_claims(live) || live.is("", "Namespace"));
        holders
    }

    /// Its hooks of the kinds that hold data. Each deletes what has its name.
    pub(crate) fn hooks_with_data(&self) -> Vec<Object> {
        let hooks = self.hook_writes().into_iter().map(|write| write.object);
        hooks.filter(is_store).collect()
    }

    /// Adds to the changes the deletes that follow from its own.
    pub(crate) fn note_deletes(&mut self, objects: Vec<ObjectRef>) {
        for object in objects {
            let change = Change::Delete;
            let delete = ObjectChange { object, change };
            if !self.changes.contains(&delete) {
                self.changes.push(delete);
            }
        }
    }

    /// The objects that it leaves although they are not wanted, if there are any.
    pub(crate) fn kept(&self) -> Option<Vec<ObjectRef>> {
        let kept = self.changes.iter().filter(|one| one.change == Change::Keep);
        let kept: Vec<_> = kept.map(|one| one.object.clone()).collect();
        (!kept.is_empty()).then_some(kept)
    }

    /// The CRDs and Namespaces that it leaves for the sake of what they hold.
    pub(crate) fn occupied(&self) -> Option<Event> {
        let occupied = self.changes.iter().filter_map(|one| match &one.change {
            Change::Occupied(occupants) => Some((one.object.clone(), occupants.clone())),
            _ => None,
        });
        let occupied: Vec<_> = occupied.collect();
        (!occupied.is_empty()).then_some(Event::Occupied(occupied))
    }

    /// The token for a record that is not finished. What is taken from another state stays that state's until the end.
    pub(crate) fn early_token(&self) -> Option<&Token> {
        // A create that fails while it adopts saves no state, so it must not shut out an earlier one.
        let adopts = matches!(self.action, Action::Install | Action::Resume)
            && self.revision.record.annotation(ADOPTED).is_some();
        (self.token.as_ref()).filter(|_| !self.claim.takes() && !adopts)
    }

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
    ///
    /// Admission comes first, since a webhook that is down would refuse the other deletes.
    pub fn delete(objects: Vec<&Object>, wait: bool) -> Option<Self> {
        let (admission, others): (Vec<_>, Vec<_>) =
            objects.into_iter().cloned().partition(is_admission);
        let mut stages = Vec::new();
        for stage in manifest::order::stages(others, Object::kind) {
            // When a member of an aggregated role goes, Kubernetes writes that role, even if it has just gone too.
            let parts: (Vec<_>, Vec<_>) =
                (stage.into_iter()).partition(|object| object.at("/aggregationRule").is_null());
            stages.extend(
                [parts.0, parts.1]
                    .into_iter()
                    .filter(|part| !part.is_empty()),
            );
        }
        stages.extend((!admission.is_empty()).then_some(admission));
        stages.reverse();
        (!stages.is_empty()).then_some(Self::Delete { stages, wait })
    }
}
