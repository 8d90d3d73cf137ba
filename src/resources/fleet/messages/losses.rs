//! What an edit costs in machines.

use capi::{
    api::forecast::{Cause, Limit, Loss, Timing, Unknown, totals},
    lifecycle::Owner,
};

use crate::resources::report::{Message, bullets, capped};

/// How many groups a message lists, and how many fields of one object.
const GROUPS: usize = 200;
const FIELDS: usize = 4;

pub fn warning(owner: &Owner, losses: &[Loss]) -> Message {
    let now = || losses.iter().filter(|loss| loss.timing == Timing::Now);
    let effect = if now().any(|loss| loss.is_certain() && loss.is_replacement_now()) {
        "will replace machines"
    } else if now().any(|loss| !loss.is_certain()) {
        "may replace machines"
    } else if now().next().is_some() {
        "will remove machines"
    } else {
        "replaces machines later"
    };
    let message = Message::warning(format!("This edit of {owner} {effect}"), detail(losses));
    if !losses.iter().any(|loss| loss.is_unreported) {
        return message;
    }
    message.advice(
        "Cluster API does not report when a machine pool's machines have taken this edit, so that is not awaited. \
         In a class with `rollout`, only a wave's `soak` gives the cloud time to replace them.",
    )
}

pub fn over_limit(owner: &Owner, limit: Limit, losses: &[Loss]) -> Message {
    let limits = [
        ("control_plane", limit.control_plane),
        ("workers", limit.workers),
    ];
    let faults =
        limits
            .into_iter()
            .zip(totals(losses))
            .filter_map(|((name, limit), total)| match (limit?, total) {
                (limit, Some(total)) => (total > limit)
                    .then(|| format!("`{name}` allows {limit}, and the edit takes {total}.")),
                (limit, None) => Some(format!(
                    "`{name}` allows {limit}, and the count cannot be known."
                )),
            });
    let faults = faults.collect::<Vec<_>>().join(" ");
    Message::error(
        format!("This edit of {owner} does not fit `max_replaced_machines`"),
        detail(losses),
    )
    .advice(format!(
        "{faults} Make a smaller edit, or raise or remove the limit for this one."
    ))
    .at("max_replaced_machines")
}

fn detail(losses: &[Loss]) -> String {
    let count = |total: Option<u32>| {
        total.map_or("an unknown number of".to_owned(), |total| total.to_string())
    };
    let [control_plane, workers] = totals(losses).map(count);
    let sections = [
        (
            Timing::Now,
            format!("In all, {control_plane} control plane and {workers} worker machines go:"),
        ),
        (
            Timing::OnceUnpaused,
            "Not counted, until the cluster is no longer paused or held:".to_owned(),
        ),
        (
            Timing::OnceUndeferred,
            "Not counted, until the pool's upgrade is no longer held:".to_owned(),
        ),
        (
            Timing::OnDelete,
            "Not counted, until you delete them (OnDelete):".to_owned(),
        ),
        (
            Timing::Queued,
            "Not counted, until the OnDelete pools before them are upgraded:".to_owned(),
        ),
    ];
    let section = |(timing, heading): (Timing, String)| {
        let lines: Vec<_> = losses
            .iter()
            .filter(|loss| loss.timing == timing)
            .map(line)
            .collect();
        (!lines.is_empty()).then(|| format!("{heading}\n{}", bullets(capped(lines, GROUPS))))
    };
    sections
        .into_iter()
        .filter_map(section)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn line(loss: &Loss) -> String {
    let group = (loss.pool.as_ref()).map_or("the control plane".to_owned(), |name| {
        format!("pool {name}")
    });
    let verb = if loss.is_certain() {
        "loses"
    } else {
        "may lose"
    };
    let machines = match loss.machines {
        None => "all its machines".to_owned(),
        Some(1) => "1 machine".to_owned(),
        Some(count) => format!("{count} machines"),
    };
    let causes: Vec<_> = loss.causes.iter().map(cause).collect();
    format!(
        "{}: {group} {verb} {machines} ({})",
        loss.cluster,
        causes.join("; ")
    )
}

fn cause(cause: &Cause) -> String {
    match cause {
        Cause::Version(1) => "the Kubernetes version".to_owned(),
        Cause::Version(rounds) => format!("the Kubernetes version, in {rounds} steps"),
        Cause::FailureDomain => "the failure domain".to_owned(),
        Cause::ReplaceAfter => "the time after which machines are replaced".to_owned(),
        Cause::CertificateExpiry => "certificatesExpiryDays rises".to_owned(),
        Cause::NewCluster => "a new cluster is to take the place of this one".to_owned(),
        Cause::Fields(kind, fields) => {
            let fields = fields.iter().map(ToString::to_string).collect();
            format!("{kind} {}", capped::<String>(fields, FIELDS).join(", "))
        }
        Cause::Template(kind) => format!("another {kind}"),
        Cause::Earlier => "an earlier edit that was held up".to_owned(),
        Cause::Removed => "it is removed".to_owned(),
        Cause::ScaledDown => "it is scaled down".to_owned(),
        Cause::Unknown(why) => {
            let why = match why {
                Unknown::ExternalPatch(name) => format!("the patch {name} is external"),
                Unknown::Patch(name) => {
                    format!("the patch {name} fails on this cluster, or depends on chance")
                }
                Unknown::Unread(kind) => format!("its {kind} is missing or may not be read"),
                Unknown::UpgradePlan => "an extension plans the upgrade".to_owned(),
                Unknown::Arguments => "some arguments are unknown until the apply".to_owned(),
            };
            format!("it cannot be known, since {why}")
        }
    }
}
