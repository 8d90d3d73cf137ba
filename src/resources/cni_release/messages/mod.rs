//! All that users are told about a release. Errors are here.

mod events;
mod previews;
mod stopped;

use std::fmt;

use manifest::{Id, ObjectRef};
use release::{Conflict, Error};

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
            Fault::Engine(error @ Error::Cluster(apiserver::Error::Unreachable { .. })) if self.tenant.is_some() => {
                self.error(verb, error).and_advice("If this machine reaches the tenant at another address than its kubeconfig's, set `tenant_host`.")
            }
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
            Fault::WrongManagement(server) => Message::error(
                format!("Cannot {verb} {self} through another management cluster"),
                format!("The provider's cluster, at {server}, does not have the tenant. It is not the cluster that last had it."),
            )
            .advice(CHECK_CONTEXT),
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
            "{lead} Put the values back, or set `force_update = true` to delete such objects and make them anew. It spares any whose data would go with it: \
             a claim, a volume, a CRD, a Namespace, or a StatefulSet that deletes its claims. Delete one of those by hand only if its data may go."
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

    pub fn not_uninstalled(&self, fault: Fault) -> Message {
        use apiserver::Error::{Busy, Cancelled, LeaseLost, TimedOut};
        if matches!(
            fault,
            Fault::Forbidden(_) | Fault::Engine(Error::Unreviewed(_))
        ) {
            return self.fault("uninstall", fault);
        }
        if matches!(
            fault,
            Fault::WrongCluster { .. } | Fault::WrongManagement(_)
        ) {
            return self.fault("uninstall", fault).advice(CHECK_CONTEXT);
        }
        let will_pass = matches!(
            fault.of_cluster(),
            Some(Cancelled { .. } | Busy { .. } | LeaseLost { .. })
        );
        let is_late = matches!(fault.of_cluster(), Some(TimedOut { .. }));
        let mut message = self.fault("uninstall", fault);
        if is_late {
            message = message.advice("Mend the cause, or allow more time in `timeouts`, and destroy again: it goes on from here.");
        }
        if !will_pass {
            message = message.and_advice("If that cannot be mended: `disable_webhooks = true` skips the chart's hooks, and `keep_on_destroy = true` \
                               forgets the release and leaves what there is. Apply either before the destroy, with no other edit and with any failed edit taken back. Or use `state rm`. \
                               If the resource is tainted, run `untaint` before that apply.");
        }
        message
    }

    pub fn drift_stays(&self, entries: &[String]) -> Message {
        Message::warning(format!("There is drift in {self}"), bullets(entries))
            .advice("With `on_drift = \"report\"`, no apply undoes it.")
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
        if is_from_cluster {
            cause.advice.clear();
        }
        cause
            .and_advice("What needs the cluster is checked at apply.")
            .into_warning(format!("Planned {self} without its cluster"))
    }

    pub fn other_cluster(&self) -> Message {
        let tenant = self.tenant.as_ref().map_or("", |_| "`tenant`, ");
        Message::warning(
            format!("The target of {self} is now another cluster"),
            format!(
                "If that is a mistake, check {tenant}the kubeconfig and its context. An apply installs the release in the new cluster, and stops tracking whatever the earlier one has."
            ),
        )
    }

    pub fn will_not_resume(&self) -> Message {
        Message::warning(
            format!("The unfinished {self} is in another cluster"),
            "If that is a mistake, check the kubeconfig and its context. Only a plan for the cluster that has the release resumes it. Any other uninstalls it, and installs it anew.",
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

    pub fn not_taken_over(&self) -> Message {
        Message::warning(format!("The imported {self} is left as it is"), "").advice(
            "Helm does not record where a chart came from. Set `repository`, or set `chart` to a path, and the next apply takes the release over. \
             If the block has `ignore_changes`, take that out for that apply, because it hides both.",
        )
    }

    pub fn values_not_imported(&self) -> Message {
        Message::warning(format!("The values of {self} are not imported"), "").advice(
            "They may hold secrets, so the import does not copy them. They stay with `reuse_values = true`, which `plan -generate-config-out` writes, \
             or with `ignore_changes = [values]`. To manage them here, copy them from `helm get values` into `values`, and use neither.",
        )
    }
}

fn listed(items: &[impl ToString]) -> String {
    bullets(capped(items.iter().map(ToString::to_string).collect(), 25))
}

const CHECK_CONTEXT: &str = "Nothing was changed. Check the kubeconfig and its context. If the first cluster is gone for good, forget the release with `state rm`.";

const MEND: &str = "Mend the cause, or allow more time in `timeouts`, and apply again.";

pub fn planned_elsewhere(subject: &Subject) -> Diagnostic {
    Diagnostic::error(
        format!("The plan of {subject} was made for another cluster"),
        "The connection now leads to the cluster that the release is in. Nothing was changed. Plan again, with a refresh.",
    )
}

pub fn imported_elsewhere(subject: &Subject, found: &str) -> Diagnostic {
    Diagnostic::error(
        format!("Cannot take over {subject} in another cluster"),
        format!(
            "The connection leads to {found}, which is not the cluster that it was imported from. {CHECK_CONTEXT}"
        ),
    )
}

pub fn unknown_cluster(id: &str) -> Diagnostic {
    Diagnostic::error(
        format!("Cannot tell which cluster release {id} is in"),
        "Its state came from a `moved` block, which brings no connection. Apply the move first, without `ignore_changes = all`. Then destroy or rename it.",
    )
}
