//! One call's work on one release: the way to its cluster, and the way back to the user.

use std::sync::OnceLock;

use apiserver::{Api, Query, Session};
use aws_lc_rs::digest::{SHA256, digest};
use capi::lifecycle::expected_nodes;
use futures::FutureExt;
use manifest::{Id, Readiness};
use tokio::time::Instant;

use super::{
    config,
    fault::Fault,
    messages::Subject,
    schema::{Status, TargetArguments},
};
use crate::{
    resources::{
        clusters::{Clusters, Tenant, kubeconfig_secret},
        report::{Message, Reporter},
    },
    terraform::{Context, Diagnostic, State},
};

pub struct Call<'a> {
    pub cx: &'a Context<Clusters>,
    pub reporter: Reporter<'a>,
    pub subject: Subject,
    /// The URL of a cluster that is no tenant, once the way to it is known.
    address: OnceLock<String>,
    /// The address in a tenant's kubeconfig, once that has been read.
    pub tenant_endpoint: OnceLock<String>,
    /// The UID of a tenant's management cluster, once that has been read.
    pub management_uid: OnceLock<String>,
    /// The same as the state has it.
    expected_management: Option<String>,
}

/// The cluster that a release is for.
pub struct Target {
    pub session: Session,
    /// The management cluster, if the way to a tenant led through it.
    management: Option<Session>,
}

/// Each hands its cached reads to the next.
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    Refresh,
    Plan,
    Apply,
}

impl<'a> Call<'a> {
    pub fn new(cx: &'a Context<Clusters>, id: Id, tenant: Option<Id>) -> Self {
        Self {
            cx,
            reporter: Reporter::new(cx),
            subject: Subject { id, tenant },
            address: OnceLock::new(),
            tenant_endpoint: OnceLock::new(),
            management_uid: OnceLock::new(),
            expected_management: None,
        }
    }

    /// A call on behalf of a state, which must be about the same target.
    pub fn with_state(self, state: Option<&State<Status>>) -> Self {
        Self {
            expected_management: state.and_then(|state| state.status.management_uid.clone()),
            ..self
        }
    }

    /// A call about the release and the target that a state has stored.
    pub fn stored(
        cx: &'a Context<Clusters>,
        state: &State<Status>,
    ) -> Result<(Self, TargetArguments), Diagnostic> {
        let target: TargetArguments = state.arguments.get()?;
        let call = Self::new(cx, config::id(&state.arguments)?, target.tenant.clone());
        Ok((call.with_state(Some(state)), target))
    }

    fn is_managed_elsewhere(&self) -> bool {
        let uids = (self.expected_management.as_ref()).zip(self.management_uid.get());
        uids.is_some_and(|(expected, found)| expected != found)
    }

    /// Whether a cluster is the one that the state knows, or has been rebuilt in its place.
    pub fn is_own(&self, state: &State<Status>, cluster_uid: &str, address: &str) -> bool {
        state.status.cluster_uid.as_deref() == Some(cluster_uid) || self.is_rebuilt(state, address)
    }

    /// Whether a cluster that is not the state's own is its successor, and not a mistake in the connection.
    pub fn is_rebuilt(&self, state: &State<Status>, address: &str) -> bool {
        if state.arguments.is_set("tenant") {
            return !self.is_managed_elsewhere();
        }
        (state.status.cluster_address.as_deref()).is_none_or(|known| known == address)
    }

    /// The CLI folds warnings whose summaries are equal, so each names its cluster.
    pub fn warn(&self, mut message: Message) {
        let summary = &mut message.diagnostic.summary;
        if !summary.contains(&self.subject.to_string()) {
            *summary = format!("{summary}, in {}", self.subject);
        }
        *summary += &self.at_address();
        self.reporter.warn(message);
    }

