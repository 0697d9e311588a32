//! ReMixMatch (Berthelot et al., 2020, <https://arxiv.org/abs/1911.09785>).
//!
//! The target q̃ of every view of u is p(weak u), aligned and sharpened. After MixUp, L = H on the labeled rows +
//! ramp · (λ · H on the others + λᵤ · H(q̃, p(strong u))) + λᵣ · the cross-entropy of naming a picture's quarter-turns.

use burn::tensor::Tensor;

use crate::parts::{Alignment, PseudoLabels, cross_entropy, indices, mix_up, sharpened, soft_cross_entropy, targets};
use crate::range::{BelowOne, Count, NonNegative, Positive, Share};
use crate::{Batch, Head, Loss, Method, MethodKeys, Needs, State, Statistics, Step, Task, View, keys};

keys! {
    /// MixMatch with alignment, strong views and a rotation loss.
    Keys {
        /// λ, the weight of the pool's blended rows.
        weight: NonNegative = NonNegative(1.5),
        /// The weight of one strong view that is not blended.
        unmixed: NonNegative = NonNegative(0.5),
        /// The weight of the rotation loss, which only pictures have.
        rotation: NonNegative = NonNegative(0.5),
        /// The share of training over which the first two weights rise from 0.
        ramp: Share = Share(1.0 / 64.0),
        /// T, which sharpens the guesses.
        temperature: Positive = Positive(0.5),
        /// Blends are drawn from Beta(α, α).
        alpha: Positive = Positive(0.75),
        /// K, the strong views of each pool item.
        views: Count<1, 16> = Count(8),
        /// Whether guesses are aligned to the class shares of the labels.
        align: bool = true,
        /// The decay of alignment's running mean.
        decay: BelowOne = BelowOne(0.99),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        let views = [vec![View::Weak], vec![View::Strong; self.views.0]].concat();
        Needs { blends: true, heads: vec![Head { hidden: 0, outputs: 4 }], ..Needs::views(views) }
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let alignment = Alignment::new(task.label_shares.clone(), self.align, self.decay.0);
        Box::new(ReMixMatch { keys: self.clone(), alignment, picture: task.picture.filter(|_| self.rotation.0 > 0.0) })
    }
}

struct ReMixMatch {
    keys: Keys,
    alignment: Alignment,
    picture: Option<[usize; 2]>,
}

impl Method for ReMixMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let (keys, strong, ramp) = (&self.keys, &batch.views[1], step.ramp(self.keys.ramp.0));
        let q = targets(&step.guess(batch.views[0].clone(), Statistics::Keep).logits);
        let q = sharpened(self.alignment.apply(q), keys.temperature.0);
        let [labeled, pool] = mix_up(step, batch, q.clone(), keys.alpha.0);
        let unmixed = step.student(strong.clone(), Statistics::Keep).logits;
        let rotation = self.picture.map(|picture| rotation_loss(step, strong.clone(), picture) * keys.rotation.0);
        Loss::labeled(soft_cross_entropy(labeled.logits, labeled.targets))
            .with("mixed", soft_cross_entropy(pool.logits, pool.targets).mean() * (keys.weight.0 * ramp))
            .with("unmixed", soft_cross_entropy(unmixed, q.clone()).mean() * (keys.unmixed.0 * ramp))
            .with("rotation", rotation)
            .guessing(PseudoLabels::above(q, 0.0))
    }

    fn state(&mut self) -> State<'_> {
        vec![("alignment", &mut self.alignment.mean)]
    }
}

/// The rows come in random order, so row i is turned i times, anticlockwise.
fn rotation_loss(step: &mut Step, rows: Tensor<2>, [side, channels]: [usize; 2]) -> Tensor<1> {
    let ([count, width], device) = (rows.dims(), rows.device());
    let source = |turns: usize, at: usize| {
        let (y, x) = (0..turns).fold((at / channels / side, at / channels % side), |(y, x), _| (x, side - 1 - y));
        (y * side + x) * channels + at % channels
    };
    let sources = indices((0..4).flat_map(|turns| (0..width).map(move |at| source(turns, at))), &device);
    let turns = indices((0..count).map(|row| row % 4), &device);
    let turned = step.student(rows.gather(1, sources.reshape([4, width]).select(0, turns.clone())), Statistics::Keep);
    cross_entropy(step.head(0, &turned), &turns.unsqueeze_dim(1)).mean()
}
