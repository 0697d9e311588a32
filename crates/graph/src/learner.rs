//! From points and a few labels to a model: builds the graph, and runs a method on it.

use crate::methods::{normalise, poisson, propagation, spreading};
use crate::neighbours::leaves;
use crate::{Cells, DECAY, Distance, Edge, Graph, Model, Neighbours, Points, Stop, Vote};

/// The dense graph of so many points takes 3.2 GB.
pub const MOST_DENSE_POINTS: usize = 20_000;
const NEIGHBOURS: usize = 10;
/// A point votes up to so many times as far as its neighbours lie.
const HORIZON: f32 = 5.0;
/// Points that lie together in memory.
const LEAF: usize = 256;

/// Why there is no fit.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// [`Kernel::Rbf`] was given more than [`MOST_DENSE_POINTS`] points.
    #[error(
        "a dense graph of {0} items needs {size:.1} GB, and the limit is {MOST_DENSE_POINTS} items. Use the knn kernel.",
        size = (*.0 as f64).powi(2) * 8e-9
    )]
    TooLarge(usize),
    /// [`Kernel::DirectedKnn`] was given to a method that solves.
    #[error("the directed-knn kernel is not symmetric, so labels can only be iterated on it. Use the knn kernel.")]
    NotSymmetric,
}

/// How labels travel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Label spreading, solved to its closed form.
    Spreading {
        /// The share of its label that a point takes from its neighbours, between 0 and 1.
        alpha: f64,
    },
    /// Label spreading, iterated as scikit-learn does.
    IteratedSpreading {
        /// As above.
        alpha: f64,
    },
    /// Label propagation, iterated as scikit-learn does.
    Propagation,
    /// The harmonic function.
    Harmonic,
    /// Poisson learning.
    Poisson,
}

impl Method {
    /// The default α, with which a label travels some ten edges.
    pub const ALPHA: f64 = 0.99;

    /// scikit-learn's limits for the methods that it has.
    pub fn usual_stop(self) -> Stop {
        match self {
            Self::IteratedSpreading { .. } => Stop { iterations: 30, tolerance: 1e-3 },
            Self::Propagation => Stop { iterations: 1000, tolerance: 1e-3 },
            Self::Spreading { .. } => Stop { iterations: 10_000, tolerance: 1e-5 },
            Self::Harmonic | Self::Poisson => Stop { iterations: 10_000, tolerance: 1e-7 },
        }
    }
}

/// Which points are joined.
#[derive(Clone, Debug, PartialEq)]
pub enum Kernel {
    /// Each with so many of its nearest, as in [`Graph::from_neighbours`]. Equal points are one node.
    Knn(usize),
    /// scikit-learn's `knn`: unweighted and one way, to so many of the nearest, the point itself counted.
    DirectedKnn(usize),
    /// All pairs, by exp(−γ‖a − b‖²). By default γ is taken from the distances between near neighbours.
    Rbf(Option<f64>),
    /// These. New points still take the votes of their nearest.
    Edges(Vec<Edge>),
}

impl Kernel {
    /// Refuses a graph that would not fit in memory.
    pub fn check_size(&self, points: usize) -> Result<(), Error> {
        if matches!(self, Self::Rbf(_)) && points > MOST_DENSE_POINTS { Err(Error::TooLarge(points)) } else { Ok(()) }
    }
}

/// The settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Learner {
    /// How labels travel.
    pub method: Method,
    /// Which points are joined.
    pub kernel: Kernel,
    /// What makes points near.
    pub distance: Distance,
    /// By default [`Method::usual_stop`].
    pub stop: Option<Stop>,
}

impl Default for Learner {
    fn default() -> Self {
        Self {
            method: Method::Spreading { alpha: Method::ALPHA },
            kernel: Kernel::Knn(NEIGHBOURS),
            distance: Distance::Euclidean,
            stop: None,
        }
    }
}

/// What fitting gives.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// The graph's points with their labels.
    pub model: Model,
    /// Iterations run.
    pub iterations: usize,
    /// Whether the tolerance was met.
    pub converged: bool,
    /// Each given point's node.
    nodes: Vec<u32>,
}

impl Fit {
    /// The class distribution of one of the given points; all zeros if no label reached it.
    pub fn distribution(&self, point: usize) -> &[f32] {
        self.model.distributions.get(self.nodes[point] as usize)
    }
}

