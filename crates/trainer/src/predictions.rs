//! A model's answers, and their CSV form.

use std::borrow::Cow;

/// The answer for one item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The likeliest class's place in the class names, or `None` where the model abstains.
    pub class: Option<usize>,
    /// That class's probability.
    pub confidence: f64,
    /// The probability that the item is of no known class; 0 unless the model was trained with `data.foreign`.
    pub foreign: f64,
}

impl Prediction {
    pub(crate) const NONE: Self = Self { class: None, confidence: 0.0, foreign: 0.0 };

    /// Takes the first of the likeliest classes. Abstains if none is likely at all.
    pub(crate) fn from_probabilities(probabilities: &[impl Copy + Into<f64>]) -> Self {
        let mut best = Self::NONE;
        for (class, &probability) in probabilities.iter().enumerate() {
            if probability.into() > best.confidence {
                best = Self { class: Some(class), confidence: probability.into(), foreign: 0.0 };
            }
        }
        best
    }

    /// The confidence, and whether the answer is right.
    pub(crate) fn outcome(&self, truth: usize) -> (f64, bool) {
        (self.confidence, self.class == Some(truth))
    }
}

/// The answers for some items, in input order.
#[derive(Clone, Debug, PartialEq)]
pub struct Predictions {
    /// The class names.
    pub classes: Vec<String>,
    /// Each item's id and answer.
    pub items: Vec<(String, Prediction)>,
    /// Whether the model tells items of no known class.
    pub has_foreign: bool,
}

impl Predictions {
    /// The columns `id,label,confidence`, and `foreign` if the model tells that.
    pub fn to_csv(&self) -> Vec<u8> {
        let figures = 1 + usize::from(self.has_foreign);
        let rows = self.items.iter().map(|(id, prediction)| {
            let label = prediction.class.map_or("", |class| &self.classes[class]);
            let shares = [prediction.confidence, prediction.foreign].into_iter().take(figures);
            (as_text(id), as_text(label), Vec::from_iter(shares.map(|share| format!("{share:.6}"))))
        });
        to_csv(&["id", "label", "confidence", "foreign"][..2 + figures], rows)
    }
}

/// Rows under a header.
pub(crate) fn to_csv(header: &[&str], rows: impl IntoIterator<Item = impl serde::Serialize>) -> Vec<u8> {
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    let written = table.write_record(header).and_then(|()| rows.into_iter().try_for_each(|row| table.serialize(row)));
    written.ok().and_then(|()| table.into_inner().ok()).expect("memory takes every row that fits the header")
}

/// Keeps a spreadsheet from running a cell as a formula.
pub(crate) fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.len() > 1
        && cell.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !cell.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_stay_text_and_numbers_stay_numbers() {
        let answer = |probabilities: [f32; 2]| Prediction::from_probabilities(&probabilities);
        let items = [("=1+1", answer([0.75, 0.25])), ("a,b", answer([0.0, 1.0])), ("-7", answer([f32::NAN; 2]))];
        let items = items.map(|(id, answer)| (id.to_owned(), answer)).to_vec();
        let csv = Predictions { classes: vec!["-1".into(), "@sum".into()], items, has_foreign: false }.to_csv();
        assert_eq!(csv, b"id,label,confidence\n'=1+1,-1,0.750000\n\"a,b\",'@sum,1.000000\n-7,,0.000000\n");
    }
}
