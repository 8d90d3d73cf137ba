//! The engine's `Spec`: the arguments, with what only the cluster can add to them.

use apiserver::Session;
use helm::values::{self, Values};
use manifest::{Json, ObjectRef};
use serde_json::Value;
use url::{Host, Url};

use super::{
    call::Call,
    config,
    fault::Fault,
    marks,
    schema::{Revising, TargetArguments},
};
use crate::{
    resources::{
        arguments::Operation,
        charts::{Preset, ValueArguments, lacks_api_endpoint},
    },
    terraform::Attributes,
};

/// `None` while some of its content is unknown.
pub async fn spec(
    call: &Call<'_>,
    arguments: &Attributes,
    operation: Operation,
    session: Option<&Session>,
) -> Result<Option<release::Spec>, Fault> {
    let has_mark = marks::is_on_values(arguments);
    let unmarked = has_mark.then(|| arguments.clone().with("values", ()));
    let arguments = unmarked.as_ref().unwrap_or(arguments);
    let read = |server: Option<&str>| config::spec(arguments, operation, server, &call.reporter);
    let (Some(mut spec), Some(revising)) = (read(None)?, arguments.known::<Revising>()?) else {
        return Ok(None);
    };
    let Some(session) = session else {
        spec.values = marks::fill(&spec.values, &Values::new());
        return Ok(Some(spec));
    };
    let mut server = None;
    if arguments.get::<ValueArguments>()?.preset == Some(Preset::Kubeadm)
        && lacks_api_endpoint(&spec.values)
    {
        server = Some(address_for_nodes(call, session, &arguments.get()?).await?);
        spec = read(server.as_deref())?.unwrap_or(spec);
    }
    let is_reused =
        has_mark || (revising.reuse_values == Some(true) && revising.reset_values != Some(true));
    if is_reused || marks::are_in(&spec.values) {
        let deployed = release::deployed_values(&call.engine(None), session, &spec.values).await?;
        let ours = marks::fill(&spec.values, &deployed);
        spec.values = if is_reused { deployed } else { Values::new() };
        values::merge(&mut spec.values, ours);
        if spec.decoys.is_some() {
            let public = config::public_values(arguments, server.as_deref())?;
            spec.decoys = Some(release::decoys(&spec.values, &public));
        }
    }
    Ok(Some(spec))
}

/// Where the nodes reach the API server, which need not be where this machine does.
async fn address_for_nodes(
    call: &Call<'_>,
    session: &Session,
    target: &TargetArguments,
) -> Result<String, Fault> {
    // Cluster API writes a tenant's control-plane endpoint into its kubeconfig.
    if let Some(endpoint) = call
        .tenant_endpoint
        .get()
        .filter(|_| target.tenant.is_some())
    {
        return Ok(endpoint.clone());
    }
    let read = async |object: ObjectRef| match session.get(&object).await {
        Err(error) if error.is(403) => Ok(None),
        other => other,
    };
    // kubeadm publishes here the address that nodes join by.
    let published = read(ObjectRef::new(
        "v1",
        "ConfigMap",
        "kube-public",
        "cluster-info",
    ))
    .await?;
    let published = published.and_then(|map| values::parse(map.text("/data/kubeconfig")).ok());
    let published = published.map(|kubeconfig| {
        Value::Object(kubeconfig)
            .text("/clusters/0/cluster/server")
            .to_owned()
    });
    let own = session.api().server();
    if let Some(found) = published
        .into_iter()
        .chain([own.to_owned()])
        .find(|url| suits_nodes(url))
    {
        return Ok(found);
    }
    // Of several servers, none can stand for all.
    let slice = read(ObjectRef::new(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "default",
        "kubernetes",
    ))
    .await?;
    let only = slice
        .filter(|slice| slice.items("/endpoints").len() == 1)
        .and_then(|slice| {
            let address: std::net::IpAddr = slice.text("/endpoints/0/addresses/0").parse().ok()?;
            let port = u16::try_from(slice.count("/ports/0/port")).ok()?;
            Some(format!(
                "https://{}",
                std::net::SocketAddr::new(address, port)
            ))
        });
    (only.filter(|url| suits_nodes(url))).ok_or_else(|| Fault::NoAddressForNodes {
        server: own.to_owned(),
    })
}

/// An agent takes a host and a port, so neither a tunnel's local end nor a proxy's path will do.
fn suits_nodes(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| {
        let is_local = match url.host() {
            Some(Host::Domain(name)) => {
                name == "localhost" || name.starts_with("kubernetes.default")
            }
            Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
            None => true,
        };
        !is_local && url.path() == "/"
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_address_of_another_host_suits_the_nodes() {
        for (url, suits) in [
            ("https://10.0.0.5:6443", true),
            ("https://api.example.com", true),
            ("https://127.0.0.1:6443", false),
            ("https://[::1]", false),
            ("https://localhost:6443", false),
            ("https://rancher.example.com/k8s/clusters/c-1", false),
            ("", false),
        ] {
            assert_eq!(super::suits_nodes(url), suits, "{url}");
        }
    }
}
