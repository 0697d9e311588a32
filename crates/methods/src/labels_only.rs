//! Supervised training on the labels alone: what every other method has to beat.

use crate::parts::smoothed_cross_entropy;
use crate::range::BelowOne;
use crate::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, keys};

keys! {
    /// The network, on the labels alone.
    Keys {
        /// Label smoothing. It also lowers the model's confidences.
        smoothing: BelowOne = BelowOne(0.0),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([])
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
        let logits = step.student(batch.labeled.clone(), Statistics::Update).logits;
        Loss::labeled(smoothed_cross_entropy(logits, &batch.classes, self.smoothing.0))
    }
}
