//! Logistic regression, with scikit-learn's objective: C·Σ cross-entropy + ½‖W‖².

use crate::lbfgs::{Affine, Objective};
use crate::matrix::{Matrix, View, centre, from_rows, largest, select, softmax};
use crate::{Head, Problem};

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct Logistic {
    /// C: how much the labels count against small weights.
    pub c: f64,
}

impl Default for Logistic {
    fn default() -> Self {
        Self { c: 1.0 }
    }
}

impl Logistic {
    /// Learns from the labeled points alone.
    pub fn fit(&self, Problem { points, labels, classes }: Problem) -> Head {
        let mut labeled = from_rows(&points.values()[..labels.len() * points.dimension()], points.dimension());
        let means = centre(&mut labeled);
        let fitted = self.refit(Affine::zero(points.dimension(), classes), labeled.as_ref(), labels);
        Head::linear(fitted.weights(), fitted.bias(), &means)
    }

    /// Learns from those of the points that have a label.
    pub(crate) fn refit_partial(&self, start: Affine, points: View, labels: &[Option<usize>]) -> Affine {
        let (rows, labels): (Vec<usize>, Vec<usize>) =
            labels.iter().enumerate().filter_map(|(row, &label)| Some((row, label?))).unzip();
        self.refit(start, select(points, &rows).as_ref(), &labels)
    }

    fn refit(&self, start: Affine, points: View, labels: &[usize]) -> Affine {
        let count = labels.len() as f64;
        let cross_entropy = |logits: Matrix| {
            let (mut pull, mut loss) = (softmax(logits), 0.0);
            for (row, &class) in labels.iter().enumerate() {
                loss -= pull[(row, class)].ln();
                pull[(row, class)] -= 1.0;
            }
            pull /= count;
            (loss / count, pull)
        };
        // For two classes scikit-learn has one weight vector, which is the difference of these two.
        let ridge = if start.0.ncols() == 2 { 2.0 } else { 1.0 } / (self.c * count);
        Objective { points, loss: cross_entropy, ridge, learns_bias: true, tolerance: 1e-6 }.minimise(start)
    }
}

/// A class that a model gives to an unlabeled point.
#[derive(Clone, Copy)]
pub(crate) struct Guess {
    pub point: usize,
    pub class: usize,
    pub confidence: f64,
}

/// The model's guess for each point without a label, surest first.
pub(crate) fn guesses(model: &Affine, points: View, labels: &[Option<usize>]) -> Vec<Guess> {
    let answers = largest(softmax(model.apply(points)).as_ref()).into_iter().enumerate();
    let unlabeled = answers.filter(|&(point, _)| labels[point].is_none());
    let mut guesses: Vec<Guess> =
        unlabeled.map(|(point, (class, confidence))| Guess { point, class, confidence }).collect();
    guesses.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    guesses
}
