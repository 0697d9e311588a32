//! Single items, as a person knows them.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use maud::{Markup, html};

use crate::percent;

const LONGEST_TEXT: usize = 240;

/// An item's content.
pub enum Shown {
    /// A square picture, grey or RGB.
    Picture {
        /// Its width and height.
        side: usize,
        /// Row by row.
        pixels: Vec<u8>,
    },
    /// Text, or some numbers written out.
    Text(String),
}

/// An item that the model is unsure of.
pub struct Doubtful {
    /// Its id.
    pub id: String,
    /// Its content, if that can be shown.
    pub shown: Option<Shown>,
    /// The likeliest class, if any is likely.
    pub guess: Option<usize>,
    /// That class's probability.
    pub confidence: f64,
}

/// The same items in each view, by the view's name.
pub struct Views(pub Vec<(&'static str, Vec<Shown>)>);

impl Shown {
    fn render(&self, name: &str) -> Markup {
        match self {
            Self::Picture { side, pixels } => {
                let colours = if pixels.len() == side * side { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
                let mut png = Vec::new();
                PngEncoder::new(&mut png)
                    .write_image(pixels, *side as u32, *side as u32, colours)
                    .expect("memory takes every write");
                html! { img alt=(name) src={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) }; }
            }
            Self::Text(text) => {
                let end = text.char_indices().nth(LONGEST_TEXT).map_or(text.len(), |(end, _)| end);
                html! { blockquote dir="auto" { (text[..end]) @if end < text.len() { "…" } } }
            }
        }
    }
}

impl Views {
    pub(crate) fn render(&self) -> Markup {
        html! {
            h2 { "What training sees" }
            p.note { "It learns to give an item one class in every view. If you could not, weaken the " code { "augment" } " settings." }
            div.scroll { table.views {
                @for (name, items) in &self.0 { tr { th { (name) } @for item in items { td { (item.render(name)) } } } }
            } }
        }
    }
}

pub fn doubtful(items: &[Doubtful], classes: &[String]) -> Markup {
    html! {
        h2 { "The least certain items" }
        p.note { "To choose the next items to label, run " code { "halflit suggest" } " on this run's folder." }
        div.cards {
            @for item in items {
                div {
                    @if let Some(shown) = &item.shown { (shown.render(&item.id)) }
                    p {
                        @if let Some(class) = item.guess {
                            b { bdi { (classes[class]) } } "? " (percent(item.confidence))
                        } @else { "No answer" }
                    }
                    p.note { "item " bdi { (item.id) } }
                }
            }
        }
    }
}
