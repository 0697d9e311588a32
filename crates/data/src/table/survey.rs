//! Looks at enough of a table to know how to read it.

use std::ops::ControlFlow;

use super::Kind;
use super::content::Sample;
use super::header::Top;
use super::numbers::Decimal;
use super::roles::{Candidates, Roles};
use super::sheet::{Cell, Sheet};
use crate::error::invalid;
use crate::{ReadOptions, Result, Schema};

/// The cells that are kept of each column.
const SAMPLED: usize = 1000;
/// Sampling goes on past so many rows until each column has this many.
const LEAST_SAMPLED: usize = 8;

pub struct Survey {
    pub top: Top,
    pub roles: Roles,
    samples: Vec<Sample>,
}

impl Survey {
    pub fn of(sheet: &Sheet, options: &ReadOptions) -> Result<Self> {
        let top = Top::find(sheet, options)?;
        let (mut samples, mut rows) = (vec![Sample::default(); top.names.len()], 0);
        top.items(sheet, |_, cells| {
            rows += 1;
            for (position, sample) in samples.iter_mut().enumerate().filter(|(_, sample)| sample.cells.len() < SAMPLED)
            {
                sample.add(&cells.get(position).unwrap_or(&Cell::BLANK).text());
            }
            let enough = rows >= SAMPLED && samples.iter().all(|sample| sample.cells.len() >= LEAST_SAMPLED);
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if rows == 0 {
            invalid!("{} has a header and no rows. Add a row for each item.", sheet.file);
        }
        let candidates = Candidates::new(&sheet.file, &top, &samples, options)?;
        let roles = match &options.like {
            Some(Schema::Table(like)) => candidates.matching(like)?,
            _ => candidates.choose()?,
        };
        Ok(Self { top, roles, samples })
    }

    /// Whether there is text that an English encoder would not do for.
    pub fn is_multilingual(&self) -> bool {
        self.of_kind(&Kind::Text).any(|position| self.samples[position].is_multilingual())
    }

    /// The decimal mark of each column: as its own numbers show it, else as the others' do.
    pub fn decimals(&self, sheet: &Sheet, options: &ReadOptions) -> Result<Vec<Decimal>> {
        let mut shown = vec![options.decimal; self.samples.len()];
        for position in self.of_kind(&Kind::Number) {
            shown[position] = options.decimal.or_else(|| Decimal::shown_by(&self.samples[position].cells));
        }
        let usual = shown.iter().flatten().next().copied();
        // Semicolons are the habit of countries that write 1.234 for a thousand and more.
        let doubtful: &[char] = if sheet.format.separator() == Some(b';') { &[',', '.'] } else { &[','] };
        let is_ambiguous = |cell: &&String| {
            cell.contains(doubtful)
                && Decimal::Point.parse(cell).zip(Decimal::Comma.parse(cell)).is_some_and(|(a, b)| a != b)
        };
        for position in self.of_kind(&Kind::Number).filter(|_| usual.is_none()) {
            if let Some(cell) = self.samples[position].cells.iter().find(is_ambiguous) {
                invalid!(
                    "{}: {cell:?} in column {:?} may be above a thousand or not. Name the decimal mark, with \
                     --set data.decimal=. or --set data.decimal=,",
                    sheet.file,
                    self.top.names[position]
                );
            }
        }
        Ok(shown.into_iter().map(|mark| mark.or(usual).unwrap_or(Decimal::Point)).collect())
    }

    pub fn of_kind(&self, wanted: &Kind) -> impl Iterator<Item = usize> {
        let used = self.roles.columns.used().zip(&self.roles.used);
        used.filter(move |((_, kind), _)| *kind == wanted).map(|(_, &position)| position)
    }
}
