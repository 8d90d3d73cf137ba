//! What an edit of a class or of a topology does to a cluster that is made from a class.
//!
//! Cluster API replaces a group's machines when its templates come out differently after the class's
//! patches. So both sides of the edit are evaluated and compared. A cluster that is behind has no
//! side that describes it, and is judged by its own copies of the templates.

use manifest::{Json, Object, ObjectRef, Snapshot};
use serde_json::Value;

use super::{Cause, Change, Loss, Timing, Unknown, changed, most, outdated};
use crate::api::{
    Family, KubernetesVersion, class,
    cluster::{self, PoolKind, is_on_delete},
    condition,
    family::has_machines,
    merge, owners,
    patches::Target,
    readiness,
    refs::{self, Ref},
    version,
};

/// A cluster and its class, before or after the edit.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// `None` if it cannot be read.
    pub class: Option<&'a Object>,
    pub cluster: &'a Object,
}

pub struct Edit<'a> {
    pub before: Side<'a>,
    pub after: Side<'a>,
    /// The live cluster with its groups and, if it [`is_behind`], its [`copies`].
    pub family: &'a Family<'a>,
    pub is_behind: bool,
    /// False while some variables, labels or annotations are unknown.
    pub is_whole: bool,
    /// The [`templates`] of both classes, as the server stores them.
    pub templates: &'a Snapshot,
}

/// Whether the cluster's groups may not be what its topology and its live class give.
pub fn is_behind(family: &Family, class: Option<&Object>) -> bool {
    let cluster = family.cluster;
    let is_reconciled = condition(cluster, "TopologyReconciled").is_some_and(|c| {
        c.status == "True" && readiness::is_current(cluster, c.observed_generation)
    });
    let is_late = family.control_plane().is_some()
        && class.is_some_and(|class| !family.has_revision(class::stamped(class)));
    cluster::is_paused(cluster) || !is_reconciled || is_late
}

/// The templates of a class that machines are made from.
pub fn templates(class: &Object) -> Vec<Ref> {
    let mut all = refs::all(class);
    all.retain(|r| r.is_required() && !r.slot.starts_with("spec.infrastructure"));
    all
}

/// What a cluster's groups make their machines from now.
pub fn copies(family: &Family) -> Vec<Ref> {
    family
        .groups()
        .flat_map(refs::all)
        .filter(Ref::is_required)
        .collect()
}

/// The live Cluster as an apply of `wanted` will leave it. `last` is what the apply replaces.
pub fn updated(live: &Object, last: &Value, wanted: &Object) -> Object {
    let mut kept = live.json().clone();
    merge::drop_items(&mut kept, last, wanted.json());
    let mut cluster = Object::from(merge::without(&kept, last));
    merge::over(cluster.json_mut(), wanted.json());
    for kind in PoolKind::ALL {
        let pointer = format!("/spec/topology/workers/{}", kind.field());
        if let Some(Value::Array(pools)) = cluster.json_mut().pointer_mut(&pointer) {
            // What others added to a pool goes with the pool, and the order is that of the apply.
            pools.retain(|pool| pool["class"].is_string());
            pools.sort_by_key(|pool| {
                let earlier = wanted
                    .items(&pointer)
                    .iter()
                    .take_while(|w| w["name"] != pool["name"]);
                earlier.count()
            });
        }
    }
    cluster
}

