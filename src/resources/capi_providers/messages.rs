//! All that users are told about the providers, beyond what they are told about any release.

use helm::source::{Error as Download, Failure};
use manifest::ObjectRef;
use release::{Conflict, Occupants};

use super::{
    rules::{
        checks::{Observed, must_stop},
        components, metadata,
        name::{Name, Role},
        package::{Package, Unused},
        problem::Problem,
        version::LONGEST_STEP,
    },
    schema::Status,
    source::{Invalid, MOST_BYTES, Source, Unreadable},
    state,
};
use crate::{
    resources::report::{Message, bullets, capped},
    terraform::{Diagnostic, Severity},
};

const CERT_MANAGER: &str = r#"  resource "kaas_cni_release" "cert_manager" {
    name             = "cert-manager"
    namespace        = "cert-manager"
    create_namespace = true
    repository       = "https://charts.jetstack.io"
    chart            = "cert-manager"
    version          = "v1.21.1"
    values           = { crds = { enabled = true } }
  }"#;

fn joined(items: impl IntoIterator<Item = impl ToString>, most: usize) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    capped(items, most).join(", ")
}

fn about(name: &Name, diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.at(name.role.argument())
}

pub fn invalid(name: &Name, invalid: &Invalid) -> Diagnostic {
    let detail = match invalid {
        Invalid::Name(error) => format!("Its release would be named \"capi-{name}\", but {error}."),
        Invalid::NotWellKnown => format!(
            "Set its `source`, or use one of the names that need none: {}.",
            Name::well_known_in(name.role).join(", ")
        ),
        Invalid::Url => "`source` must be a folder, or an http:// or https:// URL.".into(),
        Invalid::FileName => "`components_file` must be a file's name, with no folder.".into(),
    };
    about(
        name,
        Diagnostic::error(format!("Cannot locate the provider {name}"), detail),
    )
}

pub fn unreadable(source: &Source, file: &str, error: &Unreadable) -> Diagnostic {
    let detail = match error {
        Unreadable::File(path, cause) => format!(
            "{}: {cause}. `source` is the folder that holds a folder for each version.",
            path.display()
        ),
        Unreadable::TooLarge => format!("It is larger than {} MiB.", MOST_BYTES >> 20),
        Unreadable::NotText => "It is neither UTF-8 nor UTF-16 with a byte order mark.".into(),
        Unreadable::Download(Download::Denied { url, status, .. }) => {
            format!(
                "{url} answered {status}. A login goes into `source`, as in https://user:password@host/path."
            )
        }
        Unreadable::Download(Download::Fetch {
            url,
            failure: Failure::Certificate(cause),
            ..
        }) => {
            format!(
                "{url}: {cause}. If the server has a private certificate authority, set SSL_CERT_FILE."
            )
        }
        Unreadable::Download(error) => format!(
            "The provider {error}. Check that `version` is spelled as the release's tag. Without access to its site, \
             set `source` to a mirror or a folder."
        ),
    };
    let Source { name, version, .. } = source;
    about(
        name,
        Diagnostic::error(format!("Cannot read {file} of {name} {version}"), detail),
    )
}

pub fn not_compared(source: &Source, file: &str, error: &Unreadable) -> Diagnostic {
    let mut warning = unreadable(source, file, error);
    warning.severity = Severity::Warning;
    warning.detail += " The provider stays as it is installed.";
    warning
}

pub fn interrupted() -> Diagnostic {
    Diagnostic::error(
        "Interrupted while reading the providers' files",
        "Nothing was changed.",
    )
}

pub fn files_changed() -> Diagnostic {
    Diagnostic::error(
        "The providers' files changed after the plan",
        "They are no longer the ones that were planned. Nothing was changed. Plan again.",
    )
}

