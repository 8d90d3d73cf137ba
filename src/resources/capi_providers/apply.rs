//! Create, update and destroy.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use apiserver::Session;
use futures::future::join_all;

use super::{
    call::{self, Call},
    engine::Installing,
    messages, observe,
    rules::{
        checks::{self, Observed},
        name::Name,
        package::Package,
    },
    schema::{Behaviour, Pin, Status},
    state::{self, Drift, Held},
    steps::{self, Install, Removal},
};
use crate::{
    resources::arguments::Operation,
    terraform::{Diagnostic, Outcome, State, Successor},
};

pub async fn apply(call: &Call<'_>, prior: Option<&State<Status>>) -> Outcome<Status> {
    let provider = &call.cx.provider;
    // The failed create that this one resumes. Terraform has dropped its state, so a failure must save it again.
    let spared = prior.map_or_else(|| provider.spared.lock().remove(state::SPARED), |_| None);
    let spared: Option<Status> = spared.and_then(|status| serde_json::from_value(status).ok());
    let before = prior.map(|prior| &prior.status).or(spared.as_ref());
    let mut applying = match Applying::prepare(call, prior, before).await {
        Ok(applying) => applying,
        Err(error) => {
            return Outcome::Failed {
                error,
                status: spared,
            };
        }
    };
    let result = applying.run().await;
    let mut status = applying.status();
    let Err(error) = result else {
        provider
            .fleet
            .awaits_providers
            .store(false, Ordering::Relaxed);
        return Outcome::Done(status);
    };
    match prior {
        // A failed update keeps its prior arguments, and so the digests of their files.
        Some(prior) => {
            status.digests.clone_from(&prior.status.digests);
            status.drift = vec![Drift::UnfinishedUpdate.entry()];
        }
        None => status.unfinished = true,
    }
    let status = (!status.installed.is_empty()).then_some(status).or(spared);
    Outcome::Failed { error, status }
}

/// An apply that has passed every check.
struct Applying<'a> {
    call: &'a Call<'a>,
    session: Session,
    cluster_uid: String,
    digests: BTreeMap<String, String>,
    packages: Vec<Package>,
    behaviour: Behaviour,
    observed: Observed,
    held: Held,
}

impl<'a> Applying<'a> {
    async fn prepare(
        call: &'a Call<'a>,
        prior: Option<&State<Status>>,
        before: Option<&Status>,
    ) -> Result<Self, Diagnostic> {
        let unknown = || Diagnostic::bug("The arguments are unknown during apply.");
        let files = call
            .files(&call::sources(call.arguments)?.ok_or_else(unknown)?)
            .await?;
        let digests = call::digests(&files);
        if (call.arguments.known::<Pin>()?).is_some_and(|pin| pin.digests != digests) {
            return Err(messages::files_changed());
        }
        let packages = call.packages(&files)?.ok_or_else(unknown)?;

        let operation = prior.map_or(Operation::Create, |_| Operation::Update);
        let (session, cluster_uid) = call.connect(operation).await?;
        if let Some(prior) = prior.filter(|prior| prior.status.cluster_uid != cluster_uid) {
            let was_planned = prior.status.has_drift(&Drift::OtherCluster)
                || prior.private.contains_key(state::UNSEEN);
            if !was_planned && !prior.status.is_rebuilt(session.api().server()) {
                return Err(messages::wrong_cluster(
                    &prior.status,
                    session.api().server(),
                ));
            }
            call.cx.warn(messages::other_cluster());
        }
        let (held, behaviour) = (
            Held::of(before, &cluster_uid),
            call.arguments.get::<Behaviour>()?,
        );
        let leaving = Removal::new(&packages, &held, &behaviour).uninstalled;
        let (observed, in_use) = tokio::try_join!(
            call.observe(&session, &packages, &held),
            observe::in_use(&session, &leaving)
        )
        .map_err(|error| call.unread(&error))?;
        let mut problems = checks::problems(&packages, &leaving, &observed);
        problems.extend(in_use);
        if !problems.is_empty() {
            return Err(messages::refusal(&problems));
        }
        if let Some(error) =
            messages::no_cert_manager(&checks::lacking_cert_manager(&packages, &observed), true)
        {
            return Err(error);
        }
        Ok(Self {
            call,
            session,
            cluster_uid,
            digests,
            packages,
            behaviour,
            observed,
            held,
        })
    }

