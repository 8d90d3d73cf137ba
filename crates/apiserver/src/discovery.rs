//! Which kinds a cluster serves, and at which paths. No I/O.

use manifest::{Json, Object, group_of};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::Error;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

/// One kind in one API version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Endpoint {
    /// Every server has these, so neither a release's records nor a renewal of its Lease waits for discovery.
    pub(super) fn foregone(api_version: &str, kind: &str) -> Option<Self> {
        let plural = match (api_version, kind) {
            ("v1", "Secret") => "secrets",
            ("coordination.k8s.io/v1", "Lease") => "leases",
            _ => return None,
        };
        Some(Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            namespaced: true,
        })
    }

    /// Gives an object of this kind `namespace` if it needs one, and none if it cannot have one.
    pub fn place(&self, object: &mut Object, namespace: &str) {
        if !self.namespaced {
            object.set_namespace("");
        } else if object.namespace().is_empty() {
            object.set_namespace(namespace);
        }
    }

    /// The path of the collection in `namespace`, or in all namespaces when that is empty.
    pub(super) fn collection(&self, namespace: &str) -> Result<String, Error> {
        let root = version_path(&self.api_version);
        if self.namespaced && !namespace.is_empty() {
            Ok(format!(
                "{root}/namespaces/{}/{}",
                segment(namespace)?,
                self.plural
            ))
        } else {
            Ok(format!("{root}/{}", self.plural))
        }
    }

    pub(super) fn object(&self, namespace: &str, name: &str) -> Result<String, Error> {
        if self.namespaced {
            segment(namespace)?;
        }
        Ok(format!(
            "{}/{}",
            self.collection(namespace)?,
            segment(name)?
        ))
    }
}

