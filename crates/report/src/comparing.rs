//! The page that sets runs side by side.

use maud::{Markup, html};

use crate::run::curves;
use crate::{Curve, page};

/// A name, and a cell for each run.
pub type Compared = (String, Vec<String>);

/// All that the page shows.
pub struct Runs {
    /// What the runs are called.
    pub names: Vec<String>,
    /// Their results.
    pub figures: Vec<Compared>,
    /// The keys that differ between them.
    pub settings: Vec<Compared>,
    /// Each class's recall on the test data.
    pub recalls: Vec<Compared>,
    /// With a line for each run.
    pub curves: Vec<Curve>,
}

impl Runs {
    /// The whole file.
    pub fn to_html(&self) -> String {
        let body = html! {
            h1 { "Runs side by side" }
            (self.table("Results", &self.figures))
            (self.table("Settings that differ", &self.settings))
            (curves(&self.curves))
            (self.table("Test items found, class by class", &self.recalls))
        };
        page(&format!("Halflit: {}", self.names.join(", ")), body)
    }

    fn table(&self, title: &str, rows: &[Compared]) -> Markup {
        html! {
            @if !rows.is_empty() {
                h2 { (title) }
                div.scroll { table {
                    tr { th {} @for name in &self.names { th { b { bdi title=(name) { (name) } } } } }
                    @for (name, cells) in rows {
                        tr { th { bdi { (name) } } @for cell in cells { td { bdi title=(cell) { (cell) } } } }
                    }
                } }
            }
        }
    }
}
