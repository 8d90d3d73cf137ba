//! Telling a kind that is down from a cluster that is. Its conversion webhook or its `APIService` may be what an apply is to mend.

use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::{Error, Session, reply, request::Request};

pub(super) const NO_API_SERVICE: &str = "its APIService is not available";

impl Session {
    /// The same session, in which a kind that is still down after `time` gives [`Error::KindDown`].
    ///
    /// It leaves the caller most of the time to the deadline.
    #[must_use]
    pub fn awaiting_kinds_for(&self, time: Duration) -> Self {
        let now = Instant::now();
        let time = time.min(self.deadline.saturating_duration_since(now) / 3);
        Self {
            awaits_kinds_until: Some(now + time),
            ..self.clone()
        }
    }

    /// The error for a kind that is down, once this session has stopped waiting for such.
    pub(super) fn given_up(&self, api_version: &str, kind: &str, cause: &str) -> Option<Error> {
        (self.awaits_kinds_until? <= Instant::now()).then(|| Error::KindDown {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            cause: cause.to_owned(),
        })
    }

    /// The same, if that is what a reply to `request` says.
    pub(super) async fn kind_down(
        &self,
        request: &Request,
        code: StatusCode,
        body: &[u8],
    ) -> Option<Error> {
        let (api_version, kind) = request.kind.as_ref()?;
        if let Some(cause) = reply::failed_conversion(body) {
            return self.given_up(api_version, kind, &cause);
        }
        let error = self.given_up(api_version, kind, NO_API_SERVICE)?;
        (code == StatusCode::SERVICE_UNAVAILABLE).then_some(())?;
        let discovery = self.rediscover().await.ok()?;
        discovery.is_silent(api_version).then_some(error)
    }
}
