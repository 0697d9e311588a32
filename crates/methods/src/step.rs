//! The ways in which a method may run the network.

use std::ops::Range;

use burn::tensor::{Int, Tensor, TensorData};
use halflit_kernels::{ParameterBuffers, find_gpu};
use halflit_models::{Mode, Pass};

use crate::parts::PseudoLabels;
use crate::{Batch, Draws, Moment, Net};

/// What a pass does to the running statistics. Every pass normalises by its own batch.
#[derive(Clone, Copy, Debug)]
pub enum Statistics {
    /// Moves them.
    Update,
    /// Leaves them alone.
    Keep,
}

/// What a pass gives for some rows.
#[derive(Clone)]
pub struct Output {
    /// `[rows, classes]`.
    pub logits: Tensor<2>,
    /// Of the whole pass, which few methods read.
    features: Tensor<2>,
    rows: Range<usize>,
}

impl Output {
    /// What the classifier reads, `[rows, width]`.
    pub fn features(&self) -> Tensor<2> {
        self.features.clone().narrow(0, self.rows.start, self.rows.len())
    }

    /// The same, without gradients.
    pub fn detached(&self) -> Self {
        let [logits, features] = [&self.logits, &self.features].map(|tensor| tensor.clone().without_autodiff());
        Self { logits, features, rows: self.rows.clone() }
    }
}

/// A method's access to the network for one step.
pub struct Step<'a> {
    pub(crate) net: &'a mut Net,
    tracked: Vec<Tensor<1>>,
    moment: Moment,
    /// Random numbers that depend on the seed and the step alone.
    pub draws: &'a mut dyn Draws,
    /// Whether inputs have been through the encoder.
    is_embedded: bool,
    rows: usize,
    /// Whether `rows` includes rejected rows, which the device skipped.
    has_skipped_rows: bool,
}

/// What a pass runs with.
struct Weights {
    values: Vec<Tensor<1>>,
    buffers: Vec<ParameterBuffers>,
    active_rows: Option<Tensor<1, Int>>,
}

impl Weights {
    fn new(values: &[Tensor<1>], buffers: &[ParameterBuffers]) -> Self {
        Self { values: values.to_vec(), buffers: buffers.to_vec(), active_rows: None }
    }
}

impl<'a> Step<'a> {
    /// Starts a step.
    pub fn new(net: &'a mut Net, moment: Moment, draws: &'a mut dyn Draws) -> Self {
        let tracked = net.weights.iter().map(|weight| weight.clone().autodiff().require_grad()).collect();
        Self { net, tracked, moment, draws, is_embedded: false, rows: 0, has_skipped_rows: false }
    }

    /// Runs the student, with gradients.
    pub fn student(&mut self, rows: Tensor<2>, statistics: Statistics) -> Output {
        self.run(Weights::new(&self.tracked, &self.net.buffers), rows.autodiff(), statistics)
    }

    /// Runs the student on the accepted rows alone, with gradients. Returns their logits and pseudo-labels, if any.
    ///
    /// Where rows are counted on the device, the rejected rows follow, with a weight of 0 and without being computed.
    pub fn run_accepted_rows(
        &mut self,
        view: &Tensor<2>,
        pseudo_labels: &PseudoLabels,
    ) -> Option<(Tensor<2>, PseudoLabels)> {
        let (indices, active_rows) = match find_gpu(&view.device()).filter(|_| self.net.counts_rows_on_device) {
            Some(gpu) => {
                let (indices, count) = gpu.partition_positive(&pseudo_labels.accepted.clone().flatten(0, 1));
                (indices, Some(count))
            }
            None => (pseudo_labels.find_accepted_rows()?, None),
        };
        self.has_skipped_rows = active_rows.is_some();
        let weights = Weights { active_rows, ..Weights::new(&self.tracked, &self.net.buffers) };
        let output = self.run(weights, view.clone().select(0, indices.clone()).autodiff(), Statistics::Keep);
        Some((output.logits, pseudo_labels.select_rows(&indices)))
    }

