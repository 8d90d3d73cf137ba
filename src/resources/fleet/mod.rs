//! What `kaas_cluster_class` and `kaas_tenant_cluster` share: one call of the engine, in Terraform's terms.

pub(super) mod messages;
pub(super) mod state;

use std::{sync::atomic::Ordering, time::Duration};

use apiserver::Query;
use capi::{
    api::{ApiVersion, cluster, forecast::Limit},
    lifecycle::{self, Error, Event, Owner, Prior, Refreshed, Role, Spec, Stall, Written},
};
use manifest::Object;
use tokio_util::sync::CancellationToken;

use self::{messages::Messages, state::Status};
use super::{
    arguments::{Adoption, Operation, Timing},
    clusters::{Clusters, Tenant, Unusable},
    report::Reporter,
    substitution,
};
use crate::terraform::{Attributes, Context, Diagnostic, Dynamic, Outcome, Plan, Successor};

/// Real machines are replaced one at a time, and each takes minutes.
const TIMEOUT: Duration = Duration::from_hours(1);

/// Each cluster of a wave has a timeout of its own.
pub const WAVES_TIMEOUT: Duration = Duration::from_hours(24);

/// One of the two resources.
#[derive(Clone, Copy)]
pub struct Kind {
    pub role: Role,
    /// Gives `None` while the documents are unknown, and after an import that has none.
    pub spec: fn(&Attributes, &Owner, ApiVersion) -> Result<Option<Spec>, Diagnostic>,
}

pub struct Call<'a> {
    pub engine: lifecycle::Context<'a>,
    kind: Kind,
    arguments: &'a Attributes,
    reporter: Reporter<'a>,
}

impl Kind {
    /// Gives `None` while the name, the namespace or the connection is unknown.
    pub fn start<'a>(
        self,
        cx: &'a Context<Clusters>,
        arguments: &'a Attributes,
        operation: Operation,
    ) -> Result<Option<Call<'a>>, Unusable> {
        let timing: Option<Timing> = arguments.known().map_err(Unusable::Invalid)?;
        let has_waves = operation == Operation::Update && arguments.is_set("rollout");
        let deadline = timing
            .unwrap_or_default()
            .deadline(operation, if has_waves { WAVES_TIMEOUT } else { TIMEOUT });
        let Some(owner) = state::owner(self.role, arguments).map_err(Unusable::Invalid)? else {
            return Ok(None);
        };
        Ok(cx.provider.management()?.map(|api| Call {
            engine: lifecycle::Context {
                session: api.session(deadline, cx.cancel.clone()),
                owner,
                cache: &cx.provider.fleet,
                events: parking_lot::Mutex::default(),
            },
            kind: self,
            arguments,
            reporter: Reporter::new(cx),
        }))
    }

    /// For a call that cannot do without the management cluster.
    pub fn connect<'a>(
        self,
        cx: &'a Context<Clusters>,
        arguments: &'a Attributes,
        operation: Operation,
    ) -> Result<Call<'a>, Diagnostic> {
        let owner = state::owner(self.role, arguments)?.ok_or_else(unknown_argument)?;
        let call = self.start(cx, arguments, operation)?;
        call.ok_or_else(|| messages::unknown_connection(&owner))
    }

    /// Adds the documents of `state`, which an update needs and which take time to parse.
    pub fn with_documents(self, prior: Prior, state: &Attributes) -> Result<Prior, Diagnostic> {
        let documents = self.stored_spec(state)?.map(|spec| spec.bundle);
        Ok(Prior { documents, ..prior })
    }

    /// The spec where no server has a say in its version.
    pub fn stored_spec(self, arguments: &Attributes) -> Result<Option<Spec>, Diagnostic> {
        let owner = state::owner(self.role, arguments)?;
        owner.map_or(Ok(None), |owner| {
            (self.spec)(arguments, &owner, ApiVersion::V1Beta2)
        })
    }

    /// Makes the checks of a plan. A create also goes on without a management cluster, which the same apply may make.
    pub async fn preview(
        self,
        cx: &Context<Clusters>,
        config: &Attributes,
        prior: Option<&Prior>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        let call = match self.start(cx, config, Operation::Read) {
            Err(absent @ Unusable::Absent(_)) if prior.is_none() => {
                cx.warn(absent.postponed());
                None
            }
            other => other?,
        };
        let Some(call) = call else { return Ok(()) };
        let mut is_repair = cx.provider.fleet.was_dropped(&call.engine.owner);
        let result = match lifecycle::api_version(&call.engine.session).await {
            Ok(version) => {
                let is_known = config.known::<Adoption>()?.is_some();
                let spec = call.spec_in(version)?.filter(|_| is_known);
                if spec.is_none() && prior.is_some() && state::limit(config)? != Limit::default() {
                    return Err(messages::uncountable(&call.engine.owner));
                }
                let applied = prior.and_then(|prior| prior.documents.as_ref());
                is_repair |= (spec.as_ref().zip(applied))
                    .is_some_and(|(spec, applied)| spec.digest == applied.digest());
                lifecycle::preview(&call.engine, spec.as_ref(), prior).await
            }
            Err(error) => Err(error.into()),
        };
        match result {
            // The apply plans again once the providers are in.
            Err(
                Error::NotServed(..)
                | Error::TopologyOff(_)
                | Error::Api(apiserver::Error::NotServed { .. }),
            ) if cx.provider.fleet.awaits_providers.load(Ordering::Relaxed) => {}
            Err(Error::Api(error @ apiserver::Error::Unreachable { .. })) if prior.is_none() => {
                call.reporter
                    .warn(messages::postponed(&call.engine.owner, &error));
            }
            // The CLI makes this plan before a destroy too, which needs none of what a repair lacks.
            Err(
                error @ (Error::NotServed(..)
                | Error::Dangling(_)
                | Error::DryRun(_)
                | Error::TopologyOff(_)
                | Error::Api(
                    apiserver::Error::NotServed { .. } | apiserver::Error::Unreachable { .. },
                )),
            ) if is_repair => {
                call.engine.events.lock().push(Event::Foreseen(error));
                call.conclude("plan", Ok(()))?;
                // An earlier plan of an update may have promised them.
                if prior.is_some() {
                    plan.keep("templates");
                }
            }
            result => {
                if let Some(templates) = call.conclude("plan", result)? {
                    plan.set("templates", templates);
                }
            }
        }
        Ok(())
    }
}

