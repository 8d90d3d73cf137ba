//! Whether this state may write a release at all, and under which token. No I/O.

use super::history::History;
use crate::resources::ownership::Token;

/// On what grounds a state comes to a release.
#[derive(Clone, Debug)]
pub enum Claim {
    /// A create, or an update whose target has become another cluster.
    New { take_ownership: bool },
    /// An import or a `moved` block, which the user has asked for by name.
    Unbound,
    Held {
        token: Option<String>,
        revision: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// It is ours already, or there is none.
    Own,
    /// It never reached `deployed`, or its removal had begun.
    Resume,
    /// It is finished, and the same as what we would write.
    Adopt,
    TakeOver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Exists,
    Superseded,
    /// There is nothing to import or move, so the target is likely wrong.
    Missing,
}

/// `is_identical` says whether the newest record holds what we would write.
pub fn admit(
    claim: &Claim,
    history: &History,
    is_identical: bool,
) -> Result<(Entry, Token), Refusal> {
    let live = history.token();
    let fresh = Token::after(live.as_ref(), fastrand::u64(..));
    match claim {
        Claim::New { .. } if history.is_absent() => Ok((Entry::Own, fresh)),
        Claim::New { .. } if history.base().is_none() => Ok((Entry::Resume, fresh)),
        Claim::New {
            take_ownership: true,
        } => Ok((Entry::TakeOver, fresh)),
        Claim::New {
            take_ownership: false,
        } if live.is_some() && is_identical => Ok((Entry::Adopt, fresh)),
        Claim::New {
            take_ownership: false,
        } => Err(Refusal::Exists),
        Claim::Unbound if history.is_absent() => Err(Refusal::Missing),
        Claim::Unbound => Ok((Entry::Own, fresh)),
        Claim::Held { token, .. }
            if live.is_some_and(|live| {
                live.supersedes(token.as_deref().and_then(Token::parse).as_ref())
            }) =>
        {
            Err(Refusal::Superseded)
        }
        Claim::Held { token, .. } => Ok((
            Entry::Own,
            token.as_deref().and_then(Token::parse).unwrap_or(fresh),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: Claim = Claim::New {
        take_ownership: false,
    };

    fn entry(
        claim: &Claim,
        statuses: &[&str],
        token: Option<&str>,
        is_identical: bool,
    ) -> Result<Entry, Refusal> {
        admit(claim, &History::with(statuses, token), is_identical).map(|(entry, _)| entry)
    }

    #[test]
    fn a_create_resumes_whatever_never_deployed_whoever_wrote_it() {
        for statuses in [
            &["pending-install"][..],
            &["failed"],
            &["failed", "pending-upgrade"],
            &["superseded", "uninstalling"],
        ] {
            assert_eq!(
                entry(&CREATE, statuses, None, false),
                Ok(Entry::Resume),
                "{statuses:?}"
            );
        }
    }

    #[test]
    fn a_create_adopts_a_finished_release_only_if_it_is_ours_and_identical() {
        assert_eq!(
            entry(&CREATE, &["deployed"], Some("1-a"), true),
            Ok(Entry::Adopt)
        );
        assert_eq!(
            entry(&CREATE, &["deployed"], Some("1-a"), false),
            Err(Refusal::Exists)
        );
        assert_eq!(
            entry(&CREATE, &["deployed"], None, true),
            Err(Refusal::Exists)
        );
        assert_eq!(
            entry(&CREATE, &["deployed", "failed"], None, true),
            Err(Refusal::Exists)
        );
        assert_eq!(
            entry(
                &Claim::New {
                    take_ownership: true
                },
                &["deployed"],
                None,
                false
            ),
            Ok(Entry::TakeOver)
        );
    }

    #[test]
    fn each_create_shuts_out_the_state_before_it() {
        let (_, token) = admit(&CREATE, &History::with(&["failed"], Some("1-a")), false).unwrap();
        let earlier = Claim::Held {
            token: Some("1-a".into()),
            revision: 1,
        };
        assert_eq!(
            entry(&earlier, &["deployed"], Some("1-a"), false),
            Ok(Entry::Own)
        );
        assert_eq!(
            entry(&earlier, &["deployed"], Some(&token.to_string()), true),
            Err(Refusal::Superseded)
        );
    }

    #[test]
    fn a_moved_state_never_installs_where_its_release_is_not() {
        assert_eq!(
            entry(&Claim::Unbound, &[], None, false),
            Err(Refusal::Missing)
        );
    }
}
