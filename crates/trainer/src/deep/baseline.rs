//! The same network on the labels alone, for the verdict.

use halflit_methods::range::Count;

use super::{Design, Record};
use crate::Config;
use crate::task::Task;

/// Passes over the labels after which they teach no more, and the fewest steps that count as so many.
const ENOUGH: (usize, usize) = (500, 300);
/// The most of a budget's training time that it gets.
pub const SHARE: f64 = 1.0 / 6.0;
/// Weights × rows × steps that take about a second, and the fewest labels that are worth five times that.
const QUICK: (usize, usize) = (20_000_000_000, 20);

/// The run's config, for the labels alone. With a budget, `train.steps` is the most that it takes.
/// Without the method's `record`, it is an estimate.
pub fn labels_only(config: &Config, task: &Task, record: Option<&Record>) -> Config {
    let mut own = config.for_labels_alone(task.training.preprocess.has_embeddings());
    // Averages that suit a million steps would still hold the first weights.
    own.train.ema_warmup = true;
    own.train.recalibrate.0 = own.train.recalibrate.0.max(2048);
    let enough = (ENOUGH.0 * task.labeled.len() / (own.train.batch.0 * own.train.ranks())).max(ENOUGH.1);
    let affordable = config.train.steps.map(|steps| {
        ((steps.0 as f64 / 4.0 / step_cost(config, &own, record)).ceil() as usize)
            .max(fair_steps(steps.0 as u64) as usize)
    });
    let planned = config.verdict.plan.last().map(|leg| leg[1] as usize);
    own.train.steps = Some(Count(planned.unwrap_or(enough.min(affordable.unwrap_or(enough)))));
    own.train.plan = config.verdict.plan.clone();
    own
}

/// With fewer, beside a method that took so many, it may lose for want of training alone.
pub fn fair_steps(method_steps: u64) -> u64 {
    method_steps.min(ENOUGH.1 as u64)
}

/// The time of a labels-only step as a share of the method's.
pub fn step_cost(method: &Config, alone: &Config, record: Option<&Record>) -> f64 {
    let (batch, pool) = (method.train.batch.0 as f64, method.train.pool_batch() as f64);
    // One view may have gone forward only, which is a third of the work.
    let rows =
        record.map_or(batch + pool, |record| record.mean_rows() / method.train.ranks() as f64 - 2.0 / 3.0 * pool);
    // Part of a step's time goes on the weights, whatever its rows.
    (alone.train.batch.0 as f64 / rows).max(0.5)
}

/// Whether a network is cheap enough to cross-validate. A budget has no time for that.
pub fn is_quick(config: &Config, task: &Task) -> bool {
    let train = &config.train;
    let is_plain =
        train.plan.is_empty() && config.model.finetune.0 == 0 && !config.has_convolutions() && train.ranks() == 1;
    let Some(steps) = train.steps.filter(|_| is_plain && task.labeled.len() >= QUICK.1) else { return false };
    let rows = steps.0.saturating_mul(train.batch.0 + 2 * train.pool_batch());
    let network = Design::of(config).build(&task.training.preprocess, task.classes());
    network.is_ok_and(|network| network.weight_count().saturating_mul(rows) <= QUICK.0)
}
