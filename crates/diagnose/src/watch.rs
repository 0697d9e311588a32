//! Signs in a model's guesses that learning from the pool is going wrong.

use serde::{Deserialize, Serialize};

/// Fewer guesses show nothing.
const LEAST_GUESSES: usize = 100;
/// Below this share of what was to be expected, guesses count as none.
const NEXT_TO_NONE: f64 = 0.01;
/// A class is missed only if its labels' share of the guesses would be so many.
const LEAST_EXPECTED: f64 = 50.0;
/// A class has taken over with this share of the guesses, if the other classes have so many times more of the labels.
const TAKEN_OVER: (f64, f64) = (0.95, 8.0);

/// What is going wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// No guess is confident enough to learn from.
    NothingAccepted,
    /// This class gets nearly all guesses.
    Collapse(usize),
    /// This class gets next to none.
    Abandoned(usize),
}

/// Counts of guesses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    all: usize,
    accepted: Vec<usize>,
}

impl Tally {
    /// Counts guesses. `None` is one that was not accepted.
    pub fn add(&mut self, guesses: impl IntoIterator<Item = Option<usize>>) {
        for guess in guesses {
            self.all += 1;
            if let Some(class) = guess {
                self.accepted.resize(self.accepted.len().max(class + 1), 0);
                self.accepted[class] += 1;
            }
        }
    }

    /// The troubles that the guesses show, beside each class's number of labels.
    pub fn troubles(&self, labels: &[usize]) -> Vec<Trouble> {
        let (accepted, labeled) = (self.accepted.iter().sum::<usize>() as f64, labels.iter().sum::<usize>() as f64);
        let guessed = |class: usize| self.accepted.get(class).map_or(0.0, |&count| count as f64);
        let expected = |class: usize| accepted * labels[class] as f64 / labeled;
        let has_taken_over = |&class: &usize| {
            guessed(class) >= TAKEN_OVER.0 * accepted
                && accepted - expected(class) >= LEAST_EXPECTED.max(TAKEN_OVER.1 * (accepted - guessed(class)))
        };
        let is_abandoned =
            |&class: &usize| expected(class) >= LEAST_EXPECTED && guessed(class) < NEXT_TO_NONE * expected(class);
        match (0..labels.len()).find(has_taken_over) {
            _ if self.all < LEAST_GUESSES => Vec::new(),
            _ if accepted < NEXT_TO_NONE * self.all as f64 => vec![Trouble::NothingAccepted],
            Some(class) => vec![Trouble::Collapse(class)],
            None => (0..labels.len()).filter(is_abandoned).map(Trouble::Abandoned).collect(),
        }
    }
}
