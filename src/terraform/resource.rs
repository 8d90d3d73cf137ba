//! What a resource, a data source or an ephemeral resource implements.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::{Attributes, Diagnostic, Part, Plan, Schema};

/// What a handler has to hand for the length of one call.
pub struct Context<P> {
    pub provider: Arc<P>,
    /// Fires on Ctrl-C. A handler should then return what it has, so that state is saved.
    pub cancel: CancellationToken,
    warnings: Mutex<Vec<Diagnostic>>,
}

impl<P> Context<P> {
    pub fn new(provider: Arc<P>, cancel: CancellationToken) -> Self {
        Self {
            provider,
            cancel,
            warnings: Mutex::default(),
        }
    }

    /// Shows a warning however the call ends. Repeats are dropped.
    pub fn warn(&self, warning: Diagnostic) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn into_warnings(self) -> Vec<Diagnostic> {
        self.warnings.into_inner()
    }
}

/// One resource instance as Terraform remembers it.
#[derive(Clone, Debug)]
pub struct State<S> {
    pub arguments: Attributes,
    pub status: S,
    /// Notes from import, move or refresh for the plan and the update that follow; users do not see
    /// them. An update that returns a status clears them, and delete cannot count on them.
    pub private: BTreeMap<String, String>,
}

impl<S> State<S> {
    pub fn new(arguments: Attributes, status: S) -> Self {
        Self {
            arguments,
            status,
            private: BTreeMap::new(),
        }
    }
}

/// How a create or an update ended.
#[derive(Debug)]
pub enum Outcome<S> {
    Done(S),
    /// An update of settings alone. The status is as planned, and the private notes stay.
    Untouched,
    /// A create with a status is saved as tainted, and one without is forgotten. An update keeps
    /// its prior arguments, so that the next plan shows the change again.
    Failed {
        error: Diagnostic,
        status: Option<S>,
    },
}

/// A failure that changed nothing.
impl<S> From<Diagnostic> for Outcome<S> {
    fn from(error: Diagnostic) -> Self {
        Self::Failed {
            error,
            status: None,
        }
    }
}

/// What will be created once a delete is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Successor {
    /// Nothing: a destroy, or the late half of `create_before_destroy`.
    None,
    /// A replacement with the same `x-replace` attributes.
    Same,
    /// A replacement with other `x-replace` attributes.
    Other,
    /// A replacement whose `x-replace` attributes were unknown at plan.
    Unknown,
}

/// The state that a `moved` block brings from another resource type.
pub struct Moved {
    /// The last segment of the provider's address, which is all that OpenTofu sends.
    pub provider: String,
    pub type_name: String,
    pub version: i64,
    pub json: Json,
}

impl Moved {
    /// The error for a source that `target` cannot take over.
    pub fn unsupported(&self, target: &str) -> Diagnostic {
        Diagnostic::error(
            format!("Cannot move {} to {target}", self.type_name),
            format!(
                "{target} cannot take over the state of {} from the provider {:?}. Use a `removed` \
                 block and an `import` block instead.",
                self.type_name, self.provider
            ),
        )
    }
}

/// A managed resource of the provider `P`.
#[async_trait]
pub trait Resource<P: Send + Sync + 'static>: Send + 'static {
    const NAME: &'static str;
    /// Raised only when stored attributes change their type or meaning; see [`Self::upgrade`].
    const VERSION: i64 = 0;
    /// The computed attributes. One added after a release must be an `Option` or have a default.
    type Status: Part + Serialize + Send + Sync;

    /// The description and the arguments.
    fn schema() -> Schema;

    /// Rules that span attributes. Runs once each known attribute is valid alone, and again
    /// whenever more is known.
    fn validate(_config: &Attributes) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Refreshes the state. `None` means that the object is gone.
    async fn read(
        cx: &Context<P>,
        state: State<Self::Status>,
    ) -> Result<Option<State<Self::Status>>, Diagnostic>;

    /// Checks and refines a plan. A replacement is planned twice: with `prior`, then without.
    async fn plan(
        _cx: &Context<P>,
        _config: &Attributes,
        _prior: Option<&State<Self::Status>>,
        _plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Checks a destroy. The CLI does not ask for the delete half of a replacement.
    async fn plan_destroy(
        _cx: &Context<P>,
        _prior: &State<Self::Status>,
    ) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// `planned` holds the arguments, write-only ones too, and the status as far as it was planned.
    async fn create(cx: &Context<P>, planned: &Attributes) -> Outcome<Self::Status>;

    async fn update(
        cx: &Context<P>,
        planned: &Attributes,
        prior: &State<Self::Status>,
    ) -> Outcome<Self::Status>;

    async fn delete(
        cx: &Context<P>,
        prior: &State<Self::Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic>;

    /// Defaults are filled in afterwards, and required arguments may stay null. A refresh follows.
    async fn import(cx: &Context<P>, id: &str) -> Result<State<Self::Status>, Diagnostic>;

    fn moved(from: Moved) -> Result<State<Self::Status>, Diagnostic> {
        Err(from.unsupported(Self::NAME))
    }

    /// Rewrites state from an older [`Self::VERSION`]. Attributes that were only added or dropped
    /// need no new version.
    fn upgrade(version: i64, _json: Json) -> Result<Json, Diagnostic> {
        Err(Diagnostic::bug(format!(
            "{} has no upgrade from schema version {version}.",
            Self::NAME
        )))
    }
}

/// Something that is only read. It serves as a data source, an ephemeral resource or both.
#[async_trait]
pub trait Lookup<P: Send + Sync + 'static>: Send + 'static {
    const NAME: &'static str;
    /// The computed attributes.
    type Output: JsonSchema + Serialize;

    /// The description and the arguments.
    fn schema() -> Schema;

    /// As [`Resource::validate`].
    fn validate(_config: &Attributes) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// The CLI calls this only once `config` is wholly known.
    async fn read(cx: &Context<P>, config: &Attributes) -> Result<Self::Output, Diagnostic>;
}
