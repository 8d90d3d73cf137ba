//! What an edit does to the control plane and the pools that a tenant's manifests hold.

use manifest::{Json, Object, Snapshot};
use serde_json::Value;

use super::{Cause, Change, Loss, Timing, changed, most};
use crate::api::{
    GROUP,
    bundle::Bundle,
    cluster::{self, PAUSED, PoolKind, is_on_delete},
    family::has_machines,
    owners,
    refs::{self, Ref},
    version,
};

/// `cluster` is the root as it will be. `specs` gives the spec of a wanted part that is live, before and after.
pub fn of_documents(
    wanted: &Bundle,
    cluster: &Object,
    (live, retired): (&Snapshot, &[Object]),
    specs: impl Fn(&Object) -> Option<[Value; 2]>,
) -> Vec<Loss> {
    let plane = cluster::control_plane(&wanted.root).map(|plane| plane.target);
    let is_pool = |part: &Object| PoolKind::ALL.iter().any(|kind| part.is(GROUP, kind.kind()));
    let is_paused = |cluster: Option<&Object>, group: &Object| {
        cluster.is_some_and(|cluster| cluster.flag("/spec/paused"))
            || group.flag("/spec/paused")
            || group.annotation(PAUSED).is_some()
    };
    let in_place = |part: &Object| {
        specs(part).map_or_else(Vec::new, |[old, new]| {
            changed(part.kind(), &old, &new, true)
        })
    };
    let moved = |from: &Ref, to: &Ref| {
        let old = live.objects().find(|part| part.key() == from.target);
        let fields = old
            .zip(wanted.get(&to.target))
            .filter(|(old, new)| old.kind() == new.kind());
        fields
            .map(|(old, new)| changed(new.kind(), &written(old), new.at("/spec"), false))
            .filter(|causes| !causes.is_empty())
            .unwrap_or_else(|| vec![Cause::Template(to.target.kind.clone())])
    };
    let mut losses = Vec::new();
    for new in wanted.others.iter().chain(retired) {
        let is_plane = plane == Some(new.key()) && has_machines(new);
        let old = live
            .get(&new.reference())
            .filter(|old| !old.is_terminating());
        let Some(old) = old.filter(|_| is_plane || is_pool(new)) else {
            continue;
        };
        let mut causes = settings(old, new);
        if is_plane {
            causes.extend(in_place(new));
            causes.dedup();
        }
        let before = refs::all(old);
        for to in refs::all(new).iter().filter(|to| to.is_required()) {
            causes.extend(match before.iter().find(|from| from.slot == to.slot) {
                Some(from) if from.target == to.target => wanted
                    .get(&to.target)
                    .filter(|_| !to.target.kind.ends_with("Template"))
                    .map_or_else(Vec::new, in_place),
                Some(from) => moved(from, to),
                None => vec![Cause::Template(to.target.kind.clone())],
            });
        }
        let mut timing = if is_on_delete(new.at("/spec")) {
            Timing::OnDelete
        } else {
            Timing::Now
        };
        if wanted.get(&new.key()).is_none() {
            (causes, timing) = (vec![Cause::Removed], Timing::Now);
        }
        let change = Change {
            pool: (!is_plane).then(|| new.name().to_owned()),
            live: Some(old),
            assumed: None,
            most: most(new.at("/spec/replicas"), new.at("/metadata")),
            causes,
            timing: if is_paused(Some(cluster), new) {
                Timing::OnceUnpaused
            } else {
                timing
            },
            was_paused: is_paused(live.get(&cluster.reference()), old),
        };
        losses.extend(change.losses(cluster));
    }
    losses
}

/// A template's spec without the server's defaults.
fn written(template: &Object) -> Value {
    owners::written_by(template, |_| true)["spec"].take()
}

/// The causes that stand in the group itself.
fn settings(old: &Object, new: &Object) -> Vec<Cause> {
    let differs = |pointer: &&str| !version::same(old.text(pointer), new.text(pointer));
    let mut causes = Vec::new();
    if ["/spec/version", "/spec/template/spec/version"]
        .iter()
        .any(differs)
    {
        causes.push(Cause::Version(1));
    }
    if differs(&"/spec/template/spec/failureDomain")
        || old.items("/spec/failureDomains") != new.items("/spec/failureDomains")
    {
        causes.push(Cause::FailureDomain);
    }
    if !["", cluster::replace_after(old)].contains(&cluster::replace_after(new)) {
        causes.push(Cause::ReplaceAfter);
    }
    let bootstrap = "/spec/template/spec/bootstrap";
    if new.at(bootstrap)["configRef"].is_null() && old.at(bootstrap) != new.at(bootstrap) {
        causes.push(Cause::Template("Secret".into()));
    }
    causes
}
