//! Which parts of the data the labels do not reach.

use std::collections::BinaryHeap;

use halflit_graph::{Graph, Neighbours, Points};
use rayon::prelude::*;

const NEIGHBOURS: usize = 10;
/// How much of a label's pull survives an edge, and the edges that it is followed along.
const REACH: (f64, usize) = (0.99, 100);
/// The kernel's γ, in units of one over the points' variance.
const NARROWNESS: f64 = 0.5;

/// The unlabeled points, those first from which a random walk on the neighbour graph meets the fewest labels.
///
/// The first `labeled` points have labels. A class without any forms clusters that walks seldom leave.
pub fn least_covered(points: &Points, labeled: usize) -> Vec<usize> {
    let (graph, (alpha, hops)) = (Graph::from_neighbours(&Neighbours::within(points, NEIGHBOURS)), REACH);
    let (degrees, [mut met, mut next]) = (graph.degrees(), [(); 2].map(|()| vec![0.0; points.count()]));
    for _ in 0..hops {
        graph.multiply(&met, &mut next, |point, sum| {
            sum[0] = alpha * sum[0] / degrees[point].max(f64::MIN_POSITIVE) + f64::from(point < labeled);
        });
        std::mem::swap(&mut met, &mut next);
    }
    let mut order = Vec::from_iter(labeled..points.count());
    order.sort_by(|&a, &b| met[a].total_cmp(&met[b]));
    order
}

/// Up to `count` points to label, best first: each brings the most need nearer to a label (MaxHerding, Bae et al., 2024).
///
/// The first points are labeled, and `needs` has a weight for each of the rest. Memory grows with the points' square.
pub fn suggest(points: &Points, needs: &[f32], count: usize) -> Vec<usize> {
    let (labeled, nearness) = (points.count() - needs.len(), halflit_classical::nearness(points, NARROWNESS));
    let near = |point: usize| &nearness[point * points.count()..][labeled..points.count()];
    let mut covered = vec![0.0_f32; needs.len()];
    let cover = |covered: &mut [f32], point: usize| {
        covered.iter_mut().zip(near(point)).for_each(|(covered, &near)| *covered = covered.max(near));
    };
    // A float that is not negative sorts as its bits do.
    let gain = |covered: &[f32], point: usize| {
        let gains =
            near(point).iter().zip(covered).zip(needs).map(|((near, covered), need)| (near - covered).max(0.0) * need);
        (gains.sum::<f32>().abs().to_bits(), point)
    };
    (0..labeled).for_each(|point| cover(&mut covered, point));
    let gains: Vec<_> = (labeled..points.count()).into_par_iter().map(|point| gain(&covered, point)).collect();
    let (mut queue, mut chosen) = (BinaryHeap::from(gains), Vec::new());
    // Gains only fall, so one that still leads when it is worked out again is the largest.
    while let Some((_, point)) = queue.pop().filter(|_| chosen.len() < count) {
        let fresh = gain(&covered, point);
        if queue.peek().is_some_and(|next| *next > fresh) {
            queue.push(fresh);
        } else {
            cover(&mut covered, point);
            chosen.push(point);
        }
    }
    chosen
}
