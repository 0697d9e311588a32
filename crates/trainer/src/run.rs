//! A run from start to finish: data, method, the labels alone, the model to save, results.

use std::time::Instant;

use halflit_data::Abandon;
use halflit_ranks as ranks;

use crate::compute::Compute;
use crate::deep::Clock;
use crate::error::invalid;
use crate::events::Events;
use crate::experiment::{Experiment, Use};
use crate::learning::{Learning, Learnt};
use crate::results::Results;
use crate::run_folder::{self, RunFolder};
use crate::task::Task;
use crate::{Config, Error, Observer, Result, Summary, report};

/// Trains as the config says and fills the run folder.
pub fn train(config: &Config, observer: &mut dyn Observer) -> Result<Summary> {
    guarded(config, |compute, clock| run(config, compute, clock, observer))
}

/// Checks the config, and runs `work` on its device and threads.
pub(crate) fn guarded<T: Send>(config: &Config, work: impl FnOnce(&Compute, Clock) -> Result<T> + Send) -> Result<T> {
    let clock = Clock { started: Instant::now(), earlier: 0.0 };
    config.check()?;
    if config.train.ranks() != ranks::count() {
        invalid!(
            "train.ranks is {}, and this job has {} process(es). Start as many with mpirun, or set it to default.",
            config.train.ranks(),
            ranks::count()
        );
    }
    let compute = Compute::open_for_run(config)?;
    on_threads(config, || compute.guarded(config.train.batch.0, || work(&compute, clock)))
}

/// Runs `work` on as many threads as the config says.
pub fn on_threads<T: Send>(config: &Config, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let (abandon, threads) = (Abandon::current(), config.threads.map_or(0, |threads| threads.0));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).start_handler(move |_| abandon.heed()).build() {
        Ok(pool) => pool.install(work),
        Err(error) => invalid!("cannot start the threads: {error}. Lower --threads."),
    }
}

fn run(config: &Config, compute: &Compute, mut clock: Clock, observer: &mut dyn Observer) -> Result<Summary> {
    RunFolder::check(config)?;
    let Experiment { training, test, fingerprints, audit } =
        Experiment::load(config, &compute.encoder_device, Use::Train)?;
    audit.lines().iter().for_each(|line| tracing::warn!("audit: {line}"));
    let task = Task::of(config, &training);
    let learning = Learning::new(config, &task, compute, test.as_ref(), observer)?;
    // The caller may have started again by now, in the same folder.
    Abandon::check();
    let folder = RunFolder::open(config, fingerprints)?;
    observer.opened(&folder.path);
    let finished = ranks::leaders(std::fs::read(folder.path.join(run_folder::SUMMARY)).unwrap_or_default());
    if let Ok(summary) = serde_json::from_slice(&finished) {
        tracing::info!("the run in {} has already finished", folder.path.display());
        return Ok(summary);
    }
    folder.write_config(config)?;
    if config.data.makes_split() {
        folder.write(run_folder::SPLIT, &training.split_csv())?;
    }
    if !audit.cases.is_empty() {
        folder.write(run_folder::AUDIT, &audit.to_csv())?;
    }

    let Learnt { mut judgement, course } = learning.finish(&folder, &mut clock, observer)?;
    let steps = course.steps;
    // Every figure comes from the file's bytes, so that `eval` finds the same.
    judgement.saved.model = judgement.saved.model.save_in(&folder, compute)?;

    let (saved, unlabeled) = (&judgement.saved, &training.split.unlabeled);
    let pool = saved.model.guesses_by_all_ranks(saved.items(&training), unlabeled, || observer.should_stop(steps));
    let pool = pool.ok_or_else(|| Error::Stopped { step: steps, out: folder.path.clone() })?;
    let results = Results::new(&task, judgement, pool, test, audit);
    folder.write(run_folder::LABELS, &results.labels().to_csv())?;
    let mut summary = results.summary(config, &course, compute, clock.seconds());
    if !ranks::is_leader() {
        return Ok(summary);
    }
    folder.write(run_folder::REPORT, report::of_run(config, &results, &summary, &folder.path).as_bytes())?;
    let figures = summary.figures().map(|(name, share)| (format!("result/{name}"), share));
    Events::open(&folder.path, steps)?.add(steps, figures)?;
    summary.seconds = clock.seconds();
    // Last, since it marks the run as finished.
    folder.write(run_folder::SUMMARY, format!("{:#}\n", serde_json::json!(summary)).as_bytes())?;
    tracing::info!("the model, labels.csv and report.html are in {}", folder.path.display());
    Ok(summary)
}
