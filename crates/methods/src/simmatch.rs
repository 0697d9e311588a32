//! SimMatch (Zheng et al., 2022, <https://arxiv.org/abs/2203.06915>): the weak and the strong view agree on the class,
//! and on which labeled items they resemble.
//!
//! With a the softmax of the weak embedding's similarity to a bank of the labeled items', the soft target q̃ blends
//! the aligned guess q with a summed by class. L = H(y, p(weak x)) + λ · 1[max q̃ ≥ τ] · H(q̃, p(strong u)) +
//! λᵢ · H(a weighted by q, the strong view's a).

use burn::tensor::activation::softmax;
use burn::tensor::{Int, Tensor};

use crate::parts::{
    Alignment, Passes, PseudoLabels, Slots, cross_entropy, indices, normalised, one_hot, similarities,
    soft_cross_entropy, unit,
};
use crate::range::{BelowOne, Count, NonNegative, Positive, Share};
use crate::{Batch, Head, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// FixMatch that also matches similarities to the labeled items.
    Keys {
        /// τ, the confidence that a pool row needs.
        threshold: Share = Share(0.95),
        /// λ, the weight of the pseudo-labels.
        weight: NonNegative = NonNegative(1.0),
        /// The weight of the similarities' term.
        instance: NonNegative = NonNegative(1.0),
        /// The share of a target that comes from the bank.
        neighbours_share: Share = Share(0.1),
        /// The share of training for which the bank is only filled.
        warmup: Share = Share(0.001),
        /// The share of its embedding that a labeled item keeps each time it is seen.
        bank_decay: BelowOne = BelowOne(0.7),
        /// T, of the embeddings' similarities.
        temperature: Positive = Positive(0.1),
        /// The numbers in an embedding.
        projection: Count<1, 2048> = Count(128),
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
        /// Whether guesses are aligned to even class shares.
        align: bool = true,
        /// The decay of alignment's running mean.
        decay: BelowOne = BelowOne(0.97),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs {
            heads: vec![Head { hidden: 1, outputs: self.projection.0 }],
            ..Needs::views([View::Weak, View::Strong])
        }
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let labels = indices(task.labels.iter().copied(), &task.device());
        Box::new(SimMatch {
            keys: self.clone(),
            alignment: Alignment::new(task.even_shares(), self.align, self.decay.0),
            bank: Tensor::zeros([task.labels.len(), self.projection.0], &task.device()),
            members: one_hot(labels.clone().unsqueeze_dim(1), task.classes()),
            labels,
        })
    }
}

/// The tensors have a row for each labeled item.
struct SimMatch {
    keys: Keys,
    alignment: Alignment,
    bank: Tensor<2>,
    labels: Tensor<1, Int>,
    /// The same, one-hot.
    members: Tensor<2>,
}

impl Method for SimMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let (keys, mut seen) = (&self.keys, self.keys.passes.run(step, &batch.labeled, &batch.views));
        let (mut q, mut instance) = (self.alignment.apply(seen.q.clone()), None);
        if step.ramp(keys.warmup.0) == 1.0 {
            let [weak, strong] = [seen.weak.detached(), seen.strong(step).remove(0)]
                .map(|output| similarities(unit(step.head(0, &output)), self.bank.clone(), keys.temperature.0));
            let a = softmax(weak, 1);
            let target = normalised(a.clone() * q.clone().select(1, self.labels.clone()) + 1e-30);
            instance = Some(soft_cross_entropy(strong, target).mean() * keys.instance.0);
            q = (a.matmul(self.members.clone()) - q.clone()) * keys.neighbours_share.0 + q;
        }
        let (slots, kept) = (Slots::new(&batch.labeled_places, &q.device()), keys.bank_decay.0);
        let labeled = slots.of_batch(unit(step.head(0, &seen.labeled.detached())));
        slots.update(&mut self.bank, |old| unit(old * kept + labeled * (1.0 - kept)));

        let guesses = PseudoLabels::above(q.clone(), keys.threshold.0).softly(q);
        let taught = seen.teach(step, &guesses);
        Loss::labeled(cross_entropy(seen.labeled.logits, &batch.classes))
            .with("pseudo_label", taught.loss(keys.weight.0, 0.0))
            .with("instance", instance)
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![("alignment", &mut self.alignment.mean), ("bank", &mut self.bank)]
    }
}
