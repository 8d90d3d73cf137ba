//! State for a release that something else installed: by `import`, or by `moved` from `helm_release`.
//!
//! Either leaves the state unbound. The update that follows takes the release over, and writes
//! only its record if the configuration renders what is already there.

use manifest::{DnsLabel, DnsSubdomain, Id, Json, NameError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    call::Call,
    config,
    fault::Fault,
    marks,
    schema::{Status, TargetArguments, allowed},
    state::note,
};
use crate::{
    resources::{arguments::Operation, clusters::Clusters},
    terraform::{Attributes, Context, Diagnostic, Moved, State},
};

/// Arguments of `helm_release` that have the same type and meaning here.
const CARRIED: [&str; 29] = [
    "description",
    "name",
    "namespace",
    "chart",
    "repository",
    "version",
    "repository_username",
    "repository_password",
    "repository_ca_file",
    "repository_cert_file",
    "repository_key_file",
    "pass_credentials",
    "devel",
    "verify",
    "keyring",
    "dependency_update",
    "set",
    "set_list",
    "set_sensitive",
    "set_wo_revision",
    "wait",
    "wait_for_jobs",
    "timeout",
    "atomic",
    "skip_crds",
    "disable_webhooks",
    "max_history",
    "create_namespace",
    "take_ownership",
];

/// The same for switches that are null here unless they are on.
const SWITCHES: [&str; 10] = [
    "force_update",
    "cleanup_on_fail",
    "upgrade_install",
    "replace",
    "recreate_pods",
    "lint",
    "disable_crd_hooks",
    "disable_openapi_validation",
    "reuse_values",
    "reset_values",
];

pub async fn import(cx: &Context<Clusters>, import_id: &str) -> Result<State<Status>, Diagnostic> {
    let (tenant, id) = parse_id(import_id).map_err(|error| {
        let detail = format!(
            "Expected namespace/name, or tenant-namespace/tenant/namespace/name for a release in a tenant: {error}. \
             A release behind `kubernetes` is adopted with `take_ownership` instead."
        );
        Diagnostic::error("Invalid import id", detail)
    })?;
    let call = Call::new(cx, id.clone(), tenant.clone());
    let arguments = Attributes::empty()
        .with("namespace", &id.namespace)
        .with("name", &id.name)
        .with("tenant", &tenant);
    let target = TargetArguments {
        tenant,
        tenant_host: None,
        kubernetes: None,
    };
    let deadline = Instant::now() + allowed(&arguments, Operation::Read)?;
    let found = async {
        let session = call.resolve(&target, deadline).await?.session;
        let Some((record, token)) = release::newest(&session, &id).await? else {
            let server = session.api().server().to_owned();
            return Err(Fault::NothingToImport { server });
        };
        let status = Status {
            id: id.to_string(),
            revision: record.revision,
            status: record.info.status.to_string(),
            chart_version: Some(record.chart_version().to_owned()),
            app_version: Some(record.app_version().to_owned()),
            cluster_uid: Some(session.cluster_uid().await?),
            management_uid: call.management_uid.get().cloned(),
            cluster_address: Some(session.api().server().to_owned()),
            owner_token: token.map(|token| token.to_string()),
            ..Status::default()
        };
        let has_values = !record.config.is_empty();
        if has_values {
            call.warn(call.subject.values_not_imported());
        }
        let arguments = (arguments.with("chart", record.chart_name()))
            .with("version", record.chart_version())
            // Where `ignore_changes` names `values`, the CLI hands this back in their place.
            .with("values", has_values.then_some(marks::IMPORTED))
            .with("reuse_values", has_values.then_some(true));
        Ok(unbound(arguments, status))
    };
    found
        .await
        .map_err(|fault| call.to_diagnostic("import", fault))
}

fn parse_id(import_id: &str) -> Result<(Option<Id>, Id), NameError> {
    let release = |namespace: &str, name: &str| {
        Ok(Id::new(
            &namespace.parse::<DnsLabel>()?,
            &name.parse::<DnsSubdomain<53>>()?,
        ))
    };
    match import_id.split('/').collect::<Vec<_>>()[..] {
        [namespace, name] => Ok((None, release(namespace, name)?)),
        [tenant_namespace, tenant, namespace, name] => Ok((
            Some(format!("{tenant_namespace}/{tenant}").parse()?),
            release(namespace, name)?,
        )),
        _ => Err(NameError::NotAnId),
    }
}

pub fn moved(from: &Moved) -> Result<State<Status>, Diagnostic> {
    if from.provider != "helm" || from.type_name != "helm_release" {
        let detail = "Only a helm_release can be moved. Other resources' objects have no Helm record to move or import. Put them in the \
                      release, set `take_ownership = true`, and forget the old resource with a `removed` block that has `destroy = false`.";
        return Err(Diagnostic::error(
            format!("Cannot move {} to kaas_cni_release", from.type_name),
            detail,
        ));
    }
    let source = &from.json;
    let metadata = only(&source["metadata"]);
    let mut arguments = Attributes::empty().with("values", without_blanks(&source["values"]));
    for name in CARRIED {
        arguments = arguments.with(name, without_blanks(&source[name]));
    }
    for name in SWITCHES {
        arguments = arguments.with(name, (source[name] == true).then_some(true));
    }
    arguments = arguments.with("postrender", only(&source["postrender"]));
    // A plan that meets this again knows that all changes are ignored.
    arguments = arguments.with("drifted", true);
    let text = |pointer: &str| metadata.at(pointer).as_str().map(str::to_owned);
    let status = Status {
        id: config::id(&arguments)?.to_string(),
        revision: u32::try_from(metadata.count("/revision")).unwrap_or_default(),
        status: source.text("/status").to_owned(),
        chart_version: text("/version"),
        app_version: text("/app_version"),
        ..Status::default()
    };
    Ok(unbound(arguments, status))
}

/// 2.x stores a list of at most one where 3.x stores the object.
fn only(value: &Value) -> &Value {
    if value.is_array() { &value[0] } else { value }
}

/// `helm_release` stores what is unset as empty, which would show as a change.
fn without_blanks(value: &Value) -> Value {
    match value {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items = items.clone();
            items
                .iter_mut()
                .filter(|entry| entry["type"] == "")
                .for_each(|entry| entry["type"] = Value::Null);
            json!(items)
        }
        other => other.clone(),
    }
}

fn unbound(arguments: Attributes, status: Status) -> State<Status> {
    let mut state = State::new(arguments, status);
    state
        .private
        .insert(note::UNBOUND.to_owned(), String::new());
    state
}
