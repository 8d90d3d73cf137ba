//! Deleting a root and its parts.

use std::{collections::BTreeMap, mem::take, slice::from_ref};

use apiserver::{Deletion, Patch, Session};
use manifest::{Object, ObjectRef, health::is_crd};
use serde_json::json;

use super::steps::save;
use crate::{
    api::{bundle::is_running, hold, refs},
    lifecycle::{
        context::Context,
        diagnose,
        error::{Error, Event},
        holds,
        observe::related,
        plan::destroy::{Destroy, Remains, heir, plan},
        prune,
        record::{Create, RECORD_MANAGER, Record, Role},
        spec::{Prior, Spec, Written},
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
    let mut remains = observe(cx, &kinds).await?;
    let record = remains.root.as_ref().map(Record::on).unwrap_or_default();
    kinds.extend(record.entries().iter().map(|entry| entry.object.clone()));
    let held = take(&mut remains.held);
    match plan(&cx.owner, prior, is_resumed, remains)? {
        Destroy::Delete { leaving, .. } => {
            for cluster in &held {
                holds::lift(&cx.session, cluster, &cx.owner.id).await?;
            }
            cx.session.wait_gone(&Vec::from_iter(&leaving)).await?;
        }
        other => return execute(cx, &cx.session, prior, other, &kinds).await,
    }
    let delete = async |session: Session| {
        // The Lease's last holder may have written since.
        let plan = plan(&cx.owner, prior, false, observe(cx, &kinds).await?)?;
        execute(cx, &session, prior, plan, &kinds).await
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
        cluster_uid: cx.cluster_uid().await?,
        ..Remains::default()
    };
    match &remains.root {
        None => remains.has_leftovers = related::has_leftovers(cx, kinds).await?,
        Some(root) if cx.owner.role == Role::Class => {
            let (clusters, strays) = related::clusters_and_strays(cx).await?;
            let held = clusters
                .iter()
                .chain(&strays)
                .filter(|one| cx.owner.holds(one));
            remains.held = held.map(Object::reference).collect();
            remains.clusters = clusters;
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
    prior: &Prior,
    plan: Destroy,
    kinds: &[ObjectRef],
) -> Result<(), Error> {
    let spare = |root| {
        let spared = Written {
            token: Some(prior.ownership.token(None, 0, 0)),
            cluster_uid: prior.cluster_uid.clone(),
            templates: BTreeMap::new(),
            root,
        };
        cx.cache.spare(&cx.owner, spared);
    };
    match plan {
        Destroy::Gone => {}
        Destroy::Resumed(root) => spare(root),
        Destroy::Superseded => cx.warn([Event::LeftToSuccessor]),
        Destroy::Reopen(root, record) => {
            save(session, &root, &record).await?;
            // As it was before, since `take_back` needs the mark of its create.
            spare(Some(root));
        }
        Destroy::Delete {
            root, propagation, ..
        } => {
            if let Some(root) = &root {
                let deletion = Deletion {
                    propagation,
                    ..Deletion::of(root)
                };
                if root.is_terminating() || session.delete(&root.reference(), deletion).await? {
                    // Only now, so that the edit that it was held back from never reaches it.
                    if let Some(class) = hold::holder(root) {
                        holds::lift(session, &root.reference(), &class).await?;
                    }
                    await_root(cx, root).await?;
                }
            }
            let parts = Vec::from_iter(related::owned_parts(cx, kinds).await?);
            let (running, rest): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_running);
            let (mut crds, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_crd);
            delete(cx, session, running).await?;
            bequeath(cx, session, rest.clone()).await?;
            delete(cx, session, rest).await?;
            let deleted = delete(cx, session, crds.clone()).await?;
            crds.retain(|crd| !deleted.contains(crd));
            let left: Vec<_> = crds.iter().map(Object::reference).collect();
            cx.warn((!left.is_empty()).then_some(Event::LeftInUse(left)));
        }
    }
    Ok(())
}

/// What a delete has spared for a create that then failed before it wrote. It goes back into state,
/// so the root must no longer say that any create may resume it.
pub(super) async fn take_back(cx: &Context<'_>, spec: &Spec) -> Option<Written> {
    let spared = cx.cache.take_spared(&cx.owner)?;
    let session = &diagnose::grace(&cx.session);
    if let Ok(Some(root)) = session.get(&cx.owner.root()).await {
        let mut record = Record::on(&root);
        if record.token == spared.token && record.is_abandoned(None) {
            // The root still has the documents of the create that wrote it, and not this one's.
            let begun = (spared.root.as_ref()).and_then(|root| Record::on(root).create);
            record.create = Some(Create {
                lease: String::new(),
                digest: begun.map_or_else(|| spec.digest.clone(), |create| create.digest),
            });
            save(session, &root, &record).await.ok();
        }
    }
    Some(spared)
}

/// Deletes those of `parts` that nothing else needs, and returns them once they are gone.
async fn delete(
    cx: &Context<'_>,
    session: &Session,
    parts: Vec<Object>,
) -> Result<Vec<Object>, Error> {
    let unused = prune::unused(cx, parts).await?;
    session.delete_stages(from_ref(&unused), true).await?;
    Ok(unused)
}

/// Marks each part that another class or tenant lists as that one's, whose destroy will then delete it.
///
/// The heir may be on its way out too, and looks for its parts once its root is gone. So a new mark
/// stands only if that root is still there afterwards.
async fn bequeath(
    cx: &Context<'_>,
    session: &Session,
    mut parts: Vec<Object>,
) -> Result<(), Error> {
    while !parts.is_empty() {
        let neighbours = related::neighbours(cx, &parts).await?;
        let mut marked = Vec::new();
        for part in parts {
            let owner = heir(&part, &neighbours).unwrap_or_else(|| cx.owner.clone());
            if !owner.owns(&part) {
                let mut marks = Object::from(json!({}));
                owner.mark(&mut marks);
                let patch = Patch::Merge(marks.into_json());
                marked.extend(
                    session
                        .patch(&part.reference(), &patch, RECORD_MANAGER)
                        .await?,
                );
            }
        }
        // A webhook that undid a mark would otherwise keep this going.
        marked.retain(|part| heir(part, &neighbours).is_some_and(|heir| heir.owns(part)));
        parts = marked;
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
