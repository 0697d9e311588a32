//! Temperature scaling (Guo et al., 2017).

use crate::matrix::{from_rows, largest, softmax};

/// The factors that are tried are the powers of this, from 1/80 to 80.
const STEP: (f64, i32) = (1.05, 90);

/// The factor that makes held-out scores, item by item, as confident on average as they are right.
///
/// Maximum likelihood would let a few labels that the model rules out lower the confidence of every answer.
pub fn sharpness(scores: &[f32], labels: &[usize]) -> f64 {
    let scores = from_rows(scores, scores.len() / labels.len());
    let right = largest(scores.as_ref()).into_iter().zip(labels).filter(|((guess, _), class)| guess == *class).count();
    // Laplace's rule, so that a few labels without an error do not make it certain.
    let accuracy = (right as f64 + 1.0) / (labels.len() as f64 + 2.0);
    let confidence = |step: i32| {
        let answers = largest(softmax(STEP.0.powi(step) * &scores).as_ref());
        answers.into_iter().map(|(_, confidence)| confidence).sum::<f64>() / labels.len() as f64
    };
    let steps = Vec::from_iter(-STEP.1..STEP.1);
    STEP.0.powi(steps.partition_point(|&step| confidence(step) < accuracy) as i32 - STEP.1)
}
