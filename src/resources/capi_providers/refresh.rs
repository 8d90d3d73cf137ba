//! Refresh and import: the state as the cluster shows it.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{
    call::Call,
    messages, observe,
    rules::name::{Name, Role},
    schema::{Installed, Status},
    state::{self, Drift},
};
use crate::{
    resources::{arguments::Operation, clusters::Clusters, ownership, report::drift_attribute},
    terraform::{Attributes, Context, Diagnostic, State},
};

pub async fn read(
    cx: &Context<Clusters>,
    mut state: State<Status>,
) -> Result<Option<State<Status>>, Diagnostic> {
    let (call, status) = (Call::new(cx, &state.arguments)?, &mut state.status);
    if status.unfinished {
        cx.warn(ownership::will_resume("Cluster API's providers"));
    }
    if call.session(Operation::Read)?.is_none() {
        state
            .private
            .insert(state::UNSEEN.to_owned(), String::new());
        return Ok(Some(state));
    }
    state.private.remove(state::UNSEEN);
    let (session, cluster_uid) = call.connect(Operation::Read).await?;
    if cluster_uid != status.cluster_uid {
        if status.is_rebuilt(session.api().server()) {
            return Ok(None);
        }
        status.drift = vec![Drift::OtherCluster.entry()];
        return Ok(Some(state));
    }
    let (call, session) = (&call, &session);
    let reads = status
        .installed
        .iter()
        .map(|(label, installed)| async move {
            call.release(&Name::from_label(label))?
                .refresh(session, installed)
                .await
        });
    let found = try_join_all(reads.collect::<Vec<_>>()).await?;
    if found.iter().all(Option::is_none) {
        return Ok(None);
    }
    // The cluster alone may show no trace of the failure.
    status
        .drift
        .retain(|entry| *entry == Drift::UnfinishedUpdate.entry());
    for (label, drift) in status.installed.keys().zip(found) {
        status
            .drift
            .extend(drift.unwrap_or_else(|| vec![Drift::Missing(label).entry()]));
    }
    status.drift = drift_attribute(std::mem::take(&mut status.drift));
    session
        .api()
        .server()
        .clone_into(&mut status.cluster_address);
    Ok(Some(state))
}

/// Takes the providers and their versions from clusterctl's inventory. Their variables are stored nowhere.
pub async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
    if id != state::ID {
        let detail = format!(
            "A cluster has one set of providers, and its id is {:?}.",
            state::ID
        );
        return Err(Diagnostic::error("Invalid import id", detail));
    }
    let none = Attributes::empty();
    let call = Call::new(cx, &none)?;
    let (session, cluster_uid) = call.connect(Operation::Read).await?;
    let mut entries = observe::inventory(&session)
        .await
        .map_err(|error| call.unread(&error))?;
    entries.retain(|entry| entry.name.release().is_ok());
    if !entries.iter().any(|entry| entry.name == Name::core()) {
        return Err(messages::nothing_to_import(session.api().server()));
    }
    let mut status = Status {
        id: state::ID.to_owned(),
        cluster_uid,
        cluster_address: session.api().server().to_owned(),
        ..Status::default()
    };
    let mut by_role: BTreeMap<Role, Value> = BTreeMap::new();
    for entry in entries {
        let (name, version) = (entry.name, entry.version.to_string());
        let argument = by_role.entry(name.role).or_default();
        let place = if name.role == Role::Core {
            argument
        } else {
            &mut argument[&name.short]
        };
        *place = json!({"version": version});
        let installed = Installed {
            version,
            namespace: entry.namespace,
            revision: 0,
            owner_token: None,
        };
        status.installed.insert(name.to_string(), installed);
    }
    let with = |arguments: Attributes, (role, value): (Role, Value)| {
        arguments.with(&role.argument(), value)
    };
    Ok(State::new(
        by_role.into_iter().fold(Attributes::empty(), with),
        status,
    ))
}
