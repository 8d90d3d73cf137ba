//! What Terraform's plan has seen of a release. An apply deletes nothing that came later. No I/O.

use std::collections::BTreeSet;

use manifest::{Id, Object, ObjectKey, Snapshot, health::is_fleeting};

use crate::{
    error::Error,
    history::History,
    objects::{belongs, is_kept, outlives_uninstall},
};

#[derive(Clone)]
pub struct Reviewed {
    /// The newest at the time.
    pub revision: u32,
    /// When that release was first deployed, in seconds.
    pub since: Option<i64>,
    /// Whether it was deployed and had no drift, so that all it lists was there and was the release's.
    pub was_whole: bool,
    /// From [`set_aside`].
    pub set_aside: Vec<String>,
}

impl Reviewed {
    /// The last revision that the plan has seen, if another has come since. Of a release that has been installed anew, that is 0.
    pub(crate) fn overtaken_in(&self, history: &History) -> Option<u32> {
        let first = (history.newest_record()).and_then(|it| it.info.first_deployed.as_ref());
        let since = first.and_then(|time| time.parse().ok());
        let revision = match self.since.zip(since.map(jiff::Timestamp::as_second)) {
            Some((seen, now)) if seen != now => 0,
            Some(_) | None => self.revision,
        };
        (history.newest()?.revision > revision).then_some(revision)
    }

    /// Refuses to delete what the plan has set aside, or what a later revision may have added. That includes
    /// what the plan's own revision listed, if the plan may have found it missing or someone else's.
    ///
    /// `listed` are the objects of that revision. It is `None` if no other has come since.
    pub(crate) fn check_deletes(
        &self,
        doomed: &[&Object],
        listed: Option<&BTreeSet<ObjectKey>>,
    ) -> Result<(), Error> {
        let was_seen = |live: &Object| {
            // A finished Job that is gone is no drift.
            let is_known = listed.is_none_or(|listed| {
                self.was_whole && listed.contains(&live.key()) && !is_fleeting(live)
            });
            is_known && !self.set_aside.contains(&live.to_string())
        };
        let unseen = doomed.iter().filter(|live| !was_seen(live));
        match unseen.map(|live| live.reference()).collect::<Vec<_>>() {
            unseen if unseen.is_empty() => Ok(()),
            unseen => Err(Error::Unreviewed(unseen)),
        }
    }
}

/// The names of the `written` objects whose delete no plan would show now, but which kubectl can make the release's again.
///
/// It is empty for a release that no one has touched, so that a refresh of one changes no state.
pub(crate) fn set_aside<'a>(
    id: &Id,
    written: impl Iterator<Item = &'a Object>,
    live: &Snapshot,
) -> Vec<String> {
    let (mut aside, mut others) = (BTreeSet::new(), BTreeSet::new());
    for object in written {
        let is_aside = match live.get(&object.reference()) {
            None => !is_fleeting(object),
            Some(live) => !belongs(live, id) || (is_kept(live) && !outlives_uninstall(object)),
        };
        if is_aside { &mut aside } else { &mut others }.insert(object.to_string());
    }
    // Two groups may have a kind of one name.
    aside.difference(&others).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::mark;

    #[test]
    fn what_is_missing_taken_or_kept_by_hand_is_set_aside() {
        let id = "ns/app".parse::<Id>().unwrap();
        let object = |api_version: &str, kind: &str, (key, value): (&str, &str)| {
            let metadata = json!({"namespace": "ns", "name": "x"});
            let mut object = Object::from(
                json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
            );
            mark(&mut object, &id);
            object.set_annotation(key, value);
            object
        };
        let plain = object("v1", "Service", ("a", "b"));
        let kept = object("v1", "Service", ("helm.sh/resource-policy", "keep"));
        let taken = object("v1", "Service", ("meta.helm.sh/release-name", "other"));
        let namesake = object("serving.knative.dev/v1", "Service", ("a", "b"));
        let mut brief = object("batch/v1", "Job", ("a", "b"));
        brief.set(&["spec", "ttlSecondsAfterFinished"], 0);
        for (case, written, live, is_aside) in [
            ("untouched", vec![&plain], Some(&plain), false),
            ("missing", vec![&plain], None, true),
            ("taken", vec![&plain], Some(&taken), true),
            ("kept by hand", vec![&plain], Some(&kept), true),
            ("kept by the chart", vec![&kept], Some(&kept), false),
            ("removed by its TTL", vec![&brief], None, false),
            (
                "a namesake is missing",
                vec![&plain, &namesake],
                Some(&plain),
                false,
            ),
        ] {
            let mut snapshot = Snapshot::default();
            snapshot.extend(live.cloned());
            let names = set_aside(&id, written.into_iter(), &snapshot);
            assert_eq!(
                names,
                Vec::from_iter(is_aside.then_some("Service ns/x")),
                "{case}"
            );
        }
    }
}
