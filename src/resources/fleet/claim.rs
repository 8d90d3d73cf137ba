//! Whether a create or a state may write what it finds. No I/O.

use manifest::Object;

use super::{Record, Role};
use crate::resources::ownership::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Nothing is there, or only a create that did not finish.
    Create,
    /// It is ours already, or the user asked to take it.
    Manage,
    /// A finished class of ours with this very content, whose state was lost.
    Recover,
    Refuse,
}

impl Claim {
    pub fn of_create(
        role: Role,
        found: Option<&Record>,
        is_identical: bool,
        take_ownership: bool,
    ) -> Self {
        match found {
            None => Self::Create,
            Some(record) if record.unfinished => Self::Create,
            Some(_) if take_ownership => Self::Manage,
            // Two configurations that describe the same tenant are likelier a mistake than a retry.
            Some(_) if is_identical && role == Role::Class => Self::Recover,
            Some(_) => Self::Refuse,
        }
    }
}

/// What a state remembers of its root.
#[derive(Clone, Copy, Debug)]
pub struct Holding<'a> {
    pub token: &'a str,
    pub uid: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Held,
    Superseded,
}

impl Holding<'_> {
    /// The token outlives `clusterctl move`, which changes the UID. The UID serves until an import has stamped one.
    pub fn standing(self, root: &Object) -> Standing {
        let is_held = Token::on(root).map_or(root.uid() == self.uid, |live| {
            !live.supersedes(Token::parse(self.token).as_ref())
        });
        if is_held {
            Standing::Held
        } else {
            Standing::Superseded
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_finished_tenant_is_never_taken_by_accident() {
        let (finished, unfinished) = (
            Record::default(),
            Record {
                unfinished: true,
                ..Record::default()
            },
        );
        assert_eq!(
            Claim::of_create(Role::Tenant, Some(&finished), true, false),
            Claim::Refuse
        );
        assert_eq!(
            Claim::of_create(Role::Tenant, Some(&finished), false, true),
            Claim::Manage
        );
        assert_eq!(
            Claim::of_create(Role::Tenant, Some(&unfinished), false, false),
            Claim::Create
        );
        assert_eq!(
            Claim::of_create(Role::Class, Some(&finished), true, false),
            Claim::Recover
        );
        assert_eq!(
            Claim::of_create(Role::Class, Some(&finished), false, false),
            Claim::Refuse
        );
    }

    #[test]
    fn a_state_holds_its_root_through_a_move_but_not_a_namesake() {
        let standing = |uid: &str, token: Option<&str>| {
            let root = json!({"metadata": {"uid": uid, "labels": {"terraform-provider-kaas/owner": token}}});
            Holding {
                token: "2-ab",
                uid: "u",
            }
            .standing(&root.into())
        };
        assert_eq!(standing("moved", Some("2-ab")), Standing::Held);
        assert_eq!(standing("u", None), Standing::Held);
        assert_eq!(standing("u", Some("3-cd")), Standing::Superseded);
        assert_eq!(standing("namesake", None), Standing::Superseded);
    }
}
