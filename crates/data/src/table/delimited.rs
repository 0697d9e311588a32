//! CSV and its relatives.

use std::collections::HashMap;

use csv::StringRecord;

use super::sheet::{Cell, Format, Visit, unreadable};
use crate::{ReadOptions, Result, Schema};

/// Among equally good ones the last wins. Commas come first: beside the others they may be decimal marks.
const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];
/// In no text, so that it separates nothing.
const NO_SEPARATOR: u8 = 0;
const SAMPLED_ROWS: usize = 100;

pub struct Delimited {
    text: String,
    separator: u8,
    quoting: bool,
    has_header: Option<bool>,
}

impl Delimited {
    /// `plain` says that the file's name promises no table.
    pub fn new(text: String, plain: bool, options: &ReadOptions) -> Self {
        let mut table = Self { text, separator: NO_SEPARATOR, quoting: true, has_header: None };
        // A list of texts, or of paths, is typed with no thought for its commas.
        let takes_list = match &options.like {
            Some(Schema::Table(columns)) => columns.used().count() == 1 && columns.has_text(),
            _ => false,
        };
        let first_line = table.text.trim_start().split(['\r', '\n']).next().unwrap_or_default();
        let first_has_separator = first_line.bytes().any(|byte| SEPARATORS.contains(&byte));
        let (best, agreeing, rows) = table.best_separator();
        let is_list = (takes_list && plain && best != b'\t') || (!first_has_separator && 2 * agreeing <= rows);
        if takes_list && plain && is_list {
            // A short first text would pass for a name.
            let is_name = options.known_columns().iter().any(|name| name.eq_ignore_ascii_case(first_line.trim()));
            table.has_header = Some(options.header.unwrap_or(is_name));
        }
        table.quoting = !(is_list && plain);
        table.separator = options.separator.unwrap_or(if is_list { NO_SEPARATOR } else { best });
        table.quoting &= !table.has_stray_quotes();
        table
    }

    /// TSV need not quote, and a text in it may start with a quote mark. As CSV, that would swallow the rows that follow.
    fn has_stray_quotes(&self) -> bool {
        let lines = || self.text.split(['\r', '\n']).filter(|line| !line.is_empty());
        let tabs = |line: &str| line.matches('\t').count();
        let usual = lines().next().map_or(0, tabs);
        self.separator == b'\t'
            && self.text.contains('"')
            && lines().all(|line| tabs(line) == usual)
            && self.reader(self.separator).into_byte_records().count() < lines().count()
    }

    /// The separator that cuts the most rows into one number of cells, with those rows and all that were tried.
    fn best_separator(&self) -> (u8, usize, usize) {
        let tried = SEPARATORS.map(|separator| {
            let records = self.reader(separator).into_records().flatten().take(SAMPLED_ROWS);
            let (mut widths, mut rows) = (HashMap::new(), 0);
            for record in records.filter(|record| !record.as_slice().trim().is_empty()) {
                *widths.entry(record.len()).or_insert(0) += usize::from(record.len() > 1);
                rows += 1;
            }
            (separator, widths.into_values().max().unwrap_or(0), rows)
        });
        tried.into_iter().max_by_key(|&(_, agreeing, _)| agreeing).unwrap_or_default()
    }

    fn reader(&self, separator: u8) -> csv::Reader<&[u8]> {
        csv::ReaderBuilder::new()
            .delimiter(separator)
            .quoting(self.quoting)
            .has_headers(false)
            .flexible(true)
            .from_reader(self.text.as_bytes())
    }
}

impl Format for Delimited {
    fn rows(&self, file: &str, visit: &mut Visit) -> Result<()> {
        let (mut reader, mut record) = (self.reader(self.separator), StringRecord::new());
        while reader.read_record(&mut record).map_err(unreadable(file, "CSV"))? {
            let cells: Vec<_> = record.iter().map(|cell| Cell::Text(cell.into())).collect();
            // A record's position lies before the blank lines, or the half of a CRLF, that lead up to it.
            let (line, at) = record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
            let lead = self.text.as_bytes()[at..].iter().take_while(|byte| b"\r\n".contains(byte));
            let line = line + lead.filter(|&&byte| byte == b'\n').count() as u64;
            // pandas writes a gap in a table of one column as `""`. Empty lines never come this far.
            let is_gap = self.separator == NO_SEPARATOR && record.as_slice().is_empty();
            if (is_gap || !cells.iter().all(Cell::is_blank)) && visit(line, &cells)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn has_header(&self) -> Option<bool> {
        self.has_header
    }

    fn separator(&self) -> Option<u8> {
        Some(self.separator)
    }
}
