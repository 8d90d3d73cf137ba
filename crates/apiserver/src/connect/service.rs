//! Turns a request for a path into an authenticated request to the server.

use http::{
    HeaderMap, HeaderName, HeaderValue, Request, StatusCode,
    header::{AUTHORIZATION, USER_AGENT},
};
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Environment, Failure, Impersonation, Invalid, Setting, Settings, User,
    credentials::{Credentials, Pass},
    dial::Dialer,
    link::Reply,
};

const AGENT: &str = concat!("terraform-provider-kaas/", env!("CARGO_PKG_VERSION"));

pub(super) struct Service {
    /// The URL that paths are appended to.
    server: String,
    headers: HeaderMap,
    credentials: Credentials,
}

impl Service {
    pub fn new(settings: &Settings, environment: &Environment) -> Result<Self, Invalid> {
        let url = settings.cluster.url()?;
        let dialer = Dialer::new(&url, &settings.cluster, environment)?;
        // Like kubectl, we send no credentials in the clear. Plain HTTP is for `kubectl proxy`.
        let anonymous = User::default();
        let user = if url.scheme() == "https" {
            &settings.user
        } else {
            &anonymous
        };
        let mut headers = impersonation(&settings.impersonation)?;
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        Ok(Self {
            server: url.as_str().trim_end_matches('/').to_owned(),
            headers,
            credentials: Credentials::new(user, &settings.cluster, dialer)?,
        })
    }

    pub fn server(&self) -> &str {
        &self.server
    }

    /// After a 401 the request is sent once more if the source has other credentials by now. The
    /// server did not act on it, so that is safe for any method.
    pub async fn send(&self, request: Request<Body>) -> Result<Reply, Failure> {
        let mut request = self.address(request).await?;
        let pass = self.credentials.current().await?;
        let reply = attempt(&mut request, &pass).await?;
        if reply.status() != StatusCode::UNAUTHORIZED {
            return Ok(reply);
        }
        pass.reject();
        let renewed = self.credentials.current().await?;
        if !renewed.same_as(&pass) {
            return attempt(&mut request, &renewed).await;
        }
        match &pass.pool.identity {
            Some(identity) if identity.expires < Timestamp::now() => Err(Failure::Credentials(
                format!("the client certificate expired at {}", identity.expires),
            )),
            _ => Ok(reply),
        }
    }

    async fn address(&self, request: Request<Body>) -> Result<Request<bytes::Bytes>, Failure> {
        let malformed = |error: &dyn std::fmt::Display| {
            Failure::Refused(format!("the request is malformed: {error}"))
        };
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        head.uri = format!("{}{path}", self.server)
            .parse()
            .map_err(|e| malformed(&e))?;
        head.headers.extend(self.headers.clone());
        let body = body.collect_bytes().await.map_err(|e| malformed(&e))?;
        Ok(Request::from_parts(head, body))
    }
}

async fn attempt(request: &mut Request<bytes::Bytes>, pass: &Pass) -> Result<Reply, Failure> {
    match pass.authorization.clone() {
        Some(value) => request.headers_mut().insert(AUTHORIZATION, value),
        None => request.headers_mut().remove(AUTHORIZATION),
    };
    pass.pool.send(request).await
}

fn impersonation(of: &Impersonation) -> Result<HeaderMap, Invalid> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let mut headers = HeaderMap::new();
    let mut add = |suffix: &str, values: &[String]| {
        for value in values {
            let name = HeaderName::try_from(format!("impersonate-{suffix}")).ok()?;
            headers
                .try_append(name, HeaderValue::from_bytes(value.as_bytes()).ok()?)
                .ok()?;
        }
        Some(())
    };
    let unfit = || Setting::Impersonation.invalid("does not fit in a header");
    add("user", of.user.as_slice()).ok_or_else(unfit)?;
    add("uid", of.uid.as_slice()).ok_or_else(unfit)?;
    add("group", &of.groups).ok_or_else(unfit)?;
    for (key, values) in &of.extra {
        add(
            &format!("extra-{}", utf8_percent_encode(key, ESCAPED)),
            values,
        )
        .ok_or_else(unfit)?;
    }
    if of.user.is_none() && !headers.is_empty() {
        return Err(Setting::Impersonation.invalid("has groups, a UID or extras but no user"));
    }
    Ok(headers)
}
