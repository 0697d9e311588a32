//! From a task to the model to keep: the method, the labels alone, and the choice between them.

use crate::compute::Compute;
use crate::config::MethodConfig;
use crate::deep::{Clock, Pair, Record, Trained, Trainer};
use crate::experiment::HeldOut;
use crate::judge::{Judge, Judgement};
use crate::model::Body;
use crate::predictions::{as_text, to_csv};
use crate::run_folder::{self, RunFolder};
use crate::shallow::{self, Fitted};
use crate::task::Task;
use crate::{Config, Observer, Result};

pub struct Learning<'a> {
    config: &'a Config,
    task: &'a Task<'a>,
    compute: &'a Compute,
    test_rows: usize,
    judge: Judge<'a>,
    job: Job<'a>,
}

enum Job<'a> {
    Deep(Box<Trainer<'a>>),
    Done(Box<Fitted>),
}

pub struct Learnt {
    pub judgement: Judgement,
    pub course: Course,
}

/// How it went.
pub struct Course {
    pub steps: u64,
    /// A network's.
    pub record: Option<Record>,
    /// The labels-only network's.
    pub labels_only_steps: Option<u64>,
    pub gives_verdict: bool,
}

impl<'a> Learning<'a> {
    /// Whatever can be refused is refused here, before a folder is made.
    pub fn new(
        config: &'a Config,
        task: &'a Task<'a>,
        compute: &'a Compute,
        test: Option<&HeldOut>,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let judge = Judge::new(config, task, compute, test.is_some())?;
        let job = match &config.method {
            MethodConfig::Deep(method) => {
                Job::Deep(Box::new(Trainer::new(config, &**method, task, compute, observer)?))
            }
            _ => Job::Done(Box::new(shallow::fit(config, task)?)),
        };
        Ok(Self { config, task, compute, test_rows: test.map_or(0, |test| test.labeled.len()), judge, job })
    }

    pub fn finish(self, folder: &RunFolder, clock: &mut Clock, observer: &mut dyn Observer) -> Result<Learnt> {
        let Self { config, task, compute, test_rows, judge, job } = self;
        let (fitted, record, labels_only, labels_only_steps) = match job {
            Job::Done(fitted) => (write_steps(folder, task, &fitted).map(|()| *fitted)?, None, None, None),
            Job::Deep(trainer) => {
                let pair = Pair { config, task, compute, folder, test_rows };
                let Trained { network, record, baseline, baseline_steps } =
                    pair.train(*trainer, judge.needs_baseline(), clock, observer)?;
                (
                    Fitted { steps: record.step as usize, ..Body::Network(network).into() },
                    Some(record),
                    baseline,
                    baseline_steps,
                )
            }
        };
        let course =
            Course { steps: fitted.steps as u64, record, labels_only_steps, gives_verdict: judge.gives_verdict() };
        let mut judgement = judge.decide(fitted, labels_only)?;
        config.answers.min_precision.iter().try_for_each(|least| judgement.saved.model.hold_to_precision(least.0))?;
        Ok(Learnt { judgement, course })
    }
}

/// What a method without a network has to say of its steps.
fn write_steps(folder: &RunFolder, task: &Task, fitted: &Fitted) -> Result<()> {
    if let Some(rounds) = &fitted.rounds {
        let items = task.unlabeled.iter().zip(rounds).map(|(&row, round)| (as_text(&task.training.ids[row]), round));
        folder.write(run_folder::ROUNDS, &to_csv(&["id", "round"], items))?;
    }
    let line = serde_json::json!({ "step": fitted.steps, "converged": fitted.converged });
    folder.write(run_folder::METRICS, format!("{line}\n").as_bytes())
}
