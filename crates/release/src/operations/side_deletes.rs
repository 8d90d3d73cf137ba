//! The deletes that follow from a plan's steps, and that only a preview has to look for.

use apiserver::Session;
use manifest::{Id, Object, ObjectRef};

use crate::{
    objects::{at_home, is_lost_to_hook},
    occupants::claims_of,
    plan::Plan,
};

/// Adds them to the plan's changes, as far as we may read them.
pub async fn note(session: &Session, id: &Id, plan: &mut Plan) {
    plan.note_deletes(claims_of(session, &plan.holders_of_claims()).await);
    plan.note_deletes(replaced_by_hooks(session, id, plan.hooks_with_data()).await);
}

/// A claim, or what neither the release nor an earlier hook has made.
async fn replaced_by_hooks(session: &Session, id: &Id, hooks: Vec<Object>) -> Vec<ObjectRef> {
    let references = hooks.into_iter().map(|hook| at_home(hook, id).reference());
    let references: Vec<_> = references.collect();
    let live = session.get_all(references).await.unwrap_or_default();
    let lost = live.objects().filter(|live| is_lost_to_hook(live, id));
    lost.map(Object::reference).collect()
}
