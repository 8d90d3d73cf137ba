//! What a registry answers with, as far as we read it.

use manifest::{Json, redact::Redactor};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use url::Url;

use crate::source::{Error, http::Reply};

/// For a manifest, a token, or a page of tags.
pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
pub struct Manifest {
    #[serde(default)]
    pub layers: Vec<Descriptor>,
    /// Of an image index.
    #[serde(default)]
    pub manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
}

#[derive(Deserialize)]
pub struct TagPage {
    pub tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Grant {
    pub token: Option<String>,
    pub access_token: Option<String>,
}

pub fn json<T: DeserializeOwned>(body: &[u8], from: &Url) -> Result<T, Error> {
    serde_json::from_slice(body)
        .map_err(|_| Error::unusable(from, "the reply is not what an OCI registry sends"))
}

/// The reply if it is a success. Otherwise the error, which is `absent` for a 404, with the registry's reasons.
pub fn accepted(reply: Reply, sent: &Redactor, absent: Option<Error>) -> Result<Reply, Error> {
    const SHOWN: usize = 500;
    if reply.status.is_success() {
        return Ok(reply);
    }
    let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let reasons = body.items("/errors").iter().map(|error| {
        let parts = ["/code", "/message", "/detail"].map(|part| error.text(part));
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(": ")
    });
    let mut words = reasons.collect::<Vec<_>>().join("; ");
    // Docker Hub's token service has this form. Any other body stays unshown, since it may echo the request.
    words += body.text("/details");
    let words = sent.clean(&words);
    let words: String = words
        .replace(char::is_control, " ")
        .chars()
        .take(SHOWN)
        .collect();
    let absent = absent.filter(|_| reply.status == 404);
    let failed = absent.map_or_else(|| reply.successful(), Err);
    if words.is_empty() {
        return failed;
    }
    failed.map_err(|error| Error::Explained {
        error: error.into(),
        words,
    })
}
