//! Finding what a cluster already has: each resource's identity, and its `list` block.

pub mod identity;
pub mod releases;
pub mod roots;

use std::time::Duration;

use apiserver::{Query, Session};
use manifest::Object;
use tokio::time::Instant;

use super::{
    clusters::Clusters,
    report::{Message, Reporter},
};
use crate::terraform::{Context, Diagnostic};

/// How long an outage is ridden out.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn management(cx: &Context<Clusters>) -> Result<Session, Diagnostic> {
    let api = cx.provider.management()?.ok_or_else(|| {
        Diagnostic::error(
            "The provider's connection is unknown",
            "It depends on something that has not been applied yet. Apply that first, or add `depends_on` so that this read waits for it.",
        )
    })?;
    Ok(api.session(Instant::now() + READ_TIMEOUT, cx.cancel.clone()))
}

/// A kind that is not served has no objects.
pub(super) async fn list(
    cx: &Context<Clusters>,
    session: &Session,
    query: &Query,
) -> Result<Vec<Object>, Diagnostic> {
    match session.list(query).await {
        Err(error) if error.is_unknown_kind() => Ok(Vec::new()),
        other => other.map_err(|error| {
            Reporter::new(cx).redact(Message::failure(format!("Cannot list {query}"), &error))
        }),
    }
}
