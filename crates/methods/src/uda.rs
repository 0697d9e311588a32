//! Unsupervised data augmentation (Xie et al., 2020, <https://arxiv.org/abs/1904.12848>).
//!
//! L = H(y, p(weak x)) + λ · 1[max q ≥ τ] · H(sharpened q, p(strong u)), where q = p(weak u).

use burn::tensor::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::parts::{Passes, PseudoLabels, cross_entropy, sharpened};
use crate::range::{NonNegative, Positive, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Step, Task, View, keys};

keys! {
    /// Learns sharpened guesses on a strong view.
    Keys {
        /// τ, the confidence that a pool row needs before sharpening.
        threshold: Share = Share(0.8),
        /// T, which sharpens the guesses.
        temperature: Positive = Positive(0.4),
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// Leave out the labeled rows that are already predicted better than a ceiling, which rises so.
        annealing: Option<Annealing> = None,
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
    }
}

/// How the ceiling rises from chance to 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Annealing {
    /// Mostly early.
    Log,
    /// Evenly.
    Linear,
    /// Mostly late.
    Exp,
}

impl Annealing {
    /// Weighs the losses so that their mean is that of the rows kept.
    fn apply(self, losses: Tensor<2>, classes: usize, progress: f64) -> Tensor<2> {
        let risen = match self {
            Self::Log => 1.0 - (-5.0 * progress).exp(),
            Self::Linear => progress,
            Self::Exp => (5.0 * (progress - 1.0)).exp(),
        };
        let (ceiling, [rows, _]) = (risen + (1.0 - risen) / classes as f64, losses.dims());
        let kept = losses.clone().without_autodiff().greater_equal_elem(-ceiling.ln()).float();
        losses * (kept.clone() * rows as f64 / kept.sum_dim(0).clamp_min(1.0))
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, View::Strong])
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let seen = self.passes.run(step, &batch.labeled, &batch.views);
        let (q, [_, classes]) = (seen.q.clone(), seen.q.dims());
        let guesses = PseudoLabels::above(q.clone(), self.threshold.0).softly(sharpened(q, self.temperature.0));
        let labeled = cross_entropy(seen.labeled.logits.clone(), &batch.classes);
        Loss::labeled(self.annealing.iter().fold(labeled, |losses, how| how.apply(losses, classes, step.ramp(1.0))))
            .with("pseudo_label", seen.teach(step, &guesses).loss(self.weight.0, 0.0))
            .guessing(guesses)
    }
}
