//! Reading a release's live objects, as far as possible while its chart is still rendering.

use std::collections::{BTreeMap, BTreeSet};

use apiserver::Session;
use helm::record::Record;
use manifest::{ObjectRef, Snapshot};

use super::{
    change::Inventory,
    history::History,
    job::{Fault, Job},
    objects,
};

pub struct Sight {
    /// What each revision that is in effect wrote, oldest first.
    pub earlier: Vec<Inventory>,
    pub live: Snapshot,
    asked: BTreeSet<ObjectRef>,
}

impl Sight {
    /// Reads what is known to matter before a render: what earlier revisions wrote, and what the plan rendered.
    pub async fn ahead(job: &Job<'_>, session: &Session, history: &History) -> Result<Self, Fault> {
        let earlier = inventories(job, session, history).await?;
        let written: BTreeMap<_, _> = earlier.iter().rev().flatten().collect();
        let mut references = session.expected();
        references.extend(written.values().map(|object| object.reference()));
        let mut sight = Self {
            earlier,
            live: Snapshot::default(),
            asked: BTreeSet::new(),
        };
        sight.look_for(job, session, references).await?;
        Ok(sight)
    }

    /// Reads those that have not been read yet, in just that API version.
    pub async fn look_for(
        &mut self,
        job: &Job<'_>,
        session: &Session,
        mut references: Vec<ObjectRef>,
    ) -> Result<(), Fault> {
        references.retain(|reference| self.asked.insert(reference.clone()));
        let found = if self.earlier.is_empty() {
            session.find_all(references).await?
        } else {
            session.get_all(references).await?
        };
        job.redactor().add_secrets(found.objects());
        self.live.extend(found);
        Ok(())
    }
}

/// What each revision that is in effect wrote, oldest first.
pub async fn inventories(
    job: &Job<'_>,
    session: &Session,
    history: &History,
) -> Result<Vec<Inventory>, Fault> {
    let discovery = session.discover().await?;
    let inventory = |record: &Record| {
        let objects = objects::written(&record.manifest, &job.id, Some(&discovery))?;
        Ok(objects
            .into_iter()
            .map(|object| (object.key(), object))
            .collect())
    };
    history.records_in_effect().map(inventory).collect()
}
