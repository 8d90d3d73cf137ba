//! Finding Helm releases, and the arguments that give each as it is.

use std::collections::BTreeMap;

use apiserver::{Query, Session};
use async_trait::async_trait;
use helm::record::Record;
use manifest::{DnsLabel, Id, Object};
use schemars::JsonSchema;
use serde::Deserialize;

use super::identity::ReleaseIn;
use crate::{
    resources::{
        clusters::{Clusters, Tenant},
        report::{Message, Reporter, sentence},
    },
    terraform::{Attributes, Context, Diagnostic, Identity, Listing, Schema},
};

/// What comes before each object of `manifests` in a record.
const OWN_MANIFEST: &str = "---\n# Source: manifests\n";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Look in this tenant, given as `namespace/name`, and not in the provider's cluster.
    tenant: Option<Id>,
    /// Look only in this namespace, and not in all.
    namespace: Option<DnsLabel>,
    /// The `repository` for each chart's name, to put in the generated configuration. Helm does not record it.
    #[serde(default)]
    repositories: BTreeMap<String, String>,
}

pub struct Releases;

#[async_trait]
impl Listing<Clusters> for Releases {
    fn schema() -> Schema {
        Schema::new(
            "Finds the Helm releases in the provider's cluster or in one tenant. A generated configuration holds \
             each release's values and manifests, secret ones too.",
        )
        .arguments::<Arguments>()
    }

    async fn list(
        cx: &Context<Clusters>,
        config: &Attributes,
    ) -> Result<Vec<Attributes>, Diagnostic> {
        let Arguments {
            tenant, namespace, ..
        } = config.get()?;
        let Some(session) = reach(cx, tenant.as_ref()).await? else {
            return Ok(Vec::new());
        };
        let records = Query::all("v1", "Secret")
            .within(namespace.as_deref().unwrap_or_default())
            .field("type", "helm.sh/release.v1")
            .label("owner", "helm")
            .metadata_only();
        let records = super::list(cx, &session, &records).await?;
        let providers = Query::all("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider");
        let providers = session
            .list(&providers.metadata_only())
            .await
            .unwrap_or_default();
        let identity = |(namespace, name)| {
            let identity = Attributes::empty().with("tenant", &tenant);
            identity.with("namespace", namespace).with("name", name)
        };
        Ok(installed(&records, &providers)
            .into_iter()
            .map(identity)
            .collect())
    }

    async fn arguments(
        cx: &Context<Clusters>,
        config: &Attributes,
        identity: &Attributes,
    ) -> Result<Attributes, Diagnostic> {
        let release: ReleaseIn = identity.get()?;
        let summary = format!("Cannot read the release {}", release.import_id());
        let newest = match reach(cx, release.tenant.as_ref()).await? {
            Some(session) => release::newest(&session, &release.id()).await,
            None => Ok(None),
        };
        let record = match newest {
            Ok(Some((record, _))) => record,
            Err(release::Error::Cluster(error)) => {
                return Err(Reporter::new(cx).redact(Message::failure(summary, &error)));
            }
            Ok(None) | Err(_) => {
                return Err(Diagnostic::error(summary, "Its record is gone or damaged."));
            }
        };
        let repositories = config.get::<Arguments>()?.repositories;
        let chart = record.chart_name();
        if has_chart(&record) && !repositories.contains_key(chart) {
            cx.warn(Diagnostic::warning(
                format!("The repository of the chart {chart} is not known"),
                "Helm does not record it. Add it to `repositories`, or set `repository` in the generated configuration.",
            ));
        }
        if !record.config.is_empty() {
            cx.warn(Diagnostic::warning(
                "The generated configuration holds the values of releases",
                "Some may be secret. Move those to `set_sensitive` or `set_wo` before you commit the file.",
            ));
        }
        Ok(arguments(&record, repositories.get(chart)))
    }
}

