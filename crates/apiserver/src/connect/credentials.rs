//! The credentials to use now: fixed, renewed, read from a token file, or printed by an exec plugin.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use net::SingleFlight;
use parking_lot::Mutex;

use super::{
    Cluster, Failure, Invalid, Renewal, User,
    authorization::{basic, bearer},
    dial::Dialer,
    exec::Plugin,
    pool::Pool,
    tls,
};

/// The kubelet rotates a token file minutes before its content expires.
const TOKEN_FILE_LIFE: SignedDuration = SignedDuration::from_mins(1);

/// One set of credentials. A certificate belongs to a connection, hence the pool.
pub(super) struct Pass {
    pub authorization: Option<HeaderValue>,
    pub pool: Arc<Pool>,
    expires: Option<Timestamp>,
    rejected: AtomicBool,
}

impl Pass {
    /// Notes that the server answered 401, so that the next request asks the source again.
    pub fn reject(&self) {
        self.rejected.store(true, Ordering::Relaxed);
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && Arc::ptr_eq(&self.pool, &other.pool)
    }

    fn is_good(&self) -> bool {
        !self.rejected.load(Ordering::Relaxed)
            && self.expires.is_none_or(|at| Timestamp::now() < at)
    }
}

enum Source {
    Fixed(Option<HeaderValue>),
    /// With the token to try first.
    Renewed(Mutex<Option<HeaderValue>>, Renewal),
    TokenFile(PathBuf),
    Exec(Box<Plugin>),
}

pub(super) struct Credentials {
    issuer: Arc<Issuer>,
    last: SingleFlight<(), Result<Arc<Pass>, Failure>>,
}

struct Issuer {
    source: Source,
    dialer: Arc<Dialer>,
    pool: Mutex<Arc<Pool>>,
}

impl Credentials {
    pub fn new(user: &User, cluster: &Cluster, dialer: Dialer) -> Result<Self, Invalid> {
        let identity = tls::identity(user.certificate.as_deref(), user.key.as_deref())?;
        let source = if let Some(path) = &user.token_file {
            Source::TokenFile(path.clone())
        } else if let (Some(token), Some(renewal)) = (&user.token, &user.renewal) {
            Source::Renewed(Some(bearer(token)?).into(), renewal.clone())
        } else if let Some(token) = &user.token {
            Source::Fixed(Some(bearer(token)?))
        } else if let Some((name, password)) = &user.basic {
            Source::Fixed(basic(name, password).ok())
        } else if let (Some(exec), None) = (&user.exec, &identity) {
            Source::Exec(Box::new(Plugin::new(exec, cluster)?))
        } else {
            Source::Fixed(None)
        };
        let dialer = Arc::new(dialer);
        let pool = Arc::new(Pool::new(dialer.clone(), identity)).into();
        let issuer = Arc::new(Issuer {
            source,
            dialer,
            pool,
        });
        let last = SingleFlight::default();
        Ok(Self { issuer, last })
    }

    /// Requests that arrive together share one answer from the source, whatever that answer is.
    pub async fn current(&self) -> Result<Arc<Pass>, Failure> {
        let (turn, issuer) = (self.last.turn(()).await, self.issuer.clone());
        // A slow plugin outlives the request that started it, so that a retry does not restart it.
        let asking = tokio::spawn(turn.share(|pass| pass.is_good(), issuer.ask()));
        let stopped = |_| Failure::Credentials("the search for credentials was cut short".into());
        asking.await.map_err(stopped)?
    }
}

impl Issuer {
    async fn ask(self: Arc<Self>) -> Result<Arc<Pass>, Failure> {
        let (authorization, expires) = match &self.source {
            Source::Fixed(authorization) => (authorization.clone(), None),
            Source::Renewed(first, renewal) => {
                let first = first.lock().take();
                let token = match first {
                    Some(token) => Some(token),
                    None => (renewal.0)().await.and_then(|token| bearer(&token).ok()),
                };
                let gone = || {
                    Failure::Credentials(
                        "the token was refused, and no new one could be read".into(),
                    )
                };
                (Some(token.ok_or_else(gone)?), None)
            }
            Source::TokenFile(path) => {
                let unusable = |cause: &dyn std::fmt::Display| {
                    Failure::Credentials(format!(
                        "cannot use the token file {}: {cause}",
                        path.display()
                    ))
                };
                let token = tokio::fs::read_to_string(path)
                    .await
                    .map_err(|e| unusable(&e))?;
                let expires = Timestamp::now().checked_add(TOKEN_FILE_LIFE).ok();
                (Some(bearer(&token).map_err(|e| unusable(&e))?), expires)
            }
            Source::Exec(plugin) => {
                let issued = plugin.run().await?;
                let mut pool = self.pool.lock();
                if issued.identity != pool.identity {
                    // Watches that are open keep the old connection until they end.
                    *pool = Arc::new(Pool::new(self.dialer.clone(), issued.identity));
                }
                (issued.authorization, issued.expires)
            }
        };
        Ok(Arc::new(Pass {
            authorization,
            pool: self.pool.lock().clone(),
            expires,
            rejected: false.into(),
        }))
    }
}
