//! Looks through a run's data for what would make its scores mean less than they seem to.

use std::collections::HashSet;

use halflit_data::{Dataset, Items, Kind, Labeled, Part, Split};
use halflit_diagnose::audit::{Copies, contradicted, gives_away};
use serde::Serialize;

use crate::compute::open_encoder_device;
use crate::experiment::{Experiment, Training, Use};
use crate::inputs::Inputs;
use crate::predictions::{as_text, to_csv};
use crate::{Config, Result};

/// The labels that each column is tried on.
const TRIED_LABELS: usize = 2000;
/// Before training, the most labels² × features that are searched for neighbours, and the most files that are read.
const QUICK: (f64, usize) = (1e10, 200_000);

/// A kind of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The column `id` predicts the label nearly without error.
    ColumnGivesLabelAway,
    /// The test item `id` is the training item `other`.
    TestItemInTraining,
    /// The same, for a validation item.
    ValidationItemInTraining,
    /// Items `id` and `other` are the same, and their labels are not.
    TwoLabels,
    /// The labeled items nearest to `id`, such as `other`, have another label.
    ContradictedLabel,
    /// Item `id` repeats `other`.
    Duplicate,
}

/// One case of a fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// Which fault.
    pub fault: Fault,
    /// An item's id, or a column's name.
    pub id: String,
    /// The id of the training item that it clashes with, if any.
    pub other: String,
    /// The labels concerned, or a column's accuracy.
    pub detail: String,
}

/// What an audit has found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audit {
    /// The gravest faults first.
    pub cases: Vec<Case>,
    /// The rows of the test items that are in the training data too.
    pub(crate) shared_test_rows: HashSet<usize>,
}

/// Reads the config's data, and audits all of it.
pub fn audit(config: &Config) -> Result<Audit> {
    let device = open_encoder_device(config)?;
    Ok(Experiment::load(&config.on_features(), &device, Use::Audit)?.audit)
}

impl Audit {
    /// Writes the columns `finding,id,other,detail`.
    pub fn to_csv(&self) -> Vec<u8> {
        let rows =
            self.cases.iter().map(|case| (case.fault, as_text(&case.id), as_text(&case.other), as_text(&case.detail)));
        to_csv(&["finding", "id", "other", "detail"], rows)
    }

    /// A line for each kind of fault that was found, with its remedy.
    pub fn lines(&self) -> Vec<String> {
        let line = |cases: &[Case]| {
            let (count, first) = (cases.len(), &cases[0].id);
            match cases[0].fault {
                Fault::ColumnGivesLabelAway => format!(
                    "the label can be read off column {} alone. If that is filled in only once the label is known, name it \
                     in data.ignore.",
                    halflit_data::some_of(&Vec::from_iter(cases.iter().map(|case| &case.id)))
                ),
                Fault::TestItemInTraining => {
                    format!(
                        "{count} test item(s) are in the training data too, such as {first:?}. They can flatter the score."
                    )
                }
                Fault::ValidationItemInTraining => {
                    format!("{count} validation item(s) are in the training data too, such as {first:?}. Remove them.")
                }
                Fault::TwoLabels => {
                    format!("{count} item(s) come again with another label, such as {first:?}. Check both.")
                }
                Fault::ContradictedLabel => {
                    format!(
                        "{count} label(s) differ from those of the most similar items, such as that of {first:?}. Check them."
                    )
                }
                Fault::Duplicate => format!("{count} training item(s) repeat an earlier one, such as {first:?}."),
            }
        };
        self.cases.chunk_by(|a, b| a.fault == b.fault).map(line).collect()
    }

    /// What the items show as they were read. `by_file` is as in [`Dataset::content_hashes`].
    pub(crate) fn of_items(
        dataset: &Dataset,
        split: &Split,
        parts: &[(Part, &Dataset)],
        by_file: bool,
        usage: Use,
    ) -> Self {
        let mut audit = Self::default();
        audit.try_columns(dataset, split);
        let is_slow = matches!(&dataset.items, Items::Images(images) if !images.are_held() && (!by_file || images.count() > QUICK.1));
        if is_slow && usage == Use::Train {
            tracing::info!("the images are too many to search for copies now; `halflit audit` does that");
            return audit;
        }
        let (copies, mut labels) = (Copies::new(&dataset.content_hashes(by_file)), vec![None; dataset.ids.len()]);
        split.labeled.iter().chain(&split.val).for_each(|item| labels[item.row] = Some(item.class));
        let mut add = |fault, id: &String, other: usize, detail| {
            audit.cases.push(Case { fault, id: id.clone(), other: dataset.ids[other].clone(), detail });
        };
        let name = |row: usize| labels[row].map_or("unlabeled", |class| &split.classes[class]);
        for &[row, first] in &copies.repeats {
            add(Fault::Duplicate, &dataset.ids[row], first, String::new());
        }
        for [row, other] in copies.conflicts(&labels) {
            add(Fault::TwoLabels, &dataset.ids[row], other, format!("{} against {}", name(row), name(other)));
        }
        for &(part, held_out) in parts {
            let hashes = held_out.content_hashes(by_file).into_iter().enumerate();
            for (row, first) in hashes.filter_map(|(row, hash)| Some((row, copies.find(hash)?))) {
                let fault =
                    if part == Part::Test { Fault::TestItemInTraining } else { Fault::ValidationItemInTraining };
                add(fault, &held_out.ids[row], first, format!("{} in training", name(first)));
                audit.shared_test_rows.extend((part == Part::Test).then_some(row));
            }
        }
        audit
    }

    /// Adds what the items' features show, and puts the cases in order.
    pub(crate) fn finished(mut self, Training { inputs, ids, split, .. }: &Training, usage: Use) -> Self {
        let most = if usage == Use::Train { (QUICK.0 / inputs.width() as f64).sqrt() as usize } else { usize::MAX };
        let labeled = if matches!(inputs, Inputs::Tokens { .. }) { Vec::new() } else { spaced(&split.labeled, most) };
        let (rows, labels): (Vec<usize>, Vec<usize>) = labeled.iter().map(|item| (item.row, item.class)).unzip();
        let pairs = contradicted(&inputs.points(&rows), &labels, split.classes.len()).into_iter();
        self.cases.extend(pairs.map(|pair| {
            let ([id, other], [own, theirs]) =
                (pair.map(|place| ids[rows[place]].clone()), pair.map(|place| &split.classes[labels[place]]));
            Case { fault: Fault::ContradictedLabel, id, other, detail: format!("{own} against {theirs}") }
        }));
        self.cases.sort_by_key(|case| case.fault);
        self
    }

    fn try_columns(&mut self, dataset: &Dataset, split: &Split) {
        let Items::Table(table) = &dataset.items else { return };
        let (width, labeled) = (table.columns.valued().count(), spaced(&split.labeled, TRIED_LABELS));
        // A lone column has to tell the label.
        for (column, (name, kind)) in
            table.columns.valued().enumerate().filter(|_| table.columns.used().nth(1).is_some())
        {
            let items = labeled.iter().map(|item| (table.values[item.row * width + column], item.class)).collect();
            self.cases.extend(gives_away(items, split.classes.len(), *kind == Kind::Number).map(|accuracy| Case {
                fault: Fault::ColumnGivesLabelAway,
                id: name.into(),
                other: String::new(),
                detail: format!("{:.0}% right", 100.0 * accuracy),
            }));
        }
    }
}

/// At most so many, evenly spaced.
fn spaced(labeled: &[Labeled], most: usize) -> Vec<Labeled> {
    labeled.iter().copied().step_by(labeled.len().div_ceil(most).max(1)).collect()
}
