//! What a state says of its release, and from the engine's outcome back to state. No I/O.

use helm::record::Record;
use manifest::{Id, Ownership, Token};
use release::{Drift, Reached, Reviewed, Spec, plan::ObjectChange};

use super::{
    config::{options, public_values},
    drift, review,
    schema::{Behaviour, Metadata, Revising, Status, TargetArguments},
};
use crate::{
    resources::{arguments::Operation, charts::UserValues, report::Reporter},
    terraform::{Attributes, Diagnostic, State, Successor},
};

/// Keys of [`State::private`].
pub mod note {
    /// The newest revision is one that this provider began and did not finish.
    pub const INTERRUPTED: &str = "interrupted";
    /// Import or `moved` made this state, and no apply has taken the release over yet.
    pub const UNBOUND: &str = "unbound";
    /// The last refresh could not read the release.
    pub const UNREAD: &str = "unread";
    /// The last refresh had no connection to try.
    pub const UNSEEN: &str = "unseen";
    /// The revision that this state applied, once refresh has seen another.
    pub const APPLIED: &str = "applied_revision";
    /// Helm has put another chart in place of the one that `chart_digest` names, whose version is the note's text.
    pub const OTHER_CHART: &str = "other_chart";
    /// All the drift is a revision of Helm's, whose changes refresh has written into the arguments.
    pub const EXPLAINED: &str = "explained";
    /// From the plan of a create to the delete that may come before it: the tenant or the URL that it is for.
    pub const NEXT_PLACE: &str = "next_place";
    /// The same for the UID of that cluster, if the plan reached it.
    pub const NEXT_CLUSTER: &str = "next_cluster";
}

/// The values and options of a state, which has no `set_wo`. `reporter` learns its secrets.
pub fn stored_spec(
    state: &State<Status>,
    operation: Operation,
    reporter: &Reporter,
) -> Result<Spec, Diagnostic> {
    let server = state.status.cluster_address.as_deref();
    let mut spec = Spec {
        options: options(&state.arguments, operation)?,
        ..Spec::default()
    };
    // A create that failed on its values has stored them, and must still be refreshed and destroyed.
    if let Ok(UserValues { values, redactor }) =
        UserValues::new(&state.arguments.get()?, &[], server)
    {
        (spec.values, *reporter.redactor.lock()) = (values, redactor);
    }
    Ok(spec)
}

/// Adds what a state that owns the release knows of it.
pub fn add_prior(
    spec: &mut Spec,
    arguments: &Attributes,
    prior: Option<&State<Status>>,
    ownership: &Ownership,
    reporter: &Reporter,
) -> Result<(), Diagnostic> {
    let Some(prior) = prior else {
        // The retry of a failed create has no state to tell which of the stored values were secret.
        let has_secrets = arguments.is_set("set_wo") || arguments.is_set("set_sensitive");
        spec.stated = has_secrets.then(|| spec.values.clone());
        return Ok(());
    };
    spec.was_reusing = prior.arguments.get::<Revising>()?.reuse_values == Some(true);
    let stated = UserValues::new(
        &prior.arguments.get()?,
        &[],
        prior.status.cluster_address.as_deref(),
    );
    let stated = stated.ok().map(|stated| {
        reporter.redactor.lock().extend(stated.redactor);
        stated.values
    });
    if let Ownership::Owned(_) = ownership {
        let public =
            || public_values(&prior.arguments, prior.status.cluster_address.as_deref()).ok();
        spec.earlier_public = spec.decoys.is_some().then(public).flatten();
        spec.applied = Some(applied_revision(prior));
        spec.stated = stated
            .filter(|_| arguments.is_set("set_wo") || prior.arguments.is_set("set_wo_revision"));
    }
    Ok(())
}

/// The state, unless `arguments` name another target than it has.
pub fn at_same_target<'a>(
    arguments: &Attributes,
    prior: Option<&'a State<Status>>,
) -> Option<&'a State<Status>> {
    prior.filter(|prior| arguments.same::<TargetArguments>(&prior.arguments))
}

pub fn token(state: &State<Status>) -> Option<Token> {
    Token::parse(state.status.owner_token.as_deref()?)
}

/// On what grounds the state comes to the cluster that it was made in.
pub fn ownership(state: &State<Status>) -> Ownership {
    let token = token(state).filter(|_| !state.private.contains_key(note::UNBOUND));
    token.map_or(Ownership::Imported, Ownership::Owned)
}

/// On what grounds a state, or none, comes to the cluster with this UID.
pub fn ownership_in(prior: Option<&State<Status>>, cluster_uid: &str) -> Ownership {
    match prior.map(|prior| (ownership(prior), prior.status.cluster_uid.as_deref())) {
        Some((Ownership::Owned(_), made_in)) if made_in != Some(cluster_uid) => Ownership::New,
        Some((ownership, _)) => ownership,
        None => Ownership::New,
    }
}

/// Whether the refresh before the plan found the state's own cluster.
pub fn was_planned_at_home(state: &State<Status>) -> bool {
    !state.private.contains_key(note::UNREAD)
        && !state.private.contains_key(note::UNSEEN)
        && !was_planned_elsewhere(state)
}

/// Whether it found another.
pub fn was_planned_elsewhere(state: &State<Status>) -> bool {
    state.status.has_drift(&Drift::OtherCluster)
}

