//! A rollout in waves: its plan, and where it stopped.

use std::{collections::BTreeMap, fmt::Write};

use capi::lifecycle::{
    Owner, Positions, Skip, Wave,
    plan::waves::proof::{Recipe, Untested},
};
use jiff::SignedDuration;
use manifest::Id;

use crate::resources::report::{Message, bullets, capped};

/// How many clusters one line names.
const NAMED: usize = 100;

fn names(ids: &[Id]) -> String {
    match ids {
        [] => "no clusters left to roll".to_owned(),
        _ => capped(ids.iter().map(Id::to_string).collect(), NAMED).join(", "),
    }
}

pub fn listing(owner: &Owner, waves: &[(Wave, Vec<Id>)], freed: &[Id]) -> Message {
    let line = |((wave, ids), number): (&(Wave, Vec<Id>), usize)| {
        let mut heading = format!("Wave {number}");
        if let Some(limit) = wave.max_concurrent {
            write!(heading, ", {limit} at a time").ok();
        }
        if let Some(soak) = SignedDuration::try_from(wave.soak)
            .ok()
            .filter(|soak| !soak.is_zero())
        {
            write!(heading, ", with a soak of {soak:#}").ok();
        }
        format!("{heading}: {}", names(ids))
    };
    let freed = (!freed.is_empty()).then(|| {
        format!(
            "Released at once, since they are on this revision: {}",
            names(freed)
        )
    });
    Message::warning(
        format!("This edit of {owner} rolls out in waves"),
        bullets(freed.into_iter().chain(waves.iter().zip(1..).map(line))),
    )
}

pub fn empty(owner: &Owner, indices: &[usize]) -> Message {
    let lines = bullets(indices.iter().map(|index| format!("Wave {}", index + 1)));
    let detail = format!(
        "These test nothing, and the edit goes straight on to the next wave:\n{lines}\n\n\
         Compare each `selector` with the clusters' labels. A cluster belongs to the first wave that selects it."
    );
    Message::warning(format!("A wave of {owner} selects no cluster"), detail).at("rollout")
}

pub fn untested(owner: &Owner, untested: &Untested) -> Message {
    let (part, lead) = if untested.is_idle {
        (
            "",
            "It replaces no machine, so it passes whatever the edit does to them. ",
        )
    } else {
        ("all of ", "")
    };
    let summary = format!(
        "Wave {} of {owner} does not test {part}this edit",
        untested.wave + 1
    );
    let detail = format!(
        "{lead}These are first replaced in a later wave:\n{}",
        first_replaced(untested)
    );
    Message::warning(summary, detail)
        .advice("To test them first, put a cluster in the wave that has such machines, in a pool that is neither OnDelete nor held.")
        .at("rollout")
}

fn first_replaced(untested: &Untested) -> String {
    bullets(untested.later.iter().map(|(recipe, index)| match recipe {
        Recipe::ControlPlane => format!("control plane machines, in wave {}", index + 1),
        Recipe::Workers(class) => format!("workers of class {class}, in wave {}", index + 1),
    }))
}

/// Adds to the error that stopped a rollout.
pub fn halted(mut error: Message, positions: &Positions) -> Message {
    let groups = [
        ("Passed, on the new revision", &positions.passed),
        ("Released, and not passed", &positions.released),
        ("Held on their old revision", &positions.held),
    ];
    let lines = groups.into_iter().filter(|(_, ids)| !ids.is_empty());
    let lines = bullets(lines.map(|(place, ids)| format!("{place}: {}", names(ids))));
    write!(
        error.diagnostic.detail,
        "\n\nThe rollout has halted:\n{lines}"
    )
    .ok();
    let advice = format!(
        "{}\n\nOr revert the edit, which replaces no machine in a cluster that is still held. \
         A cluster that only needs longer is given more time by its wave's `timeout`. \
         To release all clusters at once, remove `rollout`.",
        error.advice
    );
    error.advice(advice.trim_start())
}

pub fn unproven(owner: &Owner, index: usize, clusters: &BTreeMap<Id, Skip>) -> Message {
    let detail = format!(
        "None of its clusters can show whether the edit works before later waves take it:\n{}",
        skips(clusters)
    );
    Message::error(
        format!("Wave {} of {owner} cannot prove this edit", index + 1),
        detail,
    )
    .advice(
        "Mend one of them, put a healthy cluster in the wave, or remove `rollout` for this edit.",
    )
    .at("rollout")
}

pub fn skips(clusters: &BTreeMap<Id, Skip>) -> String {
    let lines = clusters.iter().map(|(id, why)| match why {
        Skip::Paused => format!("{id}: it is paused"),
        Skip::Misfit(problem) => format!("{id}: {}", problem.text),
        Skip::Unavailable => {
            format!("{id}: it was not available, or had Machines that were not Ready")
        }
    });
    bullets(capped(lines.collect(), NAMED))
}
