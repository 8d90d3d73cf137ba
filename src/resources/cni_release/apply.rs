//! Create, update and destroy: from Terraform's call to the engine's, and back to state.

use manifest::Ownership;
use tokio::time::Instant;

use super::{
    call::{Call, Phase, Target},
    fault::Fault,
    messages,
    schema::{Behaviour, Status, TargetArguments},
    state,
};
use crate::{
    resources::{arguments::Operation, clusters::Clusters, ownership},
    terraform::{Attributes, Context, Diagnostic, Outcome, State, Successor},
};

pub async fn apply(
    cx: &Context<Clusters>,
    planned: &Attributes,
    prior: Option<&State<Status>>,
) -> Result<Outcome<Status>, Diagnostic> {
    let arguments: TargetArguments = planned.get()?;
    let call = Call::new(cx, state::id(planned)?, arguments.tenant.clone());
    let (verb, operation) = prior.map_or(("install", Operation::Create), |_| {
        ("update", Operation::Update)
    });
    let deadline = Instant::now() + state::allowed(planned, operation)?;
    let attempt = async {
        let target = call.resolve_patiently(&arguments, deadline).await?;
        target.session.api().may_be_starting();
        let outcome = apply_at(&call, &target, planned, prior, operation).await;
        call.reporter
            .server_warnings(&target.session, &call.subject.to_string());
        outcome
    };
    let (fault, status) = match attempt.await {
        Ok(Ok(status)) => return Ok(Outcome::Done(status)),
        Ok(Err(stopped)) => stopped,
        Err(fault) => (fault, None),
    };
    let error = call.to_diagnostic(verb, fault);
    Ok(Outcome::Failed { error, status })
}

/// The status, or else what stopped the engine and what to save in spite of that.
type Applied = Result<Status, (Fault, Option<Status>)>;

async fn apply_at(
    call: &Call<'_>,
    target: &Target,
    planned: &Attributes,
    prior: Option<&State<Status>>,
    operation: Operation,
) -> Result<Applied, Fault> {
    let session = &target.session;
    let spec = state::spec(
        planned,
        operation,
        Some(session.api().server()),
        &call.reporter,
    )?;
    let chart = state::chart(
        &call.cx.provider,
        planned,
        planned.known()?.unwrap_or_default(),
    )?;
    let (Some(mut spec), Some(mut chart)) = (spec, chart) else {
        return Err(Diagnostic::bug("The arguments are unknown during apply.").into());
    };
    let cached = session.cached(&call.topic(Phase::Apply));
    let cluster_uid = cached.cluster_uid().await?;
    let ownership = ownership_in(call, prior, &cluster_uid);
    spec.applied = prior
        .filter(|_| matches!(ownership, Ownership::Owned(_)))
        .map(state::applied_revision);

    let engine = call.engine(Some(target));
    let outcome = release::apply(&engine, session, cached, &spec, &ownership, &mut chart).await;
    let status = |reached| state::status(&call.subject.id, reached, chart.digest(), &cluster_uid);
    Ok(match outcome {
        Ok(ref reached) => Ok(status(reached)),
        Err(stopped) => {
            let saved = (stopped.reached.as_ref()).and_then(|reached| {
                state::after_failure(planned, prior, &ownership, reached, status(reached))
            });
            Err((stopped.error.into(), saved))
        }
    })
}

/// As [`state::ownership_in`]. It warns if the cluster is another than before.
pub fn ownership_in(
    call: &Call<'_>,
    prior: Option<&State<Status>>,
    cluster_uid: &str,
) -> Ownership {
    let ownership = state::ownership_in(prior, cluster_uid);
    if prior.is_some() && ownership == Ownership::New {
        call.reporter.warn(call.subject.other_cluster());
    }
    ownership
}

pub async fn delete(
    cx: &Context<Clusters>,
    prior: &State<Status>,
    successor: Successor,
) -> Result<(), Diagnostic> {
    let is_kept = prior.arguments.get::<Behaviour>()?.keep_on_destroy;
    if is_kept || ownership::is_resumed(prior.status.unfinished, successor) {
        return Ok(());
    }
    check_bound(prior)?;
    let arguments: TargetArguments = prior.arguments.get()?;
    let call = Call::new(cx, state::id(&prior.arguments)?, arguments.tenant.clone());
    let options = state::options(&prior.arguments, Operation::Delete)?;
    let removal = async {
        let session = match call
            .resolve_patiently(&arguments, Instant::now() + options.timeout)
            .await
        {
            Err(Fault::NoSuchTenant(_)) => return Ok(()),
            other => other?.session,
        };
        if prior.status.cluster_uid != Some(session.cluster_uid().await?) {
            call.reporter.warn(call.subject.deleted_nothing());
            return Ok(());
        }
        Ok(release::uninstall(
            &call.engine(None),
            &session,
            &options,
            state::token(prior).as_ref(),
        )
        .await?)
    };
    removal
        .await
        .map_err(|fault| call.to_diagnostic("uninstall", fault))
}

/// Refuses to delete by a state that does not know its cluster.
pub fn check_bound(prior: &State<Status>) -> Result<(), Diagnostic> {
    match prior.status.cluster_uid {
        Some(_) => Ok(()),
        None => Err(messages::unknown_cluster(&prior.status.id)),
    }
}
