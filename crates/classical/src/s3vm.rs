//! The semi-supervised SVM, by gradient descent on smooth losses (Chapelle and Zien, 2005), one class against the rest.
//!
//! ½‖w‖² + C·Σ_labeled max(0, 1 − y·f(x))² + C·weight·(l/u)·Σ_unlabeled exp(−3f(x)²).

use crate::lbfgs::{Affine, Objective};
use crate::matrix::{Matrix, View, centre, eigen, from_rows, product, rbf, variance};
use crate::{Head, Problem};

/// The RBF kernel is approximated on at most so many points (Nyström).
const MOST_LANDMARKS: usize = 500;
/// The objective is not convex, so the pool's weight rises to its value through these shares of it.
const ANNEALING: [f64; 6] = [0.0, 0.01, 0.03, 0.1, 0.3, 1.0];
/// Takes a margin of 1 to a probability of 98% between two classes.
const LOGITS_PER_MARGIN: f64 = 2.0;

/// The boundary's shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SvmKernel {
    /// Flat.
    Linear,
    /// exp(−γ‖a − b‖²). By default 1/γ is the points' mean squared distance from their mean.
    Rbf(Option<f64>),
}

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct S3vm {
    /// The boundary's shape.
    pub kernel: SvmKernel,
    /// C: how much the labels count against a wide margin.
    pub c: f64,
    /// How much the pool counts against the labels. At 0 this is the supervised SVM.
    pub weight: f64,
}

impl Default for S3vm {
    fn default() -> Self {
        Self { kernel: SvmKernel::Linear, c: 10.0, weight: 1.0 }
    }
}

impl S3vm {
    /// Moves each boundary to where the pool is thin.
    pub fn fit(&self, problem: Problem) -> Head {
        let mut points = from_rows(problem.points.values(), problem.points.dimension());
        let means = centre(&mut points);
        let SvmKernel::Rbf(gamma) = self.kernel else {
            // So that C means the same at any scale.
            let scale = variance(points.as_ref()).sqrt().recip();
            points *= scale;
            let fitted = self.descend(points.as_ref(), problem);
            return Head::linear((scale * fitted.weights()).as_ref(), fitted.bias(), &means);
        };
        let gamma = gamma.unwrap_or_else(|| variance(points.as_ref()).recip());
        let count = points.nrows().min(MOST_LANDMARKS);
        let landmarks = Matrix::from_fn(count, points.ncols(), |landmark, feature| {
            points[(landmark * points.nrows() / count, feature)]
        });
        let root = inverse_root(rbf(landmarks.as_ref(), landmarks.as_ref(), gamma).as_ref());
        let mut features = product(rbf(points.as_ref(), landmarks.as_ref(), gamma).as_ref(), root.as_ref());
        let feature_means = centre(&mut features);
        let fitted = self.descend(features.as_ref(), problem);
        let bias = Head::linear(fitted.weights(), fitted.bias(), &feature_means).bias;
        let flat = Head { linear: vec![0.0; points.ncols() * problem.classes], bias, ..Head::default() };
        flat.with_landmarks(landmarks, (&root * fitted.weights()).as_ref(), gamma, &means)
    }

    /// The points are centred, so the bias is the mean output. Holding it at the labels' mean keeps the whole pool from
    /// moving to one side. It is set free at the end, when the boundary has found its gap.
    fn descend(&self, points: View, problem: Problem) -> Affine {
        let (labeled, unlabeled) = (problem.labels.len() as f64, (points.nrows() - problem.labels.len()).max(1) as f64);
        let mut model = Affine::zero(points.ncols(), problem.classes);
        problem
            .shares()
            .iter()
            .enumerate()
            .for_each(|(class, share)| model.0[(points.ncols(), class)] = 2.0 * share - 1.0);
        for (share, learns_bias) in ANNEALING.map(|share| (share, false)).into_iter().chain([(1.0, true)]) {
            let weight = share * self.weight / unlabeled;
            let loss = |mut outputs: Matrix| {
                let mut total = 0.0;
                for class in 0..problem.classes {
                    let (known, pool) = outputs.col_as_slice_mut(class).split_at_mut(problem.labels.len());
                    for (output, &label) in known.iter_mut().zip(problem.labels) {
                        let side = if label == class { 1.0 } else { -1.0 };
                        let slack = (1.0 - side * *output).max(0.0);
                        (total, *output) = (total + slack * slack / labeled, -2.0 * side * slack / labeled);
                    }
                    for output in pool {
                        let doubt = weight * (-3.0 * *output * *output).exp();
                        (total, *output) = (total + doubt, -6.0 * *output * doubt);
                    }
                }
                (total, outputs)
            };
            model = Objective { points, loss, ridge: (self.c * labeled).recip(), learns_bias, tolerance: 1e-4 }
                .minimise(model);
        }
        Affine(LOGITS_PER_MARGIN * model.0)
    }
}

/// R with RRᵀ the kernel's inverse, on the directions that f32 weights can carry.
fn inverse_root(kernel: View) -> Matrix {
    let (values, vectors) = eigen(kernel);
    let first = values.partition_point(|&value| value < 1e-5 * values[values.len() - 1]);
    Matrix::from_fn(kernel.nrows(), values.len() - first, |row, kept| {
        vectors[(row, first + kept)] / values[first + kept].sqrt()
    })
}
