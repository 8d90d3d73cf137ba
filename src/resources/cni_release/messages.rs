//! All that users are told about a release: errors, warnings and drift entries.

use std::{collections::BTreeSet, fmt};

use manifest::{Id, ObjectRef};
use release::{
    Conflict, Disclosure, Drift, Error, Event, Occupants, Spec,
    plan::{Action, Change, Plan},
};

use super::{fault::Fault, review};
use crate::{
    resources::{
        charts,
        clusters::kubeconfig_secret,
        ownership::{self, Finality},
        report::{Message, bullets, capped, sentence},
    },
    terraform::Diagnostic,
};

/// As in `release kube-system/cilium in tenant kaas/one`. The CLI folds warnings whose summaries are equal.
pub struct Subject {
    pub id: Id,
    pub tenant: Option<Id>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release {}", self.id)?;
        self.tenant
            .iter()
            .try_for_each(|tenant| write!(f, " in tenant {tenant}"))
    }
}

impl Subject {
    /// `verb` reads after "Cannot".
    pub fn fault(&self, verb: &str, fault: Fault) -> Message {
        match fault {
            Fault::Engine(error) => self.error(verb, error),
            Fault::Argument(error) | Fault::AbsentFile(error) => Message::verbatim(error),
            Fault::UnknownConnection => Message::error(
                "The provider's connection is unknown",
                "It depends on something that has not been applied yet. Apply that first.",
            ),
            Fault::NoSuchTenant(tenant) => Message::error(
                "No such tenant",
                format!("The provider's cluster has no Cluster {tenant}."),
            )
            .at("tenant"),
            Fault::NoKubeconfig(tenant) => {
                let secret = kubeconfig_secret(&tenant);
                let detail = format!(
                    "There is no {secret}. Its control plane is not up yet, or is being deleted."
                );
                Message::error(format!("Tenant {tenant} has no kubeconfig"), detail).at("tenant")
            }
            Fault::UnusableKubeconfig(error) => {
                Message::error("Unusable tenant kubeconfig", sentence(&error.to_string()))
                    .at("tenant")
            }
            Fault::WrongCluster { expected, found } => Message::error(
                format!("Cannot {verb} {self} in another cluster"),
                format!("It was installed in the cluster at {expected}, but the connection leads to another one, at {found}."),
            )
            .advice("Nothing was changed. Check the kubeconfig and its context. If the release is meant to move, plan again."),
            Fault::Forbidden(breaches) => Message::error(
                format!("The plan for {self} does what `review.forbid` forbids"),
                bullets(breaches),
            )
            .advice("Nothing was changed. Undo the edit that causes this, or take the rule out of `forbid`. For a destroy or a new name, apply the shorter list first."),
            Fault::NoAddressForNodes { server } => Message::error(
                "Cannot tell where the nodes reach the API server",
                format!("The preset needs that address for `kubeProxyReplacement`. The nodes cannot use {server}, and the cluster publishes no other."),
            )
            .advice("Set `k8sServiceHost` and `k8sServicePort` in `values`.")
            .at("preset"),
            Fault::NothingToImport { server } => Message::error(
                format!("There is no {self}"),
                format!(
                    "{server} has no Helm record of it. `helm list --all-namespaces` shows what there is."
                ),
            ),
        }
    }

