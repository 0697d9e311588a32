//! Self-training (Yarowsky, 1995) of logistic regression, by scikit-learn's rules.

use crate::lbfgs::Affine;
use crate::logistic::guesses;
use crate::matrix::{centre, from_rows};
use crate::{Head, Logistic, Problem};

/// Which guesses a round takes as labels, for good.
#[derive(Clone, Copy, Debug)]
pub enum Adopt {
    /// Those whose probability is above this.
    Above(f64),
    /// So many of the surest.
    Best(usize),
}

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct SelfTraining {
    /// The classifier.
    pub logistic: Logistic,
    /// Which guesses become labels.
    pub adopt: Adopt,
    /// The most rounds.
    pub rounds: usize,
}

impl Default for SelfTraining {
    fn default() -> Self {
        Self { logistic: Logistic::default(), adopt: Adopt::Above(Self::THRESHOLD), rounds: 10 }
    }
}

impl SelfTraining {
    /// The default probability above which a guess is adopted.
    pub const THRESHOLD: f64 = 0.75;

    /// Also returns, for each unlabeled point, the round that adopted it, from 1.
    pub fn fit(&self, problem: Problem) -> (Head, Vec<Option<usize>>) {
        let mut points = from_rows(problem.points.values(), problem.points.dimension());
        let (means, mut labels) = (centre(&mut points), problem.partial_labels());
        let mut model =
            self.logistic.refit_partial(Affine::zero(points.ncols(), problem.classes), points.as_ref(), &labels);
        let mut rounds = vec![None; labels.len()];
        for round in 1..=self.rounds {
            let mut adopted = guesses(&model, points.as_ref(), &labels);
            match self.adopt {
                Adopt::Above(threshold) => adopted.retain(|guess| guess.confidence > threshold),
                Adopt::Best(count) => adopted.truncate(count),
            }
            if adopted.is_empty() {
                break;
            }
            adopted
                .iter()
                .for_each(|guess| (labels[guess.point], rounds[guess.point]) = (Some(guess.class), Some(round)));
            model = self.logistic.refit_partial(model, points.as_ref(), &labels);
        }
        (Head::linear(model.weights(), model.bias(), &means), rounds.split_off(problem.labels.len()))
    }
}
