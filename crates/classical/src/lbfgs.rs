//! Fits an affine map by L-BFGS (Liu and Nocedal, 1989).

use std::collections::VecDeque;

use crate::matrix::{Matrix, View, inner, product, shift};

const REMEMBERED_STEPS: usize = 10;
const MOST_STEPS: usize = 2000;
/// The share of the slope's promise that a step has to keep.
const ARMIJO: f64 = 1e-4;
const MOST_HALVINGS: usize = 40;

/// outputs = x·W + b, held as W with b for a last row.
#[derive(Clone)]
pub struct Affine(pub Matrix);

impl Affine {
    pub fn zero(inputs: usize, outputs: usize) -> Self {
        Self(Matrix::zeros(inputs + 1, outputs))
    }

    pub fn weights(&self) -> View<'_> {
        self.0.subrows(0, self.0.nrows() - 1)
    }

    pub fn bias(&self) -> impl Iterator<Item = f64> {
        self.0.row(self.0.nrows() - 1).iter().copied()
    }

    pub fn apply(&self, points: View) -> Matrix {
        let mut outputs = product(points, self.weights());
        shift(&mut outputs, self.bias());
        outputs
    }
}

/// loss(outputs) + ½·ridge·‖W‖².
pub struct Objective<'a, L> {
    pub points: View<'a>,
    /// Returns the loss, and its gradient for the outputs.
    pub loss: L,
    pub ridge: f64,
    pub learns_bias: bool,
    /// The largest entry of the gradient at which to stop.
    pub tolerance: f64,
}

impl<L: Fn(Matrix) -> (f64, Matrix)> Objective<'_, L> {
    pub fn minimise(&self, mut at: Affine) -> Affine {
        let ((mut value, mut gradient), mut history) = (self.evaluate(&at), VecDeque::new());
        for _ in 0..MOST_STEPS {
            if gradient.norm_max() <= self.tolerance {
                break;
            }
            let direction = descent(&gradient, &history);
            let (slope, lengths) =
                (dot(&gradient, &direction), std::iter::successors(Some(1.0), |length| Some(length / 2.0)));
            let found = lengths.take(MOST_HALVINGS).find_map(|length| {
                let next = Affine(&at.0 + length * &direction);
                let (next_value, next_gradient) = self.evaluate(&next);
                (next_value < value + ARMIJO * length * slope).then_some((next, next_value, next_gradient))
            });
            // No step helps once rounding is all that is left.
            let Some((next, next_value, next_gradient)) = found else { break };
            let (step, change) = (&next.0 - &at.0, &next_gradient - &gradient);
            if dot(&step, &change) > 0.0 {
                history.truncate(REMEMBERED_STEPS - 1);
                history.push_front((step, change));
            }
            (at, value, gradient) = (next, next_value, next_gradient);
        }
        at
    }

    fn evaluate(&self, at: &Affine) -> (f64, Matrix) {
        let (loss, pull) = (self.loss)(at.apply(self.points));
        let mut gradient = inner(self.points, pull.as_ref()) + self.ridge * at.weights();
        let for_bias = |_, output: usize| if self.learns_bias { pull.col(output).sum() } else { 0.0 };
        gradient.resize_with(at.0.nrows(), at.0.ncols(), for_bias);
        (loss + self.ridge / 2.0 * at.weights().squared_norm_l2(), gradient)
    }
}

/// The two-loop recursion. `history` holds steps with the gradient's change over each, latest first.
fn descent(gradient: &Matrix, history: &VecDeque<(Matrix, Matrix)>) -> Matrix {
    let (mut direction, mut shares) = (-gradient, Vec::new());
    for (step, change) in history {
        shares.push(dot(step, &direction) / dot(step, change));
        direction -= shares[shares.len() - 1] * change;
    }
    direction *=
        history.front().map_or(gradient.norm_l2().recip(), |(step, change)| dot(step, change) / dot(change, change));
    for ((step, change), share) in history.iter().zip(shares).rev() {
        direction += (share - dot(change, &direction) / dot(step, change)) * step;
    }
    direction
}

fn dot(a: &Matrix, b: &Matrix) -> f64 {
    a.col_iter().zip(b.col_iter()).map(|(a, b)| a.transpose() * b).sum()
}
