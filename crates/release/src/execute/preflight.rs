//! What a wait or a gate would fail on later, found before anything is written.

use apiserver::{Query, Session};
use manifest::{
    Json, Object, ObjectRef,
    health::{Node, is_cni_agent, targets},
};

use super::queries;
use crate::{
    context::Context,
    error::Error,
    event::Event,
    gates::{Failure, Gate, Notice, canary::Canary, network::NetworkCheck},
    plan::{Action, Plan, Step, is_moved},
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

/// Refuses an upgrade that its own gates could not judge.
pub async fn check_gates(
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    plan: &Plan,
) -> Result<(), Error> {
    // The nodes of a new cluster may have yet to join.
    if plan.action == Action::Install {
        return Ok(());
    }
    if let Some(check) = &options.gates.network_check {
        check_namespace(session, check, plan).await?;
        check_agents(session, plan).await?;
    }
    match &options.gates.canary {
        Some(canary) => check_canary(cx, session, canary, plan).await,
        None => Ok(()),
    }
}

async fn check_namespace(
    session: &Session,
    check: &NetworkCheck,
    plan: &Plan,
) -> Result<(), Error> {
    let Some(name) = (check.namespace.as_ref()).filter(|name| !plan.makes_namespace(name)) else {
        return Ok(());
    };
    match session.get(&ObjectRef::namespace(name)).await {
        Ok(None) => Err(Error::Gate(Failure::NoCheckNamespace(name.clone()))),
        // The identity need not be allowed to ask.
        Ok(Some(_)) | Err(_) => Ok(()),
    }
}

/// A check that ran while the last agents were still ending would pass.
async fn check_agents(session: &Session, plan: &Plan) -> Result<(), Error> {
    let moved = plan.writes().filter_map(|write| {
        (write.live.as_ref()).filter(|live| is_cni_agent(live) && is_moved(&write.object, live))
    });
    let moved: Vec<&Object> = moved.collect();
    if moved.is_empty() {
        return Ok(());
    }
    let nodes = reachable(session, &queries::nodes()).await?;
    let runs = |set: &&Object| nodes.iter().any(|node| targets(set, node));
    let mut agents = plan.revision.objects.iter().filter(|set| is_cni_agent(set));
    match moved.into_iter().find(runs) {
        Some(agent) if !agents.any(|set| runs(&set)) => {
            Err(Error::Gate(Failure::NoAgentLeft(agent.reference())))
        }
        Some(_) | None => Ok(()),
    }
}

async fn check_canary(
    cx: &Context<'_>,
    session: &Session,
    canary: &Canary,
    plan: &Plan,
) -> Result<(), Error> {
    let nodes = reachable(session, &queries::canaries(canary)).await?;
    let tried = |set: &Object| nodes.iter().filter(|node| targets(set, node)).count();
    let sets = plan.steps.iter().flat_map(|step| match step {
        Step::Gate(Gate::Canary(sets)) => sets.as_slice(),
        _ => &[],
    });
    let (untried, others): (Vec<&Object>, Vec<&Object>) = sets.partition(|set| tried(set) == 0);
    if !untried.is_empty() && others.is_empty() {
        return Err(Error::Gate(Failure::NoCanary {
            matched: nodes.len(),
        }));
    }
    let pods = |set: &Object| {
        let live = plan.writes().find(|write| write.object.key() == set.key());
        let live = live.and_then(|write| write.live.as_ref());
        usize::try_from(live?.count("/status/desiredNumberScheduled")).ok()
    };
    let is_unshielded =
        |set: &&Object| pods(set).is_some_and(|pods| pods > 1 && pods <= tried(set));
    let untried = untried.into_iter().filter(|set| pods(set) != Some(0));
    let unstaged = untried.chain(others.into_iter().filter(is_unshielded));
    let unstaged: Vec<ObjectRef> = unstaged.map(Object::reference).collect();
    if nodes.is_empty() {
        cx.report(Event::Gate(Notice::NoCanaryYet));
    } else if !unstaged.is_empty() {
        cx.report(Event::Gate(Notice::Unstaged(unstaged)));
    }
    Ok(())
}

async fn reachable(session: &Session, query: &Query) -> Result<Vec<Node>, Error> {
    let mut nodes: Vec<Node> = session.list(query).await?.iter().map(Node::of).collect();
    nodes.retain(|node| !node.is_unreachable);
    Ok(nodes)
}
