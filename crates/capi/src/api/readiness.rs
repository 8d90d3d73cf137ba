//! When a cluster has really come as far as asked.
//!
//! No test on the Cluster alone is enough: `Available` stays true through most rollouts, and for
//! seconds after a change every counter reads "done" for the new generation. So these read the
//! control plane, the pools, their MachineSets and the Machines.

mod on_delete;

use manifest::{Json, Object, Readiness, Reason};
use on_delete::Stalled;
use serde_json::Value;

use super::{
    ApiVersion, Family,
    class::REVISION,
    cluster::{self, PoolKind},
    condition,
    family::has_machines,
    title, version,
};

/// Each goal includes those before it. Only the last needs a CNI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    /// The API server answers, and its kubeconfig is written.
    Answering,
    /// The control plane is as it was asked to be.
    ControlPlane,
    /// So is every pool, and each Machine has a Node.
    Joined,
    /// Every Machine is Ready, and the cluster is available.
    RolledOut,
}

/// With `revision`, the class edit that carries it must have reached the cluster too.
pub fn check(family: &Family, goal: Goal, revision: Option<&str>) -> Readiness {
    let (readiness, postponed) = check_unattended(family, goal, revision);
    readiness.and(Readiness::unless(postponed))
}

/// As [`check`], but what happens only once a person acts is given apart: the upgrade of a pool
/// that is deferred, and the replacement of Machines that roll `OnDelete`.
pub fn check_unattended(
    family: &Family,
    goal: Goal,
    revision: Option<&str>,
) -> (Readiness, Vec<Reason>) {
    let cluster = family.cluster;
    if cluster.is_terminating() {
        let deleted = format!("{} is being deleted", title(cluster));
        return (Readiness::failed(deleted), Vec::new());
    }
    let mut check = Check {
        family,
        goal,
        revision,
        reasons: Vec::new(),
        postponed: Vec::new(),
        stalled: Stalled::of(family),
        is_on_delete: false,
    };
    check.answering();
    if goal >= Goal::ControlPlane {
        check.topology();
        check.control_plane();
    }
    if goal >= Goal::Joined {
        check.pools();
    }
    if goal >= Goal::RolledOut {
        check.require(is_available(cluster), cluster, || "is not available".into());
    }
    if !check.reasons.is_empty() && cluster::is_paused(cluster) {
        check.reasons.insert(
            0,
            format!("{} is paused, so nothing acts on it", title(cluster)),
        );
    }
    let reasons = check.reasons.into_iter().map(Into::into).collect();
    (Readiness::unless(reasons), check.postponed)
}

/// Waits for the rollouts that `rollout.after` has made due. Until one has its new set, nothing but the time shows it.
pub fn due_rollouts(family: &Family, goal: Goal, now: jiff::Timestamp) -> Readiness {
    let is_due = |group: &&Object| {
        let after = cluster::replace_after(group).parse::<jiff::Timestamp>();
        after.is_ok_and(|after| after <= now) && !group.flag("/spec/paused")
    };
    let is_older = |one: &Object, group: &Object| {
        one.text("/metadata/creationTimestamp") < cluster::replace_after(group)
    };
    let is_unbegun =
        |pool: &&Object| (family.below(pool, "MachineSet").iter()).all(|set| is_older(set, pool));
    let plane = family.control_plane().filter(is_due).filter(|plane| {
        goal >= Goal::ControlPlane
            && (family.control_plane_machines().iter()).any(|one| is_older(one, plane))
    });
    let plane = plane.map(|plane| format!("{} has older Machines to replace", title(plane)).into());
    let pools = family
        .members(PoolKind::Deployment.kind())
        .filter(|_| goal >= Goal::Joined);
    let reason =
        |pool: &Object| format!("{} has not begun to replace its Machines", title(pool)).into();
    let pools = pools.filter(is_due).filter(is_unbegun).map(reason);
    Readiness::unless(plane.into_iter().chain(pools).collect())
}

/// Why the topology controller cannot act on the Cluster as it now is. A class edit raises this
/// for a second or two, with the same reason as a real fault: only time tells them apart.
pub fn topology_failure(cluster: &Object) -> Option<&str> {
    let reconciled = condition(cluster, "TopologyReconciled")?;
    let failed = reconciled.status == "False" && reconciled.reason.ends_with("ReconcileFailed");
    (failed && is_current(cluster, reconciled.observed_generation)).then_some(reconciled.message)
}

