//! Everything that one step changes.

use std::sync::Arc;

use burn::tensor::Tensor;
use halflit_data::random::{Purpose, stream};
use halflit_kernels::{Schedule, find_gpu, sum_over_ranks};
use halflit_methods::{Batch, Draws, Loss, Method, MethodKeys, Needs, Net, Step, Student, Task};
use halflit_ranks as ranks;

use super::optimizer::Optimizer;
use super::outcome::Outcome;
use super::{Classifier, Design};
use crate::Config;
use crate::compute::Compute;

pub struct Learner {
    pub net: Net,
    pub method: Box<dyn Method>,
    pub optimizer: Optimizer,
    pub needs: Needs,
    /// That of the last step.
    pub stage: usize,
    config: Config,
    compute: Compute,
}

impl Learner {
    pub fn new(
        config: &Config,
        method: &dyn MethodKeys,
        student: Arc<Student>,
        weights: Vec<Tensor<1>>,
        task: &Task,
        compute: &Compute,
    ) -> Self {
        let needs = method.needs();
        let mut net = Net {
            average: weights.clone(),
            earlier: if needs.stages.len() > 1 { weights.clone() } else { Vec::new() },
            weights,
            statistics: student.network.first_statistics(&compute.device),
            norm_momentum: config.model.norm_momentum.0 as f32,
            student,
            dtype: compute.dtype(),
            guessed_shares: None,
            buffers: Vec::new(),
            average_buffers: Vec::new(),
            counts_rows_on_device: compute.is_gpu() && Design::of(config).built_in().is_some(),
            device_progress: None,
        };
        Self {
            method: method.build(task),
            optimizer: Optimizer::new(&config.optimizer, &mut net),
            net,
            needs,
            stage: 0,
            config: config.clone(),
            compute: compute.clone(),
        }
    }

    /// Learns from one batch. `done` steps came before.
    pub fn step(&mut self, batch: &Batch, done: u64, progress: f64) -> Outcome {
        self.prepare_step(done, progress);
        self.run_prepared_step(batch, done, progress)
    }

    /// Does the part of a step that the host decides and a graph cannot record: the stage and the schedule.
    pub fn prepare_step(&mut self, done: u64, progress: f64) {
        let moment = self.needs.moment(progress);
        if std::mem::replace(&mut self.stage, moment.stage) != moment.stage {
            // On a GPU these stay views of the old optimizer's store, which nothing updates again.
            self.net.earlier = self.net.weights.clone();
            self.optimizer = Optimizer::new(&self.config.optimizer, &mut self.net);
        }
        self.optimizer
            .set_schedule(Schedule { lr_factor: self.get_lr_factor(progress), ema_decay: self.ema_decay(done) });
        if let (Some(buffer), Some(gpu)) = (&self.net.device_progress, find_gpu(&self.compute.device)) {
            gpu.write_floats(buffer, vec![moment.progress as f32]);
        }
    }

    /// Does the rest of a step.
    pub fn run_prepared_step(&mut self, batch: &Batch, done: u64, progress: f64) -> Outcome {
        let mut draws = stream(self.config.seed, Purpose::Method, done, ranks::rank() as u64);
        let (loss, step) = self.loss(&mut draws, batch, progress);
        let (rows, has_skipped_rows, mut gradients) =
            (step.rows(), step.has_skipped_rows(), step.gradients(loss.total()));
        if ranks::count() > 1 {
            average_over_ranks(&mut gradients, &mut self.net.statistics);
        }
        self.optimizer.update(&mut self.net, gradients);
        Outcome::new(loss, rows, has_skipped_rows)
    }

    /// Runs the method on a batch.
    pub fn loss<'a>(&'a mut self, draws: &'a mut dyn Draws, batch: &Batch, progress: f64) -> (Loss, Step<'a>) {
        let mut step = Step::new(&mut self.net, self.needs.moment(progress), draws);
        let embedded = self.needs.blends.then(|| step.embed(batch.clone()));
        (self.method.loss(&mut step, embedded.as_ref().unwrap_or(batch)), step)
    }

    /// Returns the learning rate as a fraction of its peak.
    pub fn get_lr_factor(&self, progress: f64) -> f64 {
        let moment = self.needs.moment(progress);
        self.needs.stages[moment.stage].rate * self.optimizer.rate_share(moment.progress)
    }

    /// Returns the tensors that a step replaces instead of updating them in place.
    pub fn get_replaced_state(&mut self) -> impl Iterator<Item = &mut Tensor<2>> {
        self.method.state().into_iter().map(|(_, tensor)| tensor).chain(&mut self.net.guessed_shares)
    }

    fn ema_decay(&self, done: u64) -> f64 {
        let warming = if self.config.train.ema_warmup { (done + 1) as f64 / (done + 10) as f64 } else { 1.0 };
        self.config.train.ema_decay.0.min(warming)
    }

    /// The averaged weights with the student's statistics.
    pub fn classifier(&self) -> Classifier {
        let network = self.net.student.network.clone();
        Classifier {
            design: Design::of(&self.config),
            weights: self.net.average[..network.parameters().len()].to_vec(),
            network,
            statistics: self.net.statistics.iter().map(copy_if_on_gpu).collect(),
            device: self.compute.device.clone(),
        }
    }
}

/// Returns a tensor that a GPU's in-place updates of the original do not change, and the reverse.
pub fn copy_if_on_gpu(tensor: &Tensor<2>) -> Tensor<2> {
    match find_gpu(&tensor.device()) {
        Some(gpu) => gpu.copy(&tensor.clone().flatten(0, 1)).reshape(tensor.dims()),
        None => tensor.clone(),
    }
}

/// In one exchange.
fn average_over_ranks(gradients: &mut [Tensor<1>], statistics: &mut [Tensor<2>]) {
    let flat = gradients.iter().cloned().chain(statistics.iter().map(|moments| moments.clone().flatten(0, 1)));
    let (means, mut end) = (sum_over_ranks(Tensor::cat(flat.collect(), 0)) / ranks::count() as f64, 0);
    let mut next = |count: usize| {
        end += count;
        means.clone().narrow(0, end - count, count)
    };
    gradients.iter_mut().for_each(|gradient| *gradient = next(gradient.dims()[0]));
    statistics.iter_mut().for_each(|moments| *moments = next(moments.shape().num_elements()).reshape(moments.dims()));
}