impl Call<'_> {
    /// Refreshes `status`. Gives `None` if nothing is left, and else the root if it could be judged.
    ///
    /// `applied` is the digest of the last apply, if the arguments have followed the cluster since.
    pub async fn read(
        &self,
        status: &mut Status,
        applied: Option<&String>,
    ) -> Result<Option<Refreshed>, Diagnostic> {
        let (mut spec, prior) = (self.spec("read").await?, self.prior(status)?);
        if let Some((spec, applied)) = spec.as_mut().zip(applied) {
            spec.digest.clone_from(applied);
        }
        let result = lifecycle::refresh(&self.engine, spec.as_ref(), &prior).await;
        let refreshed = self.conclude("read", result)?;
        if let Some(refreshed) = &refreshed {
            status.refresh(&self.engine.owner, refreshed);
            if spec.is_some_and(|spec| self.is_changed_by_grammar(&spec, refreshed)) {
                self.reporter
                    .warn(messages::grammar_changes(&self.engine.owner));
            }
        }
        Ok(refreshed)
    }

    /// Creates, or with `prior` updates. `status` is told whether what was written is unfinished.
    pub async fn write<S>(
        &self,
        prior: Option<&Prior>,
        status: impl FnOnce(&Owner, &Written, bool) -> S,
    ) -> Outcome<S> {
        let (owner, mut begun) = (&self.engine.owner, None);
        let verb = if prior.is_some() { "update" } else { "create" };
        let result = async {
            let spec = self.spec(verb).await?.ok_or_else(unknown_argument)?;
            // Now that the secrets are known, a wait can show its reasons while it lasts.
            let redactor = self.reporter.redactor.lock().clone();
            let engine = lifecycle::Context {
                session: self.engine.session.redacting(redactor),
                owner: owner.clone(),
                cache: self.engine.cache,
                events: parking_lot::Mutex::default(),
            };
            let outcome = lifecycle::apply(&engine, &spec, prior).await;
            self.engine.events.lock().extend(engine.events.into_inner());
            let result = match outcome {
                lifecycle::Outcome::Done(written) => Ok(written),
                lifecycle::Outcome::Failed(mut error, written) => {
                    if let Some(stall) = error.stall_mut() {
                        stall.nodes = self.nodes(stall).await.unwrap_or_default();
                    }
                    begun = written;
                    Err(error)
                }
            };
            self.conclude(verb, result)
        };
        match result.await {
            Ok(mut written) => {
                // The plan promised it.
                let promised = prior.and_then(|prior| prior.cluster_uid.clone());
                written.cluster_uid = promised.or(written.cluster_uid);
                Outcome::Done(status(owner, &written, false))
            }
            // A failed update keeps its prior state: the root says "pending", which every refresh shows as drift.
            Err(error) if prior.is_some() => error.into(),
            Err(error) => {
                let begun = begun.or_else(|| self.engine.cache.take_spared(owner));
                let status = begun.map(|begun| status(owner, &begun, true));
                Outcome::Failed { error, status }
            }
        }
    }

    pub async fn delete(&self, status: &Status, successor: Successor) -> Result<(), Diagnostic> {
        let (spec, prior) = (self.spec("delete").await?, self.prior(status)?);
        // A successor whose name was unknown at plan may have another, and nothing would track this one.
        let is_resumed = prior.unfinished && successor == Successor::Same;
        let result = lifecycle::destroy(&self.engine, spec.as_ref(), &prior, is_resumed).await;
        self.conclude("delete", result)
    }

    pub async fn import(&self) -> Result<Written, Diagnostic> {
        self.conclude("import", lifecycle::import(&self.engine).await)
    }

    /// Passes on the warnings so far, and words a failure to `verb` the root.
    pub fn conclude<T>(&self, verb: &str, result: Result<T, Error>) -> Result<T, Diagnostic> {
        let owner = &self.engine.owner;
        let messages = Messages {
            owner,
            is_from_class: self.arguments.is_null("manifests"),
        };
        for event in self.engine.events.lock().drain(..) {
            self.reporter.warn(messages.event(&event));
        }
        self.reporter
            .server_warnings(&self.engine.session, &owner.to_string());
        result.map_err(|error| self.reporter.redact(messages.error(verb, &error)))
    }

    /// Whether what is live came from these very arguments, but in the first release's grammar.
    fn is_changed_by_grammar(&self, spec: &Spec, refreshed: &Refreshed) -> bool {
        let earlier = || {
            let manifests = state::manifests(self.arguments).filter(substitution::may_differ)?;
            let manifests = Dynamic(substitution::in_first_grammar(manifests));
            let arguments = self.arguments.clone().with("manifests", manifests);
            self.kind.stored_spec(&arguments).ok()?
        };
        earlier().is_some_and(|earlier| refreshed.is_from(&earlier) && !refreshed.is_from(spec))
    }

    fn prior(&self, status: &Status) -> Result<Prior, Diagnostic> {
        status.prior(self.kind.role, self.arguments)
    }

    async fn spec(&self, verb: &str) -> Result<Option<Spec>, Diagnostic> {
        let version = lifecycle::api_version(&self.engine.session).await;
        self.spec_in(self.conclude(verb, version.map_err(Error::Api))?)
    }

    /// Also learns what no message may quote.
    fn spec_in(&self, version: ApiVersion) -> Result<Option<Spec>, Diagnostic> {
        let spec = (self.kind.spec)(self.arguments, &self.engine.owner, version)?;
        if let Some(spec) = &spec {
            state::add_secrets(
                &mut self.reporter.redactor.lock(),
                self.arguments,
                &spec.bundle,
            )?;
        }
        Ok(spec)
    }

    /// The Nodes of a cluster that has stalled, if it answers.
    async fn nodes(&self, Stall { cluster, seen, .. }: &Stall) -> Option<Vec<Object>> {
        lifecycle::family(seen, cluster)
            .filter(|family| cluster::is_initialized(family.cluster))?;
        let session = lifecycle::grace(&self.engine.session);
        let Ok(Tenant::Reachable(api)) = self.reporter.cx.provider.tenant(&session, cluster).await
        else {
            return None;
        };
        let tenant = api.session(session.deadline(), CancellationToken::new());
        tenant.list(&Query::all("v1", "Node")).await.ok()
    }
}

fn unknown_argument() -> Diagnostic {
    Diagnostic::bug("An argument is unknown during apply.")
}
