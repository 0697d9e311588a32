//! Finds where a table starts, and whether it has a header.

use std::ops::ControlFlow;

use super::columns::{ID_NAMES, LABEL_NAMES};
use super::content::{Content, Sample, count_words, is_date, is_path};
use super::numbers::{is_missing, is_number};
use super::sheet::{Cell, Sheet};
use crate::error::invalid;
use crate::{ReadOptions, Result};

const SAMPLED_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 20;
const LONGEST_NAME: usize = 4;

/// The top of a table.
pub struct Top {
    /// The columns' names or, without a header, their positions from 1.
    pub names: Vec<String>,
    pub has_header: bool,
    pub title_rows: usize,
    /// The names of those that are a data frame's index.
    pub index: Vec<String>,
}

impl Top {
    pub fn find(sheet: &Sheet, options: &ReadOptions) -> Result<Self> {
        let mut rows: Vec<Vec<String>> = Vec::new();
        sheet.rows(|_, cells| {
            rows.push(cells.iter().map(|cell| cell.text().into_owned()).collect());
            Ok(if rows.len() < SAMPLED_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if rows.iter().all(Vec::is_empty) {
            invalid!("{} is empty. Give a table with a row for each item.", sheet.file);
        }
        if sheet.format.separator().is_some() && options.header != Some(false) && skips_row_numbers(&rows) {
            rows[0].insert(0, String::new());
        }
        let known = options.known_columns();
        let title_rows = if sheet.format.has_header().is_some() { 0 } else { title_rows(&rows, &known) };
        let (first, body) = (&rows[title_rows], &rows[title_rows + 1..]);
        let Some(has_header) = sheet.format.has_header().or(options.header).or_else(|| is_header(first, body, &known))
        else {
            invalid!(
                "{}: the first row may be a header or an item. Add --set data.header=true if it is a header, and \
                 --set data.header=false if not.",
                sheet.file
            );
        };
        let mut names = match has_header {
            true => first.clone(),
            false => (1..=rows[title_rows..].iter().map(Vec::len).max().unwrap_or(0)).map(|n| n.to_string()).collect(),
        };
        while names.len() > 1 && names.last().is_some_and(String::is_empty) {
            names.pop();
        }
        Ok(Self { names, has_header, title_rows, index: sheet.format.index() })
    }

    /// Visits the rows that are items.
    pub fn items(&self, sheet: &Sheet, mut visit: impl FnMut(u64, &[Cell]) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut above = self.title_rows + usize::from(self.has_header);
        let may_repeat = self.has_header && self.names.iter().any(|name| !name.is_empty() && !is_number(name));
        sheet.rows(|line, cells| {
            let is_header = may_repeat
                && cells.len() >= self.names.len()
                && cells.iter().zip(&self.names).all(|(cell, name)| cell.text() == *name);
            if above > 0 || is_header {
                above = above.saturating_sub(1);
                return Ok(ControlFlow::Continue(()));
            }
            visit(line, cells)
        })
    }
}

/// R's `write.table` numbers the rows, and gives that column no cell in the header.
fn skips_row_numbers(rows: &[Vec<String>]) -> bool {
    let (header, body) = (&rows[0], &rows[1..]);
    let is_one_short =
        body.iter().all(|row| row.len() == header.len() + 1) && body.iter().any(|row| !row[header.len()].is_empty());
    // Where the first name is an id's, it may be the last that is missing.
    if !is_one_short || ID_NAMES.iter().any(|name| name.eq_ignore_ascii_case(&header[0])) {
        return false;
    }
    let mut numbers = Sample::default();
    body.iter().for_each(|row| numbers.add(&row[0]));
    numbers.counts_rows()
}

/// A title has few cells. So may an item, and therefore a header must follow it, or it must put words among numbers.
fn title_rows(rows: &[Vec<String>], known: &[&str]) -> usize {
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let widest = rows.iter().map(filled).max().unwrap_or(0);
    let sparse =
        rows.iter().take(MOST_TITLE_ROWS).take_while(|row| 2 * filled(row) <= widest && !names_any(row, known));
    let (titles, rest) = rows.split_at(sparse.count());
    let Some((first, body)) = rest.split_first() else { return 0 };
    let words_among_numbers =
        |title: &Vec<String>| columns(title, rest).any(|(cell, below)| is_word_over_numbers(cell, &below));
    // A lone label can look like a name, so a header under a title has to be plain to see.
    let is_plain_header = || {
        is_header(first, body, known) == Some(true)
            && (names_any(first, known) || first.iter().all(|cell| count_words(cell) < 3) || words_among_numbers(first))
    };
    if !titles.is_empty() && (is_plain_header() || titles.iter().all(words_among_numbers)) { titles.len() } else { 0 }
}

/// `None` where the rows below do not tell.
fn is_header(first: &[String], body: &[Vec<String>], known: &[&str]) -> Option<bool> {
    // pandas numbers the columns of a bare array from 0.
    let counts_up = first.len() > 2
        && first.iter().skip_while(|cell| cell.is_empty()).zip(0..).all(|(cell, n)| cell.parse() == Ok(n));
    let columns: Vec<_> = columns(first, body).collect();
    let recurs = |(cell, below): &(&str, Sample)| !is_number(cell) && below.cells.iter().any(|other| other == cell);
    if counts_up || columns.iter().any(|column| is_known(column.0, known) && !recurs(column)) {
        return Some(true);
    }
    let names_values = |(cell, below): &(&str, Sample)| match below.content() {
        Content::Paths => !is_path(cell) && !is_missing(cell),
        Content::Dates => !is_date(cell) && !is_missing(cell),
        _ => is_word_over_numbers(cell, below),
    };
    if columns.iter().any(names_values) {
        return Some(true);
    }
    let is_prose = |(cell, below): &(&str, Sample)| {
        count_words(cell) > if below.content() == Content::Text { 2 } else { LONGEST_NAME }
    };
    let is_item =
        columns.iter().any(|column| recurs(column) || is_prose(column) || is_path(column.0) || is_date(column.0));
    // A separator at the end of each row leaves no gap.
    let is_gap = |(cell, below): &(&str, Sample)| is_missing(cell) && (columns.len() == 2 || !below.cells.is_empty());
    if is_item || columns.iter().skip(1).any(is_gap) {
        return Some(false);
    }
    // Numbers can be names too, such as years, and a word that no other row has may be the label's name.
    let is_lone_word = |(cell, below): &(&str, Sample)| !is_number(cell) && !below.all_differ();
    match first.iter().any(|cell| is_number(cell)) {
        true => (!columns.iter().any(is_lone_word)).then_some(false),
        false => Some(true),
    }
}

/// Each cell of a row, with the cells below it.
fn columns<'a>(row: &'a [String], body: &'a [Vec<String>]) -> impl Iterator<Item = (&'a str, Sample)> {
    row.iter().enumerate().map(move |(position, cell)| {
        let mut below = Sample::default();
        // A file of several files has the header again.
        body.iter()
            .filter(|other| *other != row)
            .filter_map(|other| other.get(position))
            .for_each(|cell| below.add(cell));
        (cell.as_str(), below)
    })
}

fn is_word_over_numbers(cell: &str, below: &Sample) -> bool {
    !is_missing(cell) && !is_number(cell) && below.content() == Content::Numbers
}

fn names_any(row: &[String], known: &[&str]) -> bool {
    row.iter().any(|cell| is_known(cell, known))
}

fn is_known(cell: &str, known: &[&str]) -> bool {
    !is_number(cell) && known.iter().chain(&LABEL_NAMES).chain(&ID_NAMES).any(|name| name.eq_ignore_ascii_case(cell))
}
