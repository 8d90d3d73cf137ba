//! A preview as a warning, and what stands in its place where there is none.

use release::{
    Disclosure, Spec,
    plan::{Action, Change, ObjectChange, Plan},
};

use super::{Subject, listed};
use crate::resources::{
    cni_release::{fault::Fault, review},
    report::Message,
};

impl Subject {
    /// Names objects and fields, never values. `None` if no object is touched.
    pub fn preview(&self, plan: &Plan) -> Option<Message> {
        self.review(plan, &Spec::default(), None)
    }

    /// The same with the user's manifests first, and with the values that `disclosure` lets through.
    pub fn review(
        &self,
        plan: &Plan,
        spec: &Spec,
        disclosure: Option<&Disclosure>,
    ) -> Option<Message> {
        let title = if plan.action == Action::Uninstall {
            "Uninstall of"
        } else {
            "Changes to"
        };
        let mut advice = Vec::new();
        if plan.changes.iter().any(|one| one.change == Change::Adopt) {
            advice.push("If something applies these objects again, as Talos does its `inlineManifests` and `extraManifests`, remove them there. Otherwise it puts the old ones back.");
            let rewrites_secret = |one: &ObjectChange| matches!(&one.change, Change::Update(fields) if one.object.kind == "Secret" && fields.iter().any(|field| !field.path.is_header()));
            if plan.changes.iter().any(rewrites_secret) {
                advice.push("The takeover overwrites the data of a Secret. Check that the configuration has the credentials that are in use.");
            }
        }
        match (plan.is_untried, spec.options.force_update) {
            (true, true) => advice.push("This identity may not make dry runs. So the plan cannot tell which of the changed objects `force_update` deletes and makes anew."),
            (true, false) => advice.push("This identity may not make dry runs, so the plan has not checked that the server takes these objects."),
            (false, _) => {}
        }
        if disclosure.is_some()
            && plan.decoy.is_none()
            && plan
                .changes
                .iter()
                .any(|one| matches!(one.change, Change::Update(_)))
        {
            advice.push("All values are hidden. The chart does not render with other secrets, so there is no telling which values come from them.");
        }
        Some(
            Message::warning(
                format!("{title} {self}"),
                review::text(plan, spec, disclosure)?,
            )
            .advice(advice.join("\n\n")),
        )
    }

    pub fn idle_rules(&self, rules: &[&review::Rule]) -> Message {
        Message::warning(format!("Rules in `review.forbid` of {self} can match nothing"), format!("The cluster has no such kind, or the release has no such object:\n{}", listed(rules)))
            .advice("Write the kind as in a manifest, such as `PersistentVolumeClaim`, with no plural and no short name.")
    }

    pub fn no_preview(&self, unknown: &[&str]) -> Message {
        let cause = match unknown {
            [] => "The plan cannot read its cluster, or cannot render its chart yet.".to_owned(),
            names => format!("These are unknown until apply: `{}`.", names.join("`, `")),
        };
        Message::warning(format!("No preview of {self}"), "").advice(format!(
            "{cause} So the plan cannot tell what changes, restarts or is deleted."
        ))
    }

    pub fn no_uninstall_preview(&self, fault: Fault) -> Message {
        let cause = self
            .fault("plan", fault)
            .advice("So the plan cannot tell which objects are deleted.");
        cause.into_warning(format!("No preview of the uninstall of {self}"))
    }

    pub fn left_running(&self, plan: Option<&Plan>) -> Message {
        let objects = (plan.iter().flat_map(|plan| &plan.changes))
            .filter(|one| !matches!(one.change, Change::Hook { .. }));
        let detail = match objects.map(|one| &one.object).collect::<Vec<_>>() {
            objects if objects.is_empty() => {
                "Its Helm records and all of its objects stay in the cluster.".to_owned()
            }
            objects => format!(
                "Its Helm records stay in the cluster, and so do these:\n{}",
                listed(&objects)
            ),
        };
        Message::warning(format!("`keep_on_destroy` leaves {self}"), detail)
    }
}
