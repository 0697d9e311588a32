//! FreeMatch (Wang et al., 2023, <https://arxiv.org/abs/2205.07246>): FixMatch with a threshold
//! that follows the model's own confidence, and is lower for the classes that it predicts less.

use burn::tensor::Tensor;
use burn::tensor::activation::softmax;

use crate::parts::{
    Alignment, Passes, PseudoLabels, moving_average, normalised, one_hot, smoothed_cross_entropy, whole_batch,
    whole_sum,
};
use crate::range::{BelowOne, NonNegative};
use crate::{Batch, Loss, Method, MethodKeys, Needs, State, Step, Task, View, keys};

keys! {
    /// FixMatch with thresholds that follow its confidence.
    Keys {
        /// λ, the weight of the pseudo-labels.
        weight: NonNegative = NonNegative(1.0),
        /// The weight of the fairness term.
        fairness: NonNegative = NonNegative(0.001),
        /// Label smoothing, of labels and pseudo-labels alike. It also lowers the model's confidences.
        smoothing: BelowOne = BelowOne(0.0),
        /// How the views go through the network.
        passes: Passes = Passes::Joint,
        /// Whether guesses are aligned to the class shares of the labels.
        align: bool = false,
        /// The decay of the running means.
        decay: BelowOne = BelowOne(0.99),
        /// All classes share one threshold while one is predicted more than so many times as often as another; 0 for never. Lower
        /// ones for rare classes would even out a skewed pool.
        skew_limit: NonNegative = NonNegative(0.0),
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
        Box::new(FreeMatch {
            keys: self.clone(),
            alignment: Alignment::new(task.label_shares.clone(), self.align, self.decay.0),
            confidence: task.even_shares().mean_dim(1),
            probabilities: task.even_shares(),
            frequencies: task.even_shares(),
        })
    }
}

/// The tensors are running means over the weak view.
struct FreeMatch {
    keys: Keys,
    alignment: Alignment,
    /// τ, of the top probability.
    confidence: Tensor<2>,
    /// p̃, of the probabilities.
    probabilities: Tensor<2>,
    /// h̃, of how often each class is the guess.
    frequencies: Tensor<2>,
}

impl FreeMatch {
    fn label(&mut self, q: Tensor<2>) -> PseudoLabels {
        let (q, decay) = (self.alignment.apply(q), self.keys.decay.0);
        let all = whole_batch(q.clone());
        moving_average(&mut self.confidence, all.clone().max_dim(1).mean_dim(0), decay);
        moving_average(&mut self.probabilities, all.clone().mean_dim(0), decay);
        moving_average(&mut self.frequencies, one_hot_guesses(all).mean_dim(0), decay);
        let mut ease = self.probabilities.clone() / self.probabilities.clone().max_dim(1);
        if self.keys.skew_limit.0 > 0.0 {
            // A class that is truly rare would be given the common ones' doubtful items, until it was common too.
            let is_skewed = ease.clone().min_dim(1).lower_elem(self.keys.skew_limit.0.recip()).float();
            ease = ease.clone().max_pair(is_skewed.expand(ease.dims()));
        }
        PseudoLabels::above_each(q, ease * self.confidence.clone())
    }

    /// Σ N(p̃/h̃) · log N(p̄/h̄), where p̄ and h̄ are taken over the accepted strong rows.
    fn fairness(&self, strong: Option<(Tensor<2>, PseudoLabels)>) -> Tensor<1> {
        let own = strong.map(|(logits, kept)| {
            let p = softmax(logits, 1);
            [one_hot_guesses(p.clone().without_autodiff()), p].map(|rows| (rows * kept.accepted.clone()).sum_dim(0))
        });
        let [counts, sums] = own.unwrap_or_else(|| [(); 2].map(|()| self.frequencies.zeros_like())).map(whole_sum);
        let running = normalised(per_guess(self.probabilities.clone(), self.frequencies.clone()));
        let batch = per_guess(sums, counts.clone());
        // With no row accepted the term is 0, and so is this sum.
        let any = counts.sum_dim(1).clamp_max(1.0);
        let batch = batch.clone() / (batch.sum_dim(1) + any.clone().neg().add_scalar(1.0));
        (running * any * batch.add_scalar(1e-12).log()).sum()
    }
}

fn one_hot_guesses(probabilities: Tensor<2>) -> Tensor<2> {
    one_hot(probabilities.clone().argmax(1), probabilities.dims()[1])
}

/// probabilities / frequencies, with 0 for a class that is never guessed.
fn per_guess(probabilities: Tensor<2>, frequencies: Tensor<2>) -> Tensor<2> {
    // A running frequency decays for ever, and its inverse must not overflow.
    let never = frequencies.clone().lower_elem(1e-30);
    probabilities * frequencies.recip().mask_fill(never, 0.0)
}

impl Method for FreeMatch {
    fn loss(&mut self, step: &mut Step, batch: &Batch) -> Loss {
        let seen = self.keys.passes.run(step, &batch.labeled, &batch.views);
        let guesses = self.label(seen.q.clone());
        let (taught, keys) = (seen.teach(step, &guesses), &self.keys);
        let fairness = self.fairness(taught.strong.clone());
        Loss::labeled(smoothed_cross_entropy(seen.labeled.logits, &batch.classes, keys.smoothing.0))
            .with("pseudo_label", taught.loss(keys.weight.0, keys.smoothing.0))
            .with("fairness", fairness * keys.fairness.0)
            .guessing(guesses)
    }

    fn state(&mut self) -> State<'_> {
        vec![
            ("alignment", &mut self.alignment.mean),
            ("confidence", &mut self.confidence),
            ("probabilities", &mut self.probabilities),
            ("frequencies", &mut self.frequencies),
        ]
    }
}
