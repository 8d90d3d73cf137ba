//! The order in which a class's clusters are held back from an edit, released and awaited.
//!
//! Nothing is remembered but what is live: each cluster's hold and revision, and the class's list of
//! clusters that have not passed yet. So a resumed, a corrected and a reverted edit are all planned alike.

pub mod proof;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use manifest::{Id, Object};

use crate::lifecycle::{error::Positions, spec::Wave};

/// A cluster of the class that is not being deleted.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: Id,
    /// The index of its wave. One past the last stands for those that no wave selects.
    pub wave: usize,
    pub hold: Hold,
    /// Whether its groups were last made from the wanted class.
    pub has_revision: bool,
    /// Whether an earlier apply meant to await it, and did not see its wave pass.
    pub is_unproven: bool,
    pub standing: Standing,
}

/// Whose pause annotation a cluster has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    None,
    Ours,
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Healthy,
    /// It is paused or was unhealthy already, so it says nothing about the edit, and takes it last.
    Unjudged,
    /// Its variables do not fit the new class. That keeps the edit from it, and the server would refuse to lift a hold.
    Misfit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Saves the class's record, in which these clusters are no longer awaited.
    Pass(Vec<Id>),
    Hold(Vec<Id>),
    Lift(Vec<Id>),
    /// As `Lift`, for clusters that nothing waits for. One that the server refuses stays held, with a warning.
    LetGo(Vec<Id>),
    /// Waits at most so long until the edit has rolled through a cluster.
    Await(Id, Duration),
    /// Fails unless the clusters stay available for so long.
    Soak(Vec<Id>, Duration),
}

#[derive(Debug, Default)]
pub struct Schedule {
    /// What comes before the class is written.
    pub before: Vec<Action>,
    pub after: Vec<Action>,
    /// Each wave with the clusters that it awaits.
    pub waves: Vec<(Wave, Vec<Id>)>,
    /// The held clusters that are as the class wants them, and that no wave awaits.
    pub freed: Vec<Id>,
    /// The indices of the waves that have no clusters, though the edit goes on to later ones.
    pub empty: Vec<usize>,
}

impl Schedule {
    pub fn awaited(&self) -> impl Iterator<Item = &Id> {
        self.waves.iter().flat_map(|(_, ids)| ids)
    }
}

pub fn wave_of(waves: &[Wave], cluster: &Object) -> usize {
    let selects = |wave: &&Wave| {
        let mut labels = wave.selector.iter();
        labels.all(|(key, value)| cluster.label(key) == Some(value))
    };
    waves.iter().take_while(|wave| !selects(wave)).count()
}

/// `is_written` says that the live class is the wanted one already, so it is too late to hold anything.
///
/// # Errors
///
/// The index of a wave that has clusters, but none that could show the edit to work before later ones take it.
pub fn schedule(waves: &[Wave], members: &[Member], is_written: bool) -> Result<Schedule, usize> {
    let select = |test: &dyn Fn(&Member) -> bool| -> Vec<Id> {
        members
            .iter()
            .filter(|one| test(one))
            .map(|one| one.id.clone())
            .collect()
    };
    let is_healthy = |one: &Member| one.standing == Standing::Healthy;
    let gets_held =
        |one: &Member| !is_written && one.hold == Hold::None && one.standing != Standing::Misfit;
    // It was held back from the very edit that is now undone, so releasing it replaces nothing.
    let stays = |one: &Member| one.hold == Hold::Ours && one.has_revision;
    let moves = |one: &Member| gets_held(one) || (one.hold == Hold::Ours && !stays(one));
    let last_to_move = members
        .iter()
        .filter(|one| moves(one))
        .map(|one| one.wave)
        .max();
    let is_awaited = |one: &Member| {
        let vouches = stays(one) && Some(one.wave) <= last_to_move;
        is_healthy(one) && (moves(one) || vouches || (one.hold == Hold::None && one.is_unproven))
    };
    let has_passed = |one: &Member| {
        is_healthy(one) && one.hold == Hold::None && one.has_revision && !is_awaited(one)
    };

    let is_empty = |index: &usize| members.iter().all(|one| one.wave != *index);
    let mut schedule = Schedule {
        freed: select(&|one| stays(one) && !is_awaited(one)),
        empty: (0..last_to_move.unwrap_or(0)).filter(is_empty).collect(),
        ..Schedule::default()
    };
    if members
        .iter()
        .any(|one| moves(one) || stays(one) || is_awaited(one))
    {
        // The record comes first, so that a refresh knows to look for holds.
        schedule.before.push(Action::Pass(select(&has_passed)));
    }
    // Also those of an earlier apply, which may have ended before the controllers noticed them.
    let held = select(&|one| !is_written && (gets_held(one) || one.hold == Hold::Ours));
    schedule.before.extend(unless_empty(Action::Hold, held));
    schedule
        .after
        .extend(unless_empty(Action::LetGo, select(&stays)));
    let has_rest = members.iter().any(|one| one.wave == waves.len());
    for (index, wave) in waves
        .iter()
        .cloned()
        .chain(has_rest.then(Wave::default))
        .enumerate()
    {
        let mut own = members.iter().filter(|one| one.wave == index).peekable();
        if Some(index) < last_to_move
            && own.peek().is_some()
            && !own.any(|one| is_awaited(one) || has_passed(one))
        {
            return Err(index);
        }
        // Those that have the edit already take up the first places.
        let [rolling, waiting] = [false, true].map(|is_held| {
            select(&|one| one.wave == index && is_awaited(one) && moves(one) == is_held)
        });
        schedule.after.extend(roll(&wave, &rolling, &waiting));
        schedule.waves.push((wave, [rolling, waiting].concat()));
    }
    let last = select(&|one| moves(one) && !is_healthy(one));
    schedule.after.extend(unless_empty(Action::LetGo, last));
    Ok(schedule)
}

/// The clusters are awaited in the order of their release, so none is released past one that is stuck.
fn roll(wave: &Wave, rolling: &[Id], waiting: &[Id]) -> Vec<Action> {
    let all = [rolling, waiting].concat();
    let window = wave.max_concurrent.map_or(all.len(), usize::from);
    let (mut actions, mut released) = (Vec::new(), rolling.len());
    for (done, id) in all.iter().enumerate() {
        let until = done.saturating_add(window).clamp(released, all.len());
        actions.extend(unless_empty(Action::Lift, all[released..until].to_vec()));
        actions.push(Action::Await(id.clone(), wave.timeout));
        released = until;
    }
    if !all.is_empty() {
        actions.extend([Action::Soak(all.clone(), wave.soak), Action::Pass(all)]);
    }
    actions
}

fn unless_empty(action: fn(Vec<Id>) -> Action, ids: Vec<Id>) -> Option<Action> {
    (!ids.is_empty()).then(|| action(ids))
}

/// Where the clusters are once some actions are `done`.
pub fn positions(done: &[&Action], left: &[&Action]) -> Positions {
    let (mut passed, mut released, mut held) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for action in done {
        if let Action::Pass(ids) = action {
            passed.extend(ids);
        }
    }
    for action in left {
        match action {
            Action::Lift(ids) | Action::LetGo(ids) => held.extend(ids),
            Action::Pass(ids) => released.extend(ids),
            Action::Hold(_) | Action::Await(..) | Action::Soak(..) => {}
        }
    }
    Positions {
        passed: passed.into_iter().cloned().collect(),
        released: released.difference(&held).copied().cloned().collect(),
        held: held.into_iter().cloned().collect(),
    }
}
