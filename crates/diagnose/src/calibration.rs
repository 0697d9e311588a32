//! Confidence that means what it says, and the confidence that a stated precision needs.

use serde::{Deserialize, Serialize};

/// Fewer held-out labels would fit only their own noise.
const LEAST_LABELS: usize = 20;
/// More add nothing to one number.
const MOST_LABELS: usize = 2000;
const BINS: usize = 15;
/// The precisions that a [`Frontier`] tells apart.
const PRECISION_STEP: f64 = 0.001;

/// The shares of an item's spread of logits that are tried to be divided out.
const LEVELLINGS: [f64; 3] = [0.0, 0.5, 1.0];

/// Each probability p becomes weight · p^exponent, normalised: a temperature, and a shift of each logit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The exponent, if that was fitted.
    pub temperature: Option<Temperature>,
    /// One for each class, or none.
    pub weights: Vec<f64>,
}

/// An item's exponent is power / (1 + ‖its centred logits‖)^levelling.
///
/// A kernel machine's scores all shrink away from its data, while the best of them is still mostly right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Temperature {
    /// Without levelling, one over the temperature.
    pub power: f64,
    /// From 0 to 1.
    pub levelling: f64,
}

impl Temperature {
    /// A smaller probability has this one's logit.
    pub const FLOOR: f64 = 1e-12;

    /// The one that best fits held-out items, if they are enough. The probabilities lie item by item.
    pub fn fit(probabilities: &[f32], truth: &[usize]) -> Option<Self> {
        if truth.len() < LEAST_LABELS {
            return None;
        }
        // Evenly spaced, since data often comes class by class.
        let items = probabilities.chunks_exact(probabilities.len() / truth.len()).zip(truth);
        let (rows, truth): (Vec<&[f32]>, Vec<usize>) = items.step_by(truth.len().div_ceil(MOST_LABELS)).unzip();
        let tried = LEVELLINGS.map(|levelling| {
            let levelled = rows.iter().flat_map(|row| {
                let exponent = Self { power: 1.0, levelling }.exponent(row);
                logits(row).map(move |logit| (exponent * logit) as f32)
            });
            let found = Self { power: halflit_classical::sharpness(&Vec::from_iter(levelled), &truth), levelling };
            let calibration = Calibration { temperature: Some(found), weights: Vec::new() };
            let squared_error = |(row, &class): (&&[f32], &usize)| {
                let shares = calibration.apply(row);
                let confidence = shares.iter().copied().fold(0.0, f64::max);
                (confidence - f64::from(shares[class] == confidence)).powi(2)
            };
            (found, rows.iter().zip(&truth).map(squared_error).sum::<f64>())
        });
        tried.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map(|(found, _)| found)
    }

    fn exponent(self, probabilities: &[f32]) -> f64 {
        let logits = Vec::from_iter(logits(probabilities));
        let mean = logits.iter().sum::<f64>() / logits.len() as f64;
        let spread = logits.iter().map(|logit| (logit - mean).powi(2)).sum::<f64>().sqrt();
        self.power / (1.0 + spread).powf(self.levelling)
    }
}

fn logits(probabilities: &[f32]) -> impl Iterator<Item = f64> {
    probabilities.iter().map(|&probability| f64::from(probability).max(Temperature::FLOOR).ln())
}

impl Calibration {
    /// Whether it changes nothing.
    pub fn is_identity(&self) -> bool {
        *self == Self::default()
    }

    /// Calibrates one item's probabilities. Zeros stay zeros.
    pub fn apply(&self, probabilities: &[f32]) -> Vec<f64> {
        let mut scores: Vec<f64> = probabilities.iter().map(|&probability| probability.into()).collect();
        if !self.is_identity() {
            let exponent = self.temperature.map_or(1.0, |temperature| temperature.exponent(probabilities));
            scores.iter_mut().for_each(|score| *score = score.powf(exponent));
            scores.iter_mut().zip(&self.weights).for_each(|(score, weight)| *score *= weight);
            let total = scores.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            scores.iter_mut().for_each(|score| *score /= total);
        }
        scores
    }
}

/// Pairs of a confidence and the precision of held-out answers that are at least so confident. Both rise.
///
/// Each precision is one standard error (Wilson's) below the measured one, since a user relies on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frontier(Vec<[f64; 2]>);

impl Frontier {
    /// Takes each held-out answer's confidence, and whether it was right.
    pub fn new(answers: impl IntoIterator<Item = (f64, bool)>) -> Self {
        let mut answers = Vec::from_iter(answers);
        answers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut all, mut right) = (answers.len() as f64, answers.iter().filter(|answer| answer.1).count() as f64);
        let mut points: Vec<[f64; 2]> = Vec::new();
        for tied in answers.chunk_by(|a, b| a.0 == b.0) {
            let precision = (right + 0.5 - (right * (all - right) / all + 0.25).sqrt()) / (all + 1.0);
            if points.last().is_none_or(|last| precision >= last[1] + PRECISION_STEP) {
                points.push([tied[0].0, precision]);
            }
            all -= tied.len() as f64;
            right -= tied.iter().filter(|answer| answer.1).count() as f64;
        }
        Self(points)
    }

    /// The least confidence at which answers are so precise, if the labels show that any are.
    pub fn confidence_for(&self, precision: f64) -> Option<f64> {
        self.0.iter().find(|point| point[1] >= precision).map(|point| point[0])
    }

    /// The highest precision that the labels show, if there were any.
    pub fn best(&self) -> Option<f64> {
        self.0.last().map(|point| point[1])
    }
}

/// The answers whose confidence lies in one fifteenth of its range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// How many they are.
    pub items: usize,
    /// Their mean confidence.
    pub confidence: f64,
    /// The share that was right.
    pub accuracy: f64,
}

/// Accuracy against confidence, in the bins that have any answers.
#[derive(Clone, Debug, PartialEq)]
pub struct Reliability(pub Vec<Bin>);

impl Reliability {
    /// Takes each answer's confidence, and whether it was right.
    pub fn new(answers: impl IntoIterator<Item = (f64, bool)>) -> Self {
        let mut sums = [(0, 0.0, 0.0); BINS];
        for (confidence, right) in answers {
            let sum = &mut sums[((confidence * BINS as f64) as usize).min(BINS - 1)];
            *sum = (sum.0 + 1, sum.1 + confidence, sum.2 + f64::from(right));
        }
        let bins = sums.into_iter().filter(|sum| sum.0 > 0).map(|(items, confidence, right)| Bin {
            items,
            confidence: confidence / items as f64,
            accuracy: right / items as f64,
        });
        Self(bins.collect())
    }

    /// The expected calibration error: the mean gap between confidence and accuracy.
    pub fn error(&self) -> f64 {
        let gaps = self.0.iter().map(|bin| bin.items as f64 * (bin.confidence - bin.accuracy).abs());
        gaps.sum::<f64>() / self.0.iter().map(|bin| bin.items).sum::<usize>().max(1) as f64
    }
}
