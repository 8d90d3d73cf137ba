//! Deleting a root and its parts.

use apiserver::{Deletion, Session};
use manifest::{Object, ObjectRef};

use super::steps::save;
use crate::{
    api::{bundle::is_running, refs},
    lifecycle::{
        context::Context,
        diagnose,
        error::{Error, Event},
        observe::related,
        plan::destroy::{Destroy, Remains, plan},
        prune,
        record::{Record, Role},
        spec::{Prior, Spec},
        watch,
    },
};

/// `is_resumed` says that this delete only clears the way for the retry of a failed create.
pub async fn destroy(
    cx: &Context<'_>,
    spec: Option<&Spec>,
    prior: &Prior,
    is_resumed: bool,
) -> Result<(), Error> {
    let parts = spec.iter().flat_map(|spec| &spec.bundle.others);
    let mut kinds: Vec<_> = parts.map(Object::reference).collect();
    let remains = observe(cx, &kinds).await?;
    let record = remains.root.as_ref().map(Record::on).unwrap_or_default();
    kinds.extend(record.entries().iter().map(|entry| entry.object.clone()));
    match plan(&cx.owner, prior, is_resumed, remains)? {
        Destroy::Delete { leaving, .. } => cx.session.wait_gone(&Vec::from_iter(&leaving)).await?,
        other => return execute(cx, &cx.session, other, &kinds).await,
    }
    let delete = async |session: Session| {
        // The Lease's last holder may have written since.
        let plan = plan(&cx.owner, prior, false, observe(cx, &kinds).await?)?;
        execute(cx, &session, plan, &kinds).await
    };
    let (namespace, lease) = (&cx.owner.id.namespace, cx.owner.lease_name());
    match cx
        .session
        .with_lease(namespace, &lease, None, &delete)
        .await
    {
        // Nothing can be created in a namespace that is being deleted, so no one else writes there.
        Err(error) if error.is_namespace_terminating() => delete(cx.session.clone()).await,
        other => other?,
    }
}

async fn observe(cx: &Context<'_>, kinds: &[ObjectRef]) -> Result<Remains, Error> {
    let mut remains = Remains {
        root: cx.root().await?,
        ..Remains::default()
    };
    match &remains.root {
        None => remains.has_leftovers = related::has_leftovers(cx, kinds).await?,
        Some(root) if cx.owner.role == Role::Class => {
            remains.clusters = related::clusters(cx).await?;
            if Record::on(root).inventory.is_some() {
                let mut templates = refs::all(root);
                templates.retain(refs::Ref::is_required);
                remains.templates = watch::get_targets(&cx.session, &templates).await?;
            }
        }
        Some(_) => {}
    }
    Ok(remains)
}

async fn execute(
    cx: &Context<'_>,
    session: &Session,
    plan: Destroy,
    kinds: &[ObjectRef],
) -> Result<(), Error> {
    match plan {
        Destroy::Gone | Destroy::Resumed => {}
        Destroy::Superseded => cx.warn([Event::LeftToSuccessor]),
        Destroy::Reopen(root, record) => drop(save(session, &root, &record).await?),
        Destroy::Delete {
            root, propagation, ..
        } => {
            if let Some(root) = &root {
                let deletion = Deletion {
                    propagation,
                    ..Deletion::of(root)
                };
                if root.is_terminating() || session.delete(&root.reference(), deletion).await? {
                    await_root(cx, root).await?;
                }
            }
            let parts = related::owned_parts(cx, kinds).await?;
            let (running, rest) = parts.into_iter().partition(is_running);
            for parts in [running, rest] {
                let unused = prune::unreferenced(cx, parts).await?;
                session.delete_stages(&[unused], true).await?;
            }
        }
    }
    Ok(())
}

pub(super) async fn await_root(cx: &Context<'_>, root: &Object) -> Result<(), Error> {
    match cx.session.wait_gone(&[root]).await {
        Err(cause) if cx.owner.role == Role::Tenant => {
            let seen = diagnose::gather(&cx.session, &cx.owner.id, &cause).await;
            Err(Error::Undeleted(cause, seen))
        }
        other => Ok(other?),
    }
}
