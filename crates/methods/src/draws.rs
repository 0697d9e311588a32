//! A step's random numbers.

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};
use rand_distr::{Beta, StandardNormal};

/// Where a method's random numbers come from: any generator.
pub trait Draws {
    /// Of mean 0 and variance 1.
    fn normal(&mut self, count: usize) -> Vec<f32>;

    /// From Beta(α, α), which is uniform for α = 1.
    fn beta(&mut self, alpha: f64, count: usize) -> Vec<f32>;

    /// The numbers below `count`, shuffled.
    fn permutation(&mut self, count: usize) -> Vec<usize>;
}

impl<R: Rng> Draws for R {
    fn normal(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.sample(StandardNormal)).collect()
    }

    fn beta(&mut self, alpha: f64, count: usize) -> Vec<f32> {
        let beta = Beta::new(alpha, alpha).expect("α is positive");
        (0..count).map(|_| self.sample(beta) as f32).collect()
    }

    fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..count);
        order.shuffle(self);
        order
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn draws_have_the_variances_of_their_distributions() {
        let mut rng = rand::rngs::SmallRng::seed_from_u64(0);
        let variance =
            |values: Vec<f32>, mean: f32| values.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / 1e5;
        assert!((variance(rng.normal(100_000), 0.0) - 1.0).abs() < 0.02);
        for alpha in [0.5, 0.75, 1.0] {
            assert!((variance(rng.beta(alpha, 100_000), 0.5) - 0.25 / (2.0 * alpha as f32 + 1.0)).abs() < 0.002);
        }
        let mut order = rng.permutation(50);
        assert!(!order.is_sorted());
        order.sort_unstable();
        assert_eq!(order, Vec::from_iter(0..50));
    }
}
