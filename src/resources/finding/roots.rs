//! Finding ClusterClasses and Clusters.

use std::collections::BTreeMap;

use apiserver::{Query, Session};
use async_trait::async_trait;
use capi::api::{ApiVersion, cluster};
use manifest::{DnsLabel, Object};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    resources::clusters::Clusters,
    terraform::{Attributes, Context, Diagnostic, Listing, Schema},
};

#[derive(Deserialize, JsonSchema)]
pub struct Scope {
    /// Look only in this namespace, and not in all.
    namespace: Option<DnsLabel>,
    /// Only those that have all of these labels.
    #[serde(default)]
    selector: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OfClass {
    /// Only the clusters of this class: its name, or its `namespace/name`.
    class: Option<String>,
}

impl Scope {
    /// A list falls back to whichever version is served.
    fn query(&self, kind: &str) -> Query {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let all = Query::all(ApiVersion::V1Beta2.as_str(), kind).within(namespace);
        (self.selector.iter()).fold(all, |query, (key, value)| query.label(key, value))
    }
}

/// The Clusters that a [`Scope`] and an [`OfClass`] select.
pub async fn clusters(
    cx: &Context<Clusters>,
    session: &Session,
    config: &Attributes,
) -> Result<Vec<Object>, Diagnostic> {
    let mut found = super::list(cx, session, &config.get::<Scope>()?.query("Cluster")).await?;
    if let Some(wanted) = config.get::<OfClass>()?.class {
        found.retain(|cluster| {
            cluster::class_of(cluster).is_some_and(|class| {
                wanted == class.name || wanted == format!("{}/{}", class.namespace, class.name)
            })
        });
    }
    Ok(found)
}

/// What is being deleted cannot be imported.
fn identities(objects: &[Object]) -> Vec<Attributes> {
    let identity = |object: &Object| {
        Attributes::empty()
            .with("namespace", object.namespace())
            .with("name", object.name())
    };
    let lasting = objects.iter().filter(|object| !object.is_terminating());
    lasting.map(identity).collect()
}

pub struct Classes;

#[async_trait]
impl Listing<Clusters> for Classes {
    fn schema() -> Schema {
        Schema::new("Finds the ClusterClasses in the management cluster.").arguments::<Scope>()
    }

    async fn list(
        cx: &Context<Clusters>,
        config: &Attributes,
    ) -> Result<Vec<Attributes>, Diagnostic> {
        let query = config.get::<Scope>()?.query("ClusterClass").metadata_only();
        Ok(identities(
            &super::list(cx, &super::management(cx)?, &query).await?,
        ))
    }
}

pub struct Tenants;

#[async_trait]
impl Listing<Clusters> for Tenants {
    fn schema() -> Schema {
        Schema::new("Finds the Clusters in the management cluster.")
            .arguments::<Scope>()
            .arguments::<OfClass>()
    }

    async fn list(
        cx: &Context<Clusters>,
        config: &Attributes,
    ) -> Result<Vec<Attributes>, Diagnostic> {
        Ok(identities(
            &clusters(cx, &super::management(cx)?, config).await?,
        ))
    }
}
