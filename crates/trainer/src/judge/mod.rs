//! Sets a method against the labels alone, and chooses the model to save. Nothing here sees test data.

mod contender;
mod trial;

use halflit_diagnose::Comparison;

use crate::compute::Compute;
use crate::config::{Baseline, GraphConfig, LogisticConfig, MethodConfig};
use crate::deep::{self, Classifier};
use crate::error::invalid;
use crate::model::Body;
use crate::shallow::{self, Fitted, classical, graph};
use crate::summary::Evidence;
use crate::task::Task;
use crate::{Config, Result};
use contender::Tried;
pub use contender::{Contender, compare};
use trial::Trial;

/// A fit is cheap with at most so many unlabeled items, and so many values among them.
const CHEAP_POOL: (usize, usize) = (5000, 1_500_000);
/// On a graph of all pairs.
const CHEAP_DENSE_POOL: usize = 1500;
/// Past so many labels × features × classes, logistic regression takes longer than the teacher's own baseline.
const CHEAP_REGRESSION: usize = 50_000_000;

pub struct Judge<'a> {
    config: &'a Config,
    task: &'a Task<'a>,
    compute: &'a Compute,
    trial: Trial<'a>,
    truth: Vec<usize>,
    has_test: bool,
}

/// The outcome.
pub struct Judgement {
    pub saved: Contender,
    pub other: Option<Contender>,
    /// Whether the saved one is the labels-only model.
    pub fell_back: bool,
    /// The method against the labels alone, in the trial.
    pub comparison: Option<(Evidence, Comparison)>,
    /// The classes of the trial's items.
    pub truth: Vec<usize>,
}

impl<'a> Judge<'a> {
    pub fn new(config: &'a Config, task: &'a Task, compute: &'a Compute, has_test: bool) -> Result<Self> {
        let trial = Trial::of(task);
        let judge = Self { config, task, compute, truth: trial.truth(), trial, has_test };
        if config.answers.min_precision.is_some() && !judge.can_try_method() {
            invalid!("answers.min_precision needs held-out labels. Give --val, or set data.val_share.");
        }
        Ok(judge)
    }

    /// Whether the run is to say if the pool helped.
    pub fn gives_verdict(&self) -> bool {
        self.config.verdict.enabled
            && !self.config.method.ignores_pool()
            && !self.task.training.split.unlabeled.is_empty()
    }

    /// Whether a labels-only model is worth training: there are labels to compare it on.
    pub fn needs_baseline(&self) -> bool {
        self.gives_verdict() && (self.has_test || self.can_try_method())
    }

    /// `network` is the labels-only one with its config, for a deep method that [`Self::needs_baseline`].
    pub fn decide(self, mut fitted: Fitted, network: Option<(Classifier, Config)>) -> Result<Judgement> {
        let (config, alone) = (self.config, fitted.alone.take().filter(|_| !self.task.has_foreign));
        let (mut probabilities, mut evidence) = (self.trial.at_hand(&fitted, self.task), self.evidence());
        let is_cheap = self.task.unlabeled.len() <= self.cheap_pool() || config.method.ignores_pool();
        let is_wanted =
            config.answers.min_precision.is_some() || (self.gives_verdict() && (is_cheap || !self.has_test));
        if probabilities.is_none() && is_wanted && self.can_try_method() {
            tracing::info!("cross-validating on {} labels", self.truth.len());
            probabilities = self.trial.by_refitting(self.task, self.cheap_pool(), |task| self.refit(config, task))?;
            evidence = if is_cheap { evidence } else { Evidence::CrossValidationOnSample };
        }
        let is_whole = evidence != Evidence::CrossValidationOnSample;
        let calibrates = is_whole && config.answers.calibrate.unwrap_or(!config.method.copies_scikit_learn());
        let tried = Tried { probabilities, truth: &self.truth, calibrates };
        let method = Contender::new(config.method.name(), fitted, self.task, tried);
        let baseline = match network {
            Some(network) => Some(self.labels_only_network(network, method.tried.is_some())?),
            None if self.needs_baseline() => self.best_without_network(alone)?,
            None => None,
        };
        let comparison = baseline.as_ref().and_then(|baseline| method.against(baseline, &self.truth));
        // The labels alone cannot tell foreign items.
        let may_fall_back = config.verdict.fallback && is_whole && !self.task.has_foreign;
        let fell_back = may_fall_back && comparison.as_ref().is_some_and(Comparison::favours_second);
        let (saved, other) = match baseline {
            Some(baseline) if fell_back => (baseline, Some(method)),
            baseline => (method, baseline),
        };
        Ok(Judgement {
            saved,
            other,
            fell_back,
            comparison: comparison.map(|found| (evidence, found)),
            truth: self.truth,
        })
    }

