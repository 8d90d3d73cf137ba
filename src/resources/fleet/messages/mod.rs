//! All that users are told about a class or a tenant.

mod events;
mod losses;
mod waves;

use std::fmt::Display;

use capi::{
    api::{
        GROUP,
        checks::{Problem, Subject},
        cluster::{ANY_VERSION, PoolKind},
        traps, tree,
    },
    lifecycle::{Drift, Error, Owner, Role, Stall, family},
};
use manifest::{Id, NameError, ObjectRef, Snapshot};

use crate::{
    resources::{
        manifests::Parsed,
        ownership::{self, Finality},
        report::{Message, bullets, capped, sentence},
    },
    terraform::Diagnostic,
};

/// How many clusters a message names.
const NAMED: usize = 20;
/// A large pool has a reason for each Machine.
const REASONS: usize = 8;

pub struct Messages<'a> {
    pub owner: &'a Owner,
    /// Such a tenant has no `manifests` to point at.
    pub is_from_class: bool,
}

impl Messages<'_> {
    /// For a failure to `verb` the root.
    pub fn error(&self, verb: &str, error: &Error) -> Message {
        let owner = self.owner;
        let is = |what: &str, detail: &str| Message::error(format!("{owner} {what}"), detail);
        match error {
            Error::Api(cause) => self.failure(verb, cause),
            Error::Documents(cause) => in_manifests(cause).into(),
            Error::NotFound => Message::error(format!("There is no {owner}"), "")
                .advice("Check the id, which is namespace/name, and the provider's connection."),
            Error::Exists => {
                let resource = match owner.role {
                    Role::Class => "kaas_cluster_class",
                    Role::Tenant => "kaas_tenant_cluster",
                };
                let (subject, id) = (format!("a {owner}"), owner.id.to_string());
                verbatim(ownership::already_exists(
                    &subject,
                    resource,
                    &id,
                    Finality::Final,
                ))
            }
            Error::Begun => noting(
                self.error(verb, &Error::Exists),
                "A state has begun to create it from other arguments. If that is this state, under `create_before_destroy`, \
                 run `untaint` on the resource and apply again.",
            ),
            Error::Elsewhere => is("was made in another management cluster", "").advice(
                "The provider now connects to a cluster that does not have it. Nothing was changed or forgotten. \
                 Point the provider block, or the kubeconfig's current context, back at the right cluster. \
                 If that cluster is gone for good, remove the resource with `state rm`.",
            ),
            Error::Superseded => verbatim(ownership::superseded(&owner.to_string())),
            Error::Deleted => is(
                "has been deleted since the plan",
                "Nothing was changed. Plan again.",
            ),
            Error::ForeignObjects(parts) => self.foreign_objects(parts),
            Error::NotServed(cause, kinds) if !kinds.is_empty() => {
                let kinds = format!("That version has these kinds: {}.", kinds.join(", "));
                noting(self.refusal(cause), &kinds)
            }
            Error::DryRun(cause) if cause.is(422) && !self.is_from_class => noting(
                self.refusal(cause),
                "Correct it in `manifests`. To change a field that is immutable, give the object another name.",
            ),
            Error::NotServed(cause, _) | Error::DryRun(cause) => self.refusal(cause),
            Error::TopologyOff(cause) => noting(
                self.refusal(cause),
                "Classes are switched off in the management cluster. Set CLUSTER_TOPOLOGY=true for kaas_capi_providers or `clusterctl init`, \
                 or ClusterTopology=true in the --feature-gates of its controllers.",
            ),
            Error::Dangling(references) => {
                let lines = bullets(references.iter().map(|(holder, to)| {
                    format!(
                        "{holder}, in {}: {} {}",
                        to.slot, to.target.kind, to.target.name
                    )
                }));
                let detail =
                    format!("These are neither in `manifests` nor in the cluster:\n{lines}");
                is("refers to something that does not exist", &detail)
.advice("Add them to `manifests`, create them first, or correct the references.").at("manifests")
            }
            Error::Transition(all) => self.transition(all),
            Error::Misfit(all) => problems(
                format!("{owner} does not fit its class"),
                all,
                self.is_from_class,
            )
            .into(),
            Error::Protected => {
                let mut error = verbatim(protected(owner));
                error.advice += " If this state has it tainted, run `untaint` first. If it is deposed, run `state rm` and import it.";
                error
            }
            Error::ProtectedFromCreate => {
                let mut error = verbatim(protected(owner));
                error.advice += " If this state has it tainted, run `untaint` first. To manage it from another state, import it.";
                error
            }
            Error::Paused => is(
                "is paused",
                "Cluster API would accept the delete and then do nothing, and `clusterctl move` may be moving it. \
                 Apply `paused = false` first, or unset its spec.paused and its cluster.x-k8s.io/paused annotation.",
            ),
            Error::InUse(clusters) => {
                let lines = bullets(some(clusters, NAMED));
                is("is still in use", &format!("Nothing was deleted. These clusters are made from it:\n{lines}")).advice(
                    "Delete them or move them to another class first. \
                     To rename a class under its tenants, give it `lifecycle { create_before_destroy = true }`.",
                )
            }
            Error::OverLimit(limit, all) => losses::over_limit(owner, *limit, all),
            Error::Unproven(index, clusters) => waves::unproven(owner, *index, clusters),
            Error::Halted(cause, positions) => waves::halted(self.error(verb, cause), positions),
            Error::Stalled(stall) => self.stalled(stall),
            Error::Undeleted(cause, seen) => self.undeleted(cause, seen),
        }
    }

    fn transition(&self, all: &[Problem]) -> Message {
        let summary = format!("{} cannot make this change", self.owner);
        let error = Message::from(problems(summary, all, self.is_from_class)).advice(
                    "Make the configuration agree with the running cluster. To replace the cluster with a new, empty one instead, \
                     run `taint` on it and apply. To delete it, or to start a failed create afresh, run `destroy -refresh=false`.",
                );
        if !self.is_from_class || all.iter().all(|one| one.subject != Subject::Version) {
            return error;
        }
        noting(
            error,
            &format!(
                "If another tool upgrades this cluster, add `kubernetes_version` to `ignore_changes`. \
                     To force the change at your own risk, give the cluster the annotation {ANY_VERSION}. \
                     If the cluster has a class, a lower version then works only while its control plane has not been given the higher one."
            ),
        )
    }

    fn failure(&self, verb: &str, cause: &apiserver::Error) -> Message {
        let error = Message::failure(format!("Could not {verb} {}", self.owner), cause);
        match provider_of(cause) {
            Some(hint) => noting(error, &hint),
            None => error,
        }
    }

    /// The server will not take one of the documents.
    fn refusal(&self, cause: &apiserver::Error) -> Message {
        let error = self.failure("write", cause);
        if self.is_from_class {
            error
        } else {
            error.at("manifests")
        }
    }

    fn undeleted(&self, cause: &apiserver::Error, seen: &Snapshot) -> Message {
        let owner = self.owner;
        let findings = family(seen, &owner.id).map(|family| {
                    let mut causes = traps::in_deletion(&family);
                    causes.push("Do not remove finalizers: the machines would run on, with nothing left to delete them.".to_owned());
                    (tree::blockers(&family), causes)
                });
        noting(
            self.diagnosis("delete", cause, findings.unwrap_or_default()),
            "To stop waiting, remove it with `state rm`. Cluster API goes on deleting it, and its Secrets and templates stay.",
        )
    }

    fn foreign_objects(&self, parts: &[(ObjectRef, Option<String>)]) -> Message {
        let owner = self.owner;
        let lines = bullets(parts.iter().map(|(part, other)| match other {
            Some(other) => format!("{part}, which is part of {other}"),
            None => part.to_string(),
        }));
        Message::error(format!("Parts of {owner} exist already"), lines)
                    .advice(
                        "Give them other names, leave them out, or set `take_ownership = true`. \
                     Classes and tenants can share a Secret or a ConfigMap that they give the same content.",
                    )
                    .at("manifests")
    }

    fn stalled(&self, stall: &Stall) -> Message {
        let verb = match self.owner.role {
            Role::Class => "roll out",
            Role::Tenant if stall.is_new => "create",
            Role::Tenant => "update",
        };
        let mut cause = stall.cause.clone();
        if let apiserver::Error::TimedOut { pending } | apiserver::Error::Cancelled { pending } =
            &mut cause
        {
            *pending = capped(std::mem::take(pending), REASONS);
        }
        let findings = family(&stall.seen, &stall.cluster).map(|family| {
            (
                tree::unhealthy(&family),
                traps::in_cluster(&family, &stall.nodes),
            )
        });
        let mut error = self.diagnosis(verb, &cause, findings.unwrap_or_default());
        if self.owner.role == Role::Class && !matches!(cause, apiserver::Error::Cancelled { .. }) {
            let Id { namespace, name } = &stall.cluster;
            error = error.and_advice(&format!(
                "Terraform writes a tenant only after its class. So if the cure is an edit of this tenant, make it with kubectl too. \
                 To go on without the cluster, pause it:\n  kubectl patch cluster -n {namespace} {name} --type merge -p '{{\"spec\":{{\"paused\":true}}}}'"
            ));
        }
        if stall.later.is_empty() {
            return error;
        }
        let (id, later) = (&stall.cluster, some(&stall.later, NAMED).join(", "));
        noting(
            error,
            &format!("These were still to be awaited after {id}: {later}."),
        )
    }

    /// A failure with a cluster's tree and the likely causes, which come before what to do next.
    fn diagnosis(
        &self,
        verb: &str,
        cause: &apiserver::Error,
        (tree, causes): (String, Vec<String>),
    ) -> Message {
        let tree: Vec<_> = tree.lines().map(|line| format!("  {line}")).collect();
        let mut error = self.failure(verb, cause);
        let findings = [tree.join("\n")].into_iter().chain(causes);
        for finding in findings.filter(|finding| !finding.is_empty()) {
            error.diagnostic.detail += "\n\n";
            error.diagnostic.detail += &finding;
        }
        error
    }
}

