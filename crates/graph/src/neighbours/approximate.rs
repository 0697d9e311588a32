//! Approximate neighbours, in time that grows as n log n.
//!
//! Each pass cuts the points afresh into leaves, and compares each leaf with its own points and with their neighbours
//! so far. That is NN-descent's idea (Dong et al., 2011) in the form of matrix products.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::{Neighbour, Neighbours, WANTED_RECALL, leaves};
use crate::Points;

const LEAF: usize = 192;
/// Shorter lists lead to too few new points.
const SHORTEST_LIST: usize = 11;
const SAMPLED_POINTS: usize = 128;
/// Points that fill many dimensions evenly never reach the wanted share, and the nearly nearest serve them as well.
const MOST_PASSES: usize = 8;
/// Larger searches report each pass.
const QUIET_POINTS: usize = 200_000;

/// At least `k` neighbours of each point, itself among them.
pub fn search(points: &Points, k: usize) -> Neighbours {
    let (count, mut rng) = (points.count(), ChaCha8Rng::seed_from_u64(0));
    let mut order: Vec<u32> = (0..count as u32).collect();
    let sample = order.partial_shuffle(&mut rng, SAMPLED_POINTS).0.to_vec();
    let truth = Neighbours::among(points, &points.select(&sample), k);
    let (mut found, mut recall) = (Neighbours::none(count, k.max(SHORTEST_LIST).min(count)), 0.0);
    for pass in 1..=MOST_PASSES {
        order.shuffle(&mut rng);
        found.replace(&leaves(points, order.clone(), LEAF.max(2 * k)), |known, comparer, leaf| {
            let mut best: Vec<Neighbour> = leaf.iter().flat_map(|&point| known.of(point as usize)).copied().collect();
            comparer.compare((points, leaf), (points, &candidates(leaf, &best, known.k, count)), &mut best);
            best
        });
        recall = share_found(&found, &sample, &truth);
        if count > QUIET_POINTS {
            tracing::info!(
                "pass {pass} of at most {MOST_PASSES} has found {:.0}% of the nearest neighbours",
                100.0 * recall
            );
        }
        if recall >= WANTED_RECALL {
            break;
        }
    }
    tracing::debug!("the neighbour search found {:.1}% of a sample's nearest", 100.0 * recall);
    found
}

/// The leaf and its neighbours, once each, and at least `least` points.
fn candidates(leaf: &[u32], neighbours: &[Neighbour], least: usize, count: usize) -> Vec<u32> {
    let filling = 0..if leaf.len() < least { least as u32 } else { 0 };
    let known = neighbours.iter().map(|neighbour| neighbour.index).filter(|&index| (index as usize) < count);
    let mut candidates: Vec<u32> = leaf.iter().copied().chain(known).chain(filling).collect();
    candidates.sort_unstable();
    candidates.dedup();
    candidates
}

/// Goes by distance, since of equally near points any will do. A point is no neighbour of itself here.
fn share_found(found: &Neighbours, sample: &[u32], truth: &Neighbours) -> f64 {
    let hits = sample.iter().zip(truth.iter()).map(|(&point, truth)| {
        let furthest = 1.0001 * truth[truth.len() - 1].squared_distance;
        found.of(point as usize)[1..truth.len()]
            .iter()
            .filter(|neighbour| neighbour.squared_distance <= furthest)
            .count()
    });
    hits.sum::<usize>() as f64 / (sample.len() * (truth.k - 1)).max(1) as f64
}
