//! The saved model's answers for the pool and the test data, and the figures that follow from them.

use halflit_data::Labeled;
use halflit_diagnose::{Comparison, Reliability, Scores, Tally, Verdict};

use crate::compute::Compute;
use crate::config::{Device, Precision};
use crate::deep::{Record, fair_steps};
use crate::experiment::HeldOut;
use crate::judge::{Judgement, compare};
use crate::learning::Course;
use crate::summary::Evidence;
use crate::task::Task;
use crate::{Audit, Config, Prediction, Predictions, Summary, warnings};

/// Answers here are best guesses: abstaining comes later.
pub struct Results<'a> {
    pub task: &'a Task<'a>,
    pub judgement: Judgement,
    /// For each unlabeled item of the split.
    pub pool: Vec<Prediction>,
    test: Option<Tested>,
    audit: Audit,
}

struct Tested {
    labeled: Vec<Labeled>,
    saved: Vec<Prediction>,
    other: Option<Vec<Prediction>>,
}

impl<'a> Results<'a> {
    pub fn new(
        task: &'a Task,
        judgement: Judgement,
        pool: Vec<Prediction>,
        test: Option<HeldOut>,
        audit: Audit,
    ) -> Self {
        let model = &judgement.saved.model;
        let test = test.map(|HeldOut { inputs, labeled }| {
            let rows = Vec::from_iter(labeled.iter().map(|item| item.row));
            let other = judgement.other.as_ref().map(|other| other.model.guesses(&inputs, &rows));
            Tested { labeled, saved: model.guesses(&inputs, &rows), other }
        });
        Self { task, judgement, pool, test, audit }
    }

    /// What `labels.csv` holds.
    pub fn labels(&self) -> Predictions {
        let training = self.task.training;
        let ids = training.split.unlabeled.iter().map(|&row| training.ids[row].clone());
        self.judgement.saved.model.answers(ids, self.pool.clone())
    }

    /// The best labels that the saved model has not learnt from, with its guesses for them.
    pub fn checked(&self) -> Option<(Evidence, Vec<usize>, &[Prediction])> {
        let Some(test) = &self.test else {
            let usual =
                if self.task.training.val().is_some() { Evidence::Validation } else { Evidence::CrossValidation };
            let evidence = self.judgement.comparison.as_ref().map_or(usual, |(evidence, _)| *evidence);
            return Some((evidence, self.judgement.truth.clone(), self.judgement.saved.tried.as_ref()?));
        };
        Some((Evidence::Test, test.truth(), &test.saved))
    }

