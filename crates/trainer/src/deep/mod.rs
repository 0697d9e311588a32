//! The training loop of the deep methods.

mod baseline;
mod batches;
mod checkpoint;
mod classifier;
mod design;
mod learner;
mod metrics;
mod optimizer;
mod order;
mod outcome;
mod pace;
mod pair;
mod runner;
mod staging;
#[cfg(test)]
mod tests;
mod views;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use halflit_diagnose::Scores;
use halflit_kernels::{Gpu, find_gpu};
use halflit_methods::{Batch, MethodKeys, Student};
use halflit_ranks as ranks;

use crate::compute::Compute;
use crate::config::Device;
use crate::experiment::Training;
use crate::run_folder::{ENCODER, RunFolder};
use crate::task::Task;
use crate::{Config, Error, Observer, Prediction, Progress, Result, pretrained};
pub use baseline::{fair_steps, is_quick};
use batches::Batches;
pub use checkpoint::Record;
pub use classifier::Classifier;
pub use design::Design;
use learner::Learner;
use metrics::{MetricsFile, Window};
use pace::{Budget, Terms};
pub use pace::{Clock, Plan};
pub use pair::{Pair, Trained};
use runner::{StepRunner, can_replay};
pub use views::{Draw, Views};
use watch::Watch;

/// Training gets this share of a budget, however long the rest takes.
const LEAST_SHARE: f64 = 0.25;
/// Seconds between reports.
const REPORT_EVERY: f64 = 1.0;

pub struct Trainer<'a> {
    config: &'a Config,
    training: &'a Training,
    compute: &'a Compute,
    learner: Learner,
    batches: Batches<'a>,
    runner: StepRunner,
    /// Each class's labels.
    counts: Vec<usize>,
}

/// What else the run has to do, which a budget leaves time for.
pub struct Rest<'a> {
    /// Items to classify.
    pub rows: usize,
    /// A labels-only network to train.
    pub baseline: Option<&'a Config>,
    /// Whether this is that network.
    pub is_baseline: bool,
}

/// A step, and when it ended.
struct Mark(u64, Instant);

impl Mark {
    fn now(record: &Record) -> Self {
        Self(record.step, Instant::now())
    }

    fn seconds(&self) -> f64 {
        self.1.elapsed().as_secs_f64()
    }
}

impl<'a> Trainer<'a> {
    pub fn new(
        config: &'a Config,
        method: &dyn MethodKeys,
        task: &Task<'a>,
        compute: &'a Compute,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let (training, design, device) = (task.training, Design::of(config), &compute.device);
        let student =
            Arc::new(Student::new(design.build(&training.preprocess, task.classes())?, &method.needs().heads));
        let weights = design.first_weights(&student, training, config.seed, device);
        let replays = can_replay(config, method, compute);
        let mut batches = Batches::new(config, task, method.needs(), device, replays);
        let outline = task.outline(config, batches.pool().len(), device);
        let start = || {
            let mut learner = Learner::new(config, method, student.clone(), weights.clone(), &outline, compute);
            learner.net.guessed_shares = task.balanced.then(|| outline.label_shares.clone());
            learner
        };
        if compute.is_gpu() {
            // A step of a spare learner, so that compiling kernels does not look like slow training.
            observer.preparing(0, 1);
            let mut runner = StepRunner::new(device, replays);
            runner.run_step(&mut start(), &batches.get(0, 0.0), 0, 0.0)?;
            runner.history.read()?;
            observer.preparing(1, 1);
        }
        let runner = StepRunner::new(device, replays);
        Ok(Self { config, training, compute, learner: start(), batches, runner, counts: task.counts() })
    }

    /// Trains by count, and leaves no trace.
    pub fn run_unwatched(mut self) -> Classifier {
        let plan = Plan::first(&self.config.train);
        for step in 0..plan.steps() {
            self.learner.step(&self.batches.get(step, plan.progress(step)), step, plan.progress(step));
        }
        self.classifier()
    }

