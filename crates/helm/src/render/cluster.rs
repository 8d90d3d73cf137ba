//! What a render knows of its cluster, and `.Capabilities`.

use super::{Error, Lookup};
use crate::{
    template::{Access, List, ListType, Shape, Value},
    version,
};

pub struct Cluster<'a> {
    /// The server's `gitVersion`, such as `v1.33.2-gke.1`.
    pub kube_version: String,
    /// Every `group/version` and `group/version/Kind` that is served.
    pub api_versions: Vec<String>,
    pub lookup: &'a Lookup<'a>,
}

/// The release of Helm that we match, and what `helm template` assumes in that release.
const HELM_VERSION: &str = "v4.1.3";
const KUBE_VERSION: &str = "v1.35.0";
const API_GROUPS: [(&str, &[&str]); 22] = [
    (
        "admissionregistration.k8s.io",
        &["v1", "v1alpha1", "v1beta1"],
    ),
    ("internal.apiserver.k8s.io", &["v1alpha1"]),
    ("apps", &["v1", "v1beta1", "v1beta2"]),
    ("authentication.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("authorization.k8s.io", &["v1", "v1beta1"]),
    ("autoscaling", &["v1", "v2", "v2beta1", "v2beta2"]),
    ("batch", &["v1", "v1beta1"]),
    ("certificates.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("coordination.k8s.io", &["v1alpha2", "v1beta1", "v1"]),
    ("discovery.k8s.io", &["v1", "v1beta1"]),
    ("events.k8s.io", &["v1", "v1beta1"]),
    ("extensions", &["v1beta1"]),
    (
        "flowcontrol.apiserver.k8s.io",
        &["v1", "v1beta1", "v1beta2", "v1beta3"],
    ),
    ("networking.k8s.io", &["v1", "v1beta1"]),
    ("node.k8s.io", &["v1", "v1alpha1", "v1beta1"]),
    ("policy", &["v1", "v1beta1"]),
    ("rbac.authorization.k8s.io", &["v1", "v1beta1", "v1alpha1"]),
    ("resource.k8s.io", &["v1", "v1beta2", "v1beta1", "v1alpha3"]),
    ("scheduling.k8s.io", &["v1alpha1", "v1beta1", "v1"]),
    ("storage.k8s.io", &["v1beta1", "v1", "v1alpha1"]),
    ("storagemigration.k8s.io", &["v1beta1"]),
    ("apiextensions.k8s.io", &["v1beta1", "v1"]),
];

impl Cluster<'static> {
    /// No cluster, as for `helm template`: `lookup` finds nothing.
    pub fn offline(kube_version: Option<&str>, extra_api_versions: &[String]) -> Self {
        let mut api_versions = vec!["v1".to_owned()];
        for (group, versions) in API_GROUPS {
            api_versions.extend(versions.iter().map(|version| format!("{group}/{version}")));
        }
        api_versions.extend_from_slice(extra_api_versions);
        Self {
            kube_version: kube_version.unwrap_or(KUBE_VERSION).to_owned(),
            api_versions,
            lookup: &|_, _, _, _| Ok(serde_json::Map::new().into()),
        }
    }
}

impl Cluster<'_> {
    /// `.Capabilities`, if the cluster meets a chart's `kubeVersion`.
    pub(super) fn capabilities(&self, required: &str) -> Result<Value, Error> {
        let bare = (self.kube_version.strip_prefix('v')).unwrap_or(&self.kube_version);
        let numbers = numbers(bare);
        let Some([major, minor, ..]) = numbers.as_deref() else {
            return Err(Error::InvalidKubeVersion(self.kube_version.clone()));
        };
        // A vendor's suffix would make it a pre-release, which few ranges allow.
        let plain = format!("v{}", numbers.as_deref().unwrap_or_default().join("."));
        let found = format!("v{bare}");
        if !required.is_empty() && !version::fits(&plain, required) {
            let required = required.to_owned();
            return Err(Error::KubeVersion { required, found });
        }
        let kube = [&found, &plain, major, minor].map(|text| text.as_str().into());
        let helm = [HELM_VERSION, "", "clean", "", "v1.35"].map(Value::from);
        let served = self.api_versions.iter().map(|name| name.as_str().into());
        let fields = [
            Shape::KubeVersion.with(Access::Copy, kube),
            List::new(ListType::Versions, served).into(),
            Shape::HelmVersion.with(Access::Copy, helm),
        ];
        Ok(Shape::Capabilities.with(Access::Pointer, fields))
    }
}

/// The dotted numbers that a version starts with. Only the first may not have a leading zero.
fn numbers(version: &str) -> Option<Vec<String>> {
    let end = version.find(|rune: char| !rune.is_ascii_digit() && rune != '.');
    let parts = version[..end.unwrap_or(version.len())].split('.');
    let numbers = parts.take_while(|part| !part.is_empty());
    let numbers = numbers.map(|part| Some(part.parse::<u64>().ok()?.to_string()));
    let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    version
        .starts_with(numbers.first()?.as_str())
        .then_some(numbers)
}
