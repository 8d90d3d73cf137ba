//! Which proxy, if any, stands between us and a server. The rules are kubectl's.

use net::{bare_host, parse_url};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{Environment, Invalid, Setting};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    Https,
    Socks5,
}

pub(super) struct Proxy {
    pub protocol: Protocol,
    /// `host:port`, with no credentials, so that it can be shown.
    pub address: String,
    pub host: String,
    pub login: Option<(String, String)>,
}

impl Proxy {
    /// An explicit proxy always applies.
    pub fn choose(
        server: &Url,
        explicit: Option<&str>,
        environment: &Environment,
    ) -> Result<Option<Self>, Invalid> {
        if let Some(url) = explicit {
            return Self::parse(url)
                .map(Some)
                .map_err(|problem| Setting::Proxy.invalid(problem));
        }
        let name = format!("{}_PROXY", server.scheme().to_uppercase());
        let proxy = environment
            .proxy(&name, server)
            .map(Self::parse)
            .transpose();
        proxy.map_err(|problem| Setting::Proxy.invalid(format!("in {name} {problem}")))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let url = parse_url(text.trim(), "http").map_err(|e| format!("is malformed: {e}"))?;
        let (protocol, default_port) = match url.scheme() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            // Both leave name resolution to the proxy, as they do in Go.
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return Err("must start with http://, https:// or socks5://".into()),
        };
        let host = url.host_str().ok_or("has no host")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let password = url.password().unwrap_or_default();
            (decode(url.username()), decode(password))
        });
        Ok(Self {
            protocol,
            address: format!("{host}:{}", url.port().unwrap_or(default_port)),
            host: bare_host(&url).to_owned(),
            login,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, explicit: Option<&str>, variables: &[(&str, &str)]) -> Option<String> {
        let environment = variables.iter().copied().collect();
        let proxy = Proxy::choose(&server.parse().unwrap(), explicit, &environment).unwrap();
        proxy.map(|proxy| proxy.address)
    }

    #[test]
    fn an_explicit_proxy_overrides_the_environment() {
        let variables = [("HTTPS_PROXY", "other.test"), ("NO_PROXY", "*")];
        let proxy = chosen("https://127.0.0.1", Some("socks5://a.test"), &variables);
        assert_eq!(proxy.unwrap(), "a.test:1080");
    }

    #[test]
    fn http_proxy_does_not_apply_to_https() {
        let variables = [("HTTP_PROXY", "proxy.test")];
        assert_eq!(chosen("https://example.test", None, &variables), None);
    }
}
