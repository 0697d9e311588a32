//! The strong view of a text.

use rand::{Rng, RngExt};

/// Drops each token with this chance, but for the first and last, which mark the text's ends.
pub fn drop_tokens(tokens: &[u32], chance: f64, rng: &mut impl Rng) -> Vec<u32> {
    let kept = tokens
        .iter()
        .enumerate()
        .filter(|&(place, _)| place == 0 || place + 1 == tokens.len() || !rng.random_bool(chance));
    kept.map(|(_, &token)| token).collect()
}