fn problem(problem: &Problem) -> String {
    match problem {
        Problem::Metadata(name, version, error) => match error {
            metadata::Error::Yaml(error) => {
                format!("metadata.yaml of {name} is not YAML: {error}.")
            }
            metadata::Error::NotMetadata => {
                format!("metadata.yaml of {name} is not clusterctl's metadata.")
            }
            metadata::Error::NoSeries => {
                format!("metadata.yaml of {name} has no release series for {version}.")
            }
        },
        Problem::Components(name, error) => match error {
            components::Error::Yaml(error) => format!(
                "The components of {name} are not YAML once their variables are filled in: {error}."
            ),
            components::Error::Document { line, cause } => {
                format!(
                    "The components of {name} have a document on line {line} that cannot be used: {cause}."
                )
            }
            components::Error::Namespaces(count) => {
                format!("The components of {name} must have one Namespace, and have {count}.")
            }
        },
        Problem::Substitution(name, cause) => {
            format!("The components of {name} cannot be filled in: {cause}.")
        }
        Problem::MissingVariables(name, variables) => {
            format!(
                "{name} needs these in `substitutions`: {}.",
                variables.join(", ")
            )
        }
        Problem::LineBreak { variable } => {
            format!(
                "The value of {variable} has several lines, which would change the components' structure. Such a variable usually takes base64."
            )
        }
        Problem::Contract {
            name,
            contract,
            core,
        } => format!(
            "{name} keeps the contract {contract}, which a core of {core} cannot drive. Change the `version` of one of them."
        ),
        Problem::ForeignContract { name, core } => format!(
            "{name} is in the cluster, and keeps no contract that a core of {core} can drive. Add a newer version of it here, or delete it with clusterctl."
        ),
        Problem::Downgrade { name, from, to } => format!(
            "{name} runs {from}, and cannot go back to {to}. Set its `version` to {from} or later."
        ),
        Problem::TooFar { name, from, to } => format!(
            "{name} runs {from}, and {to} is more than {LONGEST_STEP} minor versions ahead. Apply a `version` of v{}.{} first.",
            from.series.0,
            from.series.1.saturating_add(LONGEST_STEP)
        ),
        Problem::StoredVersion { name, crd, version } => format!(
            "{name} would drop {version} from the CRD {crd}, whose status.storedVersions still lists it. Apply a `version` that has both, and let it migrate the objects first."
        ),
        Problem::Elsewhere { name, namespace } => format!(
            "{name} runs in the namespace {namespace}, and its components name another, so it would run twice. Remove it with `clusterctl delete`, which keeps its CRDs, and set `take_ownership = true`."
        ),
        Problem::NotTakenOver { name, running } => format!(
            "{name} runs {running}, which clusterctl has installed. Take that `version` over first, so that an upgrade knows which objects to remove."
        ),
        Problem::TopologyOff(name) => format!(
            "The cluster has ClusterClasses, and {name} would run without their feature gate. Set CLUSTER_TOPOLOGY = \"true\" in `substitutions`."
        ),
        Problem::InUse { name, clusters } => format!(
            "{name} is needed by the Clusters {}. Delete or move them first, or apply `keep_on_destroy = true` to leave it running.",
            joined(clusters, 10)
        ),
    }
}

pub fn refusal(problems: &[Problem]) -> Diagnostic {
    let list = bullets(capped(problems.iter().map(problem).collect(), 25));
    Diagnostic::error(
        "Cannot change Cluster API's providers",
        format!("{list}\n\nNothing was changed."),
    )
}

pub fn may_be_in_use(problems: &[Problem]) -> Option<Diagnostic> {
    let list = bullets(problems.iter().map(problem));
    let detail = format!("Unless this plan deletes them first, the apply will refuse.\n{list}");
    (!problems.is_empty())
        .then(|| Diagnostic::warning("Clusters still need Cluster API's providers", detail))
}

pub fn no_cert_manager(names: &[&Name], is_final: bool) -> Option<Diagnostic> {
    let (severity, lead) = if is_final {
        (Severity::Error, "Nothing was changed. Add this release")
    } else {
        (
            Severity::Warning,
            "Unless this plan installs it first, the apply will refuse. To install it, add this release",
        )
    };
    let detail = format!(
        "The components of {} need it for their webhooks. {lead}, and name it in `depends_on`:\n\n{CERT_MANAGER}",
        joined(names, 10)
    );
    let error = Diagnostic::error("The cluster has no cert-manager", detail);
    (!names.is_empty()).then_some(Diagnostic { severity, ..error })
}

pub fn unused(unused: &Unused) -> Vec<Diagnostic> {
    let arguments = [
        (
            "substitutions",
            &unused.substitutions,
            "No provider's components use",
        ),
        (
            "image_overrides",
            &unused.image_overrides,
            "No provider's image matches",
        ),
    ];
    let warning = |(argument, keys, lead): (&str, &Vec<String>, &str)| {
        let detail = format!("{lead} {}.", joined(keys, 25));
        (!keys.is_empty()).then(|| {
            Diagnostic::warning(format!("Some `{argument}` have no effect"), detail).at(argument)
        })
    };
    arguments.into_iter().filter_map(warning).collect()
}

