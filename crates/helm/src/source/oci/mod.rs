//! Pulls a chart from an OCI registry.
//!
//! The `oci-client` crate would read manifests, tag lists and tokens without a size limit, and
//! reports an outage of the token service as a refusal. So these few requests go through [`Http`].

mod documents;
mod reference;
mod token;

use std::collections::VecDeque;

use documents::{MAX_DOCUMENT_BYTES, Manifest, TagPage, accepted, json};
pub(super) use reference::Reference;
use reqwest::{StatusCode, header};
use url::Url;

use super::{
    Error, Failure, Request, Settings, credentials,
    digest::Digest,
    http::{Authority, Call, Http, Reply},
    location::Server,
    wanted::{Wanted, is_full},
};
use crate::version::Version;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json";
const CHART_TYPES: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];
const PROVENANCE_TYPE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const MAX_MANIFESTS: usize = 32;
const MAX_TAG_PAGES: usize = 1000;
const MAX_TAGS: usize = 100_000;

/// What a registry holds of one version.
pub(super) struct Layers {
    pub archive: Digest,
    pub provenance: Option<Digest>,
    /// The tag as a version, unless a digest chose.
    pub version: Option<String>,
}

pub(super) struct Client<'a> {
    reference: &'a Reference,
    request: &'a Request,
    settings: &'a Settings,
    http: Http,
    /// `https://host/v2/`.
    root: Url,
}

impl<'a> Client<'a> {
    pub async fn connect(
        reference: &'a Reference,
        request: &'a Request,
        settings: &'a Settings,
    ) -> Result<Self, Error> {
        let server = Server::anonymous(reference.api.clone(), request);
        let mut http = Http::to(&server, settings)?;
        let mut root = server.url;
        if net::is_loopback(&root) {
            root = http.retry(|| either_scheme(&http, &root)).await?.url;
        }
        http.authority = Authority::anonymous(&root, "it named no way to log in");
        Ok(Self {
            reference,
            request,
            settings,
            http,
            root,
        })
    }

    pub async fn find_chart(&mut self, wanted: &Wanted) -> Result<Layers, Error> {
        let Reference {
            host,
            name,
            digest: pinned,
            ..
        } = self.reference;
        let (mark, target) = match pinned {
            Some(digest) => ('@', digest.to_string()),
            None => (':', self.tag(wanted).await?),
        };
        let absent = Error::NoSuchTag(format!("{host}/{name}{mark}{target}"));
        let first = self.url(&format!("manifests/{target}"));
        let parse = |digest: &str| {
            Digest::parse(digest)
                .ok_or_else(|| Error::unusable(&first, "the chart's digest is not a SHA-256"))
        };
        // An image index lists other manifests, of which one may be the chart.
        let mut queue = VecDeque::from([(first.clone(), *pinned)]);
        for _ in 0..MAX_MANIFESTS {
            let Some((url, digest)) = queue.pop_front() else {
                break;
            };
            let call = Call::get(&url, MAX_DOCUMENT_BYTES).header(header::ACCEPT, MANIFEST_TYPES);
            let mut body = self
                .send(&call, (url == first).then(|| absent.clone()))
                .await?
                .body;
            if let Some(digest) = digest {
                body = digest.verify(body, &url)?;
            }
            let Manifest { layers, manifests } = json(&body, &url)?;
            if let Some(chart) = layers
                .iter()
                .find(|layer| CHART_TYPES.contains(&&*layer.media_type))
            {
                let provenance = layers
                    .iter()
                    .find(|layer| layer.media_type == PROVENANCE_TYPE);
                return Ok(Layers {
                    archive: parse(&chart.digest)?,
                    provenance: provenance.and_then(|layer| Digest::parse(&layer.digest)),
                    version: pinned.is_none().then(|| target.replace('_', "+")),
                });
            }
            for listed in manifests {
                let digest = parse(&listed.digest)?;
                queue.push_back((self.url(&format!("manifests/{digest}")), Some(digest)));
            }
        }
        Err(Error::unusable(&first, "it is not a Helm chart"))
    }

    pub fn blob_url(&self, digest: Digest) -> Url {
        self.url(&format!("blobs/{digest}"))
    }

    pub async fn download(&mut self, blob: &Url, limit: usize) -> Result<Vec<u8>, Error> {
        Ok(self.send(&Call::get(blob, limit), None).await?.body)
    }

