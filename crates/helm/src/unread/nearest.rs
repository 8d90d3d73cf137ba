//! The key that the user probably meant.

use manifest::FieldPath;

use crate::values::Values;

/// Comparing takes time by the product of two lengths.
const LONGEST: usize = 100;

/// Case and separators are the commonest slips, so they cost nothing.
fn plain(key: &str) -> String {
    let letters = key.chars().filter(|c| !"-_".contains(*c)).take(LONGEST);
    letters.flat_map(char::to_lowercase).collect()
}

/// The known key that is a letter or two away. Keys that differ in a number are meant to.
pub fn slip_of<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let digits = |text: &str| text.replace(|c: char| !c.is_ascii_digit(), "");
    let key = plain(key);
    let allowed = match key.len() {
        0..=2 => 0,
        3..=7 => 1,
        _ => 2,
    };
    let alike = known.filter(|other| digits(other) == digits(&key));
    let distances = alike.map(|other| (strsim::osa_distance(&key, &plain(other)), other));
    let (distance, nearest) = distances.min()?;
    (distance <= allowed).then_some(nearest)
}

/// The known key that starts alike, as `replicaCount` does for `replicas`.
pub fn akin_to<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let key = plain(key);
    let scores = known.map(|other| (strsim::jaro_winkler(&key, &plain(other)), other));
    let (score, nearest) = scores.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.88).then_some(nearest)
}

/// The path that a key with dots spells, or else the one highest place where the defaults have this key.
pub fn elsewhere(key: &str, defaults: &Values) -> Option<FieldPath> {
    let parts: Vec<_> = key.split('.').collect();
    let mut level = vec![(FieldPath::default(), defaults)];
    while !level.is_empty() {
        let mut holders = level.iter().filter(|(_, map)| has(map, &parts));
        if let Some((at, _)) = holders.next() {
            let path = parts.iter().fold(at.clone(), |path, part| path.field(part));
            return holders.next().is_none().then_some(path);
        }
        let below = level.iter().flat_map(|(at, map)| {
            map.iter()
                .filter_map(|(key, value)| Some((at.field(key), value.as_object()?)))
        });
        level = below.collect();
    }
    None
}

fn has(map: &Values, path: &[&str]) -> bool {
    let Some((first, rest)) = path.split_first() else {
        return false;
    };
    let found = map.get(*first);
    found
        .and_then(|top| rest.iter().try_fold(top, |value, key| value.get(key)))
        .is_some()
}
