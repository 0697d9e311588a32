//! All that a run needs to go on as if it had never stopped.
//!
//! Data order and augmentation are functions of the step, so no generator's state is here.

use std::time::Duration;

use burn::tensor::Tensor;
use halflit_diagnose::Trouble;
use halflit_ranks as ranks;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::learner::Learner;
use crate::arrays::{Arrays, Format};
use crate::run_folder::{CHECKPOINT, RunFolder};
use crate::{Error, Result};

const FORMAT: Format = Format { name: "checkpoint", version: 1 };

/// Where a run stands.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Steps done.
    pub step: u64,
    pub plan: Plan,
    /// The clock, and the length of the metrics file, at the last save.
    pub seconds: f64,
    pub metrics_bytes: u64,
    /// What the latest stretch of training showed.
    pub troubles: Vec<Trouble>,
    /// The seconds and the rows of each step.
    #[serde(skip)]
    costs: Vec<[f32; 2]>,
    /// On a GPU, the kernels of each step that this process ran.
    #[serde(skip)]
    pub launch_counts: Vec<usize>,
    /// How many of those steps were replayed.
    #[serde(skip)]
    pub replayed_step_count: u64,
}

impl Record {
    pub fn new(plan: Plan) -> Self {
        Self {
            step: 0,
            plan,
            seconds: 0.0,
            metrics_bytes: 0,
            troubles: Vec::new(),
            costs: Vec::new(),
            launch_counts: Vec::new(),
            replayed_step_count: 0,
        }
    }

    pub fn add_step(&mut self, rows: usize) {
        self.step += 1;
        self.costs.push([0.0, rows as f32]);
    }

    /// Corrects the rows of step `step`, counted from 1, once the device has told how many it skipped.
    pub fn subtract_rows(&mut self, step: u64, row_count: usize) {
        let index = self.costs.len() - 1 - (self.step - step) as usize;
        self.costs[index][1] -= row_count as f32;
    }

    pub fn compute_median_launch_count(&self) -> Option<u64> {
        let mut counts = self.launch_counts.clone();
        counts.sort_unstable();
        counts.get(counts.len() / 2).map(|&count| count as u64)
    }

    /// Shares out the time that the last so many steps took.
    pub fn time_last(&mut self, steps: u64, took: Duration) {
        let last = self.costs.iter_mut().rev().take(steps as usize);
        last.for_each(|[seconds, _]| *seconds = took.as_secs_f32() / steps as f32);
    }

    pub fn median_seconds(&self) -> f64 {
        self.median(0).into()
    }

    pub fn median_rows(&self) -> u64 {
        self.median(1) as u64
    }

    pub fn mean_rows(&self) -> f64 {
        self.costs.iter().map(|&[_, rows]| f64::from(rows)).sum::<f64>() / self.costs.len() as f64
    }

    fn median(&self, column: usize) -> f32 {
        let mut values: Vec<f32> = self.costs.iter().map(|cost| cost[column]).collect();
        values.sort_unstable_by(f32::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or_default()
    }
}

/// Names each tensor once, for both saving and loading.
struct State<'a> {
    vectors: Vec<(String, &'a mut Tensor<1>)>,
    matrices: Vec<(String, &'a mut Tensor<2>)>,
}

impl<'a> State<'a> {
    fn of(learner: &'a mut Learner) -> Self {
        let net = &mut learner.net;
        let mut vectors = Vec::new();
        for (group, tensors) in [
            ("student", &mut net.weights),
            ("average", &mut net.average),
            ("earlier", &mut net.earlier),
            ("velocity", &mut learner.optimizer.velocities),
        ] {
            vectors.extend(
                net.student.parameters.iter().map(|parameter| format!("{group}.{}", parameter.name)).zip(tensors),
            );
        }
        let statistics =
            net.student.network.norms().iter().map(|(name, _)| format!("moments.{name}")).zip(&mut net.statistics);
        let method = learner.method.state().into_iter().map(|(name, tensor)| (format!("method.{name}"), tensor));
        let shares = net.guessed_shares.iter_mut().map(|shares| ("guessed_shares".to_owned(), shares));
        Self { vectors, matrices: statistics.chain(method).chain(shares).collect() }
    }
}

pub fn save(folder: &RunFolder, learner: &mut Learner, record: &Record) -> Result<()> {
    let (state, mut arrays) = (State::of(learner), Arrays::new(FORMAT));
    state.vectors.into_iter().for_each(|(name, tensor)| arrays.insert_tensor(name, &tensor.dims(), tensor));
    state.matrices.into_iter().for_each(|(name, tensor)| arrays.insert_tensor(name, &tensor.dims(), tensor));
    arrays.insert("costs", &[record.costs.len(), 2], record.costs.as_flattened().to_vec());
    // A broken state must not replace a sound one.
    if !arrays.all_finite() {
        return Err(Error::Diverged { step: record.step });
    }
    folder.write(CHECKPOINT, &arrays.to_bytes(record))
}

/// Restores the learner, if the leader's folder has a checkpoint.
pub fn load(folder: &RunFolder, learner: &mut Learner) -> Result<Option<Record>> {
    let path = folder.path.join(CHECKPOINT);
    let exists = ranks::is_leader() && path.exists();
    if !ranks::any(exists) {
        return Ok(None);
    }
    let bytes = ranks::leaders(if exists { std::fs::read(&path).map_err(Error::reading(&path))? } else { Vec::new() });
    let ((record, mut arrays), state) = (Arrays::parse::<Record>(&bytes, &path, FORMAT)?, State::of(learner));
    state.vectors.into_iter().try_for_each(|(name, tensor)| arrays.restore(&name, tensor))?;
    state.matrices.into_iter().try_for_each(|(name, tensor)| arrays.restore(&name, tensor))?;
    learner.stage = learner.needs.moment(record.plan.progress(record.step.saturating_sub(1))).stage;
    learner.optimizer.bind_parameters(&mut learner.net);
    Ok(Some(Record { costs: arrays.take_rows("costs", 2)?.as_chunks().0.to_vec(), ..record }))
}
