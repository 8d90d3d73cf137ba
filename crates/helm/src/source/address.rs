//! What a URL says about its server, and how much of it a message may show.

use url::Url;

/// A URL without the parts that may be secret. Some servers take a token as a folder, so of the
/// path only the document's own name stays.
pub(super) fn shown(url: &Url) -> String {
    let segments: Vec<_> = url
        .path()
        .split('/')
        .filter(|part| !part.is_empty())
        .collect();
    let own = match segments[..] {
        [.., "index.yaml"] => 1,
        [.., file] if [".tgz", ".tar.gz"].iter().any(|end| file.ends_with(end)) => 1,
        ["v2", .., "manifests" | "blobs", last] if last.starts_with("sha256:") => 2,
        ["v2", .., "tags", "list"] => 2,
        _ => 0,
    };
    let (hidden, own) = segments.split_at(segments.len() - own);
    let path = [if hidden.is_empty() { &[] } else { &["..."][..] }, own].concat();
    format!("{}/{}", url.origin().ascii_serialization(), path.join("/"))
}

/// A path that does not exist may be a URL that lacks its scheme.
pub(super) fn shown_path(path: &str) -> String {
    let is_host =
        |name: &str| !name.starts_with('.') && name.trim_end_matches(':').contains(['.', ':']);
    match path.split('/').collect::<Vec<_>>()[..] {
        [host, _, .., chart] if is_host(host) => format!("{host}/.../{chart}"),
        _ => path.into(),
    }
}

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}
