//! `metadata.yaml`, which says what contract each series of a provider keeps.

use manifest::Json;

use super::version::Version;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Yaml(yaml::Error),
    NotMetadata,
    NoSeries,
}

pub fn contract(text: &str, version: &Version) -> Result<String, Error> {
    let metadata = yaml::documents(text)
        .map_err(Error::Yaml)?
        .into_iter()
        .next();
    let metadata = metadata.ok_or(Error::NotMetadata)?.value;
    if !metadata
        .text("/apiVersion")
        .starts_with("clusterctl.cluster.x-k8s.io/")
        || !["", "Metadata"].contains(&metadata.text("/kind"))
    {
        return Err(Error::NotMetadata);
    }
    let series = metadata.items("/releaseSeries").iter().find(|series| {
        // Go leaves a zero out.
        let number = |pointer| series.at(pointer).as_u64().unwrap_or(0);
        (number("/major"), number("/minor")) == version.series
    });
    let contract = series.and_then(|series| series["contract"].as_str());
    contract.map(str::to_owned).ok_or(Error::NoSeries)
}

/// Whether a core that keeps the contract `core` can drive a provider that keeps `other`.
pub fn accepts(core: &str, other: &str) -> bool {
    core == other || (core, other) == ("v1beta2", "v1beta1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contract_is_that_of_the_versions_series() {
        let text = "---\napiVersion: clusterctl.cluster.x-k8s.io/v1alpha3\nreleaseSeries:\n\
                    - {major: 1, minor: 11, contract: v1beta2}\n- {minor: 9, contract: v1beta1}\n";
        for (text, tag, expected) in [
            (text, "v1.11.3", Ok("v1beta2".to_owned())),
            (text, "v0.9.0-rc.1", Ok("v1beta1".to_owned())),
            (text, "v1.12.0", Err(Error::NoSeries)),
            ("<html>Sign in</html>", "v1.11.3", Err(Error::NotMetadata)),
            ("", "v1.11.3", Err(Error::NotMetadata)),
        ] {
            assert_eq!(
                contract(text, &tag.to_owned().try_into().unwrap()),
                expected
            );
        }
    }
}
