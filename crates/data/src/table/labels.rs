//! Turns a table's label cells into class names.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::error::invalid;
use crate::{ReadOptions, Result};

/// What R, pandas, databases and spreadsheets write for a missing value. Any might also be a class.
const MISSING_MARKS: [&str; 9] = ["NA", "N/A", "#N/A", "<NA>", "NaN", "null", "?", "unlabeled", "unlabelled"];
/// scikit-learn's mark for an unlabeled row.
const MINUS_ONE: &str = "-1";

pub fn is_missing_mark(label: &str) -> bool {
    MISSING_MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(label))
}

/// Blanks the labels that are the mark for an unlabeled row.
pub fn unmark(labels: &mut [Option<String>], mark: Option<&str>) {
    let mark = mark.map(class_name);
    labels.iter_mut().filter(|label| label.as_deref() == mark.as_deref()).for_each(|label| *label = None);
}

/// Finds the mark for an unlabeled row, and refuses to guess where a guess would change what is learnt.
pub fn find_mark(labels: &[Option<String>], options: &ReadOptions, column: &str, file: &str) -> Result<Option<String>> {
    let mut counts = BTreeMap::new();
    labels.iter().flatten().for_each(|label| *counts.entry(label.as_str()).or_insert(0) += 1);
    let number = |class: &str| class.replace(',', ".").parse::<f64>().ok().filter(|value| value.is_finite());
    let fraction = counts.keys().find(|class| number(class).is_some_and(|value| value.fract() != 0.0));
    if let (None, Some(fraction)) = (&options.label, fraction) {
        invalid!(
            "{file}: column {column:?} holds measurements such as {fraction}, not classes. Name the label column with --label."
        );
    }
    if options.unlabeled.is_some() {
        return Ok(options.unlabeled.clone());
    }
    let mut doubtful = counts.keys().copied().find(|class| is_missing_mark(class));
    if let Some(&marked) = counts.get(MINUS_ONE) {
        let others = || counts.keys().filter(|class| **class != MINUS_ONE);
        let among_words = others().all(|class| number(class).is_none());
        // With 0 and 1 it may be the lowest of three grades, however common it is.
        let among_counts =
            others().count() > 2 && others().all(|class| number(class).is_some_and(|value| value >= 0.0));
        let is_nearly_all = 5 * marked >= 4 * labels.len() && !options.hides_labels;
        if others().count() < 2 || (labels.iter().any(Option::is_none) && !among_words) {
            tracing::info!("{file}: -1 is taken as a class. If it means unlabeled, add --set data.unlabeled=-1");
        } else if among_words || (among_counts && 2 * marked > labels.len()) || is_nearly_all {
            tracing::warn!(
                "{file}: -1 is taken to mean unlabeled, in {marked} rows. If it is a class, add --set data.unlabeled=''"
            );
            return Ok(Some(MINUS_ONE.into()));
        } else {
            doubtful = Some(MINUS_ONE);
        }
    }
    if let Some(mark) = doubtful {
        invalid!(
            "{file}: {mark:?} in column {column:?} may be a class or mean unlabeled. If it means unlabeled, add \
             --set data.unlabeled='{mark}'; if it is a class, add --set data.unlabeled=''."
        );
    }
    Ok(None)
}

/// pandas writes the class 1 as `1.0`, or `1,0`, when its column has blanks, and NumPy as `1.000000e+00`.
pub fn class_name(cell: &str) -> Cow<'_, str> {
    let Some((whole, rest)) = cell.split_once(['.', ',']).filter(|(whole, _)| whole.parse::<i64>().is_ok()) else {
        return cell.into();
    };
    match cell.parse::<f64>() {
        _ if rest.bytes().all(|digit| digit == b'0') => whole.into(),
        // A spreadsheet's `1.23E+15` is a rounded id, and no such number.
        Ok(value) if rest.contains("e+") && value.fract() == 0.0 => value.to_string().into(),
        _ => cell.into(),
    }
}
