//! The step of the Π-model and of Mean Teacher.

use burn::tensor::Tensor;

use super::{PseudoLabels, cross_entropy, squared_error};
use crate::{Batch, Loss, Statistics, Step};

/// H(y, p(x)) + weight · 1[max q ≥ threshold] · MSE(q, p(the second view)).
pub fn consistency(step: &mut Step, batch: &Batch, q: Tensor<2>, threshold: f64, weight: f64) -> Loss {
    let labeled = step.student(batch.labeled.clone(), Statistics::Update).logits;
    let student = step.student(batch.views[1].clone(), Statistics::Keep).logits;
    let guesses = PseudoLabels::above(q.clone(), threshold);
    Loss::labeled(cross_entropy(labeled, &batch.classes))
        .with("consistency", guesses.masked_mean(squared_error(student, q)) * weight)
        .guessing(guesses)
}
