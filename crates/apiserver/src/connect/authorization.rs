//! The values of `Authorization` headers.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;

use super::{Failure, Invalid, Setting};

/// Surrounding white space is dropped, since `file()` keeps a final newline.
pub(super) fn bearer(token: &str) -> Result<HeaderValue, Invalid> {
    match token.trim() {
        "" => Err(Setting::Token.invalid("is empty")),
        token => sensitive(format!("Bearer {token}")).ok_or_else(|| {
            Setting::Token.invalid("holds a line break or another control character")
        }),
    }
}

pub(super) fn basic(user: &str, password: &str) -> Result<HeaderValue, Failure> {
    sensitive(format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    ))
    .ok_or_else(|| Failure::Credentials("the password does not fit in a header".into()))
}

fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
