//! Writing a class, and seeing an edit through its clusters.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{Id, Object};

use super::{
    steps::{self, Plan, Prune, Step},
    waves::{self, Action, Hold, Member, Schedule, Standing},
};
use crate::{
    api::{
        Family,
        bundle::is_template,
        checks, class, cluster, hold,
        readiness::{self, Goal},
        retention::{self, Kept},
    },
    lifecycle::{
        error::{Error, Event, Skip},
        observe::{Observed, Related},
        spec::{Phase, Request, Spec},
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

/// Whether the live class is the wanted one, which its clusters then see.
fn is_written(observed: &Observed) -> bool {
    let revision = class::revision(&observed.wanted.root);
    (observed.root()).is_none_or(|live| class::stamped(live) == Some(&revision))
}

/// Whether the class changes, or the rollout of its last change was not seen to its end.
pub fn is_edit(observed: &Observed) -> bool {
    !is_written(observed) || !observed.record.awaited.is_empty() || observed.record.holding
}

pub(super) fn plan(
    plan: &mut Plan,
    Request { spec, phase, .. }: Request,
    observed: &Observed,
    related: &Related,
    retired: Vec<Object>,
) {
    let (wanted, clusters) = (&observed.wanted.root, &related.clusters);
    let rendered = Rendered::new(wanted, observed.root(), clusters);
    let has_waves = !spec.waves.is_empty() && is_edit(observed);
    // A plan reads no Machines, so it judges the clusters' health only roughly, and only to list the waves.
    let seen = if has_waves && phase == Phase::Plan {
        &related.outlines
    } else {
        &related.families
    };
    let families = seen
        .iter()
        .filter_map(|(id, seen)| Some((id, family(seen, id)?)));
    let (mut members, mut skipped) = (Vec::new(), BTreeMap::new());
    for (id, family) in families.filter(|(_, family)| !family.cluster.is_terminating()) {
        let is_unproven = observed.record.awaited.contains(&id.to_string());
        let why = skip(spec, &family, &rendered.class, is_unproven);
        members.push(Member {
            id: id.clone(),
            wave: waves::wave_of(&spec.waves, family.cluster),
            hold: match family.cluster.annotation(cluster::PAUSED) {
                None => Hold::None,
                Some(_) if spec.owner.holds(family.cluster) => Hold::Ours,
                Some(_) => Hold::Others,
            },
            has_revision: family.has_revision(Some(&rendered.revision)),
            is_unproven,
            standing: match why {
                None => Standing::Healthy,
                Some(Skip::Paused | Skip::Unavailable) => Standing::Unjudged,
                Some(Skip::Misfit(_)) => Standing::Misfit,
            },
        });
        skipped.extend(why.map(|why| (id.clone(), why)));
    }
    // A hold that no wave will lift: of a cluster that is leaving, or of any once there are no waves.
    let loose = (clusters
        .iter()
        .filter(|one| !has_waves || one.is_terminating()))
    .chain(&related.strays);
    let loose: Vec<_> = loose
        .filter(|one| spec.owner.holds(one))
        .filter_map(cluster::id)
        .collect();
    let mut schedule = Schedule::default();
    if has_waves {
        match waves::schedule(&spec.waves, &members, is_written(observed)) {
            Ok(found) => schedule = found,
            Err(wave) => {
                let is_in_wave =
                    |id: &Id| members.iter().any(|one| one.id == *id && one.wave == wave);
                let why = skipped.extract_if(.., |id, _| is_in_wave(id)).collect();
                plan.objections.push(Error::Unproven(wave, why));
            }
        }
        if phase == Phase::Plan {
            list(plan, &schedule);
        }
        members.clear();
    }
    let healthy = members
        .iter()
        .filter(|one| one.standing == Standing::Healthy);
    let at_once: Vec<_> = healthy.map(|one| one.id.clone()).collect();
    plan.warnings
        .extend((!skipped.is_empty()).then_some(Event::NotAwaited(skipped, has_waves)));
    plan.warnings.extend(rendered.warning());
    plan.record.awaited = at_once
        .iter()
        .chain(schedule.awaited())
        .map(Id::to_string)
        .collect();
    plan.record.holding |= !schedule.before.is_empty();
    plan.record.kept = rendered.kept_names();
    plan.steps
        .extend(schedule.before.into_iter().map(Step::Wave));
    plan.steps.push(Step::TakeFields(wanted.clone()));
    plan.steps.extend(steps::writes(observed));
    plan.steps.push(Step::AwaitClass);
    let stale = &rendered.kept.stale_defaults;
    if !stale.is_empty() {
        plan.steps
            .push(Step::DropDefaults(stale.clone(), clusters.clone()));
    }
    let let_go = (!loose.is_empty()).then_some(Action::LetGo(loose));
    plan.steps
        .extend(let_go.into_iter().chain(schedule.after).map(Step::Wave));
    plan.steps
        .push(Step::AwaitRollout(rendered.revision.clone(), at_once));
    plan.steps
        .push(Step::Prune(rendered.prune(retired, clusters)));
    plan.root = rendered.class;
}

fn list(plan: &mut Plan, schedule: &Schedule) {
    plan.waves = schedule.waves.iter().map(|(_, ids)| ids.clone()).collect();
    if schedule.awaited().chain(&schedule.freed).next().is_some() {
        let (waves, freed) = (schedule.waves.clone(), schedule.freed.clone());
        plan.warnings.push(Event::Waves(waves, freed));
    }
    if !schedule.empty.is_empty() {
        plan.warnings
            .push(Event::EmptyWaves(schedule.empty.clone()));
    }
}

/// Why awaiting this cluster's rollout could mean waiting for something that Terraform does afterwards.
fn skip(spec: &Spec, family: &Family, class: &Object, is_resumed: bool) -> Option<Skip> {
    let cluster = family.cluster;
    if let Some(problem) = checks::variables(cluster, class).into_iter().next() {
        return Some(Skip::Misfit(problem));
    }
    if hold::is_paused_besides(cluster, Some(&spec.owner.id)) {
        return Some(Skip::Paused);
    }
    // What an edit has broken must not let its wave pass by being unhealthy.
    let is_on_trial = is_resumed && !spec.waves.is_empty();
    let is_available = if spec.owner.holds(cluster) {
        readiness::was_available
    } else {
        readiness::is_available
    };
    let is_healthy = readiness::attainable(family, is_resumed) != Goal::ControlPlane
        && (is_resumed || is_available(cluster));
    (!is_healthy && !is_on_trial).then_some(Skip::Unavailable)
}
