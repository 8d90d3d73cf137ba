//! What the plan, the apply and the refresh all begin with: the files, the cluster and the checks.

use std::collections::BTreeMap;

use apiserver::Session;
use futures::future::join_all;
use manifest::redact::Redactor;
use tokio::time::Instant;

use super::{
    engine::Release,
    messages, observe,
    rules::{
        checks::Observed,
        name::Name,
        package::{self, Files, Package},
        version::{self, Step},
    },
    schema::{Providers, Settings},
    source::{self, Source},
    state::{self, Held},
};
use crate::{
    resources::{
        arguments::Operation,
        clusters::{Clusters, Unusable},
        report::{Message, Reporter},
    },
    terraform::{Attributes, Context, Diagnostic},
};

/// Shorter values, such as `true`, would be masked all over a message.
const SHORTEST_SECRET: usize = 6;

pub struct Call<'a> {
    pub cx: &'a Context<Clusters>,
    pub arguments: &'a Attributes,
    pub reporter: Reporter<'a>,
}

/// `None` while they are unknown.
pub fn sources(arguments: &Attributes) -> Result<Option<Vec<Source>>, Diagnostic> {
    let sources = arguments.known::<Providers>()?.map(source::all).transpose();
    sources.map_err(|(name, invalid)| messages::invalid(&name, &invalid))
}

pub fn digests(files: &[Files]) -> BTreeMap<String, String> {
    files
        .iter()
        .map(|files| (files.name.to_string(), files.digest()))
        .collect()
}

impl<'a> Call<'a> {
    pub fn new(cx: &'a Context<Clusters>, arguments: &'a Attributes) -> Result<Self, Diagnostic> {
        let reporter = Reporter::new(cx);
        let values = arguments
            .known::<Settings>()?
            .map(|settings| settings.substitutions);
        for value in values.iter().flat_map(BTreeMap::values) {
            if value.expose().len() >= SHORTEST_SECRET {
                reporter.redactor.lock().add(value.expose().trim_end());
            }
        }
        Ok(Self {
            cx,
            arguments,
            reporter,
        })
    }

    /// `None` while the connection is unknown.
    pub fn session(&self, operation: Operation) -> Result<Option<Session>, Unusable> {
        let allowed = state::allowed(self.arguments, operation).map_err(Unusable::Invalid)?;
        let api = self.cx.provider.management()?;
        Ok(api.map(|api| api.session(Instant::now() + allowed, self.cx.cancel.clone())))
    }

    /// For a call that cannot do without the cluster. It also gives the cluster's UID.
    pub async fn connect(&self, operation: Operation) -> Result<(Session, String), Diagnostic> {
        let session = self
            .session(operation)?
            .ok_or_else(messages::unknown_connection)?;
        if operation == Operation::Create {
            session.api().may_be_starting();
        }
        let uid = session
            .cluster_uid()
            .await
            .map_err(|error| self.unread(&error))?;
        Ok((session, uid))
    }

    pub fn unread(&self, error: &apiserver::Error) -> Diagnostic {
        self.reporter.redact(Message::failure(
            "Cannot read Cluster API's providers",
            error,
        ))
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = Diagnostic>) {
        for warning in warnings {
            self.cx.warn(warning);
        }
    }

    pub fn release(&self, name: &Name) -> Result<Release<'a>, Diagnostic> {
        let secrets: Redactor = self.reporter.redactor.lock().clone();
        Release::new(self.cx, name, &secrets)
    }

    pub async fn files(&self, sources: &[Source]) -> Result<Vec<Files>, Diagnostic> {
        let reads: Vec<_> = sources
            .iter()
            .map(|source| source.read(&self.cx.provider.charts))
            .collect();
        let read = self.cx.cancel.run_until_cancelled(join_all(reads)).await;
        let all = sources.iter().zip(read.ok_or_else(messages::interrupted)?);
        all.map(|(source, read)| {
            read.map_err(|(file, error)| messages::unreadable(source, &file, &error))
        })
        .collect()
    }

    /// `None` while the settings are unknown.
    pub fn packages(&self, files: &[Files]) -> Result<Option<Vec<Package>>, Diagnostic> {
        let Some(settings) = self.arguments.known::<Settings>()? else {
            return Ok(None);
        };
        let (packages, unused) =
            package::build(files, &settings.substitutions, &settings.image_overrides)
                .map_err(|problems| messages::refusal(&problems))?;
        self.warn(messages::unused(&unused));
        Ok(Some(packages))
    }

    pub async fn observe(
        &self,
        session: &Session,
        packages: &[Package],
        held: &Held,
    ) -> Result<Observed, apiserver::Error> {
        let mut observed = observe::cluster(session, packages).await?;
        observed.held = held.providers.keys().cloned().collect();
        for package in packages {
            let entry = observed.entry(&package.name);
            let step =
                entry.map(|entry| version::step(&package.name, &entry.version, &package.version));
            if step == Some(Step::Down)
                && let Ok(release) = self.release(&package.name)
                && (held.reverts(package) || release.is_unfinished(session).await)
            {
                observed.abandoned.insert(package.name.clone());
            }
        }
        Ok(observed)
    }
}
