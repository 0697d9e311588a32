//! The methods that train no network, in the method slot.

pub mod classical;
pub mod graph;

use crate::config::MethodConfig;
use crate::model::Body;
use crate::task::Task;
use crate::{Config, Result};

/// What any method gives. Probabilities lie item by item.
pub struct Fitted {
    pub body: Body,
    pub spread: Option<Spread>,
    /// Those of the first labeled items of [`Task::shuffled`], each with its label held out, if they come for free.
    pub held_out: Option<Vec<f32>>,
    /// The same method without the pool, if that comes for free.
    pub alone: Option<Box<Fitted>>,
    /// For each unlabeled item, the round that adopted it.
    pub rounds: Option<Vec<Option<usize>>>,
    pub steps: usize,
    pub converged: Option<bool>,
}

/// The labels that a graph has spread to its own items. They stand in place of its model's answers for those.
pub struct Spread {
    /// Rising.
    rows: Vec<usize>,
    probabilities: Vec<f32>,
}

impl Spread {
    pub fn get(&self, row: usize) -> Option<&[f32]> {
        let width = self.probabilities.len() / self.rows.len();
        Some(&self.probabilities[self.rows.binary_search(&row).ok()? * width..][..width])
    }
}

impl From<Body> for Fitted {
    fn from(body: Body) -> Self {
        Self { body, spread: None, held_out: None, alone: None, rounds: None, steps: 0, converged: None }
    }
}

pub fn fit(config: &Config, task: &Task) -> Result<Fitted> {
    match &config.method {
        MethodConfig::Spreading(keys)
        | MethodConfig::Propagation(keys)
        | MethodConfig::Harmonic(keys)
        | MethodConfig::Poisson(keys) => graph::fit(config, keys, task),
        MethodConfig::GraphTeacher(keys) => Ok(classical::graph_teacher(keys, task)),
        MethodConfig::Logistic(keys) => Ok(classical::logistic(keys, task)),
        MethodConfig::SelfTraining(keys) => Ok(classical::self_training(keys, task)),
        MethodConfig::CoTraining(keys) => classical::co_training(keys, task),
        MethodConfig::S3vm(keys) => classical::s3vm(keys, task),
        MethodConfig::Deep(_) => unreachable!("a deep method has a trainer"),
    }
}
