//! Helm's records in their Secrets.

use std::collections::BTreeMap;

use apiserver::{Created, Deletion, Lease, Patch, Query, Session};
use futures::future::{try_join, try_join_all};
use helm::record::Record;
use manifest::{Id, Json, Object, ObjectRef};
use serde_json::{Value, json};

use super::{
    history::{Entry, History, Tidy},
    job::{Fault, MANAGER},
    packing::Packer,
};
use crate::{
    resources::ownership::{OWNER_LABEL, Token},
    terraform::Diagnostic,
};

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub session: &'a Session,
    pub id: &'a Id,
    pub packer: &'a Packer,
}

impl Store<'_> {
    /// The revisions, without their records.
    pub async fn index(self) -> Result<History, Fault> {
        let secrets = self.session.list(&self.query().metadata_only()).await?;
        let entries = secrets
            .into_iter()
            .filter_map(Entry::of)
            .map(|entry| (entry.revision, entry));
        Ok(History {
            entries: entries.collect(),
            records: BTreeMap::new(),
        })
    }

    /// The revisions, with the records that are in effect.
    pub async fn history(self) -> Result<History, Fault> {
        let (index, current) = try_join(self.index(), self.current()).await?;
        self.with_records(index, &current).await
    }

    /// The Secrets that are not superseded. Records are large, and the others are seldom needed.
    pub async fn current(self) -> Result<Vec<Object>, Fault> {
        let query = self.query().label_not("status", "superseded");
        Ok(self.session.list(&query).await?)
    }

    /// As [`Self::history`], in one request if there is no release and in more round trips if there is.
    pub async fn history_if_any(self) -> Result<History, Fault> {
        self.with_records(self.index().await?, &[]).await
    }

    async fn with_records(
        self,
        mut history: History,
        current: &[Object],
    ) -> Result<History, Fault> {
        for revision in history.in_effect() {
            let listed = current
                .iter()
                .find(|secret| secret.name() == self.reference(revision).name);
            let record = match listed {
                Some(secret) => Some(decode(secret)?),
                None => self.record(revision).await?,
            };
            history
                .records
                .extend(record.map(|record| (revision, record)));
        }
        Ok(history)
    }

    pub async fn record(self, revision: u32) -> Result<Option<Record>, Fault> {
        Ok(self
            .session
            .get(&self.reference(revision))
            .await?
            .as_ref()
            .map(decode)
            .transpose()?)
    }

    /// Stores a new revision.
    pub async fn create(self, record: &Record, token: &Token) -> Result<(), Fault> {
        let reference = self.reference(record.revision);
        let mut secret = Object::from(self.content(record, "createdAt", Some(token)).await?);
        secret.set(&["apiVersion"], "v1");
        secret.set(&["kind"], "Secret");
        secret.set(&["type"], "helm.sh/release.v1");
        secret.set(&["metadata", "name"], reference.name.as_str());
        secret.set_namespace(&reference.namespace);
        match self
            .session
            .metadata_only()
            .create(&secret, MANAGER)
            .await?
        {
            Created::Exists(other) if other.at("/data") != secret.at("/data") => {
                Err(overtaken(&reference))
            }
            Created::New(_) | Created::Exists(_) => Ok(()),
        }
    }

    /// Rewrites a revision. Without a token it keeps the one that it has.
    pub async fn update(self, record: &Record, token: Option<&Token>) -> Result<(), Fault> {
        let reference = self.reference(record.revision);
        let patch = Patch::Strategic(self.content(record, "modifiedAt", token).await?);
        self.session
            .metadata_only()
            .patch(&reference, &patch, MANAGER)
            .await?
            .map(drop)
            .ok_or_else(|| overtaken(&reference))
    }

    pub async fn delete(self, entry: &Entry) -> Result<(), Fault> {
        self.session
            .delete(&entry.secret.reference(), Deletion::of(&entry.secret))
            .await?;
        Ok(())
    }

    /// Leaves `deployed` as the only revision that is deployed or pending, and cuts the history.
    pub async fn tidy(
        self,
        history: &History,
        deployed: u32,
        max_history: usize,
    ) -> Result<(), Fault> {
        let steps =
            history
                .tidying(deployed, max_history)
                .into_iter()
                .map(|(entry, tidy)| async move {
                    let Tidy::Mark(status) = tidy else {
                        return self.delete(entry).await;
                    };
                    let record = match history.records.get(&entry.revision) {
                        Some(record) => Some(record.clone()),
                        None => self.record(entry.revision).await?,
                    };
                    let Some(mut record) = record else {
                        return Ok(());
                    };
                    record.info.status = status;
                    self.update(&record, None).await
                });
        try_join_all(steps.collect::<Vec<_>>()).await.map(drop)
    }

    /// The right to write this release. With an `owner`, the Lease goes when that does.
    pub async fn lease(self, owner: Option<&Entry>) -> Result<Lease, apiserver::Error> {
        let name = format!("kaas.release.{}", self.id.name);
        self.session
            .lease(&self.id.namespace, &name, owner.map(|entry| &entry.secret))
            .await
    }

    async fn content(
        self,
        record: &Record,
        time_label: &str,
        token: Option<&Token>,
    ) -> Result<Value, Diagnostic> {
        let mut labels = json!({
            "owner": "helm",
            "name": record.name,
            "status": record.info.status,
            "version": record.revision.to_string(),
            time_label: jiff::Timestamp::now().as_second().to_string(),
        });
        if let Some(token) = token {
            labels[OWNER_LABEL] = token.to_string().into();
        }
        let release = self.packer.pack(record).await?;
        Ok(json!({"metadata": {"labels": labels}, "data": {"release": release}}))
    }

    fn query(self) -> Query {
        Query::all("v1", "Secret")
            .within(&self.id.namespace)
            .label("owner", "helm")
            .label("name", &self.id.name)
    }

    fn reference(self, revision: u32) -> ObjectRef {
        ObjectRef::new(
            "v1",
            "Secret",
            &self.id.namespace,
            &format!("sh.helm.release.v1.{}.v{revision}", self.id.name),
        )
    }
}

fn decode(secret: &Object) -> Result<Record, Diagnostic> {
    Record::decode(&secret.secret_data("release").unwrap_or_default()).map_err(|error| {
        let detail = format!(
            "{secret} should hold a revision of the release, but {error}. Restore it, or delete it: the release's objects stay, \
             and the next apply takes them up again."
        );
        Diagnostic::error("Damaged Helm record", detail)
    })
}

fn overtaken(reference: &ObjectRef) -> Fault {
    let detail = format!(
        "{reference} was written or removed by another tool, such as Helm, during this apply. Let it finish, then plan again."
    );
    Fault::Overtaken(Diagnostic::error(
        "The release was changed by someone else",
        detail,
    ))
}
