//! Cuts points into small groups of near ones, by k-means within k-means.

use rayon::prelude::*;

use super::{Comparer, Neighbour};
use crate::Points;

/// The most parts of one cut.
const WAYS: usize = 16;
/// Each part's centre is the mean of about so many points.
const SAMPLE_PER_CENTRE: usize = 8;
/// Cuts that go deeper are only peeling off outliers.
const DEEPEST: usize = 24;
const POINTS_TOGETHER: usize = 96;

/// Groups of at most `size` points, near groups mostly in a row. The first points in `order` seed the cuts.
pub fn leaves(points: &Points, order: Vec<u32>, size: usize) -> Vec<Vec<u32>> {
    let mut packed: Vec<Vec<u32>> = Vec::new();
    for leaf in cut(points, order, size, 0).into_iter().filter(|leaf| !leaf.is_empty()) {
        match packed.last_mut() {
            // A product of few rows is slow.
            Some(last) if last.len() + leaf.len() <= size => last.extend(leaf),
            _ => packed.push(leaf),
        }
    }
    packed
}

fn cut(points: &Points, members: Vec<u32>, size: usize, depth: usize) -> Vec<Vec<u32>> {
    if members.len() <= size {
        return vec![members];
    }
    let ways = (3 * members.len() / (2 * size)).clamp(2, WAYS);
    let sample = &members[..members.len().min(ways * SAMPLE_PER_CENTRE)];
    let seeded = assign(points, sample, &points.select(&members[..ways]));
    let mut parts = assign(points, &members, &means(points, &seeded));
    if parts.len() == 1 || depth >= DEEPEST {
        parts = members.chunks(size).map(<[u32]>::to_vec).collect();
    }
    parts.into_par_iter().flat_map_iter(|part| cut(points, part, size, depth + 1)).collect()
}

/// The members that are nearest to each centre, for the centres that have any.
pub fn assign(points: &Points, members: &[u32], centres: &Points) -> Vec<Vec<u32>> {
    let (all, mut nearest): (Vec<u32>, _) =
        ((0..centres.count() as u32).collect(), vec![Neighbour::NONE; members.len()]);
    let blocks = members.par_chunks(POINTS_TOGETHER).zip(nearest.par_chunks_mut(POINTS_TOGETHER)).with_min_len(16);
    blocks.for_each_init(Comparer::default, |comparer, (members, nearest)| {
        comparer.compare((points, members), (centres, &all), nearest)
    });
    let mut parts = vec![Vec::new(); all.len()];
    members.iter().zip(nearest).for_each(|(&member, centre)| parts[centre.index as usize].push(member));
    parts.retain(|part| !part.is_empty());
    parts
}

pub fn means(points: &Points, parts: &[Vec<u32>]) -> Points {
    let mut means = vec![0.0; parts.len() * points.dimension()];
    for (mean, part) in means.chunks_exact_mut(points.dimension()).zip(parts) {
        let share = (part.len() as f32).recip();
        for &member in part {
            mean.iter_mut().zip(points.get(member as usize)).for_each(|(mean, value)| *mean += share * value);
        }
    }
    Points::new(means, points.dimension())
}
