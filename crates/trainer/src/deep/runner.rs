//! Runs steps eagerly, or on a GPU as one graph that is recorded once and then replayed.
//!
//! A graph repeats its launches on the same buffers. The batch, the schedule and all state therefore stay in fixed
//! buffers, which the host overwrites between replays.

use burn::tensor::{Device, Tensor};
use halflit_kernels::{Gpu, Graph, find_gpu};
use halflit_methods::{Batch, MethodKeys};
use halflit_ranks as ranks;

use super::Design;
use super::learner::{Learner, copy_if_on_gpu};
use super::outcome::{History, Outcome, StepInfo};
use crate::compute::Compute;
use crate::{Config, Error, Result};

/// Whether a run's steps are replayed. Other crates' models may upload or read back, and so do exchanges between ranks.
pub fn can_replay(config: &Config, method: &dyn MethodKeys, compute: &Compute) -> bool {
    let is_static =
        method.supports_replay() && method.needs().stages.len() == 1 && Design::of(config).built_in().is_some();
    config.train.replay && find_gpu(&compute.device).is_some_and(Gpu::can_capture) && is_static && ranks::count() == 1
}

pub struct StepRunner {
    pub history: History,
    device: Device,
    mode: Mode,
}

#[expect(clippy::large_enum_variant, reason = "a run has one")]
enum Mode {
    Eager,
    /// The first step leaves the memory pool and the state's buffers as every later step does.
    BeforeFirstStep,
    BeforeCapture,
    Replaying(Recording),
}

struct Recording {
    graph: Box<dyn Graph>,
    /// Each replay overwrites its tensors.
    outcome: Outcome,
    launch_count: usize,
}

/// What one step cost.
pub struct StepCost {
    /// The rows sent forward.
    pub rows: usize,
    /// The kernels of a replayed graph, which the GPU's count of launches lacks.
    pub replayed_launch_count: Option<usize>,
}

impl StepRunner {
    /// With `replays`, every batch must be in the same buffers.
    pub fn new(device: &Device, replays: bool) -> Self {
        Self {
            history: History::default(),
            device: device.clone(),
            mode: if replays { Mode::BeforeFirstStep } else { Mode::Eager },
        }
    }

    /// Queues the step after `done` others, and adds its outcome to the history.
    pub fn run_step(&mut self, learner: &mut Learner, batch: &Batch, done: u64, progress: f64) -> Result<StepCost> {
        if matches!(self.mode, Mode::BeforeFirstStep) {
            learner.get_replaced_state().for_each(|tensor| *tensor = copy_if_on_gpu(tensor));
            learner.net.device_progress = Some(Tensor::empty([1], &self.device));
        }
        learner.prepare_step(done, progress);
        let lr_factor = learner.get_lr_factor(progress);
        let mut finish_step = |outcome: &Outcome, replayed_launch_count| {
            self.history
                .push(outcome, StepInfo { step: done + 1, lr_factor, unlabeled_indices: batch.pool_places.clone() });
            StepCost { rows: outcome.rows, replayed_launch_count }
        };
        match (&self.mode, find_gpu(&self.device)) {
            (Mode::Eager, _) | (_, None) => Ok(finish_step(&learner.run_prepared_step(batch, done, progress), None)),
            (Mode::BeforeFirstStep, Some(gpu)) => {
                self.mode = Mode::BeforeCapture;
                Ok(finish_step(&run_in_place(gpu, learner, batch, done, progress), None))
            }
            (Mode::BeforeCapture, Some(gpu)) => {
                let (mut cost, mut recorded) = (None, None);
                let graph = gpu.capture_graph(&self.device, &mut |is_recording| {
                    let first_launch = gpu.get_launch_count();
                    let outcome = run_in_place(gpu, learner, batch, done, progress);
                    if is_recording {
                        recorded = Some((outcome, gpu.get_launch_count() - first_launch));
                    } else {
                        cost = Some(finish_step(&outcome, None));
                    }
                });
                let describe = |reason| format!("recording a step failed: {reason}. Set train.replay to false.");
                let graph = graph.map_err(describe).map_err(Error::Device)?;
                let (cost, (outcome, launch_count)) = cost.zip(recorded).expect("a capture runs the step twice");
                self.mode = Mode::Replaying(Recording { graph, outcome, launch_count });
                Ok(cost)
            }
            (Mode::Replaying(recording), Some(_)) => {
                recording.graph.replay().map_err(Error::Device)?;
                Ok(finish_step(&recording.outcome, Some(recording.launch_count)))
            }
        }
    }
}

/// Runs a step, and copies the state that it replaced back into the buffers that it read.
fn run_in_place(gpu: &dyn Gpu, learner: &mut Learner, batch: &Batch, done: u64, progress: f64) -> Outcome {
    let buffers = Vec::from_iter(learner.get_replaced_state().map(|tensor| tensor.clone()));
    let outcome = learner.run_prepared_step(batch, done, progress);
    for (tensor, buffer) in learner.get_replaced_state().zip(buffers) {
        gpu.copy_into(&buffer.clone().flatten(0, 1), 0, &tensor.clone().flatten(0, 1));
        *tensor = buffer;
    }
    outcome
}
