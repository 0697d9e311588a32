//! What a run came to.

use std::path::Path;

use halflit_diagnose::{ClassScores, Comparison, Verdict};
use serde::{Deserialize, Serialize};

use crate::config::{Device, Precision};
use crate::error::invalid;
use crate::{Result, run_folder};

/// A finished run, as in `summary.json`. Accuracies are fractions, and are the saved model's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The method's name.
    pub method: String,
    /// Whether the unlabeled data helped, if the run was to say.
    pub verdict: Option<Verdict>,
    /// The name of the labels-only model, if one was trained.
    pub baseline: Option<String>,
    /// The labels that the verdict rests on, if there are any.
    pub evidence: Option<Evidence>,
    /// The method against the labels alone, on those.
    pub comparison: Option<Comparison>,
    /// Whether the saved model is the labels-only one.
    pub saved_labels_only: bool,
    /// The accuracy on the test data, if there is any.
    pub test_accuracy: Option<f64>,
    /// The mean recall of the test data's classes.
    pub test_balanced_accuracy: Option<f64>,
    /// The labels-only model's accuracy on the test data.
    pub labels_only_test_accuracy: Option<f64>,
    /// The accuracy on the test items that are not in the training data, if some are and some are not.
    pub test_accuracy_without_overlap: Option<f64>,
    /// The share of the test items that got an answer.
    pub test_answered: Option<f64>,
    /// The mean gap between confidence and accuracy on the test data.
    pub test_calibration_error: Option<f64>,
    /// The accuracy on the validation data, if there is any.
    pub val_accuracy: Option<f64>,
    /// The accuracy of `labels.csv` on the labels that were hidden, if any were.
    pub hidden_accuracy: Option<f64>,
    /// Labels of the training data that were learnt from or held out.
    pub labels_used: usize,
    /// Training steps, or a graph method's iterations.
    pub steps: u64,
    /// Those of the labels-only network, if one was trained.
    pub labels_only_steps: Option<u64>,
    /// The whole run, from reading the data to writing the results.
    pub seconds: f64,
    /// The median step, with batching and augmentation.
    pub seconds_per_step: Option<f64>,
    /// The median of the rows sent forward in a step, each view counted.
    pub rows_per_step: Option<u64>,
    /// On a GPU, the median of the kernels that a step executed, replayed ones included.
    pub kernel_launches_per_step: Option<u64>,
    /// On a GPU, the steps that replayed a recorded graph, since the run last resumed.
    pub replayed_steps: Option<u64>,
    /// Where it ran.
    pub device: Device,
    /// What training computed its convolutions in. The saved model is always f32.
    pub precision: Precision,
    /// What the audit found, and what went wrong in training.
    pub warnings: Vec<String>,
    /// Each class's figures on the test data.
    pub test_classes: Vec<ClassScores>,
}

/// Labels that a model has not learnt from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The test data.
    Test,
    /// The validation data.
    Validation,
    /// The training labels, a part at a time.
    CrossValidation,
    /// The same, with only a sample of the unlabeled data.
    CrossValidationOnSample,
}

impl Evidence {
    /// So many items of this kind, in words.
    pub(crate) fn count(self, items: usize) -> String {
        let kind = match self {
            Self::Test => "test items",
            Self::Validation => "validation items",
            Self::CrossValidation => "labels held out in turn",
            Self::CrossValidationOnSample => "labels held out in turn, with a sample of the unlabeled data",
        };
        format!("{items} {kind}")
    }
}

impl Summary {
    /// Reads that of a finished run.
    pub fn read(run: &Path) -> Result<Self> {
        match std::fs::read(run.join(run_folder::SUMMARY)).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(summary) => Ok(summary),
            None => {
                invalid!("{} holds no finished run. Give a run's folder, or finish it with --resume.", run.display())
            }
        }
    }

    /// The accuracies by name.
    pub fn figures(&self) -> [(&'static str, Option<f64>); 8] {
        let answered = self.test_answered.filter(|&share| share > 0.0 && share < 1.0);
        [
            ("test accuracy", self.test_accuracy),
            ("balanced test accuracy", self.test_balanced_accuracy),
            ("test accuracy from the labels alone", self.labels_only_test_accuracy),
            ("test accuracy without the items in training", self.test_accuracy_without_overlap),
            ("test items answered", answered),
            ("right among those", self.test_accuracy.zip(answered).map(|(right, answered)| right / answered)),
            ("validation accuracy", self.val_accuracy),
            ("accuracy on hidden labels", self.hidden_accuracy),
        ]
    }

    /// The saved model's accuracy on training labels that were held out in turn, if the verdict rests on those.
    pub fn cross_validated_accuracy(&self) -> Option<f64> {
        let is_crossed = matches!(self.evidence?, Evidence::CrossValidation | Evidence::CrossValidationOnSample);
        let found = self.comparison.as_ref().filter(|_| is_crossed)?;
        Some(if self.saved_labels_only { found.labels_only } else { found.method })
    }

    /// The verdict in a few plain sentences, the gist first. None if the run was to give no verdict.
    pub fn verdict_in_words(&self) -> Vec<String> {
        let Some(verdict) = self.verdict else { return Vec::new() };
        let mut sentences = vec![String::from(match verdict {
            Verdict::Helped => "The unlabeled data helped.",
            Verdict::Hurt => "The unlabeled data hurt.",
            Verdict::Unclear => "It is unclear whether the unlabeled data helped.",
        })];
        let (Some(found), Some(evidence), Some(baseline)) = (&self.comparison, self.evidence, &self.baseline) else {
            sentences.push("No labels were held out to tell by. Give --test or --val, or set data.val_share.".into());
            return sentences;
        };
        let [with, alone, low, high] =
            [found.method, found.labels_only, found.interval[0], found.interval[1]].map(|share| 100.0 * share);
        sentences.push(format!(
            "On {}, {} got {with:.1}% right{}, and the labels alone ({baseline}) {alone:.1}%.",
            evidence.count(found.items),
            self.method,
            if found.balanced { " with each class counting the same" } else { "" }
        ));
        sentences.push(format!(
            "The difference is {:+.1} points, and with 95% confidence between {low:+.1} and {high:+.1}.",
            with - alone
        ));
        sentences.extend(found.more_labels.map(|more| match more {
            0 => "It is too small to matter.".into(),
            1 => "One more label to check against might settle it.".into(),
            _ => format!("About {more} more labels to check against would settle it."),
        }));
        sentences.extend(self.labels_only_steps.filter(|_| verdict != found.verdict()).map(|steps| {
            format!("But the budget left the labels alone only {steps} steps, too few for a fair comparison. Raise it.")
        }));
        if self.saved_labels_only {
            sentences.push(
                "The saved model is the labels-only one, which did better on labels held out from training.".into(),
            );
        } else if verdict == Verdict::Hurt {
            sentences.push(format!(
                "The saved model is still {}'s: only validation labels or a full cross-validation can replace it, and \
                 only without data.foreign.",
                self.method
            ));
        }
        sentences
    }
}
