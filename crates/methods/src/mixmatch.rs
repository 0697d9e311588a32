//! MixMatch (Berthelot et al., 2019, <https://arxiv.org/abs/1905.02249>).
//!
//! The target of u is the sharpened mean of p over its weak views. After MixUp, L = H on the labeled rows +
//! λ · ramp · MSE on the others. All go through as one batch, which is what the paper's interleaving stands in for.

use crate::parts::{PseudoLabels, mix_up, sharpened, soft_cross_entropy, squared_error, targets};
use crate::range::{Count, NonNegative, Positive, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, View, keys};

keys! {
    /// Learns blends of labels and sharpened guesses.
    Keys {
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(100.0),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(1.0 / 64.0),
        /// T, which sharpens the guesses.
        temperature: Positive = Positive(0.5),
        /// Blends are drawn from Beta(α, α).
        alpha: Positive = Positive(0.5),
        /// K, the weak views of each pool item.
        views: Count<1, 16> = Count(2),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs { blends: true, ..Needs::views(vec![View::Weak; self.views.0]) }
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let each = batch.views.iter().map(|view| targets(&step.guess(view.clone(), Statistics::Keep).logits));
        let mean = each.reduce(|sum, q| sum + q).expect("there is a view") / self.views.0 as f64;
        let q = sharpened(mean, self.temperature.0);
        let [labeled, pool] = mix_up(step, batch, q.clone(), self.alpha.0);
        Loss::labeled(soft_cross_entropy(labeled.logits, labeled.targets))
            .with("mixed", squared_error(pool.logits, pool.targets).mean() * (self.weight.0 * step.ramp(self.ramp.0)))
            .guessing(PseudoLabels::above(q, 0.0))
    }
}
