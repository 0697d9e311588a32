//! The confidence threshold.

use burn::tensor::{Int, Tensor};

use super::{smoothed_cross_entropy, soft_cross_entropy};

/// A guess for each row, and how far it is trusted.
#[derive(Clone)]
pub struct PseudoLabels {
    /// The likeliest class, `[rows, 1]`.
    pub classes: Tensor<2, Int>,
    /// The row's weight, `[rows, 1]`: 0 where the guess is rejected, and up to 1.
    pub accepted: Tensor<2>,
    /// Probabilities to learn in place of the class.
    pub soft: Option<Tensor<2>>,
}

impl PseudoLabels {
    /// Accepts the rows whose top probability reaches `threshold`.
    pub fn above(probabilities: Tensor<2>, threshold: f64) -> Self {
        let (confidence, classes) = probabilities.max_dim_with_indices(1);
        Self { classes, accepted: confidence.greater_equal_elem(threshold).float(), soft: None }
    }

    /// As [`Self::above`], with a threshold for each class, `[1, classes]`.
    pub fn above_each(probabilities: Tensor<2>, thresholds: Tensor<2>) -> Self {
        let (confidence, classes) = probabilities.max_dim_with_indices(1);
        let threshold = thresholds.transpose().select(0, classes.clone().flatten(0, 1));
        Self { classes, accepted: confidence.greater_equal(threshold).float(), soft: None }
    }

    /// The same rows, to be taught these probabilities.
    pub fn softly(self, targets: Tensor<2>) -> Self {
        Self { soft: Some(targets), ..self }
    }

    /// For each row, accepted or not. Only a class is smoothed.
    pub fn cross_entropy(&self, logits: Tensor<2>, smoothing: f64) -> Tensor<2> {
        match &self.soft {
            Some(targets) => soft_cross_entropy(logits, targets.clone()),
            None => smoothed_cross_entropy(logits, &self.classes, smoothing),
        }
    }

    /// Returns the indices of the accepted rows, if there are any. It waits for a GPU.
    pub fn find_accepted_rows(&self) -> Option<Tensor<1, Int>> {
        self.accepted.clone().flatten::<1>(0, 1).greater_elem(0.0).nonzero().pop()
    }

    /// Returns the pseudo-labels of these rows.
    pub fn select_rows(&self, rows: &Tensor<1, Int>) -> Self {
        let select = |all: Tensor<2>| all.select(0, rows.clone());
        let classes = self.classes.clone().select(0, rows.clone());
        Self { classes, accepted: select(self.accepted.clone()), soft: self.soft.clone().map(select) }
    }

    /// The mean of a loss for each row, with rejected rows counted as zeros.
    pub fn masked_mean(&self, losses: Tensor<2>) -> Tensor<1> {
        (losses * self.accepted.clone()).mean()
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;

    use super::*;

    #[test]
    fn accepted_rows_are_selected_in_order() {
        let probabilities = [[0.5, 0.5], [0.1, 0.9], [0.6, 0.4], [0.8, 0.2], [0.0, 1.0]];
        let pseudo_labels = PseudoLabels::above(Tensor::from_floats(probabilities, &Device::flex()), 0.7);
        let rows = pseudo_labels.find_accepted_rows().unwrap();
        assert_eq!(pseudo_labels.select_rows(&rows).classes.try_into_vec_as::<i32>().unwrap(), [1, 0, 1]);
        assert_eq!(rows.try_into_vec_as::<i32>().unwrap(), [1, 3, 4]);
    }
}
