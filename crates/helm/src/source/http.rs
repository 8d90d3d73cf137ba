//! Requests that are bounded in size and time, are retried, and keep credentials to one origin.

use std::{
    io::Read,
    time::{Duration, Instant},
};

use manifest::redact::Redactor;
use reqwest::{
    Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use rustls::AlertDescription as Alert;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{
    Error, Failure, Settings,
    address::{is_http, shown},
    credentials::Login,
    location::Server,
    tls,
};

const MAX_COMPLAINT_BYTES: usize = 8 << 10;
const MAX_REDIRECTS: usize = 10;
/// Ends a download that drips just fast enough not to count as silent.
const LONGEST_REQUEST: Duration = Duration::from_mins(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// What a client proves itself with, and to whom.
#[derive(Clone)]
pub(super) struct Authority {
    /// The header goes to this URL's scheme, host and port only.
    pub server: Url,
    pub header: Option<SecretString>,
    /// What to say when that server refuses.
    pub refusal: String,
    /// Knows what we have sent, which a server may repeat.
    pub sent: Redactor,
}

impl Authority {
    pub fn of_login(server: &Url, login: &Login) -> Self {
        let refusal = format!("it refused the credentials from {}", login.source);
        let (mut sent, password) = (Redactor::default(), login.password.expose_secret());
        sent.add(password);
        sent.add(&format!("{}:{password}", login.username));
        sent.add(&url::form_urlencoded::byte_serialize(password.as_bytes()).collect::<String>());
        Self {
            server: server.clone(),
            header: Some(login.basic()),
            sent,
            refusal,
        }
    }

    pub fn anonymous(server: &Url, refusal: impl Into<String>) -> Self {
        Self {
            server: server.clone(),
            header: None,
            refusal: refusal.into(),
            sent: Redactor::default(),
        }
    }

    pub fn covers(&self, url: &Url) -> bool {
        let upgraded =
            url.scheme() == "https" && url.port().is_none() && self.server.port().is_none();
        url.origin() == self.server.origin() || upgraded && url.host() == self.server.host()
    }
}

pub(super) struct Call<'a> {
    url: &'a Url,
    /// The most bytes that the reply may have.
    limit: usize,
    header: Option<(HeaderName, &'static str)>,
    form: Option<SecretString>,
}

impl<'a> Call<'a> {
    pub fn get(url: &'a Url, limit: usize) -> Self {
        Self {
            url,
            limit,
            header: None,
            form: None,
        }
    }

    pub fn post(url: &'a Url, limit: usize, form: SecretString) -> Self {
        let call = Self {
            form: Some(form),
            ..Self::get(url, limit)
        };
        call.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
    }

    pub fn header(self, name: HeaderName, value: &'static str) -> Self {
        Self {
            header: Some((name, value)),
            ..self
        }
    }
}

pub(super) struct Reply {
    /// After redirects.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Of a failure, only the start.
    pub body: Vec<u8>,
    refusal: String,
}

impl Reply {
    pub fn successful(self) -> Result<Self, Error> {
        match self.status {
            status if status.is_success() => Ok(self),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(Error::Denied {
                url: shown(&self.url),
                status,
                credentials: self.refusal,
            }),
            status => Err(Error::fetching(&self.url, Failure::Status(status))),
        }
    }

    pub fn decompressed(self, limit: usize) -> Result<Vec<u8>, Error> {
        if !self.body.starts_with(&[0x1f, 0x8b]) {
            return Ok(self.body);
        }
        let mut body = Vec::new();
        match flate2::bufread::MultiGzDecoder::new(&*self.body)
            .take(limit as u64 + 1)
            .read_to_end(&mut body)
        {
            Ok(length) if length > limit => {
                Err(Error::fetching(&self.url, Failure::TooLarge(limit)))
            }
            Ok(_) => Ok(body),
            Err(_) => Err(Error::unusable(&self.url, "its gzip encoding is damaged")),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        self.headers
            .get(header::RETRY_AFTER)?
            .to_str()
            .ok()?
            .parse()
            .ok()
            .map(Duration::from_secs)
    }
}

#[derive(Clone)]
pub(super) struct Http {
    client: reqwest::Client,
    patience: Duration,
    pub authority: Authority,
}

impl Http {
    pub fn to(server: &Server, settings: &Settings) -> Result<Self, Error> {
        let environment = settings.environment.clone();
        let proxy = reqwest::Proxy::custom(move |url| {
            let names = [
                &format!("{}_PROXY", url.scheme().to_uppercase()),
                "ALL_PROXY",
            ];
            let proxy = names.iter().find_map(|name| environment.proxy(name, url))?;
            net::parse_url(proxy.trim(), "http").ok()
        });
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::config(server)?)
            .user_agent(concat!(
                "terraform-provider-kaas/",
                env!("CARGO_PKG_VERSION")
            ))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(settings.patience)
            .read_timeout(settings.silence)
            .proxy(proxy)
            .timeout(LONGEST_REQUEST);
        let authority = match &server.login {
            Some(login) => Authority::of_login(&server.url, login),
            None => Authority::anonymous(
                &server.url,
                "no credentials were sent; set repository_username and repository_password",
            ),
        };
        let client = builder
            .build()
            .map_err(|error| Error::fetching(&server.url, classify(error)))?;
        Ok(Self {
            client,
            patience: settings.patience,
            authority,
        })
    }

    /// Any status is a reply, even one that stayed 503 through every retry.
    pub async fn send(&self, call: &Call<'_>) -> Result<Reply, Error> {
        self.retry(|| self.attempt(call)).await
    }

    /// Repeats an attempt while it fails in a way that may pass: at least once, and then for as
    /// long as patience lasts.
    pub async fn retry<F: Future<Output = Result<Reply, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<Reply, Error> {
        let start = Instant::now();
        let mut backoff = Duration::from_millis(200);
        let mut retried = false;
        loop {
            let result = attempt().await;
            let pause = match &result {
                Ok(reply) if matches!(reply.status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524) => {
                    reply
                        .retry_after()
                        .map_or(backoff, |asked| asked.clamp(backoff, LONGEST_PAUSE))
                }
                Err(Error::Fetch {
                    failure: Failure::Network(_) | Failure::Silent,
                    ..
                }) => backoff,
                _ => return result,
            };
            if retried && start.elapsed() + pause > self.patience {
                return result;
            }
            tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
            (backoff, retried) = (LONGEST_PAUSE.min(backoff * 2), true);
        }
    }

    /// One try. Redirects are followed here, so that each hop gets only what is meant for it.
    pub async fn attempt(&self, call: &Call<'_>) -> Result<Reply, Error> {
        let mut url = call.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let failed = |failure| Error::fetching(&url, failure);
            let response = self
                .request(call, &url)
                .send()
                .await
                .map_err(|error| failed(classify(error)))?;
            // A form holds a secret, so it is never sent on.
            let redirects = response.status().is_redirection() && call.form.is_none();
            let Some(location) = response
                .headers()
                .get(header::LOCATION)
                .filter(|_| redirects)
            else {
                return self.read(response, &url, call.limit).await.map_err(failed);
            };
            let next = url
                .join(&String::from_utf8_lossy(location.as_bytes()))
                .ok()
                .filter(is_http);
            let next = next
                .ok_or_else(|| failed(Failure::Redirect("to something that is not an HTTP URL")))?;
            if url.scheme() == "https" && next.scheme() == "http" {
                return Err(failed(Failure::Redirect("from HTTPS to plain HTTP")));
            }
            url = next;
        }
        Err(Error::fetching(
            call.url,
            Failure::Redirect("again and again"),
        ))
    }

    fn request(&self, call: &Call<'_>, url: &Url) -> reqwest::RequestBuilder {
        let mut request = match &call.form {
            Some(form) => self
                .client
                .post(url.clone())
                .body(form.expose_secret().to_owned()),
            None => self.client.get(url.clone()),
        };
        if let Some((name, value)) = &call.header {
            request = request.header(name, *value);
        }
        if let Some(secret) = self
            .authority
            .header
            .as_ref()
            .filter(|_| self.authority.covers(url))
            && let Ok(mut value) = HeaderValue::from_str(secret.expose_secret())
        {
            value.set_sensitive(true);
            request = request.header(header::AUTHORIZATION, value);
        }
        request
    }

    async fn read(
        &self,
        mut response: Response,
        url: &Url,
        limit: usize,
    ) -> Result<Reply, Failure> {
        let mut body = Vec::new();
        if response.status().is_success() {
            if response
                .content_length()
                .is_some_and(|length| length > limit as u64)
            {
                return Err(Failure::TooLarge(limit));
            }
            while let Some(chunk) = response.chunk().await.map_err(classify)? {
                if body.len() + chunk.len() > limit {
                    return Err(Failure::TooLarge(limit));
                }
                body.extend_from_slice(&chunk);
            }
        } else if response.status().is_client_error() || response.status().is_server_error() {
            // The status is the answer, even if the words after it never come.
            let start = async {
                while body.len() < MAX_COMPLAINT_BYTES
                    && let Ok(Some(chunk)) = response.chunk().await
                {
                    body.extend_from_slice(&chunk);
                }
            };
            tokio::time::timeout(LONGEST_PAUSE, start).await.ok();
        }
        let refusal = if self.authority.covers(url) {
            self.authority.refusal.clone()
        } else {
            format!(
                "credentials are sent to {} only (for a link in an index, `pass_credentials` changes that)",
                self.authority.server.origin().ascii_serialization()
            )
        };
        Ok(Reply {
            url: url.clone(),
            status: response.status(),
            headers: response.headers().clone(),
            body,
            refusal,
        })
    }
}

/// Words a failure by its innermost cause; the outer ones repeat the URL with its query.
fn classify(error: reqwest::Error) -> Failure {
    if error.is_timeout() {
        return Failure::Silent;
    }
    let error = error.without_url();
    let cause = net::causes(&error).last().unwrap_or(&error);
    match cause.downcast_ref::<rustls::Error>() {
        Some(rustls::Error::InvalidCertificate(_)) => Failure::Certificate(cause.to_string()),
        Some(rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired,
        )) => Failure::ClientCertificate(cause.to_string()),
        Some(_) if error.is_connect() => Failure::Handshake(cause.to_string()),
        _ => Failure::Network(cause.to_string()),
    }
}
