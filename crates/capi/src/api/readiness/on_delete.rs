//! What waits for a person, because its Machines or those before it in an upgrade roll `OnDelete`.

use manifest::{Json, Object};

use crate::api::{
    Family,
    cluster::{CONCURRENCY, PoolKind, is_on_delete},
    version,
};

/// The groups that Cluster API counts as upgrading until someone deletes their old Machines.
pub struct Stalled<'a> {
    plane: Option<&'a Object>,
    pools: Vec<&'a Object>,
    concurrency: usize,
}

impl<'a> Stalled<'a> {
    pub fn of(family: &Family<'a>) -> Self {
        let is_behind = |machines: Vec<&Object>, wanted: &str| {
            let mut running = machines
                .iter()
                .filter(|one| !one.is_terminating())
                .filter_map(|one| one.at("/spec/version").as_str());
            running.any(|running| !version::same(running, wanted))
        };
        let plane = family.control_plane().filter(|plane| {
            is_on_delete(plane.at("/spec"))
                && is_behind(family.control_plane_machines(), plane.text("/spec/version"))
        });
        let pools = family.members(PoolKind::Deployment.kind()).filter(|pool| {
            let sets = family.below(pool, "MachineSet").into_iter();
            let machines = sets.flat_map(|set| family.below(set, "Machine"));
            is_on_delete(pool.at("/spec"))
                && is_behind(machines.collect(), pool.text("/spec/template/spec/version"))
        });
        let concurrency =
            (family.cluster.annotation(CONCURRENCY)).and_then(|text| text.parse().ok());
        Self {
            plane,
            pools: pools.collect(),
            concurrency: concurrency.unwrap_or(1),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plane.is_none() && self.pools.is_empty()
    }

    /// The group that keeps a pool of this kind from starting its upgrade.
    pub fn ahead_of(&self, kind: PoolKind) -> Option<&'a Object> {
        let is_full = kind == PoolKind::Deployment && self.pools.len() >= self.concurrency;
        (self.plane).or(self.pools.first().copied().filter(|_| is_full))
    }
}
