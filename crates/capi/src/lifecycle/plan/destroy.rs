//! Whether a delete deletes, and how.

use apiserver::Propagation;
use manifest::{Object, ObjectRef, Snapshot};

use crate::{
    api::{bundle::is_shareable, hold},
    lifecycle::{
        error::Error,
        record::{Owner, Record, Role},
        spec::Prior,
    },
};

/// What a delete has found.
#[derive(Default)]
pub struct Remains {
    pub root: Option<Object>,
    pub cluster_uid: Option<String>,
    /// Without a root: whether a part or the Lease is left.
    pub has_leftovers: bool,
    /// Of a class: the clusters that are made from it.
    pub clusters: Vec<Object>,
    /// Of a class: the clusters that it holds back from an edit.
    pub held: Vec<ObjectRef>,
    /// Of a class that we have written: the templates that it names.
    pub templates: Snapshot,
}

#[derive(Debug)]
pub enum Destroy {
    Gone,
    Superseded,
    /// The delete only clears the way for the retry of a failed create, so everything stays.
    Resumed(Option<Object>),
    /// The same, but the root must first say that no state tracks it, or the retry would refuse it.
    Reopen(Object, Record),
    /// The root goes first, then what runs, and only then the templates and credentials that those needed.
    Delete {
        /// The clusters of a class that are on their way out, and must be gone before it.
        leaving: Vec<Object>,
        root: Option<Object>,
        propagation: Propagation,
    },
}

pub fn plan(
    owner: &Owner,
    prior: &Prior,
    is_resumed: bool,
    remains: Remains,
) -> Result<Destroy, Error> {
    if prior.is_elsewhere(remains.cluster_uid.as_deref(), remains.root.as_ref()) {
        return Err(Error::Elsewhere);
    }
    match remains.root {
        Some(root) if !prior.holds(&root) => Ok(Destroy::Superseded),
        Some(root) if is_resumed && !Record::on(&root).is_abandoned(None) => {
            // The create's last write may have landed unanswered.
            let record = Record {
                protected: false,
                ..Record::on(&root).reopened()
            };
            Ok(Destroy::Reopen(root, record))
        }
        root if is_resumed => Ok(Destroy::Resumed(root)),
        None if !remains.has_leftovers => Ok(Destroy::Gone),
        root => {
            if root.is_some() && owner.role == Role::Tenant {
                guard(prior, root.as_ref())?;
            }
            let (leaving, staying): (Vec<_>, Vec<_>) = remains
                .clusters
                .into_iter()
                .partition(Object::is_terminating);
            if !staying.is_empty() {
                return Err(Error::InUse(
                    staying.iter().map(Object::reference).collect(),
                ));
            }
            // A class makes itself an owner of each template that it names, ours or not.
            let propagation = if remains.templates.objects().all(|part| owner.owns(part)) {
                Propagation::Background
            } else {
                Propagation::Orphan
            };
            Ok(Destroy::Delete {
                leaving,
                root,
                propagation,
            })
        }
    }
}

/// Another class or tenant among `roots` that lists this part, and so inherits it.
pub fn heir(part: &Object, roots: &Snapshot) -> Option<Owner> {
    let lists_it =
        |root: &&Object| is_shareable(part) && Record::on(root).entry(&part.key()).is_some();
    roots.objects().filter(lists_it).find_map(Owner::of_root)
}

/// Refuses to delete a cluster that is protected or paused. `root` is `None` if it cannot be read.
pub fn guard(prior: &Prior, root: Option<&Object>) -> Result<(), Error> {
    // An unfinished create is planned as a replacement, which could never turn the protection off.
    let is_asked = prior.protected && !prior.unfinished;
    if root.is_some_and(|root| root.is_terminating() || !prior.holds(root)) {
        Ok(())
    } else if is_asked || root.is_some_and(|root| Record::on(root).protected) {
        Err(Error::Protected)
    } else if root.is_some_and(|root| hold::is_paused_besides(root, hold::holder(root).as_ref())) {
        Err(Error::Paused)
    } else {
        Ok(())
    }
}
