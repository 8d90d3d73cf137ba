//! Helm's records in their Secrets.

use std::collections::BTreeMap;

use apiserver::{Created, Deletion, Patch, Query, Session};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{try_join, try_join_all};
use helm::record::{MAX_ENCODED, Record};
use manifest::{Id, Json, OWNER_LABEL, Object, ObjectRef, Token};
use serde_json::{Value, json};

use crate::{
    error::Error,
    history::{Entry, History, Trim},
    objects::MANAGER,
};

#[derive(Clone, Copy)]
pub struct Storage<'a> {
    session: &'a Session,
    id: &'a Id,
}

impl<'a> Storage<'a> {
    pub fn new(session: &'a Session, id: &'a Id) -> Self {
        Self { session, id }
    }

    /// The revisions, without their records.
    pub async fn index(self) -> Result<History, Error> {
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
    pub async fn history(self) -> Result<History, Error> {
        let (index, current) = try_join(self.index(), self.current()).await?;
        self.with_records(index, &current).await
    }

    /// The Secrets that are not superseded. Records are large, and the others are seldom needed.
    pub async fn current(self) -> Result<Vec<Object>, Error> {
        let query = self.query().label_not("status", "superseded");
        Ok(self.session.list(&query).await?)
    }

    /// As [`Self::history`], in one request if there is no release and in more round trips if there is.
    pub async fn history_if_any(self) -> Result<History, Error> {
        self.with_records(self.index().await?, &[]).await
    }

    async fn with_records(
        self,
        mut history: History,
        current: &[Object],
    ) -> Result<History, Error> {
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

    async fn record(self, revision: u32) -> Result<Option<Record>, Error> {
        let secret = self.session.get(&self.reference(revision)).await?;
        secret.as_ref().map(decode).transpose()
    }

    /// A revision's record, which is read only if `history` lacks it.
    pub async fn record_in(
        self,
        history: &History,
        revision: u32,
    ) -> Result<Option<Record>, Error> {
        match history.records.get(&revision) {
            Some(record) => Ok(Some(record.clone())),
            None => self.record(revision).await,
        }
    }

    /// Stores a new revision.
    pub async fn create(self, record: &Record, token: Option<&Token>) -> Result<(), Error> {
        let reference = self.reference(record.revision);
        let mut secret = Object::from(content(record, "createdAt", token)?);
        secret.set(&["apiVersion"], "v1");
        secret.set(&["kind"], "Secret");
        secret.set(&["type"], "helm.sh/release.v1");
        secret.set(&["metadata", "name"], reference.name.as_str());
        secret.set_namespace(&reference.namespace);
        match self
            .session
            .metadata_only()
            .create(&secret, MANAGER.name)
            .await?
        {
            Created::Exists(other) if other.at("/data") != secret.at("/data") => {
                Err(Error::Overtaken(reference))
            }
            Created::New(_) | Created::Exists(_) => Ok(()),
        }
    }

    /// Rewrites a revision. Without a token it keeps the one that it has.
    pub async fn update(self, record: &Record, token: Option<&Token>) -> Result<(), Error> {
        let (reference, session) = (
            self.reference(record.revision),
            self.session.metadata_only(),
        );
        let patch = Patch::Strategic(content(record, "modifiedAt", token)?);
        let stored = session.patch(&reference, &patch, MANAGER.name).await?;
        stored.map(drop).ok_or(Error::Overtaken(reference))
    }

    pub async fn trim(self, history: &History, trims: &[(Entry, Trim)]) -> Result<(), Error> {
        let writes = trims.iter().map(|(entry, trim)| async move {
            let Trim::Mark(status) = *trim else {
                let secret = &entry.secret;
                self.session
                    .delete(&secret.reference(), Deletion::of(secret))
                    .await?;
                return Ok(());
            };
            let Some(mut record) = self.record_in(history, entry.revision).await? else {
                return Ok(());
            };
            record.info.status = status;
            self.update(&record, None).await
        });
        try_join_all(writes.collect::<Vec<_>>()).await.map(drop)
    }

    /// Runs `work` with the right to write this release. With an `owner`, the Lease goes when that does.
    pub async fn with_lease<Work: Future>(
        self,
        owner: Option<&Entry>,
        work: impl FnOnce(Session) -> Work,
    ) -> Result<Work::Output, apiserver::Error> {
        let (name, owner) = (self.lease_name(), owner.map(|entry| &entry.secret));
        self.session
            .with_lease(&self.id.namespace, &name, owner, work)
            .await
    }

    /// The Lease, if there is one and we may read it.
    pub async fn lease(self) -> Option<Object> {
        let lease = ObjectRef::new(
            "coordination.k8s.io/v1",
            "Lease",
            &self.id.namespace,
            &self.lease_name(),
        );
        self.session.get(&lease).await.ok().flatten()
    }

    fn lease_name(self) -> String {
        format!("kaas.release.{}", self.id.name)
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

fn content(record: &Record, time_label: &str, token: Option<&Token>) -> Result<Value, Error> {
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
    let release = BASE64_STANDARD.encode(record.encode().map_err(Error::TooLarge)?);
    Ok(json!({"metadata": {"labels": labels}, "data": {"release": release}}))
}

/// Refuses a record that no Secret can hold.
pub fn check_size(record: &Record) -> Result<(), Error> {
    // Encoding takes time, and what is left once the chart's files are dropped is seldom near the limit.
    let hooks: usize = record.hooks.iter().map(|hook| hook.manifest.len()).sum();
    let values = json!([record.config, record.chart["values"]]).to_string();
    if hooks + record.manifest.len() + record.info.notes.len() + values.len() >= MAX_ENCODED / 2 {
        record.encode().map_err(Error::TooLarge)?;
    }
    Ok(())
}

fn decode(secret: &Object) -> Result<Record, Error> {
    let decoded = Record::decode(&secret.secret_data("release").unwrap_or_default());
    decoded.map_err(|cause| Error::DamagedRecord {
        secret: secret.reference(),
        cause,
    })
}
