//! The writes of one create or update, made under the Lease.

use apiserver::{Error, Patch, Session};
use futures::future::try_join_all;
use manifest::{Object, field_owners, order};
use serde_json::{Value, json};

use super::{Job, Record, Survey, removal};

pub const MANAGER: &str = "terraform-provider-kaas";
/// Apart from [`MANAGER`], so that what it patches is never taken for a field of the user's.
const RECORD_MANAGER: &str = "terraform-provider-kaas-record";

pub struct Writer<'a> {
    pub job: &'a Job<'a>,
    pub session: &'a Session,
    pub survey: &'a Survey,
    /// Written with the root.
    pub record: Record,
    /// Our parts that are no longer wanted, and still exist.
    pub retired: Vec<Object>,
    /// The root as it was last seen.
    pub root: Option<Object>,
}

impl Writer<'_> {
    /// Writes the parts and `root`.
    ///
    /// A new root comes last, since Cluster API looks only now and then for a part that it once
    /// missed. An existing one comes right after the templates, so that it says "pending" before
    /// anything that runs is changed.
    pub async fn write(&mut self, root: &Object) -> Result<(), Error> {
        let wanted = &self.survey.wanted;
        let is_early = |part: &&Object| {
            self.root.is_none() || wanted.templates.iter().any(|t| t.live == part.key())
        };
        let (early, late): (Vec<_>, Vec<_>) = wanted.others.iter().partition(is_early);
        self.write_parts(early).await?;
        self.write_root(root).await?;
        self.write_parts(late).await
    }

    pub async fn write_root(&mut self, root: &Object) -> Result<(), Error> {
        let mut root = root.clone();
        self.record.inventory = Some(self.survey.inventory(&self.retired));
        self.record.stamp(&mut root);
        if let Some(live) = &self.root {
            // Server-side apply would otherwise create it anew if it has just been deleted.
            root.set(&["metadata", "uid"], live.uid());
        }
        self.root = Some(self.session.apply(&root, MANAGER).await?);
        Ok(())
    }

    async fn write_parts(&self, parts: Vec<&Object>) -> Result<(), Error> {
        let (runs, rest): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .partition(|part| removal::is_running(part));
        for stage in order::stages(rest, |part| part.kind())
            .into_iter()
            .chain([runs])
        {
            try_join_all(stage.into_iter().map(|part| self.write_part(part))).await?;
        }
        Ok(())
    }

    async fn write_part(&self, part: &Object) -> Result<(), Error> {
        // A template never loses a field, and its installer's may be defaults that it cannot do without.
        if !self
            .survey
            .wanted
            .templates
            .iter()
            .any(|template| template.live == part.key())
        {
            self.take_over(part).await?;
        }
        self.session.apply(part, MANAGER).await.map(drop)
    }

    /// Becomes the owner of all that another tool wrote on the object, so that `wanted` is the whole truth from now on.
    pub async fn take_over(&self, wanted: &Object) -> Result<(), Error> {
        self.reassign(wanted, |live| {
            field_owners::handed_over(live, wanted, MANAGER, &|manager| manager == MANAGER)
        })
        .await
    }

    /// Gives the live version of `wanted` the `managedFields` that `owners` finds for it, if any.
    pub async fn reassign(
        &self,
        wanted: &Object,
        owners: impl Fn(&Object) -> Option<Value> + Sync,
    ) -> Result<(), Error> {
        let reference = wanted.reference();
        let root = self.root.as_ref().filter(|root| root.key() == wanted.key());
        let mut seen = root.or_else(|| self.survey.live.get(&reference)).cloned();
        while let Some((version, fields)) = seen
            .as_ref()
            .and_then(|live| Some((live.resource_version(), owners(live)?)))
        {
            let patch = Patch::Merge(
                json!({"metadata": {"resourceVersion": version, "managedFields": fields}}),
            );
            match self.session.patch(&reference, &patch, RECORD_MANAGER).await {
                Err(error) if error.is(409) => seen = self.session.get(&reference).await?,
                other => return other.map(drop),
            }
        }
        Ok(())
    }

    /// Deletes the retired parts that `is_due` picks and that nothing else names.
    pub async fn prune(
        &mut self,
        is_due: impl Fn(&Object) -> bool + Sync,
    ) -> Result<Vec<Object>, Error> {
        let due = self
            .retired
            .iter()
            .filter(|part| is_due(part))
            .cloned()
            .collect();
        let unused = removal::unreferenced(self.job, due).await?;
        let lingering = removal::delete_all(self.session, &unused).await?;
        self.retired.retain(|part| !unused.contains(part));
        Ok(lingering)
    }

    /// The last write: it says that these documents are applied.
    pub(super) async fn finish(&mut self, protected: bool) -> Result<(), Error> {
        self.record.unfinished = false;
        self.record.applied = Some(self.survey.digest.clone());
        self.record.awaited.clear();
        self.record.protected = protected;
        self.record.inventory = Some(self.survey.inventory(&self.retired));
        if let Some(root) = &self.root {
            self.root = Some(save(self.session, root, &self.record).await?);
        }
        Ok(())
    }
}

pub(super) async fn save(
    session: &Session,
    root: &Object,
    record: &Record,
) -> Result<Object, Error> {
    let saved = session
        .patch(
            &root.reference(),
            &Patch::Merge(record.patch(root)),
            RECORD_MANAGER,
        )
        .await?;
    saved.ok_or_else(|| Error::Failed {
        reasons: vec![format!("{root} has been deleted").into()],
    })
}