    /// Trains from the folder's checkpoint, if it has one.
    pub fn run(
        mut self,
        folder: &RunFolder,
        clock: &mut Clock,
        rest: Rest,
        observer: &mut dyn Observer,
    ) -> Result<(Classifier, Record)> {
        let train = &self.config.train;
        let mut record =
            checkpoint::load(folder, &mut self.learner)?.unwrap_or_else(|| Record::new(Plan::first(train)));
        clock.earlier = clock.earlier.max(record.seconds);
        self.announce(folder, &record, &rest);
        let mut metrics = ranks::is_leader().then(|| MetricsFile::open(folder, &record)).transpose()?;
        let mut budget = train.budget.map(|time| self.budget(time.0, &rest, record.step, clock.seconds()));
        let mut watch =
            Watch::new(&self.training.split.classes, self.counts.clone(), record.plan.progress(record.step));

        observer.training_starts();
        let (mut prefetched, mut window, mut stopping) = (None, Window::default(), false);
        let [mut read, mut reported, mut saved] = [(); 3].map(|()| Mark::now(&record));
        // A GPU is read back only for a report. The host runs ahead of it, so the interval is in steps, not seconds.
        let (is_queued, mut read_interval) = (self.compute.is_gpu() && ranks::count() == 1, 1);
        while record.step < record.plan.steps() && !stopping {
            let [progress, after] = [0, 1].map(|ahead| record.plan.progress(record.step + ahead));
            self.keep_encoder(folder, progress)?;
            let rows = self.run_step(&mut record, &mut prefetched)?;
            let all = ranks::gather(vec![[rows, observer.should_stop(record.step + 1).into()]]);
            record.add_step(all.iter().map(|[rows, _]| rows).sum());

            stopping = all.iter().any(|&[_, stops]| stops == 1);
            let last = stopping || record.step == record.plan.steps();
            let validating = self.validates(progress, after);
            let must_report = last || validating || record.step == 1;
            if is_queued && !must_report && record.step - read.0 < read_interval && !self.runner.history.is_full() {
                continue;
            }
            let readings = self.runner.history.read()?;
            record.time_last(record.step - read.0, read.1.elapsed());
            let steps_per_report = REPORT_EVERY / read.seconds() * (record.step - read.0) as f64;
            for reading in &readings {
                let pool_rows = reading.info.unlabeled_indices.iter().map(|&index| self.batches.pool()[index]);
                window.add(reading, pool_rows, &self.training.split.hidden);
                record.subtract_rows(reading.info.step, reading.skipped_row_count * ranks::count());
                watch.add(reading, &mut record);
            }
            if let Some(budget) = &mut budget {
                budget.steer(&mut record.plan, record.step, clock.seconds());
                record.plan.legs = ranks::leaders(std::mem::take(&mut record.plan.legs));
            }
            // A budget has to revise its plan before that runs out.
            let max_interval = if budget.is_some() { (record.plan.steps() - record.step) / 2 } else { u64::MAX };
            read_interval = (steps_per_report as u64).min(4 * read_interval).min(max_interval).max(1);
            let Some(metrics) = &mut metrics else { continue };
            if must_report || is_queued || reported.seconds() >= REPORT_EVERY {
                let pace = reported.seconds() / (record.step - reported.0) as f64;
                let progress = Progress {
                    val_accuracy: validating.then(|| self.val_accuracy()).flatten(),
                    device_bytes: self.compute.device.memory_pool_usage().map(|usage| usage.bytes_reserved),
                    ..std::mem::take(&mut window).report(&record, clock, pace)
                };
                observer.progress(&progress);
                metrics.append(&progress)?;
                reported = Mark::now(&record);
            }
            if last || saved.1.elapsed() >= train.checkpoint_every.0 {
                (record.seconds, record.metrics_bytes) = (clock.seconds(), metrics.bytes);
                checkpoint::save(folder, &mut self.learner, &record)?;
                saved = Mark::now(&record);
            }
            read = Mark::now(&record);
        }
        observer.training_ends();
        if stopping {
            return Err(Error::Stopped { step: record.step, out: folder.path.clone() });
        }
        Ok((self.classifier(), record))
    }

    /// Takes the step after `record.step`, and returns the rows that it sent forward.
    fn run_step(&mut self, record: &mut Record, prefetched: &mut Option<Batch>) -> Result<usize> {
        let (done, gpu) = (record.step, find_gpu(&self.compute.device));
        let [progress, after] = [done, done + 1].map(|step| record.plan.progress(step));
        let first_launch = gpu.map_or(0, Gpu::get_launch_count);
        let batch = prefetched.take().unwrap_or_else(|| self.batches.get(done, progress));
        let mut run_step = || self.runner.run_step(&mut self.learner, &batch, done, progress);
        let Some(gpu) = gpu else {
            // Making the next batch meanwhile keeps a second core busy where the step cannot.
            let (cost, next) = rayon::join(run_step, || self.batches.get(done + 1, after));
            *prefetched = Some(next);
            return Ok(cost?.rows);
        };
        let cost = run_step()?;
        record.launch_counts.push(gpu.get_launch_count() - first_launch + cost.replayed_launch_count.unwrap_or(0));
        record.replayed_step_count += u64::from(cost.replayed_launch_count.is_some());
        Ok(cost.rows)
    }