pub(super) fn version_path(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// The server decodes a path before it splits it, so an escaped slash would still reach another object.
fn segment(name: &str) -> Result<String, Error> {
    if ["", ".", ".."].contains(&name) || name.contains(['/', '%']) {
        return Err(Error::Unaddressable {
            name: name.to_owned(),
        });
    }
    Ok(utf8_percent_encode(name, SEGMENT).to_string())
}

/// The served kinds. Within a group, the preferred version comes first.
#[derive(Clone, Debug, Default)]
pub struct Discovery {
    endpoints: Vec<Endpoint>,
    /// API versions, and `version/Kind` of subresources, which charts can also ask about.
    capabilities: Vec<String>,
    /// API versions whose server did not answer, so that their kinds are unknown rather than absent.
    silent: Vec<String>,
    /// The API version and kind of what cannot be both listed and deleted, such as reviews and metrics.
    unstored: Vec<(String, String)>,
}

impl FromIterator<Endpoint> for Discovery {
    fn from_iter<I: IntoIterator<Item = Endpoint>>(endpoints: I) -> Self {
        Self {
            endpoints: endpoints.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Discovery {
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Endpoint> {
        self.endpoints
            .iter()
            .find(|endpoint| endpoint.kind == kind && endpoint.api_version == api_version)
    }

    /// Every served version of a kind, the preferred one first.
    pub fn versions<'a>(
        &'a self,
        group: &'a str,
        kind: &'a str,
    ) -> impl Iterator<Item = &'a Endpoint> {
        self.endpoints.iter().filter(move |endpoint| {
            endpoint.kind == kind && group_of(&endpoint.api_version) == group
        })
    }

    /// The kind in `api_version`, or else in its preferred version.
    pub fn find_any<'a>(&'a self, api_version: &'a str, kind: &'a str) -> Option<&'a Endpoint> {
        self.find(api_version, kind)
            .or_else(|| self.versions(group_of(api_version), kind).next())
    }

    /// Each kind whose objects the cluster stores, in its preferred version.
    pub fn stored_kinds(&self) -> Vec<&Endpoint> {
        let mut seen = std::collections::HashSet::new();
        let is_stored = |endpoint: &&Endpoint| {
            !self
                .unstored
                .contains(&(endpoint.api_version.clone(), endpoint.kind.clone()))
        };
        let stored = self.endpoints.iter().filter(is_stored);
        stored
            .filter(|endpoint| seen.insert((group_of(&endpoint.api_version), &endpoint.kind)))
            .collect()
    }

    pub fn serves_group(&self, group: &str) -> bool {
        self.endpoints
            .iter()
            .any(|endpoint| group_of(&endpoint.api_version) == group)
    }

    /// Whether the server behind an API version does not answer.
    pub fn is_silent(&self, api_version: &str) -> bool {
        self.silent.iter().any(|silent| silent == api_version)
    }

    pub fn not_served(&self, api_version: &str, kind: &str) -> Error {
        let served = self
            .versions(group_of(api_version), kind)
            .map(|endpoint| endpoint.api_version.clone())
            .collect();
        Error::NotServed {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            served,
        }
    }

    /// Each `group/version` and `group/version/Kind`, as a chart's `.Capabilities.APIVersions` has them.
    pub fn api_versions(&self) -> Vec<String> {
        let kinds = self
            .endpoints
            .iter()
            .map(|endpoint| format!("{}/{}", endpoint.api_version, endpoint.kind));
        let unique: std::collections::BTreeSet<String> =
            kinds.chain(self.capabilities.iter().cloned()).collect();
        unique.into_iter().collect()
    }

    /// Takes in the answer to `/api` or `/apis`. An old server gives only API versions: those are
    /// returned, each to be asked for its resources.
    pub(super) fn add_root(&mut self, root: &Value) -> Vec<String> {
        for group in root.items("/items") {
            for version in group.items("/versions") {
                let api_version = match group.text("/metadata/name") {
                    "" => version.text("/version").to_owned(),
                    name => format!("{name}/{}", version.text("/version")),
                };
                if version["freshness"] == "Stale" {
                    self.silent.push(api_version.clone());
                }
                for resource in version.items("/resources") {
                    let kind = resource.text("/responseKind/kind");
                    self.add(
                        &api_version,
                        kind,
                        resource.text("/resource"),
                        resource["scope"] == "Namespaced",
                        resource,
                    );
                    for part in resource.items("/subresources") {
                        self.capabilities
                            .push(format!("{api_version}/{}", part.text("/responseKind/kind")));
                    }
                }
                self.capabilities.push(api_version);
            }
        }
        let core = root
            .items("/versions")
            .iter()
            .map(|version| version.text(""));
        let groups = root
            .items("/groups")
            .iter()
            .flat_map(|group| group.items("/versions"));
        core.chain(groups.map(|version| version.text("/groupVersion")))
            .map(str::to_owned)
            .collect()
    }

    /// Takes in an old server's resource list for one API version, or its failure to give one.
    pub(super) fn add_version(&mut self, api_version: &str, list: Option<&Value>) {
        self.capabilities.push(api_version.to_owned());
        let Some(list) = list else {
            return self.silent.push(api_version.to_owned());
        };
        for resource in list.items("/resources") {
            let (kind, plural) = (resource.text("/kind"), resource.text("/name"));
            if plural.contains('/') {
                self.capabilities.push(format!("{api_version}/{kind}"));
            } else {
                self.add(
                    api_version,
                    kind,
                    plural,
                    resource.flag("/namespaced"),
                    resource,
                );
            }
        }
    }

    fn add(
        &mut self,
        api_version: &str,
        kind: &str,
        plural: &str,
        namespaced: bool,
        resource: &Value,
    ) {
        let can = |verb: &str| resource.items("/verbs").iter().any(|listed| listed == verb);
        if !(can("list") && can("delete")) {
            self.unstored
                .push((api_version.to_owned(), kind.to_owned()));
        }
        let (api_version, kind, plural) =
            (api_version.to_owned(), kind.to_owned(), plural.to_owned());
        self.endpoints.push(Endpoint {
            api_version,
            kind,
            plural,
            namespaced,
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path_segment() {
        let roles = Endpoint {
            api_version: "rbac/v1".into(),
            kind: "Role".into(),
            plural: "roles".into(),
            namespaced: true,
        };
        assert_eq!(
            roles.object("a", "system:b?c #d").unwrap(),
            "/apis/rbac/v1/namespaces/a/roles/system:b%3Fc%20%23d"
        );
        for (namespace, name) in [
            ("a", "b/status"),
            ("a", ".."),
            ("a", ""),
            ("", "b"),
            ("a%2Fb", "c"),
        ] {
            assert!(
                matches!(
                    roles.object(namespace, name),
                    Err(Error::Unaddressable { .. })
                ),
                "{namespace} {name}"
            );
        }
    }

    #[test]
    fn an_old_server_is_asked_version_by_version() {
        let mut discovery = Discovery::default();
        let versions = [
            json!({"groupVersion": "x.io/v2"}),
            json!({"groupVersion": "x.io/v1"}),
        ];
        assert_eq!(
            discovery.add_root(&json!({"groups": [{"versions": versions}]})),
            ["x.io/v2", "x.io/v1"]
        );
        let resources = json!({"resources": [{"name": "pools", "kind": "Pool"}, {"name": "pools/scale", "kind": "Scale"}]});
        discovery.add_version("x.io/v2", Some(&resources));
        discovery.add_version("x.io/v1", None);
        assert_eq!(
            discovery.api_versions(),
            ["x.io/v1", "x.io/v2", "x.io/v2/Pool", "x.io/v2/Scale"]
        );
        assert!(discovery.is_silent("x.io/v1"));
        assert_eq!(
            discovery.not_served("x.io/v0", "Pool").to_string(),
            "the cluster does not serve Pool in x.io/v0, only in x.io/v2"
        );
    }
}
