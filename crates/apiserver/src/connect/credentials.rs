//! The credentials to use now: fixed, read from a token file, or printed by an exec plugin.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Cluster, Failure, Invalid, User,
    authorization::{basic, bearer},
    dial::Dialer,
    exec::Plugin,
    pool::Pool,
    tls::Identity,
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
    fn new(
        authorization: Option<HeaderValue>,
        pool: Arc<Pool>,
        expires: Option<Timestamp>,
    ) -> Arc<Self> {
        Arc::new(Self {
            authorization,
            pool,
            expires,
            rejected: AtomicBool::new(false),
        })
    }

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
    TokenFile(PathBuf),
    Exec(Box<Plugin>),
}

pub(super) struct Credentials(Arc<Mutex<State>>);

struct State {
    source: Source,
    dialer: Arc<Dialer>,
    pool: Arc<Pool>,
    /// The source's last answer, and when it came.
    last: Option<(Instant, Result<Arc<Pass>, Failure>)>,
}

impl Credentials {
    pub fn new(user: &User, cluster: &Cluster, dialer: Dialer) -> Result<Self, Invalid> {
        let identity = Identity::parse(user.certificate.as_deref(), user.key.as_deref())?;
        let source = if let Some(path) = &user.token_file {
            Source::TokenFile(path.clone())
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
        let pool = Arc::new(Pool::new(dialer.clone(), identity));
        let state = State {
            source,
            dialer,
            pool,
            last: None,
        };
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    /// Requests that arrive together share one answer from the source, whatever that answer is.
    pub async fn current(&self) -> Result<Arc<Pass>, Failure> {
        let asked = Instant::now();
        let mut state = self.0.clone().lock_owned().await;
        if let Some((at, answer)) = &state.last
            && (*at > asked || answer.as_ref().is_ok_and(|pass| pass.is_good()))
        {
            return answer.clone();
        }
        // A slow plugin outlives the request that started it, so that a retry does not restart it.
        let asking = tokio::spawn(async move {
            let answer = state.ask().await;
            state.last = Some((Instant::now(), answer.clone()));
            answer
        });
        let stopped = |_| Failure::Credentials("the search for credentials was cut short".into());
        asking.await.map_err(stopped)?
    }
}

impl State {
    async fn ask(&mut self) -> Result<Arc<Pass>, Failure> {
        let pool = &mut self.pool;
        match &self.source {
            Source::Fixed(authorization) => {
                Ok(Pass::new(authorization.clone(), pool.clone(), None))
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
                let authorization = bearer(&token).map_err(|e| unusable(&e))?;
                let expires = Timestamp::now().checked_add(TOKEN_FILE_LIFE).ok();
                Ok(Pass::new(Some(authorization), pool.clone(), expires))
            }
            Source::Exec(plugin) => {
                let issued = plugin.run().await?;
                if issued.identity != pool.identity {
                    // Watches that are open keep the old connection until they end.
                    *pool = Arc::new(Pool::new(self.dialer.clone(), issued.identity));
                }
                Ok(Pass::new(
                    issued.authorization,
                    pool.clone(),
                    issued.expires,
                ))
            }
        }
    }
}
