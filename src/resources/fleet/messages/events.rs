//! The warnings about a class or a tenant.

use std::collections::{BTreeMap, BTreeSet};

use capi::{
    api::sizes::Size,
    lifecycle::{Error, Event, Owner},
};

use super::{Messages, NAMED, REASONS, losses, noting, some, verbatim, waves};
use crate::{
    resources::{
        ownership,
        report::{Message, bullets},
    },
    terraform::Severity,
};

impl Messages<'_> {
    pub fn event(&self, event: &Event) -> Message {
        let owner = self.owner;
        let (summary, detail) = match event {
            Event::Foreseen(error) => {
                let note = "Unless that changes first, the apply will stop here without writing anything.";
                return as_warning(noting(self.error("write", error), note));
            }
            Event::Superseded => return as_warning(self.error("read", &Error::Superseded)),
            Event::LeftToSuccessor => return verbatim(ownership::left_to_successor(&owner.to_string())),
            Event::WillResume => {
                let unless = "That holds while its name and namespace stay the same and are known at plan. Otherwise it is really replaced.";
                return noting(verbatim(ownership::will_resume(&owner.to_string())), unless);
            }
            Event::Traps(traps) => {
                return Message::warning(format!("{owner} has a known trap"), traps.join("\n\n")).at("manifests");
            }
            Event::Adopted => (
                format!("Adopted {owner}"),
                "This provider had already written it with the same content, so this state manages it from now on.".to_owned(),
            ),
            Event::Recovered => (
                format!("Resuming the create of {owner}"),
                "It ended without giving up its Lease, as after a kill. So no state is taken to have it.".to_owned(),
            ),
            Event::LeftInUse(crds) => (
                format!("Left CRDs of {owner} in place"),
                format!("Objects of their kinds may still exist, and would be deleted with them:\n{}", bullets(crds)),
            ),
            Event::Kept(kept) => return still_in_use(owner, kept),
            Event::Losses(all) => return losses::warning(owner, all),
            Event::Waves(all, freed) => return waves::listing(owner, all, freed),
            Event::EmptyWaves(indices) => return waves::empty(owner, indices),
            Event::Untested(untested) => return waves::untested(owner, untested),
            Event::SizesStay(sizes) => return sizes_stay(owner, sizes),
            Event::Vanished => (
                format!("{owner} is gone"),
                "It was deleted outside Terraform, or moved. If `clusterctl move` took it, point the provider at the new management \
                 cluster before you apply: an apply here would make a second cluster of this name.".to_owned(),
            ),
            Event::StillHeld(clusters) => (
                format!("{owner} still holds some clusters"),
                format!(
                    "Cluster API refuses any update of these, as it does while their variables do not fit the class:\n{}\n\n\
                     Mend them, and the next apply of the class releases them.",
                    bullets(some(clusters, NAMED)),
                ),
            ),
            Event::Held(class) => (
                format!("{owner} is held by the rollout of ClusterClass {class}"),
                "It was written, and takes this edit when its wave is released, so nothing was awaited. \
                 Apply the class again to go on with the rollout, or revert the class's edit.".to_owned(),
            ),
            Event::TakesOver(fields) => (
                format!("Taking over {owner} changes it"),
                format!("These fields differ, and what the configuration leaves out is removed:\n{}", bullets(fields)),
            ),
            Event::LeftAlone(arguments) => (
                format!("{owner} keeps settings that the configuration leaves out"),
                format!(
                    "These stay with the tool that wrote them, even where the plan shows their removal:\n{}\n\n\
                     To manage one, set it. To remove one, set it, apply, and then leave it out.",
                    bullets(some(arguments, NAMED)),
                ),
            ),
            Event::NotExported => (
                format!("The import of {owner} gives no `manifests`"),
                "The class has a Secret among its parts, whose values would show in the plan and in a generated configuration. \
                 Set `manifests` to the documents that it was made from.".to_owned(),
            ),
            Event::NotAwaited(clusters, is_after_waves) => (
                format!("The rollout of {owner} is not awaited in some clusters"),
                format!(
                    "The edit reaches them too, {}as soon as they can take it:\n{}",
                    if *is_after_waves { "outside the waves, " } else { "" },
                    waves::skips(clusters),
                ),
            ),
            Event::OnlyControlPlaneAwaited => (
                format!("Only the control plane of {owner} is awaited"),
                "Some of its Machines were not Ready beforehand. They may be waiting for a CNI that Terraform installs only after \
                 this update, so the rollout of its workers goes on unwatched.".to_owned(),
            ),
            Event::Postponed(cluster, reasons) => (
                format!("Part of the rollout of Cluster {cluster} is left to you"),
                format!(
                    "This was not awaited:\n{}\n\nA pool that waits for its upgrade takes no other change, not even of its size. A deferred one waits until its `hold_upgrade` or its annotation is removed. \
                     With OnDelete, a Machine is replaced when you delete it.",
                    bullets(some(reasons, REASONS)),
                ),
            ),
            Event::Paused => (
                format!("{owner} is paused"),
                "It was written, but nothing acts on it until the pause ends, so nothing was awaited.".to_owned(),
            ),
        };
        Message::warning(summary, detail)
    }
}

fn still_in_use(owner: &Owner, kept: &BTreeMap<String, BTreeSet<String>>) -> Message {
    let line = |(what, users)| format!("{what}: {}", some(users, NAMED).join(", "));
    let detail = format!(
        "These are no longer in `manifests`:\n{}\n\nA later apply removes each once no cluster uses it.",
        bullets(kept.iter().map(line))
    );
    Message::warning(format!("{owner} keeps what is still in use"), detail)
}

fn sizes_stay(owner: &Owner, sizes: &[Size]) -> Message {
    let lines = bullets(sizes.iter().map(|Size { pool, replicas }| match pool {
        Some((_, name)) => format!("pool {name}: {replicas}"),
        None => format!("the control plane: {replicas}"),
    }));
    let detail = format!(
        "Cluster API would shrink these groups to one machine if their sizes were removed:\n{lines}\n\n\
         Until a later update can leave each size to its group, scale it in the Cluster's topology. \
         That update needs `patch` on the group, which must have taken its size by then."
    );
    Message::warning(format!("{owner} keeps sizes in its topology"), detail)
}

fn as_warning(mut error: Message) -> Message {
    error.diagnostic.severity = Severity::Warning;
    error
}
