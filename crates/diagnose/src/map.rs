//! A flat picture of points, in which neighbours stay together.

use halflit_graph::{Neighbours, Points};
use rand::{Rng, RngExt};

const NEIGHBOURS: usize = 8;
const EPOCHS: usize = 150;
/// Random points that push a point away, for each neighbour that pulls it.
const PUSHES: usize = 4;

/// UMAP's forces (McInnes et al., 2018) with the plain Cauchy kernel, from a random start.
pub fn map(points: &Points, rng: &mut impl Rng) -> Vec<[f32; 2]> {
    let neighbours = Neighbours::within(points, NEIGHBOURS);
    let mut places: Vec<[f32; 2]> =
        (0..points.count()).map(|_| [(); 2].map(|()| rng.random_range(-1.0..1.0))).collect();
    for epoch in 0..EPOCHS {
        let rate = 1.0 - epoch as f32 / EPOCHS as f32;
        // Clusters gather first, which keeps them from being torn in two.
        let pushes = if 4 * epoch < EPOCHS { 1 } else { PUSHES };
        for (point, list) in neighbours.iter().enumerate() {
            let mut nudge = |other: usize, force: fn(f32) -> f32| {
                let away = [0, 1].map(|axis| places[point][axis] - places[other][axis]);
                let force = force(away[0] * away[0] + away[1] * away[1]);
                (0..2).for_each(|axis| places[point][axis] += rate * (force * away[axis]).clamp(-4.0, 4.0));
            };
            for neighbour in list {
                nudge(neighbour.index as usize, |square| -2.0 / (1.0 + square));
                for _ in 0..pushes {
                    nudge(rng.random_range(0..points.count()), |square| 2.0 / ((0.001 + square) * (1.0 + square)));
                }
            }
        }
    }
    places
}
