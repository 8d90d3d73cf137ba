//! The one source of randomness and of the time of day, so that a preview can replace both.

use super::{error::Fault, go::time::Time, key_search::KeySearch};

/// Where random, clock, key and certificate functions get their results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entropy {
    Real,
    /// Cheap, well-formed results that depend only on the seed. They are predictable, so they are
    /// for previews and must never be applied. Two consecutive seeds give different results, down
    /// to each field of a date.
    StandIn(u64),
}

pub struct Chance {
    pub key_search: KeySearch,
    stand_in: Option<(u64, fastrand::Rng)>,
    used: bool,
}

impl Chance {
    pub fn new(entropy: Entropy) -> Self {
        let stand_in = match entropy {
            Entropy::Real => None,
            Entropy::StandIn(seed) => Some((seed, fastrand::Rng::with_seed(seed))),
        };
        Self {
            key_search: KeySearch::default(),
            stand_in,
            used: false,
        }
    }

    /// Whether anything so far has depended on chance or on the clock.
    pub fn was_used(&self) -> bool {
        self.used
    }

    /// Whether the caller, who is about to produce something random, should really do so.
    pub fn is_real(&mut self) -> bool {
        self.used = true;
        self.stand_in.is_none()
    }

    pub fn fill(&mut self, bytes: &mut [u8]) -> Result<(), Fault> {
        self.used = true;
        match &mut self.stand_in {
            Some((_, generator)) => generator.fill(bytes),
            None => aws_lc_rs::rand::fill(bytes).map_err(|_| "the system gave no randomness")?,
        }
        Ok(())
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// A number below `bound`, which must be positive. The bias is under one in 2^64.
    pub fn below(&mut self, bound: u64) -> Result<u64, Fault> {
        let wide = u128::from_le_bytes(self.bytes()?);
        if let Some((seed, _)) = self.stand_in {
            // A real draw from a small range would often be the same for two seeds.
            return Ok(seed % bound);
        }
        Ok(u64::try_from(wide % u128::from(bound)).unwrap_or_default())
    }

    /// `count` independent picks from an alphabet of at most 256 letters.
    pub fn letters(&mut self, alphabet: &[u8], count: usize) -> Result<Vec<u8>, Fault> {
        let unbiased = 256 - 256 % alphabet.len();
        let mut letters = Vec::with_capacity(count);
        while letters.len() < count {
            let draws = self.bytes::<64>()?.map(usize::from);
            let fair = draws.iter().filter(|draw| **draw < unbiased);
            letters.extend(fair.map(|draw| alphabet[draw % alphabet.len()]));
        }
        letters.truncate(count);
        if let (Some((seed, _)), Some(first)) = (&self.stand_in, letters.first_mut()) {
            *first = alphabet[usize::from(seed.to_le_bytes()[0]) % alphabet.len()];
        }
        Ok(letters)
    }

    pub fn now(&mut self) -> Time {
        /// The start of 2030, and 13 months, a day, 13 hours, a minute and a second.
        const EPOCH: i64 = 1_893_456_000;
        const STRIDE: i64 = 397 * 86_400 + 13 * 3_600 + 61;
        self.used = true;
        match &self.stand_in {
            None => Time::now(),
            Some((seed, _)) => {
                let strides = i64::from(seed.to_le_bytes()[0] % 16);
                Time::from_unix(EPOCH + strides * STRIDE).add(strides * 1_001_001)
            }
        }
    }
}
