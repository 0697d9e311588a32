//! Whether one classifier beats another on the same items.
//!
//! The interval is Bonett and Price's (2012) for paired proportions, which holds its level on a few dozen items.

use serde::{Deserialize, Serialize};

use crate::{class_counts, is_uneven};

/// Standard errors on either side of a 95% interval.
const Z: f64 = 1.96;
/// No labels are asked for to tell a smaller difference from none.
const LEAST_DIFFERENCE: f64 = 0.01;
/// Fewer items decide no choice between models.
const LEAST_TO_CHOOSE: usize = 20;
/// A loss of so many standard errors decides it. A choice needs less proof than a claim: one model must be taken.
const Z_TO_CHOOSE: f64 = 0.5;

/// What the unlabeled data did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval is above zero.
    Helped,
    /// It is below zero.
    Hurt,
    /// It holds zero, or nothing could be measured.
    Unclear,
}

/// A method beside the labels alone. Every figure is a fraction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The items that both were scored on.
    pub items: usize,
    /// Whether each class counts the same, as it does where the items' classes are uneven.
    pub balanced: bool,
    /// The method's accuracy.
    pub method: f64,
    /// That of the labels alone.
    pub labels_only: f64,
    /// The 95% interval of the first less the second.
    pub interval: [f64; 2],
    /// If the verdict is unclear: the further items that would show a difference of this size, or rule out one point.
    pub more_labels: Option<usize>,
}

impl Comparison {
    /// Takes the true classes of at least one item, and the guesses of the method and of the labels alone.
    pub fn new(truth: &[usize], guesses: [&[Option<usize>]; 2]) -> Self {
        let counts = class_counts(truth.iter().max().map_or(0, |last| last + 1), truth.iter().copied());
        let balanced = is_uneven(&counts);
        let weight = |item: usize| if balanced { (counts[truth[item]] as f64).recip() } else { 1.0 };
        let weights = || (0..truth.len()).map(weight);
        let total: f64 = weights().sum();
        let share = |holds: fn([bool; 2]) -> bool| {
            let items = (0..truth.len()).filter(|&item| holds(guesses.map(|side| side[item] == Some(truth[item]))));
            items.map(weight).fold(0.0, |sum, weight| sum + weight) / total
        };
        // Kish's number of equally weighted items that tell as much.
        let size = total * total / weights().map(|weight| weight * weight).sum::<f64>();
        let differing = [share(|right| right == [true, false]), share(|right| right == [false, true])];
        // The interval's middle and half its width, had so many items fallen as these did.
        let interval = |items: usize| {
            let size = size * items as f64 / truth.len() as f64;
            let [won, lost] = differing.map(|share| (share * size + 1.0) / (size + 2.0));
            (won - lost, Z * ((won + lost - (won - lost).powi(2)) / (size + 2.0)).sqrt())
        };
        let (difference, margin) = interval(truth.len());
        let settles = |&more: &usize| {
            let (difference, margin) = interval(truth.len() + more);
            margin < difference.abs().max(LEAST_DIFFERENCE)
        };
        // Steps of about a twentieth, since it is a rough figure.
        let mut tried = std::iter::successors(Some(0), |more| Some(more + 1 + more / 20));
        Self {
            items: truth.len(),
            balanced,
            method: share(|right| right[0]),
            labels_only: share(|right| right[1]),
            interval: [(difference - margin).max(-1.0), (difference + margin).min(1.0)],
            more_labels: tried.find(settles).filter(|_| difference.abs() <= margin),
        }
    }

    /// What the interval says.
    pub fn verdict(&self) -> Verdict {
        match self.interval {
            [low, _] if low > 0.0 => Verdict::Helped,
            [_, high] if high < 0.0 => Verdict::Hurt,
            _ => Verdict::Unclear,
        }
    }

    /// Whether the second model is the one to take.
    pub fn favours_second(&self) -> bool {
        let [low, high] = self.interval;
        self.items >= LEAST_TO_CHOOSE && (low + high) + Z_TO_CHOOSE * (high - low) / Z < 0.0
    }
}
