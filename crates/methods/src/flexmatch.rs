//! FlexMatch (Zhang et al., 2021, <https://arxiv.org/abs/2110.08263>): FixMatch with a lower threshold for the classes
//! that it has learnt less.
//!
//! Each pool item remembers its last guess that reached τ. With n_c items remembering c, and n_∅ nothing,
//! β_c = n_c / max(n_∅, max n), and the threshold of c is τ · β_c / (2 − β_c).

use burn::tensor::Tensor;

use crate::parts::{Passes, PseudoLabels, Slots, cross_entropy, one_hot};
use crate::range::{NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// FixMatch with a threshold for each class.
    Keys {
        /// τ, the threshold of the class that is learnt best.
        threshold: Share = Share(0.95),
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, View::Strong])
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let (classes, device) = (task.classes(), task.device());
        Box::new(FlexMatch {
            keys: self.clone(),
            memory: Tensor::full([task.pool, 1], classes as f64, &device),
            counts: Tensor::cat(
                vec![task.label_shares.zeros_like(), Tensor::full([1, 1], task.pool as f64, &device)],
                1,
            ),
        })
    }
}

/// One more class, the last, stands for ∅.
struct FlexMatch {
    keys: Keys,
    /// What each pool item remembers.
    memory: Tensor<2>,
    /// n.
    counts: Tensor<2>,
}

impl FlexMatch {
    fn remember(&mut self, sure: PseudoLabels, slots: Slots) {
        let [class, is_sure] = [sure.classes.float(), sure.accepted].map(|column| slots.of_batch(column));
        let changed = slots.update(&mut self.memory, |old| (class - old.clone()) * is_sure + old);
        let [before, after] = changed.map(|classes| one_hot(classes.int(), self.counts.dims()[1]).sum_dim(0));
        self.counts = self.counts.clone() + (after - before);
    }
}

impl Method for FlexMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let (seen, tau) = (self.keys.passes.run(step, &batch.labeled, &batch.views), self.keys.threshold.0);
        let beta = self.counts.clone().narrow(1, 0, seen.q.dims()[1]) / self.counts.clone().max_dim(1);
        let guesses = PseudoLabels::above_each(seen.q.clone(), beta.clone() * tau / (-beta + 2.0));
        self.remember(PseudoLabels::above(seen.q.clone(), tau), Slots::new(&batch.pool_places, &seen.q.device()));
        let taught = seen.teach(step, &guesses);
        Loss::labeled(cross_entropy(seen.labeled.logits, &batch.classes))
            .with("pseudo_label", taught.loss(self.keys.weight.0, 0.0))
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![("memory", &mut self.memory), ("counts", &mut self.counts)]
    }
}
