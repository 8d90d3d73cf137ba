//! Sprig's encodings, checksums and URLs.

use aws_lc_rs::digest::{self, Algorithm};
use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{
    Args, Function, Outcome,
    Param::{Dict, Text},
    pure,
};
use crate::template::{
    error::Fault,
    go::{
        base,
        url::{self, Url},
    },
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    pure("b64enc", &[Text], |a| {
        Ok(BASE64_STANDARD.encode(a.bytes(0)).into())
    }),
    pure("b64dec", &[Text], |a| {
        Ok(decoded(base::decode64(a.bytes(0)), 64))
    }),
    pure("b32enc", &[Text], |a| {
        Ok(data_encoding::BASE32.encode(a.bytes(0)).into())
    }),
    pure("b32dec", &[Text], |a| {
        Ok(decoded(base::decode32(a.bytes(0)), 32))
    }),
    pure("sha1sum", &[Text], |a| {
        Ok(checksum(&digest::SHA1_FOR_LEGACY_USE_ONLY, a))
    }),
    pure("sha256sum", &[Text], |a| Ok(checksum(&digest::SHA256, a))),
    pure("sha512sum", &[Text], |a| Ok(checksum(&digest::SHA512, a))),
    pure("adler32sum", &[Text], |a| {
        Ok(adler2::adler32_slice(a.bytes(0)).to_string().into())
    }),
    pure("urlParse", &[Text], parse_url),
    pure("urlJoin", &[Dict], join_url),
];

/// Sprig returns the error's text as if it were the result.
fn decoded(result: Result<Vec<u8>, usize>, base: u8) -> Value {
    match result {
        Ok(bytes) => bytes.into(),
        Err(offset) => format!("illegal base{base} data at input byte {offset}").into(),
    }
}

fn checksum(algorithm: &'static Algorithm, args: Args) -> Value {
    hex::encode(digest::digest(algorithm, args.bytes(0))).into()
}

fn parse_url(args: Args) -> Outcome {
    let url = Url::parse(args.bytes(0)).map_err(|problem| format!("not a URL: {problem}"))?;
    Ok(Value::dict([
        ("hostname", url.hostname().into()),
        ("scheme", url.scheme.into()),
        ("host", url.host.into()),
        ("path", url.path.into()),
        ("query", url.query.into()),
        ("opaque", url.opaque.into()),
        ("fragment", url.fragment.into()),
        ("userinfo", url.userinfo.unwrap_or_default().into()),
    ]))
}

fn join_url(args: Args) -> Outcome {
    let part = |key: &str| match args.map(0).get(key.as_bytes()) {
        None => Ok(Vec::new()),
        Some(Value::Str(text)) => Ok(text.to_vec()),
        Some(other) => Err(Fault::from(format!(
            "{key} must be a string, but is {}",
            other.described()
        ))),
    };
    let userinfo = Some(part("userinfo")?).filter(|userinfo| !userinfo.is_empty());
    let url = Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        userinfo: userinfo.as_deref().map(url::userinfo).transpose()?,
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    };
    Ok(url.written().into())
}
