//! Sets finished runs side by side.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use halflit_report::{Compared, Runs};
use serde_json::Value;

use super::{curves, percent};
use crate::config::flatten;
use crate::{Error, Result, Summary, run_folder};

/// The HTML page that compares the runs in these folders.
pub fn compare_runs(folders: &[PathBuf]) -> Result<String> {
    let summaries = folders.iter().map(|folder| Summary::read(folder)).collect::<Result<Vec<_>>>()?;
    let named = Vec::from_iter(folders.iter().map(|folder| (folder.display().to_string(), folder.as_path())));
    let row = |name: &str, cell: &dyn Fn(&Summary) -> Option<String>| {
        let cells = Vec::from_iter(summaries.iter().map(cell));
        let is_filled = cells.iter().any(Option::is_some);
        is_filled.then(|| (name.to_owned(), cells.into_iter().map(|cell| cell.unwrap_or("–".into())).collect()))
    };
    let mut figures = vec![
        row("method", &|run| Some(run.method.clone())),
        row("the unlabeled data", &|run| Some(format!("{:?}", run.verdict?).to_lowercase())),
        row("its gain, at 95% confidence", &|run| {
            let [low, high] = run.comparison.as_ref()?.interval.map(|share| 100.0 * share);
            Some(format!("{low:+.1} to {high:+.1} points"))
        }),
        row("saved model", &|run| run.baseline.clone().filter(|_| run.saved_labels_only)),
    ];
    let names = summaries.first().into_iter().flat_map(Summary::figures).enumerate();
    figures.extend(names.map(|(nth, (name, _))| row(name, &|run| run.figures()[nth].1.map(percent))));
    figures.extend([
        row("labels", &|run| Some(run.labels_used.to_string())),
        row("steps", &|run| Some(run.steps.to_string())),
        row("seconds", &|run| Some(format!("{:.1}", run.seconds))),
        row("warnings", &|run| Some(run.warnings.len()).filter(|&count| count > 0).map(|count| count.to_string())),
    ]);
    let classes: BTreeSet<&String> =
        summaries.iter().flat_map(|run| &run.test_classes).map(|class| &class.class).collect();
    let recalls = classes.into_iter().filter_map(|name| {
        row(name, &|run| run.test_classes.iter().find(|class| class.class == *name)?.recall.map(percent))
    });
    let runs = Runs {
        figures: figures.into_iter().flatten().collect(),
        settings: differing_settings(folders)?,
        recalls: recalls.collect(),
        curves: curves::of(&named),
        names: named.into_iter().map(|(name, _)| name).collect(),
    };
    Ok(runs.to_html())
}

fn differing_settings(folders: &[PathBuf]) -> Result<Vec<Compared>> {
    let read = |path: &Path| {
        let text = std::fs::read_to_string(path).map_err(Error::reading(path))?;
        let config = toml::from_str(&text)
            .map_err(|error| Error::Invalid(format!("{}: {}", path.display(), error.message())))?;
        Ok(flatten(&config))
    };
    let configs = folders.iter().map(|folder| read(&folder.join(run_folder::CONFIG))).collect::<Result<Vec<_>>>()?;
    let keys: BTreeSet<&String> =
        configs.iter().flat_map(|config| config.keys()).filter(|key| !key.ends_with(".plan")).collect();
    let show = |value: Option<&Value>| match value {
        None | Some(Value::Null) => "–".into(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
    };
    let rows =
        keys.into_iter().map(|key| (key.clone(), Vec::from_iter(configs.iter().map(|config| show(config.get(key))))));
    Ok(rows.filter(|(_, cells)| cells.iter().any(|cell| *cell != cells[0])).collect())
}