/// Where the retry of a failed create will go, if that is where the failure left the release.
pub fn place_of_retry(state: &State<Status>, successor: Successor) -> Option<&str> {
    let place = state.private.get(note::NEXT_PLACE)?;
    let own = state
        .arguments
        .get::<TargetArguments>()
        .ok()?
        .tenant
        .map(String::from);
    let is_same = match state.private.get(note::NEXT_CLUSTER) {
        Some(uid) => state.status.cluster_uid.as_ref() == Some(uid),
        None => {
            (own.as_ref().or(state.status.cluster_address.as_ref())).is_none_or(|own| own == place)
        }
    };
    (state.status.unfinished && successor == Successor::Same && is_same).then_some(place)
}

/// What a plan from this state has seen.
pub fn reviewed(status: &Status) -> Reviewed {
    Reviewed {
        revision: status.revision,
        since: status.metadata.as_ref().map(|it| it.first_deployed),
        was_whole: status.drift.is_empty() && !status.unfinished,
        set_aside: status.set_aside.clone().unwrap_or_default(),
    }
}

/// `set_aside` after an update. With no drift it lists only what is kept by hand, which the next refresh would find again.
pub fn still_aside(prior: &State<Status>) -> Option<Vec<String>> {
    (prior.status.set_aside.clone()).filter(|_| prior.status.drift.is_empty())
}

pub fn applied_revision(state: &State<Status>) -> u32 {
    let noted = state
        .private
        .get(note::APPLIED)
        .and_then(|revision| revision.parse().ok());
    noted.unwrap_or(state.status.revision)
}

/// The one entry of `drift` that a refresh cannot find again, and so carries over.
pub fn lasting_drift(state: &State<Status>) -> Option<Drift> {
    Some(Drift::UnfinishedUpdate).filter(|drift| state.status.has_drift(drift))
}

pub fn status(
    id: &Id,
    reached: &Reached,
    chart_digest: Option<&str>,
    (cluster_uid, address): (&str, &str),
    management_uid: Option<String>,
) -> Status {
    let record = &reached.record;
    Status {
        id: id.to_string(),
        revision: record.revision,
        status: record.info.status.to_string(),
        chart_version: chart_digest.map(|_| record.chart_version().to_owned()),
        app_version: chart_digest.map(|_| record.app_version().to_owned()),
        chart_digest: chart_digest.map(str::to_owned),
        drift: Vec::new(),
        set_aside: None,
        cluster_uid: Some(cluster_uid.to_owned()),
        cluster_address: Some(address.to_owned()),
        management_uid,
        owner_token: reached.token.as_ref().map(Token::to_string),
        unfinished: false,
        changes: None,
        on_destroy: None,
        metadata: Some(metadata(record)),
    }
}

/// The value of `on_destroy`, from the changes of an uninstall.
pub fn on_destroy(
    arguments: &Attributes,
    uninstall: &[ObjectChange],
    reporter: &Reporter,
) -> Result<Vec<String>, Diagnostic> {
    let behaviour: Behaviour = arguments.get()?;
    if behaviour.keep_on_destroy {
        return Ok(vec!["keep the whole release".to_owned()]);
    }
    let lines = review::uninstall_lines(uninstall, behaviour.delete_foreign_objects);
    Ok(lines
        .iter()
        .map(|line| reporter.redact_text(line))
        .collect())
}

/// Without the values and the notes, which only an apply can clear of secrets.
pub fn metadata(record: &Record) -> Metadata {
    let seconds = |time: &Option<String>| {
        let parsed = time.as_ref().and_then(|time| time.parse().ok());
        parsed.map_or(0, jiff::Timestamp::as_second)
    };
    Metadata {
        name: record.name.clone(),
        namespace: record.namespace.clone(),
        revision: record.revision,
        chart: record.chart_name().to_owned(),
        version: record.chart_version().to_owned(),
        app_version: record.app_version().to_owned(),
        first_deployed: seconds(&record.info.first_deployed),
        last_deployed: seconds(&record.info.last_deployed),
        ..Metadata::default()
    }
}

/// What the state should say once an apply has failed with `status`, or `None` to leave it as it was.
pub fn after_failure(
    planned: &Attributes,
    prior: Option<&State<Status>>,
    ownership: &Ownership,
    reached: &Reached,
    status: Status,
) -> Option<Status> {
    let is_own = match ownership {
        Ownership::Owned(_) => true,
        Ownership::Imported => false,
        // A failed update keeps its prior arguments, so its status must not speak of another target.
        Ownership::New => {
            !reached.is_taken
                && prior.is_none_or(|prior| planned.same::<TargetArguments>(&prior.arguments))
        }
    };
    let Some(prior) = prior else {
        return is_own.then_some(Status {
            unfinished: true,
            ..status
        });
    };
    // A rollback goes to the last deployed revision, which need not be the one that the state's arguments describe.
    let applied = applied_revision(prior);
    // In another cluster, the same number is another revision.
    let is_settled = *ownership != Ownership::New
        && lasting_drift(prior).is_none()
        && applied == prior.status.revision
        && reached.rolled_back_to == Some(applied);
    let drift = (!is_settled).then(|| drift::text(&Drift::UnfinishedUpdate));
    is_own.then(|| Status {
        revision: status.revision,
        status: status.status,
        drift: Vec::from_iter(drift),
        set_aside: None,
        cluster_uid: status.cluster_uid,
        cluster_address: status.cluster_address,
        management_uid: status.management_uid,
        owner_token: status.owner_token,
        ..prior.status.clone()
    })
}
