//! Ridge regression with the kernel (1 − curve)·γ·x·y + curve·exp(−γ‖x − y‖²) + 1, on centred points.

use faer::Side;
use faer::linalg::solvers::{Llt, Solve};
use rayon::prelude::*;

use super::credence;
use crate::Head;
use crate::matrix::{Matrix, View, eigen, gram, inner, product, rbf, shift, variance};

/// The labels that are each predicted from the others.
pub const MOST_HELD_OUT: usize = 800;
const MOST_LANDMARKS: usize = 2000;
/// The fewest of them that a large pool's guesses get.
const FOR_GUESSES: usize = 1800;
const CURVES: [f64; 4] = [0.0, 0.5, 0.9, 1.0];
const RIDGES: [f64; 6] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0];
/// For the graph's guesses.
const TAUGHT: Setting = Setting { curve: 1.0, ridge: 0.1 };
/// Keeps the weights of nearly equal landmarks small enough for f32.
const JITTER: f64 = 1e-4;
const ROWS_TOGETHER: usize = 4096;

#[derive(Clone, Copy)]
struct Setting {
    curve: f64,
    ridge: f64,
}

/// A fit: each landmark's weights in the kernel's two parts. The constant's are their sum.
#[derive(Clone)]
pub struct Ridge {
    flat: Matrix,
    curved: Matrix,
}

impl Ridge {
    /// `own` has the weights of the landmarks from `first` on.
    fn new(own: View, first: usize, curve: f64, landmarks: usize) -> Self {
        let mut weights = Matrix::zeros(landmarks, own.ncols());
        weights.subrows_mut(first, own.nrows()).copy_from(own);
        Self { flat: (1.0 - curve) * &weights, curved: curve * weights }
    }

    pub fn times(&self, factor: f64) -> Self {
        Self { flat: factor * &self.flat, curved: factor * &self.curved }
    }

    pub fn plus(self, other: &Self) -> Self {
        Self { flat: self.flat + &other.flat, curved: self.curved + &other.curved }
    }

    fn bias(&self) -> impl Iterator<Item = f64> {
        self.flat.col_iter().zip(self.curved.col_iter()).map(|(flat, curved)| flat.sum() + curved.sum())
    }
}

/// The points, of which the first are the landmarks.
pub struct Kernels<'a> {
    points: View<'a>,
    landmarks: View<'a>,
    /// The first landmarks, whose labels are held out in turn.
    checked: usize,
    gamma: f64,
}

impl<'a> Kernels<'a> {
    pub fn new(points: View<'a>, labels: usize) -> Self {
        let checked = labels.min(MOST_HELD_OUT);
        let landmarks = points.subrows(0, points.nrows().min(MOST_LANDMARKS.max(checked + FOR_GUESSES)));
        Self { points, landmarks, checked, gamma: variance(points).recip() }
    }

    /// Fits the first points' targets. Also returns the scores of up to [`MOST_HELD_OUT`], each from the other labels.
    pub fn fit_labels(&self, targets: View) -> (Ridge, Matrix) {
        let checked = targets.subrows(0, self.checked);
        let rivals: Vec<_> = CURVES.par_iter().flat_map_iter(|&curve| self.exact_fits(checked, curve)).collect();
        let weighted = credence(rivals.iter().map(|(_, _, held_out)| held_out), checked).into_iter().zip(rivals);
        if checked.nrows() == targets.nrows() {
            let parts = weighted.map(|(weight, (_, fit, held_out))| (fit.times(weight), weight * held_out));
            return parts.reduce(|sum, part| (sum.0.plus(&part.0), sum.1 + part.1)).expect("there are settings");
        }
        let (_, (setting, ..)) = weighted.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are settings");
        let (weights, system) = self.solve(&[targets], self.landmarks, setting);
        let rows = self.kernel(self.points.subrows(0, checked.nrows()), self.landmarks, setting.curve);
        let (scores, solved) = (product(rows.as_ref(), weights[0].as_ref()), system.solve(rows.transpose()));
        let leverages: Vec<f64> = rows.row_iter().zip(solved.col_iter()).map(|(row, solved)| row * solved).collect();
        let held_out = Matrix::from_fn(scores.nrows(), scores.ncols(), |row, class| {
            targets[(row, class)] - (targets[(row, class)] - scores[(row, class)]) / (1.0 - leverages[row])
        });
        (Ridge::new(weights[0].as_ref(), 0, setting.curve, self.landmarks.nrows()), held_out)
    }

