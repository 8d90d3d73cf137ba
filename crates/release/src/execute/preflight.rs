//! What a wait or a gate would fail on later, found before anything is written.

use apiserver::Session;
use manifest::{
    Object,
    health::{Node, targets},
};

use super::queries;
use crate::{
    context::Context,
    error::Error,
    event::Event,
    gates::{Failure, Gate, Notice},
    plan::{Action, Plan, Step},
    spec::Options,
};

/// Refuses an identity that may not list the Nodes which the wait needs.
pub async fn check_access(session: &Session, options: &Options) -> Result<(), Error> {
    if !((options.wait || options.atomic) && options.wait_for_nodes || options.gates.picks_nodes())
    {
        return Ok(());
    }
    // No Node has this name, so the answer costs the same on any cluster.
    match session
        .list(&queries::nodes().field("metadata.name", "-"))
        .await
    {
        Err(error) if error.is(403) => Err(Error::Gate(Failure::NodesDenied(error))),
        other => Ok(other.map(drop)?),
    }
}

/// Refuses a canary that would try nothing.
pub async fn check_canary(
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    plan: &Plan,
) -> Result<(), Error> {
    // The nodes of a new cluster may have yet to join.
    let Some(canary) = options
        .gates
        .canary
        .as_ref()
        .filter(|_| plan.action != Action::Install)
    else {
        return Ok(());
    };
    let query = (canary.node_selector.iter()).fold(queries::nodes(), |query, (key, value)| {
        query.label(key, value)
    });
    let mut nodes: Vec<Node> = session.list(&query).await?.iter().map(Node::of).collect();
    nodes.retain(|node| !node.is_unreachable);
    let is_tried = |set: &Object| nodes.iter().any(|node| targets(set, node));
    for step in &plan.steps {
        if let Step::Gate(Gate::Canary(sets)) = step
            && !sets.iter().any(is_tried)
        {
            return Err(Error::Gate(Failure::NoCanary {
                matched: nodes.len(),
            }));
        }
    }
    if nodes.is_empty() {
        cx.report(Event::Gate(Notice::NoCanaryYet));
    }
    Ok(())
}
