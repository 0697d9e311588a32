//! Which part each item plays: drawn by the seed, or as a file says.

use std::path::Path;

use rand::seq::SliceRandom;
use serde::Serialize;

use super::{Labeled, SplitOptions};
use crate::error::{invalid, some_of};
use crate::random::{Purpose, stream};
use crate::{Dataset, ReadOptions, Result, spelling, table};

/// An item's part. One without any is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Its label is learnt from.
    Labeled,
    /// Its label is held out.
    Val,
    /// Its label is missing or hidden.
    Unlabeled,
}

/// `items` are all that have a label, by their places in `classes`.
pub fn draw(count: usize, classes: &[String], items: &[Labeled], options: &SplitOptions) -> Result<Vec<Option<Role>>> {
    let mut is_known = vec![true; classes.len()];
    for name in &options.unknown_classes {
        let Some(class) = classes.iter().position(|class| class == name).or_else(|| spelling::find(name, classes))
        else {
            invalid!("data.unknown_classes names {name:?}, and the classes are {}. Correct it.", some_of(classes));
        };
        is_known[class] = false;
    }
    let (mut order, mut by_class) = (items.to_vec(), vec![Vec::new(); classes.len()]);
    order.shuffle(&mut stream(options.seed, Purpose::Split, 0, 0));
    order.into_iter().for_each(|item| by_class[item.class].push(item.row));

    let (mut roles, known) = (vec![Some(Role::Unlabeled); count], is_known.iter().filter(|&&is| is).count());
    let mut rank = 0;
    for ((name, rows), is_known) in classes.iter().zip(by_class).zip(is_known) {
        let (mut wanted, mut pooled) = (0, options.unlabeled_per_class.unwrap_or(rows.len()));
        if is_known {
            let along = rank as f64 / (known - 1).max(1) as f64;
            wanted = tail(options.labels_per_class.unwrap_or(rows.len()), options.imbalance, along).max(1);
            let left = options.unlabeled_per_class.unwrap_or(rows.len().saturating_sub(wanted));
            (pooled, rank) = (tail(left, options.unlabeled_imbalance.or(options.imbalance), along), rank + 1);
        }
        if rows.len() < wanted {
            tracing::warn!("class {name:?} has {} labels, not the {wanted} asked for; all are used", rows.len());
        }
        let kept = wanted.min(rows.len());
        let held_out = ((kept as f64 * options.val_share).round() as usize).min(kept.saturating_sub(1));
        for (place, row) in rows.into_iter().enumerate() {
            let ends = [(held_out, Role::Val), (kept, Role::Labeled), (kept + pooled, Role::Unlabeled)];
            roles[row] = ends.into_iter().find(|&(end, _)| place < end).map(|(_, role)| role);
        }
    }
    if options.val_share > 0.0 && !roles.contains(&Some(Role::Val)) {
        invalid!("data.val_share = {} holds out no label. Raise it, or label more items.", options.val_share);
    }
    Ok(roles)
}

/// ⌊most · γ^−along⌋, where `along` runs from 0 for the first class to 1 for the last. A γ below 1 runs the other way.
fn tail(most: usize, imbalance: Option<f64>, along: f64) -> usize {
    let gamma = imbalance.unwrap_or(1.0);
    // 1500 / 100 must not come out just below 15.
    (most as f64 * gamma.min(1.0) * gamma.powf(-along) + 1e-6) as usize
}

/// Reads a table of `id,part`.
pub fn read(path: &Path, dataset: &Dataset) -> Result<Vec<Option<Role>>> {
    let given = table::read_by_id(path, "part", &dataset.ids, &ReadOptions::default(), None)?;
    let role = |(row, id): (usize, &String)| {
        let role = match given.get(&row).map(|[part, _]| part.to_lowercase()).as_deref() {
            None => return Ok(None),
            Some("labeled" | "labelled") => Role::Labeled,
            Some("val") => Role::Val,
            Some("unlabeled" | "unlabelled") => Role::Unlabeled,
            Some(other) => {
                invalid!("{}: item {id:?} has the part {other:?}. Use labeled, val or unlabeled.", path.display())
            }
        };
        if role != Role::Unlabeled && dataset.labels[row].is_none() {
            invalid!("{}: item {id:?} has no label in the data. Label it, or make it unlabeled.", path.display());
        }
        Ok(Some(role))
    };
    dataset.ids.iter().enumerate().map(role).collect()
}
