//! Tables of numbers, categories, text or image paths, with a label column.

mod by_id;
mod columns;
mod content;
mod delimited;
mod edges;
mod frame;
mod header;
mod json_lines;
mod label_file;
mod labels;
mod levels;
mod numbers;
mod numpy;
mod parquet;
mod roles;
mod rows;
mod sheet;
mod survey;
mod workbook;

use std::path::Path;

use crate::error::invalid;
use crate::{Dataset, Form, Images, Items, ReadOptions, Result, Schema};
pub(crate) use by_id::read_by_id;
pub use columns::{Columns, Kind};
pub use edges::read_edges;
pub use frame::{Array, Frame, Values};
pub(crate) use label_file::add_labels;
pub use numbers::Decimal;
use rows::Rows;
pub(crate) use sheet::Sheet;
use survey::Survey;

/// Rows of features.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// What the features are.
    pub columns: Columns,
    /// The columns of [`Columns::valued`], row by row. A category is its place among its column's values.
    /// NaN is a gap, or a category that is not among them; all else is finite in f32.
    pub values: Vec<f64>,
    /// Each row's text columns, a line for each. Empty if there are none.
    pub texts: Vec<String>,
}

impl Table {
    /// Rows of so many finite numbers each, in the columns `x1`, `x2`, ... NaN is a gap.
    pub fn of_numbers(width: usize, values: Vec<f64>) -> Self {
        let features = (1..=width).map(|number| format!("x{number}")).collect();
        let columns =
            Columns { features, label: "label".into(), label_position: width, named: true, ..Columns::default() };
        Self { columns, values, texts: Vec::new() }
    }

    /// A row as a person would know it: its text, or else its first cells with their columns' names.
    pub fn shown(&self, row: usize) -> String {
        const CELLS: usize = 24;
        let cell = |((name, kind), &value): ((&str, &Kind), &f64)| match kind {
            _ if value.is_nan() => None,
            Kind::Category(levels) => levels.get(value as usize).map(|level| format!("{name}: {level}")),
            _ => Some(format!("{name}: {value}")),
        };
        self.texts.get(row).cloned().unwrap_or_else(|| {
            let values = &self.values[row * self.columns.valued().count()..];
            Vec::from_iter(self.columns.valued().zip(values).filter_map(cell).take(CELLS)).join("; ")
        })
    }
}

/// What a table's items are, from its first rows.
pub(crate) fn form(sheet: &Sheet, options: &ReadOptions) -> Result<Form> {
    let survey = Survey::of(sheet, options)?;
    Ok(match survey.roles.columns.has_text() {
        true => Form::Text { multilingual: survey.is_multilingual() },
        false if survey.of_kind(&Kind::Path).next().is_some() => Form::Photos,
        false => Form::Table,
    })
}

pub(crate) fn read(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    read_sheet(&Sheet::open(path, options)?, path.parent().unwrap_or(path), options)
}

/// Reads CSV that is in memory.
pub(crate) fn parse(text: String, name: &str, options: &ReadOptions) -> Result<Dataset> {
    let format = Box::new(delimited::Delimited::new(text, false, options));
    read_sheet(&Sheet { file: name.into(), format }, Path::new(""), options)
}

/// Images' paths are relative to `folder`.
pub(crate) fn read_sheet(sheet: &Sheet, folder: &Path, options: &ReadOptions) -> Result<Dataset> {
    let (survey, file) = (Survey::of(sheet, options)?, &sheet.file);
    if survey.top.title_rows > 0 {
        tracing::info!("{file}: skipped {} row(s) of title", survey.top.title_rows);
    }
    let Rows { mut table, paths, ids, mut labels } = Rows::read(sheet, &survey, options)?;
    if options.like.is_none() && !options.needs_no_labels && !options.has_no_label_column {
        if survey.roles.label.is_none() && !options.may_lack_labels {
            invalid!(
                "{file} has no column of labels. Add one, fill it in for a few rows of each class, and name it with --label."
            );
        }
        table.columns.unlabeled = labels::find_mark(&labels, options, &table.columns.label, file)?;
    }
    labels::unmark(&mut labels, options.unlabeled.as_deref().or(table.columns.unlabeled.as_deref()));

    let items = match (&options.like, paths.is_empty()) {
        (Some(Schema::Images(_)), true) => {
            invalid!(
                "{file} has no column of image paths, and the model takes images. Give a folder of them, or a list of their paths."
            )
        }
        (_, true) => Items::Table(table),
        // A list that was made on Windows names the same files here.
        (_, false) => {
            Items::Images(Images::of_files(paths.iter().map(|path| folder.join(path.replace('\\', "/"))).collect()))
        }
    };
    Ok(Dataset { items, ids, labels, empty_classes: Vec::new() })
}
