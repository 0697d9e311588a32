//! Numbers and gaps as people write them.

/// What R, pandas, databases and spreadsheets write for a missing value.
const MISSING_MARKS: [&str; 12] = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "null", "None", "?", "-", "\\N"];
const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// Between thousands, in any country.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What stands before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Decimal {
    /// 1,234.5
    #[serde(rename = ".")]
    Point,
    /// 1.234,5
    #[serde(rename = ",")]
    Comma,
}

pub fn is_missing(cell: &str) -> bool {
    let is_formula_error = cell.starts_with('#') && cell.ends_with(['!', '?']) && !cell.contains(' ');
    is_formula_error || MISSING_MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

/// Whether it is a number with either decimal mark.
pub fn is_number(cell: &str) -> bool {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell)).is_some()
}

impl Decimal {
    /// Takes thousands marks, a currency sign, a percent sign and an accountant's brackets too.
    pub fn parse(self, cell: &str) -> Option<f64> {
        if let (Self::Point, Ok(value)) = (self, cell.parse()) {
            return Some(value);
        }
        if let Some(owed) = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            return self.unsigned(owed).map(|value| -value);
        }
        let cell = cell.trim_start_matches(CURRENCIES).trim_start();
        match cell.strip_prefix(['-', '−']) {
            Some(rest) => self.unsigned(rest).map(|value| -value),
            None => self.unsigned(cell.strip_prefix('+').unwrap_or(cell)),
        }
    }

    fn unsigned(self, cell: &str) -> Option<f64> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (cell, unit) = cell.strip_suffix('%').map_or((cell, 1.0), |share| (share, 100.0));
        let cell = cell.trim_matches(CURRENCIES).trim();
        let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
        let groups: Vec<&str> = whole.split(|letter| letter == other || GROUP_MARKS.contains(&letter)).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
        if !cell.starts_with(|first: char| first.is_ascii_digit() || first == mark) || (groups.len() > 1 && !is_grouped)
        {
            return None;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{}{point}{fraction}", groups.concat()).parse::<f64>().ok().map(|value| value / unit)
    }

    /// The mark that some cell can only have been written with.
    pub fn shown_by(cells: &[String]) -> Option<Self> {
        let only = |mark: Self, not: Self, sign| {
            cells
                .iter()
                .any(|cell| cell.contains(sign) && not.parse(cell).is_none() && mark.parse(cell).is_some())
                .then_some(mark)
        };
        let marks = ['.', ','];
        only(Self::Comma, Self::Point, marks).or_else(|| only(Self::Point, Self::Comma, marks))
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal::{Comma, Point};

    #[test]
    fn each_mark_reads_its_own_numbers() {
        for (cell, point, comma) in [
            ("-1.5e3", Some(-1500.0), None),
            ("1,5", None, Some(1.5)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("0.125", Some(0.125), None),
            ("1.234,5 €", None, Some(1234.5)),
            ("($1,234.50)", Some(-1234.5), None),
            ("−1\u{a0}000", Some(-1000.0), Some(-1000.0)),
            ("12,5 %", None, Some(0.125)),
            ("1,2e-1", None, Some(0.12)),
            ("1.2.3", None, None),
            ("12 kg", None, None),
            ("$", None, None),
        ] {
            assert_eq!((Point.parse(cell), Comma.parse(cell)), (point, comma), "{cell}");
        }
    }
}
