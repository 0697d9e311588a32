//! Pseudo-Label (Lee, 2013), with the confidence threshold of later benchmarks.
//!
//! L = H(y, p(weak x)) + λ · ramp · 1[max q ≥ τ] · H(argmax q, q), where q = p(weak u).

use crate::parts::{PseudoLabels, cross_entropy, targets};
use crate::range::{NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, View, keys};

keys! {
    /// Learns its own confident guesses.
    Keys {
        /// τ, the confidence that a pool row needs.
        threshold: Share = Share(0.95),
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(0.4),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak])
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let labeled = step.student(batch.labeled.clone(), Statistics::Update).logits;
        let unlabeled = step.student(batch.views[0].clone(), Statistics::Keep).logits;
        let guesses = PseudoLabels::above(targets(&unlabeled), self.threshold.0);
        let self_training = guesses.masked_mean(cross_entropy(unlabeled, &guesses.classes));
        Loss::labeled(cross_entropy(labeled, &batch.classes))
            .with("pseudo_label", self_training * (self.weight.0 * step.ramp(self.ramp.0)))
            .guessing(guesses)
    }
}
