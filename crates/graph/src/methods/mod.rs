//! Ways to carry labels along a graph's edges. Each takes Y: a class distribution for each labeled node, else zeros.

pub mod poisson;
pub mod propagation;
pub mod spreading;

use std::time::{Duration, Instant};

use crate::solve::each_row;

/// When to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    /// The most iterations.
    pub iterations: usize,
    /// For a plain iteration, the change summed over all scores. For conjugate gradients, any node's relative change.
    pub tolerance: f64,
}

/// A score for each node and class.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scores {
    pub values: Vec<f64>,
    pub classes: usize,
    pub iterations: usize,
    pub converged: bool,
}

impl Scores {
    fn normalised(mut self) -> Self {
        each_row(&mut self.values, self.classes, |_, row| normalise(row));
        self
    }
}

/// Repeats a step from F = Y, with scikit-learn's stopping rule.
fn iterate(known: &[f64], classes: usize, stop: Stop, mut step: impl FnMut(&[f64], &mut [f64])) -> Scores {
    let (mut values, mut previous, mut iterations, mut pulse) =
        (known.to_vec(), vec![0.0; known.len()], 0, Pulse::new());
    let is_settled =
        |now: &[f64], before: &[f64]| now.iter().zip(before).map(|(a, b)| (a - b).abs()).sum::<f64>() < stop.tolerance;
    while iterations < stop.iterations && !is_settled(&values, &previous) {
        std::mem::swap(&mut values, &mut previous);
        step(&previous, &mut values);
        iterations += 1;
        pulse.beat(iterations);
    }
    Scores { converged: is_settled(&values, &previous), values, classes, iterations }.normalised()
}

/// To a sum of 1. Zeros stay zeros, as does what rounding has taken below.
pub fn normalise(scores: &mut [f64]) {
    let total: f64 = scores.iter().map(|score| score.max(0.0)).sum();
    scores.iter_mut().for_each(|score| *score = if total > 0.0 { score.max(0.0) / total } else { 0.0 });
}

fn is_labeled(known: &[f64]) -> bool {
    known.iter().any(|&share| share > 0.0)
}

/// Shows that a long iteration is alive.
pub struct Pulse(Instant);

impl Pulse {
    const EVERY: Duration = Duration::from_secs(5);

    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn beat(&mut self, iterations: usize) {
        if self.0.elapsed() >= Self::EVERY {
            tracing::info!("the labels have spread for {iterations} iterations");
            self.0 = Instant::now();
        }
    }
}
