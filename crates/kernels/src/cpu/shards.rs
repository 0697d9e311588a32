//! Parallel work whose result is the same, bit for bit, on any number of threads.
//!
//! The cut into shards depends on the tensor's shape alone, and the shards' sums are added along
//! a fixed binary tree.

use std::ops::Range;

/// Enough for the cores of a large machine.
const MOST_SHARDS: usize = 64;

/// What a shard adds up, besides writing its part of the output.
#[derive(Default)]
pub struct Totals {
    /// Two sums for each channel: see [`super::rows::Sink`].
    pub sums: Vec<[f64; 2]>,
    /// The weight's gradient.
    pub weight: Vec<f32>,
}

impl Totals {
    fn plus(mut self, other: Self) -> Self {
        self.sums.as_flattened_mut().iter_mut().zip(other.sums.as_flattened()).for_each(|(sum, more)| *sum += more);
        self.weight.iter_mut().zip(other.weight).for_each(|(sum, more)| *sum += more);
        self
    }
}

/// A job of `units` equal parts, whose outputs lie one after another.
pub struct Job<'a> {
    pub units: usize,
    /// So many units make a shard's fixed costs small.
    pub grain: usize,
    /// Where a unit's output starts.
    pub start_of: &'a (dyn Fn(usize) -> usize + Sync),
}

type Work<'a> = dyn Fn(Range<usize>, &mut [f32]) -> Totals + Sync + 'a;

impl Job<'_> {
    /// Calls `work` with each shard's units and its part of `output`, which may be empty.
    pub fn run(&self, output: &mut [f32], work: impl Fn(Range<usize>, &mut [f32]) -> Totals + Sync) -> Totals {
        let shards = (self.units / self.grain.max(1)).next_power_of_two().clamp(2, MOST_SHARDS);
        self.split(0..self.units, shards, output, &work)
    }

    fn split(&self, units: Range<usize>, shards: usize, output: &mut [f32], work: &Work) -> Totals {
        if shards == 1 || units.len() == 1 {
            return work(units, output);
        }
        let middle = units.start.midpoint(units.end);
        let cut = (self.start_of)(middle) - (self.start_of)(units.start);
        let (first, second) = output.split_at_mut(cut.min(output.len()));
        let (first, second) = rayon::join(
            || self.split(units.start..middle, shards / 2, first, work),
            || self.split(middle..units.end, shards / 2, second, work),
        );
        first.plus(second)
    }
}