    /// A tag cannot hold `+`, so Helm writes it as `_`.
    async fn tag(&mut self, wanted: &Wanted) -> Result<String, Error> {
        let tag = match (&self.reference.tag, wanted.asked()) {
            (Some(tag), Some(asked)) if *tag != asked.replace('+', "_") => {
                return Err(Error::OtherVersion {
                    wanted: asked.into(),
                    found: tag.clone(),
                });
            }
            (Some(tag), _) => tag.clone(),
            (None, Some(exact)) if is_full(exact) => exact.into(),
            (None, _) => wanted
                .choose(
                    &self.reference.name,
                    &self.versions(wanted).await?,
                    |version| version,
                )?
                .original
                .clone(),
        };
        Ok(tag.replace('+', "_"))
    }

    /// The tags that are versions. A short one could be a build's number, so it must be asked for.
    async fn versions(&mut self, wanted: &Wanted) -> Result<Vec<Version>, Error> {
        let first = self.url("tags/list");
        let (mut url, mut versions) = (first.clone(), Vec::new());
        for _ in 0..MAX_TAG_PAGES {
            let absent = Error::NoSuchChart {
                name: self.reference.name.clone(),
                repository: format!("oci://{}", self.reference.host),
            };
            let reply = self
                .send(&Call::get(&url, MAX_DOCUMENT_BYTES), Some(absent))
                .await?;
            let tags = json::<TagPage>(&reply.body, &url)?
                .tags
                .into_iter()
                .flatten();
            let tags = tags
                .filter(|tag| tag.len() <= reference::MAX_TAG_LENGTH)
                .map(|tag| tag.replace('_', "+"));
            versions.extend(
                tags.filter(|tag| is_full(tag) || wanted.names(tag))
                    .filter_map(|tag| tag.parse::<Version>().ok()),
            );
            match next_page(&reply) {
                None => return Ok(versions),
                Some(_) if versions.len() > MAX_TAGS => break,
                Some(next) => url = next,
            }
        }
        Err(Error::unusable(
            &first,
            "it lists too many tags; set version to an exact one",
        ))
    }

    /// Logs in when the registry asks, which it does at first and when a token has expired.
    async fn send(&mut self, call: &Call<'_>, absent: Option<Error>) -> Result<Reply, Error> {
        let mut reply = self.http.send(call).await?;
        // A host that we were redirected to does not get to say where credentials go.
        if reply.status == StatusCode::UNAUTHORIZED && self.http.authority.covers(&reply.url) {
            let login =
                credentials::for_registry(self.reference, self.request, self.settings).await;
            self.http.authority =
                token::answer(&self.http, &reply, &self.reference.name, &login).await?;
            reply = self.http.send(call).await?;
        }
        accepted(reply, &self.http.authority.sent, absent)
    }

    fn url(&self, below: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("/v2/{}/{below}", self.reference.name));
        url
    }
}

/// Like Docker, we let a registry on this machine speak plain HTTP. The reply's URL is the root
/// that answered.
async fn either_scheme(http: &Http, secure: &Url) -> Result<Reply, Error> {
    let ask = async |url: &Url| {
        let mut reply = http.attempt(&Call::get(url, MAX_DOCUMENT_BYTES)).await?;
        reply.url = url.clone();
        Ok(reply)
    };
    let first = ask(secure).await;
    let mut plain = secure.clone();
    match &first {
        Err(Error::Fetch {
            failure: Failure::Handshake(_) | Failure::Network(_) | Failure::Silent,
            ..
        }) if plain.set_scheme("http").is_ok() => {
            // 400 is how a TLS server answers plain text.
            match ask(&plain).await {
                Ok(reply) if reply.status == StatusCode::BAD_REQUEST => first,
                second => second,
            }
        }
        _ => first,
    }
}

fn next_page(reply: &Reply) -> Option<Url> {
    let links = reply
        .headers
        .get_all(header::LINK)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let (target, _) = (links
        .flat_map(|links| links.split('<'))
        .filter_map(|link| link.split_once('>')))
    .find(|(_, relation)| relation.contains("next"))?;
    reply
        .url
        .join(target)
        .ok()
        .filter(|next| next.origin() == reply.url.origin())
}
