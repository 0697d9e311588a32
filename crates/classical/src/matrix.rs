//! Matrices with a row for each point. Work is cut up by size alone, so threads change no bit.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};
use rayon::prelude::*;

use crate::exp::exp;

pub type Matrix = Mat<f64>;
pub type View<'a> = MatRef<'a, f64>;

const ROWS_TOGETHER: usize = 512;
const ROWS_TURNED: usize = 32;
/// The side of the blocks that a symmetric product is cut into.
const SYMMETRIC_BLOCK: usize = 192;
const MOST_PARTS: usize = 16;

/// faer's kernels leave the upper halves of the AVX registers in use, which makes each later `exp` ten times slower.
fn leave_avx() {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx) = pulp::core_arch::x86::Avx::try_new() {
        avx._mm256_zeroupper();
    }
}

pub fn from_rows(values: &[f32], width: usize) -> Matrix {
    let mut matrix = Mat::zeros(values.len() / width, width);
    // A few rows at a time, which stay in the cache while their columns are read.
    for (first, rows) in (0..).step_by(ROWS_TURNED).zip(values.chunks(ROWS_TURNED * width)) {
        for column in 0..width {
            let cells = matrix.col_as_slice_mut(column)[first..].iter_mut().zip(rows.chunks_exact(width));
            cells.for_each(|(cell, row)| *cell = row[column].into());
        }
    }
    matrix
}

pub fn to_rows(matrix: View) -> Vec<f32> {
    matrix.row_iter().flat_map(|row| row.iter().map(|&value| value as f32)).collect()
}

pub fn select(matrix: View, rows: &[usize]) -> Matrix {
    Mat::from_fn(rows.len(), matrix.ncols(), |row, column| matrix[(rows[row], column)])
}

pub fn one_hot(labels: &[usize], classes: usize) -> Matrix {
    Mat::from_fn(labels.len(), classes, |row, class| f64::from(labels[row] == class))
}

/// AB, for a tall A.
pub fn product(a: View, b: View) -> Matrix {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    let (mut rest, mut blocks) = (out.as_mut(), Vec::new());
    for start in (0..a.nrows()).step_by(ROWS_TOGETHER) {
        let (count, block) = (ROWS_TOGETHER.min(a.nrows() - start), rest);
        let (block, later) = block.split_at_row_mut(count);
        blocks.push((block, a.subrows(start, count)));
        rest = later;
    }
    blocks.into_par_iter().for_each(|(out, a)| {
        matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
        leave_avx();
    });
    out
}

/// AᵀB, for tall A and B.
pub fn inner(a: View, b: View) -> Matrix {
    let size = a.nrows().div_ceil(MOST_PARTS).max(ROWS_TOGETHER).max(a.ncols().min(b.ncols()) * 4);
    let part = |start: usize| {
        let count = size.min(a.nrows() - start);
        a.subrows(start, count).transpose() * b.subrows(start, count)
    };
    let parts: Vec<Matrix> = (0..a.nrows()).into_par_iter().step_by(size).map(part).collect();
    parts.into_iter().fold(Mat::zeros(a.ncols(), b.ncols()), |sum, part| sum + part)
}

/// AᵀA. Each block below the diagonal is worked out once, and mirrored.
pub fn gram(a: View) -> Matrix {
    let band = |first: usize| {
        let end = a.ncols().min(first + SYMMETRIC_BLOCK);
        let band = a.subcols(first, end - first).transpose() * a.subcols(0, end);
        leave_avx();
        band
    };
    let bands: Vec<Matrix> =
        (0..a.ncols()).into_par_iter().step_by(SYMMETRIC_BLOCK).with_max_len(1).map(band).collect();
    Mat::from_fn(a.ncols(), a.ncols(), |row, column| {
        let (low, high) = (row.min(column), row.max(column));
        bands[high / SYMMETRIC_BLOCK][(high % SYMMETRIC_BLOCK, low)]
    })
}

/// Subtracts each column's mean, and returns the means.
pub fn centre(matrix: &mut Matrix) -> Vec<f64> {
    let centred = (0..matrix.ncols()).map(|column| {
        let values = matrix.col_as_slice_mut(column);
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        values.iter_mut().for_each(|value| *value -= mean);
        mean
    });
    centred.collect()
}

