//! Compares some points with others, by one matrix product.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::Neighbour;
use crate::points::{Points, dot};

/// Candidates in one product, which stays in a core's cache.
const TILE: usize = 192;
/// Products that are passed over at a glance.
const GLANCE: usize = 16;

/// Room to work in.
#[derive(Default)]
pub struct Comparer {
    queries: Vec<f32>,
    query_squares: Vec<f32>,
    candidates: Vec<f32>,
    products: Vec<f32>,
}

impl Comparer {
    /// Admits the candidates to the queries' lists in `best`, which are sorted and equally long.
    pub fn compare(
        &mut self,
        queries: (&Points, &[u32]),
        (points, candidates): (&Points, &[u32]),
        best: &mut [Neighbour],
    ) {
        // Measuring from one of the queries keeps a large offset from cancelling digits.
        let (origin, count) = (queries.0.get(queries.1[0] as usize), queries.1.len());
        let (width, k) = (origin.len() + 1, best.len() / count);
        // ‖q − c‖² = ‖q‖² − 2(q, −½)·(c, ‖c‖²).
        gather(queries, origin, &mut self.queries);
        self.query_squares.clear();
        self.query_squares
            .extend(self.queries.chunks_exact_mut(width).map(|row| std::mem::replace(&mut row[width - 1], -0.5)));
        for tile in candidates.chunks(TILE) {
            gather((points, tile), origin, &mut self.candidates);
            self.products.resize(count * tile.len(), 0.0);
            let left = MatRef::from_row_major_slice(&self.queries, count, width);
            let right = MatRef::from_row_major_slice(&self.candidates, tile.len(), width);
            let products = MatMut::from_row_major_slice_mut(&mut self.products, count, tile.len());
            matmul(products, Accum::Replace, left, right.transpose(), -2.0, Par::Seq);
            for ((products, square), best) in
                self.products.chunks_exact(tile.len()).zip(&self.query_squares).zip(best.chunks_exact_mut(k))
            {
                admit_nearer(products, tile, *square, best);
            }
        }
    }
}

/// Each point less the origin, followed by the square of that.
fn gather((points, indices): (&Points, &[u32]), origin: &[f32], rows: &mut Vec<f32>) {
    rows.resize(indices.len() * (origin.len() + 1), 0.0);
    for (row, &index) in rows.chunks_exact_mut(origin.len() + 1).zip(indices) {
        let (row, square) = row.split_at_mut(origin.len());
        row.iter_mut()
            .zip(points.get(index as usize))
            .zip(origin)
            .for_each(|((place, value), origin)| *place = value - origin);
        square[0] = dot(row, row);
    }
}

fn admit_nearer(products: &[f32], candidates: &[u32], square: f32, best: &mut [Neighbour]) {
    let last = best.len() - 1;
    let mut look_closely = |products: &[f32], candidates: &[u32]| {
        for (product, &index) in products.iter().zip(candidates) {
            // A distance that overflows still fills an empty place.
            #[expect(clippy::manual_clamp, reason = "clamp would keep a NaN")]
            let squared_distance = (square + product).min(f32::MAX).max(0.0);
            if squared_distance < best[last].squared_distance && best.iter().all(|known| known.index != index) {
                let mut place = last;
                while place > 0 && best[place - 1].squared_distance > squared_distance {
                    best[place] = best[place - 1];
                    place -= 1;
                }
                best[place] = Neighbour { index, squared_distance };
            }
        }
        best[last].squared_distance - square
    };
    let ((products, rest), (candidates, others)) = (products.as_chunks::<GLANCE>(), candidates.as_chunks::<GLANCE>());
    let mut bound = look_closely(&[], &[]);
    for (products, candidates) in products.iter().zip(candidates) {
        if !bound.is_finite() || products.iter().fold(false, |any, &product| any | (product < bound)) {
            bound = look_closely(products, candidates);
        }
    }
    look_closely(rest, others);
}
