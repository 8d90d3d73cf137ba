//! One call's work on one release: whom to tell, and what must never be told.

use std::sync::{Mutex, MutexGuard, PoisonError};

use apiserver::{self, Session};
use manifest::{Id, redact::Redactor};

use super::{packing::Packer, store::Store};
use crate::{
    resources::{
        clusters::{Clusters, TenantError, Unusable},
        report,
    },
    terraform::{Context, Diagnostic},
};

/// The field manager of all that we write. It is Helm's own, so that Helm 4 meets no conflict when it takes over.
pub const MANAGER: &str = "helm";

pub enum Fault {
    Cluster(apiserver::Error),
    /// There is no way to the cluster yet, but this apply may make one.
    NoWayYet(Diagnostic),
    /// Another tool, which takes no Lease, wrote the record that we were writing.
    Overtaken(Diagnostic),
    Worded(Diagnostic),
}

impl From<apiserver::Error> for Fault {
    fn from(error: apiserver::Error) -> Self {
        Self::Cluster(error)
    }
}

impl From<Diagnostic> for Fault {
    fn from(error: Diagnostic) -> Self {
        Self::Worded(error)
    }
}

impl From<Unusable> for Fault {
    fn from(unusable: Unusable) -> Self {
        match unusable {
            Unusable::Absent(error) => Self::NoWayYet(error),
            Unusable::Invalid(error) => Self::Worded(error),
        }
    }
}

impl From<TenantError> for Fault {
    fn from(error: TenantError) -> Self {
        match error {
            TenantError::Api(error) => Self::Cluster(error),
            TenantError::Kubeconfig { .. } => Diagnostic::error(
                "Unusable tenant kubeconfig",
                report::sentence(&error.to_string()),
            )
            .at("tenant")
            .into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Refresh,
    Plan,
    Apply,
}

pub struct Job<'a> {
    pub cx: &'a Context<Clusters>,
    pub id: Id,
    /// As in `release kube-system/cilium in tenant kaas/one`. The CLI folds warnings whose summaries are equal.
    pub subject: String,
    pub packer: Packer,
    redactor: Mutex<Redactor>,
}

impl<'a> Job<'a> {
    pub fn new(cx: &'a Context<Clusters>, id: Id, tenant: Option<&Id>) -> Self {
        let place = tenant
            .map(|tenant| format!(" in tenant {tenant}"))
            .unwrap_or_default();
        Self {
            cx,
            subject: format!("release {id}{place}"),
            id,
            packer: Packer::default(),
            redactor: Mutex::default(),
        }
    }

    pub fn store<'s>(&'s self, session: &'s Session) -> Store<'s> {
        Store {
            session,
            id: &self.id,
            packer: &self.packer,
        }
    }

    pub fn redactor(&self) -> MutexGuard<'_, Redactor> {
        self.redactor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn warn(&self, summary: String, detail: &str) {
        self.cx
            .warn(Diagnostic::warning(summary, self.redactor().clean(detail)));
    }

    /// Under which the call before hands its answers to `call`.
    pub fn topic(&self, call: Call) -> String {
        format!("{call:?} {}", self.subject)
    }

    pub fn pass_on_warnings(&self, session: &Session) {
        report::server_warnings(self.cx, session, &self.subject, &self.redactor());
    }

    /// The fault as users see it. `verb` reads after "Cannot".
    pub fn word(&self, verb: &str, fault: Fault) -> Diagnostic {
        match fault {
            Fault::Cluster(error) => report::failure(
                format!("Cannot {verb} {}", self.subject),
                &error,
                &self.redactor(),
            ),
            Fault::NoWayYet(error) | Fault::Overtaken(error) | Fault::Worded(error) => error,
        }
    }
}
