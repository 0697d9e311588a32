//! Mean Teacher (Tarvainen and Valpola, 2017, <https://arxiv.org/abs/1703.01780>).
//!
//! L = H(y, p(weak x)) + λ · ramp · MSE(p_teacher(weak u), p(another view of u)). The teacher is the
//! moving average of the student, and normalises by its own batch.

use crate::parts::{consistency, targets};
use crate::range::{NonNegative, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Step, Task, View, keys};

keys! {
    /// Agrees with its own moving average.
    Keys {
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(50.0),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(0.4),
        /// Rows count only where the teacher is this confident.
        threshold: Share = Share(0.0),
        /// The view that learns.
        student_view: View = View::Weak,
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Weak, self.student_view])
    }

    fn supports_replay(&self) -> bool {
        true
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let q = targets(&step.teacher(batch.views[0].clone()).logits);
        let mut loss = consistency(step, batch, q, self.threshold.0, self.weight.0);
        loss.terms.iter_mut().for_each(|(_, term)| *term = step.apply_ramp(term.clone(), self.ramp.0));
        loss
    }
}