    pub fn summary(&self, config: &Config, course: &Course, compute: &Compute, seconds: f64) -> Summary {
        let (&Course { steps, gives_verdict, labels_only_steps, .. }, record) = (course, course.record.as_ref());
        let (split, Judgement { saved, other, fell_back, .. }) = (&self.task.training.split, &self.judgement);
        let (test, comparison) = (self.test.as_ref(), self.comparison());
        let scores = test.map(|test| saved.model.score(&test.truth(), test.saved.clone()));
        let answers = saved.model.answering.abstaining(self.pool.clone());
        let (right, hidden) =
            split.hidden.score(split.unlabeled.iter().zip(answers).map(|(&row, answer)| (row, answer.class)));
        let tried = saved.tried.clone().filter(|_| self.task.training.val().is_some());
        let is_fair = labels_only_steps.is_none_or(|own| own >= fair_steps(steps));
        let verdict = comparison.as_ref().map(|(_, found)| found.verdict());
        let verdict = verdict.filter(|&verdict| is_fair || verdict != Verdict::Helped).unwrap_or(Verdict::Unclear);
        Summary {
            method: config.method.name().into(),
            verdict: gives_verdict.then_some(verdict),
            baseline: other.as_ref().map(|other| if *fell_back { &saved.name } else { &other.name }.clone()),
            evidence: comparison.as_ref().map(|(evidence, _)| *evidence),
            comparison: comparison.map(|(_, found)| found),
            saved_labels_only: *fell_back,
            test_accuracy: scores.as_ref().map(|scores| scores.accuracy),
            test_balanced_accuracy: scores.as_ref().map(|scores| scores.balanced_accuracy),
            labels_only_test_accuracy: test.and_then(|test| {
                let guesses = test.sides(*fell_back)?[1].iter().map(|guess| guess.class);
                Some(Scores::new(&split.classes, test.truth().into_iter().zip(guesses)).accuracy)
            }),
            test_accuracy_without_overlap: test.and_then(|test| self.accuracy_without_overlap(test)),
            test_answered: scores.as_ref().map(|scores| scores.answered),
            test_calibration_error: test.map(|test| reliability(&test.truth(), &test.saved).error()),
            val_accuracy: tried.map(|guesses| saved.model.score(&self.judgement.truth, guesses).accuracy),
            hidden_accuracy: (hidden > 0).then(|| right as f64 / hidden as f64),
            labels_used: split.labeled.len() + split.val.len(),
            steps,
            labels_only_steps,
            seconds,
            seconds_per_step: record.map(Record::median_seconds),
            rows_per_step: record.map(Record::median_rows),
            kernel_launches_per_step: record.and_then(Record::compute_median_launch_count),
            replayed_steps: record.filter(|_| compute.is_gpu()).map(|record| record.replayed_step_count),
            device: if record.is_some() || saved.model.preprocess.encoder.is_some() {
                compute.name
            } else {
                Device::Cpu
            },
            precision: if record.is_some() && config.has_convolutions() { compute.precision } else { Precision::F32 },
            warnings: [self.audit.lines(), self.troubles(record)].concat(),
            test_classes: scores.map(|scores| scores.classes).unwrap_or_default(),
        }
    }

    fn comparison(&self) -> Option<(Evidence, Comparison)> {
        match &self.test {
            Some(test) => Some((Evidence::Test, compare(&test.truth(), test.sides(self.judgement.fell_back)?))),
            None => self.judgement.comparison.clone(),
        }
    }

    fn accuracy_without_overlap(&self, test: &Tested) -> Option<f64> {
        let items =
            test.labeled.iter().zip(&test.saved).filter(|(item, _)| !self.audit.shared_test_rows.contains(&item.row));
        let (truth, guesses): (Vec<_>, Vec<_>) = items.map(|(item, &guess)| (item.class, guess)).unzip();
        (1..test.labeled.len())
            .contains(&truth.len())
            .then(|| self.judgement.saved.model.score(&truth, guesses).accuracy)
    }

    /// Those that lasted to the end of training, or else those of the final guesses.
    fn troubles(&self, record: Option<&Record>) -> Vec<String> {
        let (classes, mut tally) = (&self.task.training.split.classes, Tally::default());
        if let Some(record) = record.filter(|record| !record.troubles.is_empty()) {
            return warnings::describe(&record.troubles, classes);
        }
        tally.add(self.pool.iter().map(|guess| guess.class));
        let found = warnings::describe(&tally.troubles(&self.task.labels_only().counts()), classes);
        found.iter().for_each(|warning| tracing::warn!("{warning}"));
        found
    }
}

impl Tested {
    fn truth(&self) -> Vec<usize> {
        self.labeled.iter().map(|item| item.class).collect()
    }

    /// The guesses of the method, and of the labels alone.
    fn sides(&self, fell_back: bool) -> Option<[&[Prediction]; 2]> {
        let other = self.other.as_deref()?;
        Some(if fell_back { [other, &self.saved] } else { [&self.saved, other] })
    }
}

pub fn reliability(truth: &[usize], guesses: &[Prediction]) -> Reliability {
    Reliability::new(guesses.iter().zip(truth).map(|(guess, &class)| guess.outcome(class)))
}
