//! Running the gates.

mod canary;
pub mod network;
mod ready_when;

use std::collections::BTreeSet;

use apiserver::Session;

use super::wait::Watch;
use crate::{error::Error, gates::Gate};

pub async fn run(watch: &mut Watch<'_>, session: &Session, gate: &Gate) -> Result<(), Error> {
    let gates = &watch.options.gates;
    match (gate, &gates.canary, &gates.network_check) {
        (Gate::ReadyWhen, ..) => ready_when::run(watch, session).await,
        (Gate::Canary(sets), Some(canary), _) => canary::run(watch, session, canary, sets).await,
        (Gate::Network, _, Some(check)) => {
            network::run(watch, session, check, &BTreeSet::new()).await
        }
        (Gate::Canary(_), None, _) | (Gate::Network, _, None) => Ok(()),
    }
}
