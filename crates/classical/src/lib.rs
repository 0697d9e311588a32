//! Classifiers on rows of numbers that need no network. Each gives a [`Head`].
//!
//! ```
//! use halflit_classical::{Points, Problem, SelfTraining};
//!
//! let points = Points::new(vec![-3.0, 3.0, -2.5, -2.0, 2.0, 2.5], 1);
//! let (head, rounds) = SelfTraining::default().fit(Problem { points: &points, labels: &[0, 1], classes: 2 });
//! assert_eq!(rounds, [Some(1); 4]);
//! assert!(head.probabilities(&[1.0])[1] > 0.5);
//! ```

mod co_training;
mod exp;
mod head;
mod lbfgs;
mod logistic;
mod matrix;
mod s3vm;
mod self_training;
mod sharpness;
mod teacher;

pub use co_training::CoTraining;
pub use halflit_graph::Points;
pub use head::Head;
pub use logistic::Logistic;
pub use matrix::nearness;
pub use s3vm::{S3vm, SvmKernel};
pub use self_training::{Adopt, SelfTraining};
pub use sharpness::sharpness;
pub use teacher::{Checked, GraphTeacher, Taught};

/// What a method learns from. The unlabeled points come last, best in random order.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// All points.
    pub points: &'a Points,
    /// The classes of the first points. There is at least one.
    pub labels: &'a [usize],
    /// The number of classes.
    pub classes: usize,
}

impl Problem<'_> {
    /// Each point's class, where it has one.
    fn partial_labels(&self) -> Vec<Option<usize>> {
        (0..self.points.count()).map(|point| self.labels.get(point).copied()).collect()
    }

    /// The share of the labels that each class has.
    fn shares(&self) -> Vec<f64> {
        let mut shares = vec![0.0; self.classes];
        self.labels.iter().for_each(|&class| shares[class] += (self.labels.len() as f64).recip());
        shares
    }
}
