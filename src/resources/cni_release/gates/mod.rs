//! The arguments that say when a release is ready, and the wording of what they find.

mod messages;
mod schema;

use std::time::Duration;

use release::gates::{
    Gates,
    canary::Canary,
    network::NetworkCheck,
    ready_when::{ReadyWhen, Test, path::Invalid},
};

pub use self::messages::{failure, notice};
use self::schema::{Condition, Conditions, Logs, Network, Staging};
use super::schema::{Behaviour, allowed};
use crate::{
    resources::arguments::{Operation, Span, Timing},
    terraform::{Attributes, Diagnostic, Schema},
};

const MOST_NODES: usize = 20;

pub fn schema(schema: Schema) -> Schema {
    (schema.arguments::<Conditions>().arguments::<Network>())
        .arguments::<Staging>()
        .arguments::<Logs>()
}

pub fn validate(config: &Attributes) -> Vec<Diagnostic> {
    // A part that cannot be decoded has been reported already.
    let conditions = config
        .known()
        .ok()
        .flatten()
        .and_then(|part| ready_when(part).err());
    let network = config
        .known()
        .ok()
        .flatten()
        .and_then(|part| network_check(part).err());
    let staging = config
        .known()
        .ok()
        .flatten()
        .and_then(|part| match canary(part) {
            Ok(canary) => check_soak(config, canary?.soak),
            Err(error) => Some(error),
        });
    [conditions, network, staging]
        .into_iter()
        .flatten()
        .collect()
}

/// Settings that are still unknown count as off.
pub fn read(arguments: &Attributes) -> Result<Gates, Diagnostic> {
    Ok(Gates {
        ready_when: arguments.known()?.map_or(Ok(Vec::new()), ready_when)?,
        network_check: arguments.known()?.map_or(Ok(None), network_check)?,
        canary: arguments.known()?.map_or(Ok(None), canary)?,
        show_logs: arguments
            .known::<Logs>()?
            .is_some_and(|logs| logs.show_logs == Some(true)),
    })
}

/// Whether there is something to check that the last apply has not.
pub fn are_new(config: &Attributes, before: &Attributes) -> bool {
    (!config.is_null("ready_when") && !config.same::<Conditions>(before))
        || (!config.is_null("network_check") && !config.same::<Network>(before))
}

fn ready_when(part: Conditions) -> Result<Vec<ReadyWhen>, Diagnostic> {
    let entries = part.ready_when.into_iter().flatten().enumerate();
    let invalid = |index, detail| {
        Diagnostic::error("Invalid ready_when", detail)
            .at("ready_when")
            .index(index)
    };
    entries
        .map(|(index, entry)| condition(entry).map_err(|detail| invalid(index, detail)))
        .collect()
}

fn condition(entry: Condition) -> Result<ReadyWhen, String> {
    if !entry.kind.starts_with(|c: char| c.is_ascii_uppercase())
        || entry.kind.contains(['.', '/', ' '])
    {
        return Err("Write `kind` as a manifest does, such as \"Certificate\". Its group belongs in `api_version`.".into());
    }
    if (entry.api_version.as_ref()).is_some_and(|given| given != "v1" && !given.contains('/')) {
        return Err("Write `api_version` as a manifest does, with its group and its version, such as \"cert-manager.io/v1\".".into());
    }
    if entry.name.is_empty() || entry.name.contains('/') {
        return Err(
            "`name` must be the name of one object. Its namespace belongs in `namespace`.".into(),
        );
    }
    let test = match (entry.condition, entry.field, entry.value) {
        (Some(_), Some(_), _) => return Err("Set `condition` or `field`, not both. For both, add a second entry.".into()),
        (None, None, Some(_)) => return Err("`value` needs a `field` or a `condition` to compare.".into()),
        (None, None, None) => Test::Exists,
        (Some(name), None, _) if name.is_empty() || name.contains('=') => {
            return Err("`condition` is a type alone, such as \"Ready\". For another status than True, set `value`.".into());
        }
        (Some(name), None, status) => Test::Condition { name, status: status.unwrap_or_else(|| "True".into()) },
        (None, Some(field), value) => Test::Field {
            path: field.parse().map_err(|Invalid(at)| {
                format!(
                    "`field` cannot be read from character {} on. Write it like status.ingress[0].ip, status.conditions[type=Ready].reason or data[\"tls.crt\"].",
                    field[..at].chars().count() + 1
                )
            })?,
            value,
        },
    };
    Ok(ReadyWhen {
        api_version: entry.api_version,
        kind: entry.kind,
        namespace: entry.namespace.map(|namespace| namespace.to_string()),
        name: entry.name,
        test,
    })
}

fn network_check(part: Network) -> Result<Option<NetworkCheck>, Diagnostic> {
    let Some(check) = part.network_check else {
        return Ok(None);
    };
    let invalid =
        |detail| Err(Diagnostic::error("Invalid network_check", detail).at("network_check"));
    let nodes = check.nodes.unwrap_or(3);
    if !(1..=MOST_NODES).contains(&nodes) {
        return invalid(format!("`nodes` must be from 1 to {MOST_NODES}."));
    }
    if (check.image.as_ref())
        .is_some_and(|image| image.is_empty() || image.contains(char::is_whitespace))
    {
        return invalid(
            "`image` must name an image, such as \"busybox:1.37\", or be left out.".into(),
        );
    }
    Ok(Some(NetworkCheck {
        image: check.image,
        namespace: check.namespace.map(|namespace| namespace.to_string()),
        nodes,
        timeout: check.timeout.map_or(Duration::from_mins(2), Span::duration),
    }))
}

fn canary(part: Staging) -> Result<Option<Canary>, Diagnostic> {
    let Some(canary) = part.canary else {
        return Ok(None);
    };
    let invalid = |detail| Err(Diagnostic::error("Invalid canary", detail).at("canary"));
    if canary.node_selector.is_empty() {
        return invalid("An empty `node_selector` matches every node. Give it a label that only the first nodes have.".to_owned());
    }
    let is_label = |text: &str, more: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let mut labels = canary.node_selector.iter();
    if let Some((key, _)) = labels
        .find(|(key, value)| key.is_empty() || !is_label(key, "-_./") || !is_label(value, "-_."))
    {
        return invalid(format!(
            "No node can have the label {key:?} with that value. `node_selector` takes plain labels, and no expressions."
        ));
    }
    Ok(Some(Canary {
        node_selector: canary.node_selector,
        soak: canary.soak.map_or(Duration::ZERO, Span::duration),
    }))
}

fn check_soak(config: &Attributes, soak: Duration) -> Option<Diagnostic> {
    // A timeout that is still unknown may be long enough.
    config.known::<Behaviour>().ok()??;
    config.known::<Timing>().ok()??;
    let allowed = allowed(config, Operation::Update).ok()?;
    (soak >= allowed).then(|| {
        let detail = format!(
            "The soak takes {} s, but an update may take only {} s in all. Raise `timeout` or `timeouts.update`.",
            soak.as_secs(),
            allowed.as_secs()
        );
        Diagnostic::error("The canary's soak outlasts the timeout", detail).at("canary")
    })
}
