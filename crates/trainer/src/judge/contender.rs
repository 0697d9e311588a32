//! A model that may be the one that is saved.

use halflit_diagnose::{Calibration, Comparison, Frontier, Temperature};

use crate::answering::Answering;
use crate::classify::Items;
use crate::experiment::Training;
use crate::shallow::{Fitted, Spread};
use crate::task::Task;
use crate::{Model, Prediction};

pub struct Contender {
    pub name: String,
    pub model: Model,
    pub spread: Option<Spread>,
    /// Its answers in the trial, if it took part.
    pub tried: Option<Vec<Prediction>>,
}

/// A fit's probabilities in the trial, with the true classes.
pub struct Tried<'a> {
    pub probabilities: Option<Vec<f32>>,
    pub truth: &'a [usize],
    /// Whether they may set its temperature.
    pub calibrates: bool,
}

impl Contender {
    pub fn new(name: &str, fitted: Fitted, task: &Task, Tried { probabilities, truth, calibrates }: Tried) -> Self {
        let temperature = probabilities.as_ref().filter(|_| calibrates).and_then(|all| Temperature::fit(all, truth));
        // Logit adjustment (Menon et al., 2021). A network has learnt from even batches instead.
        let counts = if task.balanced && !fitted.body.is_network() { task.counts() } else { Vec::new() };
        let weights = counts.into_iter().map(|count| (count as f64).recip()).collect();
        let mut answering = Answering {
            calibration: Calibration { temperature, weights },
            has_foreign: task.has_foreign,
            ..Answering::default()
        };
        let classes = task.training.split.classes.len();
        let tried = probabilities.map(|all| answering.guesses(&answering.calibrated(&all, classes), classes));
        let outcomes = tried.iter().flatten().zip(truth).map(|(answer, &class)| answer.outcome(class));
        answering.frontier = Frontier::new(outcomes);
        Self {
            name: name.into(),
            model: task.training.model(fitted.body, answering),
            // The items that stood for the foreign class were held to it.
            spread: fitted.spread.filter(|_| !task.has_foreign),
            tried,
        }
    }

    /// The items that it has learnt from.
    pub fn items<'a>(&'a self, training: &'a Training) -> Items<'a> {
        Items { inputs: &training.inputs, spread: self.spread.as_ref() }
    }

    /// This one against another, if both took part in the trial.
    pub fn against(&self, other: &Self, truth: &[usize]) -> Option<Comparison> {
        Some(compare(truth, [self.tried.as_ref()?, other.tried.as_ref()?]))
    }
}

pub fn compare(truth: &[usize], answers: [&[Prediction]; 2]) -> Comparison {
    let [first, second] = answers.map(|answers| Vec::from_iter(answers.iter().map(|answer| answer.class)));
    Comparison::new(truth, [&first, &second])
}
