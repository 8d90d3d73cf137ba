//! The warnings for what the engine reports while it goes on.

use std::collections::BTreeSet;

use manifest::ObjectRef;
use release::{Event, Occupants};

use super::{MEND, Subject, listed};
use crate::resources::{
    charts,
    cni_release::gates,
    ownership::{self, Finality},
    report::{Message, bullets, capped, sentence},
};

impl Subject {
    pub fn event(&self, event: Event) -> Message {
        match event {
            Event::Conflict(conflict) => self.conflict(conflict, Finality::Foretold),
            Event::Unserved(causes) => {
                let causes: BTreeSet<String> = causes.iter().map(ToString::to_string).collect();
                Message::warning(
                    format!("Some kinds in {self} are not served yet"),
                    bullets(causes),
                )
                .advice("The apply needs their CRDs, from this release's operator or from another. A built-in kind needs a newer Kubernetes.")
            }
            Event::AbsentNamespaces(names) => Message::warning(
                format!("Some namespaces of {self} do not exist"),
                format!("The release has objects in these, and does not make them:\n{}", listed(&names)),
            )
            .advice("The apply will fail there, unless another resource makes them first."),
            Event::IdleIgnores(entries) => {
                let entries = entries.into_iter().map(|(kind, name)| [kind, name.unwrap_or_default()].join(" "));
                Message::warning(format!("Entries in `ignore_fields` of {self} match no object"), bullets(entries))
                    .advice("Write the kind and the name as the chart does.")
            }
            Event::StaleCrds(crds) => Message::warning(
                format!("Stale CRDs in {self}"),
                format!("These differ from the chart's `crds/` folder, so the cluster may drop or refuse the chart's new fields:\n{}", listed(&crds)),
            )
            .advice("As in Helm, they stay as they are. Set `upgrade_crds = true` to upgrade any that no other release holds."),
            Event::Doubted(refusals) => Message {
                is_quoting: true,
                ..Message::warning(
                    format!("The server may refuse objects of {self}"),
                    capped(refusals.iter().map(|refusal| sentence(&refusal.to_string())).collect(), 10).join("\n"),
                )
                .advice("The apply will fail there, unless something changes their CRD or admission first.")
            },
            Event::DropsValues(paths) => Message::warning(
                format!("The configuration lacks values of {self}"),
                format!("The release has these values, and loses them in this apply:\n{}", listed(&paths)),
            )
            .advice("To keep them, copy them from `helm get values`, or set `reuse_values = true`."),
            Event::CleanedUp(objects) => Message::warning(
                format!("Cleaned up after the failed upgrade of {self}"),
                format!("`cleanup_on_fail` has deleted what the upgrade had made:\n{}", listed(&objects)),
            ),
            Event::CleanupFailed(error) => self.error("clean up", error).into_warning(format!("Could not clean up {self}")),
            Event::OddChart(warning) => charts::fetch_warning(&warning),
            Event::Immutable(fields) => self
                .immutable(
                    &fields,
                    "Unless a hook or a replacement deletes these objects first, the apply will refuse.",
                )
                .into_warning(format!("The update of {self} changes immutable fields")),
            Event::Occupied(containers) => self.occupied(&containers),
            Event::Adopted => Message::warning(
                format!("Adopted the existing {self}"),
                "It was installed by this provider with the same chart and values, so it is now managed from this state and from no other.",
            ),
            Event::Recovered => Message::warning(
                format!("Adopted the existing {self}"),
                "Its install was killed just before it ended, so it is now managed from this state and from no other.",
            ),
            Event::Resuming { revision, status } => Message::warning(
                format!("Resuming the unfinished {self}"),
                format!(
                    "Revision {revision} was left as {status}. This apply goes on from there, and uninstalls nothing."
                ),
            ),
            Event::NotAllRunning(warnings) => Message::warning(
                format!("Not all of {self} is running"),
                bullets(capped(warnings, 20)),
            ),
            Event::RolledBack { to, revision } => Message::warning(
                format!("Rolled {self} back"),
                format!("Rollback to {to}, as revision {revision}."),
            ),
            Event::AtStake(objects) => self.at_stake(&objects),
            Event::Spared(objects) => self.spared(&objects),
            Event::Unreadable(causes) => self.unreadable(&causes),
            Event::Unpruned(objects) => self.unpruned(&objects),
            Event::Strays(objects) => self.strays(&objects),
            Event::RollbackFailed(error) => {
                let error = self.error("roll back", error).advice(MEND);
                let summary = error.diagnostic.summary.clone();
                error.into_warning(summary)
            }
            Event::Gate(notice) => gates::notice(&self.to_string(), notice),
            Event::LeftToSuccessor => {
                Message::verbatim(ownership::left_to_successor(&self.to_string()))
            }
            Event::Kept(objects) => {
                let list = listed(&objects);
                Message::warning(
                    format!("Left some objects of {self} in place"),
                    format!(
                        "They have the annotation `helm.sh/resource-policy`, or are not marked as this release's:\n{list}"
                    ),
                )
            }
        }
    }

    fn at_stake(&self, objects: &[ObjectRef]) -> Message {
        Message::warning(
            format!("A rollback of {self} would delete objects"),
            format!("An earlier attempt at this upgrade has made these. If this one fails, its rollback deletes:\n{}", listed(objects)),
        )
        .advice("To keep one in any case, give it the annotation `helm.sh/resource-policy: keep`.")
    }

    fn spared(&self, objects: &[ObjectRef]) -> Message {
        Message::warning(
            format!("Keeping objects through the rollback of {self}"),
            format!(
                "They were there before this attempt, and may hold data or be someone else's:\n{}",
                listed(objects)
            ),
        )
        .advice("The release no longer tracks them. An upgrade that has them takes them up again.")
    }

    fn unreadable(&self, causes: &[apiserver::Error]) -> Message {
        let causes: BTreeSet<String> = causes.iter().map(ToString::to_string).collect();
        Message::warning(format!("Some objects of {self} cannot be read"), bullets(causes)).advice(
            "Their drift is not known. An apply can go ahead and mend the cause. A destroy needs it mended, or `keep_on_destroy = true`.",
        )
    }

    fn unpruned(&self, objects: &[ObjectRef]) -> Message {
        Message::warning(
            format!("Keeping objects that {self} no longer has"),
            format!(
                "Their kind is down, so these could not be deleted:\n{}",
                listed(objects)
            ),
        )
        .advice("The release no longer tracks them. Delete them with kubectl once it answers.")
    }

    fn strays(&self, objects: &[ObjectRef]) -> Message {
        Message::warning(
            format!("Keeping objects of an earlier install of {self}"),
            format!(
                "Its records are gone, and no later revision has these:\n{}",
                listed(objects)
            ),
        )
        .advice("The release does not track them. Delete them with kubectl, if nothing needs them.")
    }

    fn occupied(&self, containers: &[(ObjectRef, Occupants)]) -> Message {
        let describe = |(container, occupants): &(ObjectRef, Occupants)| match occupants {
            Occupants::Unknown => {
                format!("{container}, whose objects could not all be listed")
            }
            Occupants::Foreign(objects) => {
                let names = capped(objects.iter().map(ToString::to_string).collect(), 3);
                format!("{container}, for {}", names.join(", "))
            }
        };
        let list = bullets(capped(containers.iter().map(describe).collect(), 25));
        Message::warning(format!("Keeping CRDs or Namespaces of {self}"), format!("Objects that are not being deleted would go with them:\n{list}"))
                    .advice("The release no longer tracks what it keeps. To delete such objects too, set `delete_foreign_objects = true` beforehand, or use kubectl afterwards.")
    }
}
