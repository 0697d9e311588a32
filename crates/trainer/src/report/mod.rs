//! Gathers what a run's report shows.

mod comparing;
mod curves;
mod map;
mod samples;

use std::path::Path;

use halflit_report::{Checked, Run, percent};

use crate::results::{Results, reliability};
use crate::{Config, Summary};
pub use comparing::compare_runs;

pub fn of_run(config: &Config, results: &Results, summary: &Summary, folder: &Path) -> String {
    let split = &results.task.training.split;
    let data = config.data.source.as_deref().and_then(Path::file_name).unwrap_or_default();
    let counts = [
        (split.labeled.len(), "labels learnt from"),
        (split.unlabeled.len(), "unlabeled items"),
        (split.classes.len(), "classes"),
    ];
    let mut figures =
        Vec::from_iter(summary.figures().into_iter().filter_map(|(name, share)| Some((percent(share?), name))));
    figures.extend(counts.map(|(count, name)| (count.to_string(), name)));
    figures.push((format!("{:.1} s", summary.seconds), "in all"));
    let checked = results.checked().map(|(evidence, truth, guesses)| Checked {
        source: evidence.count(truth.len()),
        pairs: truth.iter().zip(guesses).map(|(&class, guess)| (class, guess.class)).collect(),
        reliability: reliability(&truth, guesses),
    });
    let run = Run {
        title: format!("Halflit: {} on {}", summary.method, data.display()),
        classes: &split.classes,
        verdict: summary.verdict,
        sentences: summary.verdict_in_words(),
        comparison: summary.comparison.as_ref(),
        figures,
        warnings: &summary.warnings,
        curves: curves::of(&[(String::new(), folder)]),
        checked,
        map: map::of(results),
        views: samples::views(config, results.task),
        doubtful: samples::doubtful(results),
    };
    run.to_html()
}