/// The mean squared distance of centred points from their mean, or 1 if they are all equal.
pub fn variance(centred: View) -> f64 {
    Some(centred.squared_norm_l2() / centred.nrows() as f64).filter(|&variance| variance > 0.0).unwrap_or(1.0)
}

/// Adds a value to each column.
pub fn shift(matrix: &mut Matrix, by: impl IntoIterator<Item = f64>) {
    for (column, by) in by.into_iter().enumerate() {
        matrix.col_as_slice_mut(column).iter_mut().for_each(|value| *value += by);
    }
}

/// Points that others are measured against.
pub struct Landmarks<'a> {
    points: View<'a>,
    squares: Vec<f64>,
    gamma: f64,
}

impl<'a> Landmarks<'a> {
    pub fn new(points: View<'a>, gamma: f64) -> Self {
        Self { points, squares: squares(points), gamma }
    }

    /// exp(−γ‖point − landmark‖²) for each pair.
    pub fn nearness(&self, points: View) -> Matrix {
        let (own, mut nearness) = (squares(points), product(points, self.points.transpose()));
        let columns = nearness.col_iter_mut().map(|column| column.try_as_col_major_mut().expect("a matrix's own"));
        let (columns, gamma) = (Vec::from_iter(columns.zip(&self.squares)), self.gamma);
        columns.into_par_iter().for_each(|(column, &other)| {
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || {
                    for (value, own) in column.as_slice_mut().iter_mut().zip(&own) {
                        *value = exp(-gamma * (own + other - 2.0 * *value).max(0.0));
                    }
                },
            )
        });
        nearness
    }
}

/// The same, once.
pub fn rbf(points: View, landmarks: View, gamma: f64) -> Matrix {
    Landmarks::new(landmarks, gamma).nearness(points)
}

/// Of each row's length. Matrices lie column by column, so that is the order to read them in.
fn squares(points: View) -> Vec<f64> {
    let mut squares = vec![0.0; points.nrows()];
    for column in points.col_iter() {
        squares.iter_mut().zip(column.iter()).for_each(|(square, value)| *square += value * value);
    }
    squares
}

/// The eigenvalues of a positive semi-definite matrix, rising, and its eigenvectors as columns.
pub fn eigen(symmetric: View) -> (Vec<f64>, Matrix) {
    let parts = symmetric.self_adjoint_eigen(Side::Lower).expect("finite values");
    (parts.S().column_vector().iter().map(|value| value.max(0.0)).collect(), parts.U().to_owned())
}

/// Each row's softmax.
pub fn softmax(mut logits: Matrix) -> Matrix {
    leave_avx();
    for mut row in logits.row_iter_mut() {
        let best = row.as_ref().iter().fold(f64::MIN, |best, &logit| logit.max(best));
        let mut total = 0.0;
        for class in 0..row.ncols() {
            row[class] = (row[class] - best).exp();
            total += row[class];
        }
        row.iter_mut().for_each(|odds| *odds /= total);
    }
    logits
}

/// Each row's first largest value, and where it is.
pub fn largest(matrix: View) -> Vec<(usize, f64)> {
    let mut best = vec![(0, f64::NEG_INFINITY); matrix.nrows()];
    for (class, column) in matrix.col_iter().enumerate() {
        best.iter_mut()
            .zip(column.iter())
            .filter(|(best, value)| **value > best.1)
            .for_each(|(best, &value)| *best = (class, value));
    }
    best
}

/// exp(−γ‖a − b‖²) for all pairs, row by row, with γ so many times one over the points' variance.
pub fn nearness(points: &crate::Points, narrowness: f64) -> Vec<f32> {
    let mut points = from_rows(points.values(), points.dimension());
    centre(&mut points);
    let (count, gamma) = (points.nrows(), narrowness / variance(points.as_ref()));
    let mut nearness = Vec::with_capacity(count * count);
    for start in (0..count).step_by(ROWS_TOGETHER) {
        let block = rbf(points.as_ref(), points.subrows(start, ROWS_TOGETHER.min(count - start)), gamma);
        nearness.extend(to_rows(block.transpose()));
    }
    nearness
}
