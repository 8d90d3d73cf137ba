//! One cell of the matrix, and how it can end.

use std::{fmt, time::Duration};

/// In the order in which each leaves the cluster ready for the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Install,
    Upgrade,
    Destroy,
}

impl Operation {
    pub const ALL: [Self; 3] = [Self::Install, Self::Upgrade, Self::Destroy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Destroy => "destroy",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disruption {
    /// The write lands, its reply is lost, and connections are refused for 3 s.
    LostReply,
    /// The write lands, and the CLI and the plugin are killed.
    Kill,
    /// The write lands, and Ctrl-C comes before its reply.
    CtrlC,
    /// Three writes in a row get 429.
    Throttling,
    /// Three writes in a row get 500, 502 and 503.
    ServerErrors,
    /// The write's connection goes silent.
    Hang,
    /// The first watch of the agents has expired.
    ExpiredWatch,
    /// Connections are refused for 3 s from the first request.
    NotUp,
}

impl Disruption {
    pub const AT_EVERY_WRITE: [Self; 3] = [Self::LostReply, Self::Kill, Self::CtrlC];
    pub const ONCE: [Self; 5] = [
        Self::Throttling,
        Self::ServerErrors,
        Self::Hang,
        Self::ExpiredWatch,
        Self::NotUp,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::LostReply => "lost-reply",
            Self::Kill => "kill",
            Self::CtrlC => "ctrl-c",
            Self::Throttling => "429",
            Self::ServerErrors => "5xx",
            Self::Hang => "hang",
            Self::ExpiredWatch => "expired-watch",
            Self::NotUp => "not-up",
        }
    }

    /// The limit on [`Outcome::delay`]. Those that have none must not even fail the command.
    pub fn limit(self) -> Option<Duration> {
        match self {
            Self::Kill => Some(Duration::from_secs(20)),
            Self::CtrlC => Some(Duration::from_secs(2)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub operation: Operation,
    pub disruption: Disruption,
    /// Counted from 1.
    pub write: usize,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}/{}",
            self.operation.name(),
            self.disruption.name(),
            self.write
        )
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The same command succeeded, and all is well.
    RodeOut,
    /// The next command succeeded, and all is well.
    Recovered,
    /// The next command failed too, with this error.
    Stuck(String),
    /// A command succeeded, or ended on Ctrl-C, but left this wrong.
    Wrong(String),
    NeverFired,
}

pub struct Outcome {
    pub verdict: Verdict,
    /// After Ctrl-C, how long the command went on. After a kill, how long the next command
    /// was kept from writing.
    pub delay: Option<Duration>,
    /// The request that the fault struck.
    pub struck: String,
    /// Why the command failed, under a fault that it should have ridden out.
    pub error: Option<String>,
}

impl Outcome {
    pub fn passes(&self, disruption: Disruption, slack: Duration) -> bool {
        match (&self.verdict, disruption.limit()) {
            (Verdict::RodeOut, None) => true,
            (Verdict::RodeOut | Verdict::Recovered, Some(limit)) => {
                self.delay.is_some_and(|delay| delay <= limit + slack)
            }
            _ => false,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.verdict, self.struck)?;
        if let Some(error) = &self.error {
            write!(f, ", after {error:?}")?;
        }
        self.delay
            .map_or(Ok(()), |delay| write!(f, " ({delay:.1?})"))
    }
}
