//! Line charts, and the picture of an interval.

use halflit_diagnose::Comparison;
use maud::{Markup, html};

use crate::{colour, legend};

/// The plotted area's left, right, bottom and top.
const AREA: [f64; 4] = [42.0, 300.0, 165.0, 10.0];
/// Longer lines are averaged down to about so many points.
const MOST_POINTS: usize = 120;

/// Named points, in order along the x axis.
pub struct Line {
    /// What the legend calls it.
    pub name: String,
    /// x and y, neither negative.
    pub points: Vec<[f64; 2]>,
}

/// A chart of lines.
pub struct Curve {
    /// What it shows.
    pub title: &'static str,
    /// The x axis's name.
    pub along: &'static str,
    /// Whether y is a share, from 0 to 1.
    pub is_share: bool,
    /// The lines. An empty one keeps its colour.
    pub lines: Vec<Line>,
}

impl Curve {
    pub(crate) fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.points.len() < 2)
    }

    pub(crate) fn render(&self) -> Markup {
        let lines: Vec<Vec<[f64; 2]>> = self.lines.iter().map(|line| thinned(&line.points)).collect();
        let largest = |axis: usize| lines.iter().flatten().map(|point| point[axis]).fold(1e-9, f64::max);
        let (across, up) = (ticks(largest(0)), ticks(if self.is_share { 1.0 } else { largest(1) }));
        let [left, right, bottom, top] = AREA;
        let x = |value: f64| format!("{:.1}", left + (right - left) * value / across[across.len() - 1]);
        let y = |value: f64| format!("{:.1}", bottom + (top - bottom) * value / up[up.len() - 1]);
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox="0 0 320 200" role="img" aria-label=(self.title) {
                    @for &tick in &up {
                        line.grid x1=(left) x2=(right) y1=(y(tick)) y2=(y(tick)) {}
                        text x=(left - 5.0) y=(y(tick)) dy="4" text-anchor="end" {
                            @if self.is_share { ((100.0 * tick) as f32) "%" } @else { (tick as f32) }
                        }
                    }
                    @for &tick in &across { text x=(x(tick)) y=(bottom + 15.0) text-anchor="middle" { (tick as f32) } }
                    text x=((left + right) / 2.0) y="196" text-anchor="middle" { (self.along) }
                    @for (series, points) in lines.iter().enumerate() {
                        polyline fill="none" stroke=(colour(series)) stroke-width="2"
                            points={ @for point in points { (x(point[0])) "," (y(point[1])) " " } } {}
                    }
                }
                @if self.lines.len() > 1 { (legend(self.lines.iter().map(|line| &line.name))) }
            }
        }
    }
}

fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mean = |points: &[[f64; 2]]| {
        [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64)
    };
    points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).map(mean).collect()
}

/// Round numbers from 0 to `largest` or just past it.
fn ticks(largest: f64) -> Vec<f64> {
    let unit = 10_f64.powf((largest / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|step| largest <= 5.0 * step * unit).unwrap_or(10.0) * unit;
    (0..=(largest / step - 1e-9).ceil() as usize).map(|tick| tick as f64 * step).collect()
}

/// Where the difference may lie, on a line whose middle is no difference.
pub fn interval(comparison: &Comparison) -> Markup {
    let [low, high] = comparison.interval;
    let x = |value: f64| format!("{:.1}", 200.0 + 160.0 * value / low.abs().max(high.abs()));
    html! {
        svg.interval viewBox="0 0 400 56" role="img" aria-label="The interval of the difference" {
            line x1="0" x2="400" y1="26" y2="26" stroke="#8a92a3" {}
            line x1="200" x2="200" y1="14" y2="38" stroke="#1d2330" {}
            line x1=(x(low)) x2=(x(high)) y1="26" y2="26" stroke=(colour(0)) stroke-width="9" stroke-linecap="round" {}
            text x=(x((low + high) / 2.0)) y="10" text-anchor="middle" { (format!("{:+.1} to {:+.1}", 100.0 * low, 100.0 * high)) }
            text x="0" y="52" { "← hurt" }
            text x="200" y="52" text-anchor="middle" { "no difference" }
            text x="400" y="52" text-anchor="end" { "helped →" }
        }
    }
}
