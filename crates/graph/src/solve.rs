//! Solves (D − αW)X = B on a symmetric graph, by conjugate gradients with D as the preconditioner.

use rayon::prelude::*;

use crate::graph::NODES_TOGETHER;
use crate::methods::{Pulse, Scores};
use crate::{Graph, Stop};

pub struct System<'a> {
    pub graph: &'a Graph,
    /// D. A node whose degree is zero here stays at zero.
    pub degrees: &'a [f64],
    pub alpha: f64,
    /// Whether a node's error counts against its own scores, or against the usual ones. Scores that fade with
    /// distance are tiny far from the labels, and must be right there too.
    pub fading: bool,
}

impl System<'_> {
    /// Each class's column is solved on its own, in step with the others.
    pub fn solve(&self, right_side: Vec<f64>, stop: Stop) -> Scores {
        let (degrees, classes) = (self.degrees, right_side.len() / self.degrees.len());
        let inverses: Vec<f64> =
            degrees.iter().map(|&degree| if degree.is_normal() { degree.recip() } else { 0.0 }).collect();
        // D⁻¹(B − (D − αW)X): the step that a node would take alone.
        let mut residual = right_side;
        each_row(&mut residual, classes, |node, row| row.iter_mut().for_each(|value| *value *= inverses[node]));
        let (mut solution, mut direction, mut image) =
            (vec![0.0; residual.len()], residual.clone(), vec![0.0; residual.len()]);
        let (mut energy, mut iterations, mut pulse) = (self.inner(&residual, &residual), 0, Pulse::new());
        let mut converged = self.is_settled(&solution, &residual, stop.tolerance);
        while !converged && iterations < stop.iterations {
            self.graph.multiply(&direction, &mut image, |node, row| {
                let (own, pull) = (&direction[node * classes..], self.alpha * inverses[node]);
                row.iter_mut().zip(own).for_each(|(value, own)| *value = own - pull * *value);
            });
            let steps = ratios(&energy, &self.inner(&direction, &image));
            combine(&mut solution, &direction, &steps, |solution, direction, step| solution + step * direction);
            combine(&mut residual, &image, &steps, |residual, image, step| residual - step * image);
            let before = std::mem::replace(&mut energy, self.inner(&residual, &residual));
            combine(&mut direction, &residual, &ratios(&energy, &before), |direction, residual, kept| {
                residual + kept * direction
            });
            iterations += 1;
            converged = self.is_settled(&solution, &residual, stop.tolerance);
            pulse.beat(iterations);
        }
        Scores { values: solution, classes, iterations, converged }
    }

    /// Σ_i d_i a_ic b_ic for each class c, summed in an order that threads do not change.
    fn inner(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let classes = a.len() / self.degrees.len();
        let blocks = a.par_chunks(NODES_TOGETHER * classes).zip(b.par_chunks(NODES_TOGETHER * classes));
        let parts: Vec<Vec<f64>> = (blocks.zip(self.degrees.par_chunks(NODES_TOGETHER)))
            .map(|((a, b), degrees)| {
                let mut sums = vec![0.0; classes];
                for ((a, b), degree) in a.chunks_exact(classes).zip(b.chunks_exact(classes)).zip(degrees) {
                    sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += degree * a * b);
                }
                sums
            })
            .collect();
        (0..classes).map(|class| parts.iter().map(|sums| sums[class]).sum()).collect()
    }

    fn is_settled(&self, solution: &[f64], residual: &[f64], tolerance: f64) -> bool {
        let (classes, size) =
            (solution.len() / self.degrees.len(), |row: &[f64]| row.iter().map(|value| value.abs()).sum::<f64>());
        let usual = if self.fading { 0.0 } else { size(solution) / self.degrees.len() as f64 };
        let mut rows = solution.chunks_exact(classes).zip(residual.chunks_exact(classes));
        rows.all(|(solution, residual)| size(residual) <= tolerance * (size(solution) + usual))
    }
}

fn ratios(above: &[f64], below: &[f64]) -> Vec<f64> {
    above.iter().zip(below).map(|(above, &below)| if below > 0.0 { above / below } else { 0.0 }).collect()
}

/// Replaces each value by a function of it, of its match in `other`, and of its class's factor.
fn combine(values: &mut [f64], other: &[f64], factors: &[f64], rule: impl Fn(f64, f64, f64) -> f64 + Sync) {
    each_row(values, factors.len(), |node, row| {
        let matches = other[node * factors.len()..].iter().zip(factors);
        row.iter_mut().zip(matches).for_each(|(value, (&other, &factor))| *value = rule(*value, other, factor));
    });
}

pub fn each_row(values: &mut [f64], classes: usize, change: impl Fn(usize, &mut [f64]) + Sync) {
    values
        .par_chunks_exact_mut(classes)
        .enumerate()
        .with_min_len(NODES_TOGETHER)
        .for_each(|(node, row)| change(node, row));
}
