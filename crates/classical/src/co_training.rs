//! Co-training (Blum and Mitchell, 1998): two logistic regressions, each on its own features, label points for both.

use crate::lbfgs::Affine;
use crate::logistic::guesses;
use crate::matrix::{Matrix, centre, from_rows, select};
use crate::{Head, Logistic, Problem};

/// The share of the pool that the rounds adopt between them, at most.
const ADOPTED: f64 = 0.8;

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct CoTraining {
    /// Each view's classifier.
    pub logistic: Logistic,
    /// The rounds.
    pub rounds: usize,
}

impl Default for CoTraining {
    fn default() -> Self {
        Self { logistic: Logistic::default(), rounds: 30 }
    }
}

impl CoTraining {
    /// `in_first_view` has a flag for each feature. Also returns, for each unlabeled point, the round that adopted it.
    ///
    /// The head's probabilities are the product of the two views', over the class shares that both have learnt.
    pub fn fit(&self, problem: Problem, in_first_view: &[bool]) -> (Head, Vec<Option<usize>>) {
        let mut points = from_rows(problem.points.values(), problem.points.dimension());
        let (means, mut labels) = (centre(&mut points), problem.partial_labels());
        let features = [true, false]
            .map(|first| (0..points.ncols()).filter(|&feature| in_first_view[feature] == first).collect::<Vec<_>>());
        let views = features.each_ref().map(|features| select(points.transpose(), features).transpose().to_owned());
        let refit = |models: [Affine; 2], labels: &[Option<usize>]| {
            [0, 1].map(|view| self.logistic.refit_partial(models[view].clone(), views[view].as_ref(), labels))
        };
        let mut models = refit(views.each_ref().map(|view| Affine::zero(view.ncols(), problem.classes)), &labels);
        let (mut rounds, unlabeled) = (vec![None; labels.len()], labels.len() - problem.labels.len());
        for round in 1..=self.rounds {
            // The first rounds, whose models are the worst, adopt the least.
            let share = ADOPTED * round as f64 / (self.rounds * (self.rounds + 1)) as f64;
            for (model, view) in models.iter().zip(&views) {
                let (guesses, mut quotas) = (guesses(model, view.as_ref(), &labels), vec![0.0; problem.classes]);
                // By the classes' shares among the guesses, so that a skewed pool stays skewed.
                guesses.iter().for_each(|guess| quotas[guess.class] += share * unlabeled as f64 / guesses.len() as f64);
                for guess in guesses {
                    if quotas[guess.class] > 0.0 {
                        quotas[guess.class] -= 1.0;
                        (labels[guess.point], rounds[guess.point]) = (Some(guess.class), Some(round));
                    }
                }
            }
            models = refit(models, &labels);
        }
        let mut linear = Matrix::zeros(points.ncols(), problem.classes);
        for (model, features) in models.iter().zip(&features) {
            features
                .iter()
                .enumerate()
                .for_each(|(own, &feature)| linear.row_mut(feature).copy_from(model.weights().row(own)));
        }
        let mut counts = vec![0.0_f64; problem.classes];
        labels.iter().flatten().for_each(|&class| counts[class] += 1.0);
        let biases = models[0].bias().zip(models[1].bias()).zip(counts);
        let bias = biases.map(|((first, second), count)| first + second - count.max(1.0).ln());
        (Head::linear(linear.as_ref(), bias, &means), rounds.split_off(problem.labels.len()))
    }
}
