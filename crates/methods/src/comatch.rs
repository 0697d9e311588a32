//! CoMatch (Li et al., 2021, <https://arxiv.org/abs/2011.11183>): guesses and embeddings e teach each other.
//!
//! The soft target q̃ blends the aligned guess with those of similar items in a queue. L = H(y, p(weak x)) +
//! λ · 1[max q̃ ≥ τ] · H(q̃, p(strong u)) + λ_g · H(the graph of q̃ᵢ·q̃ⱼ, that of e over two strong views).

use burn::tensor::Tensor;
use burn::tensor::activation::softmax;

use crate::parts::{
    Alignment, Passes, PseudoLabels, cross_entropy, normalised, one_hot, similarities, soft_cross_entropy, unit,
    whole_batch,
};
use crate::range::{BelowOne, Count, NonNegative, Positive, Share};
use crate::{Batch, Head, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// FixMatch with a contrastive graph of its guesses.
    Keys {
        /// τ, the confidence that a pool row needs.
        threshold: Share = Share(0.95),
        /// λ, the weight of the pseudo-labels.
        weight: NonNegative = NonNegative(1.0),
        /// The weight of the graph's term.
        graph: NonNegative = NonNegative(1.0),
        /// The agreement of two guesses that makes an edge.
        edge: Share = Share(0.8),
        /// The share of a target that comes from the queue, once that is full.
        neighbours_share: Share = Share(0.1),
        /// The batches that the queue holds.
        queue: Count<1, 64> = Count(5),
        /// T, of the embeddings' similarities.
        temperature: Positive = Positive(0.2),
        /// The numbers in an embedding.
        projection: Count<1, 2048> = Count(64),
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
        let heads = vec![Head { hidden: 1, outputs: self.projection.0 }];
        Needs { heads, ..Needs::views([View::Weak, View::Strong, View::Strong]) }
    }

    fn build(&self, task: &Task) -> Box<dyn Method> {
        let empty = |width| Tensor::zeros([self.queue.0 * task.batch, width], &task.device());
        Box::new(CoMatch {
            keys: self.clone(),
            alignment: Alignment::new(task.even_shares(), self.align, self.decay.0),
            embeddings: empty(self.projection.0),
            guesses: empty(task.classes()),
        })
    }
}

/// The tensors are the queue, newest first.
struct CoMatch {
    keys: Keys,
    alignment: Alignment,
    embeddings: Tensor<2>,
    guesses: Tensor<2>,
}

impl CoMatch {
    fn smoothed(&self, q: Tensor<2>, embeddings: Tensor<2>) -> Tensor<2> {
        let nearness = softmax(similarities(embeddings, self.embeddings.clone(), self.keys.temperature.0), 1);
        // The oldest guess sums to 1 once the queue is full, and until then to 0.
        let is_full = self.guesses.clone().narrow(0, self.guesses.dims()[0] - 1, 1).sum_dim(1);
        (nearness.matmul(self.guesses.clone()) - q.clone()) * (is_full * self.keys.neighbours_share.0) + q
    }

    fn graph(&self, q: Tensor<2>) -> Tensor<2> {
        let agreement = similarities(q.clone(), q.clone(), 1.0).max_pair(Tensor::eye(q.dims()[0], &q.device()));
        normalised(agreement.clone().mask_fill(agreement.lower_elem(self.keys.edge.0), 0.0))
    }
}

fn enqueue(queue: &mut Tensor<2>, [pool, labeled]: [Tensor<2>; 2]) {
    *queue = Tensor::cat(vec![whole_batch(pool), whole_batch(labeled), queue.clone()], 0).narrow(0, 0, queue.dims()[0]);
}

impl Method for CoMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let mut seen = self.keys.passes.run(step, &batch.labeled, &batch.views);
        let [weak, labeled] = [&seen.weak, &seen.labeled].map(|output| unit(step.head(0, &output.detached())));
        let aligned = self.alignment.apply(seen.q.clone());
        let q = self.smoothed(aligned.clone(), weak.clone());
        enqueue(&mut self.embeddings, [weak, labeled]);
        enqueue(&mut self.guesses, [aligned, one_hot(batch.classes.clone(), q.dims()[1])]);

        let strong = seen.strong(step);
        let [first, second] = [0, 1].map(|view| unit(step.head(0, &strong[view])));
        let graph = soft_cross_entropy(similarities(first, second, self.keys.temperature.0), self.graph(q.clone()));
        let guesses = PseudoLabels::above(q.clone(), self.keys.threshold.0).softly(q);
        let taught = seen.teach(step, &guesses);
        Loss::labeled(cross_entropy(seen.labeled.logits, &batch.classes))
            .with("pseudo_label", taught.loss(self.keys.weight.0, 0.0))
            .with("graph", graph.mean() * self.keys.graph.0)
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![
            ("alignment", &mut self.alignment.mean),
            ("embeddings", &mut self.embeddings),
            ("guesses", &mut self.guesses),
        ]
    }
}
