//! The step of the FixMatch family: label the weak view, and learn that label on the strong view.

use burn::tensor::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PseudoLabels, moving_average, targets, whole_batch};
use crate::{Output, Statistics, Step};

/// The decay of the running mean of the guesses.
const DECAY: f64 = 0.99;
/// The most that a rare class's guess weighs.
const HEAVIEST: f64 = 10.0;

/// How the views go through the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Passes {
    /// As in the papers: labeled, weak and strong rows form one batch.
    Joint,
    /// The weak view goes forward only, and the strong view only where it carries a loss. This is
    /// less work, and each view has batch statistics of its own.
    Lean,
}

/// The student's outputs before the pool is labeled.
pub struct Seen<'a> {
    /// For the labeled rows.
    pub labeled: Output,
    /// For the weak view.
    pub weak: Output,
    /// Its probabilities, without gradients.
    pub q: Tensor<2>,
    strong_views: &'a [Tensor<2>],
    /// Empty until they have been run.
    strong: Vec<Output>,
}

/// The student's outputs for the first strong view.
pub struct Taught {
    /// The logits of the rows that were run, with their guesses.
    pub strong: Option<(Tensor<2>, PseudoLabels)>,
    /// The pool rows in the batch.
    rows: usize,
    /// The weight of each class's guesses, `[classes, 1]`, where classes are evened out.
    class_weights: Option<Tensor<2>>,
}

impl Passes {
    /// The first view is the weak one, and the rest are strong.
    pub fn run<'a>(self, step: &mut Step, labeled: &Tensor<2>, views: &'a [Tensor<2>]) -> Seen<'a> {
        let (labeled, weak, strong) = match self {
            Self::Joint => {
                let mut outputs = step.student_jointly([labeled].into_iter().chain(views));
                (outputs.remove(0), outputs.remove(0), outputs)
            }
            // Each view is normalised by its own statistics, and the weak one, which looks like test
            // data, sets the running ones. Were the labeled rows to share a batch with strong ones, nothing
            // would be learnt under statistics like the test's: fatal for images of low contrast.
            Self::Lean => (
                step.student(labeled.clone(), Statistics::Keep),
                step.guess(views[0].clone(), Statistics::Update),
                Vec::new(),
            ),
        };
        let q = targets(&weak.logits);
        step.net
            .guessed_shares
            .iter_mut()
            .for_each(|shares| moving_average(shares, whole_batch(q.clone()).mean_dim(0), DECAY));
        Seen { labeled, weak, q, strong_views: &views[1..], strong }
    }
}

impl Seen<'_> {
    /// The outputs for all rows of each strong view.
    pub fn strong(&mut self, step: &mut Step) -> Vec<Output> {
        if self.strong.is_empty() {
            self.strong = self.strong_views.iter().map(|view| step.student(view.clone(), Statistics::Keep)).collect();
        }
        self.strong.clone()
    }

    /// Runs the first strong view's accepted rows, unless all of it has been run.
    pub fn teach(&self, step: &mut Step, guesses: &PseudoLabels) -> Taught {
        let strong = match self.strong.first() {
            Some(all) => Some((all.logits.clone(), guesses.clone())),
            None => step.run_accepted_rows(&self.strong_views[0], guesses),
        };
        // Each class then pulls as hard as any other, and no guess is changed to make the pool look even.
        let class_weights = (step.net.guessed_shares.clone())
            .map(|shares| (shares.clone() * shares.dims()[1] as f64).recip().clamp_max(HEAVIEST).transpose());
        Taught { strong, rows: self.q.dims()[0], class_weights }
    }
}

impl Taught {
    /// `weight` times the cross-entropy of the accepted rows, averaged over all pool rows.
    pub fn loss(self, weight: f64, smoothing: f64) -> Option<Tensor<1>> {
        let (logits, guesses) = self.strong?;
        let by_class = self.class_weights.map(|weights| weights.select(0, guesses.classes.clone().flatten(0, 1)));
        let weights = by_class.into_iter().fold(guesses.accepted.clone(), Tensor::mul);
        Some((guesses.cross_entropy(logits, smoothing) * weights).sum() * (weight / self.rows as f64))
    }
}
