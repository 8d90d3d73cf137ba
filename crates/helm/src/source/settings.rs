//! What fetching takes from the machine that it runs on.

use std::{env, path::PathBuf, time::Duration};

use net::Environment;

#[derive(Clone)]
pub struct Settings {
    /// Where archives are kept between runs. It need not exist or be writable.
    pub cache: Option<PathBuf>,
    /// What `helm registry login` and `docker login` write, in the order in which they are tried.
    pub login_files: Vec<PathBuf>,
    /// What `helm repo add` writes.
    pub repositories_file: Option<PathBuf>,
    /// How long a connection or a credential helper may take, and for how long a request is tried again.
    pub patience: Duration,
    /// How long a server may take to answer.
    pub silence: Duration,
    /// For its proxy variables.
    pub environment: Environment,
}

impl Settings {
    /// Follows the variables and the defaults of Helm and Docker.
    pub fn of(environment: &Environment) -> Self {
        let variable = |name: &str| environment.path(name).map(PathBuf::from);
        let home = |below: &str| Some(env::home_dir()?.join(below));
        let helm = variable("HELM_CONFIG_HOME").or_else(|| {
            let config = variable("XDG_CONFIG_HOME").or_else(|| match env::consts::OS {
                "macos" => home("Library/Preferences"),
                "windows" => variable("APPDATA"),
                _ => home(".config"),
            });
            Some(config?.join("helm"))
        });
        let of_helm =
            |name: &str, file: &str| variable(name).or_else(|| Some(helm.as_ref()?.join(file)));
        let docker = variable("DOCKER_CONFIG").or_else(|| home(".docker"));
        let logins = [
            of_helm("HELM_REGISTRY_CONFIG", "registry/config.json"),
            docker.map(|folder| folder.join("config.json")),
        ];
        let caches = variable("XDG_CACHE_HOME").or_else(|| home(".cache"));
        Self {
            cache: caches.map(|folder| folder.join("terraform-provider-kaas/charts")),
            login_files: logins.into_iter().flatten().collect(),
            repositories_file: of_helm("HELM_REPOSITORY_CONFIG", "repositories.yaml"),
            patience: Duration::from_secs(12),
            // Helm's limit. A repository that mirrors others builds its index while we wait.
            silence: Duration::from_mins(2),
            environment: environment.clone(),
        }
    }
}
