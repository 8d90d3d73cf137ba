//! Deleting: the root first, then what runs, and only then the templates and credentials that those needed.

use std::collections::BTreeSet;

use apiserver::{Deletion, Error, Propagation, Query, Session};
use capi::api::{GROUP, cluster, refs};
use futures::future::try_join_all;
use manifest::{Json, Object};

use super::{
    Failure, Holding, Job, Record, Role, Standing, Wanted, diagnose,
    survey::{has_leftovers, owned_parts},
    watch, writer,
};
use crate::resources::ownership;

/// Whether a part stands for machines or cloud resources, rather than describing them.
pub fn is_running(part: &Object) -> bool {
    [
        "MachineDeployment",
        "MachinePool",
        "ControlPlane",
        "Cluster",
    ]
    .iter()
    .any(|ending| part.kind().ends_with(ending))
}

/// The live root, unless this state may not delete it.
pub enum Target {
    Ours(Option<Object>),
    Spared,
}

/// `is_resumed` says that this delete only clears the way for the retry of a failed create.
pub async fn target(
    job: &Job<'_>,
    holding: Holding<'_>,
    is_resumed: bool,
) -> Result<Target, Error> {
    let root = job.root().await?;
    if root
        .as_ref()
        .is_some_and(|root| holding.standing(root) == Standing::Superseded)
    {
        job.cx
            .warn(ownership::left_to_successor(&job.owner.to_string()));
        return Ok(Target::Spared);
    }
    if !is_resumed {
        return Ok(Target::Ours(root));
    }
    // The create's last write may have landed unanswered, and the retry would refuse a finished root.
    if let Some(root) = root.filter(|root| !Record::on(root).unfinished) {
        writer::save(
            &job.session,
            &root,
            &Record {
                unfinished: true,
                protected: false,
                ..Record::on(&root)
            },
        )
        .await?;
    }
    Ok(Target::Spared)
}

pub async fn remove(
    job: &Job<'_>,
    root: Option<&Object>,
    wanted: Option<&Wanted>,
    holding: Holding<'_>,
) -> Result<(), Failure> {
    let mut kinds: Vec<_> = wanted
        .into_iter()
        .flat_map(|wanted| &wanted.bundle.others)
        .map(Object::reference)
        .collect();
    kinds.extend(
        root.map(Record::on)
            .unwrap_or_default()
            .entries()
            .iter()
            .map(|entry| entry.object.clone()),
    );
    if root.is_none() && !has_leftovers(job, kinds.clone()).await? {
        return Ok(());
    }
    let lease = match job
        .session
        .lease(&job.owner.id.namespace, &job.owner.lease_name(), None)
        .await
    {
        // Nothing can be created in a namespace that is being deleted, so no one else writes there.
        Err(error)
            if error
                .status()
                .is_some_and(|status| status.has_cause("NamespaceTerminating")) =>
        {
            None
        }
        other => Some(other?),
    };
    let session = lease.as_ref().map_or(&job.session, |lease| lease.session());
    let result = async {
        match target(job, holding, false).await? {
            Target::Spared => return Ok(()),
            Target::Ours(Some(root)) => remove_root(job, session, &root).await?,
            Target::Ours(None) => {}
        }

        let (running, rest) = owned_parts(job, kinds)
            .await?
            .into_iter()
            .partition(is_running);
        for parts in [running, rest] {
            let lingering = delete_all(session, &unreferenced(job, parts).await?).await?;
            session
                .wait_gone(&lingering.iter().collect::<Vec<_>>())
                .await?;
        }
        Ok(())
    }
    .await;
    if let Some(lease) = lease {
        lease.release().await;
    }
    result
}

async fn remove_root(job: &Job<'_>, session: &Session, root: &Object) -> Result<(), Failure> {
    let mut deletion = Deletion::of(root);
    if job.owner.role == Role::Class && Record::on(root).inventory.is_some() {
        // A class makes itself an owner of each template that it names, ours or not.
        let templates = refs::all(root)
            .into_iter()
            .filter(refs::Ref::is_required)
            .collect::<Vec<_>>();
        let live = try_join_all(
            templates
                .iter()
                .map(|reference| watch::get_target(session, reference)),
        )
        .await?;
        if live
            .iter()
            .flatten()
            .any(|template| !job.owner.owns(template))
        {
            deletion.propagation = Propagation::Orphan;
        }
    }
    if root.is_terminating() || session.delete(&root.reference(), deletion).await? {
        await_root(job, root).await?;
    }
    Ok(())
}

pub(super) async fn await_root(job: &Job<'_>, root: &Object) -> Result<(), Failure> {
    match job.session.wait_gone(&[root]).await {
        Err(error) if job.owner.role == Role::Tenant => {
            Err(diagnose::deletion(job, &error).await.into())
        }
        other => Ok(other?),
    }
}

/// Asks for the deletion of each, and returns those that linger.
pub(super) async fn delete_all(session: &Session, parts: &[Object]) -> Result<Vec<Object>, Error> {
    let delete = |part| async move {
        session
            .delete(&Object::reference(part), Deletion::of(part))
            .await
    };
    let lingers = try_join_all(parts.iter().map(delete)).await?;
    Ok(parts
        .iter()
        .zip(lingers)
        .filter(|(_, lingers)| *lingers)
        .map(|(part, _)| part.clone())
        .collect())
}

/// Those of `parts` that are not a template which some class or machine group in the namespace still names.
pub async fn unreferenced(job: &Job<'_>, mut parts: Vec<Object>) -> Result<Vec<Object>, Error> {
    let is_template = |part: &Object| part.kind().ends_with("Template");
    if !parts.iter().any(is_template) {
        return Ok(parts);
    }
    let (session, version) = (&job.session, job.api_version().await?);
    let list = |kind| async move {
        watch::list_if_served(
            session,
            &Query::all(version.as_str(), kind).within(&job.owner.id.namespace),
        )
        .await
    };
    let mut holders = try_join_all(
        [
            "ClusterClass",
            "MachineDeployment",
            "MachineSet",
            "MachinePool",
        ]
        .map(list),
    )
    .await?
    .concat();
    // Control planes have kinds of their own. One from a class has its own copy of any template.
    let plain = list("Cluster")
        .await?
        .into_iter()
        .filter(|cluster| cluster::class_of(cluster).is_none());
    let planes: Vec<_> = plain
        .filter_map(|cluster| cluster::control_plane(&cluster))
        .collect();
    holders.extend(
        try_join_all(planes.iter().map(|plane| watch::get_target(session, plane)))
            .await?
            .into_iter()
            .flatten(),
    );
    // Before v1.11 an emptied MachineSet is kept as history.
    let is_spent = |holder: &Object| {
        holder.is(GROUP, "MachineSet")
            && holder.count("/spec/replicas") + holder.count("/status/replicas") == 0
    };
    let named: BTreeSet<_> = holders
        .iter()
        .filter(|holder| !is_spent(holder))
        .flat_map(refs::all)
        .map(|r| r.target)
        .collect();
    parts.retain(|part| !is_template(part) || !named.contains(&part.key()));
    Ok(parts)
}
