//! The page of one run.

use halflit_diagnose::{Comparison, Reliability, Verdict};
use maud::{Markup, html};

use crate::{Curve, Doubtful, Map, Views, chart, classes, items, page};

/// The model's answers for labeled items that it has not learnt from.
pub struct Checked {
    /// Which items, as in "400 test items".
    pub source: String,
    /// Each one's true class and the answer.
    pub pairs: Vec<(usize, Option<usize>)>,
    /// Their accuracy against their confidence.
    pub reliability: Reliability,
}

/// All that the page shows.
pub struct Run<'a> {
    /// What the run is called.
    pub title: String,
    /// The class names.
    pub classes: &'a [String],
    /// Whether the unlabeled data helped, if the run says.
    pub verdict: Option<Verdict>,
    /// That in words, the gist first.
    pub sentences: Vec<String>,
    /// What it rests on.
    pub comparison: Option<&'a Comparison>,
    /// The main figures, each with its name.
    pub figures: Vec<(String, &'static str)>,
    /// What to look into.
    pub warnings: &'a [String],
    /// How training went.
    pub curves: Vec<Curve>,
    /// Held-out answers, if there are any.
    pub checked: Option<Checked>,
    /// The items on a plane.
    pub map: Map,
    /// Samples of the views, if the method has any.
    pub views: Option<Views>,
    /// The least certain unlabeled items.
    pub doubtful: Vec<Doubtful>,
}

impl Run<'_> {
    /// The whole file.
    pub fn to_html(&self) -> String {
        let body = html! {
            @if let Some((gist, rest)) = self.sentences.split_first() {
                section.box.helped[self.verdict == Some(Verdict::Helped)].hurt[self.verdict == Some(Verdict::Hurt)] {
                    h1 { (gist) }
                    p { (rest.join(" ")) }
                    @if let Some(comparison) = self.comparison { (chart::interval(comparison)) }
                }
            }
            div.tiles { @for (figure, name) in &self.figures { div { b { (figure) } span.note { (name) } } } }
            @if !self.warnings.is_empty() {
                section.box.warnings { h2 { "Worth a look" } ul { @for warning in self.warnings { li { (warning) } } } }
            }
            (curves(&self.curves))
            @if let Some(checked) = &self.checked {
                (classes::recall(checked, self.classes))
                (classes::confusion(checked, self.classes))
                (classes::calibration(checked))
            }
            (self.map.render(self.classes))
            @if let Some(views) = &self.views { (views.render()) }
            @if !self.doubtful.is_empty() { (items::doubtful(&self.doubtful, self.classes)) }
        };
        page(&self.title, body)
    }
}

pub fn curves(curves: &[Curve]) -> Markup {
    let drawn = Vec::from_iter(curves.iter().filter(|curve| !curve.is_empty()));
    html! {
        @if !drawn.is_empty() {
            h2 { "How training went" }
            div.charts { @for curve in drawn { (curve.render()) } }
        }
    }
}