    /// As [`Self::warn`]. With no cluster to name, a digest keeps it from being folded with another release's that differs.
    pub fn warn_apart(&self, mut message: Message) {
        if self.address.get().is_none() && self.subject.tenant.is_none() {
            let text = self.reporter.redact_text(&message.diagnostic.detail);
            let mark = hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..2]);
            message.diagnostic.summary = format!(
                "{} (in a cluster not yet known, preview {mark})",
                message.diagnostic.summary
            );
        }
        self.warn(message);
    }

    pub fn server_warnings(&self, session: &Session) {
        self.reporter
            .server_warnings(session, &format!("{}{}", self.subject, self.at_address()));
    }

    pub fn do_without(&self, fault: Fault) {
        self.warn(self.subject.planned_without_cluster(fault));
    }

    fn at_address(&self) -> String {
        self.address
            .get()
            .map(|address| format!(" (at {address})"))
            .unwrap_or_default()
    }

    pub fn engine(&self, target: Option<&Target>) -> release::Context<'_> {
        let management = target.and_then(|target| target.management.clone());
        let node_count = management
            .zip(self.subject.tenant.clone())
            .map(|(session, tenant)| {
                Box::new(move |deadline| {
                    let (session, tenant) = (session.until(deadline), tenant.clone());
                    async move { expected_nodes(&session, &tenant).await }.boxed()
                }) as release::NodeCount
            });
        release::Context {
            id: &self.subject.id,
            cancel: &self.cx.cancel,
            redactor: &self.reporter.redactor,
            events: Box::new(|event| self.warn(self.subject.event(event))),
            node_count,
        }
    }

    pub fn topic(&self, phase: Phase) -> String {
        format!("{phase:?} {}", self.subject)
    }

    /// The tenant or the URL that the arguments name, as far as that is known without asking.
    pub fn place(&self, arguments: &TargetArguments) -> Option<String> {
        let api = match (&arguments.tenant, &arguments.kubernetes) {
            (Some(tenant), _) => return Some(tenant.to_string()),
            (None, Some(connection)) => self.cx.provider.direct(connection).ok()?,
            (None, None) => self.cx.provider.management().ok()??,
        };
        Some(api.server().to_owned())
    }

    /// The key of this release among the provider's `spared`.
    pub fn key(&self, place: &str) -> String {
        format!("{} {place}", self.subject.id)
    }

    /// `verb` reads after "Cannot".
    pub fn to_diagnostic(&self, verb: &str, fault: Fault) -> Diagnostic {
        self.reporter.redact(self.subject.fault(verb, fault))
    }

    /// Finds the way to the target, without yet asking it anything.
    pub async fn resolve(
        &self,
        arguments: &TargetArguments,
        deadline: Instant,
    ) -> Result<Target, Fault> {
        let clusters = &self.cx.provider;
        let session = |api: Api| api.session(deadline, self.cx.cancel.clone());
        let target = |api: Api, management: Option<Session>| {
            if management.is_none() {
                self.address.get_or_init(|| api.server().to_owned());
            }
            Ok(Target {
                session: session(api),
                management,
            })
        };
        if let Some(connection) = &arguments.kubernetes {
            return target(clusters.direct(connection)?, None);
        }
        let management = clusters.management()?.ok_or(Fault::UnknownConnection)?;
        let Some(tenant) = &arguments.tenant else {
            return target(management, None);
        };
        let management = session(management);
        let (found, uid) = tokio::join!(
            clusters.tenant_at(&management, tenant, arguments.tenant_host.as_deref()),
            clusters.fleet.cluster_uid(&management),
        );
        let found = found?;
        if let Some(uid) = uid? {
            self.management_uid.get_or_init(|| uid);
        }
        match found {
            Tenant::Reachable((api, endpoint)) => {
                self.tenant_endpoint.get_or_init(|| endpoint);
                target(api, Some(management))
            }
            Tenant::Gone if self.is_managed_elsewhere() => {
                Err(Fault::WrongManagement(management.api().server().to_owned()))
            }
            Tenant::Gone => Err(Fault::NoSuchTenant(tenant.clone())),
            Tenant::NoKubeconfig => Err(Fault::NoKubeconfig(tenant.clone())),
        }
    }

    /// As [`Self::resolve`], waiting until a tenant has its kubeconfig or is gone.
    pub async fn resolve_patiently(
        &self,
        arguments: &TargetArguments,
        deadline: Instant,
    ) -> Result<Target, Fault> {
        let tenant = match self.resolve(arguments, deadline).await {
            Err(Fault::NoKubeconfig(tenant)) => tenant,
            other => return other,
        };
        let management = (self.cx.provider.management()?).ok_or(Fault::UnknownConnection)?;
        let secret = kubeconfig_secret(&tenant);
        let cluster = Query::all("cluster.x-k8s.io/v1beta2", "Cluster")
            .within(&tenant.namespace)
            .field("metadata.name", &tenant.name);
        let queries = [cluster.metadata_only(), Query::one(&secret).metadata_only()];
        let session = management.session(deadline, self.cx.cancel.clone());
        session
            .wait(&queries, |seen| match seen.get(&secret) {
                None if !seen.is_empty() => {
                    Readiness::pending(format!("{secret}, which the tenant's control plane writes"))
                }
                Some(_) | None => Readiness::Ready,
            })
            .await?;
        self.resolve(arguments, deadline).await
    }
}
