//! Two interleaved half circles, placed as scikit-learn's `make_moons` places them.

use std::f64::consts::PI;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use crate::random::{Purpose, stream};
use crate::{Dataset, Items, Part, Table};

const NOISE: f64 = 0.08;

/// Returns the same 200 training or 1,000 test points each time.
pub fn generate(part: Part) -> Dataset {
    let per_moon = if part == Part::Train { 100 } else { 500 };
    let mut rng = stream(0, Purpose::Generate, 0, per_moon);
    let mut points = Vec::new();
    for index in 0..per_moon {
        let (sin, cos) = (PI * index as f64 / (per_moon - 1) as f64).sin_cos();
        points.extend([([cos, sin], "0"), ([1.0 - cos, 0.5 - sin], "1")]);
    }
    points.shuffle(&mut rng);
    let coordinates = points.iter().flat_map(|(point, _)| point);
    let values = coordinates.map(|value| value + NOISE * rng.sample::<f64, _>(StandardNormal)).collect();
    let labels = points.iter().map(|&(_, class)| Some(class.to_owned())).collect();
    Dataset::numbered(Items::Table(Table::of_numbers(2, values)), labels)
}
