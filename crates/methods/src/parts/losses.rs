//! Losses for each row, `[rows, 1]`, so that rows can be masked before the mean is taken.

use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::{Int, Tensor};
use halflit_kernels::{CrossEntropy, compute_softmax};

/// Probabilities that no gradient flows through.
pub fn targets(logits: &Tensor<2>) -> Tensor<2> {
    compute_softmax(logits)
}

/// −log softmax(logits)\[class\].
pub fn cross_entropy(logits: Tensor<2>, classes: &Tensor<2, Int>) -> Tensor<2> {
    smoothed_cross_entropy(logits, classes, 0.0)
}

/// The cross-entropy with a target that spreads the share `smoothing` evenly over the classes.
pub fn smoothed_cross_entropy(logits: Tensor<2>, classes: &Tensor<2, Int>, smoothing: f64) -> Tensor<2> {
    CrossEntropy { logits, classes: classes.clone(), smoothing }.fused()
}

/// −Σ target · log softmax(logits).
pub fn soft_cross_entropy(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<2> {
    -(log_softmax(logits, 1) * targets).sum_dim(1)
}

/// That of softmax(logits).
pub fn entropy(logits: Tensor<2>) -> Tensor<2> {
    let log_p = log_softmax(logits, 1);
    -(log_p.clone().exp() * log_p).sum_dim(1)
}

/// The squared distance from softmax(logits) to the targets, over the number of classes.
pub fn squared_error(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<2> {
    (softmax(logits, 1) - targets).square().mean_dim(1)
}
