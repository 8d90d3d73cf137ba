//! Finds a chart and fetches it: from a folder, an archive, a URL, a repository or a registry.

mod address;
mod cache;
mod credentials;
mod dependencies;
mod digest;
mod error;
mod http;
mod index;
mod keyring;
mod local;
mod location;
mod oci;
mod provenance;
mod request;
mod settings;
mod tls;
mod wanted;

use std::sync::Arc;

use digest::Digest;
pub use error::{Error, Failure, Unverified};
use futures::FutureExt;
use http::{Call, Http};
use index::Entry;
use keyring::Keyring;
use location::{Location, Server};
use net::{Environment, SingleFlight};
pub use request::{Registry, Request};
use reqwest::{StatusCode, header};
pub use settings::Settings;
use url::Url;
pub use wanted::Fetched;
use wanted::Wanted;

use super::{
    chart::{self, Chart, MAX_CHART_BYTES},
    render::Shared,
};

impl Request {
    /// Whether the chart is on this machine, where it can change while the arguments stay the same.
    pub fn is_local(&self) -> bool {
        matches!(self.location(), Ok(Location::Path(_)))
    }

    /// Finds the mistakes that show without fetching. A path need not exist yet.
    pub fn check(&self) -> Result<(), Error> {
        self.location()?;
        Wanted::of(self).map(drop)
    }

    /// `validate` runs before the provider is configured, so there is no [`Fetcher`] to ask.
    fn location(&self) -> Result<Location, Error> {
        Location::of(self, &Settings::of(&Environment::current()))
    }
}

type Memo<T> = SingleFlight<Digest, Result<T, Error>>;

/// Remembers what it has fetched, so that a fleet's releases share one download and one parse.
pub struct Fetcher {
    settings: Settings,
    requests: Memo<Fetched>,
    indexes: Memo<Arc<Vec<u8>>>,
    files: Memo<Arc<Vec<u8>>>,
    charts: Memo<Arc<Chart>>,
    /// For the renders of these charts to share.
    pub shared: Shared,
}

