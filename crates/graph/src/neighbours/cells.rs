//! An index for new points' neighbours (Sivic and Zisserman, 2003): √n cells, of which a query opens the nearest few.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::partition::{assign, means};
use super::{Neighbour, Neighbours, WANTED_RECALL, is_small};
use crate::{Points, squared_distance};

/// The points to a centre that k-means sees, and its rounds.
const TRAINING: (usize, usize) = (24, 3);
const SAMPLED_POINTS: usize = 256;
/// Each cell is copied once for all of so many queries that open it.
const QUERIES_TOGETHER: usize = 4096;

/// Points grouped around centres. What a query finds does not depend on the other queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Cells {
    centres: Points,
    members: Vec<Vec<u32>>,
    opened: usize,
}

impl Cells {
    /// For queries that lie as the points do. `None` where an exact search is about as quick.
    pub fn of(points: &Points, k: usize) -> Option<Self> {
        if is_small(points) {
            return None;
        }
        let (all, count) = (Vec::from_iter(0..points.count() as u32), points.count().isqrt());
        let mut shuffled = all.clone();
        let sample = &*shuffled.partial_shuffle(&mut ChaCha8Rng::seed_from_u64(0), count * TRAINING.0).0;
        let centres = (0..TRAINING.1)
            .fold(points.select(&sample[..count]), |centres, _| means(points, &assign(points, sample, &centres)));
        let members = assign(points, &all, &centres);
        let mut cells = Self { centres: means(points, &members), members, opened: 0 };
        cells.opened = cells.needed(points, &sample[sample.len().saturating_sub(SAMPLED_POINTS)..], k);
        (2 * cells.opened <= cells.members.len()).then_some(cells)
    }

    /// From what [`Self::homes`] and [`Self::opened`] gave. `None` unless those fit the points.
    pub fn from_homes(points: &Points, homes: &[u32], opened: usize) -> Option<Self> {
        let mut members = vec![Vec::new(); homes.len().min(1 + *homes.iter().max()? as usize)];
        for (&home, point) in homes.iter().zip(0..) {
            members.get_mut(home as usize)?.push(point);
        }
        let fits =
            homes.len() == points.count() && !members.contains(&Vec::new()) && (1..=members.len()).contains(&opened);
        fits.then(|| Self { centres: means(points, &members), members, opened })
    }

    /// The mean of each cell's points.
    pub fn centres(&self) -> &Points {
        &self.centres
    }

    /// Each point's cell.
    pub fn homes(&self) -> Vec<u32> {
        let mut homes = vec![0; self.members.iter().map(Vec::len).sum()];
        for (members, home) in self.members.iter().zip(0..) {
            members.iter().for_each(|&point| homes[point as usize] = home);
        }
        homes
    }

    /// How many cells a query opens: those with the nearest centres.
    pub fn opened(&self) -> usize {
        self.opened
    }

    /// Each query's `k` nearest of the points in its cells.
    pub fn search(&self, points: &Points, queries: &Points, k: usize) -> Neighbours {
        // So that even cells of one point fill the list.
        let opened = Neighbours::among(&self.centres, queries, self.opened.max(k));
        Neighbours::by_leaves(points, queries, k, QUERIES_TOGETHER, |comparer, leaf, best| {
            let (kept, mut visitors) = (best.len() / leaf.len(), vec![Vec::new(); self.members.len()]);
            // A query's own cell comes first, which leaves few points of the others worth a close look.
            for ranks in [0..1, 1..opened.k] {
                for (place, &query) in leaf.iter().enumerate() {
                    opened.of(query as usize)[ranks.clone()]
                        .iter()
                        .for_each(|cell| visitors[cell.index as usize].push(place));
                }
                for (places, members) in visitors.iter_mut().zip(&self.members).filter(|(places, _)| !places.is_empty())
                {
                    let own = Vec::from_iter(places.iter().map(|&place| leaf[place]));
                    let mut lists: Vec<Neighbour> =
                        places.iter().flat_map(|place| &best[place * kept..][..kept]).copied().collect();
                    comparer.compare((queries, &own), (points, members), &mut lists);
                    for (place, list) in places.drain(..).zip(lists.chunks_exact(kept)) {
                        best[place * kept..][..kept].copy_from_slice(list);
                    }
                }
            }
        })
    }

    /// The cells that the sampled points have to open, to find their neighbours among the others.
    fn needed(&self, points: &Points, sample: &[u32], k: usize) -> usize {
        let (queries, homes) = (points.select(sample), self.homes());
        let mut ranks = Vec::new();
        for (query, nearest) in queries.iter().zip(Neighbours::among(points, &queries, k + 1).iter()) {
            let distances = Vec::from_iter(self.centres.iter().map(|centre| squared_distance(query, centre)));
            let rank = |home: u32| distances.iter().filter(|&&other| other <= distances[home as usize]).count();
            ranks.extend(nearest[1..].iter().map(|neighbour| rank(homes[neighbour.index as usize])));
        }
        let place = (WANTED_RECALL * ranks.len() as f64) as usize;
        k.max(*ranks.select_nth_unstable(place).1)
    }
}
