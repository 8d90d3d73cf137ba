//! Answers a registry's challenge, with basic credentials or with a token that they earn.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use reqwest::header;
use secrecy::ExposeSecret;
use url::{Url, form_urlencoded};

use super::documents::{Grant, MAX_DOCUMENT_BYTES, accepted, json};
use crate::source::{
    Error,
    credentials::Login,
    http::{Authority, Call, Http, Reply},
};

/// `login` is the login, or why there is none.
pub(super) async fn answer(
    http: &Http,
    refusal: &Reply,
    name: &str,
    login: &Result<Login, String>,
) -> Result<Authority, Error> {
    let registry = &http.authority.server;
    let towards = |server: &Url| match login {
        Ok(login) => Authority::of_login(server, login),
        Err(absence) => Authority::anonymous(server, absence),
    };
    let challenges = refusal.headers.get_all(header::WWW_AUTHENTICATE).iter();
    let Some(challenge) = challenges
        .filter_map(|value| value.to_str().ok())
        .find_map(bearer)
    else {
        return Ok(towards(registry));
    };
    // The token service is often another host. The registry vouches for it, but not for plain text.
    let mut realm = (parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok()))
        .filter(|realm| realm.scheme() == "https" || realm.scheme() == registry.scheme())
        .ok_or_else(|| {
            Error::unusable(
                &refusal.url,
                "it names no token service with an https:// URL",
            )
        })?;
    // A registry that fronts others may know the repository by another name.
    let own = format!("repository:{name}:pull");
    let asked = parameter(challenge, "scope").unwrap_or_default();
    let scopes: BTreeSet<&str> = asked.split_whitespace().chain([&*own]).collect();
    let scopes = Vec::from_iter(scopes);
    let mut fields = Vec::new();
    fields.extend(parameter(challenge, "service").map(|service| ("service", service)));

    let mut service = http.clone();
    service.authority = towards(&realm);
    let call = if let Some(login) = login.as_ref().ok().filter(|login| login.is_refresh_token()) {
        service.authority.header = None;
        let scope = scopes.join(" ");
        fields.extend([
            ("scope", &*scope),
            ("grant_type", "refresh_token"),
            ("refresh_token", login.password.expose_secret()),
            ("client_id", "terraform-provider-kaas"),
        ]);
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields)
            .finish();
        Call::post(&realm, MAX_DOCUMENT_BYTES, form.into())
    } else {
        let scopes = scopes.into_iter().map(|scope| ("scope", scope));
        realm.query_pairs_mut().extend_pairs(scopes.chain(fields));
        Call::get(&realm, MAX_DOCUMENT_BYTES)
    };
    let reply = accepted(service.send(&call).await?, &service.authority.sent, None)?;
    let grant: Grant = json(&reply.body, &realm)?;
    let token = [grant.token, grant.access_token]
        .into_iter()
        .flatten()
        .find(|token| !token.is_empty());
    let token = token.ok_or_else(|| Error::unusable(&realm, "the reply holds no token"))?;
    let mut authority = towards(registry);
    authority.sent.add(&token);
    authority.header = Some(format!("Bearer {token}").into());
    Ok(authority)
}

/// What follows the word `Bearer` in a `WWW-Authenticate` header.
fn bearer(header: &str) -> Option<&str> {
    header.get(header.to_ascii_lowercase().find("bearer ")?..)
}

fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([A-Za-z_]+) *= *(?:"([^"]*)"|([^ ,]*))"#).expect("a fixed pattern")
    });
    let mut pairs = PAIR.captures_iter(challenge).map(|found| found.extract().1);
    pairs.find_map(|[key, value]| key.eq_ignore_ascii_case(name).then_some(value))
}
