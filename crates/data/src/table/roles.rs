//! Works out which of a file's columns is what: afresh, or to match a training table.

use std::collections::{HashMap, HashSet};

use super::columns::{Columns, ID_NAMES, Kind, LABEL_NAMES};
use super::content::{Content, Sample};
use super::header::Top;
use super::labels::class_name;
use crate::error::{invalid, some_of};
use crate::{ReadOptions, Result};

/// Where in one file the columns are.
pub struct Roles {
    pub columns: Columns,
    /// The position of each of [`Columns::used`].
    pub used: Vec<usize>,
    pub label: Option<usize>,
    pub id: Option<usize>,
}

/// A file's columns, before they have roles.
pub struct Candidates<'a> {
    file: &'a str,
    top: &'a Top,
    samples: &'a [Sample],
    options: &'a ReadOptions,
    positions: HashMap<&'a str, usize>,
}

impl<'a> Candidates<'a> {
    pub fn new(file: &'a str, top: &'a Top, samples: &'a [Sample], options: &'a ReadOptions) -> Result<Self> {
        let mut positions = HashMap::new();
        for (position, name) in top.names.iter().enumerate() {
            let is_spacer = name.is_empty() && samples[position].cells.is_empty();
            if !is_spacer && positions.insert(name.as_str(), position).is_some() {
                invalid!("{file} has two columns named {name:?}. Give each column its own name, in the first row.");
            }
        }
        Ok(Self { file, top, samples, options, positions })
    }

    /// For a table that no model has seen the like of.
    pub fn choose(&self) -> Result<Roles> {
        let (names, options) = (&self.top.names, self.options);
        let mut kinds = self.kinds()?;
        let label = match self.asked(options.label.as_slice(), "--label")?[..] {
            [asked] => Some(asked),
            _ if options.has_no_label_column => None,
            _ => self.guess_label(&kinds),
        };
        let features: Vec<usize> = (0..names.len()).filter(|&position| Some(position) != label).collect();
        self.settle(&features, &mut kinds);
        let used: Vec<usize> = features.iter().copied().filter(|&position| kinds[position].is_used()).collect();
        if used.is_empty() {
            invalid!(
                "{} has no column to learn from, besides ids and labels. If one of {{{}}} is text, name it in data.text; if \
                 they were not told apart, name what separates them, as in --set data.separator=' '.",
                self.file,
                some_of(names)
            );
        }
        let id = kinds.iter().position(|kind| *kind == Kind::Id).filter(|&id| Some(id) != label);
        let named_kinds = features.iter().map(|&position| (names[position].clone(), kinds[position].clone()));
        let columns = Columns {
            features: features.iter().map(|&position| names[position].clone()).collect(),
            kinds: named_kinds.filter(|(_, kind)| *kind != Kind::Number).collect(),
            label: label.map_or(LABEL_NAMES[0], |position| &names[position]).to_owned(),
            lacks_label: label.is_none(),
            label_position: label.unwrap_or(names.len()),
            unlabeled: options.unlabeled.clone(),
            named: self.top.has_header,
        };
        Ok(Roles { columns, used, label, id })
    }

    /// For a table that is to be read as the training table was.
    pub fn matching(&self, like: &Columns) -> Result<Roles> {
        let positions = match like.named && self.top.has_header {
            true => like.features.iter().chain([&like.label]).map(|name| self.called(name)).collect(),
            false => self.in_order(like)?,
        };
        let features = || like.all().zip(&positions);
        let missing: Vec<_> = features()
            .filter(|((_, kind), position)| kind.is_used() && position.is_none())
            .map(|((name, _), _)| name)
            .collect();
        if !missing.is_empty() {
            invalid!(
                "{} lacks the column {}, which the model was trained with. Add or rename it.",
                self.file,
                some_of(&missing)
            );
        }
        let id = self.asked(self.options.id.as_slice(), "data.id")?.pop();
        // Where training had its labels apart, nothing says what their column is called.
        let is_other =
            |position: &usize| !positions.contains(&Some(*position)) && id.or(self.plain_id()) != Some(*position);
        let others = Vec::from_iter((0..self.top.names.len()).filter(is_other));
        let label = positions[like.features.len()]
            .or(others.first().copied().filter(|_| like.lacks_label && others.len() == 1));
        Ok(Roles {
            columns: like.clone(),
            used: features().filter(|((_, kind), _)| kind.is_used()).filter_map(|(_, position)| *position).collect(),
            label: self.asked(self.options.label.as_slice(), "--label")?.pop().or(label),
            id: id
                .or_else(|| features().find(|((_, kind), _)| **kind == Kind::Id).and_then(|(_, position)| *position))
                .or_else(|| self.plain_id()),
        })
    }

