//! MixUp (Zhang et al., 2018), as MixMatch has it.

use burn::tensor::Tensor;

use super::{indices, one_hot};
use crate::{Batch, Statistics, Step};

/// The student's logits for some blended rows, with their blended targets.
pub struct Mixed {
    /// `[rows, classes]`.
    pub logits: Tensor<2>,
    /// The same shape.
    pub targets: Tensor<2>,
}

/// Blends each labeled row, and each view of each pool row, with any other of them, and runs all as one batch.
///
/// A row's own share is max(b, 1 − b), with b from Beta(α, α). Returns the rows that are mostly labeled, and the rest.
pub fn mix_up(step: &mut Step, batch: &Batch, guessed: Tensor<2>, alpha: f64) -> [Mixed; 2] {
    let labels = one_hot(batch.classes.clone(), guessed.dims()[1]);
    let ([labeled, _], device) = (labels.dims(), labels.device());
    let inputs = Tensor::cat([&batch.labeled].into_iter().chain(&batch.views).cloned().collect(), 0);
    let targets = Tensor::cat([vec![labels], vec![guessed; batch.views.len()]].concat(), 0);

    let [rows, _] = inputs.dims();
    let partners = indices(step.draws.permutation(rows), &device);
    let theirs = step.draws.beta(alpha, rows).into_iter().map(|share| share.min(1.0 - share)).collect();
    let theirs = step.tensor(theirs, [rows, 1]);
    let blend = |own: Tensor<2>| (own.clone().select(0, partners.clone()) - own.clone()) * theirs.clone() + own;

    let (logits, targets) = (step.student(blend(inputs), Statistics::Update).logits, blend(targets));
    [(0, labeled), (labeled, rows - labeled)].map(|(first, count)| Mixed {
        logits: logits.clone().narrow(0, first, count),
        targets: targets.clone().narrow(0, first, count),
    })
}
