//! Reads for a refresh, in which a whole fleet asks for objects of the same few kinds.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use apiserver::{Error, Query, Session};
use manifest::{Object, ObjectRef, Snapshot};
use tokio::{sync::OnceCell, time::Instant};

use super::record::PART_OF;

/// So many reads of one kind in one namespace show that a list will pay.
const SINGLE_READS: usize = 8;
/// How old an answer may be. A refresh and the apply after it run in different processes.
const FRESH_FOR: Duration = Duration::from_secs(30);

struct Shelf {
    since: Instant,
    asked: usize,
    listed: Arc<OnceCell<Snapshot>>,
}

static SHELVES: Mutex<BTreeMap<(String, Query), Shelf>> = Mutex::new(BTreeMap::new());

/// As [`Session::get`], but perhaps from a list that other resources share. Only a request for the
/// object itself ever says that it is gone.
pub async fn get_shared(session: &Session, reference: &ObjectRef) -> Result<Option<Object>, Error> {
    let query = Query::all(&reference.api_version, &reference.kind)
        .within(&reference.namespace)
        .has_label(PART_OF);
    if let Some(listed) = shelf(session.api().server(), &query) {
        let list = || async {
            session
                .list(&query)
                .await
                .unwrap_or_default()
                .into_iter()
                .collect()
        };
        if let Some(object) = listed.get_or_init(list).await.get(reference) {
            return Ok(Some(object.clone()));
        }
    }
    session.get(reference).await
}

fn shelf(server: &str, query: &Query) -> Option<Arc<OnceCell<Snapshot>>> {
    let mut shelves = SHELVES.lock().unwrap_or_else(PoisonError::into_inner);
    let empty = || Shelf {
        since: Instant::now(),
        asked: 0,
        listed: Arc::default(),
    };
    let shelf = shelves
        .entry((server.to_owned(), query.clone()))
        .or_insert_with(empty);
    if shelf.since.elapsed() > FRESH_FOR {
        *shelf = empty();
    }
    shelf.asked += 1;
    (shelf.asked > SINGLE_READS).then(|| Arc::clone(&shelf.listed))
}
