//! Trains the method's network, and then the labels-only one, within one length.

use halflit_methods::range::Count;

use super::baseline::labels_only;
use super::{Classifier, Clock, Record, Rest, Trainer};
use crate::compute::Compute;
use crate::config::MethodConfig;
use crate::run_folder::RunFolder;
use crate::task::Task;
use crate::{Config, Error, Observer, Result};

pub struct Trained {
    pub network: Classifier,
    pub record: Record,
    /// The labels-only network with its config, if that was wanted.
    pub baseline: Option<(Classifier, Config)>,
    pub baseline_steps: Option<u64>,
}

pub struct Pair<'a> {
    pub config: &'a Config,
    pub task: &'a Task<'a>,
    pub compute: &'a Compute,
    pub folder: &'a RunFolder,
    pub test_rows: usize,
}

impl Pair<'_> {
    /// Also writes the config that repeats both by count.
    pub fn train(
        self,
        trainer: Trainer,
        with_baseline: bool,
        clock: &mut Clock,
        observer: &mut dyn Observer,
    ) -> Result<Trained> {
        let task = self.task.labels_only();
        let estimate = labels_only(self.config, &task, None);
        let held_out = self.test_rows + task.training.val().map_or(0, |(_, labeled)| labeled.len());
        let rows = task.training.split.unlabeled.len() + held_out * (1 + usize::from(with_baseline));
        let rest = Rest { rows, baseline: with_baseline.then_some(&estimate), is_baseline: false };
        let (network, record) = trainer.run(self.folder, clock, rest, observer)?;

        let mut by_count = self.config.clone();
        let by_clock = by_count.train.budget.take().is_some();
        if by_clock {
            (by_count.train.steps, by_count.train.plan) = (Some(Count(record.step as usize)), record.plan.legs.clone());
        }
        let (alone, mut baseline, mut baseline_steps) = (labels_only(self.config, &task, Some(&record)), None, None);
        if let (true, MethodConfig::Deep(method)) = (with_baseline, &alone.method) {
            let trainer = Trainer::new(&alone, &**method, &task, self.compute, observer)?;
            let rest = Rest { rows, baseline: None, is_baseline: true };
            let (network, own) =
                trainer.run(&self.folder.for_baseline()?, clock, rest, observer).map_err(|error| match error {
                    Error::Stopped { .. } => Error::Stopped { step: record.step, out: self.folder.path.clone() },
                    error => error,
                })?;
            if by_clock {
                by_count.verdict.plan = own.plan.legs;
            }
            (baseline, baseline_steps) = (Some((network, alone.clone())), Some(own.step));
        }
        self.folder.write_config(&by_count)?;
        Ok(Trained { network, record, baseline, baseline_steps })
    }
}
