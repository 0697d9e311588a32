//! A run's results as one HTML page, which needs no network and runs no script.

mod chart;
mod classes;
mod comparing;
mod items;
mod map;
mod run;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use chart::{Curve, Line};
pub use comparing::{Compared, Runs};
pub use items::{Doubtful, Shown, Views};
pub use map::{Dot, Map, Regions};
pub use run::{Checked, Run};

/// All else on a page is escaped. This is the second lock.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
/// Paul Tol's muted scheme, which colour-blind readers can tell apart, and an orange.
const COLOURS: [&str; 10] =
    ["#332288", "#ee7733", "#117733", "#88ccee", "#882255", "#ddcc77", "#44aa99", "#cc6677", "#999933", "#aa4499"];

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { p.name { (title) } (body) } }
        }
    };
    page.into_string()
}

fn colour(series: usize) -> String {
    let hue = || format!("hsl({} 55% {}%)", series * 137 % 360, 35 + series % 3 * 12);
    COLOURS.get(series).map_or_else(hue, |&colour| colour.into())
}

/// A share, as people read it.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn legend<'a>(names: impl IntoIterator<Item = &'a String>) -> Markup {
    html! {
        ul.legend {
            @for (series, name) in names.into_iter().enumerate() {
                li { i style={ "background:" (colour(series)) } {} bdi { (name) } }
            }
        }
    }
}

/// A share, as a bar and in figures.
fn bar(share: Option<f64>) -> Markup {
    html! {
        @if let Some(share) = share {
            span.bar { i style={ "width:" (percent(share)) } {} } (percent(share))
        } @else { "–" }
    }
}
