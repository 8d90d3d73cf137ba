//! Asking a cluster what it is and what it serves, once for each process where that is enough.

use std::{sync::Arc, time::Duration};

use futures::future::{join_all, try_join};
use manifest::{Json, Readiness, Snapshot, group_of};
use tokio::time::Instant;

use super::{
    Discovery, Endpoint, Error, Query, Session, discovery::version_path, exchange::Backoff,
    kind_down::NO_API_SERVICE, request::Request,
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
const ACTION: &str = "discover the cluster's API";
/// How long one API version may stay silent on a server without aggregated discovery.
const VERSION_PATIENCE: Duration = Duration::from_secs(5);

impl Session {
    /// What the cluster served when this process last asked.
    pub async fn discover(&self) -> Result<Arc<Discovery>, Error> {
        self.discover_since(None).await
    }

    /// What the cluster serves now.
    pub async fn rediscover(&self) -> Result<Arc<Discovery>, Error> {
        self.discover_since(Some(Instant::now())).await
    }

    /// What the cluster has served since this session began.
    pub async fn discover_recent(&self) -> Result<Arc<Discovery>, Error> {
        self.discover_since(Some(self.started)).await
    }

    async fn discover_since(&self, since: Option<Instant>) -> Result<Arc<Discovery>, Error> {
        match self.turn_at(&self.api.0.discovery, (), ACTION).await? {
            Some(turn) => {
                turn.get(|kept| Some(kept.began) >= since, self.read_discovery())
                    .await
            }
            // Whoever held the turn until our deadline was not answered; one attempt of ours finds the cause.
            None => {
                self.grace(Duration::from_millis(500))
                    .read_discovery()
                    .await
            }
        }
    }

    async fn read_discovery(&self) -> Result<Arc<Discovery>, Error> {
        let root = |path: &str| Request {
            accept: AGGREGATED,
            ..Request::get(ACTION, path)
        };
        // A request that meets a 404 asks for this while it holds its place in the queue.
        let urgent = self.urgent();
        let (core, groups) =
            try_join(urgent.send(&root("/api")), urgent.send(&root("/apis"))).await?;
        let mut discovery = Discovery::default();
        let unlisted = [discovery.add_root(&core), discovery.add_root(&groups)].concat();
        let brief = urgent.within(VERSION_PATIENCE);
        let requests: Vec<_> = unlisted
            .iter()
            .map(|version| Request::get(ACTION, version_path(version)))
            .collect();
        for (version, list) in unlisted
            .iter()
            .zip(join_all(requests.iter().map(|request| brief.send(request))).await)
        {
            discovery.add_version(version, list.ok().as_ref());
        }
        // An empty answer must never be read as "nothing exists".
        if discovery.find("v1", "Namespace").is_none() {
            return Err(self.unreachable(ACTION, "the answer does not list the core API"));
        }
        Ok(Arc::new(discovery))
    }

    /// Where a kind is served in exactly this API version.
    pub async fn locate(&self, api_version: &str, kind: &str) -> Result<Endpoint, Error> {
        self.locate_by(api_version, kind, |discovery| {
            discovery.find(api_version, kind).cloned()
        })
        .await
    }

    /// Where a kind is served, in this API version if it still is.
    pub async fn locate_any(&self, api_version: &str, kind: &str) -> Result<Endpoint, Error> {
        self.locate_by(api_version, kind, |discovery| {
            discovery.find_any(api_version, kind).cloned()
        })
        .await
    }

    async fn locate_by(
        &self,
        api_version: &str,
        kind: &str,
        find: impl Fn(&Discovery) -> Option<Endpoint>,
    ) -> Result<Endpoint, Error> {
        if let Some(endpoint) = Endpoint::foregone(api_version, kind) {
            return Ok(endpoint);
        }
        if let Some(endpoint) = find(&*self.discover().await?) {
            return Ok(endpoint);
        }
        let mut discovery = self.discover_recent().await?;
        let mut backoff = Backoff::default();
        loop {
            match find(&discovery) {
                Some(endpoint) => return Ok(endpoint),
                None if !discovery.is_silent(api_version) => {
                    return Err(discovery.not_served(api_version, kind));
                }
                None => {}
            }
            if let Some(error) = self.given_up(api_version, kind, NO_API_SERVICE) {
                return Err(error);
            }
            backoff.pause(None).await;
            discovery = match self.rediscover().await {
                _ if Instant::now() >= self.deadline => {
                    let action = format!("find {kind} in {api_version}");
                    return Err(self.unreachable(&action, NO_API_SERVICE));
                }
                other => other?,
            };
        }
    }

    /// Waits until a kind is served, as when an operator has yet to create its CRD.
    pub async fn await_kind(&self, api_version: &str, kind: &str) -> Result<Endpoint, Error> {
        let pending = format!("a CustomResourceDefinition that serves {kind} in {api_version}");
        let mut discovery = self.discover().await?;
        if !discovery.serves_group(group_of(api_version)) {
            self.await_group(api_version, &pending).await?;
        }
        // Discovery trails the CRD, and cannot be watched.
        let mut backoff = Backoff::default();
        loop {
            if let Some(endpoint) = discovery.find(api_version, kind) {
                return Ok(endpoint.clone());
            }
            backoff.pause(None).await;
            discovery = match self.rediscover().await {
                Err(Error::Cancelled { .. }) => {
                    return Err(Error::Cancelled {
                        pending: vec![pending.into()],
                    });
                }
                _ if Instant::now() >= self.deadline => {
                    return Err(Error::TimedOut {
                        pending: vec![pending.into()],
                    });
                }
                other => other?,
            };
        }
    }

    /// Waits for the first CRD of an API version.
    ///
    /// Its name cannot be known, but the server registers an `APIService` for it whose name can.
    /// Only an identity that may not watch that has to watch every CRD.
    async fn await_group(&self, api_version: &str, pending: &str) -> Result<(), Error> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let suffix = format!(".{group}");
        let check = |seen: &Snapshot| {
            if seen.objects().any(|one| one.name().ends_with(&suffix)) {
                Readiness::Ready
            } else {
                Readiness::pending(pending)
            }
        };
        let service = Query::all("apiregistration.k8s.io/v1", "APIService")
            .field("metadata.name", &format!("{version}{suffix}"));
        match self
            .wait(&[service.metadata_only().shortcut()], check)
            .await
        {
            Err(error) if error.is(403) || error.is_unknown_kind() => {
                let all = Query::all("apiextensions.k8s.io/v1", "CustomResourceDefinition");
                self.wait(&[all.metadata_only()], check).await.map(drop)
            }
            other => other.map(drop),
        }
    }

    /// The error for a kind that has stopped being served, if it has.
    pub(super) async fn withdrawn(&self, kind: Option<&(String, String)>) -> Option<Error> {
        let (api_version, kind) = kind?;
        let discovery = self.rediscover().await.ok()?;
        let is_gone =
            discovery.find(api_version, kind).is_none() && !discovery.is_silent(api_version);
        is_gone.then(|| discovery.not_served(api_version, kind))
    }

    /// The server's version since this session began, such as `v1.34.3`. The same apply may have upgraded it.
    pub async fn version(&self) -> Result<String, Error> {
        let request = Request::get("read the cluster's version", "/version");
        let read = async { Ok(self.send(&request).await?.text("/gitVersion").to_owned()) };
        match self
            .turn_at(&self.api.0.version, (), &request.action)
            .await?
        {
            Some(turn) => turn.get(|kept| kept.began >= self.started, read).await,
            None => Err(self.unreachable(&request.action, "no answer")),
        }
    }

    /// Waits for an authenticated answer, and returns what tells this cluster from any other: the UID of `kube-system`.
    pub async fn cluster_uid(&self) -> Result<String, Error> {
        let request = Request::get(
            "read Namespace kube-system",
            "/api/v1/namespaces/kube-system",
        );
        let (mut answer, mut backoff) = (self.ask(&request).await, Backoff::default());
        // A new API server answers before it has made its own namespaces.
        while answer.as_ref().is_err_and(|error| error.is(404)) {
            backoff.pause(None).await;
            answer = self.send(&request).await;
        }
        Ok(answer?.text("/metadata/uid").to_owned())
    }
}