impl Learner {
    /// Takes at least one point, all finite, and for each a label below `classes` or none.
    pub fn fit(&self, points: Points, labels: &[Option<usize>], classes: usize) -> Result<Fit, Error> {
        assert_eq!(points.count(), labels.len(), "one label for each point");
        self.kernel.check_size(labels.len())?;
        let iterates = matches!(self.method, Method::IteratedSpreading { .. } | Method::Propagation);
        if matches!(self.kernel, Kernel::DirectedKnn(_)) && !iterates {
            return Err(Error::NotSymmetric);
        }
        let points = points.measured_by(self.distance);
        let (points, nodes) = if let Kernel::Knn(_) = self.kernel {
            arranged(points)
        } else {
            (points, (0..labels.len() as u32).collect())
        };
        let (graph, vote, horizons) = self.graph(&points);

        let mut known = vec![0.0; points.count() * classes];
        for (&node, label) in nodes.iter().zip(labels) {
            label.iter().for_each(|&class| known[node as usize * classes..][..classes][class] += 1.0);
        }
        known.chunks_exact_mut(classes).for_each(normalise);
        let stop = self.stop.unwrap_or(self.method.usual_stop());
        let scores = match self.method {
            Method::Spreading { alpha } => spreading::closed_form(graph, known, alpha, stop),
            Method::IteratedSpreading { alpha } => spreading::iterated(graph, &known, alpha, stop),
            Method::Propagation => propagation::iterated(&graph, &known, stop),
            Method::Harmonic => propagation::harmonic(graph, &known, stop),
            Method::Poisson => poisson::solve(graph, known, stop),
        };
        let distributions = Points::new(scores.values.iter().map(|&share| share as f32).collect(), classes);
        let cells = if let Vote::Near(k) = vote { Cells::of(&points, k) } else { None };
        let model = Model { points, distributions, horizons, cells, vote, distance: self.distance };
        Ok(Fit { model, iterations: scores.iterations, converged: scores.converged, nodes })
    }

    fn graph(&self, points: &Points) -> (Graph, Vote, Vec<f32>) {
        match self.kernel {
            Kernel::Knn(k) => {
                let neighbours = Neighbours::within(points, k);
                (Graph::from_neighbours(&neighbours), Vote::Near(k), horizons(&neighbours))
            }
            Kernel::Edges(ref edges) => {
                let graph = Graph::from_edges(points.count(), edges.iter().copied());
                (graph, Vote::Near(NEIGHBOURS), horizons(&Neighbours::within(points, NEIGHBOURS)))
            }
            Kernel::DirectedKnn(k) => {
                (Graph::directed(&Neighbours::within(points, k.saturating_sub(1))), Vote::Equal(k), Vec::new())
            }
            Kernel::Rbf(gamma) => {
                let usual = || reach_at(0.5, &Neighbours::within(&points.select(&points.distinct().0), NEIGHBOURS));
                let gamma = gamma.unwrap_or_else(|| (DECAY / usual().max(f32::EPSILON.powi(4))).into());
                (Graph::dense(points, gamma), Vote::Rbf(gamma), Vec::new())
            }
        }
    }
}

/// The distinct points, with near ones together in memory, and each given point's place among them.
///
/// Many copies of a point would be each other's only neighbours, and an island in the graph.
fn arranged(points: Points) -> (Points, Vec<u32>) {
    let (firsts, sets) = points.distinct();
    let mut shuffled = firsts.clone();
    shuffled.sort_unstable_by_key(|&point| point.wrapping_mul(0x9E37_79B1));
    let (order, mut nodes) = (leaves(&points, shuffled, LEAF).concat(), vec![0; firsts.len()]);
    order.iter().zip(0..).for_each(|(&point, node)| nodes[sets[point as usize] as usize] = node);
    (points.select(&order), sets.into_iter().map(|set| nodes[set as usize]).collect())
}

/// The squared distance from each point to its furthest neighbour.
fn reaches(neighbours: &Neighbours) -> impl Iterator<Item = f32> {
    neighbours.iter().map(|list| list.last().map_or(0.0, |furthest| furthest.squared_distance))
}

fn reach_at(quantile: f64, neighbours: &Neighbours) -> f32 {
    let mut reaches: Vec<f32> = reaches(neighbours).collect();
    let place = (quantile * reaches.len() as f64) as usize;
    *reaches.select_nth_unstable_by(place, f32::total_cmp).1
}

/// A point in a dense spot still sees as far as most do.
fn horizons(neighbours: &Neighbours) -> Vec<f32> {
    let least = reach_at(0.9, neighbours);
    reaches(neighbours).map(|reach| (HORIZON * HORIZON * reach.max(least)).min(f32::MAX)).collect()
}
