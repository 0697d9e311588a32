//! Guesses the pool's classes. The graph follows each cluster's shape, and a linear classifier sees across its gaps.

use faer::linalg::solvers::Solve;
use faer::{MatRef, Side};
use halflit_graph::{Edge, Graph, Neighbours, Points};

use super::GraphTeacher;
use crate::matrix::{Matrix, View, gram, inner, product, shift, to_rows};

/// α and the hops of label spreading: for the labels, and for the linear classifier's guesses.
const FAR: (f64, usize) = (0.95, 30);
const NEAR: (f64, usize) = (0.8, 2);
/// Keeps either opinion from ruling a class out.
const FLOOR: f64 = 0.01;
/// The share of the within-class covariance that gives way to a round one.
const SHRINKAGE: f64 = 0.3;
/// The linear classifier's mean lead, in logits.
const LEAD: f64 = 5.0;
/// How far class sizes are drawn towards the labels' shares, from 0 to 1, and the largest factor that may do it.
const EVENING: (f64, f64) = (0.6, 8.0);
/// Evening fades out as the share of the pool that it would have to move rises from the first of these to the second.
const SKEWED: (f64, f64) = (0.15, 0.22);
/// With so many features, a point's direction says more than its length.
const WIDE: usize = 128;
/// More are cut down to the span of so many points.
const MOST_FEATURES: usize = 1024;

/// Class scores lie in flat lists, point by point.
pub struct Guesser {
    points: Matrix,
    scatter: Matrix,
    /// D^(−½) W D^(−½).
    graph: Graph,
    shares: Vec<f64>,
    rounds: usize,
    /// How far the pool is taken to have the labels' class shares, from 0 to 1.
    likeness: f64,
}

impl Guesser {
    pub fn new(centred: View, shares: Vec<f64>, GraphTeacher { neighbours, rounds }: GraphTeacher) -> Self {
        let mut points = match centred.ncols() {
            ..=MOST_FEATURES => centred.to_owned(),
            _ => product(
                centred,
                centred.subrows(0, centred.nrows().min(MOST_FEATURES)).transpose().qr().compute_thin_Q().as_ref(),
            ),
        };
        if centred.ncols() >= WIDE {
            points.row_iter_mut().for_each(|mut point| point /= point.norm_l2().max(f64::EPSILON));
        }
        let nearest = Neighbours::within(&Points::new(to_rows(points.as_ref()), points.ncols()), neighbours);
        let pairs = nearest.iter().zip(0..).flat_map(|(list, own)| list.iter().map(move |other| [own, other.index]));
        let mut degrees = vec![0.0_f32; points.nrows()];
        pairs.clone().flatten().for_each(|end| degrees[end as usize] += 1.0);
        let edges = pairs
            .map(|ends| Edge { ends, weight: (degrees[ends[0] as usize] * degrees[ends[1] as usize]).sqrt().recip() });
        Self {
            graph: Graph::from_edges(points.nrows(), edges),
            scatter: gram(points.as_ref()),
            points,
            shares,
            rounds,
            likeness: 0.0,
        }
    }

    /// Guesses once with the class sizes left free, to see whether they are anything like the labels'.
    pub fn attuned(self, labels: &[Option<usize>]) -> Self {
        let (guesses, count) = (self.guess(labels), self.points.nrows() as f64);
        let gaps = guesses.col_iter().zip(&self.shares).map(|(guessed, share)| (guessed.sum() / count - share).abs());
        Self { likeness: ((SKEWED.1 - gaps.sum::<f64>() / 2.0) / (SKEWED.1 - SKEWED.0)).clamp(0.0, 1.0), ..self }
    }

    /// A class distribution for each point, given the labels of the first ones.
    pub fn guess(&self, labels: &[Option<usize>]) -> Matrix {
        let spread = self.spread(&self.clamped(vec![0.0; self.points.nrows() * self.shares.len()], labels), FAR);
        let decide = |other: &[f64]| {
            // The geometric mean of the two, to the fourth power.
            self.clamped(self.evened(spread.iter().zip(other).map(|(a, b)| (a * b).powi(2)).collect()), labels)
        };
        let mut guesses = decide(&spread);
        for _ in 0..self.rounds {
            guesses = decide(&self.spread(&self.clamped(self.discriminate(&guesses), labels), NEAR));
        }
        self.matrix(&guesses).to_owned()
    }

