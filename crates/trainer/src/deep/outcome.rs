//! A step's losses and pseudo-labels, and how they reach the host.

use burn::tensor::{Device, Int, Tensor};
use halflit_kernels::find_gpu;
use halflit_methods::Loss;

use crate::{Error, Result};

/// The values that a GPU holds between read-backs, unless one step needs more.
const HISTORY_CAPACITY: usize = 1 << 21;

/// What a step leaves on the device.
pub struct Outcome {
    /// The labeled loss, if there is one, and then each term.
    losses: Vec<Tensor<1>>,
    /// Each unlabeled row's class and weight.
    pseudo_labels: Option<(Tensor<1, Int>, Tensor<1>)>,
    layout: Layout,
    /// The rows sent forward.
    pub rows: usize,
}

/// What is needed to decode an [`Outcome`]'s values.
#[derive(Clone)]
struct Layout {
    has_labeled_loss: bool,
    term_names: Vec<&'static str>,
    pseudo_label_count: usize,
    has_skipped_rows: bool,
}

/// What the host knows about a step.
pub struct StepInfo {
    /// Counts from 1.
    pub step: u64,
    /// The learning rate as a fraction of its peak.
    pub lr_factor: f64,
    /// The index in the unlabeled set of each unlabeled row.
    pub unlabeled_indices: Vec<usize>,
}

/// An [`Outcome`], read back.
pub struct Reading {
    pub info: StepInfo,
    pub labeled_loss: Option<f32>,
    pub terms: Vec<(&'static str, f32)>,
    /// For each unlabeled row, its pseudo-label if that was accepted.
    pub pseudo_labels: Vec<Option<usize>>,
    /// The rows that [`Outcome::rows`] counts and the device skipped.
    pub skipped_row_count: usize,
}

impl Outcome {
    pub fn new(loss: Loss, rows: usize, has_skipped_rows: bool) -> Self {
        let (term_names, terms): (_, Vec<_>) = loss.terms.into_iter().unzip();
        let pseudo_labels = loss.guesses.map(|guesses| (guesses.classes.flatten(0, 1), guesses.accepted.flatten(0, 1)));
        let pseudo_label_count = pseudo_labels.as_ref().map_or(0, |(classes, _)| classes.dims()[0]);
        let layout =
            Layout { has_labeled_loss: loss.labeled.is_some(), term_names, pseudo_label_count, has_skipped_rows };
        let losses = loss.labeled.into_iter().chain(terms).map(Tensor::without_autodiff).collect();
        Self { losses, pseudo_labels, layout, rows }
    }
}

impl Layout {
    fn get_length(&self) -> usize {
        usize::from(self.has_labeled_loss) + self.term_names.len() + 2 * self.pseudo_label_count
    }

    fn decode(self, values: &[f32], info: StepInfo) -> Result<Reading> {
        let (losses, pseudo_labels) = values.split_at(values.len() - 2 * self.pseudo_label_count);
        if !losses.iter().sum::<f32>().is_finite() {
            return Err(Error::Diverged { step: info.step });
        }
        let (labeled, terms) = losses.split_at(self.has_labeled_loss.into());
        let (classes, weights) = pseudo_labels.split_at(self.pseudo_label_count);
        let pseudo_labels = Vec::from_iter(
            classes.iter().zip(weights).map(|(&class, &weight)| (weight > 0.0).then_some(class as usize)),
        );
        let skipped_row_count = pseudo_labels.iter().filter(|label| self.has_skipped_rows && label.is_none()).count();
        let terms = self.term_names.into_iter().zip(terms.iter().copied()).collect();
        Ok(Reading { info, labeled_loss: labeled.first().copied(), terms, pseudo_labels, skipped_row_count })
    }
}

/// The outcomes since the last read-back. A GPU appends them to one buffer, so that its queue stays full.
#[derive(Default)]
pub struct History {
    steps: Vec<(Layout, StepInfo)>,
    /// On a CPU, the values.
    tensors: Vec<Tensor<1>>,
    /// On a GPU, the values up to `length`.
    buffer: Option<Tensor<1>>,
    length: usize,
    max_step_length: usize,
}

impl History {
    pub fn push(&mut self, outcome: &Outcome, info: StepInfo) {
        let (device, offset): (Device, _) = (outcome.losses[0].device(), self.length);
        self.length += outcome.layout.get_length();
        self.max_step_length = self.max_step_length.max(outcome.layout.get_length());
        self.steps.push((outcome.layout.clone(), info));
        let Some(gpu) = find_gpu(&device) else {
            let pseudo_labels =
                outcome.pseudo_labels.iter().flat_map(|(classes, weights)| [classes.clone().float(), weights.clone()]);
            return self.tensors.extend(outcome.losses.iter().cloned().chain(pseudo_labels));
        };
        if self.buffer.as_ref().is_none_or(|buffer| buffer.dims()[0] < self.length) {
            let larger = Tensor::empty([HISTORY_CAPACITY.max(2 * self.length)], &device);
            self.buffer.iter().for_each(|buffer| gpu.copy_into(&larger, 0, buffer));
            self.buffer = Some(larger);
        }
        let Some(buffer) = &self.buffer else { return };
        outcome.losses.iter().zip(offset..).for_each(|(loss, offset)| gpu.copy_into(buffer, offset, loss));
        if let Some((classes, weights)) = &outcome.pseudo_labels {
            let count = outcome.layout.pseudo_label_count;
            gpu.copy_integers_into(buffer, self.length - 2 * count, classes);
            gpu.copy_into(buffer, self.length - count, weights);
        }
    }

    /// Whether another step might outgrow the buffer.
    pub fn is_full(&self) -> bool {
        self.buffer.as_ref().is_some_and(|buffer| self.length + self.max_step_length > buffer.dims()[0])
    }

    /// Waits for the device, and empties the history.
    pub fn read(&mut self) -> Result<Vec<Reading>> {
        let length = std::mem::take(&mut self.length);
        let tensor = match &self.buffer {
            // An aligned length gives a view, and no copy.
            Some(buffer) => buffer.clone().narrow(0, 0, length.next_multiple_of(1024).min(buffer.dims()[0])),
            None => Tensor::cat(std::mem::take(&mut self.tensors), 0),
        };
        let values: Vec<f32> = tensor.try_into_vec_as().map_err(|error| Error::Device(error.to_string()))?;
        let mut rest = &values[..];
        let decode = |(layout, info): (Layout, StepInfo)| {
            let values = rest.split_off(..layout.get_length()).expect("the history has each step's values");
            layout.decode(values, info)
        };
        self.steps.drain(..).map(decode).collect()
    }
}
