//! Which items to label next.

use std::path::Path;

use crate::compute::open_encoder_device;
use crate::error::invalid;
use crate::experiment::{Experiment, Use};
use crate::predictions::{as_text, to_csv};
use crate::task::Task;
use crate::{Config, Result, run_folder};

/// The unlabeled items that are chosen from, and the labels that are heeded.
const SAMPLED: (usize, usize) = (6000, 3000);
const MOST_SUGGESTED: usize = 3000;
/// The need of an item that a model is sure of. It may be sure of a class that it has never seen.
const LEAST_NEED: f32 = 0.1;

/// An item to label.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    /// Its id.
    pub id: String,
    /// The run's label for it, if there was a run.
    pub guess: String,
    /// Its text or its first cells, if it is a table's row.
    pub text: String,
}

/// Items to label, best first.
#[derive(Clone, Debug, PartialEq)]
pub struct Suggestions(pub Vec<Suggestion>);

/// Chooses `count` unlabeled items of the config's data. Given the folder of its `run`, it favours those in doubt.
pub fn suggest(config: &Config, run: Option<&Path>, count: usize) -> Result<Suggestions> {
    if !(1..=MOST_SUGGESTED).contains(&count) {
        invalid!("-n takes 1 to {MOST_SUGGESTED}. For more, label those and ask again.");
    }
    let (config, device) = (config.on_features(), open_encoder_device(config)?);
    let training =
        Experiment::load(&config, &device, if run.is_some() { Use::SuggestMore } else { Use::SuggestFirst })?.training;
    let (ids, unlabeled) = (&training.ids, &training.split.unlabeled);
    if unlabeled.is_empty() {
        invalid!(
            "every item has a label, so there is none to suggest. Add unlabeled items, or name the label column with --label."
        );
    }
    let answers = run.map(|run| read_answers(run, unlabeled.iter().map(|&row| &ids[row]))).transpose()?;
    let answer = |row: usize| answers.as_ref().zip(unlabeled.binary_search(&row).ok()).map(|(all, place)| &all[place]);
    let mut sample = Task::whole(&training, config.seed).shuffled(SAMPLED.0);
    sample.labeled.truncate(SAMPLED.1);
    let needs =
        sample.unlabeled.iter().map(|&row| answer(row).map_or(1.0, |(_, confidence)| LEAST_NEED + 1.0 - confidence));
    let (rows, chosen) = (sample.rows(), halflit_diagnose::suggest(&sample.points(), &Vec::from_iter(needs), count));
    let suggestions = chosen.into_iter().map(|place| rows[place]).map(|row| Suggestion {
        id: ids[row].clone(),
        guess: answer(row).map(|(label, _)| label.clone()).unwrap_or_default(),
        text: training.originals.text(row).unwrap_or_default(),
    });
    Ok(Suggestions(suggestions.collect()))
}

/// The label and confidence of each unlabeled item, from the run's `labels.csv`.
fn read_answers<'a>(run: &Path, ids: impl Iterator<Item = &'a String>) -> Result<Vec<(String, f32)>> {
    let path = run.join(run_folder::LABELS);
    let read = || -> csv::Result<Vec<csv::StringRecord>> { csv::Reader::from_path(&path)?.into_records().collect() };
    let Ok(rows) = read() else { invalid!("{} cannot be read. Finish the run with --resume.", path.display()) };
    let answers: Option<Vec<_>> = rows
        .iter()
        .map(|row| Some((row.get(1)?.to_owned(), row.get(2)?.parse::<f32>().ok()?.clamp(0.0, 1.0))))
        .collect();
    match answers {
        Some(answers) if ids.map(|id| as_text(id)).eq(rows.iter().map(|row| &row[0])) => Ok(answers),
        _ => {
            invalid!("the data or {} has changed since the run. Train again, or give the data itself.", path.display())
        }
    }
}

impl Suggestions {
    /// Writes the columns `id` and a blank `label`, and `guess` and `text` if any item has one.
    pub fn to_csv(&self) -> Vec<u8> {
        let cells = |one: &Suggestion| [&one.id, "", &one.guess, &one.text].map(|cell| as_text(cell).into_owned());
        let rows: Vec<[String; 4]> = self.0.iter().map(cells).collect();
        let kept =
            Vec::from_iter((0..4).filter(|&column| column < 2 || rows.iter().any(|row| !row[column].is_empty())));
        let header = Vec::from_iter(kept.iter().map(|&column| ["id", "label", "guess", "text"][column]));
        to_csv(&header, rows.iter().map(|row| Vec::from_iter(kept.iter().map(|&column| &row[column]))))
    }
}
