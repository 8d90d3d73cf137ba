//! `oci://host/name[:tag][@digest]`.

use url::Url;

use crate::source::{Error, digest::Digest};

pub(super) const MAX_TAG_LENGTH: usize = 128;

pub(in crate::source) struct Reference {
    /// As written, with its port.
    pub host: String,
    /// `https://host/v2/`.
    pub api: Url,
    pub name: String,
    pub tag: Option<String>,
    /// Of the manifest. With it, the tag is only a comment.
    pub digest: Option<Digest>,
}

impl Reference {
    /// `host_argument` is the one that the host was written in; the name is always in `chart`.
    pub fn parse(text: &str, host_argument: &'static str) -> Result<Self, Error> {
        let wrong = |argument, problem| Error::Argument { argument, problem };
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let (host, rest) = text
            .split_once('/')
            .ok_or(wrong("chart", "must have the form oci://host/name"))?;
        let served_by = if host == "docker.io" {
            "registry-1.docker.io"
        } else {
            host
        };
        let api = (Url::parse(&format!("https://{served_by}/v2/")).ok())
            .filter(|api| api.path() == "/v2/" && !host.contains('@'))
            .ok_or(wrong(
                host_argument,
                "must have a host, with an optional port and no credentials, after oci://",
            ))?;
        let (rest, digest) = split(rest, '@');
        let digest = digest
            .map(|digest| {
                Digest::parse(digest).ok_or(wrong(
                    "chart",
                    "must have sha256: and 64 hexadecimal digits after @",
                ))
            })
            .transpose()?;
        let (name, tag) = split(rest.trim_end_matches('/'), ':');
        let is_word = |text: &str, also: &[u8]| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || also.contains(&b))
        };
        if !name.split('/').all(|part| is_word(part, b"._-")) || name.contains(char::is_uppercase) {
            return Err(wrong(
                "chart",
                "must name an OCI repository with lower-case letters, digits and . _ - /",
            ));
        }
        if tag.is_some_and(|tag| !is_word(tag, b"._-+") || tag.len() > MAX_TAG_LENGTH) {
            return Err(wrong(
                "chart",
                "must have a tag of letters, digits and . _ - + after the colon",
            ));
        }
        Ok(Self {
            host: host.into(),
            api,
            name: name.into(),
            tag: tag.map(|tag| tag.replace('+', "_")),
            digest,
        })
    }
}

fn split(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark)
        .map_or((text, None), |(before, after)| (before, Some(after)))
}
