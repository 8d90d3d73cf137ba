//! A cluster drawn as a tree, with only the branches that are in trouble.

use manifest::{Json, Object};
use serde_json::Value;

use super::{Family, cluster, condition, refs, title};

/// How many troubled children of one object are drawn. The rest are mostly alike.
const BRANCHES: usize = 5;
const MESSAGE: usize = 400;
/// Conditions for which `True` is the news.
const ACTIVITIES: [&str; 7] = [
    "Deleting",
    "Paused",
    "Remediating",
    "RollingOut",
    "ScalingDown",
    "ScalingUp",
    "Updating",
];
/// Conditions that only sum up others, which the tree shows where they arise.
const SUMMARIES: [&str; 9] = [
    "Available",
    "Ready",
    "WorkersAvailable",
    "MachinesReady",
    "MachinesUpToDate",
    "ControlPlaneMachinesReady",
    "ControlPlaneMachinesUpToDate",
    "WorkerMachinesReady",
    "WorkerMachinesUpToDate",
];

/// The unhealthy objects from the Cluster down to its Machines' infrastructure, with their reasons.
pub fn unhealthy(family: &Family) -> String {
    draw(family, &troubles)
}

/// The objects that are being deleted, with their finalizers and what each waits for.
pub fn blockers(family: &Family) -> String {
    draw(family, &|object| {
        if !object.is_terminating() {
            return Vec::new();
        }
        let stage = condition(object, "Deleting").filter(|deleting| deleting.status == "True");
        let mut notes = vec![format!(
            "finalizers: {}",
            super::variables::listed(&object.finalizers())
        )];
        match stage {
            Some(stage) => notes.push(note(stage.reason, stage.message)),
            None => notes.extend(troubles(object)),
        }
        notes.extend(
            cluster::is_paused(object)
                .then(|| "paused: nothing acts on it until that ends".to_owned()),
        );
        notes
    })
}

fn troubles(object: &Object) -> Vec<String> {
    let newer = object.items("/status/v1beta2/conditions");
    let conditions = if newer.is_empty() {
        object.items("/status/conditions")
    } else {
        newer
    };
    let is_bad = |c: &&Value| (c["status"] == "True") == ACTIVITIES.contains(&c.text("/type"));
    let (summaries, details): (Vec<_>, Vec<_>) = conditions
        .iter()
        .filter(is_bad)
        .partition(|c| SUMMARIES.contains(&c.text("/type")));
    let shown = if details.is_empty() {
        summaries.into_iter().take(1).collect()
    } else {
        details
    };
    let mut notes: Vec<(Vec<String>, &Value)> = Vec::new();
    for condition in shown {
        let state = format!("{}={}", condition.text("/type"), condition.text("/status"));
        match notes.iter_mut().find(|(_, first)| {
            first["message"] == condition["message"] && first["reason"] == condition["reason"]
        }) {
            // One cause, such as a control plane that is not up, can be behind a dozen conditions.
            Some((states, _)) if states.len() >= 2 => {}
            Some((states, _)) => states.push(state),
            None => notes.push((vec![state], condition)),
        }
    }
    let worded = notes.into_iter().map(|(states, c)| {
        note(
            format!("{} {}", states.join(", "), c.text("/reason")).trim_end(),
            c.text("/message"),
        )
    });
    worded
        .chain(
            object
                .at("/status/failureMessage")
                .as_str()
                .map(|message| note("failed", message)),
        )
        .collect()
}

fn note(heading: &str, message: &str) -> String {
    let mut message = message
        .split_whitespace()
        .filter(|word| *word != "*")
        .collect::<Vec<_>>()
        .join(" ");
    if message.len() > MESSAGE {
        message.truncate(message.floor_char_boundary(MESSAGE));
        message.push('…');
    }
    if message.is_empty() {
        heading.to_owned()
    } else {
        format!("{heading}: {message}")
    }
}

fn children<'a>(family: &Family<'a>, parent: &Object) -> Vec<&'a Object> {
    let parts = || {
        refs::all(parent)
            .into_iter()
            .filter(|r| !r.target.kind.ends_with("Template"))
            .filter_map(|r| family.find(&r.target))
    };
    match parent.kind() {
        "Cluster" if parent.key() == family.cluster.key() => family
            .infrastructure()
            .into_iter()
            .chain(family.control_plane())
            .chain(family.pools().map(|(_, pool)| pool))
            .collect(),
        "MachineDeployment" => family
            .below(parent, "MachineSet")
            .into_iter()
            .flat_map(|set| family.below(set, "Machine"))
            .collect(),
        "MachinePool" => family.below(parent, "Machine"),
        // A Machine's parts are leaves, whatever they refer to.
        "Machine" => parts()
            .filter(|part| part.group() != super::GROUP && Some(*part) != family.control_plane())
            .collect(),
        _ if Some(parent) == family.control_plane() => family.control_plane_machines(),
        _ => Vec::new(),
    }
}

fn draw(family: &Family, notes: &dyn Fn(&Object) -> Vec<String>) -> String {
    branch(family, family.cluster, notes, 0)
        .unwrap_or_default()
        .join("\n")
}

/// The lines for `object`, or `None` if neither it nor anything below it has a note.
fn branch(
    family: &Family,
    object: &Object,
    notes: &dyn Fn(&Object) -> Vec<String>,
    depth: usize,
) -> Option<Vec<String>> {
    // Cluster, pool, Machine, infrastructure. The limit also ends a circle of refs.
    let children = if depth < 3 {
        children(family, object)
    } else {
        Vec::new()
    };
    let mut branches: Vec<_> = children
        .into_iter()
        .filter_map(|child| branch(family, child, notes, depth + 1))
        .collect();
    let own = notes(object);
    if own.is_empty() && branches.is_empty() {
        return None;
    }
    if branches.len() > BRANCHES + 1 {
        let more = branches.split_off(BRANCHES).len();
        branches.push(vec![format!("and {more} more")]);
    }
    // The CLI wraps a line unless it starts with a space, so the caller indents them all.
    let margin = if branches.is_empty() { "   " } else { "│  " };
    let mut lines = vec![title(object)];
    lines.extend(own.iter().map(|note| format!("{margin}{note}")));
    let count = branches.len();
    for (index, branch) in branches.into_iter().enumerate() {
        let (first, rest) = if index + 1 == count {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        lines.extend(
            branch
                .iter()
                .enumerate()
                .map(|(row, line)| format!("{}{line}", if row == 0 { first } else { rest })),
        );
    }
    Some(lines)
}
