//! Tables that say something of items by their ids.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;

use super::header::Top;
use super::labels::class_name;
use super::sheet::{Cell, Sheet};
use crate::error::invalid;
use crate::{ReadOptions, Result};

/// Each item's place by its id; `None` for an id that several have.
pub struct Places<'a>(HashMap<Cow<'a, str>, Option<usize>>);

impl<'a> Places<'a> {
    pub fn of(ids: &'a [String]) -> Self {
        let mut places = HashMap::with_capacity(ids.len());
        for (item, id) in ids.iter().enumerate() {
            places.entry(class_name(id)).and_modify(|known| *known = None).or_insert(Some(item));
        }
        Self(places)
    }

    /// `cell` says in an error where the id was given.
    pub fn find(&self, id: &str, cell: impl Fn() -> String) -> Result<Option<usize>> {
        match self.0.get(&*class_name(id)).or_else(|| self.0.get(unguarded(id))) {
            Some(None) => invalid!("{}: several items have the id {id:?}. Give each its own.", cell()),
            found => Ok(found.copied().flatten()),
        }
    }
}

/// What `column` and any column `text` hold for each item's place in `ids`.
///
/// Blank cells, and those that hold `blank`, are passed over.
pub fn read_by_id(
    path: &Path,
    column: &str,
    ids: &[String],
    options: &ReadOptions,
    blank: Option<&str>,
) -> Result<BTreeMap<usize, [String; 2]>> {
    let own = ReadOptions { encoding: options.encoding.clone(), header: Some(true), ..ReadOptions::default() };
    let sheet = Sheet::open(path, &own)?;
    let top = Top::find(&sheet, &own)?;
    let find = |wanted: &str| top.names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
    let (Some(id_column), Some(value_column)) = (find("id"), find(column)) else {
        invalid!("{} needs the columns id and {column}, named in its first row.", sheet.file);
    };
    let items = Places::of(ids);
    let (mut given, text_column) = (BTreeMap::new(), find("text"));
    top.items(&sheet, |line, cells| {
        let [id, value] = [id_column, value_column].map(|column| cells.get(column).unwrap_or(&Cell::BLANK).text());
        let value = class_name(unguarded(&value));
        if value.is_empty() || Some(&*value) == blank {
            return Ok(ControlFlow::Continue(()));
        }
        let place = sheet.place(line);
        let Some(item) = items.find(&id, || place.clone())? else {
            invalid!(
                "{place}: no item has the id {id:?}. Remove the row if its item has moved or gone. Otherwise use \
                 the data that the file was made from, and keep a spreadsheet from reformatting the ids."
            );
        };
        let text = text_column.and_then(|column| cells.get(column)).unwrap_or(&Cell::BLANK).text();
        if let Some([other, _]) =
            given.insert(item, [value.to_string(), text.into()]).filter(|[other, _]| *other != value)
        {
            invalid!("{place}: item {id:?} is given both {other:?} and {value:?}. Keep one.");
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if given.is_empty() {
        invalid!("{} has no {column}s yet. Fill in its {column} column.", sheet.file);
    }
    Ok(given)
}

/// Without the quote that keeps a spreadsheet from running a cell.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(['=', '+', '-', '@'])).unwrap_or(cell)
}