    /// Fits each of some sets of targets for all the points.
    pub fn fit_guesses(&self, guesses: &[Matrix]) -> Vec<Ridge> {
        // A landmark is fitted more sharply than a new point, so the points that stand for new ones must not be any.
        let landmarks = self.landmarks.split_at_row(self.checked).1;
        let (weights, _) = self.solve(&guesses.iter().map(Matrix::as_ref).collect::<Vec<_>>(), landmarks, TAUGHT);
        weights
            .iter()
            .map(|weights| Ridge::new(weights.as_ref(), self.checked, TAUGHT.curve, self.landmarks.nrows()))
            .collect()
    }

    pub fn scores(&self, fit: &Ridge, points: View) -> Matrix {
        let mut scores = points * self.linear(fit) + rbf(points, self.landmarks, self.gamma) * &fit.curved;
        shift(&mut scores, fit.bias());
        scores
    }

    /// For points before `means` were taken off.
    pub fn head(&self, fit: &Ridge, means: &[f64]) -> Head {
        let flat = Head::linear(self.linear(fit).as_ref(), fit.bias(), means);
        flat.with_landmarks(self.landmarks.to_owned(), fit.curved.as_ref(), self.gamma, means)
    }

    fn linear(&self, fit: &Ridge) -> Matrix {
        self.gamma * inner(self.landmarks, fit.flat.as_ref())
    }

    fn kernel(&self, points: View, landmarks: View, curve: f64) -> Matrix {
        let mut kernel = rbf(points, landmarks, self.gamma);
        if curve < 1.0 {
            kernel = curve * kernel + (1.0 - curve) * self.gamma * product(points, landmarks.transpose());
        }
        shift(&mut kernel, std::iter::repeat_n(1.0, landmarks.nrows()));
        kernel
    }

    /// For each ridge λ: A = (K + λI)⁻¹Y, and the leave-one-out scores Y_i − A_i / (K + λI)⁻¹_ii.
    fn exact_fits(&self, targets: View, curve: f64) -> [(Setting, Ridge, Matrix); RIDGES.len()] {
        let (count, classes) = targets.shape();
        let labeled = self.points.subrows(0, count);
        let (values, vectors) = eigen(self.kernel(labeled, labeled, curve).as_ref());
        let turned = vectors.transpose() * targets;
        RIDGES.map(|ridge| {
            let weights = &vectors
                * Matrix::from_fn(count, classes, |axis, class| turned[(axis, class)] / (values[axis] + ridge));
            let diagonal: Vec<f64> = vectors
                .row_iter()
                .map(|row| row.iter().zip(&values).map(|(part, value)| part * part / (value + ridge)).sum())
                .collect();
            let held_out = Matrix::from_fn(count, classes, |row, class| {
                targets[(row, class)] - weights[(row, class)] / diagonal[row]
            });
            (Setting { curve, ridge }, Ridge::new(weights.as_ref(), 0, curve, self.landmarks.nrows()), held_out)
        })
    }

    /// (KᵀK + λK_ll)A = KᵀY for each Y, with K between the first points and the landmarks (Nyström).
    fn solve(&self, targets: &[View], landmarks: View, Setting { curve, ridge }: Setting) -> (Vec<Matrix>, Llt<f64>) {
        let (count, classes) = targets[0].shape();
        let mut system = ridge * self.kernel(landmarks, landmarks, curve);
        let mut sides = vec![Matrix::zeros(system.nrows(), classes); targets.len()];
        for start in (0..count).step_by(ROWS_TOGETHER) {
            let rows = ROWS_TOGETHER.min(count - start);
            let kernel = self.kernel(self.points.subrows(start, rows), landmarks, curve);
            system += gram(kernel.as_ref());
            sides
                .iter_mut()
                .zip(targets)
                .for_each(|(side, targets)| *side += product(kernel.transpose(), targets.subrows(start, rows)));
        }
        // Rounding grows with the sums.
        let jitter = JITTER.max(1e-12 * system.diagonal().column_vector().sum());
        system.diagonal_mut().column_vector_mut().iter_mut().for_each(|value| *value += jitter);
        let system = system.llt(Side::Lower).expect("the jitter outweighs rounding");
        (sides.par_iter().map(|side| system.solve(side)).collect(), system)
    }
}