    fn evidence(&self) -> Evidence {
        match self.trial {
            Trial::Validation(..) => Evidence::Validation,
            Trial::CrossValidation(_) => Evidence::CrossValidation,
        }
    }

    fn can_try_method(&self) -> bool {
        let can_refit = match self.config.method {
            MethodConfig::Deep(_) => deep::is_quick(self.config, self.task),
            _ => true,
        };
        !self.truth.is_empty() && (self.evidence() == Evidence::Validation || can_refit)
    }

    /// A network's work does not grow with the pool, and a user's own graph cannot be thinned.
    fn cheap_pool(&self) -> usize {
        match &self.config.method {
            MethodConfig::Deep(_) => usize::MAX,
            method if method.graph().is_some_and(|keys| keys.edges.is_some()) => usize::MAX,
            method if method.graph().is_some_and(GraphConfig::is_dense) => CHEAP_DENSE_POOL,
            _ => CHEAP_POOL.0.min(CHEAP_POOL.1 / self.task.training.inputs.width()),
        }
    }

    fn refit(&self, config: &Config, task: &Task) -> Result<Fitted> {
        match &config.method {
            MethodConfig::Deep(method) => {
                Ok(Body::Network(deep::Trainer::new(config, &**method, task, self.compute, &mut ())?.run_unwatched())
                    .into())
            }
            _ => shallow::fit(config, task),
        }
    }

    fn labels_only_network(&self, (network, config): (Classifier, Config), is_tried: bool) -> Result<Contender> {
        let (task, fitted) = (self.task.labels_only(), Fitted::from(Body::Network(network)));
        let probabilities = match self.trial.at_hand(&fitted, &task) {
            None if is_tried => self.trial.by_refitting(&task, 0, |task| self.refit(&config, &task.labels_only()))?,
            at_hand => at_hand,
        };
        Ok(Contender::new(&String::from(config.model.name), fitted, &task, self.tried(probabilities)))
    }

    /// A later one has to beat an earlier one in the trial.
    fn best_without_network(&self, alone: Option<Box<Fitted>>) -> Result<Option<Contender>> {
        let (task, asked) = (self.task.labels_only(), self.config.verdict.baseline);
        let mut best = alone.filter(|_| asked.is_none()).map(|fitted| {
            let tried = self.tried(self.trial.at_hand(&fitted, &task));
            Contender::new("kernel-ridge", *fitted, &task, tried)
        });
        if best.is_some() && task.labeled.len() * task.training.inputs.width() * task.classes() > CHEAP_REGRESSION {
            return Ok(best);
        }
        for kind in asked.map_or(vec![Baseline::LogisticRegression, Baseline::NearestNeighbours], |kind| vec![kind]) {
            let fit = |task: &Task| match kind {
                Baseline::LogisticRegression => classical::logistic(&LogisticConfig::default(), task),
                Baseline::NearestNeighbours => graph::nearest_neighbours(task),
            };
            let fitted = fit(&task);
            let probabilities = match self.trial.at_hand(&fitted, &task) {
                None => self.trial.by_refitting(&task, 0, |task| Ok(fit(task)))?,
                at_hand => at_hand,
            };
            let rival = Contender::new(&kind.to_string(), fitted, &task, self.tried(probabilities));
            if best
                .as_ref()
                .is_none_or(|best| best.against(&rival, &self.truth).is_some_and(|found| found.favours_second()))
            {
                best = Some(rival);
            }
        }
        Ok(best)
    }

    fn tried(&self, probabilities: Option<Vec<f32>>) -> Tried<'_> {
        Tried { probabilities, truth: &self.truth, calibrates: self.config.answers.calibrate.unwrap_or(true) }
    }
}
