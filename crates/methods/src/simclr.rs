//! SimCLR v2 (Chen et al., 2020, <https://arxiv.org/abs/2006.10029>), in three stages.
//!
//! 1. Pretraining: each strong view of u has to pick its other view out of the batch, by a three-layer head.
//! 2. Fine-tuning on the labels, from that head's first layer, which is the network's neck.
//! 3. Distillation: the network as stage 2 left it labels the pool, softly, and training goes on with both. The paper
//!    does that once.

use burn::tensor::Tensor;

use crate::parts::{PseudoLabels, cross_entropy, indices, sharpened, similarities, soft_cross_entropy, targets, unit};
use crate::range::{Between, Count, NonNegative, Positive};
use crate::{Batch, Head, Loss, Method, MethodKeys, Needs, Stage, Statistics, Step, Task, View, keys};

keys! {
    /// Contrastive pretraining, fine-tuning and distillation.
    Keys {
        /// The share of training that is pretraining.
        pretrain: Between = Between(0.6),
        /// The share of the rest that is fine-tuning.
        finetune: Between = Between(0.1),
        /// Fine-tuning's learning rates, as a share of pretraining's.
        finetune_rate: Positive = Positive(0.1),
        /// Distillation's, likewise.
        distil_rate: Positive = Positive(1.0),
        /// How often it distils, each time from the last round's network.
        rounds: Count<1, 100> = Count(1),
        /// T, of the embeddings' similarities.
        temperature: Positive = Positive(0.2),
        /// The numbers in an embedding.
        projection: Count<1, 2048> = Count(128),
        /// The temperature that sharpens the teacher's probabilities.
        distil_temperature: Positive = Positive(1.0),
        /// The weight of the teacher's probabilities against the labels.
        weight: NonNegative = NonNegative(1.0),
        /// The view that learns them.
        student_view: View = View::Weak,
    }
}

impl MethodKeys for Keys {
    fn needs(&self) -> Needs {
        let tuned = self.pretrain.0 + (1.0 - self.pretrain.0) * self.finetune.0;
        let round = |left: usize| Stage {
            end: 1.0 - (1.0 - tuned) * left as f64 / self.rounds.0 as f64,
            rate: self.distil_rate.0,
            views: vec![View::Weak, self.student_view],
        };
        let mut stages = vec![
            Stage { end: self.pretrain.0, rate: 1.0, views: vec![View::Strong; 2] },
            Stage { end: tuned, rate: self.finetune_rate.0, views: Vec::new() },
        ];
        stages.extend((0..self.rounds.0).rev().map(round));
        let heads = vec![Head { hidden: 1, outputs: self.projection.0 }];
        Needs { stages, heads, neck: true, pretrains: true, ..Needs::views([]) }
    }

    fn build(&self, _: &Task) -> Box<dyn Method> {
        Box::new(self.clone())
    }
}

impl Keys {
    /// NT-Xent.
    fn contrast(&self, step: &mut Step, batch: &Batch) -> Tensor<1> {
        let both = step.student(Tensor::cat(batch.views.clone(), 0), Statistics::Update);
        let (z, [rows, _], device) = (unit(step.head(0, &both)), both.logits.dims(), batch.classes.device());
        let to_others = similarities(z.clone(), z, self.temperature.0) - Tensor::eye(rows, &device) * 1e9;
        let partners = indices((0..rows).map(|row| (row + rows / 2) % rows), &device);
        cross_entropy(to_others, &partners.unsqueeze_dim(1)).mean()
    }
}

impl Method for Keys {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        if step.stage() == 0 {
            return Loss::default().with("contrast", self.contrast(step, batch));
        }
        let labeled = step.student(batch.labeled.clone(), Statistics::Update).logits;
        let loss = Loss::labeled(cross_entropy(labeled, &batch.classes));
        let [weak, other] = &batch.views[..] else { return loss };
        let q = sharpened(targets(&step.earlier(weak.clone()).logits), self.distil_temperature.0);
        let student = step.student(other.clone(), Statistics::Keep).logits;
        loss.with("distillation", soft_cross_entropy(student, q.clone()).mean() * self.weight.0)
            .guessing(PseudoLabels::above(q, 0.0))
    }
}
