//! SoftMatch (Chen et al., 2023, <https://arxiv.org/abs/2301.10921>): FixMatch with a weight for each guess in place
//! of a threshold.
//!
//! With c the top aligned probability, and m and v its running mean and variance, the weight is
//! exp(−min(0, c − m)² / (2v / n²)). The guess itself is not aligned.

use burn::tensor::Tensor;

use crate::parts::{Alignment, Passes, PseudoLabels, cross_entropy, moving_average, whole_batch};
use crate::range::{BelowOne, NonNegative, Positive};
use crate::{Batch, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// FixMatch with a Gaussian weight for each guess.
    Keys {
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// n: the Gaussian is so many times narrower than the confidences' spread.
        narrowing: Positive = Positive(2.0),
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
        /// Whether confidences are first aligned to even class shares.
        align: bool = true,
        /// The decay of the running means.
        decay: BelowOne = BelowOne(0.99),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, View::Strong])
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let (alignment, mean) =
            (Alignment::new(task.even_shares(), self.align, self.decay.0), task.even_shares().mean_dim(1));
        Box::new(SoftMatch { keys: self.clone(), alignment, variance: mean.ones_like(), mean })
    }
}

struct SoftMatch {
    keys: Keys,
    alignment: Alignment,
    mean: Tensor<2>,
    variance: Tensor<2>,
}

impl SoftMatch {
    fn weights(&mut self, q: Tensor<2>) -> Tensor<2> {
        let confidence = self.alignment.apply(q).max_dim(1);
        let all = whole_batch(confidence.clone());
        let ([rows, _], mean) = (all.dims(), all.clone().mean_dim(0));
        let variance = (all - mean.clone()).square().sum_dim(0) / (rows - 1).max(1) as f64;
        moving_average(&mut self.mean, mean, self.keys.decay.0);
        moving_average(&mut self.variance, variance, self.keys.decay.0);
        let shortfall = (confidence - self.mean.clone()).clamp_max(0.0);
        (shortfall.square() * (-self.keys.narrowing.0.powi(2) / 2.0) / (self.variance.clone() + 1e-12)).exp()
    }
}

impl Method for SoftMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let seen = self.keys.passes.run(step, &batch.labeled, &batch.views);
        let guesses =
            PseudoLabels { classes: seen.q.clone().argmax(1), accepted: self.weights(seen.q.clone()), soft: None };
        let taught = seen.teach(step, &guesses);
        Loss::labeled(cross_entropy(seen.labeled.logits, &batch.classes))
            .with("pseudo_label", taught.loss(self.keys.weight.0, 0.0))
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![("alignment", &mut self.alignment.mean), ("mean", &mut self.mean), ("variance", &mut self.variance)]
    }
}