pub fn is_available(cluster: &Object) -> bool {
    match ApiVersion::of(cluster) {
        ApiVersion::V1Beta1 => cluster.holds("Ready"),
        ApiVersion::V1Beta2 => cluster
            .condition("Available")
            .is_some_and(|c| c.status == "True" && is_current(cluster, c.observed_generation)),
    }
}

/// As [`is_available`], even if the cluster has been edited since its controller said so.
pub fn was_available(cluster: &Object) -> bool {
    cluster.holds(match ApiVersion::of(cluster) {
        ApiVersion::V1Beta1 => "Ready",
        ApiVersion::V1Beta2 => "Available",
    })
}

/// In v1beta1 a Machine's `Ready` says nothing about its Node.
pub fn is_ready(machine: &Object) -> bool {
    machine.holds(match ApiVersion::of(machine) {
        ApiVersion::V1Beta1 => "NodeHealthy",
        ApiVersion::V1Beta2 => "Ready",
    })
}

/// How far an update of this cluster can be awaited without risk of waiting for a CNI that
/// Terraform installs only afterwards. `resumed` says that an earlier attempt began a full rollout,
/// which explains Machines that are not Ready now.
pub fn attainable(family: &Family, resumed: bool) -> Goal {
    let pools = family
        .members(PoolKind::Pool.kind())
        .filter(|pool| pool.count("/spec/replicas") > 0);
    let pools =
        pools.map(|pool| pool.count("/status/readyReplicas") >= pool.count("/spec/replicas"));
    let ready: Vec<bool> = family.machines().map(is_ready).chain(pools).collect();
    match (ready.contains(&true), ready.contains(&false)) {
        (false, false) => Goal::Joined,
        (true, some_are_not) if resumed || !some_are_not => Goal::RolledOut,
        _ => Goal::ControlPlane,
    }
}

pub(super) fn is_current(object: &Object, observed: Option<i64>) -> bool {
    observed.map_or_else(
        || object.is_observed(),
        |observed| observed >= object.generation(),
    )
}

struct Check<'a> {
    family: &'a Family<'a>,
    goal: Goal,
    revision: Option<&'a str>,
    reasons: Vec<String>,
    postponed: Vec<Reason>,
    stalled: Stalled<'a>,
    /// Whether the group that is being checked rolls `OnDelete`.
    is_on_delete: bool,
}

