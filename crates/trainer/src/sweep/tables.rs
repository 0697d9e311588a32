//! A sweep's results: the mean and spread of each setting, and which is best by validation.

use std::collections::BTreeMap;

use super::axis::Setting;
use super::formats::{latex, markdown};
use crate::Summary;
use crate::predictions::{as_text, to_csv};

/// Its name in CSV, its heading, and its value in one run.
type Figure = (&'static str, &'static str, fn(&Summary) -> Option<f64>);

const VALIDATION: Figure = ("val_accuracy", "Validation, %", |run| run.val_accuracy);
const ACCURACIES: [Figure; 5] = [
    ("test_accuracy", "Test, %", |run| run.test_accuracy),
    VALIDATION,
    ("hidden_accuracy", "Hidden labels, %", |run| run.hidden_accuracy),
    ("labels_only_test_accuracy", "Test from the labels alone, %", |run| run.labels_only_test_accuracy),
    ("cross_validated_accuracy", "Cross-validated, %", Summary::cross_validated_accuracy),
];
const SECONDS: Figure = ("seconds", "Seconds", |run| Some(run.seconds));

pub struct Row<'a> {
    pub setting: &'a Setting,
    /// The same for settings whose validation accuracies can be compared.
    pub data: String,
    pub finished: Vec<Summary>,
    pub failed: usize,
}

impl Row<'_> {
    /// The mean, and the sample standard deviation.
    fn spread(&self, (.., read): Figure) -> [Option<f64>; 2] {
        let values = Vec::from_iter(self.finished.iter().filter_map(read));
        let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        [(count > 0.0).then_some(mean), (count > 1.0).then(|| variance.sqrt())]
    }

    fn shown(&self, figure: Figure, scale: f64) -> String {
        let parts = self.spread(figure).into_iter().flatten().map(|value| format!("{:.1}", scale * value));
        Vec::from_iter(parts).join(" ± ")
    }

    fn status(&self, seeds: usize) -> String {
        let failed = if self.failed > 0 { format!(", {} failed", self.failed) } else { String::new() };
        format!("{} of {seeds}{failed}", self.finished.len())
    }
}

/// The files in Markdown, CSV and LaTeX.
pub fn render(rows: &[Row], seeds: usize, columns: Option<&str>) -> [String; 3] {
    let (keys, best) = (Vec::from_iter(rows[0].setting.0.iter().map(|(key, _)| key.clone())), best(rows, seeds));
    let filled =
        Vec::from_iter(ACCURACIES.into_iter().filter(|&figure| rows.iter().any(|row| row.spread(figure)[0].is_some())));
    let mut notes = vec!["Figures are means over the seeds, ± the standard deviation.".to_owned()];
    let cells = match keys.iter().position(|key| Some(key.as_str()) == columns) {
        Some(across) => {
            let figure = filled.first().copied().unwrap_or(VALIDATION);
            notes.push(format!("Each cell: {} (time).", figure.1));
            crossed(rows, &keys, across, figure, seeds)
        }
        None => listed(rows, &keys, &filled, seeds),
    };
    notes.extend(best.iter().map(|&place| format!("Best by validation: {}.", rows[place].setting)));
    if best.is_empty() {
        notes.push(
            "None is chosen: that takes validation data (--val or data.val_share), and all seeds of a setting.".into(),
        );
    }
    [markdown(&cells, &notes), csv(rows, &keys, &best), latex(&cells, &notes)]
}

/// The place of the best finished setting on each data. Test figures play no part.
fn best(rows: &[Row], seeds: usize) -> Vec<usize> {
    let mut best: BTreeMap<&str, (usize, f64)> = BTreeMap::new();
    for (place, row) in rows.iter().enumerate().filter(|(_, row)| row.finished.len() == seeds) {
        if let Some(mean) =
            row.spread(VALIDATION)[0].filter(|&mean| best.get(&*row.data).is_none_or(|top| mean > top.1))
        {
            best.insert(&row.data, (place, mean));
        }
    }
    best.into_values().map(|(place, _)| place).collect()
}

/// A line for each setting, under a header.
fn listed(rows: &[Row], keys: &[String], accuracies: &[Figure], seeds: usize) -> Vec<Vec<String>> {
    let headings = accuracies.iter().chain([&SECONDS]).map(|figure| figure.1).chain(["Runs"]);
    let lines = rows.iter().map(|row| {
        let figures = accuracies.iter().map(|&figure| row.shown(figure, 100.0));
        row.setting.cells().into_iter().chain(figures).chain([row.shown(SECONDS, 1.0), row.status(seeds)]).collect()
    });
    [keys.iter().cloned().chain(headings.map(String::from)).collect()].into_iter().chain(lines).collect()
}

/// A column for each value of one key, and a line for each combination of the others.
fn crossed(rows: &[Row], keys: &[String], across: usize, figure: Figure, seeds: usize) -> Vec<Vec<String>> {
    let mut lines = vec![[&keys[..across], &keys[across + 1..]].concat()];
    let (first, mut places) = (lines[0].len(), BTreeMap::new());
    for row in rows {
        let mut others = row.setting.cells();
        let value = others.remove(across);
        let column =
            first + lines[0][first..].iter().position(|known| *known == value).unwrap_or(lines[0].len() - first);
        if column == lines[0].len() {
            lines[0].push(value);
        }
        let line = *places.entry(others.clone()).or_insert_with(|| {
            lines.push(others);
            lines.len() - 1
        });
        let time = row.spread(SECONDS)[0].map(|seconds| format!("{seconds:.0} s"));
        let remarks = Vec::from_iter(time.into_iter().chain((row.finished.len() < seeds).then(|| row.status(seeds))));
        let width = lines[0].len();
        lines[line].resize(width, String::new());
        lines[line][column] = format!("{} ({})", row.shown(figure, 100.0), remarks.join("; "));
    }
    let width = lines[0].len();
    lines.iter_mut().for_each(|line| line.resize(width, String::new()));
    lines
}

/// Accuracies are fractions, as in `summary.json`.
fn csv(rows: &[Row], keys: &[String], best: &[usize]) -> String {
    let figures = || ACCURACIES.into_iter().chain([SECONDS]);
    let names = figures().flat_map(|(name, ..)| ["mean", "sd"].map(|part| format!("{name}_{part}")));
    let header = Vec::from_iter(
        keys.iter().map(|key| as_text(key).into()).chain(names).chain(["finished", "failed", "best"].map(String::from)),
    );
    let lines = rows.iter().enumerate().map(|(place, row)| {
        let values = Vec::from_iter(row.setting.cells().iter().map(|cell| as_text(cell).into_owned()));
        (
            values,
            Vec::from_iter(figures().map(|figure| row.spread(figure))),
            row.finished.len(),
            row.failed,
            best.contains(&place),
        )
    });
    String::from_utf8_lossy(&to_csv(&Vec::from_iter(header.iter().map(String::as_str)), lines)).into()
}
