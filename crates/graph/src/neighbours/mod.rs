//! Nearest neighbours, by Euclidean distance.

mod approximate;
mod cells;
mod comparer;
mod partition;

use rayon::prelude::*;

use crate::points::{Points, squared_distance};
pub use cells::Cells;
use comparer::Comparer;
pub(crate) use partition::leaves;

/// An exact search of up to so many multiplications takes about a second.
const EXACT_WORK: usize = 50_000_000_000;
/// Looking at a pair of points costs as much as so many more coordinates.
const PAIR_WORK: usize = 64;
/// The share of true neighbours that an approximate search aims at. It is measured on a sample, so it leaves a margin.
const WANTED_RECALL: f64 = 0.96;
/// Queries that an exact search takes together.
const QUERIES_TOGETHER: usize = 512;
/// Products round more than differences do, so these runners-up are measured again with the rest.
const SPARE: usize = 4;

/// A point near another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// Its place.
    pub index: u32,
    /// The square of its distance.
    pub squared_distance: f32,
}

impl Neighbour {
    const NONE: Self = Self { index: u32::MAX, squared_distance: f32::INFINITY };
}

/// For each of some points, equally many neighbours, nearest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    lists: Vec<Neighbour>,
    count: usize,
    k: usize,
}

impl Neighbours {
    /// Each point's `k` nearest others, or all others if there are fewer.
    ///
    /// Where an exact search would take more than a second or so, it is approximate, and aims to find 95%.
    pub fn within(points: &Points, k: usize) -> Self {
        let (count, k) = (points.count(), k.min(points.count().saturating_sub(1)));
        let found =
            if is_small(points) { Self::among(points, points, k + 1) } else { approximate::search(points, k + 1) };
        let others =
            found.iter().zip(0..).flat_map(|(list, own)| list.iter().filter(move |other| other.index != own).take(k));
        Self { lists: others.copied().collect(), count, k }
    }

    /// Each query's `k` nearest points, or all if there are fewer. Exact; a tie goes to the earlier point.
    pub fn among(points: &Points, queries: &Points, k: usize) -> Self {
        let all = Vec::from_iter(0..points.count() as u32);
        Self::by_leaves(points, queries, k, QUERIES_TOGETHER, |comparer, leaf, best| {
            comparer.compare((queries, leaf), (points, &all), best)
        })
    }

    /// One point's neighbours.
    pub fn of(&self, point: usize) -> &[Neighbour] {
        &self.lists[point * self.k..][..self.k]
    }

    /// Each point's neighbours in turn.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Neighbour]> + Clone {
        (0..self.count).map(|point| self.of(point))
    }

    /// `admit` fills the lists of at `most` so many queries that lie together, with at least `k` points each.
    fn by_leaves(
        points: &Points,
        queries: &Points,
        k: usize,
        most: usize,
        admit: impl Fn(&mut Comparer, &[u32], &mut [Neighbour]) + Sync,
    ) -> Self {
        let (k, kept) = (k.min(points.count()), (k + SPARE).min(points.count()));
        let mut found = Self::none(queries.count(), k);
        let together = queries.count().div_ceil(rayon::current_num_threads()).clamp(32, most);
        found.replace(&leaves(queries, (0..queries.count() as u32).collect(), together), |_, comparer, leaf| {
            let mut best = vec![Neighbour::NONE; leaf.len() * kept];
            admit(comparer, leaf, &mut best);
            let lists = best.chunks_exact_mut(kept).zip(leaf).flat_map(|(list, &query)| {
                for other in list.iter_mut().filter(|other| **other != Neighbour::NONE) {
                    other.squared_distance =
                        squared_distance(queries.get(query as usize), points.get(other.index as usize));
                }
                list.sort_by(|a, b| a.squared_distance.total_cmp(&b.squared_distance).then(a.index.cmp(&b.index)));
                &list[..k]
            });
            lists.copied().collect()
        });
        found
    }

    fn none(count: usize, k: usize) -> Self {
        Self { lists: vec![Neighbour::NONE; count * k], count, k }
    }

    /// Gives the points of each leaf the lists that `search` finds for them, having seen the lists as they were.
    fn replace(&mut self, leaves: &[Vec<u32>], search: impl Fn(&Self, &mut Comparer, &[u32]) -> Vec<Neighbour> + Sync) {
        let found: Vec<_> =
            leaves.par_iter().map_init(Comparer::default, |comparer, leaf| search(self, comparer, leaf)).collect();
        for (&point, list) in leaves.iter().flatten().zip(found.iter().flat_map(|lists| lists.chunks_exact(self.k))) {
            self.lists[point as usize * self.k..][..self.k].copy_from_slice(list);
        }
    }
}

/// Whether comparing every pair takes a second at most.
fn is_small(points: &Points) -> bool {
    points.count().saturating_pow(2).saturating_mul(points.dimension() + PAIR_WORK) <= EXACT_WORK
}
