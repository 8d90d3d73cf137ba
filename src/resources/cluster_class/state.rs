//! From a class's arguments to its spec.

use capi::{
    api::{ApiVersion, GROUP, readiness::Goal},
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
    let Some(parsed) = documents(arguments)? else {
        return Ok(None);
    };
    let waits = arguments
        .known::<Waiting>()?
        .is_some_and(|waiting| waiting.wait_for_rollout);
    Ok(Some(Spec {
        goal: waits.then_some(Goal::RolledOut),
        ..fleet::state::spec(arguments, owner, parsed.objects)?
    }))
}

/// The documents without any sample Cluster.
pub fn documents(arguments: &Attributes) -> Result<Option<manifests::Parsed>, Diagnostic> {
    if arguments.is_null("manifests") {
        return Ok(None);
    }
    let parse = |Documents {
                     manifests,
                     substitutions,
                 }| {
        manifests::parse_without(&manifests, substitutions.as_ref(), |document| {
            document.is(GROUP, "Cluster")
        })
    };
    arguments.known()?.map(parse).transpose()
}
