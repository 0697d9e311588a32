//! Reads a table's rows as its survey says.

use std::ops::ControlFlow;

use super::labels::class_name;
use super::levels::Levels;
use super::numbers::{Decimal, is_missing};
use super::sheet::{Cell, Sheet};
use super::survey::Survey;
use super::{Kind, Table};
use crate::error::invalid;
use crate::{Meter, ReadOptions, Result, Schema};

pub struct Rows {
    pub table: Table,
    /// Empty unless the table is a list of images.
    pub paths: Vec<String>,
    pub ids: Vec<String>,
    pub labels: Vec<Option<String>>,
}

/// How one column of values is read.
enum Reader {
    Number(Decimal),
    Category(Levels),
}

impl Rows {
    pub fn read(sheet: &Sheet, survey: &Survey, options: &ReadOptions) -> Result<Self> {
        let (roles, decimals) = (&survey.roles, survey.decimals(sheet, options)?);
        let readers = roles.columns.used().zip(&roles.used).filter_map(|((_, kind), &position)| match kind {
            Kind::Number => Some((position, Reader::Number(decimals[position]))),
            Kind::Category(_) => Some((position, Reader::Category(Levels::default()))),
            _ => None,
        });
        let mut readers: Vec<_> = readers.collect();
        let (texts, path): (Vec<usize>, _) =
            (survey.of_kind(&Kind::Text).collect(), survey.of_kind(&Kind::Path).next());
        let table = Table { columns: roles.columns.clone(), values: Vec::new(), texts: Vec::new() };
        let mut rows = Self { table, paths: Vec::new(), ids: Vec::new(), labels: Vec::new() };

        let (meter, mut totals) = (Meter::new("rows read", None), Vec::new());
        survey.top.items(sheet, |line, cells| {
            check_width(cells, sheet, survey, line)?;
            let cell = |position: usize| cells.get(position).unwrap_or(&Cell::BLANK);
            if cell(0).starts_totals() {
                totals.push(rows.ids.len());
            }
            for (position, reader) in &mut readers {
                rows.table.values.push(match reader {
                    Reader::Category(levels) => levels.code(&cell(*position).text()),
                    Reader::Number(decimal) => match number(cell(*position), *decimal) {
                        Some(value) => value,
                        None => {
                            return not_a_number(
                                cell(*position),
                                &survey.top.names[*position],
                                &sheet.place(line),
                                options,
                            );
                        }
                    },
                });
            }
            if !texts.is_empty() {
                let parts: Vec<_> = texts.iter().map(|&position| cell(position).text()).collect();
                rows.table.texts.push(parts.join("\n").trim().replace("\r\n", "\n"));
            }
            rows.paths.extend(path.map(|position| cell(position).text().into_owned()));
            let id = roles.id.or(path).map(|position| cell(position).text().into_owned());
            rows.ids.push(id.unwrap_or_else(|| (rows.ids.len() + 1).to_string()));
            let label = roles.label.map(|position| cell(position).text()).filter(|label| !label.is_empty());
            rows.labels.push(label.map(|label| class_name(&label).into_owned()));
            meter.add(1);
            Ok(ControlFlow::Continue(()))
        })?;
        if rows.ids.len() > 1
            && totals == [rows.ids.len() - 1]
            && rows.labels[totals[0]].is_none()
            && !readers.is_empty()
        {
            tracing::info!("{}: skipped the last row, which holds totals", sheet.file);
            rows.keep_first(totals[0], readers.len());
        }
        rows.place_categories(&readers, matches!(options.like, Some(Schema::Table(_))));
        Ok(rows)
    }

    fn keep_first(&mut self, rows: usize, width: usize) {
        self.table.values.truncate(rows * width);
        self.labels.truncate(rows);
        [&mut self.table.texts, &mut self.paths, &mut self.ids].into_iter().for_each(|list| list.truncate(rows));
    }

    /// Turns the categories' codes into their places among the columns' levels, which are chosen unless `known`.
    fn place_categories(&mut self, readers: &[(usize, Reader)], known: bool) {
        let Table { columns, values, .. } = &mut self.table;
        let names: Vec<String> = columns.valued().map(|(name, _)| name.to_owned()).collect();
        for (column, ((_, reader), name)) in readers.iter().zip(&names).enumerate() {
            let (Reader::Category(seen), Some(Kind::Category(levels))) = (reader, columns.kinds.get_mut(name)) else {
                continue;
            };
            if !known {
                *levels = seen.common();
            }
            let (places, mut others) = (seen.places(levels), 0);
            for value in values.iter_mut().skip(column).step_by(readers.len()) {
                *value = places[*value as usize];
                others += usize::from(value.is_nan());
            }
            if known && others > 0 {
                tracing::info!(
                    "column {name:?} has a new or rare value in {others} row(s), where it counts for nothing"
                );
            }
        }
    }
}

/// NaN for a gap.
fn number(cell: &Cell, decimal: Decimal) -> Option<f64> {
    let value = match cell {
        Cell::Number(value) => *value,
        Cell::Text(text) => decimal.parse(text.trim()).or_else(|| is_missing(text.trim()).then_some(f64::NAN))?,
    };
    (!(value as f32).is_infinite()).then_some(value)
}

fn not_a_number<T>(cell: &Cell, column: &str, place: &str, options: &ReadOptions) -> Result<T> {
    let otherwise = match options.like {
        Some(_) => "",
        None => " If the column is not one of numbers, name it in data.categories, data.text or data.ignore.",
    };
    invalid!(
        "{place}: {:?} in column {column:?} is not a number like the others. Correct or blank it.{otherwise}",
        cell.text().chars().take(40).collect::<String>()
    )
}

/// A line of text may end in blank cells, or stop before a label that comes last. Sheets leave out any last blanks.
fn check_width(cells: &[Cell], sheet: &Sheet, survey: &Survey, line: u64) -> Result<()> {
    let width = survey.top.names.len();
    let is_cut = cells.len() < width && sheet.format.separator().is_some();
    // A quote that is never closed takes in the rest of the file.
    let swallowed_lines = || cells.last().is_some_and(|cell| cell.text().contains('\n'));
    let lacks_only_label = || cells.len() + 1 == width && survey.roles.label == Some(cells.len()) && !swallowed_lines();
    if (is_cut && !lacks_only_label()) || !cells.iter().skip(width).all(Cell::is_blank) {
        invalid!(
            "{}: the row has {} cells and the table {width}. Give each row the same cells, the header too, and put quotes \
             around a text that holds the separator or a line break.",
            sheet.place(line),
            cells.len()
        );
    }
    Ok(())
}
