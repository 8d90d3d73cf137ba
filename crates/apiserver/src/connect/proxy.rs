//! Which proxy, if any, stands between us and a server. The rules are kubectl's.

use std::net::IpAddr;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{
    Environment, Invalid, Setting,
    settings::{bare_host, parse_url},
};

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
    /// An explicit proxy always applies. One from the environment yields to `NO_PROXY`, and never
    /// applies to loopback.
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
        let variable = |name: &str| {
            environment
                .get(name)
                .or_else(|| environment.get(&name.to_lowercase()))
        };
        let name = format!("{}_PROXY", server.scheme().to_uppercase());
        match variable(&name) {
            Some(url) if !bypasses(server, variable("NO_PROXY").unwrap_or_default()) => {
                Self::parse(url)
                    .map(Some)
                    .map_err(|problem| Setting::Proxy.invalid(format!("in {name} {problem}")))
            }
            _ => Ok(None),
        }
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

fn bypasses(server: &Url, no_proxy: &str) -> bool {
    let host = bare_host(server);
    let address = host.parse::<IpAddr>().ok();
    if host == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    no_proxy.split(',').any(|entry| {
        let entry = entry.trim().to_lowercase();
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let (name, port) = split_port(&entry);
        if port.is_some() && port != server.port_or_known_default() {
            return false;
        }
        match address {
            _ if name == "*" => true,
            Some(address) => name.trim_matches(['[', ']']).parse() == Ok(address),
            None => in_domain(host, name),
        }
    })
}

fn split_port(entry: &str) -> (&str, Option<u16>) {
    entry
        .rsplit_once(':')
        .filter(|_| entry.parse::<IpAddr>().is_err())
        .and_then(|(name, port)| Some((name, Some(port.parse().ok()?))))
        .unwrap_or((entry, None))
}

/// `example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only those.
fn in_domain(host: &str, pattern: &str) -> bool {
    let (domain, itself) = match pattern.trim_start_matches('*').strip_prefix('.') {
        Some(domain) => (domain, false),
        None => (pattern, true),
    };
    !domain.is_empty()
        && host
            .strip_suffix(domain)
            .is_some_and(|rest| rest.ends_with('.') || (itself && rest.is_empty()))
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
    fn no_proxy_takes_domains_addresses_networks_and_ports() {
        for (server, no_proxy, direct) in [
            ("https://api.example.test", "", false),
            ("https://api.example.test", "*", true),
            ("https://api.example.test", "other, EXAMPLE.test,", true),
            ("https://api.example.test", "ample.test", false),
            ("https://api.example.test", "*.example.test", true),
            ("https://example.test", ".example.test", false),
            ("https://example.test", "example.test:443", true),
            ("https://example.test:6443", "example.test:443", false),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://192.0.2.7:6443", "2.7,198.51.100.0/24", false),
            ("https://[2001:db8::1]:6443", "2001:db8::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://[2001:db8::1]:6443", "2001:db8::/32", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let variables = [("https_proxy", "proxy.test:3128"), ("NO_PROXY", no_proxy)];
            let proxy = chosen(server, None, &variables);
            assert_eq!(proxy.is_none(), direct, "{server} with {no_proxy:?}");
        }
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
