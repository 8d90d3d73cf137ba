//! From a class's arguments to its spec.

use std::num::NonZeroUsize;

use capi::{
    api::{ApiVersion, GROUP, readiness::Goal},
    lifecycle::{Owner, Spec, Wave},
};

use super::schema::{self, Documents, Staging, Waiting};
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
        waves: waves(arguments)?.unwrap_or_default(),
        ..fleet::state::spec(arguments, owner, parsed.objects)?
    }))
}

/// `None` without `rollout`, and while that is unknown.
fn waves(arguments: &Attributes) -> Result<Option<Vec<Wave>>, Diagnostic> {
    let wave = |given: schema::Wave| Wave {
        selector: given.selector.unwrap_or_default(),
        max_concurrent: given.max_concurrent.and_then(NonZeroUsize::new),
        soak: given.soak.map(Into::into).unwrap_or_default(),
        timeout: given.timeout.map_or(Wave::default().timeout, Into::into),
    };
    let rollout = arguments
        .known::<Staging>()?
        .and_then(|staging| staging.rollout);
    Ok(rollout.map(|rollout| rollout.waves.into_iter().map(wave).collect()))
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
