//! The values of a column of categories.

use std::collections::HashMap;

use super::labels::class_name;
use super::numbers::is_missing;
use crate::spelling::likeness;

/// Each takes a feature of its own. Rarer ones would have too few labels to be learnt from.
const MOST_LEVELS: usize = 64;

/// Numbers values as they come.
#[derive(Default)]
pub struct Levels {
    codes: HashMap<String, usize>,
    /// Each spelling's level, and its count.
    seen: Vec<(String, usize)>,
}

impl Levels {
    pub fn code(&mut self, cell: &str) -> f64 {
        let code = self.codes.get(cell).copied().unwrap_or_else(|| {
            self.codes.insert(cell.to_owned(), self.seen.len());
            self.seen.push((if is_missing(cell) { String::new() } else { likeness(&class_name(cell)) }, 0));
            self.seen.len() - 1
        });
        self.seen[code].1 += 1;
        code as f64
    }

    /// The commonest levels, sorted by name.
    pub fn common(&self) -> Vec<String> {
        let mut counts = HashMap::new();
        self.seen.iter().for_each(|(level, count)| *counts.entry(level).or_insert(0) += count);
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by_key(|&(level, count)| (std::cmp::Reverse(count), level));
        let mut levels: Vec<String> = counts.into_iter().take(MOST_LEVELS).map(|(level, _)| level.clone()).collect();
        levels.sort_unstable();
        levels
    }

    /// For each code, its place among `levels`, or NaN.
    pub fn places(&self, levels: &[String]) -> Vec<f64> {
        let place = |level| levels.iter().position(|other| other == level).map_or(f64::NAN, |place| place as f64);
        self.seen.iter().map(|(level, _)| place(level)).collect()
    }
}