/// An entry of the `drift` attribute. States store these.
pub fn drift(owner: &Owner, drift: &Drift) -> String {
    match drift {
        Drift::Object(drift) => drift.to_string(),
        Drift::Terminating => format!("{owner}: being deleted"),
        Drift::Unapplied => format!("{owner}: no apply of this configuration has finished"),
        Drift::Protection => format!("{owner}: deletion protection"),
        Drift::Held(cluster) => format!("{cluster}: held back from an edit of its class"),
        Drift::Overdue(name) => format!("{owner}: {name} is no longer used"),
        Drift::Unused(part) => format!("{part}: no longer used"),
    }
}

/// One error for all of `problems`, at the argument behind the first.
pub fn problems(summary: String, problems: &[Problem], is_from_class: bool) -> Diagnostic {
    let detail = match problems {
        [only] => sentence(&only.text),
        _ => bullets(problems.iter().map(|problem| &problem.text)),
    };
    let error = Diagnostic::error(summary, detail);
    let first = problems.first().filter(|_| is_from_class);
    match first.map(|problem| &problem.subject) {
        Some(Subject::Class) => error.at("class"),
        Some(Subject::Version) => error.at("kubernetes_version"),
        Some(Subject::ControlPlaneReplicas) => error.at("control_plane_replicas"),
        Some(Subject::Pool(PoolKind::Deployment, name)) => error.at("workers").key(name),
        Some(Subject::Pool(PoolKind::Pool, name)) => error.at("machine_pools").key(name),
        Some(Subject::ServiceDomain) => error.at("service_domain"),
        Some(Subject::Variables) => error.at("variables"),
        Some(Subject::PoolVariables) => error.at("worker_variables"),
        Some(Subject::PodCidrs) => error.at("pod_cidrs"),
        Some(Subject::ServiceCidrs) => error.at("service_cidrs"),
        Some(Subject::Documents) | None => error.at("manifests"),
    }
}

