//! A user's own graph: rows of two ids, and perhaps a weight.

use std::ops::ControlFlow;
use std::path::Path;

use super::by_id::Places;
use super::numbers::Decimal;
use super::sheet::Sheet;
use crate::error::invalid;
use crate::{ReadOptions, Result};

/// The ends of each edge as places in `ids`, and its weight.
pub fn read_edges(path: &Path, ids: &[String], options: &ReadOptions) -> Result<Vec<([usize; 2], f32)>> {
    let sheet = Sheet::open(path, &ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() })?;
    let places = Places::of(ids);
    let (mut edges, mut is_first) = (Vec::new(), true);
    sheet.rows(|line, cells| {
        let texts: Vec<_> = cells.iter().map(|cell| cell.text()).collect();
        let mut words: Vec<&str> = match &texts[..] {
            [whole] => whole.split_whitespace().collect(),
            cells => cells.iter().map(AsRef::as_ref).collect(),
        };
        words.truncate(words.iter().rposition(|word| !word.is_empty()).map_or(0, |last| last + 1));
        let place = |id: &str| places.find(id, || sheet.place(line));
        let is_no_id = |word: &str| matches!(place(word), Ok(None));
        let is_comment = words.first().is_none_or(|word| word.starts_with('#') && is_no_id(word));
        let is_name = |word: &&str| is_no_id(word) && word.parse::<f64>().is_err();
        if is_comment || (std::mem::take(&mut is_first) && words.iter().all(is_name)) {
            return Ok(ControlFlow::Continue(()));
        }
        let weight = match words[..] {
            [_, _] => Some(1.0),
            [_, _, weight] => {
                Decimal::Point.parse(weight).filter(|_| !weight.contains(',')).or_else(|| Decimal::Comma.parse(weight))
            }
            _ => invalid!(
                "{}: the row has {} cells. Give two ids, and perhaps a weight.",
                sheet.place(line),
                words.len()
            ),
        };
        let Some(weight) = weight.map(|weight| weight as f32).filter(|weight| weight.is_finite() && *weight >= 0.0)
        else {
            invalid!("{}: {:?} is no weight. Give a number that is not negative.", sheet.place(line), words[2]);
        };
        let end = |id: &str| match place(id)? {
            Some(place) => Ok(place),
            None => invalid!(
                "{}: no item has the id {id:?}. Ids are those of the id column, or row numbers from 1.",
                sheet.place(line)
            ),
        };
        edges.push(([end(words[0])?, end(words[1])?], weight));
        Ok(ControlFlow::Continue(()))
    })?;
    if edges.is_empty() {
        invalid!("{} has no edges. Give a row of two ids for each.", sheet.file);
    }
    Ok(edges)
}