impl Fetcher {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            requests: Memo::default(),
            indexes: Memo::default(),
            files: Memo::default(),
            charts: Memo::default(),
            shared: Shared::default(),
        }
    }

    /// A remote chart is looked up once; a local one is read each time. Passing failures are
    /// retried for [`Settings::patience`]. Dropping the future is safe.
    pub async fn fetch(&self, request: &Request) -> Result<Fetched, Error> {
        // Boxed, or every caller up to the resource would hold a whole HTTP exchange inline.
        let result = match Location::of(request, &self.settings) {
            Ok(Location::Path(path)) if path.is_dir() => self.folder(&path, request).boxed().await,
            Ok(location) => self.find(location, request).boxed().await,
            Err(error) => Err(error),
        };
        match request::given(request.repository.as_ref()) {
            Some(_) => result,
            None => result.map_err(Error::in_chart_url),
        }
    }

    /// A plain file at an `http://` or `https://` URL, which may hold a login. It is downloaded once.
    pub async fn file(&self, url: &str, limit: usize) -> Result<Arc<Vec<u8>>, Error> {
        let request = Request {
            chart: url.into(),
            ..Request::default()
        };
        let Ok(Location::Archive(server)) = Location::of(&request, &self.settings) else {
            return Err(Error::Argument {
                argument: "source",
                problem: "is not an http:// or https:// URL",
            });
        };
        let read = async {
            let http = Http::to(&server, &self.settings)?;
            let reply = http.send(&Call::get(&server.url, limit)).await?;
            Ok(Arc::new(reply.successful()?.body))
        };
        once(&self.files, server.fingerprint(), read).await
    }

    async fn find(&self, location: Location, request: &Request) -> Result<Fetched, Error> {
        let wanted = Wanted::of(request)?;
        let key = request.fingerprint();
        match location {
            Location::Path(path) => wanted.admit(self.local(&path, request).await?),
            Location::Archive(server) => {
                wanted.admit(once(&self.requests, key, self.at_url(&server, request)).await?)
            }
            Location::Repository { server, name } => {
                once(
                    &self.requests,
                    key,
                    self.in_repository(&server, &name, request, &wanted),
                )
                .await
            }
            Location::Oci(reference) => {
                once(
                    &self.requests,
                    key,
                    self.in_registry(&reference, request, &wanted),
                )
                .await
            }
        }
    }

    async fn at_url(&self, server: &Server, request: &Request) -> Result<Fetched, Error> {
        let (http, url) = (Http::to(server, &self.settings)?, &server.url);
        let fetched = self.archive(url, None, download(&http, url)).await?;
        self.verified_beside(fetched, &http, url, request).await
    }

    async fn in_repository(
        &self,
        server: &Server,
        name: &str,
        request: &Request,
        wanted: &Wanted,
    ) -> Result<Fetched, Error> {
        let http = Http::to(server, &self.settings)?;
        let index_url = server.resolve("index.yaml")?;
        let read = async {
            let call =
                Call::get(&index_url, index::MAX_BYTES).header(header::ACCEPT_ENCODING, "gzip");
            Ok(Arc::new(
                http.send(&call)
                    .await?
                    .successful()?
                    .decompressed(index::MAX_BYTES)?,
            ))
        };
        let text = once(&self.indexes, server.fingerprint(), read).await?;
        let chart = name.to_owned();
        let entries = blocking(move || index::entries(&text, &chart)).await?;
        let entries = entries.map_err(|problem| Error::NotAnIndex {
            url: address::shown(&index_url),
            problem,
        })?;
        if entries.is_empty() {
            return Err(Error::NoSuchChart {
                name: name.into(),
                repository: address::shown(&server.url),
            });
        }
        let entry = wanted.choose(name, &entries, |entry| &entry.version)?;
        let fetched = if entry.url.starts_with("oci://") {
            self.linked_registry(entry, server, request).await?
        } else {
            self.linked_archive(entry, server, http, request).await?
        };
        // An index is not signed, so it could list an old archive under a new version.
        let found = &fetched.chart.metadata;
        if request.verify
            && (found.name != name || found.version.parse().ok().as_ref() != Some(&entry.version))
        {
            return Err(Error::Unverified {
                archive: archive_name(name, &entry.version.original),
                reason: Unverified::OtherName(vec![archive_name(&found.name, &found.version)]),
            });
        }
        Ok(fetched)
    }

    /// The registry vouches for its archive, so the index's digest has no say.
    async fn linked_registry(
        &self,
        entry: &Entry,
        server: &Server,
        request: &Request,
    ) -> Result<Fetched, Error> {
        let reference = oci::Reference::parse(&entry.url, "chart").map_err(|_| {
            Error::unusable(
                &server.url,
                "its index gives the chart a malformed oci:// address",
            )
        })?;
        let login = server.login.as_ref().filter(|_| server.pass_credentials);
        let is_named = reference.tag.is_some() || reference.digest.is_some();
        let request = Request {
            version: (!is_named).then(|| entry.version.original.clone()),
            installed: None,
            username: login.map(|login| login.username.clone()),
            password: login.map(|login| login.password.clone()),
            ..request.clone()
        };
        self.in_registry(&reference, &request, &Wanted::of(&request)?)
            .await
    }

    /// Helm does not check an index's digests, so there are public ones that are wrong.
    async fn linked_archive(
        &self,
        entry: &Entry,
        server: &Server,
        mut http: Http,
        request: &Request,
    ) -> Result<Fetched, Error> {
        let url = server.resolve(&entry.url)?;
        if server.pass_credentials {
            http.authority.server = url.clone();
        }
        let expected = entry.digest.as_deref().and_then(Digest::parse);
        let mut fetched = match self.archive(&url, expected, download(&http, &url)).await {
            Err(Error::Digest { .. }) => self.archive(&url, None, download(&http, &url)).await,
            other => other,
        }?;
        if entry.digest.is_some() && expected != Digest::parse(&fetched.digest) {
            fetched.warning = Some(format!(
                "{} has the digest {}, and the repository's index gives another. The archive may have been replaced after it was listed",
                address::shown(&url),
                fetched.digest
            ));
        }
        self.verified_beside(fetched, &http, &url, request).await
    }

    async fn in_registry(
        &self,
        reference: &oci::Reference,
        request: &Request,
        wanted: &Wanted,
    ) -> Result<Fetched, Error> {
        let mut registry = oci::Client::connect(reference, request, &self.settings).await?;
        let layers = registry.find_chart(wanted).await?;
        let url = registry.blob_url(layers.archive);
        let archive = registry.download(&url, MAX_CHART_BYTES);
        let fetched = self.archive(&url, Some(layers.archive), archive).await?;
        let name = archive_name(
            reference.name.rsplit('/').next().unwrap_or_default(),
            (layers.version.as_ref()).unwrap_or(&fetched.chart.metadata.version),
        );
        let provenance = async {
            match layers.provenance.map(|digest| registry.blob_url(digest)) {
                Some(url) => registry
                    .download(&url, provenance::MAX_BYTES)
                    .await
                    .map(Some),
                None => Ok(None),
            }
        };
        let fetched = self.verified(fetched, name, provenance, request).await?;
        // A digest leaves `version` no say in the choice, so it must at least agree.
        if reference.digest.is_some() {
            wanted.admit(fetched)
        } else {
            Ok(fetched)
        }
    }

    /// For an archive at `url`, whose provenance is next to it.
    async fn verified_beside(
        &self,
        fetched: Fetched,
        http: &Http,
        url: &Url,
        request: &Request,
    ) -> Result<Fetched, Error> {
        let (url, name) = provenance::beside(url);
        let provenance = async {
            match http.send(&Call::get(&url, provenance::MAX_BYTES)).await? {
                reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
                reply => Ok(Some(reply.successful()?.body)),
            }
        };
        self.verified(fetched, name, provenance, request).await
    }

    /// Without `verify`, passes the chart and never runs `provenance`.
    async fn verified(
        &self,
        fetched: Fetched,
        archive: String,
        provenance: impl Future<Output = Result<Option<Vec<u8>>, Error>>,
        request: &Request,
    ) -> Result<Fetched, Error> {
        if !request.verify {
            return Ok(fetched);
        }
        let provenance = provenance.await?;
        let keyring = Keyring::path(request, &self.settings.environment);
        blocking(move || {
            let verdict = match provenance {
                Some(text) => {
                    provenance::check(&text, &archive, &fetched.digest, &Keyring::read(keyring)?)
                }
                None => Err(Unverified::Unsigned),
            };
            verdict
                .map(|()| fetched)
                .map_err(|reason| Error::Unverified { archive, reason })
        })
        .await?
    }

    /// Runs `download` unless the digest is known and the cache has it.
    async fn archive(
        &self,
        url: &Url,
        expected: Option<Digest>,
        download: impl Future<Output = Result<Vec<u8>, Error>>,
    ) -> Result<Fetched, Error> {
        let origin = address::shown(url);
        let Some(expected) = expected else {
            return self.unpacked(download.await?, &origin).await;
        };
        let obtain = async {
            let folder = self.settings.cache.clone();
            let cached = blocking(move || cache::read(folder.as_deref()?, expected)).await?;
            let store_in = self.settings.cache.clone().filter(|_| cached.is_none());
            let archive = match cached {
                Some(archive) => archive,
                None => expected.verify(download.await?, url)?,
            };
            let unpack = move || {
                let chart = Chart::from_archive(&archive)?;
                if let Some(folder) = store_in {
                    cache::write(&folder, expected, &archive);
                }
                Ok(chart)
            };
            load(&origin, unpack).await
        };
        self.parsed(expected, obtain).await
    }

    async fn unpacked(&self, archive: Vec<u8>, origin: &str) -> Result<Fetched, Error> {
        self.parsed(
            Digest::of(&archive),
            load(origin, move || Chart::from_archive(&archive)),
        )
        .await
    }

    async fn parsed(
        &self,
        digest: Digest,
        parse: impl Future<Output = Result<Chart, Error>>,
    ) -> Result<Fetched, Error> {
        let chart = once(&self.charts, digest, async { parse.await.map(Arc::new) }).await?;
        Ok(Fetched {
            chart,
            digest: digest.to_string(),
            warning: None,
        })
    }
}

/// A success is kept for good. Boxed, because an `async fn` keeps two copies of a future that it
/// takes, and these nest.
fn once<T: Clone>(
    memo: &Memo<T>,
    key: Digest,
    work: impl Future<Output = Result<T, Error>>,
) -> impl Future<Output = Result<T, Error>> {
    let work = Box::pin(work);
    async move { memo.turn(key).await.share(|_| true, work).await }
}

fn archive_name(chart: &str, version: &str) -> String {
    format!("{chart}-{version}.tgz")
}

async fn download(http: &Http, url: &Url) -> Result<Vec<u8>, Error> {
    Ok(http
        .send(&Call::get(url, MAX_CHART_BYTES))
        .await?
        .successful()?
        .body)
}

async fn load<T: Send + 'static>(
    origin: &str,
    work: impl FnOnce() -> Result<T, chart::Error> + Send + 'static,
) -> Result<T, Error> {
    blocking(work).await?.map_err(|cause| Error::Chart {
        origin: origin.into(),
        cause: Arc::new(cause),
    })
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::Interrupted)
}
