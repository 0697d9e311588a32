//! Charts of `metrics.jsonl`.

use std::path::Path;

use halflit_report::{Curve, Line};
use serde_json::Value;

use crate::run_folder::METRICS;

/// Each chart's key and title, and whether it is a share.
const CHARTS: [(&str, &str, bool); 5] = [
    ("labeled_loss", "Error on the labels (loss)", false),
    ("unlabeled_loss", "Error on its own guesses (loss)", false),
    ("accepted", "Guesses sure enough to learn from", true),
    ("pseudo_label_accuracy", "Those that are right, by hidden labels", true),
    ("val_accuracy", "Validation accuracy", true),
];

/// A line in each chart for each named run folder.
pub fn of(runs: &[(String, &Path)]) -> Vec<Curve> {
    let read = |folder: &Path| -> Vec<Value> {
        let text = std::fs::read_to_string(folder.join(METRICS)).unwrap_or_default();
        text.lines().flat_map(serde_json::from_str).collect()
    };
    let metrics = Vec::from_iter(runs.iter().map(|(name, folder)| (name, read(folder))));
    let charts = CHARTS.map(|(key, title, is_share)| {
        let point = |line: &Value| Some([line["seconds"].as_f64()?, line[key].as_f64()?.max(0.0)]);
        let lines = metrics
            .iter()
            .map(|&(name, ref lines)| Line { name: name.clone(), points: lines.iter().filter_map(point).collect() });
        Curve { title, along: "seconds", is_share, lines: lines.collect() }
    });
    charts.into()
}
