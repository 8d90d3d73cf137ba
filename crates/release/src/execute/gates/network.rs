//! Running the network check, and leaving nothing of it behind.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use apiserver::{Created, Deletion, Query, Session};
use futures::future::{join_all, try_join, try_join_all};
use manifest::{Id, Json, Object, Readiness, Snapshot, health::View};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    error::Error,
    event::Event,
    execute::{
        diagnose::{self, grace},
        queries,
        wait::Watch,
    },
    gates::{
        Failure, Notice,
        network::{
            Finding, NetworkCheck, Skipped, Step,
            method::{Method, Peer, coredns},
            objects::{LABEL, Run, label_of},
            ring,
            verdict::{CONTROL, finding, has_passed},
        },
    },
};

const MANAGER: &str = "terraform-provider-kaas";
/// How long the check's objects may outlive its timeout if we are killed.
const AFTERLIFE: Duration = Duration::from_secs(15);
/// One period of a probe, in which a control that passes would show.
const CONTROL_LAG: Duration = Duration::from_secs(1);

/// It takes the nodes from the wait before it.
pub async fn run(
    watch: &Watch<'_>,
    session: &Session,
    check: &NetworkCheck,
    canaries: &BTreeSet<&str>,
) -> Result<(), Error> {
    let id = watch.cx.id;
    let outcome = attempt(watch, &session.within(check.timeout), check, canaries).await;
    let cleaner = if outcome.is_ok() {
        session.grace(AFTERLIFE)
    } else {
        grace(session)
    };
    // What cannot be deleted now goes with its owner.
    clean_up(&cleaner, id, check).await.ok();
    match outcome {
        // The check of all nodes follows that of the canaries, and says the same.
        Ok(Some(skipped)) if canaries.is_empty() => watch
            .cx
            .report(Event::Gate(Notice::NetworkCheckSkipped(skipped))),
        Ok(_) => {}
        Err(Error::Cluster(error @ apiserver::Error::Refused { .. })) => {
            return Err(Error::Gate(Failure::NetworkCheckRefused(error)));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Deletes what this run, or one that was killed, has made.
pub async fn clean_up(
    session: &Session,
    id: &Id,
    check: &NetworkCheck,
) -> Result<(), apiserver::Error> {
    let (namespace, label) = (
        check.namespace.as_deref().unwrap_or(&id.namespace),
        &label_of(id),
    );
    let kinds = [("v1", "Pod"), ("v1", "Service"), ("batch/v1", "Job")].map(
        |(api_version, kind)| async move {
            let query = Query::all(api_version, kind)
                .within(namespace)
                .label(LABEL, label);
            let left = session.list(&query.metadata_only()).await?;
            let deletes = left.iter().map(|one| async move {
                session.delete(&one.reference(), Deletion::of(one)).await
            });
            try_join_all(deletes.collect::<Vec<_>>()).await.map(drop)
        },
    );
    join_all(kinds).await.into_iter().collect()
}

async fn attempt(
    watch: &Watch<'_>,
    session: &Session,
    check: &NetworkCheck,
    canaries: &BTreeSet<&str>,
) -> Result<Option<Skipped>, Error> {
    let id = watch.cx.id;
    let nodes = ring::choose(
        &watch.view,
        &watch.plan.revision.objects,
        check.nodes,
        canaries,
    );
    if nodes.is_empty() {
        return Ok(Some(Skipped::NoNodes));
    }
    let (dns, ()) = try_join(
        session.list(&queries::dns_pods()),
        clean_up(session, id, check),
    )
    .await?;
    let Some(method) = method(check, &dns) else {
        return Ok(Some(Skipped::NoImage));
    };
    let no_dns = ring::dns_obstacle(&dns, &watch.view);
    let mut run = Run {
        namespace: check.namespace.as_deref().unwrap_or(&id.namespace),
        label: &label_of(id),
        name: format!("network-check-{:06x}", fastrand::u32(..1 << 24)),
        owner: None,
        pull_secrets: Value::Null,
    };
    if let Some(pod) = dns
        .iter()
        .find(|pod| check.image.is_none() && pod.namespace() == run.namespace)
    {
        run.pull_secrets = pod.at("/spec/imagePullSecrets").clone();
    }
    let server = method.server();
    let life = session.deadline().saturating_duration_since(Instant::now()) + AFTERLIFE;
    run.owner = create(session, &[run.owner(&server, life)])
        .await?
        .pop()
        .map(|job| job.uid().to_owned());

    let servers: Vec<Object> = (nodes.iter().enumerate())
        .map(|(at, node)| run.pod(&format!("server-{at}"), node, &server))
        .collect();
    let services: Vec<Object> = servers.iter().map(|server| run.service(server)).collect();
    let (servers, services) =
        try_join(create(session, &servers), create(session, &services)).await?;
    let stage = Stage {
        session,
        run: &run,
        nodes: &nodes,
    };
    let seen = stage.until_passed(&servers, &[], Duration::ZERO).await?;

    let (steps, mut clients) = (method.steps(no_dns.is_none()), Vec::new());
    for (at, node) in nodes.iter().enumerate() {
        let next = (at + 1) % nodes.len();
        let peer = Peer {
            pod: address(
                seen.get(&servers[next].reference())
                    .unwrap_or(&servers[next]),
                "/status/podIP",
            )?,
            service: address(&services[next], "/spec/clusterIP")?,
            host: format!("{}.{}.svc", services[next].name(), run.namespace),
        };
        clients.push(run.pod(
            &format!("client-{at}"),
            node,
            &method.client(&steps, &peer, at == 0),
        ));
    }
    let clients = create(session, &clients).await?;
    let lag = if check.image.is_none() {
        CONTROL_LAG
    } else {
        Duration::ZERO
    };
    let seen = stage.until_passed(&clients, &steps, lag).await?;
    let is_blind = seen.objects().any(|pod| has_passed(pod, CONTROL));
    Ok(is_blind.then_some(Skipped::Inconclusive).or(no_dns))
}

fn method(check: &NetworkCheck, dns: &[Object]) -> Option<Method> {
    if let Some(image) = check.image.clone() {
        return Some(Method::Busybox { image });
    }
    let container = coredns(dns)?;
    let made = rcgen::generate_simple_self_signed(["network-check".to_owned()]).ok()?;
    Some(Method::CoreDns {
        image: container.text("/image").to_owned(),
        command: container["command"].clone(),
        tls: [made.cert.pem(), made.signing_key.serialize_pem()],
    })
}

fn address(object: &Object, pointer: &str) -> Result<IpAddr, apiserver::Error> {
    (object.text(pointer).parse()).map_err(|_| apiserver::Error::Failed {
        reasons: vec![format!("{object} has no address").into()],
    })
}

/// Lets every write end, so that none lands after the clean-up.
async fn create(session: &Session, objects: &[Object]) -> Result<Vec<Object>, apiserver::Error> {
    let creates: Vec<_> = objects
        .iter()
        .map(|object| session.create(object, MANAGER))
        .collect();
    let made = join_all(creates).await.into_iter();
    made.map(|made| made.map(|(Created::New(object) | Created::Exists(object))| object))
        .collect()
}

struct Stage<'a> {
    session: &'a Session,
    run: &'a Run<'a>,
    nodes: &'a [String],
}

impl Stage<'_> {
    /// Waits until the pods, one on each node, have passed `steps`, and then for `lag`.
    async fn until_passed(
        &self,
        pods: &[Object],
        steps: &[Step],
        lag: Duration,
    ) -> Result<Snapshot, Error> {
        let (mut findings, mut passed) = (Vec::new(), None);
        let check = |seen: &Snapshot| {
            let find = |(at, pod): (usize, &Object)| {
                let next = &self.nodes[(at + 1) % self.nodes.len()];
                Some((
                    at,
                    finding(seen.get(&pod.reference()), steps, &self.nodes[at], next)?,
                ))
            };
            findings = pods.iter().enumerate().filter_map(find).collect();
            let reasons = findings
                .iter()
                .map(|(_, found)| format!("the network check: {found}").into())
                .collect();
            if findings.iter().any(|(_, found)| found.is_final) {
                Readiness::Failed(reasons)
            } else if findings.is_empty()
                && passed.get_or_insert_with(Instant::now).elapsed() >= lag
            {
                Readiness::Ready
            } else {
                Readiness::Pending(reasons)
            }
        };
        let query = Query::all("v1", "Pod")
            .within(self.run.namespace)
            .label(LABEL, self.run.label);
        let waited = self.session.wait(&[query], check).await;
        match waited {
            Err(apiserver::Error::TimedOut { .. } | apiserver::Error::Failed { .. })
                if !findings.is_empty() =>
            {
                Err(Error::Gate(Failure::Network(
                    self.with_events(pods, findings).await,
                )))
            }
            other => Ok(other?),
        }
    }

    /// Only the kubelet's event says why a pod gets no network. And the cause may be a node that has died.
    async fn with_events(&self, pods: &[Object], findings: Vec<(usize, Finding)>) -> Vec<Finding> {
        let unstarted = findings
            .iter()
            .filter(|(_, found)| found.step == Step::Start);
        let mut queries: Vec<Query> = unstarted
            .map(|(at, _)| queries::warnings(self.run.namespace, pods[*at].uid()))
            .collect();
        let node = |name: &String| queries::nodes().field("metadata.name", name);
        queries.extend(self.nodes.iter().map(node));
        let mut view = View::default();
        diagnose::read(&grace(self.session), &mut view, &queries).await;
        let complete = |(at, mut found): (usize, Finding)| {
            found.cause += &view.events.remark(pods[at].uid());
            let peer = (found.step != Step::Start).then_some(&found.to);
            let is_lost = |name: &&String| view.nodes.unreachable(name).is_some();
            found.lost = (Some(&found.from).filter(is_lost).or(peer.filter(is_lost))).cloned();
            found
        };
        findings.into_iter().map(complete).collect()
    }
}