    /// The averaged weights, as they would be saved now.
    fn classifier(&self) -> Classifier {
        let mut classifier = self.learner.classifier();
        classifier.recalibrate(&self.training.inputs, &self.batches.sample(self.config.train.recalibrate.0));
        classifier
    }

    /// Saves the network as an encoder, if the step at `progress` is the first after pretraining.
    fn keep_encoder(&self, folder: &RunFolder, progress: f64) -> Result<()> {
        let Learner { needs, stage, .. } = &self.learner;
        let is_due = needs.pretrains && *stage == 0 && needs.moment(progress).stage > 0;
        let encoder = is_due.then(|| pretrained::to_bytes(&self.classifier(), &self.training.inputs)).flatten();
        encoder.map_or(Ok(()), |bytes| folder.write(ENCODER, &bytes))
    }

    /// Whether a step from progress `before` to `after` is due for validation. The end is scored later.
    fn validates(&self, before: f64, after: f64) -> bool {
        let round = |progress: f64| (progress * self.config.train.validations.0 as f64) as usize;
        self.training.val().is_some() && round(after) > round(before) && after < 1.0
    }

    fn val_accuracy(&self) -> Option<f64> {
        let (inputs, labeled) = self.training.val()?;
        let (classes, rows) = (&self.training.split.classes, Vec::from_iter(labeled.iter().map(|item| item.row)));
        let probabilities = self.classifier().probabilities(inputs, &rows);
        let guess = |all: &[f32]| Prediction::from_probabilities(&all[..classes.len()]).class;
        let guesses = probabilities.chunks_exact(self.counts.len()).map(guess);
        Some(Scores::new(classes, labeled.iter().map(|item| item.class).zip(guesses)).accuracy)
    }

    fn budget(&self, time: Duration, rest: &Rest, done: u64, now: f64) -> Budget {
        let rows = rest.rows / ranks::count() + self.batches.sample(self.config.train.recalibrate.0).len();
        let seconds_to_finish = self.learner.classifier().seconds_for(&self.training.inputs, rows);
        let steps = |config: &Config| config.train.steps.map(|steps| steps.0 as u64);
        let terms = Terms {
            seconds_to_finish,
            steps_for_baseline: rest
                .baseline
                .map_or(0.0, |alone| steps(alone).unwrap_or(0) as f64 * baseline::step_cost(self.config, alone, None)),
            least_share: LEAST_SHARE * if rest.is_baseline { baseline::SHARE } else { 1.0 },
            most_steps: steps(self.config),
        };
        let budget = Budget::new(time, terms, done, now);
        if done == 0 && !rest.is_baseline && budget.deadline() > time.as_secs_f64() - seconds_to_finish {
            tracing::warn!(
                "reading and classifying the data take about {:.0} s, so the run will overrun its budget of {:.0} s",
                now + seconds_to_finish,
                time.as_secs_f64()
            );
        }
        budget
    }

    fn announce(&self, folder: &RunFolder, record: &Record, rest: &Rest) {
        if rest.is_baseline {
            return tracing::info!("training the same network on the labels alone, to compare with");
        }
        let (config, train) = (self.config, &self.config.train);
        let length = train.budget.map_or_else(|| format!("{} steps", record.plan.steps()), String::from);
        let weights = self.learner.net.student.network.weight_count();
        let (method, model) = (config.method.name(), Design::of(config));
        let device = if self.compute.name == Device::Cpu {
            format!("{} CPU threads", rayon::current_num_threads())
        } else {
            format!("{} in {}", self.compute.description, self.compute.precision)
        };
        let device = if ranks::count() > 1 { format!("{} ranks, each with {device}", ranks::count()) } else { device };
        tracing::info!(
            "training {model} ({weights} weights) with {method} for {length} on {device}, into {}",
            folder.path.display()
        );
        if record.step > 0 {
            tracing::info!("resuming after step {}", record.step);
        }
    }
}
