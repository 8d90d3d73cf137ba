//! Whether the environment sends a server's requests through a proxy. The rules are Go's.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

use crate::{Environment, bare_host, is_loopback};

impl Environment {
    /// The proxy in a variable such as `HTTPS_PROXY`. It yields to `NO_PROXY`, and never applies to loopback.
    pub fn proxy(&self, name: &str, server: &Url) -> Option<&str> {
        let variable = |name: &str| self.get(name).or_else(|| self.get(&name.to_lowercase()));
        let is_direct =
            is_loopback(server) || bypasses(server, variable("NO_PROXY").unwrap_or_default());
        variable(name).filter(|_| !is_direct)
    }
}

fn bypasses(server: &Url, no_proxy: &str) -> bool {
    let host = bare_host(server);
    let address = host.parse::<IpAddr>().ok();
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
            let environment = Environment::from_iter(variables);
            let proxy = environment.proxy("HTTPS_PROXY", &server.parse().unwrap());
            assert_eq!(proxy.is_none(), direct, "{server} with {no_proxy:?}");
        }
    }
}