impl Check<'_> {
    fn require(&mut self, holds: bool, object: &Object, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.reasons
                .push(format!("{} {}", title(object), otherwise()));
        }
    }

    /// For what holds only once the group's old Machines have been replaced.
    fn require_rolled(&mut self, holds: bool, object: &Object, otherwise: impl FnOnce() -> String) {
        if !self.is_on_delete {
            self.require(holds, object, otherwise);
        } else if !holds {
            let reason = format!("{} {} (OnDelete)", title(object), otherwise());
            self.postponed.push(reason.into());
        }
    }

    /// Why the pool stays behind the topology's version until a person acts. Cluster API then passes it no other change either.
    fn held_back(&self, kind: PoolKind, pool: &Object) -> Option<String> {
        let cluster = self.family.cluster;
        let (own, wanted) = (
            pool.text("/spec/template/spec/version"),
            cluster.text("/spec/topology/version"),
        );
        let name = (pool.label(kind.label())).filter(|_| !version::same(own, wanted))?;
        if cluster::is_deferred(cluster, kind, name) {
            return Some(format!("{} has its upgrade deferred", title(pool)));
        }
        let ahead = title(self.stalled.ahead_of(kind)?);
        Some(format!(
            "{} upgrades only after {ahead} (OnDelete)",
            title(pool)
        ))
    }

    fn answering(&mut self) {
        let cluster = self.family.cluster;
        let probed = ApiVersion::of(cluster) == ApiVersion::V1Beta1
            || cluster.holds("RemoteConnectionProbe");
        if !cluster::is_initialized(cluster) {
            return self.require(false, cluster, || "has no initialized control plane".into());
        }
        self.require(probed, cluster, || {
            "does not answer Cluster API's probe".into()
        });
        self.require(self.family.has_kubeconfig(), cluster, || {
            format!("has no Secret {}-kubeconfig", cluster.name())
        });
    }

    fn topology(&mut self) {
        let cluster = self.family.cluster;
        if cluster::class_of(cluster).is_none() {
            return;
        }
        let Some(reconciled) = condition(cluster, "TopologyReconciled")
            .filter(|c| is_current(cluster, c.observed_generation))
        else {
            return self.require(false, cluster, || {
                "has changes that the topology controller has not seen".into()
            });
        };
        // It stays false until the workers have been upgraded too.
        let is_held_back = !self.stalled.is_empty()
            || (self.family.pools()).any(|(kind, pool)| self.held_back(kind, pool).is_some());
        // Lifting the pause annotation raises no generation, so the reason can be from before that.
        let is_waking = reconciled.reason.ends_with("Paused") && !cluster::is_paused(cluster);
        let is_enough = (self.goal == Goal::ControlPlane || is_held_back)
            && topology_failure(cluster).is_none()
            && !is_waking;
        let why = || {
            format!(
                "is not reconciled ({}): {}",
                reconciled.reason,
                reconciled.message.lines().next().unwrap_or_default()
            )
        };
        self.require(reconciled.status == "True" || is_enough, cluster, why);
    }

    fn control_plane(&mut self) {
        let cluster = self.family.cluster;
        let Some(plane) = self.family.control_plane() else {
            let needs_one =
                cluster::control_plane(cluster).is_some() || cluster::class_of(cluster).is_some();
            return self.require(!needs_one, cluster, || "has no control plane object".into());
        };
        let version = self.wanted_version(plane, "/spec/version");
        let replicas = cluster
            .integer("/spec/topology/controlPlane/replicas")
            .or(plane.integer("/spec/replicas"));
        self.group(plane, replicas);
        // Kamaji stays ready and available through an upgrade. Only this field tells.
        let running = plane.text("/status/version");
        let may_go_down = cluster.annotation(cluster::ANY_VERSION).is_some();
        let has_arrived = version::has_reached(running, &version)
            && (!may_go_down || version::has_reached(&version, running));
        self.require_rolled(has_arrived, plane, || format!("does not run {version} yet"));
        // Talos counts no updated replicas, and has only this to show for a rollout.
        let is_rolling = plane
            .condition("MachinesSpecUpToDate")
            .is_some_and(|c| c.status == "False");
        self.require_rolled(!is_rolling, plane, || "is replacing its Machines".into());
        if has_machines(plane) {
            self.machines(
                plane,
                &self.family.control_plane_machines(),
                replicas,
                &version,
            );
        }
    }

    fn pools(&mut self) {
        let cluster = self.family.cluster;
        for (kind, wanted) in cluster::pools(cluster) {
            let name = wanted.text("/name");
            let found = self
                .family
                .members(kind.kind())
                .filter(|pool| pool.label(kind.label()) == Some(name))
                .count();
            self.require(found == 1, cluster, || {
                format!("has {found} {}s for pool {name}", kind.kind())
            });
        }
        for (kind, pool) in self.family.pools() {
            let is_wanted = |(k, wanted): &(PoolKind, &Value)| {
                *k == kind && pool.label(kind.label()) == Some(wanted.text("/name"))
            };
            match (
                cluster::pools(cluster).find(is_wanted),
                cluster::class_of(cluster),
            ) {
                (Some((_, wanted)), _) => match self.held_back(kind, pool) {
                    Some(reason) => self.postponed.push(reason.into()),
                    None => self.pool(kind, pool, wanted.integer("/replicas")),
                },
                (None, None) => self.pool(kind, pool, None),
                // Without the label, someone added it beside the topology, and it is theirs to await.
                (None, Some(_)) => self.require(pool.label(kind.label()).is_none(), pool, || {
                    "is not removed yet".into()
                }),
            }
        }
    }

    fn pool(&mut self, kind: PoolKind, pool: &Object, replicas: Option<i64>) {
        let version = self.wanted_version(pool, "/spec/template/spec/version");
        let replicas = replicas.or(pool.integer("/spec/replicas"));
        self.group(pool, replicas);
        let mut machines = self.family.below(pool, "Machine");
        match kind {
            PoolKind::Deployment => {
                machines.clear();
                // The counters are stale for seconds after a change of template. The sets are not.
                let sets = self.family.below(pool, "MachineSet");
                // A set that is newer than this time shows that it has passed.
                let is_newer = |set: &Object| {
                    set.text("/metadata/creationTimestamp") >= cluster::replace_after(pool)
                };
                let has_passed = sets.iter().any(|set| is_newer(set));
                for set in sets {
                    let own = self.family.below(set, "Machine");
                    let is_current = recipe(set) == recipe(pool) && is_newer(set) == has_passed;
                    self.require_rolled(own.is_empty() || is_current, set, || {
                        "still has Machines of the old template".into()
                    });
                    machines.extend(own);
                }
                self.machines(pool, &machines, replicas, &version);
            }
            // Not every infrastructure provider makes Machines for a pool.
            PoolKind::Pool if machines.is_empty() => {
                let nodes = i64::try_from(pool.items("/status/nodeRefs").len()).unwrap_or(i64::MAX);
                self.count(pool, "Nodes", Some(nodes), replicas);
            }
            PoolKind::Pool => self.machines(pool, &machines, replicas, &version),
        }
    }

    /// The topology's version, which the group's `spec` must have taken on; or else the group's own.
    fn wanted_version(&mut self, group: &Object, pointer: &str) -> String {
        let own = group.text(pointer);
        let wanted = self
            .family
            .cluster
            .at("/spec/topology/version")
            .as_str()
            .unwrap_or(own);
        self.require(version::same(own, wanted), group, || {
            format!("has not been asked for {wanted} yet")
        });
        wanted.to_owned()
    }

    /// What control planes and pools have in common, as far as each reports it.
    fn group(&mut self, group: &Object, replicas: Option<i64>) {
        self.is_on_delete = cluster::is_on_delete(group.at("/spec"));
        self.require(!group.is_terminating(), group, || "is being deleted".into());
        if let Some(revision) = self.revision {
            self.require(group.annotation(REVISION) == Some(revision), group, || {
                "has not received the class's edit".into()
            });
        }
        // Kamaji has a generation only on its conditions, and the contract asks for none.
        let conditions = group
            .items("/status/conditions")
            .iter()
            .filter_map(|c| c.integer("/observedGeneration"));
        let observed = group
            .integer("/status/observedGeneration")
            .or(conditions.max());
        let is_observed = observed.map_or(group.group() != super::GROUP, |observed| {
            observed >= group.generation()
        });
        self.require(is_observed, group, || {
            "has changes that its controller has not seen".into()
        });
        self.count(
            group,
            "replicas in its spec",
            group.integer("/spec/replicas"),
            replicas,
        );
        self.count(
            group,
            "replicas",
            Some(group.count("/status/replicas")),
            replicas,
        );
        let updated = group
            .integer("/status/upToDateReplicas")
            .or(group.integer("/status/updatedReplicas"));
        // The Machines of an OnDelete group tell for themselves.
        if group.kind() != PoolKind::Pool.kind() && !self.is_on_delete {
            self.count(group, "up-to-date replicas", updated, replicas);
        }
        if self.goal >= Goal::RolledOut {
            self.count(
                group,
                "ready replicas",
                Some(group.count("/status/readyReplicas")),
                replicas,
            );
        }
    }

    fn count(&mut self, group: &Object, what: &str, found: Option<i64>, wanted: Option<i64>) {
        if let (Some(found), Some(wanted)) = (found, wanted) {
            self.require(found == wanted, group, || {
                format!("has {found} {what} and wants {wanted}")
            });
        }
    }

    fn machines(
        &mut self,
        group: &Object,
        machines: &[&Object],
        replicas: Option<i64>,
        version: &str,
    ) {
        self.count(
            group,
            "Machines",
            i64::try_from(machines.len()).ok(),
            replicas,
        );
        for machine in machines {
            // A pool's Machines have no version of their own.
            let running = machine.at("/spec/version").as_str().unwrap_or(version);
            let is_outdated = !version::same(running, version)
                || condition(machine, "UpToDate").is_some_and(|c| c.status == "False");
            if is_outdated && !machine.is_terminating() {
                self.require_rolled(false, machine, || "is not up to date".into());
            }
            let lack = if machine.is_terminating() {
                "is being deleted"
            } else if is_outdated {
                continue;
            } else if machine.at("/status/nodeRef").is_null() {
                "has no Node"
            } else if self.goal >= Goal::RolledOut && !is_ready(machine) {
                "is not Ready"
            } else {
                continue;
            };
            self.require(false, machine, || lack.into());
        }
    }
}

/// What a MachineDeployment or MachineSet makes its Machines from.
fn recipe(group: &Object) -> [&Value; 6] {
    let spec = group.at("/spec/template/spec");
    [
        "/version",
        "/failureDomain",
        "/infrastructureRef/kind",
        "/infrastructureRef/name",
        "/bootstrap/configRef/name",
        "/bootstrap/dataSecretName",
    ]
    .map(|pointer| spec.at(pointer))
}

#[cfg(test)]
mod tests;
