//! Training for a program that wants the model, and no run folder.

use crate::compute::Compute;
use crate::deep::Clock;
use crate::experiment::{Experiment, Use};
use crate::learning::{Learning, Learnt};
use crate::results::Results;
use crate::run::guarded;
use crate::run_folder::RunFolder;
use crate::task::Task;
use crate::{Config, Error, Model, Observer, Prediction, Result, Summary};

/// A model, and what it makes of its training data.
pub struct Fit {
    /// The model.
    pub model: Model,
    /// As a run's.
    pub summary: Summary,
    /// Each class's probability for one item after another. A graph method gives the labels that it spread.
    pub distributions: Vec<f64>,
    /// The answer for each item.
    pub answers: Vec<Prediction>,
}

/// Trains as the config says, but for `out` and `resume`. The data may be fully labeled, and is not audited.
pub fn fit(config: &Config, observer: &mut dyn Observer) -> Result<Fit> {
    let scratch = tempfile::tempdir().map_err(Error::writing(&std::env::temp_dir()))?;
    let config = Config { out: Some(scratch.path().into()), resume: false, ..config.clone() };
    guarded(&config, |compute, clock| fit_in_folder(&config, compute, clock, observer))
}

fn fit_in_folder(config: &Config, compute: &Compute, mut clock: Clock, observer: &mut dyn Observer) -> Result<Fit> {
    let Experiment { training, test, fingerprints, audit } =
        Experiment::load(config, &compute.encoder_device, Use::Fit)?;
    let task = Task::of(config, &training);
    let learning = Learning::new(config, &task, compute, test.as_ref(), observer)?;
    let Learnt { judgement, course } =
        learning.finish(&RunFolder::open(config, fingerprints)?, &mut clock, observer)?;

    let (model, rows) = (&judgement.saved.model, Vec::from_iter(0..training.ids.len()));
    let (mut distributions, mut guesses) = (Vec::new(), Vec::new());
    for round in model.rounds(judgement.saved.items(&training), &rows) {
        distributions.extend(model.of_known_classes(&round));
        guesses.extend(model.answering.guesses(&round, model.classes.len()));
    }
    let pool = training.split.unlabeled.iter().map(|&row| guesses[row]).collect();
    let results = Results::new(&task, judgement, pool, test, audit);
    let summary = results.summary(config, &course, compute, clock.seconds());
    let model = results.judgement.saved.model;
    Ok(Fit { distributions, answers: model.answering.abstaining(guesses), model, summary })
}
