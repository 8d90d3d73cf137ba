//! One provider as a release: every call into `crates/release`.

use apiserver::{Patch, Query, Session};
use futures::future::try_join_all;
use helm::record::Status as RecordStatus;
use manifest::{Json, Object, Readiness, Reason, Snapshot, redact::Redactor};
use release::{Chart, Drift, Error, Event, Options, Refreshed, Spec};
use serde_json::json;
use tokio::time::Instant;

use super::{
    messages,
    rules::{components::is_lasting, name::Name, package::Package, webhooks},
    schema::Installed,
    steps::Install,
};
use crate::{
    resources::{
        clusters::Clusters,
        cni_release::{call::Call, drift, fault::Fault},
    },
    terraform::{Context, Diagnostic},
};

/// Records are large, and hold what the variables put into Secrets.
const MOST_HISTORY: usize = 3;
/// Not the release's own, so that the engine sees what it writes as drift, and undoes it.
const MANAGER: &str = "kaas-capi-providers";

pub struct Release<'a> {
    name: Name,
    call: Call<'a>,
}

/// How an install ended, and what a state should hold of it even if it failed.
pub struct Installing {
    pub reached: Option<Installed>,
    pub result: Result<(), Diagnostic>,
}

impl<'a> Release<'a> {
    pub fn new(
        cx: &'a Context<Clusters>,
        name: &Name,
        secrets: &Redactor,
    ) -> Result<Self, Diagnostic> {
        let call = Call::new(cx, name.release().map_err(Diagnostic::bug)?, None);
        *call.reporter.redactor.lock() = secrets.clone();
        Ok(Self {
            name: name.clone(),
            call,
        })
    }

