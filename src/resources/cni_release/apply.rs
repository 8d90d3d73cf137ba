//! Create, update and destroy: from Terraform's call to the engine's, and back to state.

use manifest::{Ownership, Token};
use release::Reviewed;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    call::{Call, Phase, Target},
    config,
    fault::Fault,
    inputs, messages,
    preview::Preview,
    review,
    schema::{Behaviour, Outlook, Promise, Status, TargetArguments, allowed},
    state,
};
use crate::{
    resources::{arguments::Operation, clusters::Clusters, report::Reporter},
    terraform::{Attributes, Context, Diagnostic, Outcome, State, Successor},
};

pub async fn apply(
    cx: &Context<Clusters>,
    planned: &Attributes,
    prior: Option<&State<Status>>,
) -> Result<Outcome<Status>, Diagnostic> {
    let arguments: TargetArguments = planned.get()?;
    let call = Call::new(cx, config::id(planned)?, arguments.tenant.clone());
    let call = call.with_state(state::at_same_target(planned, prior));
    let (verb, operation) = operation(prior);
    let deadline = Instant::now() + allowed(planned, operation)?;
    // The failed create that this one resumes. Terraform has dropped its state, so a failure must save it again.
    let spared = call.place(&arguments).filter(|_| prior.is_none());
    let spared = spared.and_then(|place| cx.provider.spared.lock().remove(&call.key(&place)));
    let spared: Option<Status> = spared.and_then(|status| serde_json::from_value(status).ok());
    let attempt = async {
        let target = call.resolve_patiently(&arguments, deadline).await?;
        target.session.api().may_be_starting();
        let outcome = Box::pin(apply_at(&call, &target, planned, prior, spared.as_ref())).await;
        call.server_warnings(&target.session);
        outcome
    };
    let (error, status) = match attempt.await {
        Ok(Ok(status)) => return Ok(Outcome::Done(status)),
        Ok(Err(stopped)) => stopped,
        Err(fault) => (call.to_diagnostic(verb, fault), None),
    };
    Ok(Outcome::Failed {
        error,
        status: status.or(spared),
    })
}

/// With its verb, which reads after "Cannot".
fn operation(prior: Option<&State<Status>>) -> (&'static str, Operation) {
    prior.map_or(("install", Operation::Create), |_| {
        ("update", Operation::Update)
    })
}

/// The status, or else what stopped the engine and what to save in spite of that.
type Applied = Result<Status, (Diagnostic, Option<Status>)>;

