//! What is sent for each object.

use apiserver::Write;
use helm::record::Status;
use manifest::{
    FieldPattern, Json, Object, field_owners::is_autoscaled, health::is_workload, merge::merge,
};

use super::{crds, diff::Diff};
use crate::objects::is_helm;

/// On a pod template: the revision whose pods `recreate_pods` has replaced.
const RECREATED: &str = "terraform-provider-kaas/recreated-after";
/// On the workload: the mark before that one, for a rollback to put back.
const RECREATED_EARLIER: &str = "terraform-provider-kaas/recreated-earlier";

impl Diff<'_> {
    pub fn write(&self, object: &Object) -> Write {
        let live = (self.observed.live(object)).filter(|live| !self.replaced.contains(live));
        let mut write = Write::new(object.clone(), live.cloned());
        if let Some(live) = live.filter(|live| !live.is_terminating()) {
            let ignoring = |version| self.comparison.ignoring(version, live);
            let earlier: Vec<_> = self.observed.versions(object).map(ignoring).collect();
            let dropped = crds::dropped(object, live).filter(|_| earlier.is_empty());
            let earlier: Vec<&Object> = earlier.iter().map(AsRef::as_ref).chain(&dropped).collect();
            (write.object, write.transfers) =
                merge(&self.wanted_beside(object, live), &earlier, live, &is_helm);
        }
        // A mistake in the user's own manifest is better refused than dropped.
        write.is_lenient = !self.spec.has_manifest(object.kind(), object.name());
        write.follows_crd = (self.edited_crds.iter())
            .any(|crd| object.is(crd.text("/spec/group"), crd.text("/spec/names/kind")));
        write
    }

    /// The object, with what is to stay as it is live.
    pub fn wanted_beside(&self, object: &Object, live: &Object) -> Object {
        let mut wanted = self.comparison.ignoring(object, live).into_owned();
        let deployed = self.observed.deployed(object);
        if let Some(deployed) = deployed.filter(|_| self.spec.options.keeps_drift) {
            // Backwards, so that removing a list's item moves none that is still to come.
            for kept in self.comparison.drift(deployed, live).iter().rev() {
                if kept.path.find(object.json()) == kept.path.find(deployed.json()) {
                    FieldPattern::from(&kept.path).copy(live, &mut wanted);
                }
            }
            crate::objects::mark(&mut wanted, self.comparison.id);
        }
        // An autoscaler keeps its count unless the chart's has changed.
        let replicas = |object: &Object| object.integer("/spec/replicas");
        if is_autoscaled(live)
            && replicas(object).is_some()
            && deployed.and_then(replicas) == replicas(object)
        {
            wanted.set(&["spec", "replicas"], replicas(live));
        }
        if is_workload(object) {
            self.mark_pods(&mut wanted, live);
        }
        wanted
    }

    /// A new mark restarts the pods. So does removing one, which therefore stays.
    fn mark_pods(&self, wanted: &mut Object, live: &Object) {
        let mark = live.at("/spec/template/metadata/annotations")[RECREATED].text("");
        let new = self.recreates.map(|revision| revision.to_string());
        let earlier = match &new {
            Some(new) if new == mark => live.annotation(RECREATED_EARLIER).unwrap_or_default(),
            Some(_) | None => mark,
        };
        let mark = match &new {
            // The pods that the failed upgrade did not reach must stay.
            Some(new) if self.wanted.record.info.status != Status::PendingRollback => {
                wanted.set_annotation(RECREATED_EARLIER, earlier);
                new
            }
            Some(_) | None => earlier,
        };
        if !mark.is_empty() {
            wanted.set(
                &["spec", "template", "metadata", "annotations", RECREATED],
                mark,
            );
        }
    }
}