    fn matrix<'a>(&self, scores: &'a [f64]) -> View<'a> {
        MatRef::from_row_major_slice(scores, self.points.nrows(), self.shares.len())
    }

    fn clamped(&self, mut scores: Vec<f64>, labels: &[Option<usize>]) -> Vec<f64> {
        for (scores, class) in
            scores.chunks_exact_mut(self.shares.len()).zip(labels).filter_map(|(scores, &label)| Some((scores, label?)))
        {
            scores.fill(0.0);
            scores[class] = 1.0;
        }
        scores
    }

    /// F ← αSF + (1 − α)Y, a few times.
    fn spread(&self, start: &[f64], (alpha, hops): (f64, usize)) -> Vec<f64> {
        let (classes, mut scores, mut next) = (self.shares.len(), start.to_vec(), start.to_vec());
        for _ in 0..hops {
            self.graph.multiply(&scores, &mut next, |point, row| {
                row.iter_mut()
                    .zip(&start[point * classes..])
                    .for_each(|(score, start)| *score = alpha * *score + (1.0 - alpha) * start);
            });
            std::mem::swap(&mut scores, &mut next);
        }
        self.normalised(scores).into_iter().map(|share| share + FLOOR).collect()
    }

    fn normalised(&self, mut scores: Vec<f64>) -> Vec<f64> {
        for scores in scores.chunks_exact_mut(self.shares.len()) {
            let total = scores.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            scores.iter_mut().for_each(|score| *score /= total);
        }
        scores
    }

    /// Unbalanced Sinkhorn scaling. It keeps a class from swallowing its neighbour, and moves no point that is clear.
    fn evened(&self, mut scores: Vec<f64>) -> Vec<f64> {
        let (classes, strength, most) = (self.shares.len(), self.likeness * EVENING.0, EVENING.1);
        let mut factors = vec![1.0; classes];
        for _ in 0..8 {
            let mut masses = vec![0.0; classes];
            for scores in scores.chunks_exact(classes) {
                let weight = (self.points.nrows() as f64
                    * scores.iter().zip(&factors).map(|(score, factor)| score * factor).sum::<f64>())
                .recip();
                masses.iter_mut().zip(scores).for_each(|(mass, score)| *mass += weight * score);
            }
            factors = self
                .shares
                .iter()
                .zip(masses)
                .map(|(share, mass)| (share / mass).powf(strength).clamp(most.recip(), most))
                .collect();
        }
        scores.iter_mut().zip(factors.iter().cycle()).for_each(|(score, factor)| *score *= factor);
        self.normalised(scores)
    }

    /// Linear discriminant analysis of the guesses. Its priors are equal, or in a skewed pool the guesses' shares.
    fn discriminate(&self, guesses: &[f64]) -> Vec<f64> {
        let (guesses, features) = (self.matrix(guesses), self.points.ncols());
        let (sums, masses): (_, Vec<f64>) =
            (inner(self.points.as_ref(), guesses), guesses.col_iter().map(|shares| shares.sum()).collect());
        let means = Matrix::from_fn(features, masses.len(), |feature, class| {
            sums[(feature, class)] / masses[class].max(f64::EPSILON)
        });
        let mut within = (1.0 - SHRINKAGE) * (&self.scatter - &sums * means.transpose());
        let least = 1e-9 * self.scatter.diagonal().column_vector().sum() + f64::EPSILON;
        let round =
            (SHRINKAGE / (1.0 - SHRINKAGE) * within.diagonal().column_vector().sum() / features as f64).max(least);
        within.diagonal_mut().column_vector_mut().iter_mut().for_each(|variance| *variance += round);
        let directions = within.llt(Side::Lower).expect("the shrinkage outweighs rounding").solve(&means);
        let mut logits = product(self.points.as_ref(), directions.as_ref());
        shift(
            &mut logits,
            means.col_iter().zip(directions.col_iter()).map(|(mean, direction)| -0.5 * (mean.transpose() * direction)),
        );

        let mut scores: Vec<f64> = logits.row_iter().flat_map(|row| row.iter().copied()).collect();
        let mut leads = 0.0;
        for scores in scores.chunks_exact_mut(masses.len()) {
            let (first, second) = scores
                .iter()
                .fold((f64::MIN, f64::MIN), |(first, second), &score| (first.max(score), second.max(first.min(score))));
            scores.iter_mut().for_each(|score| *score -= first);
            leads += first - second;
        }
        let gain = LEAD / (leads / self.points.nrows() as f64).max(f64::EPSILON.powi(4));
        let priors = Vec::from_iter(masses.iter().map(|mass| mass.max(f64::EPSILON).powf(1.0 - self.likeness)));
        self.normalised(
            scores.into_iter().zip(priors.iter().cycle()).map(|(score, prior)| prior * (gain * score).exp()).collect(),
        )
    }
}
