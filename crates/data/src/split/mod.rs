//! Divides the training data into labeled, held-out and unlabeled items.

mod roles;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::{invalid, some_of};
use crate::{Dataset, Result};
pub use roles::Role;

/// An item and its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labeled {
    /// The item's place in its data set.
    pub row: usize,
    /// The class's place in [`Split::classes`].
    pub class: usize,
}

/// How to split.
#[derive(Clone, Debug, Default)]
pub struct SplitOptions {
    /// A table of `id,part` to follow, in place of all that would be drawn.
    pub saved: Option<PathBuf>,
    /// Keep so many labels of each class, and hide the rest.
    pub labels_per_class: Option<usize>,
    /// The first class keeps so many times the labels of the last.
    pub imbalance: Option<f64>,
    /// Of the items whose labels are hidden, keep so many of each class.
    pub unlabeled_per_class: Option<usize>,
    /// The same as `imbalance` for those, which is the default.
    pub unlabeled_imbalance: Option<f64>,
    /// Hide every label of these classes.
    pub unknown_classes: Vec<String>,
    /// Hold out this share of each class's kept labels.
    pub val_share: f64,
    /// Decides which.
    pub seed: u64,
    /// Whether fewer than two classes will do, as they do where nothing is trained.
    pub takes_any_labels: bool,
}

/// Who plays which part. Each list is in input order.
#[derive(Debug)]
pub struct Split {
    /// The class names, sorted: as numbers if they all are.
    pub classes: Vec<String>,
    /// The classes of the data that keep no label.
    pub unknown: Vec<String>,
    /// The labels to learn from.
    pub labeled: Vec<Labeled>,
    /// The labels held out to choose settings by.
    pub val: Vec<Labeled>,
    /// The items whose label is missing or hidden.
    pub unlabeled: Vec<usize>,
    /// The hidden labels.
    pub hidden: Hidden,
}

/// Labels that an experiment hides. They can score guesses, and cannot be read.
#[derive(Debug)]
pub struct Hidden(Vec<Option<usize>>);

impl Hidden {
    /// Takes rows with their guessed class, if any. Returns how many guesses are right, and how
    /// many concern a hidden label.
    pub fn score(&self, guesses: impl IntoIterator<Item = (usize, Option<usize>)>) -> (usize, usize) {
        let verdicts = guesses.into_iter().filter_map(|(row, guess)| self.0[row].map(|class| guess == Some(class)));
        verdicts.fold((0, 0), |(right, all), correct| (right + usize::from(correct), all + 1))
    }
}

impl Split {
    /// Splits a data set. The labels kept for a smaller count are among those for a larger one.
    pub fn new(dataset: &Dataset, options: &SplitOptions) -> Result<Self> {
        let all = classes(dataset);
        let items = if all.is_empty() { Vec::new() } else { dataset.labeled_as(&all, "the training data")? };
        let roles = match &options.saved {
            Some(path) => roles::read(path, dataset)?,
            None => roles::draw(dataset.ids.len(), &all, &items, options)?,
        };
        let known = items.iter().filter(|item| roles[item.row] == Some(Role::Labeled)).map(|item| item.class);
        let known = Vec::from_iter(BTreeSet::from_iter(known));
        let classes = Vec::from_iter(known.iter().map(|&class| all[class].clone()));
        if !options.takes_any_labels {
            check_classes(dataset, &classes)?;
        }
        let (mut labeled, mut val, mut hidden) = (Vec::new(), Vec::new(), vec![None; roles.len()]);
        for Labeled { row, class: own } in items {
            match (roles[row], known.binary_search(&own)) {
                (Some(Role::Labeled), Ok(class)) => labeled.push(Labeled { row, class }),
                (Some(Role::Val), Ok(class)) => val.push(Labeled { row, class }),
                (Some(Role::Val), Err(_)) => {
                    invalid!("the split holds out every label of class {:?}. Make one of its items labeled.", all[own])
                }
                (role, class) => hidden[row] = role.and(class.ok()),
            }
        }
        let unlabeled = (0..roles.len()).filter(|&row| roles[row] == Some(Role::Unlabeled)).collect();
        let unknown = all.into_iter().enumerate().filter(|(class, _)| known.binary_search(class).is_err());
        let unknown = unknown.map(|(_, name)| name).collect();
        Ok(Self { classes, unknown, labeled, val, unlabeled, hidden: Hidden(hidden) })
    }

    /// The items that play a part, in input order.
    pub fn roles(&self) -> Vec<(usize, Role)> {
        let mut roles = Vec::from_iter(self.unlabeled.iter().map(|&row| (row, Role::Unlabeled)));
        roles.extend(self.labeled.iter().map(|item| (item.row, Role::Labeled)));
        roles.extend(self.val.iter().map(|item| (item.row, Role::Val)));
        roles.sort_unstable();
        roles
    }
}

fn classes(dataset: &Dataset) -> Vec<String> {
    let mut classes: Vec<String> =
        dataset.labels.iter().flatten().collect::<BTreeSet<_>>().into_iter().cloned().collect();
    if classes.iter().all(|class| class.parse::<i64>().is_ok()) {
        classes.sort_by_key(|class| class.parse::<i64>().ok());
    }
    classes
}

fn check_classes(dataset: &Dataset, classes: &[String]) -> Result<()> {
    if !dataset.empty_classes.is_empty() {
        invalid!(
            "a class has no label: there is no image in the folder {} that can be read. Put a few in it, or move the folder away.",
            some_of(&dataset.empty_classes)
        );
    }
    if classes.len() < 2 {
        let found = if classes.is_empty() {
            "no labels".into()
        } else {
            format!("labels of the class {} only", some_of(classes))
        };
        invalid!(
            "the training data has {found}. Label a few items of each of at least two classes: in a table's label \
             column (--label), or in a folder for each class. `halflit suggest` says which."
        );
    }
    Ok(())
}
