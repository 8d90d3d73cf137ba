//! Writing a class, and seeing an edit through its clusters.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{Id, Json, Object};

use super::steps::{self, Plan, Prune, Step};
use crate::{
    api::{
        Family,
        bundle::is_template,
        checks, class, cluster,
        readiness::{self, Goal},
        retention::{self, Kept},
    },
    lifecycle::{
        error::{Event, Skip},
        observe::{Observed, Related},
        spec::Phase,
        watch::family,
    },
};

/// A class as it can be written now: with what its clusters still use of the live one.
pub struct Rendered {
    pub class: Object,
    pub revision: String,
    pub kept: Kept,
}

impl Rendered {
    pub fn new(wanted: &Object, live: Option<&Object>, clusters: &[Object]) -> Self {
        let (mut class, revision) = (wanted.clone(), class::revision(wanted));
        let kept = live.map(|live| retention::keep(&mut class, live, clusters));
        class::stamp(&mut class, &revision);
        Self {
            class,
            revision,
            kept: kept.unwrap_or_default(),
        }
    }

    pub fn kept_names(&self) -> BTreeSet<String> {
        let defaults = self.kept.stale_defaults.iter();
        let defaults = defaults.map(|name| format!("variable {name}"));
        self.kept.in_use.keys().cloned().chain(defaults).collect()
    }

    pub fn warning(&self) -> Option<Event> {
        (!self.kept.in_use.is_empty()).then(|| Event::Kept(self.kept.in_use.clone()))
    }

    /// Clusters have their own copies of templates, but a Secret is needed until the last machine
    /// that was made with it has been replaced.
    pub fn prune(&self, retired: Vec<Object>, clusters: &[Object]) -> Prune {
        let (now, mut once_settled): (Vec<_>, Vec<_>) = retired.into_iter().partition(is_template);
        if !self.kept.in_use.is_empty() {
            once_settled.clear();
        }
        Prune {
            now,
            once_settled,
            clusters: clusters.iter().filter_map(cluster::id).collect(),
            revision: Some(self.revision.clone()),
        }
    }
}

/// Whether the class changes, or the rollout of its last change was not seen to its end.
pub fn is_edit(observed: &Observed) -> bool {
    let differs = |live: &Object| {
        live.at("/spec/controlPlane/metadata/annotations")[class::REVISION]
            != class::revision(&observed.wanted.root)
    };
    observed.root().is_some_and(differs) || !observed.record.awaited.is_empty()
}

pub(super) fn plan(
    plan: &mut Plan,
    phase: Phase,
    observed: &Observed,
    related: &Related,
    retired: Vec<Object>,
) {
    let (wanted, clusters) = (&observed.wanted.root, &related.clusters);
    let rendered = Rendered::new(wanted, observed.root(), clusters);
    let (mut awaited, mut skipped) = (Vec::new(), BTreeMap::new());
    for (id, seen) in &related.families {
        let is_resumed = observed.record.awaited.contains(&id.to_string());
        match family(seen, id).map(|family| skip(&family, &rendered.class, is_resumed)) {
            Some(Some(why)) => drop(skipped.insert(id.clone(), why)),
            Some(None) => awaited.push(id.clone()),
            None => {}
        }
    }
    if !skipped.is_empty() {
        plan.warnings.push(Event::NotAwaited(skipped));
    }
    plan.warnings.extend(rendered.warning());
    if let Some(live) = observed.root().filter(|_| phase == Phase::Plan) {
        plan.warnings.extend(rolls(live, &rendered.class, clusters));
    }
    plan.record.awaited = awaited.iter().map(Id::to_string).collect();
    plan.record.kept = rendered.kept_names();
    plan.steps.push(Step::TakeFields(wanted.clone()));
    plan.steps.extend(steps::writes(observed));
    plan.steps.push(Step::AwaitClass);
    let stale = &rendered.kept.stale_defaults;
    if !stale.is_empty() {
        plan.steps
            .push(Step::DropDefaults(stale.clone(), clusters.clone()));
    }
    plan.steps
        .push(Step::AwaitRollout(rendered.revision.clone(), awaited));
    plan.steps
        .push(Step::Prune(rendered.prune(retired, clusters)));
    plan.root = rendered.class;
}

/// Why awaiting this cluster's rollout could mean waiting for something that Terraform does afterwards.
fn skip(family: &Family, class: &Object, is_resumed: bool) -> Option<Skip> {
    if cluster::is_paused(family.cluster) {
        return Some(Skip::Paused);
    }
    let is_healthy = readiness::attainable(family, is_resumed) != Goal::ControlPlane
        && (is_resumed || readiness::is_available(family.cluster));
    let problem = checks::variables(family.cluster, class).into_iter().next();
    problem
        .map(Skip::Misfit)
        .or((!is_healthy).then_some(Skip::Unavailable))
}

fn rolls(live: &Object, new: &Object, clusters: &[Object]) -> Option<Event> {
    let rolled: Vec<_> = (clusters.iter())
        .map(|cluster| (cluster.reference(), class::rolled_parts(live, new, cluster)))
        .filter(|(_, parts)| !parts.is_empty())
        .collect();
    (!rolled.is_empty()).then_some(Event::Rolls(rolled))
}
