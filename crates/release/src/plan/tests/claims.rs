//! Whose a release or an object is.

use super::*;

#[test]
fn a_state_comes_by_a_release_only_on_good_grounds() {
    let (new, owner) = (Ownership::New, Ownership::Owned(token("1-a")));
    let cases: [(&Ownership, &[&str], Option<&str>, &str); 14] = [
        (&new, &[], None, "Own"),
        (&new, &["pending-install a=2"], None, "Resume"),
        (&new, &["failed a=2", "pending-upgrade a=2"], None, "Resume"),
        (
            &new,
            &["superseded a=2", "uninstalling a=2"],
            None,
            "Resume",
        ),
        (&new, &["deployed a=1"], Some("1-a"), "Adopt"),
        (&new, &["deployed a=2"], Some("1-a"), "Refused"),
        (&new, &["deployed a=1"], None, "Refused"),
        (&new, &["deployed a=1", "failed a=1"], None, "Refused"),
        (&Ownership::Imported, &[], None, "Missing"),
        (
            &Ownership::Imported,
            &["deployed a=2"],
            Some("5-b"),
            "TakeOver",
        ),
        (&owner, &["deployed a=2"], Some("1-a"), "Own"),
        (&owner, &["deployed a=2"], None, "Own"),
        (&owner, &["deployed a=1"], Some("1-b"), "Superseded"),
        (&owner, &["deployed a=1"], Some("2-b"), "Superseded"),
    ];
    for (ownership, revisions, live_token, expected) in cases {
        let found = match plan(
            &spec(),
            ownership,
            &observed(revisions, live_token, ""),
            "a=1",
        ) {
            Ok(plan) => {
                assert_eq!(
                    plan.conflicts == [Conflict::Exists],
                    plan.claim == Claim::Refused
                );
                format!("{:?}", plan.claim)
            }
            Err(error) => format!("{error:?}"),
        };
        assert_eq!(
            found, expected,
            "{ownership:?}, {revisions:?}, {live_token:?}"
        );
    }
}

/// The plan of a create that takes `a=1` from the state with the token `1-a`.
fn takeover(wanted: &str) -> Plan {
    let mut spec = spec();
    spec.options.take_ownership = true;
    let seen = observed(&["deployed a=1"], Some("1-a"), "a=1");
    plan(&spec, &Ownership::New, &seen, wanted).unwrap()
}

#[test]
fn a_takeover_stamps_a_token_that_shuts_out_the_state_before_it() {
    let plan = takeover("a=1");
    assert_eq!(
        (plan.claim, &*steps(&plan)),
        (Claim::TakeOver, "wait, stamp")
    );
    assert!(plan.token.unwrap().supersedes(Some(&token("1-a"))));
}

#[test]
fn an_object_of_another_release_is_a_conflict_and_is_never_pruned() {
    let mut seen = observed(&["deployed a=1 b=1"], None, "");
    for mut object in revision("a=1 b=1").objects {
        object.set_annotation("meta.helm.sh/release-name", "other");
        seen.live.insert(object);
    }
    let plan = plan(&spec(), &Ownership::Imported, &seen, "a=2").unwrap();
    let foreign = vec![(
        plan.revision.objects[0].reference(),
        Some("home/other".into()),
    )];
    assert_eq!(plan.conflicts, [Conflict::ForeignObjects(foreign)]);
    assert!(!steps(&plan).contains("delete"));
}

#[test]
fn a_create_resumes_only_the_same_chart() {
    let mut seen = observed(&["failed a=1"], None, "a=1");
    seen.history.records.get_mut(&1).unwrap().chart = json!({"metadata": {"name": "other"}}).into();
    let plan = plan(&spec(), &Ownership::New, &seen, "b=1").unwrap();
    assert_eq!(plan.conflicts, [Conflict::Exists]);
}

#[test]
fn a_takeover_that_fails_leaves_the_release_to_the_state_that_had_it() {
    let plan = takeover("a=2");
    assert!(plan.token.is_some() && plan.early_token().is_none());
}