/// The versions that change in the cluster, which are not always those that change in the arguments.
pub fn versions(packages: &[Package], observed: &Observed, leaving: &[Name]) -> Option<Diagnostic> {
    let change = |package: &Package| {
        let Package { name, version, .. } = package;
        let from = &observed.entry(name)?.version;
        let stops = must_stop(package, observed);
        let note = if stops {
            ", with its webhooks down meanwhile"
        } else {
            ""
        };
        (from != version).then(|| format!("{name}: {from} -> {version}{note}"))
    };
    let removals = leaving
        .iter()
        .map(|name| format!("{name}: uninstalled, with each CRD that has no objects"));
    let lines: Vec<String> = packages.iter().filter_map(change).chain(removals).collect();
    (!lines.is_empty())
        .then(|| Diagnostic::warning("Planned changes to Cluster API's providers", bullets(lines)))
}

pub const CRDS_THAT_GO: &str = "A CRD is deleted only if it has no object. So one that is left here still goes if the same run deletes its objects first.";

pub fn unchecked(error: &apiserver::Error) -> Message {
    Message::failure("", error)
        .advice("What needs the cluster is checked at apply.")
        .into_warning("Planned Cluster API's providers without their cluster".into())
}

pub fn exists(name: &Name, conflict: &Conflict, is_final: bool) -> Message {
    let detail = match conflict {
        Conflict::ForeignObjects(objects) => {
            format!(
                "These are not this state's: {}.",
                joined(objects.iter().map(|(object, _)| object), 5)
            )
        }
        Conflict::Exists => "Another state has installed it.".into(),
    };
    let lead = if is_final {
        "It was not changed."
    } else {
        "The apply will refuse."
    };
    let summary = format!("The provider {name} is already installed");
    let message = Message::error(&summary, detail).advice(format!(
        "{lead} To manage it from here, set `take_ownership = true` or import it:\n\n  \
         import {{\n    to = kaas_capi_providers.<name>\n    id = {:?}\n  }}",
        state::ID
    ));
    if is_final {
        message
    } else {
        message.into_warning(summary)
    }
}

pub fn kept_crds(name: &Name, crds: &[(ObjectRef, Occupants)]) -> Message {
    let names = capped(crds.iter().map(|(crd, _)| crd.name.clone()).collect(), 25);
    Message::warning(
        format!("Keeping CRDs of the provider {name}"),
        format!(
            "These still have objects, or could not be listed:\n{}",
            bullets(names)
        ),
    )
    .advice("They are no longer tracked. To delete them with their objects, use kubectl.")
}

pub fn silent_webhooks(name: &Name, error: &apiserver::Error) -> Message {
    Message::failure(format!("The webhooks of {name} do not answer"), error).advice(
        "The provider is installed. Check cert-manager, and that the API server can reach the provider's pods. \
         Then run the same command again: it goes on from here.",
    )
}

/// A call has one error, so those of the other providers become warnings.
pub fn first_of(errors: Vec<Diagnostic>, warn: impl Fn(Diagnostic)) -> Result<(), Diagnostic> {
    let mut errors = errors.into_iter();
    let first = errors.next();
    for error in errors {
        warn(Diagnostic {
            severity: Severity::Warning,
            ..error
        });
    }
    first.map_or(Ok(()), Err)
}

pub fn left_running(names: &[Name]) -> Option<Diagnostic> {
    let detail = format!(
        "These are no longer tracked: {}. `keep_on_destroy` is set, or they were imported and never applied.",
        joined(names, 25)
    );
    (!names.is_empty()).then(|| Diagnostic::warning("Left Cluster API providers running", detail))
}

pub fn unknown_connection() -> Diagnostic {
    Diagnostic::error(
        "The provider's connection is unknown",
        "It depends on something that has not been applied yet. Apply that first.",
    )
}

pub fn wrong_cluster(status: &Status, found: &str) -> Diagnostic {
    Diagnostic::error(
        "Cannot change Cluster API's providers in another cluster",
        format!(
            "They were installed in the cluster at {}, but the connection leads to another one, at {found}. Nothing was changed. \
             Check the kubeconfig and its context. If the first cluster is gone for good, forget them with `state rm`.",
            status.cluster_address
        ),
    )
}

pub fn other_cluster() -> Diagnostic {
    Diagnostic::warning(
        "The management cluster is now another cluster",
        "Whatever providers the earlier cluster has are left alone, and are no longer tracked.",
    )
}

pub fn nothing_to_import(server: &str) -> Diagnostic {
    Diagnostic::error(
        "There are no providers to import",
        format!(
            "clusterctl's inventory at {server} lists no {}. To adopt an install that has no inventory, set `take_ownership = true`.",
            Role::Core.inventory_type()
        ),
    )
}
