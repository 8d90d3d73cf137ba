//! Whether the first wave tests an edit. A wave that replaces no machine passes whatever the edit does to machines.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{Id, Json, Object};

use crate::api::{cluster, forecast::Loss};

/// Machines that are made from the same templates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recipe {
    ControlPlane,
    /// Of this worker class.
    Workers(String),
}

/// What the first wave that has clusters leaves to later ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Untested {
    /// Its index.
    pub wave: usize,
    /// Whether it replaces no machine at all.
    pub is_idle: bool,
    /// Each with the index of the first wave that replaces such machines.
    pub later: BTreeMap<Recipe, usize>,
}

/// What the apply replaces in each cluster.
pub fn replaced(clusters: &[Object], losses: &[Loss]) -> BTreeMap<Id, BTreeSet<Recipe>> {
    let clusters: BTreeMap<_, _> = clusters.iter().map(|one| (one.key(), one)).collect();
    let replacement = |loss: &Loss| {
        let cluster = clusters.get(&loss.cluster.key())?;
        let recipe = match &loss.pool {
            None => Recipe::ControlPlane,
            Some(name) => {
                let (_, pool) = cluster::pools(cluster).find(|(_, pool)| pool["name"] == *name)?;
                Recipe::Workers(pool.text("/class").to_owned())
            }
        };
        Some((cluster::id(cluster)?, recipe))
    };
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    let now = losses.iter().filter(|loss| loss.is_replacement_now());
    for (id, recipe) in now.filter_map(replacement) {
        all.entry(id).or_default().insert(recipe);
    }
    all
}

/// `waves` holds the clusters that each wave awaits.
pub fn untested(waves: &[&[Id]], replaced: &BTreeMap<Id, BTreeSet<Recipe>>) -> Option<Untested> {
    let wave = waves.iter().position(|ids| !ids.is_empty())?;
    let mut later = BTreeMap::new();
    for (index, ids) in waves.iter().enumerate() {
        for recipe in ids.iter().filter_map(|id| replaced.get(id)).flatten() {
            later.entry(recipe.clone()).or_insert(index);
        }
    }
    let is_idle = later.values().all(|index| *index > wave);
    later.retain(|_, index| *index > wave);
    (!later.is_empty()).then_some(Untested {
        wave,
        is_idle,
        later,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` ends a wave and `,` a cluster. Each letter is a worker class that is replaced, and `-` is none.
    fn outline(fleet: &str) -> String {
        let (mut waves, mut replaced) = (Vec::new(), BTreeMap::new());
        for wave in fleet.split('|') {
            let mut ids = Vec::new();
            for letters in wave.split_terminator(',') {
                let id: Id = format!("ns/{}", replaced.len()).parse().unwrap();
                let classes = letters.matches(char::is_alphabetic);
                let recipes = classes.map(|class| Recipe::Workers(class.to_owned()));
                replaced.insert(id.clone(), recipes.collect());
                ids.push(id);
            }
            waves.push(ids);
        }
        let waves: Vec<_> = waves.iter().map(Vec::as_slice).collect();
        untested(&waves, &replaced).map_or_else(String::new, |found| {
            format!("{} {} {:?}", found.wave, found.is_idle, found.later)
        })
    }

    #[test]
    fn the_first_wave_must_replace_what_later_ones_do() {
        for (fleet, expected) in [
            ("a|a,a", ""),
            ("-|-", ""),
            ("-,a|a", ""),
            ("a,b|-|ab", ""),
            ("|a|a", ""),
            ("-|a", r#"0 true {Workers("a"): 1}"#),
            ("|-|-|a", r#"1 true {Workers("a"): 3}"#),
            ("a|ab|b", r#"0 false {Workers("b"): 1}"#),
        ] {
            assert_eq!(outline(fleet), expected, "{fleet}");
        }
    }
}
