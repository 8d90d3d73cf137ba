//! What a URL says about its server, and how much of it a message may show.

use url::{Host, Url};

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// A URL without the parts that may be secret.
pub(super) fn shown(url: &Url) -> String {
    let mut url = url.clone();
    strip_login(&mut url);
    url.set_query(None);
    url.set_fragment(None);
    url.into()
}

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

pub(super) fn strip_login(url: &mut Url) {
    // These fail only for a URL without a host, which has no login either.
    let _ = url.set_username("");
    let _ = url.set_password(None);
}
