//! The default method for features. `docs/methods.md` gives the reasons for each part.
//!
//! One kernel ridge regression learns the labels. Another learns the classes that a neighbour graph gives the pool.
//! The two are blended by how well each predicts labels that were held out.

mod guess;
mod ridge;

use rayon::prelude::*;

use crate::matrix::{Matrix, View, centre, from_rows, one_hot, select, softmax, to_rows};
use crate::{Head, Problem, sharpness};
use guess::Guesser;
use ridge::{Kernels, MOST_HELD_OUT, Ridge};

const FOLDS: usize = 5;
/// With more labels the pool adds nothing but time.
const MOST_TAUGHT_LABELS: usize = 20_000;
/// The graph's shares in the blend that are tried.
const SHARES: [f64; 7] = [0.0, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0];

/// The settings.
#[derive(Clone, Copy, Debug)]
pub struct GraphTeacher {
    /// Each point's edges in the graph.
    pub neighbours: usize,
    /// How often a linear classifier corrects the graph's guesses.
    pub rounds: usize,
}

impl Default for GraphTeacher {
    fn default() -> Self {
        Self { neighbours: 10, rounds: 4 }
    }
}

/// A head, with what it would say of labels that it had not seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    /// The head.
    pub head: Head,
    /// The class probabilities of up to [`GraphTeacher::MOST_HELD_OUT`] first points, each with its label held out.
    pub held_out: Vec<f32>,
}

/// What the teacher gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Taught {
    /// The result.
    pub blended: Checked,
    /// The part of it that was learnt from the labels alone.
    pub alone: Checked,
    /// The share of the result that was learnt from the pool.
    pub share: f64,
}

impl GraphTeacher {
    /// The most labels that are each predicted from the others.
    pub const MOST_HELD_OUT: usize = MOST_HELD_OUT;

    /// The labels should be in random order too.
    pub fn fit(&self, problem: Problem) -> Taught {
        let Problem { labels, classes, .. } = problem;
        let mut points = from_rows(problem.points.select(&useful_points(problem)).values(), problem.points.dimension());
        let (means, targets) = (centre(&mut points), one_hot(labels, classes));
        let kernels = Kernels::new(points.as_ref(), labels.len());
        let finish = |ridge: &Ridge, held_out: &Matrix| {
            // With one label a class, every held-out answer is wrong.
            let factor = sharpness(&to_rows(held_out.as_ref()), &labels[..held_out.nrows()]).max(1.0);
            let head = kernels.head(&ridge.times(factor), &means);
            Checked { head, held_out: to_rows(softmax(factor * held_out).as_ref()) }
        };
        let (ridge, held_out) = kernels.fit_labels(targets.as_ref());
        let alone = finish(&ridge, &held_out);
        if points.nrows() == labels.len() {
            return Taught { blended: alone.clone(), alone, share: 0.0 };
        }
        let (taught, taught_held_out) = self.teach(&kernels, points.as_ref(), problem);
        let blend = |share: f64| (1.0 - share) * &held_out + share * &taught_held_out;
        let credences = credence(SHARES.map(blend).iter(), targets.subrows(0, held_out.nrows()));
        let share: f64 = credences.iter().zip(SHARES).map(|(credence, share)| credence * share).sum();
        Taught { blended: finish(&ridge.times(1.0 - share).plus(&taught.times(share)), &blend(share)), alone, share }
    }

    /// The fit to the graph's guesses, and its scores for the first labeled points when their labels are hidden.
    fn teach(&self, kernels: &Kernels, points: View, problem: Problem) -> (Ridge, Matrix) {
        let guesser = Guesser::new(points, problem.shares(), *self).attuned(&problem.partial_labels());
        let (checked, classes) = (problem.labels.len().min(MOST_HELD_OUT), problem.classes);
        let mut by_class: Vec<usize> = (0..checked).collect();
        by_class.sort_by_key(|&point| problem.labels[point]);
        // The last fold is empty, and so hides nothing.
        let folds: Vec<Vec<usize>> = (0..=FOLDS)
            .map(|fold| by_class.iter().copied().skip(fold).step_by(FOLDS).filter(|_| fold < FOLDS).collect())
            .collect();
        let guess = |hidden: &Vec<usize>| {
            let mut labels: Vec<_> = problem.labels.iter().copied().map(Some).collect();
            hidden.iter().for_each(|&point| labels[point] = None);
            guesser.guess(&labels)
        };
        let mut fits = kernels.fit_guesses(&folds.par_iter().map(guess).collect::<Vec<_>>());
        let mut held_out = Matrix::zeros(checked, classes);
        for (hidden, fit) in folds.iter().zip(&fits) {
            let scores = kernels.scores(fit, select(points, hidden).as_ref());
            hidden.iter().zip(scores.row_iter()).for_each(|(&point, scores)| held_out.row_mut(point).copy_from(scores));
        }
        (fits.swap_remove(FOLDS), held_out)
    }
}

/// The labeled points, and one of each set of equal unlabeled ones: copies would be each other's only neighbours.
fn useful_points(Problem { points, labels, .. }: Problem) -> Vec<u32> {
    let mut firsts = if labels.len() > MOST_TAUGHT_LABELS { Vec::new() } else { points.distinct().0 };
    firsts.retain(|&point| point as usize >= labels.len());
    firsts.sort_unstable();
    (0..labels.len() as u32).chain(firsts).collect()
}

/// A weight for each of some rival held-out scores, by their squared hinge loss. The fewer the labels, the more even.
fn credence<'a>(rivals: impl Iterator<Item = &'a Matrix>, targets: View) -> Vec<f64> {
    /// Below the half of a Gaussian likelihood, since held-out errors are not independent.
    const EVIDENCE_PER_LABEL: f64 = 0.3;
    const LEAST_LOSS: f64 = 0.5;
    let evidence = |scores: &Matrix| {
        let pairs =
            scores.col_iter().zip(targets.col_iter()).flat_map(|(scores, targets)| scores.iter().zip(targets.iter()));
        let loss: f64 =
            pairs.map(|(score, &target)| if target > 0.5 { 1.0 - score } else { *score }.max(0.0).powi(2)).sum();
        -EVIDENCE_PER_LABEL * targets.nrows() as f64 * (loss + LEAST_LOSS).ln()
    };
    let evidence: Vec<f64> = rivals.map(evidence).collect();
    softmax(Matrix::from_fn(1, evidence.len(), |_, rival| evidence[rival])).row(0).iter().copied().collect()
}