    async fn run(&mut self) -> Result<(), Diagnostic> {
        let (packages, behaviour) = (&self.packages, &self.behaviour);
        let removal = Removal::new(packages, &self.held, behaviour);
        for stage in steps::installs(packages, &self.held, &self.observed, behaviour) {
            let installs: Vec<_> = stage.values().map(|queue| self.install(queue)).collect();
            let mut errors = Vec::new();
            for (name, Installing { reached, result }) in
                join_all(installs).await.into_iter().flatten()
            {
                if let Some(mut reached) = reached {
                    if let Some(earlier) =
                        self.held.providers.get(&name).filter(|_| result.is_err())
                    {
                        reached.version.clone_from(&earlier.version);
                    }
                    self.held.providers.insert(name, reached);
                }
                errors.extend(result.err());
            }
            messages::first_of(errors, |warning| self.call.cx.warn(warning))?;
        }
        remove(self.call, &self.session, &mut self.held, removal).await
    }

    /// One after the other, until one fails.
    async fn install(&self, queue: &[Install<'_>]) -> Vec<(Name, Installing)> {
        let mut done = Vec::new();
        for install in queue {
            let name = &install.package.name;
            let installing = match self.call.release(name) {
                Ok(release) => Box::pin(release.install(&self.session, install)).await,
                Err(error) => Installing {
                    reached: None,
                    result: Err(error),
                },
            };
            let has_failed = installing.result.is_err();
            done.push((name.clone(), installing));
            if has_failed {
                break;
            }
        }
        done
    }

    fn status(&self) -> Status {
        Status {
            id: state::ID.to_owned(),
            digests: self.digests.clone(),
            installed: self.held.by_label(),
            drift: Vec::new(),
            cluster_uid: self.cluster_uid.clone(),
            cluster_address: self.session.api().server().to_owned(),
            unfinished: false,
        }
    }
}

async fn remove(
    call: &Call<'_>,
    session: &Session,
    held: &mut Held,
    Removal { uninstalled, left }: Removal,
) -> Result<(), Diagnostic> {
    for name in uninstalled {
        call.release(&name)?
            .uninstall(session, &held.providers[&name])
            .await?;
        held.providers.remove(&name);
    }
    held.providers.retain(|name, _| !left.contains(name));
    call.warn(messages::left_running(&left));
    Ok(())
}

pub async fn delete(
    call: &Call<'_>,
    status: &Status,
    successor: Successor,
) -> Result<(), Diagnostic> {
    let is_retried = status.unfinished && successor == Successor::Same;
    let behaviour: Behaviour = call.arguments.get()?;
    if behaviour.keep_on_destroy && !is_retried {
        return Ok(());
    }
    let (session, cluster_uid) = call.connect(Operation::Delete).await?;
    if cluster_uid != status.cluster_uid {
        if !status.is_rebuilt(session.api().server()) {
            return Err(messages::wrong_cluster(status, session.api().server()));
        }
        call.cx.warn(messages::other_cluster());
        return Ok(());
    }
    if is_retried {
        let spared = &call.cx.provider.spared;
        spared
            .lock()
            .insert(state::SPARED.to_owned(), serde_json::json!(status));
        return Ok(());
    }
    let mut held = Held::of(Some(status), &cluster_uid);
    let removal = Removal::new(&[], &held, &behaviour);
    let in_use = observe::in_use(&session, removal.last())
        .await
        .map_err(|error| call.unread(&error))?;
    if !in_use.is_empty() {
        return Err(messages::refusal(&in_use));
    }
    remove(call, &session, &mut held, removal).await
}
