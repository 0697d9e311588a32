//! Rows of numbers, and the distances between them.

use std::cmp::Ordering;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Points of equal dimension, one after another.
#[derive(Clone, Debug, PartialEq)]
pub struct Points {
    values: Vec<f32>,
    dimension: usize,
}

/// What makes two points near.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distance {
    /// The straight line between them.
    #[default]
    Euclidean,
    /// The same, once each has unit length.
    Cosine,
}

impl Points {
    /// # Panics
    ///
    /// Unless `values` is a whole number of points.
    pub fn new(values: Vec<f32>, dimension: usize) -> Self {
        assert!(dimension > 0 && values.len().is_multiple_of(dimension));
        Self { values, dimension }
    }

    /// The coordinates of all points.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The number of coordinates of each.
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.values.len() / self.dimension
    }

    /// Each point in turn.
    pub fn iter(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.dimension)
    }

    /// One point.
    pub fn get(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    /// These points, in this order.
    pub fn select(&self, indices: &[u32]) -> Self {
        let mut values = vec![0.0; indices.len() * self.dimension];
        let rows = values.par_chunks_mut(self.dimension).zip(indices).with_min_len(1024);
        rows.for_each(|(row, &index)| row.copy_from_slice(self.get(index as usize)));
        Self::new(values, self.dimension)
    }

    /// The points, placed so that Euclidean distance ranks them as `distance` does.
    pub fn measured_by(mut self, distance: Distance) -> Self {
        if distance == Distance::Cosine {
            self.values.par_chunks_mut(self.dimension).for_each(|point| {
                let length = dot(point, point).sqrt().max(f32::MIN_POSITIVE);
                point.iter_mut().for_each(|value| *value /= length);
            });
        }
        self
    }

    /// One point of each set of equal ones, and for every point the place of its set among those.
    pub fn distinct(&self) -> (Vec<u32>, Vec<u32>) {
        let point = |index: u32| self.get(index as usize);
        let mut order: Vec<u32> = (0..self.count() as u32).collect();
        order.par_sort_by(|&a, &b| point(a).partial_cmp(point(b)).unwrap_or(Ordering::Equal));
        let (mut firsts, mut places) = (Vec::new(), vec![0; order.len()]);
        for equal in order.chunk_by(|&a, &b| point(a) == point(b)) {
            equal.iter().for_each(|&index| places[index as usize] = firsts.len() as u32);
            firsts.push(equal[0]);
        }
        (firsts, places)
    }

    /// exp(−γ‖query − point‖²) for each point. In f64, which reaches seven times as far into the tail.
    pub(crate) fn rbf(&self, query: &[f32], gamma: f64) -> impl Iterator<Item = f64> {
        self.iter().map(move |point| (-gamma * f64::from(squared_distance(point, query))).exp())
    }
}

/// ‖a − b‖².
pub fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| (a - b) * (a - b))
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

/// Sums in several lanes, which lets the compiler use vector instructions.
fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
    }
    let whole: f32 = if a.is_empty() { 0.0 } else { lanes.iter().sum() };
    a_rest.iter().zip(b_rest).fold(whole, |sum, (&a, &b)| sum + term(a, b))
}