async fn apply_at(
    call: &Call<'_>,
    target: &Target,
    planned: &Attributes,
    prior: Option<&State<Status>>,
    spared: Option<&Status>,
) -> Result<Applied, Fault> {
    let (session, (verb, operation)) = (&target.session, operation(prior));
    let cached = session.cached(&call.topic(Phase::Apply));
    let spec = inputs::spec(call, planned, operation, Some(&cached)).await?;
    let chart = config::chart(
        &call.cx.provider,
        planned,
        planned.known()?.unwrap_or_default(),
    )?;
    let (Some(mut spec), Some(mut chart)) = (spec, chart) else {
        return Err(Diagnostic::bug("The arguments are unknown during apply.").into());
    };
    let cluster_uid = cached.cluster_uid().await?;
    let address = session.api().server();
    if let Some(prior) = state::at_same_target(planned, prior) {
        spec.reviewed = check_planned_cluster(call, prior, &cluster_uid, address)?;
    }
    check_import(call, planned, prior, &cluster_uid, address)?;
    let resumed = spared.filter(|spared| spared.cluster_uid.as_ref() == Some(&cluster_uid));
    spec.reviewed = spec.reviewed.or(resumed.map(state::reviewed));
    let ownership = match resumed.and_then(|spared| Token::parse(spared.owner_token.as_deref()?)) {
        Some(token) => Ownership::Owned(token),
        None => ownership_in(call, prior, &cluster_uid),
    };
    state::add_prior(&mut spec, planned, prior, &ownership, &call.reporter)?;
    let promised = planned.known::<Promise>()?.map(|promise| promise.changes);
    spec.promised = promised
        .iter()
        .flatten()
        .map(|entries| review::promised(entries))
        .next();

    let engine = call.engine(Some(target));
    let outcome = release::apply(&engine, session, cached, &spec, &ownership, &mut chart).await;
    let (id, cluster) = (&call.subject.id, (cluster_uid.as_str(), address));
    let management = || management_uid(call, planned, prior);
    let status = |reached| state::status(id, reached, chart.digest(), cluster, management());
    Ok(match outcome {
        Ok(ref reached) => {
            let mut status = status(reached);
            let entries =
                || review::entries(&reached.changes, None, &call.reporter.redactor.lock());
            status.changes = promised.unwrap_or_else(|| planned.is_set("review").then(entries));
            status.set_aside = prior.and_then(state::still_aside);
            status.on_destroy = match planned.known::<Outlook>()? {
                Some(kept) => kept.on_destroy,
                // The release is in place, so a fault here must not fail the apply. Refresh fills it in.
                None => (release::outline_uninstall(&engine, session, &spec, &reached.record)
                    .await
                    .ok())
                .and_then(|changes| state::on_destroy(planned, &changes, &call.reporter).ok()),
            };
            if let Some(metadata) = status.metadata.as_mut().filter(|_| spec.decoys.is_some()) {
                metadata.values =
                    shown(config::public_values(planned, None)?.into(), &call.reporter).to_string();
                metadata.notes =
                    release::open_notes(&engine, session, &spec, &mut chart, &reached.record).await;
            }
            Ok(status)
        }
        Err(stopped) => {
            let saved = (stopped.reached.as_ref()).and_then(|reached| {
                state::after_failure(planned, prior, &ownership, reached, status(reached))
            });
            let is_untracked = prior.is_none() && spared.is_none() && saved.is_none();
            let message = (call.subject).stopped(verb, *stopped, &spec.options, is_untracked);
            Err((call.reporter.redact(message), saved))
        }
    })
}

/// A plan that has promised the cluster has promised this too.
fn management_uid(
    call: &Call<'_>,
    planned: &Attributes,
    prior: Option<&State<Status>>,
) -> Option<String> {
    match prior.filter(|_| planned.is_set("cluster_uid")) {
        Some(prior) => prior.status.management_uid.clone(),
        None => call.management_uid.get().cloned(),
    }
}

/// A value as `metadata` has it.
fn shown(value: Value, reporter: &Reporter) -> Value {
    match value {
        // The chart may have made it a Secret's data.
        Value::String(text) => reporter.redact_text(&text).into(),
        // Helm reads every number in YAML as a float, and Go writes a whole one with no fraction.
        Value::Number(ref number) => (number.to_string().strip_suffix(".0"))
            .and_then(|whole| whole.parse::<i64>().ok())
            .map_or(value, Value::from),
        Value::Array(items) => items
            .into_iter()
            .map(|item| shown(item, reporter))
            .collect(),
        Value::Object(map) => map
            .into_iter()
            .map(|(key, item)| (key, shown(item, reporter)))
            .collect(),
        Value::Null | Value::Bool(_) => value,
    }
}

/// Refuses another cluster than the plan saw. Returns what the plan saw in this one.
fn check_planned_cluster(
    call: &Call<'_>,
    prior: &State<Status>,
    cluster_uid: &str,
    address: &str,
) -> Result<Option<Reviewed>, Fault> {
    let is_home = prior.status.cluster_uid.as_deref() == Some(cluster_uid);
    if is_home && state::was_planned_elsewhere(prior) {
        return Err(messages::planned_elsewhere(&call.subject).into());
    }
    if !state::was_planned_at_home(prior) {
        return Ok(None);
    }
    check_cluster(call, prior, cluster_uid, address)?;
    Ok(is_home.then(|| state::reviewed(&prior.status)))
}

