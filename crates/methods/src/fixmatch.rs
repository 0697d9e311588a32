//! FixMatch (Sohn et al., 2020, <https://arxiv.org/abs/2001.07685>).
//!
//! L = H(y, p(weak x)) + λ · 1[max q ≥ τ] · H(argmax q, p(strong u)), where q = p(weak u).

use crate::parts::{Alignment, Passes, PseudoLabels, cross_entropy};
use crate::range::{BelowOne, NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// Learns confident guesses on a strong view.
    Keys {
        /// τ, the confidence that a pool row needs.
        threshold: Share = Share(0.95),
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(1.0),
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
        /// Whether guesses are aligned to the class shares of the labels.
        align: bool = false,
        /// The decay of alignment's running mean.
        decay: BelowOne = BelowOne(0.99),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, View::Strong])
    }

    fn supports_replay(&self) -> bool {
        true
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let alignment = Alignment::new(task.label_shares.clone(), self.align, self.decay.0);
        Box::new(FixMatch { keys: self.clone(), alignment })
    }
}

struct FixMatch {
    keys: Keys,
    alignment: Alignment,
}

impl Method for FixMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let seen = self.keys.passes.run(step, &batch.labeled, &batch.views);
        let guesses = PseudoLabels::above(self.alignment.apply(seen.q.clone()), self.keys.threshold.0);
        let taught = seen.teach(step, &guesses);
        Loss::labeled(cross_entropy(seen.labeled.logits, &batch.classes))
            .with("pseudo_label", taught.loss(self.keys.weight.0, 0.0))
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![("alignment", &mut self.alignment.mean)]
    }
}