    fn engine(&self) -> release::Context<'_> {
        release::Context {
            events: Box::new(|event| self.report(event)),
            ..self.call.engine(None)
        }
    }

    /// A release's own words, but for those that name arguments which this resource lacks.
    fn report(&self, event: Event) {
        let message = match event {
            // They are the inventory's, which comes with the core, or cert-manager's, which has a check of its own.
            Event::Unserved(_) => return,
            Event::Conflict(conflict) => messages::exists(&self.name, &conflict, false),
            Event::Occupied(crds) => messages::kept_crds(&self.name, &crds),
            Event::Kept(mut objects) => {
                objects.retain(|object| !is_lasting(&object.kind, &object.name));
                if objects.is_empty() {
                    return;
                }
                self.call.subject.event(Event::Kept(objects))
            }
            other => self.call.subject.event(other),
        };
        self.call.reporter.warn(message);
    }

    fn failure(&self, verb: &str, error: Error) -> Diagnostic {
        let mut diagnostic = match error {
            Error::Conflict(conflict) => {
                (self.call.reporter).redact(messages::exists(&self.name, &conflict, true))
            }
            other => self.call.to_diagnostic(verb, Fault::Engine(other)),
        };
        diagnostic.path.clear();
        diagnostic
    }

    fn no_chart(&self) -> Chart<'a> {
        Chart {
            fetcher: &self.call.cx.provider.charts,
            request: None,
            expected: None,
            fetched: None,
        }
    }

    /// Whether its newest revision was begun and never finished.
    pub async fn is_unfinished(&self, session: &Session) -> bool {
        let newest = release::newest(session, &self.call.subject.id).await;
        matches!(newest, Ok(Some((record, _))) if record.info.status != RecordStatus::Deployed)
    }

    /// Shows what an install would change. A plan may have fewer rights than the apply, so a denial only warns.
    pub async fn preview(
        &self,
        session: &Session,
        install: &Install<'_>,
    ) -> Result<(), Diagnostic> {
        let (spec, chart) = (spec(session, Some(install)), &mut self.no_chart());
        let Call {
            reporter, subject, ..
        } = &self.call;
        match release::preview(&self.engine(), session, &spec, &install.ownership, chart).await {
            Ok(plan) => subject
                .preview(&plan)
                .into_iter()
                .for_each(|preview| reporter.warn(preview)),
            Err(Error::Cluster(error)) if error.is(403) => {
                reporter.warn(messages::unchecked(&error));
            }
            Err(error) => return Err(self.failure("plan", error)),
        }
        Ok(())
    }

    /// Returns once the provider's webhooks answer.
    pub async fn install(&self, session: &Session, install: &Install<'_>) -> Installing {
        let (package, spec) = (install.package, spec(session, Some(install)));
        if install.must_stop
            && let Err(error) = Box::pin(self.stop(session, &spec, install)).await
        {
            return Installing {
                reached: None,
                result: Err(self.failure("stop", error)),
            };
        }
        let (cached, chart) = (
            session.cached(&format!("install {}", self.name)),
            &mut self.no_chart(),
        );
        let outcome = release::apply(
            &self.engine(),
            session,
            cached,
            &spec,
            &install.ownership,
            chart,
        )
        .await;
        let (reached, result) = match outcome {
            Ok(reached) => {
                let answering = self.await_webhooks(session, package).await;
                let silent = |error| {
                    (self.call.reporter).redact(messages::silent_webhooks(&self.name, &error))
                };
                (Some(reached), answering.map_err(silent))
            }
            // State for what is only half taken would let a destroy delete it.
            Err(stopped) => (
                (stopped.reached).filter(|reached| install.applied.is_some() || !reached.is_taken),
                Err(self.failure("install", stopped.error)),
            ),
        };
        (self.call.reporter).server_warnings(session, &format!("the provider {}", self.name));
        let reached = reached.map(|reached| Installed {
            version: package.version.to_string(),
            namespace: package.namespace.clone(),
            revision: reached.record.revision,
            owner_token: reached.token.map(|token| token.to_string()),
        });
        Installing { reached, result }
    }

    /// Scales the provider's Deployments to zero, unless the install is going to be refused.
    async fn stop(
        &self,
        session: &Session,
        spec: &Spec,
        install: &Install<'_>,
    ) -> Result<(), Error> {
        let plan = release::preview(
            &self.engine(),
            session,
            spec,
            &install.ownership,
            &mut self.no_chart(),
        )
        .await?;
        if plan.is_blocked {
            return Ok(());
        }
        let (patch, mut queries) = (Patch::Merge(json!({"spec": {"replicas": 0}})), Vec::new());
        for deployment in spec
            .manifests
            .iter()
            .filter(|object| object.is("apps", "Deployment"))
        {
            session
                .patch(&deployment.reference(), &patch, MANAGER)
                .await?;
            queries.push(Query::one(&deployment.reference()));
        }
        let stopped = |seen: &Snapshot| {
            let running = (seen.objects())
                .filter(|live| !live.is_observed() || live.count("/status/replicas") > 0);
            let reason = |live: &Object| {
                Reason::about(live, format!("{live} still has pods of the old version"))
            };
            Readiness::unless(running.map(reason).collect())
        };
        session.wait(&queries, stopped).await?;
        Ok(())
    }

    async fn await_webhooks(
        &self,
        session: &Session,
        package: &Package,
    ) -> Result<(), apiserver::Error> {
        let injected = webhooks::injected(package);
        let queries: Vec<_> = injected
            .iter()
            .map(|object| Query::one(&object.reference()))
            .collect();
        session
            .wait(&queries, |seen| webhooks::have_authority(&injected, seen))
            .await?;
        let (quiet, probes) = (session.muted(), webhooks::probes(package));
        let calls: Vec<_> = probes.iter().map(|probe| answers(&quiet, probe)).collect();
        try_join_all(calls).await.map(drop)
    }

    /// The entries for `drift`, or `None` if the release is gone.
    pub async fn refresh(
        &self,
        session: &Session,
        installed: &Installed,
    ) -> Result<Option<Vec<String>>, Diagnostic> {
        let Some(token) = installed.token() else {
            return Ok(Some(Vec::new()));
        };
        let (spec, ownership) = (spec(session, None), manifest::Ownership::Owned(token));
        let refreshed = release::refresh(
            &self.engine(),
            session,
            &spec,
            &ownership,
            installed.revision,
        )
        .await;
        let entry = |found: &Drift| match (found, drift::entry(found, &self.call.reporter)) {
            (Drift::Object(_), entry) => entry,
            (_, entry) => format!("{} {entry}", self.name),
        };
        Ok(
            match refreshed.map_err(|error| self.failure("refresh", error))? {
                Refreshed::Gone | Refreshed::RecordsGone => None,
                Refreshed::Superseded => {
                    self.call.reporter.warn(self.call.subject.superseded());
                    Some(Vec::new())
                }
                Refreshed::Present { drift, .. } => Some(drift.iter().map(entry).collect()),
            },
        )
    }

    /// Shows what an uninstall would delete. It never fails, so that it cannot hold a destroy up.
    pub async fn preview_uninstall(&self, session: &Session, installed: &Installed) {
        let (spec, token) = (spec(session, None), installed.token());
        // The preview lists the CRDs that stay, so their warning can wait for the apply.
        let engine = release::Context {
            events: Box::new(drop),
            ..self.call.engine(None)
        };
        let subject = &self.call.subject;
        let message =
            match release::preview_uninstall(&engine, session, &spec, token.as_ref()).await {
                Ok(plan) => (plan.and_then(|plan| subject.preview(&plan)))
                    .map(|preview| preview.and_advice(messages::CRDS_THAT_GO)),
                Err(error) => Some(subject.no_uninstall_preview(error.into())),
            };
        if let Some(message) = message {
            self.call.reporter.warn(message);
        }
    }

    pub async fn uninstall(
        &self,
        session: &Session,
        installed: &Installed,
    ) -> Result<(), Diagnostic> {
        let (spec, token) = (spec(session, None), installed.token());
        let result = release::uninstall(&self.engine(), session, &spec, token.as_ref()).await;
        result.map_err(|error| self.failure("uninstall", error))
    }
}

/// The session repeats a request for as long as a webhook cannot be called, so any verdict is an answer.
async fn answers(session: &Session, probe: &Object) -> Result<(), apiserver::Error> {
    match session.dry_run(probe, MANAGER).await {
        Ok(_) | Err(apiserver::Error::Refused { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

fn spec(session: &Session, install: Option<&Install>) -> Spec {
    Spec {
        manifests: install
            .map(|install| install.package.objects.clone())
            .unwrap_or_default(),
        applied: install.and_then(|install| install.applied),
        options: Options {
            wait: true,
            // clusterctl makes every object anew, so components change immutable fields freely.
            force_update: true,
            take_ownership: install.is_some_and(|install| install.take_ownership),
            max_history: MOST_HISTORY,
            timeout: session.deadline().saturating_duration_since(Instant::now()),
            ..Options::default()
        },
        ..Spec::default()
    }
}
