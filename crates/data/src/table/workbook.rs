//! One sheet of an xlsx file. Its cells are streamed, so a stray one far down the sheet costs nothing.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::sheet::{Cell, Format, MOST_COLUMNS, Visit, archive, unreadable};
use crate::Result;
use crate::error::{invalid, some_of};

pub struct Workbook {
    path: PathBuf,
    sheet: String,
    /// The last row of each cell that is merged with those below it, by its row and column.
    merged: HashMap<(u32, u32), u32>,
}

impl Workbook {
    pub fn open(path: &Path, asked: Option<&str>) -> Result<Self> {
        archive(path, "xlsx")?;
        let mut book = book(path)?;
        let shown = book.sheets_metadata().iter().filter(|sheet| {
            sheet.typ == SheetType::WorkSheet && (sheet.visible == SheetVisible::Visible || asked.is_some())
        });
        let mut names: Vec<String> = shown.map(|sheet| sheet.name.clone()).collect();
        names.retain(|name| {
            book.worksheet_cells_reader(name).is_ok_and(|mut cells| !matches!(cells.next_cell(), Ok(None)))
        });
        let sheet = match (asked, &names[..]) {
            (_, []) => invalid!("{} is empty. Give a table with a row for each item.", path.display()),
            (None, [only]) => only,
            (Some(asked), _) if names.iter().any(|name| name == asked) => asked,
            _ => invalid!(
                "{} has the sheets {}. Name one, as in --set data.sheet={:?}.",
                path.display(),
                some_of(&names),
                names[0]
            ),
        };
        let regions = book.merge_cells_by_sheet_name(sheet).map_err(unreadable(&path.display().to_string(), "xlsx"))?;
        // Those that span columns too are titles.
        let tall = regions.into_iter().filter(|region| region.start.1 == region.end.1);
        Ok(Self {
            path: path.to_owned(),
            sheet: sheet.to_owned(),
            merged: tall.map(|region| (region.start, region.end.0)).collect(),
        })
    }
}

fn book(path: &Path) -> Result<Xlsx<BufReader<File>>> {
    calamine::open_workbook(path).map_err(unreadable(&path.display().to_string(), "xlsx"))
}

impl Format for Workbook {
    fn rows(&self, file: &str, visit: &mut Visit) -> Result<()> {
        let mut book = book(&self.path)?;
        let mut reader = book.worksheet_cells_reader(&self.sheet).map_err(unreadable(file, "xlsx"))?;
        let (mut row, mut cells, mut reaching) = (0, Vec::new(), Vec::<(usize, u32, Cell)>::new());
        loop {
            let next = reader.next_cell_with_formula_metadata().map_err(unreadable(file, "xlsx"))?;
            if !cells.is_empty() && next.as_ref().is_none_or(|next| next.pos.0 != row) {
                reaching.retain(|&(_, last, _)| last >= row);
                reaching.iter().for_each(|(column, _, cell)| put(&mut cells, *column, cell.clone()));
                if visit(u64::from(row) + 1, &cells)?.is_break() {
                    return Ok(());
                }
                cells.clear();
            }
            let Some(next) = next else { return Ok(()) };
            let (cell, column) = (convert(&next.value), (next.pos.1 as usize).min(MOST_COLUMNS));
            row = next.pos.0;
            // Programs such as openpyxl write formulas without working them out. As gaps, they would pass unnoticed.
            if next.formula.is_some() && next.value == DataRef::Empty && !cells.first().is_some_and(Cell::starts_totals)
            {
                invalid!(
                    "{file}, row {}: the formula in column {} was saved without its value. Open the file in a \
                     spreadsheet program and save it again.",
                    u64::from(row) + 1,
                    column + 1
                );
            }
            if !cell.is_blank() {
                reaching.extend(self.merged.get(&next.pos).map(|&last| (column, last, cell.clone())));
                put(&mut cells, column, cell);
            }
        }
    }
}

fn put<'a>(cells: &mut Vec<Cell<'a>>, column: usize, cell: Cell<'a>) {
    cells.resize(cells.len().max(column + 1), Cell::BLANK);
    cells[column] = cell;
}

fn convert<'a>(value: &DataRef<'a>) -> Cell<'a> {
    match value {
        DataRef::Int(value) => Cell::integer((*value).into()),
        DataRef::Float(value) => Cell::Number(*value),
        DataRef::SharedString(text) => Cell::Text((*text).into()),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            Cell::Text(text.clone().into())
        }
        DataRef::Bool(value) => Cell::Text(value.to_string().into()),
        DataRef::DateTime(time) if time.is_duration() => Cell::Number(time.as_f64()),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            Cell::Text(format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}").into())
        }
        DataRef::Error(_) | DataRef::Empty => Cell::BLANK,
    }
}
