//! Many runs: a grid or a random search over config keys, times seeds.
//!
//! A sweep has no state but its runs' folders. So it can be resumed, grown, or shared between machines.

mod axis;
mod formats;
mod tables;

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use crate::error::invalid;
use crate::run_folder::RunFolder;
use crate::{Config, Error, Observer, Result, Settings, Summary, write_output};
pub use axis::Axis;
use axis::Setting;
use tables::Row;

const MOST_RUNS: usize = 100_000;
/// In the folder of a run whose last try failed.
const FAILURE: &str = "error.txt";

/// What to sweep.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// What all runs have in common.
    pub settings: Settings,
    /// What they vary.
    pub axes: Vec<Axis>,
    /// Draw so many settings, rather than take all.
    pub random: Option<usize>,
    /// Runs of each setting, from its own seed up.
    pub seeds: usize,
    /// Run only the first number's share of so many, counted from 1.
    pub share: [usize; 2],
    /// The key whose values become the columns of the Markdown and LaTeX tables.
    pub columns: Option<String>,
    /// The folder.
    pub out: PathBuf,
}

/// A setting with the config of each of its runs, or what is wrong with it.
struct Planned(Setting, Result<Vec<Config>>);

impl Sweep {
    /// Does the runs that have not finished, and writes the tables. Returns the one in Markdown.
    pub fn run(&self, observer: &mut dyn Observer) -> Result<String> {
        let plan = self.plan()?;
        fs::create_dir_all(&self.out).map_err(Error::writing(&self.out))?;
        let runs = plan.iter().flat_map(|Planned(setting, runs)| runs.iter().flatten().map(move |run| (setting, run)));
        let own = Vec::from_iter(runs.skip(self.share[0] - 1).step_by(self.share[1]));
        let mut errors = Vec::new();
        for (done, &(setting, config)) in own.iter().enumerate() {
            tracing::info!("run {} of {}: {setting}, seed {}", done + 1, own.len(), config.seed);
            let outcome = if observer.should_stop(0) { Err(self.stopped(0)) } else { attempt(config, observer) };
            match outcome {
                Ok(()) => {}
                Err(Error::Stopped { step, .. }) => return self.write_tables(&plan).and(Err(self.stopped(step))),
                Err(error) => {
                    tracing::warn!("{setting}, seed {}, failed: {error}", config.seed);
                    errors.push(error);
                }
            }
        }
        let markdown = self.write_tables(&plan)?;
        tracing::info!("the tables are results.md, results.csv and results.tex in {}", self.out.display());
        if errors.len() == own.len() { errors.pop().map_or(Ok(markdown), Err) } else { Ok(markdown) }
    }

    fn stopped(&self, step: u64) -> Error {
        Error::Stopped { step, out: self.out.clone() }
    }

    /// Refuses what would spoil the whole sweep.
    fn plan(&self) -> Result<Vec<Planned>> {
        let keys = Vec::from_iter(self.axes.iter().map(|axis| &axis.key));
        if let Some((_, key)) = keys.iter().enumerate().find(|&(place, key)| keys[..place].contains(key)) {
            invalid!("{key} is varied twice. List all its values in one --vary.");
        }
        if let Some(key) = self.columns.as_ref().filter(|key| !keys.contains(key)) {
            invalid!("--columns {key} is not one of the keys that --vary names. Correct it.");
        }
        if !(1..=self.share[1]).contains(&self.share[0]) {
            invalid!("there is no share {}/{}. Shares count from 1, as in --share 1/4.", self.share[0], self.share[1]);
        }
        if !(1..=MOST_RUNS).contains(&self.seeds.saturating_mul(self.random.unwrap_or(1))) {
            invalid!("a sweep has 1 to {MOST_RUNS} runs. Correct --seeds or --random.");
        }
        let settings = match self.random {
            Some(count) => axis::random(&self.axes, count, self.settings.seed()?),
            None => axis::grid(&self.axes, MOST_RUNS / self.seeds)?,
        };
        let mut plan =
            Vec::from_iter(settings.into_iter().map(|setting| Planned(setting.clone(), self.runs_of(&setting))));
        if plan.iter().all(|Planned(_, runs)| runs.is_err()) {
            plan.swap_remove(0).1?;
        }
        for Planned(setting, runs) in &plan {
            match runs {
                Ok(runs) => runs.iter().try_for_each(RunFolder::check)?,
                Err(error) => tracing::warn!("{setting} cannot run: {error}"),
            }
        }
        Ok(plan)
    }

    fn runs_of(&self, setting: &Setting) -> Result<Vec<Config>> {
        let settings = setting.over(self.settings.clone()).set("resume", false);
        let first = settings.resolve()?;
        let run = |seed| {
            let out = self.out.join(setting.folder()).join(format!("seed-{seed}"));
            let for_run = |config| Config { seed, out: Some(out.clone()), resume: true, ..config };
            let config = for_run(first.clone());
            // A run that began on another device class has the values of other tiers.
            if RunFolder::check(&config).is_ok() {
                config
            } else {
                settings.clone().with_tiers_of_run(&out).resolve().map_or(config, for_run)
            }
        };
        Ok((first.seed..).take(self.seeds).map(run).collect())
    }

    /// From every share's runs. Shares take turns, so that the last to finish has the last word.
    fn write_tables(&self, plan: &[Planned]) -> Result<String> {
        let path = self.out.join("lock");
        let lock = File::create(&path).map_err(Error::writing(&path))?;
        // Some network file systems have no locks.
        let _ = lock.lock();
        let rows = plan.iter().map(|Planned(setting, runs)| {
            let runs = runs.as_deref().unwrap_or_default();
            let sound = Vec::from_iter(runs.iter().map(folder).filter(|folder| !folder.join(FAILURE).exists()));
            Row {
                setting,
                data: runs.first().map(validated_on).unwrap_or_default(),
                finished: sound.iter().flat_map(|folder| Summary::read(folder)).collect(),
                failed: self.seeds - sound.len(),
            }
        });
        let files = tables::render(&Vec::from_iter(rows), self.seeds, self.columns.as_deref());
        for (name, text) in ["results.md", "results.csv", "results.tex"].iter().zip(&files) {
            write_output(&self.out.join(name), |file| file.write_all(text.as_bytes()))?;
        }
        let [markdown, ..] = files;
        Ok(markdown)
    }
}

fn folder(config: &Config) -> &Path {
    config.out.as_deref().expect("a sweep names its runs' folders")
}

/// Settings can be compared only where this is the same.
fn validated_on(Config { data, .. }: &Config) -> String {
    format!("{:?}", (&data.source, &data.val, &data.label, &data.labels, data.split_options(0)))
}

/// Trains or resumes, and notes a failure in the run's folder.
fn attempt(config: &Config, observer: &mut dyn Observer) -> Result<()> {
    let note = folder(config).join(FAILURE);
    let outcome = catch_unwind(AssertUnwindSafe(|| crate::train(config, observer))).unwrap_or(Err(Error::Panicked));
    let _ = match &outcome {
        Ok(_) | Err(Error::Stopped { .. }) => fs::remove_file(note),
        Err(error) => fs::create_dir_all(folder(config)).and_then(|()| fs::write(note, format!("{error}\n"))),
    };
    outcome.map(drop)
}
