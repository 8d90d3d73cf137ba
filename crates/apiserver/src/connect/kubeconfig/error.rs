//! Why a kubeconfig cannot be used. Errors name fields, files and entries, and quote nothing else.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file {} does not exist", .0.display())]
    Absent(PathBuf),
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("{}: {source}", path.display())]
    InFile { path: PathBuf, source: Box<Error> },
    #[error("a path is expected here, and this looks like the kubeconfig itself")]
    NotAPath,
    #[error("the kubeconfig has PEM where a path belongs. Use the field that ends in -data")]
    PemAsPath,
    #[error("the kubeconfig is empty")]
    Empty,
    #[error("the kubeconfig is not text")]
    NotText,
    #[error("the kubeconfig is not valid YAML: {0}")]
    Yaml(#[from] yaml::Error),
    #[error("the kubeconfig is not a YAML mapping. Is it a path, or still in base64?")]
    NotAMapping,
    #[error("the kubeconfig's {0} has the wrong type")]
    WrongType(String),
    #[error("two of the kubeconfig's {0} have the same name")]
    Duplicate(&'static str),
    #[error("the kubeconfig has no current-context, and no context was chosen")]
    NoContext,
    #[error("the kubeconfig has no {entry} named {chosen:?}. {}", choices(defined))]
    Undefined {
        entry: Entry,
        chosen: String,
        defined: Vec<String>,
    },
    #[error("the kubeconfig's {0} is not valid base64")]
    Base64(&'static str),
    #[error("the kubeconfig uses {0}, which only a kubeconfig of your own may do")]
    Forbidden(&'static str),
    #[error(
        "the kubeconfig's exec plugin needs a terminal (interactiveMode: Always), and has none here"
    )]
    Interactive,
    #[error(
        "the kubeconfig's auth-provider is not oidc with an id-token. Use an exec plugin instead"
    )]
    AuthProvider,
}

fn choices(names: &[String]) -> String {
    const MOST: usize = 20;
    let shown: Vec<String> = names
        .iter()
        .take(MOST)
        .map(|name| format!("{name:?}"))
        .collect();
    match names.len() {
        0 => "It defines none".to_owned(),
        1..=MOST => format!("It has {}", shown.join(", ")),
        all => format!("It has {}, and {} more", shown.join(", "), all - MOST),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Entry {
    #[error("context")]
    Context,
    #[error("cluster")]
    Cluster,
    #[error("user")]
    User,
}
