//! From a classifier's probabilities to the answer that a user gets.

use halflit_diagnose::{Calibration, Frontier};
use serde::{Deserialize, Serialize};

use crate::Prediction;

/// It is saved with the model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answering {
    pub calibration: Calibration,
    /// Whether a last probability is that of belonging to none of the classes.
    pub has_foreign: bool,
    pub frontier: Frontier,
    /// The precision that answers are held to, by leaving out the least confident.
    pub min_precision: Option<f64>,
}

impl Answering {
    /// The probabilities of one item.
    pub fn width(&self, classes: usize) -> usize {
        classes + usize::from(self.has_foreign)
    }

    /// Takes a body's probabilities, item by item.
    pub fn calibrated(&self, raw: &[f32], classes: usize) -> Vec<f64> {
        raw.chunks_exact(self.width(classes)).flat_map(|item| self.calibration.apply(item)).collect()
    }

    /// The best guess for each item, however unsure.
    pub fn guesses(&self, calibrated: &[f64], classes: usize) -> Vec<Prediction> {
        let guess = |item: &[f64]| Prediction {
            foreign: item.get(classes).copied().unwrap_or(0.0),
            ..Prediction::from_probabilities(&item[..classes])
        };
        calibrated.chunks_exact(self.width(classes)).map(guess).collect()
    }

    /// Takes the class from each guess that is too unsure.
    pub fn abstaining(&self, mut guesses: Vec<Prediction>) -> Vec<Prediction> {
        let least = self.min_precision.map_or(Some(0.0), |precision| self.frontier.confidence_for(precision));
        let unsure = guesses.iter_mut().filter(|guess| least.is_none_or(|least| guess.confidence < least));
        unsure.for_each(|guess| guess.class = None);
        guesses
    }
}