    /// The position of each feature and then of the label, where names do not help.
    fn in_order(&self, like: &Columns) -> Result<Vec<Option<usize>>> {
        let label = like.features.len();
        let mut order: Vec<(usize, bool)> = like.all().map(|(_, kind)| kind.is_used()).enumerate().collect();
        order.insert(like.label_position.min(label), (label, true));
        let present: Vec<usize> =
            (0..self.top.names.len()).filter(|&position| Some(position) != self.plain_id()).collect();
        // The file may lack the label, the columns that are not used, or both.
        let layouts = [(true, true), (true, false), (false, true), (false, false)].map(|(with_unused, with_label)| {
            let kept = order.iter().filter(|&&(column, used)| (used || with_unused) && (column != label || with_label));
            kept.map(|&(column, _)| column).collect::<Vec<_>>()
        });
        let mut fitting: Vec<_> = layouts.iter().filter(|layout| layout.len() == present.len()).collect();
        fitting.dedup();
        if fitting.is_empty() || (fitting.len() > 1 && like.named) {
            invalid!(
                "{} has {} columns, and the model takes {} and perhaps a label. Give it the training table's columns, \
                 with their names or in their order.",
                self.file,
                present.len(),
                like.used().count()
            );
        }
        let mut positions = vec![None; label + 1];
        fitting[0].iter().zip(present).for_each(|(&column, position)| positions[column] = Some(position));
        Ok(positions)
    }

    fn kinds(&self) -> Result<Vec<Kind>> {
        let unused = |reason: &str| Kind::Unused(reason.into());
        let kinds = self.samples.iter().zip(&self.top.names).map(|(sample, name)| match sample.content() {
            Content::Nothing => unused("empty"),
            Content::Paths => Kind::Path,
            _ if names_an_id(name) && sample.all_differ() => unused("ids"),
            Content::Numbers if names_a_serial(name) && sample.is_serial() => unused("ids"),
            Content::Numbers if names_a_code(name) && sample.seldom_repeats() => unused("differs in each row"),
            Content::Numbers if sample.is_epoch_milliseconds() => unused("dates"),
            Content::Numbers if !names_an_id(name) && !names_a_code(name) => Kind::Number,
            Content::Numbers | Content::Categories => Kind::Category(Vec::new()),
            Content::Text => Kind::Text,
            Content::Codes => unused("differs in each row"),
            // New rows lie past the dates that a model has seen, and old dates can give a label away.
            Content::Dates => unused("dates"),
        });
        let (mut kinds, options): (Vec<Kind>, _) = (kinds.collect(), self.options);
        for position in self.id_names().chain([""]).filter_map(|name| self.called(name)) {
            if kinds[position] != Kind::Path {
                kinds[position] = unused("ids");
            }
        }
        let first_counts =
            self.samples[0].counts_rows() && self.samples.iter().filter(|sample| sample.varies()).count() > 3;
        let first_differs = self.samples[0].content() == Content::Codes && self.samples[0].all_differ();
        let is_named = |position: usize| !["", ID_NAMES[1], ID_NAMES[2]].contains(&self.top.names[position].as_str());
        let id = (self.asked(options.id.as_slice(), "data.id")?.pop())
            .or_else(|| self.called(ID_NAMES[0]))
            .or_else(|| (0..kinds.len()).find(|&position| kinds[position] == unused("ids") && is_named(position)))
            .or_else(|| self.plain_id())
            .or((first_counts || first_differs).then_some(0));
        if let Some(id) = id.filter(|&id| kinds[id] != Kind::Path) {
            kinds[id] = Kind::Id;
        }
        for (names, key, kind) in [
            (&options.text, "data.text", Kind::Text),
            (&options.categories, "data.categories", Kind::Category(Vec::new())),
            (&options.ignore, "data.ignore", unused("data.ignore")),
        ] {
            self.asked(names, key)?.into_iter().for_each(|position| kinds[position] = kind.clone());
        }
        Ok(kinds)
    }

    /// Decides what depends on the other features.
    fn settle(&self, features: &[usize], kinds: &mut [Kind]) {
        let of_kind = |wanted: &dyn Fn(&Kind) -> bool| -> Vec<usize> {
            features.iter().copied().filter(|&position| wanted(&kinds[position])).collect()
        };
        let (used, paths) = (of_kind(&Kind::is_used), of_kind(&|kind| *kind == Kind::Path));
        if let Some(&path) = paths.first() {
            for position in used.into_iter().filter(|&position| position != path) {
                kinds[position] = Kind::Unused("beside images".into());
            }
            return;
        }
        // Short texts look like names, but with nothing else to learn from they are the items.
        let is_phrases = |position: &usize| {
            let sample = &self.samples[*position];
            let has_words = sample.cells.iter().any(|cell| cell.contains(' ') || !cell.is_ascii());
            sample.content() == Content::Codes && has_words && !self.options.ignore.contains(&self.top.names[*position])
        };
        if used.is_empty() {
            features.iter().copied().filter(is_phrases).for_each(|position| kinds[position] = Kind::Text);
        }
    }

