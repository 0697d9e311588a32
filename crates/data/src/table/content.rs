//! Tells from a sample of a column's cells what it holds.

use std::collections::HashMap;
use std::path::Path;

use super::numbers::{is_missing, is_number};
use crate::folder::is_image;

/// Below so many cells, it means nothing that all differ.
const TELLING: usize = 20;
/// Words in dates and times, besides the months' names.
const TIME_WORDS: [&str; 6] = ["t", "z", "am", "pm", "utc", "gmt"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Nothing,
    Numbers,
    Categories,
    Text,
    /// A different word or two in each row, as in names and serial numbers.
    Codes,
    Dates,
    Paths,
}

/// Some of a column's cells, from the top.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// Those that are not gaps.
    pub cells: Vec<String>,
    pub gaps: usize,
}

impl Sample {
    pub fn add(&mut self, cell: &str) {
        if is_missing(cell) { self.gaps += 1 } else { self.cells.push(cell.to_owned()) }
    }

    pub fn content(&self) -> Content {
        let words: Vec<&String> = self.cells.iter().filter(|cell| !is_number(cell)).collect();
        match words.len() {
            _ if self.cells.is_empty() => return Content::Nothing,
            0 => return Content::Numbers,
            _ => {}
        }
        let (all, counts) = (self.cells.len(), self.counts());
        // A slip among numbers must be reported, not turn them into categories. But "5+" may end a short scale.
        let is_scale = counts.len() <= 12 && words.iter().all(|word| counts[word.as_str()] > 1);
        if (10 * words.len() < all || (words.len() == 1 && all > 1)) && !is_scale {
            return Content::Numbers;
        }
        let mean_words = self.cells.iter().map(|cell| count_words(cell)).sum::<usize>() as f64 / all as f64;
        match () {
            () if self.mostly(is_path) => Content::Paths,
            () if self.mostly(is_date) => Content::Dates,
            () if mean_words >= 5.0 || (mean_words > 2.5 && 2 * counts.len() > all) => Content::Text,
            () if self.are_nearly_all(counts.len()) => Content::Codes,
            () => Content::Categories,
        }
    }

    pub fn all_differ(&self) -> bool {
        self.counts().len() == self.cells.len()
    }

    pub fn seldom_repeats(&self) -> bool {
        self.are_nearly_all(self.counts().len())
    }

    fn are_nearly_all(&self, count: usize) -> bool {
        self.cells.len() >= TELLING && 10 * count >= 9 * self.cells.len()
    }

    /// Whether the cells are whole numbers that never repeat.
    pub fn is_serial(&self) -> bool {
        self.cells.len() >= TELLING && self.all_differ() && self.cells.iter().all(|cell| cell.parse::<u64>().is_ok())
    }

    /// Whether they are whole seconds from 1990 to 2099, as pandas writes dates in JSON.
    pub fn is_epoch_milliseconds(&self) -> bool {
        let is_time = |time: u64| time.is_multiple_of(1000) && (631_152_000_000..4_102_444_800_000).contains(&time);
        self.cells.iter().all(|cell| cell.parse().is_ok_and(is_time))
    }

    pub fn varies(&self) -> bool {
        self.cells.iter().any(|cell| *cell != self.cells[0])
    }

    /// Whether the cells are the rows' numbers.
    pub fn counts_rows(&self) -> bool {
        let counts_from = |first: u64| self.cells.iter().zip(first..).all(|(cell, number)| cell.parse() == Ok(number));
        self.cells.len() >= TELLING && self.gaps == 0 && (counts_from(0) || counts_from(1))
    }

    /// Whether more than a few of the cells have letters that English lacks.
    pub fn is_multilingual(&self) -> bool {
        let has_others = |cell: &&String| cell.chars().any(|letter| letter.is_alphabetic() && !letter.is_ascii());
        10 * self.cells.iter().filter(has_others).count() > self.cells.len()
    }

    fn counts(&self) -> HashMap<&str, usize> {
        let mut counts = HashMap::new();
        self.cells.iter().for_each(|cell| *counts.entry(cell.as_str()).or_insert(0) += 1);
        counts
    }

    fn mostly(&self, test: fn(&str) -> bool) -> bool {
        2 * self.cells.iter().filter(|cell| test(cell)).count() > self.cells.len()
    }
}

/// From Thai on, Unicode's scripts are mostly written without spaces, and two letters count as a word.
pub fn count_words(cell: &str) -> usize {
    let unspaced = cell.chars().filter(|&letter| letter >= '\u{e00}' && letter.is_alphabetic()).count();
    cell.split_whitespace().count().max(unspaced / 2)
}

pub fn is_path(cell: &str) -> bool {
    is_image(Path::new(cell))
}

/// Three parts, a time, or a month with a number, in any order: dates are left out, so which is the day is moot.
pub fn is_date(cell: &str) -> bool {
    let runs = |belongs: fn(char) -> bool| cell.split(move |letter| !belongs(letter)).filter(|run| !run.is_empty());
    let is_month = |word: &String| word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word.as_str()));
    let words: Vec<String> = runs(char::is_alphabetic).map(str::to_lowercase).collect();
    let parts = runs(|letter| letter.is_ascii_digit()).count() + words.iter().filter(|word| is_month(word)).count();
    !is_number(cell)
        && words.iter().all(|word| is_month(word) || TIME_WORDS.contains(&word.as_str()))
        && (parts >= 3
            || (parts == 2 && (cell.contains(':') || words.iter().filter(|word| is_month(word)).count() == 1)))
}