    /// Runs the student once over several parts, which share their batch statistics and move the running ones.
    pub fn student_jointly<'t>(&mut self, parts: impl IntoIterator<Item = &'t Tensor<2>>) -> Vec<Output> {
        let parts: Vec<_> = parts.into_iter().cloned().collect();
        let (all, mut end) = (self.student(Tensor::cat(parts.clone(), 0), Statistics::Update), 0);
        let part = |part: Tensor<2>| {
            let rows = end..end + part.dims()[0];
            end = rows.end;
            Output {
                logits: all.logits.clone().narrow(0, rows.start, rows.len()),
                features: all.features.clone(),
                rows,
            }
        };
        parts.into_iter().map(part).collect()
    }

    /// Runs the student, without gradients.
    pub fn guess(&mut self, rows: Tensor<2>, statistics: Statistics) -> Output {
        self.run(Weights::new(&self.net.weights, &self.net.buffers), rows.without_autodiff(), statistics)
    }

    /// Runs the moving average, without gradients.
    pub fn teacher(&mut self, rows: Tensor<2>) -> Output {
        self.run(Weights::new(&self.net.average, &self.net.average_buffers), rows.without_autodiff(), Statistics::Keep)
    }

    /// Runs the student as the stage before this one left it, without gradients.
    pub fn earlier(&mut self, rows: Tensor<2>) -> Output {
        self.run(Weights::new(&self.net.earlier, &[]), rows.without_autodiff(), Statistics::Keep)
    }

    /// Runs one of [`crate::Needs::heads`] on an output's features, with gradients if that has them.
    pub fn head(&mut self, index: usize, output: &Output) -> Tensor<2> {
        let ((head, places), features) = (&self.net.student.heads[index], output.features());
        let weights = &if features.is_autodiff() { &self.tracked } else { &self.net.weights }[places.clone()];
        head.forward(&mut Pass::new(weights, &mut [], Mode::Quiet, self.net.dtype), features)
    }

    /// The gradient, with respect to the student's input, of a loss on its logits. None of it reaches the weights.
    pub fn input_gradient(&mut self, rows: Tensor<2>, loss: impl FnOnce(Tensor<2>) -> Tensor<1>) -> Tensor<2> {
        let (rows, fixed) = (rows.without_autodiff().autodiff().require_grad(), self.net.weights.iter().cloned());
        let logits = self
            .run(Weights::new(&Vec::from_iter(fixed.map(Tensor::autodiff)), &[]), rows.clone(), Statistics::Keep)
            .logits;
        rows.grad_remove(&mut loss(logits).backward()).expect("the input reaches the loss")
    }

    /// Puts numbers on the device.
    pub fn tensor(&self, values: Vec<f32>, dims: [usize; 2]) -> Tensor<2> {
        Tensor::from_data(TensorData::new(values, dims), &self.net.weights[0].device())
    }

    /// Its place in [`crate::Needs::stages`].
    pub fn stage(&self) -> usize {
        self.moment.stage
    }

    /// Rises from 0 to 1 over the first `share` of the stage.
    pub fn ramp(&self, share: f64) -> f64 {
        if self.moment.progress < share { self.moment.progress / share } else { 1.0 }
    }

    /// Multiplies a term by [`Self::ramp`], in a way that a replayed step can repeat.
    pub fn apply_ramp(&self, term: Tensor<1>, fraction: f64) -> Tensor<1> {
        match self.net.device_progress.clone().filter(|_| fraction > 0.0) {
            Some(progress) => term * (progress / fraction).clamp_max(1.0),
            None => term * self.ramp(fraction),
        }
    }

    /// Whether [`Self::rows`] includes the rejected rows of [`Self::run_accepted_rows`].
    pub fn has_skipped_rows(&self) -> bool {
        self.has_skipped_rows
    }

    /// The rows sent forward so far.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Takes a batch through the encoder that learns, if there is one. All later passes start from there.
    pub fn embed(&mut self, mut batch: Batch) -> Batch {
        let mut pass = Pass::new(&self.tracked, &mut [], Mode::Quiet, self.net.dtype);
        for rows in batch.labeled_views.iter_mut().chain(&mut batch.views).chain([&mut batch.labeled]) {
            *rows = self.net.student.network.embed(&mut pass, rows.clone());
        }
        self.is_embedded = true;
        batch
    }

    /// Ends the step, with the gradient of each of the student's weights.
    pub fn gradients(self, loss: Tensor<1>) -> Vec<Tensor<1>> {
        let mut gradients = loss.backward();
        let get_gradient = |(index, tracked): (usize, &Tensor<1>)| {
            // On a GPU, fused layers have added theirs to the buffer, and only stock operations report to autodiff.
            let buffer = self.net.buffers.get(index).and_then(|buffers| buffers.gradient.clone());
            let parts = buffer.into_iter().chain(tracked.grad_remove(&mut gradients));
            parts.reduce(Tensor::add).unwrap_or_else(|| self.net.weights[index].zeros_like())
        };
        self.tracked.iter().enumerate().map(get_gradient).collect()
    }

    fn run(&mut self, weights: Weights, rows: Tensor<2>, statistics: Statistics) -> Output {
        let mode = match statistics {
            Statistics::Update => Mode::Train { momentum: self.net.norm_momentum },
            Statistics::Keep => Mode::Quiet,
        };
        let (network, [count, _]) = (&self.net.student.network, rows.dims());
        let pass = Pass::new(&weights.values, &mut self.net.statistics, mode, self.net.dtype);
        let mut pass = Pass { buffers: &weights.buffers, active_rows: weights.active_rows, ..pass };
        let embedded = if self.is_embedded { rows } else { network.embed(&mut pass, rows) };
        let features = network.features(&mut pass, embedded);
        self.rows += count;
        Output { logits: network.classify(&mut pass, features.clone()), features, rows: 0..count }
    }
}
