//! The chart, which is fetched only if no stored revision will do.

use std::{sync::Arc, time::Duration};

use helm::source::{Fetched, Fetcher, Request};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, FetchError};

/// A download gets at least this long, however short the time for the cluster is. An index and an
/// archive may each take two minutes to start.
const LEAST_TO_FETCH: Duration = Duration::from_mins(5);

pub struct Chart<'a> {
    pub fetcher: &'a Fetcher,
    /// `None` for a release of manifests alone.
    pub request: Option<Request>,
    /// The digest that is installed or planned, which may spare the fetch.
    pub expected: Option<String>,
    pub fetched: Option<Fetched>,
}

impl Chart<'_> {
    pub async fn load(
        &mut self,
        deadline: Instant,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        if let (Some(request), None) = (&self.request, &self.fetched) {
            let fetched = fetch(self.fetcher, request, deadline, cancel).await;
            self.fetched = Some(fetched.map_err(Error::Fetch)?);
        }
        Ok(())
    }

    pub(crate) fn content(&self) -> Option<Arc<helm::chart::Chart>> {
        Some(Arc::clone(&self.fetched.as_ref()?.chart))
    }

    pub fn is_local(&self) -> bool {
        self.request.as_ref().is_some_and(Request::is_local)
    }

    pub fn warning(&self) -> Option<&str> {
        self.fetched.as_ref()?.warning.as_deref()
    }

    pub fn digest(&self) -> Option<&str> {
        let fetched = self.fetched.as_ref().map(|fetched| fetched.digest.as_str());
        fetched.or(self.expected.as_deref())
    }

    /// Whether the chart has turned out to be another than was expected.
    pub fn has_changed(&self) -> bool {
        self.expected.is_some() && self.digest() != self.expected.as_deref()
    }
}

pub async fn fetch(
    fetcher: &Fetcher,
    request: &Request,
    deadline: Instant,
    cancel: &CancellationToken,
) -> Result<Fetched, FetchError> {
    let download = timeout_at(
        deadline.max(Instant::now() + LEAST_TO_FETCH),
        fetcher.fetch(request),
    );
    match cancel.run_until_cancelled(download).await {
        Some(Ok(result)) => result.map_err(FetchError::Source),
        Some(Err(_)) => Err(FetchError::TimedOut),
        None => Err(FetchError::Interrupted),
    }
}
