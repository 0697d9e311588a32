//! What to make of some data and of a classifier's answers, on plain arrays.

pub mod audit;
mod calibration;
mod coverage;
mod map;
mod scores;
mod verdict;
mod watch;

pub use calibration::{Bin, Calibration, Frontier, Reliability, Temperature};
pub use coverage::{least_covered, suggest};
pub use map::map;
pub use scores::{ClassScores, Scores};
pub use verdict::{Comparison, Verdict};
pub use watch::{Tally, Trouble};

/// Counts are uneven when the largest is so many times the smallest.
const UNEVEN: usize = 4;

/// How often each class comes.
pub fn class_counts(classes: usize, labels: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut counts = vec![0; classes];
    labels.into_iter().for_each(|class| counts[class] += 1);
    counts
}

/// Whether plain accuracy would hardly notice the loss of a class. Absent classes are left out.
pub fn is_uneven(counts: &[usize]) -> bool {
    let present = || counts.iter().copied().filter(|&count| count > 0);
    present().max().zip(present().min()).is_some_and(|(most, least)| most >= UNEVEN * least)
}
