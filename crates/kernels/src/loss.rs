//! Softmax and cross-entropy, which a GPU computes in one launch each.

use burn::tensor::activation::{log_softmax, softmax};
use burn::tensor::{Int, Tensor};

use crate::find_gpu;

/// Returns the softmax of each row, without gradients.
pub fn compute_softmax(logits: &Tensor<2>) -> Tensor<2> {
    let logits = logits.clone().without_autodiff();
    match find_gpu(&logits.device()) {
        Some(gpu) => gpu.compute_softmax(&logits),
        None => softmax(logits, 1),
    }
}

/// The cross-entropy of each row, `[rows, 1]`.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    /// `[rows, classes]`.
    pub logits: Tensor<2>,
    /// `[rows, 1]`.
    pub classes: Tensor<2, Int>,
    /// The fraction of the target that is spread evenly over the classes.
    pub smoothing: f64,
}

impl CrossEntropy {
    /// Computes it, as one operation where that pays.
    pub fn fused(self) -> Tensor<2> {
        match find_gpu(&self.logits.device()) {
            Some(gpu) => gpu.compute_cross_entropy(self),
            None => self.plain(),
        }
    }

    /// The definition, in stock operations.
    pub fn plain(self) -> Tensor<2> {
        let log_p = log_softmax(self.logits, 1);
        if self.smoothing == 0.0 {
            return -log_p.gather(1, self.classes);
        }
        log_p.clone().gather(1, self.classes) * (self.smoothing - 1.0) - log_p.mean_dim(1) * self.smoothing
    }
}
