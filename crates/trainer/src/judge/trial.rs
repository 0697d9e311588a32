//! The labels that models are tried on before one is chosen. They are never test data.

use halflit_classical::GraphTeacher;
use halflit_data::Labeled;
use rayon::prelude::*;
use tracing::subscriber::{NoSubscriber, with_default};

use crate::Result;
use crate::classify::Items;
use crate::inputs::Inputs;
use crate::shallow::Fitted;
use crate::task::Task;

const FOLDS: usize = 5;

pub enum Trial<'a> {
    Validation(&'a Inputs, &'a [Labeled]),
    /// Training labels, each with its place in [`Task::shuffled`], in order of their classes.
    CrossValidation(Vec<(usize, Labeled)>),
}

impl<'a> Trial<'a> {
    pub fn of(task: &Task<'a>) -> Self {
        if let Some((inputs, labeled)) = task.training.val() {
            return Self::Validation(inputs, labeled);
        }
        let (counts, first) = (task.counts(), task.shuffled(0).labeled.into_iter().take(GraphTeacher::MOST_HELD_OUT));
        // A class's only label cannot be predicted from the others.
        let mut items: Vec<_> =
            first.enumerate().filter(|(_, item)| task.is_known(item.class) && counts[item.class] > 1).collect();
        items.sort_by_key(|(_, item)| item.class);
        Self::CrossValidation(items)
    }

    pub fn truth(&self) -> Vec<usize> {
        match self {
            Self::Validation(_, labeled) => labeled.iter().map(|item| item.class).collect(),
            Self::CrossValidation(items) => items.iter().map(|(_, item)| item.class).collect(),
        }
    }

    /// The probabilities that a fit gives the trial's items, if they need no further fits.
    pub fn at_hand(&self, fitted: &Fitted, task: &Task) -> Option<Vec<f32>> {
        match self {
            Self::Validation(inputs, labeled) => {
                Some(fitted.body.probabilities(inputs, &Vec::from_iter(labeled.iter().map(|item| item.row))))
            }
            Self::CrossValidation(items) => {
                let (held_out, width) = (fitted.held_out.as_ref().filter(|_| !items.is_empty())?, task.classes());
                Some(items.iter().flat_map(|(place, _)| &held_out[place * width..][..width]).copied().collect())
            }
        }
    }

    /// The same, from fits that take a part of the items for unlabeled, beside at most `pool` others.
    pub fn by_refitting(
        &self,
        task: &Task,
        pool: usize,
        fit: impl Fn(&Task) -> Result<Fitted> + Sync,
    ) -> Result<Option<Vec<f32>>> {
        let Self::CrossValidation(items) = self else { return Ok(None) };
        // Of many labels, fewer fits can hold out as many.
        let folds = (FOLDS * items.len()).div_ceil(task.labeled.len()).min(items.len());
        let (sample, width) = (task.shuffled(pool), task.classes());
        let answer = |fold: usize| -> Result<Vec<f32>> {
            let hidden: Vec<usize> = items.iter().skip(fold).step_by(folds).map(|(_, item)| item.row).collect();
            let labeled = sample.labeled.iter().copied().filter(|item| !hidden.contains(&item.row)).collect();
            let task = Task { labeled, unlabeled: [&hidden[..], &sample.unlabeled].concat(), ..sample };
            let fitted = with_default(NoSubscriber::default(), || fit(&task))?;
            Ok(Items { inputs: &task.training.inputs, spread: fitted.spread.as_ref() }
                .probabilities(&fitted.body, &hidden))
        };
        let answers = (0..folds).into_par_iter().map(answer).collect::<Result<Vec<_>>>()?;
        let in_order = (0..items.len()).flat_map(|item| &answers[item % folds][item / folds * width..][..width]);
        Ok((folds > 0).then(|| in_order.copied().collect()))
    }
}
