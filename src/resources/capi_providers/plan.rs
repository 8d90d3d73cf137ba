//! Terraform's plan: which files are promised, whether the cluster needs any write, and the preview.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use apiserver::Session;
use tokio::time::Instant;

use super::{
    call::{self, Call},
    messages, observe,
    rules::{checks, name::Name, package::Package},
    schema::{Behaviour, Providers, Settings, Status},
    source::Source,
    state::{self, Held},
    steps::{self, Removal},
};
use crate::{
    resources::{arguments::Operation, clusters::Unusable},
    terraform::{Diagnostic, Plan, State},
};

pub async fn plan(
    call: &Call<'_>,
    prior: Option<&State<Status>>,
    plan: &mut Plan,
) -> Result<(), Diagnostic> {
    plan.set("id", state::ID);
    plan.set("drift", [""; 0]);
    plan.set("unfinished", false);
    let sources = call::sources(call.arguments)?;
    if let (Some(prior), Some(sources)) = (prior, &sources)
        && is_settled(call, prior, sources).await
    {
        // With the whole status known, an update has nothing to ask of the cluster.
        for attribute in ["digests", "installed", "cluster_uid", "cluster_address"] {
            plan.keep(attribute);
        }
        return Ok(());
    }
    plan.update();
    let provider = &call.cx.provider;
    provider
        .fleet
        .awaits_providers
        .store(true, Ordering::Relaxed);
    let Some(sources) = sources else {
        return Ok(());
    };
    let checked = async {
        let files = call.files(&sources).await?;
        plan.set("digests", call::digests(&files));
        match call.packages(&files)? {
            Some(packages) => preview(call, prior.map(|prior| &prior.status), &packages).await,
            None => Ok(()),
        }
    };
    match checked.await {
        // The CLI has dropped the state of the failed create. The apply meets this fault too, and can save that again.
        Err(_) if provider.spared.lock().contains_key(state::SPARED) => Ok(()),
        other => other,
    }
}

/// Whether the cluster has all that the arguments ask for. Nothing is downloaded to tell.
async fn is_settled(call: &Call<'_>, prior: &State<Status>, sources: &[Source]) -> bool {
    let (arguments, status) = (call.arguments, &prior.status);
    if !(arguments.same::<Providers>(&prior.arguments)
        && arguments.same::<Settings>(&prior.arguments))
        || status.unfinished
        || !status.drift.is_empty()
        || status.installed.values().any(|one| one.token().is_none())
        || prior.private.contains_key(state::UNSEEN)
    {
        return false;
    }
    for source in sources.iter().filter(|source| source.is_local()) {
        match source.read(&call.cx.provider.charts).await {
            Ok(files) if status.digests.get(&source.name.to_string()) != Some(&files.digest()) => {
                return false;
            }
            Ok(_) => {}
            // What is installed does not need its files, and a destroy makes this plan too.
            Err((file, error)) => call.cx.warn(messages::not_compared(source, &file, &error)),
        }
    }
    true
}

async fn preview(
    call: &Call<'_>,
    prior: Option<&Status>,
    packages: &[Package],
) -> Result<(), Diagnostic> {
    let session = match call.session(Operation::Read) {
        Err(absent @ Unusable::Absent(_)) if prior.is_none() => {
            call.cx.warn(absent.postponed());
            None
        }
        other => other?,
    };
    let Some(session) = session else {
        return Ok(());
    };
    let behaviour: Behaviour = call.arguments.known()?.unwrap_or_default();
    let looking = async {
        let first = if prior.is_none() {
            session.within(call.cx.provider.briefly())
        } else {
            session.clone()
        };
        let held = Held::of(prior, &first.cluster_uid().await?);
        let observed = call.observe(&session, packages, &held).await?;
        let leaving = Removal::new(packages, &held, &behaviour).uninstalled;
        let in_use = observe::in_use(&session, &leaving).await?;
        Ok::<_, apiserver::Error>((held, observed, leaving, in_use))
    };
    let (held, observed, leaving, in_use) = match looking.await {
        Err(error) if (prior.is_none() || error.is(403)) && !session.is_cancelled() => {
            call.reporter.warn(messages::unchecked(&error));
            return Ok(());
        }
        other => other.map_err(|error| call.unread(&error))?,
    };
    let problems = checks::problems(packages, &leaving, &observed);
    if !problems.is_empty() {
        return Err(messages::refusal(&problems));
    }
    // The same apply may install the one and delete the others, so these only warn.
    let warnings = [
        messages::no_cert_manager(&checks::lacking_cert_manager(packages, &observed), false),
        messages::may_be_in_use(&in_use),
        messages::versions(packages, &observed, &leaving),
    ];
    call.warn(warnings.into_iter().flatten());
    let stages = steps::installs(packages, &held, &observed, &behaviour);
    let installs: Vec<_> = stages.iter().flat_map(BTreeMap::values).flatten().collect();
    for install in installs {
        let name = &install.package.name;
        let session = renewed(call, &session)?.cached(&format!("preview {name}"));
        call.release(name)?.preview(&session, install).await?;
    }
    preview_removal(call, &session, &held, &leaving).await
}

async fn preview_removal(
    call: &Call<'_>,
    session: &Session,
    held: &Held,
    leaving: &[Name],
) -> Result<(), Diagnostic> {
    for name in leaving {
        let (release, session) = (call.release(name)?, renewed(call, session)?);
        release
            .preview_uninstall(&session, &held.providers[name])
            .await;
    }
    Ok(())
}

/// Each provider has the whole time for a read.
fn renewed(call: &Call<'_>, session: &Session) -> Result<Session, Diagnostic> {
    Ok(session.until(Instant::now() + state::allowed(call.arguments, Operation::Read)?))
}

/// Only the apply refuses, since the same plan may destroy the Clusters first.
pub async fn destroy(call: &Call<'_>, status: &Status) -> Result<(), Diagnostic> {
    let behaviour: Behaviour = call.arguments.get()?;
    if behaviour.keep_on_destroy {
        return Ok(());
    }
    let Ok(Some(session)) = call.session(Operation::Read) else {
        return Ok(());
    };
    let held = match session.cluster_uid().await {
        Ok(uid) => Held::of(Some(status), &uid),
        Err(error) => {
            call.reporter.warn(messages::unchecked(&error));
            return Ok(());
        }
    };
    let removal = Removal::new(&[], &held, &behaviour);
    let in_use = observe::in_use(&session, removal.last()).await;
    call.warn(messages::may_be_in_use(&in_use.unwrap_or_default()));
    preview_removal(call, &session, &held, &removal.uninstalled).await
}
