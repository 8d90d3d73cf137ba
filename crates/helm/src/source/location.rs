//! Reads `chart` and `repository` as `helm_release` does.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use super::{
    Error, Request, Settings, address::is_http, credentials::Login, digest::Digest, oci,
    request::given,
};

pub(super) enum Location {
    /// A folder or an archive. It may not exist.
    Path(PathBuf),
    Archive(Server),
    Repository {
        server: Server,
        name: String,
    },
    Oci(oci::Reference),
}

pub(super) struct Server {
    /// Without a user or a password: those move to `login`.
    pub url: Url,
    pub login: Option<Login>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub pass_credentials: bool,
}

impl Location {
    pub fn of(request: &Request, settings: &Settings) -> Result<Self, Error> {
        let chart = request.chart.trim();
        let repository = given(request.repository.as_ref());
        let wrong = |argument, problem| Err(Error::Argument { argument, problem });
        match repository {
            _ if chart.is_empty() => wrong("chart", "must not be empty"),
            Some(_) if chart.contains("://") => {
                wrong("repository", "must not be set when chart is a URL")
            }
            None if chart.starts_with("oci://") => {
                oci::Reference::parse(chart, "chart").map(Self::Oci)
            }
            None if chart.contains("://") => {
                Server::parse(chart, "chart", request).map(Self::Archive)
            }
            Some(url) if url.starts_with("oci://") => oci::Reference::parse(
                &format!("{}/{chart}", url.trim_end_matches('/')),
                "repository",
            )
            .map(Self::Oci),
            Some(url) if url.contains("://") => Ok(Self::Repository {
                server: Server::parse(url, "repository", request)?,
                name: chart.into(),
            }),
            Some(folder) if !chart.contains('/') => {
                Self::path_or_added(&format!("{folder}/{chart}"), request, settings)
            }
            _ => Self::path_or_added(chart, request, settings),
        }
    }

    /// `cilium/cilium` is a path if that exists, and otherwise may name a `helm repo add` repository.
    fn path_or_added(text: &str, request: &Request, settings: &Settings) -> Result<Self, Error> {
        let path = Path::new(text);
        if path.exists() {
            return Ok(Self::Path(path.into()));
        }
        if text
            .split_once('@')
            .is_some_and(|(before, _)| before.contains(':'))
        {
            // It looks like `user:password@host`, so "no such path" must not repeat it.
            return Err(Error::Argument {
                argument: "chart",
                problem: "leads to no path, and a URL must start with https:// or oci://",
            });
        }
        let added = text
            .split_once('/')
            .and_then(|(alias, name)| Some((added_repository(settings, "name", alias)?, name)));
        match added {
            Some((entry, name)) => Self::added(&entry, name, request),
            None => Ok(Self::Path(path.into())),
        }
    }

    /// Reads `request` as a dependency of the chart in `folder`, whose `repository` has more forms.
    pub fn of_dependency(
        request: &Request,
        folder: &Path,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let repository = given(request.repository.as_ref()).unwrap_or_default();
        if let Some(path) = repository.strip_prefix("file://") {
            return Ok(Self::Path(folder.join(path)));
        }
        let alias = (repository.strip_prefix('@')).or_else(|| repository.strip_prefix("alias:"));
        let added = match alias {
            Some(alias) => added_repository(settings, "name", alias),
            None => added_repository(settings, "url", repository),
        };
        match added {
            Some(entry) => Self::added(&entry, &request.chart, request),
            None if repository.contains("://") => Self::of(request, settings),
            None => Err(Error::Argument {
                argument: "repository",
                problem: "must be a URL, a file:// path, or @ and a name known to `helm repo add`",
            }),
        }
    }

    /// The chart `name` in the repository of an entry that `helm repo add` wrote.
    fn added(entry: &Value, name: &str, request: &Request) -> Result<Self, Error> {
        let field = |key: &str| {
            entry
                .get(key)
                .and_then(yaml::text_of)
                .filter(|text| !text.is_empty())
        };
        let mut server = Server::parse(&field("url").unwrap_or_default(), "repository", request)?;
        server.login = server.login.or_else(|| {
            Some(Login::new(
                field("username")?,
                field("password")?,
                "`helm repo add`",
            ))
        });
        let file = |key| field(key).map(PathBuf::from);
        server.ca_file = server.ca_file.or_else(|| file("caFile"));
        if server.cert_file.is_none() && server.key_file.is_none() {
            (server.cert_file, server.key_file) = (file("certFile"), file("keyFile"));
        }
        server.pass_credentials |= entry["pass_credentials_all"] == true;
        Ok(Self::Repository {
            server,
            name: name.into(),
        })
    }
}

fn added_repository(settings: &Settings, field: &str, wanted: &str) -> Option<Value> {
    let bytes = std::fs::read(settings.repositories_file.as_ref()?).ok()?;
    let file = yaml::first(&yaml::decode(&bytes).ok()?).ok()?;
    let mut entries = file.get("repositories")?.as_array()?.iter();
    let is_wanted = |found: &str| found.trim_end_matches('/') == wanted.trim_end_matches('/');
    entries
        .find(|entry| entry[field].as_str().is_some_and(is_wanted))
        .cloned()
}

impl Server {
    pub fn anonymous(url: Url, request: &Request) -> Self {
        let file =
            |path: &Option<PathBuf>| path.clone().filter(|path| !path.as_os_str().is_empty());
        Self {
            url,
            login: None,
            ca_file: file(&request.ca_file),
            cert_file: file(&request.cert_file),
            key_file: file(&request.key_file),
            pass_credentials: request.pass_credentials,
        }
    }

    fn parse(text: &str, argument: &'static str, request: &Request) -> Result<Self, Error> {
        let problem = "is not a valid http://, https:// or oci:// URL";
        let mut url = Url::parse(text)
            .ok()
            .filter(is_http)
            .ok_or(Error::Argument { argument, problem })?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (!url.username().is_empty() || url.password().is_some()).then(|| {
            Login::new(
                decoded(url.username()),
                decoded(url.password().unwrap_or_default()),
                "the URL",
            )
        });
        // These fail only for a URL without a host, which has no login either.
        let _ = url.set_username("");
        let _ = url.set_password(None);
        Ok(Self {
            login: Login::of_arguments(request).or(in_url),
            ..Self::anonymous(url, request)
        })
    }

    /// Where a link in this repository's index leads. A relative one inherits the query, which
    /// is how signed storage URLs carry their token.
    pub fn resolve(&self, link: &str) -> Result<Url, Error> {
        let mut folder = self.url.clone();
        folder.set_path(&format!("{}/", self.url.path().trim_end_matches('/')));
        let mut url = (folder.join(link).ok().filter(is_http)).ok_or_else(|| {
            Error::unusable(
                &self.url,
                "its index gives the chart no http://, https:// or oci:// URL",
            )
        })?;
        if Url::parse(link).is_err()
            && url.origin() == self.url.origin()
            && self.url.query().is_some()
        {
            url.set_query(self.url.query());
        }
        Ok(url)
    }

    pub fn fingerprint(&self) -> Digest {
        let login =
            (self.login.as_ref()).map(|login| (&login.username, login.password.expose_secret()));
        let files = [&self.ca_file, &self.cert_file, &self.key_file];
        Digest::of(format!("{} {login:?} {files:?}", self.url).as_bytes())
    }
}
