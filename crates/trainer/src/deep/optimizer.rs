//! The weight update and its schedule.

use std::f64::consts::PI;
use std::mem::take;

use burn::tensor::Tensor;
use halflit_kernels::{Hyperparameters, ParameterStore, Schedule as StepSchedule, Trained, UpdateRule, find_gpu};
use halflit_methods::Net;
use halflit_models::{Parameter, Role};
use rayon::prelude::*;

use crate::config::{self, OptimizerConfig, Schedule};

/// Weights whose update is worth handing to another thread.
const GRAIN: usize = 65_536;

pub struct Optimizer {
    config: OptimizerConfig,
    /// The momentum of each weight.
    pub velocities: Vec<Tensor<1>>,
    /// On a GPU, the buffers of which the weights, velocities and averages are views.
    store: Option<Box<dyn ParameterStore>>,
    schedule: StepSchedule,
}

impl Optimizer {
    pub fn new(config: &OptimizerConfig, net: &mut Net) -> Self {
        // Uploaded, since filling them would compile a kernel for each vector size on a GPU.
        let create_zeros = |weight: &Tensor<1>| Tensor::from_data(&*vec![0.0_f32; weight.dims()[0]], &weight.device());
        let (velocities, schedule) =
            (net.weights.iter().map(create_zeros).collect(), StepSchedule { lr_factor: 0.0, ema_decay: 1.0 });
        let mut optimizer = Self { config: config.clone(), velocities, store: None, schedule };
        optimizer.bind_parameters(net);
        optimizer
    }

    /// On a GPU, moves the weights, velocities and averages into a new store. Call it after replacing any of them.
    pub fn bind_parameters(&mut self, net: &mut Net) {
        let Some(gpu) = find_gpu(&net.weights[0].device()) else { return };
        let rules = Vec::from_iter(net.student.parameters.iter().map(|parameter| self.select_rule(parameter)));
        let parameters = rules.into_iter().zip(self.take_states(net)).collect();
        let store = gpu.create_parameter_store(parameters, self.get_hyperparameters(), net.dtype);
        let views = store.create_views().into_iter().map(|views| (views.state, (views.buffers, views.average_buffers)));
        let states;
        (states, (net.buffers, net.average_buffers)) = views.collect();
        self.put_states(net, states);
        self.store = Some(store);
    }

    /// Sets the schedule of the next [`Self::update`], or of its next replay.
    pub fn set_schedule(&mut self, schedule: StepSchedule) {
        self.schedule = schedule;
        self.store.iter().for_each(|store| store.set_schedule(schedule));
    }

    /// Takes one step, and moves the average after it.
    pub fn update(&mut self, net: &mut Net, gradients: Vec<Tensor<1>>) {
        if let (Some(store), Some(gpu)) = (&self.store, find_gpu(&gradients[0].device())) {
            let buffers = net.buffers.iter().flat_map(|buffers| &buffers.gradient);
            buffers.zip(&gradients).for_each(|(buffer, gradient)| gpu.copy_into(buffer, 0, gradient));
            return store.step();
        }
        let (states, parameters) = (self.take_states(net), &net.student.parameters);
        let rules = Vec::from_iter(parameters.iter().map(|parameter| self.select_rule(parameter)));
        // Threads cost more than a little SGD.
        let is_light =
            self.config.name == config::Optimizer::Sgd && parameters.iter().all(|parameter| parameter.count() < GRAIN);
        let (constants, schedule) = (self.get_hyperparameters(), self.schedule);
        let updates =
            (rules, states, gradients).into_par_iter().with_min_len(if is_light { parameters.len() } else { 1 });
        let states = updates.map(|(rule, state, gradient)| rule.apply(state, gradient, constants, schedule)).collect();
        self.put_states(net, states);
    }

    /// Takes ownership, so that the CPU updates the tensors in place.
    fn take_states(&mut self, net: &mut Net) -> Vec<Trained> {
        let states = take(&mut net.weights).into_iter().zip(take(&mut self.velocities)).zip(take(&mut net.average));
        states.map(|((weight, velocity), average)| Trained { weight, velocity, average }).collect()
    }

    fn put_states(&mut self, net: &mut Net, states: Vec<Trained>) {
        (net.weights, self.velocities, net.average) =
            states.into_iter().map(|state| (state.weight, state.velocity, state.average)).collect();
    }

    fn select_rule(&self, parameter: &Parameter) -> UpdateRule {
        match (parameter.role, self.config.name, parameter.shape.last()) {
            (Role::Hidden, config::Optimizer::Muon, Some(&column_count)) => UpdateRule::Muon { column_count },
            (role, ..) => UpdateRule::Sgd { decays: role != Role::Vector },
        }
    }

    fn get_hyperparameters(&self) -> Hyperparameters {
        Hyperparameters {
            learning_rate: self.config.rate.0,
            muon_learning_rate: self.config.muon_rate.0,
            momentum: self.config.momentum.0,
            weight_decay: self.config.weight_decay.0,
        }
    }

    pub fn rate_share(&self, progress: f64) -> f64 {
        let fall = match self.config.schedule {
            Schedule::Cosine => (7.0 * PI * progress / 16.0).cos(),
            Schedule::Linear => 1.0 - progress,
        };
        // The rise starts at a tenth, so that the first step is not wasted.
        let warmup = self.config.warmup.0;
        if progress < warmup { fall * (0.1 + 0.9 * progress / warmup) } else { fall }
    }
}