/// Where a template is named in a class's entry, and whether it becomes an object that runs.
fn slots(kind: Option<PoolKind>) -> [(&'static str, bool); 2] {
    let is_pool = kind == Some(PoolKind::Pool);
    match kind {
        None => [("", true), ("/machineInfrastructure", false)],
        Some(_) => [("/bootstrap", is_pool), ("/infrastructure", is_pool)],
    }
}

impl<'a> Side<'a> {
    fn entry(self, pool: Option<(PoolKind, &str)>) -> Option<&'a Value> {
        let Some((kind, name)) = pool else {
            return Some(self.cluster.at("/spec/topology/controlPlane"));
        };
        let mut pools = cluster::pools(self.cluster);
        Some(
            pools
                .find(|(k, entry)| *k == kind && entry["name"] == name)?
                .1,
        )
    }

    fn target(
        self,
        pool: Option<(PoolKind, &str)>,
        live: Option<&'a Object>,
    ) -> Option<Target<'a>> {
        let (class, entry) = (self.class?, self.entry(pool)?);
        let definition = match pool {
            None => class.at("/spec/controlPlane"),
            Some((kind, _)) => class::worker_class(class, kind, entry.text("/class"))?,
        };
        let (cluster, kind) = (self.cluster, pool.map(|(kind, _)| kind));
        Some(Target {
            class,
            cluster,
            kind,
            entry,
            definition,
            live,
        })
    }
}

impl<'a> Edit<'a> {
    pub fn losses(&self) -> Vec<Loss> {
        let cluster = self.family.cluster;
        if cluster::control_plane(cluster).is_none() || cluster.is_terminating() {
            return Vec::new();
        }
        let mut groups = Vec::new();
        let plane = self.family.control_plane();
        let by_class = |class: &Object| {
            !class
                .at("/spec/controlPlane/machineInfrastructure")
                .is_null()
        };
        if plane.map_or(self.before.class.is_none_or(by_class), has_machines) {
            groups.push((None, plane));
        }
        for (kind, live) in self
            .family
            .pools()
            .filter(|(_, live)| !live.is_terminating())
        {
            groups.extend(
                live.label(kind.label())
                    .map(|name| (Some((kind, name)), Some(live))),
            );
        }
        // A control plane that was not seen shows that the pools may not have been readable either.
        for (kind, entry) in cluster::pools(cluster).filter(|_| plane.is_none()) {
            let pool = Some((kind, entry.text("/name")));
            if !groups.iter().any(|(seen, _)| *seen == pool) {
                groups.push((pool, None));
            }
        }
        let losses = |(pool, live)| self.change(pool, live).losses(cluster);
        groups.into_iter().flat_map(losses).collect()
    }