    fn error(&self, verb: &str, error: Error) -> Message {
        let invalid =
            |detail| Message::error("The chart renders an invalid object", detail).at("chart");
        match error {
            Error::Cluster(error) => Message::failure(format!("Cannot {verb} {self}"), &error),
            Error::Fetch(error) => charts::fetch_failure(&error).into(),
            Error::ChartChanged => Message::error(
                "The chart changed after the plan",
                "The chart is no longer the one that was planned. Nothing was changed. Plan again.",
            )
            .at("chart"),
            Error::Render(error) => charts::render_failure(&error),
            Error::PostRender(error) => charts::post_render_failure(&error),
            Error::InvalidDocument { template, cause } => {
                let template = template.as_deref().unwrap_or("the chart");
                invalid(format!("A document from {template} cannot be used: {cause}."))
            }
            Error::Nameless { kind } => invalid(format!(
                "A {kind} has only a generateName, which no object but a hook may have."
            )),
            Error::Conflict(conflict) => self.conflict(conflict, Finality::Final),
            Error::Superseded => Message::verbatim(ownership::superseded(&self.to_string())),
            Error::Missing => Message::error(format!("There is no {self} to take over"), "").advice(
                "This state came from an import or a `moved` block, but the configured cluster has no such release. Check `tenant`, \
                 `kubernetes` and the provider block. To install it there after all, remove it from the state first.",
            ),
            Error::Immutable { fields, is_after_hooks } => {
                let done = if is_after_hooks { "Only the first hooks have run." } else { "Nothing was changed." };
                self.immutable(&fields, done)
            }
            Error::Unreviewed(objects) => Message::error(
                format!("Another tool has changed {self} since the plan"),
                format!("The apply would delete these, which the plan may not have shown:\n{}", listed(&objects)),
            )
            .advice("Nothing was changed. Plan again, with a refresh."),
            Error::Unpromised(actions) => Message::error(
                format!("The cluster has changed since {self} was planned"),
                format!("The apply would do this, which `changes` did not have:\n{}", bullets(actions.iter().map(|(verb, object)| format!("{} {object}", review::word(*verb))))),
            )
            .advice("Nothing was changed. Plan again."),
            Error::DropsStoredVersions { crd, versions } => Message::error(
                format!("Cannot upgrade {crd}"),
                format!("The cluster may still store objects as {}, and the new CRD has no such stored version.", versions.join(" and ")),
            )
            .advice(
                "Nothing was changed. Upgrade first to a chart that has both versions, rewrite every object of the kind, and remove the old \
                 version from the CRD's `status.storedVersions`. A CRD from `crds/` can also stay as it is, without `upgrade_crds`.",
            ),
            Error::TooLarge(error) => Message::error(
                "The release is too large",
                format!("{} Nothing was changed. Split the release in two.", sentence(&error.to_string())),
            ),
            Error::DamagedRecord { secret, cause } => Message::error(
                "Damaged Helm record",
                format!(
                    "{secret} should hold a revision of the release, but {cause}. Restore it, or delete it: the release's objects stay, \
                     and the next apply takes them up again."
                ),
            ),
            Error::Overtaken(secret) => Message::error(
                "The release was changed by someone else",
                format!("{secret} was written or removed by another tool, such as Helm, during this apply. Let it finish, then plan again."),
            ),
            Error::Gate(failure) => super::gates::failure(&self.to_string(), failure),
            Error::Panicked(error) => Diagnostic::bug(error).into(),
        }
    }

    fn immutable(&self, fields: &[(ObjectRef, String)], lead: &str) -> Message {
        let fields = bullets(
            fields
                .iter()
                .map(|(object, field)| format!("{object}: {field}")),
        );
        let detail = format!("Kubernetes does not allow these fields to change:\n{fields}");
        Message::error(format!("Cannot update {self} in place"), detail).advice(format!(
            "{lead} Put the values back, or delete the objects so that the next apply creates them anew. `force_update = true` does that for any that holds no data."
        ))
    }

    fn conflict(&self, conflict: Conflict, finality: Finality) -> Message {
        let Conflict::ForeignObjects(objects) = conflict else {
            let import_id = self.tenant.iter().chain([&self.id]).map(Id::to_string);
            let import_id = import_id.collect::<Vec<_>>().join("/");
            return Message::verbatim(ownership::already_exists(
                &format!("a {self}"),
                "kaas_cni_release",
                &import_id,
                finality,
            ));
        };
        let describe = |(object, release): &(ObjectRef, Option<String>)| match release {
            Some(release) => format!("{object}, of release {release}"),
            None => object.to_string(),
        };
        let list = bullets(capped(objects.iter().map(describe).collect(), 25));
        let summary = format!("Objects of {self} already exist");
        let mut message = Message::verbatim(finality.refusal(
            summary,
            "",
            "Set `take_ownership = true` to adopt them.",
        ));
        message.diagnostic.detail =
            format!("These exist already, and are not part of this release:\n{list}");
        message
    }

