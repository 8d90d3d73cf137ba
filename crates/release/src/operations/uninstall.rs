//! Destroy: take the Lease, observe, plan, execute.

use apiserver::Session;
use helm::record::Record;
use manifest::{Object, Snapshot, Token};

use super::{side_deletes, strays};
use crate::{
    context::Context,
    error::Error,
    event::Event,
    execute::{Executor, Progress},
    history::History,
    objects,
    observe::{Observed, observe},
    occupants::leftovers,
    plan::{self, ObjectChange, Plan, Step},
    spec::Spec,
    storage::Storage,
};

/// `held` is the state's token. An imported state may have none.
pub async fn uninstall(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    held: Option<&Token>,
) -> Result<(), Error> {
    let storage = Storage::new(session, cx.id);
    let index = storage.index().await?;
    if index.newest().is_none() {
        return remove(cx, session, spec, held, false).await;
    }
    if is_superseded(cx, &index, held) {
        Box::pin(strays::report_at_parting(cx, session)).await;
        return Ok(());
    }
    let work = |session: Session| async move { remove(cx, &session, spec, held, true).await };
    match storage.with_lease(index.newest(), work).await {
        // The namespace is going and takes the records with it, but not what lies outside it.
        Err(error) if error.is_namespace_terminating() => {
            remove(cx, session, spec, held, false).await
        }
        // The Lease goes with the last record, so it can vanish while that delete is being repeated.
        Ok(Err(Error::Cluster(apiserver::Error::LeaseLost { .. })))
            if storage.index().await?.is_absent() =>
        {
            Ok(())
        }
        other => other?,
    }
}

/// The plan that [`uninstall`] would run now. `None` if the release has become another state's than `held`.
pub async fn preview_uninstall(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    held: Option<&Token>,
) -> Result<Option<Plan>, Error> {
    let mut observed = observe(cx, session).await?;
    if held.is_some() && is_superseded(cx, &observed.history, held) {
        return Ok(None);
    }
    let mut plan = decide(cx, session, spec, &mut observed, true).await?;
    side_deletes::note(session, cx.id, &mut plan).await;
    plan.occupied()
        .into_iter()
        .for_each(|event| cx.report(event));
    Ok(Some(plan))
}

/// What an uninstall of `record` would do, without a look at its objects.
pub async fn outline_uninstall(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    record: &Record,
) -> Result<Vec<ObjectChange>, Error> {
    let written = objects::written(&record.manifest, cx.id, Some(&*session.discover().await?))?;
    Ok(plan::outline(
        record,
        &written,
        &Snapshot::default(),
        &spec.options,
    ))
}

async fn decide(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    observed: &mut Observed,
    can_create: bool,
) -> Result<Plan, Error> {
    if let Some(record) = observed.history.newest_record() {
        cx.learn_values(record, &spec.values);
    } else if observed.history.newest().is_none() {
        let found = leftovers(session, cx.id).await?;
        let references: Vec<_> = found.iter().map(Object::reference).collect();
        observed.live = session.get_all(references).await?;
    }
    let plan = plan::uninstall(cx.id, observed, &spec.options, can_create);
    Ok(
        if observed
            .read_occupants(session, cx.id, &spec.options, &plan.deletes())
            .await?
        {
            plan::uninstall(cx.id, observed, &spec.options, can_create)
        } else {
            plan
        },
    )
}

/// Refuses to delete what Terraform's plan may not have shown.
async fn check_reviewed(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    history: &History,
    plan: &Plan,
) -> Result<(), Error> {
    let Some(reviewed) = &spec.reviewed else {
        return Ok(());
    };
    let mut listed = None;
    if let Some(seen) = reviewed.overtaken_in(history) {
        let record = Storage::new(session, cx.id)
            .record_in(history, seen)
            .await?;
        let manifest = record.map(|record| record.manifest).unwrap_or_default();
        let written = objects::written(&manifest, cx.id, Some(&*session.discover().await?))?;
        listed = Some(written.iter().map(Object::key).collect());
    }
    reviewed.check_deletes(&plan.deletes(), listed.as_ref())
}

fn is_superseded(cx: &Context<'_>, history: &History, held: Option<&Token>) -> bool {
    let is_superseded = history.token().is_some_and(|live| live.supersedes(held));
    if is_superseded {
        cx.report(Event::LeftToSuccessor);
    }
    is_superseded
}

async fn remove(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    held: Option<&Token>,
    can_create: bool,
) -> Result<(), Error> {
    let mut is_unfinished = None;
    loop {
        let mut observed = observe(cx, session).await?;
        if is_superseded(cx, &observed.history, held) {
            strays::report(cx, session, None, &observed).await;
            return Ok(());
        }
        let (plan, options) = (
            decide(cx, session, spec, &mut observed, can_create).await?,
            &spec.options,
        );
        let history = &observed.history;
        check_reviewed(cx, session, spec, history, &plan).await?;
        // Only the first pass can tell, since it marks the record `uninstalling`.
        let is_unfinished = *is_unfinished
            .get_or_insert(history.newest().is_some() && history.last_deployed().is_none());
        let executor = Executor {
            cx,
            session,
            options,
            history,
        };
        // Before the deletes, since a retry that finds no record could not tell.
        if !plan.steps.contains(&Step::ObserveAgain) {
            let kept = plan.kept().map(Event::Kept);
            (plan.occupied().into_iter().chain(kept)).for_each(|event| cx.report(event));
        }
        if executor.execute(&plan).await.result? == Progress::Done {
            if is_unfinished {
                strays::report(cx, session, Some(&plan), &observed).await;
            }
            return Ok(());
        }
    }
}
