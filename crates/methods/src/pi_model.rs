//! The Π-model (Laine and Aila, 2017, <https://arxiv.org/abs/1610.02242>), with the one-sided gradient of later benchmarks.
//!
//! L = H(y, p(weak x)) + λ · ramp · MSE(q, p(another view of u)), where q = p(weak u).

use crate::parts::{consistency, targets};
use crate::range::{NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, View, keys};

keys! {
    /// Agrees with itself on two views.
    Keys {
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(10.0),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(0.4),
        /// The view that learns.
        student_view: View = View::Weak,
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, self.student_view])
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let q = targets(&step.guess(batch.views[0].clone(), Statistics::Keep).logits);
        consistency(step, batch, q, 0.0, self.weight.0 * step.ramp(self.ramp.0))
    }
}