    pub fn event(&self, event: Event) -> Message {
        match event {
            Event::Conflict(conflict) => self.conflict(conflict, Finality::Foretold),
            Event::Unserved(causes) => {
                let causes: BTreeSet<String> = causes.iter().map(ToString::to_string).collect();
                Message::warning(
                    format!("Some kinds in {self} are not served yet"),
                    bullets(causes),
                )
                .advice("The apply needs their CRDs, from this release's operator or from another.")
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
                format!("The release has these values, and loses them when it is taken over:\n{}", listed(&paths)),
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
            Event::Occupied(containers) => {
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
            Event::RollbackFailed(error) => {
                let error = self.error("roll back", error).advice(MEND);
                let summary = error.diagnostic.summary.clone();
                error.into_warning(summary)
            }
            Event::Gate(notice) => super::gates::notice(&self.to_string(), notice),
            Event::LeftToSuccessor => {
                Message::verbatim(ownership::left_to_successor(&self.to_string()))
            }
            Event::Kept(objects) => {
                let list = listed(&objects);
                Message::warning(
                    format!("Left some objects of {self} in place"),
                    format!(
                        "They have `helm.sh/resource-policy: keep`, or are not marked as this release's:\n{list}"
                    ),
                )
            }
        }
    }

    pub fn not_uninstalled(&self, fault: Fault) -> Message {
        use apiserver::Error::{Busy, Cancelled, LeaseLost};
        if matches!(fault, Fault::Forbidden(_)) {
            return self.fault("uninstall", fault);
        }
        if matches!(fault, Fault::WrongCluster { .. }) {
            return self.fault("uninstall", fault).advice(
                "Nothing was changed. Check the kubeconfig and its context. If the first cluster is gone for good, forget the release with `state rm`.",
            );
        }
        let will_pass = matches!(
            fault.of_cluster(),
            Some(Cancelled { .. } | Busy { .. } | LeaseLost { .. })
        );
        let mut message = self.fault("uninstall", fault);
        if !will_pass {
            message.advice += if message.advice.is_empty() {
                ""
            } else {
                "\n\n"
            };
            message.advice += "If that cannot be mended: `disable_webhooks = true` skips the chart's hooks, and `keep_on_destroy = true` \
                               forgets the release and leaves what there is. Apply either before the destroy, or use `state rm`.";
        }
        message
    }

    pub fn superseded(&self) -> Message {
        let error = self.error("refresh", Error::Superseded);
        let summary = error.diagnostic.summary.clone();
        error.into_warning(summary)
    }

    pub fn not_refreshed(&self, fault: Fault) -> Message {
        (self.fault("refresh", fault)).into_warning(format!("Could not refresh {self}"))
    }

    pub fn planned_without_cluster(&self, fault: Fault) -> Message {
        let is_from_cluster = fault.of_cluster().is_some();
        let mut cause = self.fault("plan", fault);
        // What to do about the cluster's refusal can wait until the apply meets it.
        if is_from_cluster || cause.advice.is_empty() {
            cause.advice.clear();
        } else {
            cause.advice += "\n\n";
        }
        cause.advice += "What needs the cluster is checked at apply.";
        cause.into_warning(format!("Planned {self} without its cluster"))
    }

    pub fn other_cluster(&self) -> Message {
        Message::warning(
            format!("The target of {self} is now another cluster"),
            "The release is installed there. Whatever the earlier cluster has is left alone, and is no longer tracked.",
        )
    }

    pub fn deleted_nothing(&self) -> Message {
        Message::warning(
            format!("Deleted nothing of {self}"),
            "Its target is now another cluster than it was installed in, so it was only removed from the state.",
        )
    }

    pub fn no_way_to_api(&self) -> Message {
        Message::warning(format!("The agents of {self} will not reach the API"), "").advice(
            "`kubeProxyReplacement` is on without `k8sServiceHost`, and the cluster has no kube-proxy to reach the API through. \
             Set `k8sServiceHost` and `k8sServicePort`, or use a `preset`.",
        )
    }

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
            advice.push("Remove what is taken over from whatever made it, such as `inlineManifests` or `extraManifests` in Talos. Otherwise that puts the old objects back.");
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
        Message::warning(format!("Rules in `review.forbid` of {self} can match nothing"), format!("The cluster has no such kind:\n{}", listed(rules)))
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
            .filter(|one| !matches!(one.change, Change::Hook(_)));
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

    pub fn values_not_imported(&self) -> Message {
        Message::warning(format!("The values of {self} are not imported"), "").advice(
            "They may hold secrets, so they stay in the cluster, and a generated configuration has `reuse_values = true` to keep them. \
             To manage them here, copy them from `helm get values` and take that argument out.",
        )
    }
}

fn listed(items: &[impl ToString]) -> String {
    bullets(capped(items.iter().map(ToString::to_string).collect(), 25))
}

pub const MEND: &str = "Mend the cause, or allow more time in `timeouts`, and apply again.";

pub const ROLLED_BACK: &str = "The release has been rolled back. Mend the cause, or allow more time in `timeouts`, and apply again.";

/// An entry of the `drift` attribute. State holds these, so they never change.
pub fn drift_entry(drift: &Drift) -> String {
    match drift {
        Drift::NotDeployed { revision, status } => {
            format!("release: revision {revision} is {status}")
        }
        Drift::OtherRevision { revision, applied } => {
            format!(
                "release: revision {revision} is deployed, but this state applied revision {applied}"
            )
        }
        Drift::Reinstalled => "release: it was installed again by another tool".to_owned(),
        Drift::UnfinishedUpdate => "release: the last update did not finish".to_owned(),
        Drift::OtherCluster => "release: the target is now another cluster".to_owned(),
        Drift::RecordsGone => {
            "release: its namespace is gone, but not all of its objects".to_owned()
        }
        Drift::Object(drift) => drift.to_string(),
    }
}

pub fn unknown_cluster(id: &str) -> Diagnostic {
    Diagnostic::error(
        format!("Cannot tell which cluster release {id} is in"),
        "Its state came from a `moved` block, which brings no connection. Apply the move first, then destroy or rename it.",
    )
}
