//! What a registry answers with, as far as we read it.

use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use crate::source::Error;

/// For a manifest, a token, or a page of tags.
pub const MAX_DOCUMENT_BYTES: usize = 4 << 20;

#[derive(Deserialize)]
pub struct Manifest {
    #[serde(default)]
    pub layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layer {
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
