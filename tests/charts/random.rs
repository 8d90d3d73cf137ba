//! Seeded input.

use fastrand::Rng;

/// One generator for each round.
pub fn rounds() -> impl Iterator<Item = Rng> {
    let count =
        std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().expect("ROUNDS is a number"));
    (0..count).map(Rng::with_seed)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `most` pieces, joined.
pub fn join(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most))
        .map(|_| pick(rng, pieces))
        .collect()
}

/// Inserts a piece, drops a few characters, or cuts the text short.
pub fn damage(rng: &mut Rng, text: &str, pieces: &[&str]) -> String {
    let chars: Vec<char> = text.chars().collect();
    let at = rng.usize(..=chars.len());
    let (inserted, dropped) = match rng.u8(..5) {
        0 => ("", chars.len()),
        1 => ("", rng.usize(1..4)),
        _ => (pick(rng, pieces), rng.usize(..2)),
    };
    let rest = chars.iter().skip(at + dropped).copied();
    chars[..at]
        .iter()
        .copied()
        .chain(inserted.chars())
        .chain(rest)
        .collect()
}
