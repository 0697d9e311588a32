//! Applies a model to items.

use std::path::Path;

use halflit_data::{Dataset, Meter, Part, ReadOptions, Source};
use halflit_diagnose::Scores;
use halflit_ranks as ranks;

use crate::experiment::HeldOut;
use crate::inputs::Inputs;
use crate::model::Body;
use crate::shallow::Spread;
use crate::{Model, Prediction, Predictions, Result};

/// Between looks at the clock and at whether to stop.
const ITEMS_PER_ROUND: usize = 2048;
/// Other models are quicker than a network, and share work between a round's items. They take about so many values.
const QUICK_VALUES_PER_ROUND: usize = 1 << 20;

/// Items to classify.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub inputs: &'a Inputs,
    /// If they are a graph's own.
    pub spread: Option<&'a Spread>,
}

impl<'a> From<&'a Inputs> for Items<'a> {
    fn from(inputs: &'a Inputs) -> Self {
        Self { inputs, spread: None }
    }
}

impl Items<'_> {
    /// Those of each row in turn, before calibration.
    pub fn probabilities(self, body: &Body, rows: &[usize]) -> Vec<f32> {
        let Some(spread) = self.spread else { return body.probabilities(self.inputs, rows) };
        let others = Vec::from_iter(rows.iter().copied().filter(|&row| spread.get(row).is_none()));
        let found = if others.is_empty() { Vec::new() } else { body.probabilities(self.inputs, &others) };
        let mut found = found.chunks((found.len() / others.len().max(1)).max(1));
        rows.iter().filter_map(|&row| spread.get(row).or_else(|| found.next())).flatten().copied().collect()
    }
}

impl Model {
    /// Classifies every item of a folder, a file or a built-in set's test part.
    pub fn predict(&self, data: &Path, options: &ReadOptions) -> Result<Predictions> {
        let (ids, inputs) = self.read(data, options)?;
        let guesses = self.guesses_by_all_ranks((&inputs).into(), &Vec::from_iter(0..ids.len()), || false);
        Ok(self.answers(ids, guesses.unwrap_or_default()))
    }

    /// Each class's probability for one of the same items after another. They are 0 where there is no answer at all.
    pub fn probabilities(&self, data: &Path, options: &ReadOptions) -> Result<Vec<f64>> {
        let (ids, inputs) = self.read(data, options)?;
        let rows = Vec::from_iter(0..ids.len());
        Ok(self.rounds((&inputs).into(), &rows).flat_map(|round| self.of_known_classes(&round)).collect())
    }

    /// Scores the labeled items of some data: of its test part, if it has parts.
    pub fn evaluate(&self, data: &Path, options: &ReadOptions) -> Result<Scores> {
        let mut dataset = Source::find(data, options)?.read(Part::Test, &self.preprocess.reading(options))?;
        dataset.forget_classes(&self.unknown);
        let embeddings = self.preprocess.embed(&mut dataset)?;
        let HeldOut { inputs, labeled } =
            HeldOut::new(dataset, embeddings, &data.display().to_string(), &self.preprocess, &self.classes)?;
        let (rows, truth): (Vec<usize>, Vec<usize>) = labeled.iter().map(|item| (item.row, item.class)).unzip();
        Ok(self.score(&truth, self.guesses_by_all_ranks((&inputs).into(), &rows, || false).unwrap_or_default()))
    }

    fn read(&self, data: &Path, options: &ReadOptions) -> Result<(Vec<String>, Inputs)> {
        let mut dataset = Source::find(data, options)?.read_to_predict(&self.preprocess.reading(options))?;
        let embeddings = self.preprocess.embed(&mut dataset)?;
        let Dataset { ids, items, .. } = dataset;
        let inputs = self.preprocess.apply(ids.len(), items, embeddings)?;
        Ok((ids, inputs))
    }

    /// The calibrated probabilities of the rows, some at a time. Those of a picture that cannot be read are 0.
    pub(crate) fn rounds(&self, items: Items, rows: &[usize]) -> impl Iterator<Item = Vec<f64>> {
        let (classes, meter) = (self.classes.len(), Meter::new("items classified", Some(rows.len() as u64)));
        let quick = if self.body.is_network() { 0 } else { QUICK_VALUES_PER_ROUND / items.inputs.width().max(32) };
        rows.chunks(ITEMS_PER_ROUND.max(quick)).map(move |rows| {
            let mut round = self.answering.calibrated(&items.probabilities(&self.body, rows), classes);
            let each = round.chunks_exact_mut(self.answering.width(classes)).zip(rows);
            each.filter(|&(_, &row)| items.inputs.has_failed(row)).for_each(|(own, _)| own.fill(0.0));
            meter.add(rows.len() as u64);
            round
        })
    }

    /// Without the foreign class's probabilities.
    pub(crate) fn of_known_classes(&self, round: &[f64]) -> Vec<f64> {
        let classes = self.classes.len();
        round.chunks_exact(self.answering.width(classes)).flat_map(|item| &item[..classes]).copied().collect()
    }

    /// The best guess for each item, however unsure.
    pub(crate) fn guesses(&self, inputs: &Inputs, rows: &[usize]) -> Vec<Prediction> {
        self.rounds(inputs.into(), rows).flat_map(|round| self.answering.guesses(&round, self.classes.len())).collect()
    }

    /// The same, with each rank doing a share. `None` if any is told to stop first.
    pub(crate) fn guesses_by_all_ranks(
        &self,
        items: Items,
        rows: &[usize],
        mut should_stop: impl FnMut() -> bool,
    ) -> Option<Vec<Prediction>> {
        let own = &rows[ranks::share(rows.len())];
        let rounds = self.rounds(items, own).take_while(|_| !should_stop());
        let guesses = rounds.flat_map(|round| self.answering.guesses(&round, self.classes.len()));
        let pack =
            |guess: Prediction| [guess.class.map_or(-1.0, |class| class as f64), guess.confidence, guess.foreign];
        let unpack = |[class, confidence, foreign]: [f64; 3]| Prediction {
            class: (class >= 0.0).then_some(class as usize),
            confidence,
            foreign,
        };
        let all = ranks::gather(guesses.map(pack).collect());
        (all.len() == rows.len()).then(|| all.into_iter().map(unpack).collect())
    }

    pub(crate) fn answers(&self, ids: impl IntoIterator<Item = String>, guesses: Vec<Prediction>) -> Predictions {
        let items: Vec<_> = ids.into_iter().zip(self.answering.abstaining(guesses)).collect();
        let blank = items.iter().filter(|(_, answer)| answer.class.is_none()).count();
        if blank > 0 {
            tracing::info!("{blank} of {} items are left without a label", items.len());
        }
        Predictions { classes: self.classes.clone(), items, has_foreign: self.answering.has_foreign }
    }

    pub(crate) fn score(&self, truth: &[usize], guesses: Vec<Prediction>) -> Scores {
        let answers = self.answering.abstaining(guesses).into_iter().map(|answer| answer.class);
        Scores::new(&self.classes, truth.iter().copied().zip(answers))
    }
}
