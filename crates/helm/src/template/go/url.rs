//! Go's `net/url`. The `url` crate follows the browsers' standard, which normalises what Go keeps.

use super::text;

#[derive(Debug, Default)]
pub struct Url {
    pub scheme: Vec<u8>,
    pub opaque: Vec<u8>,
    /// Escaped, as it is written.
    pub userinfo: Option<Vec<u8>>,
    pub host: Vec<u8>,
    pub path: Vec<u8>,
    pub query: Vec<u8>,
    pub fragment: Vec<u8>,
}

/// The punctuation that each part may hold unescaped, beside `-_.~`.
const HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const USER: &[u8] = b"$&+,;=";
const PATH: &[u8] = b"$&+,/:;=@";
const FRAGMENT: &[u8] = b"$&+,/:;=?@!()*";

fn is_plain(byte: u8, allowed: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || allowed.contains(&byte)
}

fn escape(content: &[u8], allowed: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(content.len());
    for &byte in content {
        if is_plain(byte, allowed) {
            out.push(byte);
        } else {
            out.extend(percent_encoding::percent_encode_byte(byte).bytes());
        }
    }
    out
}

pub fn escape_query(content: &[u8]) -> Vec<u8> {
    let plus = |byte| if byte == b' ' { b'+' } else { byte };
    escape(content, b" ").into_iter().map(plus).collect()
}

fn unescape(content: &[u8]) -> Result<Vec<u8>, &'static str> {
    let well_formed = memchr::memchr_iter(b'%', content).all(|at| {
        let digits = content.get(at + 1..at + 3);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    });
    let decoded = percent_encoding::percent_decode(content);
    well_formed
        .then(|| decoded.collect())
        .ok_or("invalid escape")
}

/// Checks a `user:password` and spells it as Go does.
pub fn userinfo(written: &[u8]) -> Result<Vec<u8>, &'static str> {
    if !written
        .iter()
        .all(|byte| is_plain(*byte, b":!$&'()*+,;=%@"))
    {
        return Err("invalid userinfo");
    }
    let parts = text::split_n(written, b":", 2).map(|part| Ok(escape(&unescape(part)?, USER)));
    Ok(parts.collect::<Result<Vec<_>, &str>>()?.join(&b':'))
}

fn is_port(digits: &[u8]) -> bool {
    digits.iter().all(u8::is_ascii_digit)
}

fn host(written: &[u8]) -> Result<Vec<u8>, &'static str> {
    let port = match written {
        [b'[', rest @ ..] => {
            let (address, port) = text::cut_last(rest, b']').ok_or("missing ']' in host")?;
            let address = text::split(address, b"%25").next().unwrap_or_default();
            let address = text::lossy(address).parse::<std::net::Ipv6Addr>();
            address.map_err(|_| "invalid IPv6 address")?;
            port
        }
        _ if written.contains(&b'[') => return Err("invalid IP literal"),
        _ => &written[memchr::memrchr(b':', written).unwrap_or(written.len())..],
    };
    if !port.is_empty() && !port.strip_prefix(b":").is_some_and(is_port) {
        return Err("invalid port after host");
    }
    let allowed = |(at, byte): (usize, &u8)| match &written[at..] {
        [b'%', b'2', b'5', ..] | [b'%', b'8'..=0xff, ..] | [0x80..=0xff, ..] => true,
        _ => is_plain(*byte, HOST),
    };
    if !written.iter().enumerate().all(allowed) {
        return Err("invalid character in host name");
    }
    unescape(written)
}

fn split_scheme(written: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match text::cut(written, b':') {
        Some(([], _)) => Err("missing protocol scheme"),
        Some((scheme @ [first, ..], rest))
            if first.is_ascii_alphabetic() && scheme.iter().all(fits) =>
        {
            Ok((scheme, rest))
        }
        _ => Ok((&[], written)),
    }
}

fn first_segment_has_colon(path: &[u8]) -> bool {
    path.iter()
        .take_while(|byte| **byte != b'/')
        .any(|byte| *byte == b':')
}

impl Url {
    pub fn parse(written: &[u8]) -> Result<Self, &'static str> {
        let (rest, fragment) = text::cut(written, b'#').unwrap_or((written, &[]));
        if rest.iter().any(u8::is_ascii_control) {
            return Err("invalid control character");
        }
        let (scheme, rest) = split_scheme(rest)?;
        let (mut rest, query) = text::cut(rest, b'?').unwrap_or((rest, &[]));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.to_vec(),
            fragment: unescape(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !rest.starts_with(b"/") {
            url.opaque = rest.to_vec();
            return Ok(url);
        }
        if first_segment_has_colon(rest) {
            return Err("the first path segment cannot contain a colon");
        }
        if let Some(after) = rest.strip_prefix(b"//")
            && (!scheme.is_empty() || !after.starts_with(b"/"))
        {
            let mut authority;
            (authority, rest) = after.split_at(memchr::memchr(b'/', after).unwrap_or(after.len()));
            if let Some((user, after)) = text::cut_last(authority, b'@') {
                url.userinfo = Some(userinfo(user)?);
                authority = after;
            }
            url.host = host(authority)?;
        }
        url.path = unescape(rest)?;
        Ok(url)
    }

    /// The host without its port or brackets.
    pub fn hostname(&self) -> &[u8] {
        let with_port = text::cut_last(&self.host, b':').filter(|(_, port)| is_port(port));
        match with_port.map_or(&self.host[..], |(name, _)| name) {
            [b'[', name @ .., b']'] | name => name,
        }
    }

    pub fn written(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if !self.scheme.is_empty() {
            out.extend(self.scheme.iter().chain(b":"));
        }
        if self.opaque.is_empty() {
            self.write_hierarchy(&mut out);
        }
        out.extend(&self.opaque);
        for (mark, part) in [
            (b'?', &self.query),
            (b'#', &escape(&self.fragment, FRAGMENT)),
        ] {
            if !part.is_empty() {
                out.push(mark);
                out.extend(part);
            }
        }
        out
    }

    fn write_hierarchy(&self, out: &mut Vec<u8>) {
        let has_authority = !self.host.is_empty() || self.userinfo.is_some();
        if has_authority || !self.scheme.is_empty() && !self.path.is_empty() {
            out.extend(b"//");
        }
        if let Some(userinfo) = &self.userinfo {
            out.extend(userinfo.iter().chain(b"@"));
        }
        out.extend(escape(&self.host, HOST));
        let path = escape(&self.path, if self.path == b"*" { b"*" } else { PATH });
        if !self.host.is_empty() && path.first().is_some_and(|first| *first != b'/') {
            out.push(b'/');
        }
        if out.is_empty() && first_segment_has_colon(&path) {
            out.extend(b"./");
        }
        out.extend(path);
    }
}
