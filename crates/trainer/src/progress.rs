//! Watching and stopping a run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

/// How training has gone since the last report. It is also a line of `metrics.jsonl`.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// Steps done.
    pub step: u64,
    /// Steps in all; in a budget run, the latest estimate.
    pub steps: u64,
    /// Seconds since the run began, pauses left out.
    pub seconds: f64,
    /// An estimate of the seconds of training to come.
    #[serde(skip)]
    pub seconds_left: f64,
    /// The learning rate, as a share of its peak.
    pub rate: f64,
    /// The mean loss on the labels, unless they are not in use.
    pub labeled_loss: Option<f64>,
    /// The mean weighted loss on the pool.
    pub unlabeled_loss: f64,
    /// Its parts, by the method's names for them.
    pub terms: BTreeMap<&'static str, f64>,
    /// The share of pool rows whose pseudo-label was accepted.
    pub accepted: Option<f64>,
    /// The share of accepted pseudo-labels that were right, where labels are hidden.
    pub pseudo_label_accuracy: Option<f64>,
    /// The averaged model's accuracy on the validation data, at the steps where it is scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub val_accuracy: Option<f64>,
    /// The memory that a GPU holds for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
}

/// Watches a run. `()` ignores it.
pub trait Observer: Send {
    /// A GPU has made the kernels for `done` of the step's `shapes`. The first time, that can take minutes.
    fn preparing(&mut self, _done: usize, _shapes: usize) {}

    /// The run has its folder.
    fn opened(&mut self, _folder: &Path) {}

    /// The first step is next. From here on, a stop saves a checkpoint.
    fn training_starts(&mut self) {}

    /// Called about once a second.
    fn progress(&mut self, _progress: &Progress) {}

    /// The last step is done.
    fn training_ends(&mut self) {}

    /// Asked after every step, with the steps done. On `true` the run saves and ends with [`crate::Error::Stopped`].
    fn should_stop(&mut self, _step: u64) -> bool {
        false
    }
}

impl Observer for () {}