pub fn in_manifests(cause: &impl ToString) -> Diagnostic {
    Diagnostic::error("Invalid manifests", sentence(&cause.to_string())).at("manifests")
}

/// What looks like a mistake in `manifests` or `substitutions`, and stops nothing.
pub fn remarks(parsed: &Parsed) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if parsed.has_skipped {
        let detail = "`manifests` also holds a Cluster, as published class files do for a sample. It is not created. \
                      Use kaas_tenant_cluster to make a cluster from this class.";
        let summary = "Skipped the Cluster in a class's manifests";
        found.push(Diagnostic::warning(summary, detail).at("manifests"));
    }
    if !parsed.unused.is_empty() {
        let names = some(&parsed.unused, NAMED).join(", ");
        let detail =
            format!("Nothing in `manifests` uses {names}. Check the spelling, or leave it out.");
        found.push(Diagnostic::warning("Unused substitutions", detail).at("substitutions"));
    }
    if !parsed.unfilled.is_empty() {
        let detail = format!(
            "`manifests` has a default for {}, in the form ${{VAR:=default}}. Without `substitutions`, that text is applied as it is. \
             To take the defaults, set `substitutions = {{}}`. A shell's own variables are then written `$${{VAR}}`.",
            some(&parsed.unfilled, NAMED).join(", ")
        );
        found.push(Diagnostic::warning("Variables are not filled in", detail).at("substitutions"));
    }
    found
}

