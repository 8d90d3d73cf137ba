//! What becomes of the CRDs in a chart's `crds/`. They are never pruned.

use manifest::{Json, Object, drift::drifted_fields, health::is_crd};
use serde_json::{Value, json};

use crate::{error::Error, objects::release_of, observe::Observed, spec::Options};

#[derive(Default)]
pub(super) struct Crds<'a> {
    /// Those that are missing and, with `upgrade_crds`, those that differ.
    pub written: Vec<&'a Object>,
    /// Those that differ and are left as they are.
    pub stale: Vec<&'a Object>,
}

impl<'a> Crds<'a> {
    pub fn new(wanted: &'a [Object], observed: &Observed, options: &Options) -> Self {
        let mut crds = Self::default();
        for crd in wanted {
            match observed.live(crd) {
                Some(live) if !differs(crd, live) => {}
                // A release that has it among its templates would put its own back.
                Some(live) if !options.upgrade_crds || release_of(live).is_some() => {
                    crds.stale.push(crd);
                }
                Some(_) | None => crds.written.push(crd),
            }
        }
        crds
    }
}

/// Whether either has a version, or anything in one, that the other lacks.
fn differs(wanted: &Object, live: &Object) -> bool {
    let versions = |crd: &Object| Object::from(json!({"versions": crd.at("/spec/versions")}));
    let lacks =
        |one, other| !drifted_fields(&versions(one), &versions(other), &|_| false).is_empty();
    is_crd(wanted)
        && wanted.at("/spec/versions") != live.at("/spec/versions")
        && (lacks(wanted, live) || lacks(live, wanted))
}

/// The server refuses such an update, since it could no longer read what is stored.
pub(super) fn check_stored_versions(wanted: &Object, observed: &Observed) -> Result<(), Error> {
    let Some(live) = observed
        .live(wanted)
        .filter(|live| is_crd(live) && !live.is_terminating())
    else {
        return Ok(());
    };
    let is_dropped = |stored: &&Value| {
        !(wanted.items("/spec/versions").iter()).any(|version| version["name"] == **stored)
    };
    let dropped = live
        .items("/status/storedVersions")
        .iter()
        .filter(is_dropped);
    match dropped
        .map(|name| name.text("").to_owned())
        .collect::<Vec<_>>()
    {
        versions if versions.is_empty() => Ok(()),
        versions => Err(Error::DropsStoredVersions {
            crd: live.reference(),
            versions,
        }),
    }
}