/// Refuses another cluster than an import has read. Its apply takes over whatever has that name.
pub fn check_import(
    call: &Call<'_>,
    arguments: &Attributes,
    prior: Option<&State<Status>>,
    cluster_uid: &str,
    address: &str,
) -> Result<(), Fault> {
    let is_astray = |prior: &State<Status>| {
        state::ownership(prior) == Ownership::Imported && !call.is_own(prior, cluster_uid, address)
    };
    if state::at_same_target(arguments, prior).is_some_and(is_astray) {
        return Err(messages::imported_elsewhere(&call.subject, address).into());
    }
    Ok(())
}

/// Refuses another cluster than the state's own, unless that has been rebuilt.
fn check_cluster(
    call: &Call<'_>,
    prior: &State<Status>,
    cluster_uid: &str,
    address: &str,
) -> Result<(), Fault> {
    if call.is_own(prior, cluster_uid, address) {
        return Ok(());
    }
    Err(Fault::WrongCluster {
        expected: prior.status.cluster_address.clone().unwrap_or_default(),
        found: address.to_owned(),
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
        call.warn(call.subject.other_cluster());
    }
    ownership
}

pub async fn delete(
    cx: &Context<Clusters>,
    prior: &State<Status>,
    successor: Successor,
) -> Result<(), Diagnostic> {
    let (call, arguments) = Call::stored(cx, prior)?;
    if let Some(place) = state::place_of_retry(prior, successor) {
        check_retry(&call, prior, &arguments, place)
            .map_err(|fault| call.to_diagnostic("resume", fault))?;
        let status = serde_json::json!(prior.status);
        cx.provider.spared.lock().insert(call.key(place), status);
        return Ok(());
    }
    if prior.arguments.get::<Behaviour>()?.keep_on_destroy {
        return Ok(());
    }
    check_bound(prior)?;
    let mut spec = state::stored_spec(prior, Operation::Delete, &call.reporter)?;
    spec.reviewed = state::was_planned_at_home(prior).then(|| state::reviewed(&prior.status));
    let removal = async {
        let session = match call
            .resolve_patiently(&arguments, Instant::now() + spec.options.timeout)
            .await
        {
            Err(Fault::NoSuchTenant(_)) => return Ok(()),
            other => other?.session,
        };
        let cluster_uid = session.cluster_uid().await?;
        check_cluster(&call, prior, &cluster_uid, session.api().server())?;
        if prior.status.cluster_uid != Some(cluster_uid) {
            call.warn(call.subject.deleted_nothing());
            return Ok(());
        }
        // The CLI does not plan the delete half of every replacement.
        Preview::new(&call, &prior.arguments, false)?
            .check_uninstall(&session, &spec)
            .await?;
        Ok(release::uninstall(
            &call.engine(None),
            &session,
            &spec,
            state::token(prior).as_ref(),
        )
        .await?)
    };
    removal
        .await
        .map_err(|fault| call.reporter.redact(call.subject.not_uninstalled(fault)))
}

/// Refuses a retry whose connection has turned elsewhere since its plan. It would forget what the failed create left.
fn check_retry(
    call: &Call<'_>,
    prior: &State<Status>,
    arguments: &TargetArguments,
    planned: &str,
) -> Result<(), Fault> {
    let is_pinned = arguments.tenant.is_none() && state::was_planned_at_home(prior);
    match (prior.status.cluster_address.clone(), call.place(arguments)) {
        (Some(expected), Some(found)) if is_pinned && found != planned && found != expected => {
            Err(Fault::WrongCluster { expected, found })
        }
        _ => Ok(()),
    }
}

/// Refuses to delete by a state that does not know its cluster.
pub fn check_bound(prior: &State<Status>) -> Result<(), Diagnostic> {
    match prior.status.cluster_uid {
        Some(_) => Ok(()),
        None => Err(messages::unknown_cluster(&prior.status.id)),
    }
}
