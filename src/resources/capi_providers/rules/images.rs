//! `image_overrides`, with the keys and the meaning that clusterctl's configuration gives them.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{Json, Object};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::name::Name;

pub type Overrides = BTreeMap<String, Override>;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Override {
    /// Takes the place of all before the image's name, such as `registry.k8s.io/cluster-api`.
    pub repository: Option<String>,
    /// Takes the place of the image's name, such as `cluster-api-controller`.
    pub name: Option<String>,
    /// Takes the place of its tag. A digest stays.
    pub tag: Option<String>,
}

/// Rewrites the images of a Deployment or DaemonSet, and adds the keys that matched to `used`.
pub fn apply(object: &mut Object, name: &Name, overrides: &Overrides, used: &mut BTreeSet<String>) {
    if !object.is("apps", "Deployment") && !object.is("apps", "DaemonSet") {
        return;
    }
    for list in ["containers", "initContainers"] {
        let pointer = format!("/spec/template/spec/{list}");
        let containers = object.json_mut().pointer_mut(&pointer);
        for container in containers
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if !container.text("/image").is_empty() {
                container["image"] = image(container.text("/image"), name, overrides, used).into();
            }
        }
    }
}

fn image(
    written: &str,
    provider: &Name,
    overrides: &Overrides,
    used: &mut BTreeSet<String>,
) -> String {
    let (rest, digest) = written.split_at(written.find('@').unwrap_or(written.len()));
    let (mut repository, rest) = rest.rsplit_once('/').unwrap_or(("", rest));
    let (mut name, mut tag) = rest.split_once(':').unwrap_or((rest, ""));
    for key in [
        "all".to_owned(),
        provider.to_string(),
        format!("{provider}/{name}"),
    ] {
        let Some(found) = overrides.get(&key) else {
            continue;
        };
        for (part, given) in [
            (&mut repository, &found.repository),
            (&mut name, &found.name),
            (&mut tag, &found.tag),
        ] {
            *part = given
                .as_deref()
                .filter(|text| !text.is_empty())
                .unwrap_or(part);
        }
        used.insert(key);
    }
    let slash = if repository.is_empty() { "" } else { "/" };
    let colon = if tag.is_empty() { "" } else { ":" };
    format!(
        "{}{slash}{name}{colon}{tag}{digest}",
        repository.trim_end_matches('/')
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_more_exact_key_wins_for_each_part() {
        let overrides = serde_json::from_value(json!({
            "all": {"repository": "mirror:5000/capi/"},
            "cluster-api": {"tag": "v2"},
            "cluster-api/proxy": {"name": "rbac", "tag": "v3"},
        }));
        let overrides: Overrides = overrides.unwrap();
        for (label, written, expected) in [
            (
                "addon-helm",
                "a.io:443/b/manager:v1",
                "mirror:5000/capi/manager:v1",
            ),
            ("addon-helm", "manager", "mirror:5000/capi/manager"),
            (
                "cluster-api",
                "a.io/manager:v1@sha256:0",
                "mirror:5000/capi/manager:v2@sha256:0",
            ),
            ("cluster-api", "a.io/proxy:v1", "mirror:5000/capi/rbac:v3"),
        ] {
            let (name, used) = (Name::from_label(label), &mut BTreeSet::new());
            assert_eq!(image(written, &name, &overrides, used), expected);
            assert_eq!(image(written, &name, &Overrides::new(), used), written);
        }
    }
}
