//! The one form of model that every method here gives.

use rayon::prelude::*;

use crate::matrix::{Landmarks, Matrix, View, from_rows, product, shift, softmax, to_rows};

/// In one product.
const POINTS_TOGETHER: usize = 256;

/// logits = x·linear + bias + Σ_j exp(−γ‖x − landmark_j‖²)·weights_j. Matrices lie row by row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    /// `[features, classes]`.
    pub linear: Vec<f32>,
    /// `[classes]`.
    pub bias: Vec<f32>,
    /// `[landmarks, features]`. A linear head has none.
    pub landmarks: Vec<f32>,
    /// `[landmarks, classes]`.
    pub weights: Vec<f32>,
    /// γ.
    pub gamma: f32,
}

impl Head {
    /// The features of a point.
    pub fn width(&self) -> usize {
        self.linear.len() / self.bias.len()
    }

    /// Each point's class probabilities in turn.
    pub fn probabilities(&self, points: &[f32]) -> Vec<f32> {
        let (width, classes) = (self.width(), self.bias.len());
        let (linear, weights) = (from_rows(&self.linear, classes), from_rows(&self.weights, classes));
        let landmarks = from_rows(&self.landmarks, width);
        let landmarks = Landmarks::new(landmarks.as_ref(), self.gamma.into());
        let pass = |points: &[f32]| {
            let points = from_rows(points, width);
            let mut logits = product(points.as_ref(), linear.as_ref());
            shift(&mut logits, self.bias.iter().map(|&bias| bias.into()));
            if !self.landmarks.is_empty() {
                logits += product(landmarks.nearness(points.as_ref()).as_ref(), weights.as_ref());
            }
            to_rows(softmax(logits).as_ref())
        };
        points.par_chunks(POINTS_TOGETHER * width).flat_map_iter(pass).collect()
    }

    /// The linear head for points that were centred on `means` while `linear` and `bias` were learnt.
    pub(crate) fn linear(linear: View, bias: impl IntoIterator<Item = f64>, means: &[f64]) -> Self {
        let offset =
            |class: usize| linear.col(class).iter().zip(means).map(|(weight, mean)| weight * mean).sum::<f64>();
        let bias = bias.into_iter().enumerate().map(|(class, bias)| (bias - offset(class)) as f32).collect();
        Self { linear: to_rows(linear), bias, ..Self::default() }
    }

    /// Adds landmarks, which were centred likewise.
    pub(crate) fn with_landmarks(self, mut landmarks: Matrix, weights: View, gamma: f64, means: &[f64]) -> Self {
        shift(&mut landmarks, means.iter().copied());
        Self { landmarks: to_rows(landmarks.as_ref()), weights: to_rows(weights), gamma: gamma as f32, ..self }
    }
}
