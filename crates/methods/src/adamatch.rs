//! AdaMatch (Berthelot et al., 2022, <https://arxiv.org/abs/2106.04732>): FixMatch whose guesses are aligned to its
//! predictions on the labeled items, and whose threshold is a share of its confidence in those.
//!
//! Labeled items come in both views. Their logits are a random blend of those from the joint pass and from one alone.

use std::f64::consts::PI;

use burn::tensor::Tensor;

use crate::parts::{Alignment, Passes, PseudoLabels, cross_entropy, moving_average, targets, whole_batch};
use crate::range::{BelowOne, NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, State, Statistics, Step, Task, View, keys};

keys! {
    /// FixMatch with a threshold relative to the labeled items.
    Keys {
        /// τ, the share of the labeled rows' mean confidence that a pool row needs.
        threshold: Share = Share(0.9),
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// The share of training over which λ rises from 0, along a cosine.
        ramp: Share = Share(0.5),
        /// How the views go through the network. Lean passes have no logits to blend.
        passes: Passes = Passes::Joint,
        /// Whether guesses are aligned to the mean prediction on the labeled items.
        align: bool = true,
        /// The decay of the running means.
        decay: BelowOne = BelowOne(0.99),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs { labeled_views: vec![View::Strong], ..Needs::views([View::Weak, View::Strong]) }
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        Box::new(AdaMatch {
            keys: self.clone(),
            alignment: Alignment::new(task.even_shares(), self.align, self.decay.0),
        })
    }
}

struct AdaMatch {
    keys: Keys,
    alignment: Alignment,
}

impl Method for AdaMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let (keys, both) = (&self.keys, Tensor::cat(vec![batch.labeled.clone(), batch.labeled_views[0].clone()], 0));
        let seen = keys.passes.run(step, &both, &batch.views);
        let (mut logits, [rows, classes]) = (seen.labeled.logits.clone(), seen.labeled.logits.dims());
        if keys.passes == Passes::Joint {
            let (alone, shares) = (step.student(both, Statistics::Keep).logits, step.draws.beta(1.0, rows * classes));
            logits = (logits - alone.clone()) * step.tensor(shares, [rows, classes]) + alone;
        }
        let on_labeled = whole_batch(targets(&logits).narrow(0, 0, rows / 2));
        moving_average(&mut self.alignment.target, on_labeled.clone().mean_dim(0), keys.decay.0);
        let threshold = on_labeled.max_dim(1).mean_dim(0) * keys.threshold.0;
        let guesses = PseudoLabels::above_each(self.alignment.apply(seen.q.clone()), threshold.expand([1, classes]));

        let weight = keys.weight.0 * (1.0 - (PI * step.ramp(keys.ramp.0)).cos()) / 2.0;
        Loss::labeled(cross_entropy(logits, &batch.classes.clone().repeat_dim(0, 2)))
            .with("pseudo_label", seen.teach(step, &guesses).loss(weight, 0.0))
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![("alignment", &mut self.alignment.mean), ("on_labeled", &mut self.alignment.target)]
    }
}
