//! The data as dots on a plane.

use maud::{Markup, html};

use crate::{colour, legend};

const SIZE: [f32; 2] = [640.0, 480.0];
/// With more classes, a legend tells nothing: a dot names its class when pointed at.
const LARGEST_LEGEND: usize = 20;

/// One item.
pub struct Dot {
    /// From 0 to 1, rightwards and upwards.
    pub place: [f32; 2],
    /// Its id.
    pub id: String,
    /// Its label, or else the model's guess.
    pub class: Option<usize>,
    /// Whether that is a label.
    pub labeled: bool,
}

/// The model's answers over the whole plane.
pub struct Regions {
    /// Cells in a row.
    pub columns: usize,
    /// Row by row, from the top.
    pub cells: Vec<Option<usize>>,
}

/// A sample of the items.
pub struct Map {
    /// Later ones are drawn over earlier ones.
    pub dots: Vec<Dot>,
    /// For data with two features, which are then the axes.
    pub regions: Option<Regions>,
}

impl Regions {
    /// A rectangle for each run of equal cells.
    fn render(&self) -> Markup {
        let (mut runs, rows) = (Vec::new(), self.cells.len() / self.columns);
        for (row, cells) in self.cells.chunks(self.columns).enumerate() {
            cells.chunk_by(PartialEq::eq).fold(0, |start, run| {
                runs.extend(run[0].map(|class| (row, start, run.len(), class)));
                start + run.len()
            });
        }
        let scale = format!("scale({} {})", SIZE[0] / self.columns as f32, SIZE[1] / rows as f32);
        html! {
            g opacity="0.18" shape-rendering="crispEdges" transform=(scale) {
                @for (row, start, length, class) in runs { rect x=(start) y=(row) width=(length) height="1" fill=(colour(class)) {} }
            }
        }
    }
}

impl Map {
    pub(crate) fn render(&self, classes: &[String]) -> Markup {
        html! {
            h2 { "A map of the data" }
            p.note {
                "Large dots are labeled items, and small ones the model's guesses. "
                @if self.regions.is_some() { "The shading is its answer at each place." }
                @else { "Similar items lie close together; longer distances mean little." }
            }
            svg.map viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label="A map of the data" {
                @if let Some(regions) = &self.regions { (regions.render()) }
                @for dot in &self.dots {
                    circle cx=(format!("{:.1}", dot.place[0] * SIZE[0])) cy=(format!("{:.1}", (1.0 - dot.place[1]) * SIZE[1]))
                        r=(if dot.labeled { 5.5 } else { 2.5 }) fill=(dot.class.map_or("#bbb".into(), colour))
                        stroke=[dot.labeled.then_some("#000")] {
                        title { (dot.id) @if let Some(class) = dot.class { ": " (classes[class]) } }
                    }
                }
            }
            @if classes.len() <= LARGEST_LEGEND { (legend(classes)) }
        }
    }
}