    fn guess_label(&self, kinds: &[Kind]) -> Option<usize> {
        if let Some(named) = LABEL_NAMES.into_iter().find_map(|name| self.called(name)) {
            return Some(named);
        }
        let possible: Vec<usize> =
            (0..kinds.len()).filter(|&position| matches!(kinds[position], Kind::Number | Kind::Category(_))).collect();
        let is_partly_labeled = |position: &&usize| {
            let Sample { cells, gaps } = &self.samples[**position];
            *gaps >= cells.len() && 2 * HashSet::<&String>::from_iter(cells).len() <= cells.len()
        };
        if self.options.may_lack_labels {
            // A label column that passed for a feature would give the labels away.
            let awaits_labels = |&position: &usize| {
                let Sample { cells, gaps } = &self.samples[position];
                let is_measured = kinds[position] == Kind::Number
                    && cells.iter().any(|cell| class_name(cell).parse::<i64>().is_err());
                let is_named = !self.top.names[position].is_empty();
                is_named
                    && (cells.is_empty() || (possible.contains(&position) && 4 * gaps >= cells.len() && !is_measured))
            };
            let only = Vec::from_iter(
                possible.iter().copied().filter(|position| is_partly_labeled(&position) && awaits_labels(position)),
            );
            return (0..kinds.len()).last().filter(awaits_labels).or(only.first().copied().filter(|_| only.len() == 1));
        }
        let last = possible.last().copied()?;
        // A label column without gaps leaves nothing to learn from, unless an experiment makes them.
        let look_further = self.samples[last].gaps == 0 && !self.options.hides_labels;
        match possible.iter().filter(is_partly_labeled).collect::<Vec<_>>()[..] {
            [&only] if look_further => Some(only),
            _ => Some(last),
        }
    }

    /// An id column by its name. An unnamed first column is a data frame's index.
    fn plain_id(&self) -> Option<usize> {
        self.id_names().find_map(|name| self.called(name)).or(self
            .positions
            .get("")
            .copied()
            .filter(|&position| position == 0))
    }

    fn id_names(&self) -> impl Iterator<Item = &str> {
        ID_NAMES.into_iter().chain(self.top.index.iter().map(String::as_str))
    }

    fn called(&self, name: &str) -> Option<usize> {
        let in_any_case =
            || self.top.names.iter().position(|other| !name.is_empty() && other.to_lowercase() == name.to_lowercase());
        self.positions.get(name).copied().or_else(in_any_case)
    }

    /// The columns that an option gives, by name or by position from 1.
    fn asked(&self, names: &[String], option: &str) -> Result<Vec<usize>> {
        let find = |name: &String| {
            let numbered =
                || name.parse::<usize>().ok().filter(|n| (1..=self.top.names.len()).contains(n)).map(|n| n - 1);
            match self.called(name).or_else(numbered) {
                Some(position) => Ok(position),
                None => invalid!(
                    "{} has no column {name:?}. Give {option} one of {}, or a position from 1.",
                    self.file,
                    some_of(&self.top.names)
                ),
            }
        };
        names.iter().map(find).collect()
    }
}

/// Such as `ticket_id`, `PassengerId` or `row number`.
fn names_an_id(name: &str) -> bool {
    let words: Vec<String> = name.split(['_', ' ', '-', '.']).map(str::to_lowercase).collect();
    let ends_in = |last: &str| words.last().is_some_and(|word| word == last);
    ["id", "uuid", "guid", "#"].into_iter().any(ends_in)
        || (name.len() > 2 && (name.ends_with("Id") || (name.ends_with("ID") && name != name.to_uppercase())))
        || ["index", "idx", "row", "rownumber"].contains(&words.concat().as_str())
}

/// Such as `ZIP code` or `phone_number`, whose digits measure nothing.
fn names_a_code(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', ' ', '-', '.'], "");
    ["zip", "zipcode", "postcode", "postalcode", "areacode", "phone", "phonenumber", "telephone"].contains(&&*name)
}

/// Such as `Ticket Number` or `CustomerNo`. Counts have such names too, but they repeat.
fn names_a_serial(name: &str) -> bool {
    let name = name.trim_end_matches('.');
    let last = name.rsplit(['_', ' ', '-', '.']).next().unwrap_or_default();
    ["Number", "No", "Nr"].iter().any(|word| last.ends_with(word) || last.eq_ignore_ascii_case(word))
}
