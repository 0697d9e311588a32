//! Entropy minimisation (Grandvalet and Bengio, 2004): L = H(y, p(weak x)) + λ · ramp · H(p(strong u)).

use halflit::extend::keys;
use halflit::extend::methods::parts::{cross_entropy, entropy};
use halflit::extend::methods::range::{NonNegative, Share};
use halflit::extend::methods::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, View};

keys! {
    /// Moves the boundary away from the pool.
    Keys {
        /// λ, the weight of the pool's term.
        weight: NonNegative = NonNegative(0.5),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(0.5),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs::views([View::Strong])
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let labeled = step.student(batch.labeled.clone(), Statistics::Update).logits;
        let pool = step.student(batch.views[0].clone(), Statistics::Keep).logits;
        Loss::labeled(cross_entropy(labeled, &batch.classes))
            .with("entropy", entropy(pool).mean() * (self.weight.0 * step.ramp(self.ramp.0)))
    }
}