    fn change(&self, pool: Option<(PoolKind, &str)>, live: Option<&'a Object>) -> Change<'a> {
        let (before, after) = (
            self.before.target(pool, live),
            self.after.target(pool, live),
        );
        let is_paused = cluster::is_paused(self.after.cluster);
        let mut change = Change {
            pool: pool.map(|(_, name)| name.to_owned()),
            live,
            assumed: self
                .before
                .entry(pool)
                .and_then(|entry| entry.integer("/replicas")),
            most: None,
            causes: Vec::new(),
            timing: if is_paused {
                Timing::OnceUnpaused
            } else {
                Timing::Now
            },
            was_paused: self.before.cluster.flag("/spec/paused"),
        };
        let Some(entry) = self.after.entry(pool) else {
            change.causes.push(Cause::Removed);
            return change;
        };
        change.most = most(&entry["replicas"], &entry["metadata"])
            .or_else(|| self.most_by_class(before.as_ref(), after.as_ref()?));
        let version = self.version(pool.is_some(), live);
        let is_deferred = |(kind, name)| cluster::is_deferred(self.after.cluster, kind, name);
        if !is_paused && version.is_some() && pool.is_some_and(is_deferred) {
            change.timing = Timing::OnceUndeferred;
        } else if !is_paused && pool.is_some_and(|pool| self.will_roll_on_delete(pool)) {
            change.timing = Timing::OnDelete;
        } else if !is_paused && version.is_some() && pool.is_some_and(|pool| self.is_queued(pool)) {
            change.timing = Timing::Queued;
        }
        change.causes.extend(version);
        let was = self
            .before
            .entry(pool)
            .map_or("", |entry| entry.text("/rollout/after"));
        let was = live
            .filter(|_| self.is_behind)
            .map_or(was, cluster::replace_after);
        // The template's time applies once the topology no longer has its own.
        let inherited = (after.as_ref())
            .filter(|_| !was.is_empty() && entry.text("/rollout/after").is_empty())
            .and_then(|after| self.plane_spec(after));
        let time =
            (inherited.as_ref()).map_or(entry.text("/rollout/after"), cluster::replace_after_in);
        if !["", was].contains(&time) {
            change.causes.push(Cause::ReplaceAfter);
        }
        if let Some(after) = &after {
            change.causes.extend(self.recipe(before.as_ref(), after));
        } else {
            let missing = self.after.class.map_or("ClusterClass", |_| "worker class");
            change
                .causes
                .push(Cause::Unknown(Unknown::Unread(missing.into())));
        }
        change.causes.dedup();
        change
    }

    fn will_roll_on_delete(&self, pool: (PoolKind, &str)) -> bool {
        self.after.entry(Some(pool)).is_some_and(|entry| {
            let has_own_strategy = !entry["rollout"].is_null() || !entry["strategy"].is_null();
            let target = (self.after.target(Some(pool), None)).filter(|_| !has_own_strategy);
            is_on_delete(target.map_or(entry, |target| target.definition))
        })
    }

    /// Whether an earlier edit has asked for the pool's upgrade, and this one leaves an `OnDelete` pool in its way.
    fn is_queued(&self, (kind, name): (PoolKind, &str)) -> bool {
        let [before, after] = [self.before.cluster, self.after.cluster];
        let wanted = after.text("/spec/topology/version");
        let is_in_the_way = |other: &Object| {
            is_on_delete(other.at("/spec"))
                && version::same(other.text("/spec/template/spec/version"), wanted)
                && outdated(other) > 0
                && (other.label(kind.label()))
                    .is_some_and(|name| self.will_roll_on_delete((kind, name)))
        };
        version::same(before.text("/spec/topology/version"), wanted)
            && before.annotation(cluster::CONCURRENCY) == after.annotation(cluster::CONCURRENCY)
            && !(cluster::is_paused(before) || cluster::is_deferred(before, kind, name))
            && self.family.members(kind.kind()).any(is_in_the_way)
    }

    /// The spec that its template gives a control plane.
    fn plane_spec(&self, target: &Target) -> Option<Value> {
        let content = target
            .kind
            .is_none()
            .then(|| self.content(target, "", true));
        Some(content?.ok()?.1)
    }

    /// For a group that its topology gives no size: its worker class's bound, or its template's size.
    fn most_by_class(&self, before: Option<&Target>, after: &Target) -> Option<i64> {
        if after.kind.is_some() {
            return most(
                &Value::Null,
                &class::worker_body(after.definition)["metadata"],
            );
        }
        let size = |target: &Target| self.plane_spec(target)?.integer("/replicas");
        // A size that the template loses is defaulted.
        let defaulted = || before.and_then(size).map(|_| 1);
        size(after).or_else(defaulted)
    }

    fn version(&self, is_pool: bool, live: Option<&Object>) -> Option<Cause> {
        let [was, to] =
            [self.before, self.after].map(|side| side.cluster.text("/spec/topology/version"));
        let pointer = if is_pool {
            "/spec/template/spec/version"
        } else {
            "/spec/version"
        };
        let from = live.map_or(was, |live| live.text(pointer));
        if version::same(from, to) {
            return None;
        }
        let parse = |text: &str| text.parse::<KubernetesVersion>().ok();
        let minors = parse(to)
            .zip(parse(from))
            .map_or(1, |(to, from)| to.minors_since(&from));
        if self
            .after
            .class
            .is_some_and(|class| !class.at("/spec/upgrade/external").is_null())
        {
            return Some(Cause::Unknown(Unknown::UpgradePlan));
        }
        // The control plane stops at every minor version. Workers may be three behind it.
        Some(Cause::Version(
            if is_pool { minors.div_ceil(3) } else { minors }.max(1),
        ))
    }

    /// What changes in the failure domain and in the templates.
    fn recipe(&self, before: Option<&Target>, after: &Target) -> Vec<Cause> {
        let mut causes = Vec::new();
        let domains = |target: &Target| {
            let of = |key: &str| {
                target
                    .entry
                    .get(key)
                    .unwrap_or(&target.definition[key])
                    .clone()
            };
            [of("failureDomain"), of("failureDomains")]
        };
        let of_live = |live: &Object| {
            ["/spec/template/spec/failureDomain", "/spec/failureDomains"]
                .map(|at| live.at(at).clone())
        };
        let was = after
            .live
            .filter(|_| self.is_behind)
            .map(of_live)
            .or(before.map(domains));
        if after.kind.is_some() && was.is_some_and(|was| was != domains(after)) {
            causes.push(Cause::FailureDomain);
        }
        let mut patches = [before, Some(after)]
            .into_iter()
            .flatten()
            .flat_map(|t| t.class.items("/spec/patches"));
        if let Some(external) = patches.find(|patch| {
            let extension = |key: &str| patch["external"][key].is_string();
            extension("generatePatchesExtension") || extension("generateExtension")
        }) {
            causes.push(Cause::Unknown(Unknown::ExternalPatch(
                external.text("/name").into(),
            )));
        }
        if !self.is_whole {
            causes.push(Cause::Unknown(Unknown::Arguments));
            return causes;
        }
        for (slot, is_running) in slots(after.kind) {
            let compared = self
                .content(after, slot, is_running)
                .and_then(|(kind, new)| {
                    let old = before
                        .filter(|_| !self.is_behind)
                        .map(|t| self.content(t, slot, is_running));
                    let (old_kind, old) = match old {
                        Some(Ok(old)) => old,
                        Some(Err(unknown)) => self.copy(after, slot).ok_or(unknown)?,
                        None => self
                            .copy(after, slot)
                            .ok_or_else(|| Unknown::Unread(kind.clone()))?,
                    };
                    Ok(if old_kind == kind {
                        changed(&kind, &old, &new, is_running)
                    } else {
                        vec![Cause::Template(kind)]
                    })
                });
            causes.extend(compared.unwrap_or_else(|unknown| vec![Cause::Unknown(unknown)]));
        }
        causes
    }

    /// The kind and the spec of what the topology controller makes from the template in `slot`.
    fn content(
        &self,
        target: &Target,
        slot: &str,
        is_running: bool,
    ) -> Result<(String, Value), Unknown> {
        let named = class::template_in(class::worker_body(target.definition).at(slot));
        let unread = || Unknown::Unread(named.text("/kind").to_owned());
        let key = Ref::read(slot, named, target.class.namespace())
            .ok_or_else(unread)?
            .target;
        let reference = ObjectRef::new(
            named.text("/apiVersion"),
            &key.kind,
            &key.namespace,
            &key.name,
        );
        let template = self.templates.get(&reference).ok_or_else(unread)?;
        let spec = target.patched(template).map_err(Unknown::Patch)?;
        Ok(if is_running {
            (
                key.kind.trim_end_matches("Template").to_owned(),
                spec.at("/template/spec").clone(),
            )
        } else {
            (key.kind, spec)
        })
    }

    /// The same, as it is live.
    fn copy(&self, target: &Target, slot: &str) -> Option<(String, Value)> {
        let group = target.live?;
        let is_it =
            |r: &Ref| r.is_required() && r.slot.ends_with(".configRef") == (slot == "/bootstrap");
        let copy = match slot {
            "" => group,
            _ => self
                .family
                .find(&refs::all(group).into_iter().find(is_it)?.target)?,
        };
        let mut written = owners::written_by(copy, |manager| manager == "capi-topology");
        Some((copy.kind().to_owned(), written["spec"].take()))
    }
}
