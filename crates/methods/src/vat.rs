//! Virtual adversarial training (Miyato et al., 2018, <https://arxiv.org/abs/1704.03976>).
//!
//! L = H(y, p(weak x)) + λ · ramp · KL(q ‖ p(v + r)) + λₑ · H(p(v)), where v = weak u, q = p(v), and r is the step
//! of length ε that raises that divergence most, as one power iteration finds it.

use crate::parts::{PseudoLabels, cross_entropy, entropy, soft_cross_entropy, targets, unit};
use crate::range::{NonNegative, Positive, Share};
use crate::{Batch, Loss, Method, MethodKeys, Needs, Statistics, Step, Task, View, keys};

keys! {
    /// Agrees with itself in the direction where it is least stable.
    Keys {
        /// λ, the weight of the divergence.
        weight: NonNegative = NonNegative(0.3),
        /// The share of training over which λ rises from 0.
        ramp: Share = Share(0.4),
        /// ε over the root of the input's width: how far each value moves. On CIFAR, 0.108 is ε = 6.
        radius: Positive = Positive(0.108),
        /// ξ over ε. The paper's ξ = 0.000001 would be lost in rounding.
        probe: Positive = Positive(0.1),
        /// The weight of the entropy on the pool.
        entropy: NonNegative = NonNegative(0.06),
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        Needs { blends: true, ..Needs::views([View::Weak]) }
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let (v, [rows, width]) = (batch.views[0].clone(), batch.views[0].dims());
        let labeled = step.student(batch.labeled.clone(), Statistics::Update).logits;
        let clean = step.student(v.clone(), Statistics::Keep).logits;
        let (q, epsilon) = (targets(&clean), self.radius.0 * (width as f64).sqrt());

        let direction = step.draws.normal(rows * width);
        let probed = v.clone() + unit(step.tensor(direction, [rows, width])) * (self.probe.0 * epsilon);
        let gradient = step.input_gradient(probed, |logits| soft_cross_entropy(logits, q.clone()).sum());
        // A confident row's gradient is so small that its square would vanish.
        let r = unit(gradient.clone() / (gradient.abs().max_dim(1) + 1e-30)) * epsilon;

        let perturbed = step.student(v + r, Statistics::Keep).logits;
        let divergence = soft_cross_entropy(perturbed, q.clone()) - entropy(clean.clone().without_autodiff());
        Loss::labeled(cross_entropy(labeled, &batch.classes))
            .with("consistency", divergence.mean() * (self.weight.0 * step.ramp(self.ramp.0)))
            .with("entropy", entropy(clean).mean() * self.entropy.0)
            .guessing(PseudoLabels::above(q, 0.0))
    }
}