pub fn grammar_changes(owner: &Owner) -> Diagnostic {
    let detail = "With `substitutions`, `$$` now gives `$`, and `${V=d}` gives `d` for an empty value, as in clusterctl. That was not so when this was last applied. \
                  So the next update changes the documents that have either, and rotates the templates among them. \
                  To keep them as they are, write `$$$$` for each `$$` that no `{` follows, and `${V-d}` for `${V=d}`.";
    Diagnostic::warning(
        format!("`$$` or `${{V=d}}` changes the manifests of {owner}"),
        detail,
    )
    .at("manifests")
}

pub fn uncountable(owner: &Owner) -> Diagnostic {
    let detail = "Its description depends on values that are unknown until the apply, so its machines cannot be counted. \
                  Apply what those come from first, with `-target`, or remove the limit for this edit.";
    let summary = format!("This edit of {owner} does not fit `max_replaced_machines`");
    Diagnostic::error(summary, detail).at("max_replaced_machines")
}

pub fn invalid_id(cause: &NameError) -> Diagnostic {
    Diagnostic::error("Invalid import id", sentence(&cause.to_string()))
}

pub fn unknown_connection(owner: &Owner) -> Diagnostic {
    let detail = "The provider's connection depends on values that are not known yet.";
    Diagnostic::error(format!("Cannot reach {owner}"), detail)
}

pub fn postponed(owner: &Owner, cause: &apiserver::Error) -> Diagnostic {
    let summary = format!("The checks of {owner} are left to apply");
    Diagnostic::warning(summary, sentence(&cause.to_string()))
}

pub fn protected(owner: &Owner) -> Diagnostic {
    let detail = "It cannot be destroyed, renamed or replaced. To do that, first apply `deletion_protection = false` by itself.";
    Diagnostic::error(format!("{owner} has deletion protection"), detail).at("deletion_protection")
}

pub fn will_be_created_again(owner: &Owner) -> Diagnostic {
    let detail = "It is gone or being deleted, while parts of it are left. The plan shows an update, which waits until it is gone and \
                  then makes a new, empty cluster. To finish the deletion instead, destroy it.";
    Diagnostic::warning(format!("{owner} will be created again"), detail)
}

/// What brings a kind that the server does not know.
fn provider_of(cause: &apiserver::Error) -> Option<String> {
    let apiserver::Error::NotServed { api_version, .. } = cause else {
        return None;
    };
    let (group, _) = api_version
        .split_once('/')
        .filter(|_| cause.is_unknown_kind())?;
    Some(match group.strip_suffix(GROUP)?.trim_end_matches('.') {
        flag @ ("infrastructure" | "bootstrap" | "controlplane" | "ipam") => {
            let flag = flag.replace("controlplane", "control-plane");
            format!(
                "A Cluster API {flag} provider brings it: install that in the management cluster with kaas_capi_providers or `clusterctl init --{flag} <name>`."
            )
        }
        _ => {
            "Cluster API brings it: install that in the management cluster with kaas_capi_providers or `clusterctl init`, \
              or check that the provider block connects to the management cluster."
                .to_owned()
        }
    })
}

/// Adds a paragraph to the advice.
fn noting(message: Message, paragraph: &str) -> Message {
    let advice = format!("{}\n\n{paragraph}", message.advice);
    message.advice(advice.trim_start())
}

/// For a diagnostic that is all in our own words.
fn verbatim(mut diagnostic: Diagnostic) -> Message {
    let advice = std::mem::take(&mut diagnostic.detail);
    Message::from(diagnostic).advice(advice)
}

fn some(items: impl IntoIterator<Item = impl Display>, most: usize) -> Vec<String> {
    capped(
        items.into_iter().map(|item| item.to_string()).collect(),
        most,
    )
}
