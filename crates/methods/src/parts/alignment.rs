//! Distribution alignment (Berthelot et al., "ReMixMatch", 2020).

use burn::tensor::Tensor;

use super::{moving_average, normalised, whole_batch};

const FLOOR: f64 = 1e-6;

/// Tilts predictions on the pool towards some class shares. That is right only if the pool has those shares.
pub struct Alignment {
    /// The shares, `[1, classes]`.
    pub target: Tensor<2>,
    /// The running mean of the predictions, `[1, classes]`.
    pub mean: Tensor<2>,
    enabled: bool,
    decay: f64,
}

impl Alignment {
    /// `decay` is the share of the running mean that each step keeps.
    pub fn new(target: Tensor<2>, enabled: bool, decay: f64) -> Self {
        Self { mean: target.clone(), target, enabled, decay }
    }

    /// Adds the batch to the running mean, and then aligns it. Does neither unless enabled.
    pub fn apply(&mut self, probabilities: Tensor<2>) -> Tensor<2> {
        if !self.enabled {
            return probabilities;
        }
        moving_average(&mut self.mean, whole_batch(probabilities.clone()).mean_dim(0), self.decay);
        normalised(probabilities * ((self.target.clone() + FLOOR) / (self.mean.clone() + FLOOR)))
    }
}
