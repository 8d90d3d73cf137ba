//! One call of a resource: whose it is, its session, and how its failures are worded.

use std::time::Duration;

use apiserver::{Error, Session};
use capi::api::{ApiVersion, GROUP, KubernetesVersion, bundle::Bundle};
use manifest::{Object, redact::Redactor};
use serde_json::Value;

use super::Owner;
use crate::{
    resources::{
        arguments::{Operation, Timing},
        clusters::{Clusters, Unusable},
        report,
    },
    terraform::{Attributes, Context, Diagnostic},
};

/// Real machines are replaced one at a time, and each takes minutes.
const TIMEOUT: Duration = Duration::from_hours(1);
/// Shorter values, such as counts, would be masked all over a diagnosis.
const SHORTEST_SECRET: usize = 6;

pub enum Failure {
    Api(Error),
    Worded(Diagnostic),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Api(error)
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Worded(diagnostic)
    }
}

/// The documents as the user wrote them.
pub struct Wanted {
    pub bundle: Bundle,
    pub digest: String,
    pub protected: bool,
    /// Values that were filled into the documents, any of which may be secret.
    pub inputs: Vec<Value>,
}

pub fn in_manifests(error: &impl ToString) -> Diagnostic {
    Diagnostic::error("Invalid manifests", report::sentence(&error.to_string())).at("manifests")
}

pub struct Job<'a> {
    pub cx: &'a Context<Clusters>,
    pub session: Session,
    pub owner: Owner,
    pub redactor: Redactor,
}

impl<'a> Job<'a> {
    pub fn new(
        cx: &'a Context<Clusters>,
        owner: Owner,
        arguments: &Attributes,
        operation: Operation,
    ) -> Result<Self, Diagnostic> {
        let unknown = Diagnostic::error(
            format!("Cannot reach {owner}"),
            "The provider's connection depends on values that are not known yet.",
        );
        Self::start(cx, owner, arguments, operation)?.ok_or(unknown)
    }

    /// For refresh and plan, which get `None` while the connection is unknown.
    pub fn start(
        cx: &'a Context<Clusters>,
        owner: Owner,
        arguments: &Attributes,
        operation: Operation,
    ) -> Result<Option<Self>, Unusable> {
        let timing = arguments
            .known::<Timing>()
            .map_err(Unusable::Invalid)?
            .unwrap_or_default();
        Ok(cx.provider.management()?.map(|api| {
            let session = api.session(timing.deadline(operation, TIMEOUT), cx.cancel.clone());
            Self {
                cx,
                session,
                owner,
                redactor: Redactor::default(),
            }
        }))
    }

    /// For a plan. One that creates also goes on without a management cluster, which the same apply may make.
    pub fn for_plan(
        cx: &'a Context<Clusters>,
        owner: Owner,
        config: &Attributes,
        creates: bool,
    ) -> Result<Option<Self>, Diagnostic> {
        match Self::start(cx, owner, config, Operation::Read) {
            Err(absent @ Unusable::Absent(_)) if creates => {
                cx.warn(absent.postponed());
                Ok(None)
            }
            other => Ok(other?),
        }
    }

    /// Learns what no message may quote.
    pub fn conceal(&mut self, wanted: &Wanted) {
        fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
            match value {
                Value::String(text) => found.push(text),
                Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
                Value::Object(map) => map.values().for_each(|item| strings(item, found)),
                _ => {}
            }
        }
        self.redactor.add_secrets(wanted.bundle.objects());
        let mut inputs = Vec::new();
        wanted
            .inputs
            .iter()
            .for_each(|input| strings(input, &mut inputs));
        let is_name = |text: &str| {
            wanted
                .bundle
                .objects()
                .any(|object| object.name().contains(text) || object.namespace() == text)
        };
        for text in inputs {
            if text.len() >= SHORTEST_SECRET
                && !is_name(text)
                && text.parse::<KubernetesVersion>().is_err()
            {
                self.redactor.add(text);
            }
        }
    }

    /// The newest version that the server has. Without any, the error comes when the kind is first needed.
    pub async fn api_version(&self) -> Result<ApiVersion, Error> {
        super::watch::api_version(&self.session).await
    }

    pub async fn root(&self) -> Result<Option<Object>, Error> {
        self.session.get(&self.owner.root()).await
    }

    /// Ends the call: passes on the server's warnings, and words a failure to `verb` the root.
    pub fn conclude<T>(&self, verb: &str, result: Result<T, Failure>) -> Result<T, Diagnostic> {
        report::server_warnings(
            self.cx,
            &self.session,
            &self.owner.to_string(),
            &self.redactor,
        );
        result.map_err(|failure| match failure {
            Failure::Api(error) => self.worded(verb, &error),
            Failure::Worded(diagnostic) => diagnostic,
        })
    }

    /// As [`Self::conclude`]. A management cluster that does not answer yet only postpones the checks of a create.
    pub fn conclude_plan(
        &self,
        creates: bool,
        result: Result<(), Failure>,
    ) -> Result<(), Diagnostic> {
        match result {
            Err(Failure::Api(error @ Error::Unreachable { .. })) if creates => {
                let summary = format!("The checks of {} are left to apply", self.owner);
                self.cx.warn(Diagnostic::warning(
                    summary,
                    report::sentence(&error.to_string()),
                ));
                Ok(())
            }
            other => self.conclude("plan", other),
        }
    }

    pub fn worded(&self, verb: &str, error: &Error) -> Diagnostic {
        let mut diagnostic = report::failure(
            format!("Could not {verb} {}", self.owner),
            error,
            &self.redactor,
        );
        if let Error::NotServed { api_version, .. } = error {
            diagnostic.detail.extend(
                provider_of(api_version)
                    .filter(|_| error.is_unknown_kind())
                    .map(|hint| format!("\n\n{hint}")),
            );
        }
        diagnostic
    }
}

fn provider_of(api_version: &str) -> Option<String> {
    let (group, _) = api_version.split_once('/')?;
    Some(match group.strip_suffix(GROUP)? {
        flag @ ("infrastructure." | "bootstrap." | "controlplane." | "ipam.") => {
            let flag = flag
                .trim_end_matches('.')
                .replace("controlplane", "control-plane");
            format!(
                "A Cluster API {flag} provider brings it: install that in the management cluster with `clusterctl init --{flag} <name>`."
            )
        }
        _ => {
            "Cluster API brings it: install that in the management cluster with `clusterctl init`, \
              or check that the provider block connects to the management cluster."
                .to_owned()
        }
    })
}
