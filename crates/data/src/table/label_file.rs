//! Tables of `id,label`, such as `halflit suggest` writes.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::by_id::read_by_id;
use super::labels::is_missing_mark;
use crate::error::{invalid, some_of};
use crate::{Dataset, Items, ReadOptions, Result};

/// Gives items the file's labels, in place of any that they have.
pub fn add_labels(dataset: &mut Dataset, path: &Path, options: &ReadOptions) -> Result<()> {
    let (given, file) =
        (read_by_id(path, "label", &dataset.ids, options, options.unlabeled.as_deref())?, path.display());
    let classes = BTreeSet::from_iter(given.values().map(|[label, _]| label));
    let known = HashSet::<&String>::from_iter(dataset.labels.iter().flatten());
    let new = Vec::from_iter(classes.iter().filter(|class| !known.contains(**class)));
    if let (Some(mark), None) = (new.iter().find(|class| is_missing_mark(class)), &options.unlabeled) {
        invalid!(
            "{file}: {mark:?} may be a class or mean unlabeled. Blank it or, if it is a class, add --set data.unlabeled=''."
        );
    }
    if let Items::Table(table) = &dataset.items {
        // A spreadsheet may change a text, but not into another row's.
        let letters = |text: &str| text.replace(|letter: char| !letter.is_alphanumeric(), "");
        let all = LazyCell::new(|| {
            HashSet::<String>::from_iter((0..dataset.ids.len()).map(|row| letters(&table.shown(row))))
        });
        let has_moved =
            |row: usize, text: String| !text.is_empty() && text != letters(&table.shown(row)) && all.contains(&text);
        if let Some((&row, _)) = given.iter().find(|&(&row, [_, text])| has_moved(row, letters(text))) {
            invalid!(
                "{file}: the text beside the id {:?} is now another row's, so the data has been reordered. Put its rows \
                 back, or copy the labels into it.",
                dataset.ids[row]
            );
        }
    }
    tracing::info!("{file}: {} labels", given.len());
    if !known.is_empty() && !new.is_empty() {
        tracing::warn!("{file} has labels that are new: {}. Check their spelling.", some_of(&new));
    }
    dataset.empty_classes.retain(|class| !classes.contains(class));
    given.into_iter().for_each(|(item, [label, _])| dataset.labels[item] = Some(label));
    Ok(())
}