/// `None`, with a warning, for a tenant that has no API server yet.
async fn reach(cx: &Context<Clusters>, tenant: Option<&Id>) -> Result<Option<Session>, Diagnostic> {
    let management = super::management(cx)?;
    let Some(id) = tenant else {
        return Ok(Some(management));
    };
    let summary = format!("Cannot look for releases in tenant {id}");
    match cx.provider.tenant(&management, id).await {
        Ok(Tenant::Reachable(api)) => {
            Ok(Some(api.session(management.deadline(), cx.cancel.clone())))
        }
        Ok(Tenant::NoKubeconfig) => {
            cx.warn(Diagnostic::warning(
                summary,
                "It has no kubeconfig yet, or is being deleted.",
            ));
            Ok(None)
        }
        Ok(Tenant::Gone) => Err(Diagnostic::error(
            summary,
            "The provider's cluster has no such Cluster.",
        )),
        Err(error) => Err(Diagnostic::error(summary, sentence(&error.to_string()))),
    }
}

/// The namespace and name of each release whose newest record is not an uninstall's.
///
/// One that holds an entry of clusterctl's inventory is left to `kaas_capi_providers`.
fn installed<'a>(records: &'a [Object], providers: &[Object]) -> Vec<(&'a str, &'a str)> {
    let mut newest = BTreeMap::new();
    for record in records {
        let revision = record
            .label("version")
            .and_then(|text| text.parse::<u32>().ok());
        if let Some((name, revision)) = record.label("name").zip(revision) {
            let known = newest
                .entry((record.namespace(), name))
                .or_insert((0, None));
            *known = (*known).max((revision, record.label("status")));
        }
    }
    newest.retain(|(namespace, name), (_, status)| {
        let is_its = |provider: &Object| {
            provider.annotation("meta.helm.sh/release-name") == Some(name)
                && provider.annotation("meta.helm.sh/release-namespace") == Some(namespace)
                && name.strip_prefix("capi-") == Some(provider.name())
        };
        *status != Some("uninstalled") && !providers.iter().any(is_its)
    });
    newest.into_keys().collect()
}

fn has_chart(record: &Record) -> bool {
    (record.chart_name(), record.chart_version()) != ("manifests", "0.0.0")
}

fn arguments(record: &Record, repository: Option<&String>) -> Attributes {
    let manifests: Vec<&str> = record.manifest.split(OWN_MANIFEST).skip(1).collect();
    let has_chart = has_chart(record);
    Attributes::empty()
        .with("chart", has_chart.then(|| record.chart_name()))
        .with("version", has_chart.then(|| record.chart_version()))
        // An import sets it in the place of the values. Beside them, it would keep one that is deleted from the file.
        .with("reuse_values", None::<bool>)
        .with("repository", repository.filter(|_| has_chart))
        .with(
            "values",
            Some(&record.config).filter(|values| !values.is_empty()),
        )
        .with(
            "manifests",
            Some(manifests).filter(|manifests| !manifests.is_empty()),
        )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_is_listed_once_unless_it_is_uninstalled_or_holds_a_provider() {
        let records = [
            ("a", 9, "superseded"),
            ("a", 10, "failed"),
            ("gone", 10, "uninstalled"),
            ("gone", 9, "failed"),
            ("capi-x", 1, "deployed"),
            ("capi-operator", 1, "deployed"),
        ];
        let records = records.map(|(name, revision, status)| {
            let labels = json!({"name": name, "version": revision.to_string(), "status": status});
            Object::from(json!({"metadata": {"namespace": "ns", "labels": labels}}))
        });
        let marks =
            json!({"meta.helm.sh/release-name": "capi-x", "meta.helm.sh/release-namespace": "ns"});
        let provider = json!({"metadata": {"name": "x", "annotations": marks}});
        assert_eq!(
            installed(&records, &[provider.into()]),
            [("ns", "a"), ("ns", "capi-operator")]
        );
    }
}
