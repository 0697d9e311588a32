//! Scores of a classifier's predictions.

use serde::{Deserialize, Serialize};

/// How well predictions match the truth. Every figure is a fraction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// The share of items predicted right. An abstention counts as wrong.
    pub accuracy: f64,
    /// The mean recall of the classes that have items.
    pub balanced_accuracy: f64,
    /// Items scored.
    pub items: usize,
    /// The share of them that got an answer.
    pub answered: f64,
    /// The figures of each class.
    pub classes: Vec<ClassScores>,
}

/// One class's figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassScores {
    /// The class's name.
    pub class: String,
    /// Items that truly have this class.
    pub items: usize,
    /// The share of those that were found, if there are any.
    pub recall: Option<f64>,
    /// The share of this class's predictions that were right, if there are any.
    pub precision: Option<f64>,
}

impl Scores {
    /// Scores at least one pair of a true class and a predicted one, as places in `classes`.
    pub fn new(classes: &[String], pairs: impl IntoIterator<Item = (usize, Option<usize>)>) -> Self {
        let [mut actual, mut predicted, mut right] = [(); 3].map(|()| vec![0; classes.len()]);
        for (truth, guess) in pairs {
            actual[truth] += 1;
            if let Some(guess) = guess {
                predicted[guess] += 1;
                right[guess] += usize::from(guess == truth);
            }
        }
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let classes: Vec<_> = (classes.iter().enumerate())
            .map(|(class, name)| ClassScores {
                class: name.clone(),
                items: actual[class],
                recall: share(right[class], actual[class]),
                precision: share(right[class], predicted[class]),
            })
            .collect();
        let recalls: Vec<f64> = classes.iter().filter_map(|class| class.recall).collect();
        let items = actual.iter().sum();
        Self {
            accuracy: right.iter().sum::<usize>() as f64 / items as f64,
            balanced_accuracy: recalls.iter().sum::<f64>() / recalls.len() as f64,
            items,
            answered: predicted.iter().sum::<usize>() as f64 / items as f64,
            classes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_class_is_left_out_and_an_abstention_is_wrong() {
        let pairs = [(0, Some(0)), (0, Some(0)), (0, Some(2)), (0, None), (1, Some(1))];
        let scores = Scores::new(&["a", "b", "c"].map(String::from), pairs);
        assert_eq!((scores.accuracy, scores.balanced_accuracy, scores.items, scores.answered), (0.6, 0.75, 5, 0.8));
        let figures: Vec<_> = scores.classes.iter().map(|class| (class.recall, class.precision)).collect();
        assert_eq!(figures, [(Some(0.5), Some(1.0)), (Some(1.0), Some(1.0)), (None, Some(0.0))]);
    }
}
