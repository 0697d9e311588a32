//! Random views of a row of features.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use rand::{Rng, RngExt};

/// Evenly spaced quantiles of the standard normal. Picking one is several times as fast as drawing afresh.
static NORMALS: LazyLock<Box<[f32; 4096]>> = LazyLock::new(|| {
    const STEP: f64 = 1e-4;
    let (mut normals, mut place, mut mass) = (Box::new([0.0; 4096]), 0.0, 0.0);
    let (below, above) = normals.split_at_mut(2048);
    for (nth, (above, below)) in above.iter_mut().zip(below).enumerate() {
        while mass < (nth as f64 + 0.5) / 4096.0 {
            mass += STEP * (-0.5 * f64::powi(place + STEP / 2.0, 2)).exp() / TAU.sqrt();
            place += STEP;
        }
        (*above, *below) = (place as f32, -place as f32);
    }
    normals
});

/// How rows are augmented. Noise is in units of each feature's standard deviation.
#[derive(Clone, Copy, Debug)]
pub struct VectorPolicy {
    /// Gaussian noise in a weak view.
    pub weak_noise: f32,
    /// Gaussian noise in a strong view.
    pub strong_noise: f32,
    /// The chance that a strong view takes a feature from another row, as in SCARF (Bahri et al., 2022).
    pub corruption: f64,
}

impl VectorPolicy {
    /// Adds a little noise.
    pub fn weak(&self, row: &mut [f32], deviations: &[f32], rng: &mut impl Rng) {
        add_noise(row, deviations, self.weak_noise, rng);
    }

    /// Replaces some features with those of rows that `donor` draws, and adds more noise.
    pub fn strong<'a, R: Rng>(
        &self,
        row: &mut [f32],
        deviations: &[f32],
        donor: impl Fn(&mut R) -> &'a [f32],
        rng: &mut R,
    ) {
        for (feature, value) in row.iter_mut().enumerate().filter(|_| self.corruption > 0.0) {
            if rng.random_bool(self.corruption) {
                *value = donor(rng)[feature];
            }
        }
        add_noise(row, deviations, self.strong_noise, rng);
    }
}

fn add_noise(row: &mut [f32], deviations: &[f32], size: f32, rng: &mut impl Rng) {
    let (normals, mut draws) = (&**NORMALS, [0_u16; 64]);
    for (values, deviations) in row.chunks_mut(draws.len()).zip(deviations.chunks(draws.len())) {
        rng.fill(&mut draws[..values.len()]);
        for ((value, deviation), &draw) in values.iter_mut().zip(deviations).zip(&draws) {
            *value += size * deviation * normals[usize::from(draw) % normals.len()];
        }
    }
}
