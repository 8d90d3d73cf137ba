//! Reading what the checks decide on.

use std::time::Duration;

use apiserver::{Error, Query, Session};
use capi::api::ApiVersion;
use futures::future::try_join_all;
use manifest::{Json, Object, health::is_crd};

use super::rules::{
    checks::Observed,
    inventory::{self, Entry},
    name::{Name, Role},
    package::Package,
    problem::Problem,
    usage,
};

const BRIEFLY: Duration = Duration::from_secs(10);

fn crds() -> Query {
    Query::all("apiextensions.k8s.io/v1", "CustomResourceDefinition")
}

/// A kind that is not served has no objects.
async fn list(session: &Session, query: Query) -> Result<Vec<Object>, Error> {
    match session.list(&query).await {
        Err(error) if error.is_unknown_kind() => Ok(Vec::new()),
        other => other,
    }
}

/// The metadata of a kind's objects, read as they are stored, since the webhook that converts them may be down.
async fn stored(session: &Session, crd: &Object) -> Result<Vec<Object>, Error> {
    let versions = crd.items("/spec/versions").iter();
    let served = versions.filter(|version| version.flag("/served"));
    let Some(version) = served.max_by_key(|version| version.flag("/storage")) else {
        return Ok(Vec::new());
    };
    let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
    list(
        session,
        Query::all(&api_version, crd.text("/spec/names/kind")).metadata_only(),
    )
    .await
}

pub async fn inventory(session: &Session) -> Result<Vec<Entry>, Error> {
    let objects = list(session, Query::all(inventory::API_VERSION, "Provider")).await?;
    Ok(objects.iter().filter_map(Entry::read).collect())
}

pub async fn cluster(session: &Session, packages: &[Package]) -> Result<Observed, Error> {
    let discovery = session.discover_recent().await?;
    let objects = packages.iter().flat_map(|package| &package.objects);
    let wanted: Vec<_> = objects
        .filter(|object| is_crd(object))
        .map(Object::reference)
        .collect();
    let (inventory, crds, labelled) = tokio::try_join!(
        inventory(session),
        session.get_all(wanted),
        list(
            session,
            crds().has_label(inventory::PROVIDER).metadata_only()
        ),
    )?;
    let class = (crds.objects()).find(|crd| crd.name() == "clusterclasses.cluster.x-k8s.io");
    // This apply may be the one that mends what keeps them from being listed.
    let has_classes = match class {
        Some(crd) => {
            (stored(&session.within(BRIEFLY), crd).await).is_ok_and(|found| !found.is_empty())
        }
        None => false,
    };
    Ok(Observed {
        inventory,
        crds,
        labelled,
        has_classes,
        has_cert_manager: discovery
            .find_any("cert-manager.io/v1", "Certificate")
            .is_some(),
        ..Observed::default()
    })
}

/// A problem for each of these providers that Clusters still need.
pub async fn in_use(session: &Session, names: &[Name]) -> Result<Vec<Problem>, Error> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let all = Query::all(ApiVersion::V1Beta2.as_str(), "Cluster").metadata_only();
    let clusters = list(session, all).await?;
    let mut problems = Vec::new();
    for name in names.iter().filter(|_| !clusters.is_empty()) {
        let (mut own, mut claims) = (Vec::new(), Vec::new());
        if name.role != Role::Core {
            own = list(
                session,
                crds().label(inventory::PROVIDER, &name.to_string()),
            )
            .await?;
        }
        if name.role == Role::Ipam {
            claims = list(
                session,
                Query::all("ipam.cluster.x-k8s.io/v1beta2", "IPAddressClaim"),
            )
            .await?;
        }
        let lists: Vec<_> = own.iter().map(|crd| stored(session, crd)).collect();
        let objects = try_join_all(lists).await?.concat();
        let clusters = usage::dependents(name, &clusters, &own, &objects, &claims);
        if !clusters.is_empty() {
            problems.push(Problem::InUse {
                name: name.clone(),
                clusters,
            });
        }
    }
    Ok(problems)
}
