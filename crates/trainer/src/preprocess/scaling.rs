//! Means and spreads.

use halflit_onnx::{Graph, Value};
use serde::{Deserialize, Serialize};

/// A value becomes (value − centre) / spread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scaling {
    pub centre: f64,
    pub spread: f64,
}

impl Scaling {
    pub const NONE: Self = Self { centre: 0.0, spread: 1.0 };

    /// To mean 0 and standard deviation 1. A constant only moves.
    pub fn standard((centre, deviation): (f64, f64)) -> Self {
        Self { centre, spread: if deviation > 0.0 { deviation } else { 1.0 } }
    }

    pub fn apply(self, value: f64) -> f32 {
        ((value - self.centre) / self.spread) as f32
    }

    /// Scales each column of `rows`.
    pub fn export(scalings: impl Iterator<Item = Self>, graph: &mut Graph, rows: &Value) -> Value {
        let (centres, spreads): (Vec<f32>, Vec<f32>) = scalings.map(|by| (by.centre as f32, by.spread as f32)).unzip();
        let [centres, spreads] = [centres, spreads].map(|values| graph.floats(&[values.len()], &values));
        let centred = graph.op("Sub", &[rows, &centres]);
        graph.op("Div", &[&centred, &spreads])
    }
}

/// The mean and standard deviation of each column, without its NaNs.
pub fn moments<'a, T: Copy + Into<f64> + 'a>(rows: impl Iterator<Item = &'a [T]>, width: usize) -> Vec<(f64, f64)> {
    let mut sums = vec![[0.0; 4]; width];
    for row in rows {
        for ([origin, count, sum, squares], value) in sums.iter_mut().zip(row.iter().map(|&value| value.into())) {
            if !value.is_nan() {
                // Measuring from the first value keeps large ones from cancelling.
                *origin = if *count == 0.0 { value } else { *origin };
                (*count, *sum, *squares) =
                    (*count + 1.0, *sum + (value - *origin), *squares + (value - *origin).powi(2));
            }
        }
    }
    let moments = sums.into_iter().map(|[origin, count, sum, squares]| {
        let (mean, square) = (sum / count.max(1.0), squares / count.max(1.0));
        (origin + mean, (square - mean * mean).max(0.0).sqrt())
    });
    moments.collect()
}
