//! Waiting until objects are deleted, and saying what holds them.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use manifest::{Json, Object, Readiness, Reason, Snapshot, health::is_crd};

use super::{Error, Query, Session};

const LAST_WORDS: Duration = Duration::from_secs(3);
const MOST_HOLDERS: usize = 5;

impl Session {
    /// Waits until each of these very objects is gone.
    pub async fn wait_gone(&self, objects: &[&Object]) -> Result<(), Error> {
        let query = |object: &&Object| match Query::one(&object.reference()) {
            // Its conditions say what holds it.
            query if object.is("", "Namespace") => query,
            query => query.metadata_only(),
        };
        let queries: BTreeSet<Query> = objects.iter().map(query).collect();
        let gone = try_join_all(queries.into_iter().map(|query| async move {
            let check = |seen: &Snapshot| {
                let left = seen
                    .objects()
                    .filter(|live| objects.iter().any(|object| object.uid() == live.uid()));
                Readiness::unless(left.map(deletion_pending).collect())
            };
            match self.wait(&[query], check).await {
                Err(error) if error.is_unknown_kind() => Ok(Vec::new()),
                Err(Error::TimedOut { pending } | Error::Cancelled { pending }) => Ok(pending),
                other => other.map(|_| Vec::new()),
            }
        }));
        let mut pending = gone.await?.concat();
        if pending.is_empty() {
            return Ok(());
        }
        let brief = self.afresh().grace(LAST_WORDS);
        for reason in pending.iter_mut().filter(|_| !self.is_cancelled()) {
            let is_it = |object: &&&Object| is_crd(object) && reason.object == Some(object.key());
            if let Some(crd) = objects.iter().find(is_it) {
                reason
                    .causes
                    .extend(brief.holders(crd).await.unwrap_or_default());
            }
        }
        Err(self.gave_up(pending))
    }

    /// The first few objects that keep a CRD from going.
    async fn holders(&self, crd: &Object) -> Result<Vec<String>, Error> {
        let versions = crd.items("/spec/versions").iter();
        let version = (versions.filter(|version| version.flag("/served")))
            .map(|version| version.text("/name"))
            .next();
        let api_version = format!(
            "{}/{}",
            crd.text("/spec/group"),
            version.unwrap_or_default()
        );
        let endpoint = self
            .locate_any(&api_version, crd.text("/spec/names/kind"))
            .await?;
        let query = Query::all(&endpoint.api_version, &endpoint.kind).metadata_only();
        let page = self.page(&endpoint, &query, "").await?;
        let holders = page.objects.iter().take(MOST_HOLDERS);
        Ok(holders
            .map(|object| deletion_pending(object).text)
            .collect())
    }
}

fn deletion_pending(object: &Object) -> Reason {
    let text = match object.finalizers().join(", ") {
        finalizers if finalizers.is_empty() => format!("{object} is still being deleted"),
        finalizers => format!("{object} is held by the finalizers {finalizers}"),
    };
    let conditions = object.items("/status/conditions").iter();
    let obstacles = conditions.filter(|condition| condition["status"] == "True");
    Reason {
        causes: obstacles
            .map(|condition| condition.text("/message").to_owned())
            .collect(),
        ..Reason::about(object, text)
    }
}
