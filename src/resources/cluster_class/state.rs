//! From a class's arguments to its spec.

use capi::{
    api::{ApiVersion, readiness::Goal},
    lifecycle::{Owner, Spec},
};

use super::schema::{Documents, Waiting};
use crate::{
    resources::{fleet, manifests},
    terraform::{Attributes, Diagnostic},
};

/// `None` while the documents are unknown, and after an import. They name their own API version.
pub fn spec(
    arguments: &Attributes,
    owner: &Owner,
    _: ApiVersion,
) -> Result<Option<Spec>, Diagnostic> {
    if arguments.is_null("manifests") {
        return Ok(None);
    }
    let Some(written) = arguments.known::<Documents>()? else {
        return Ok(None);
    };
    let documents = manifests::parse(&written.manifests, written.substitutions.as_ref())?;
    let waits = arguments
        .known::<Waiting>()?
        .is_some_and(|waiting| waiting.wait_for_rollout);
    Ok(Some(Spec {
        goal: waits.then_some(Goal::RolledOut),
        ..fleet::state::spec(arguments, owner, documents)?
    }))
}
