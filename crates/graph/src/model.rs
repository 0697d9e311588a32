//! Classifies new points by the votes of a graph's points.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::graph::closeness;
use crate::methods::normalise;
use crate::{Cells, Distance, Neighbours, Points};

/// Which points vote on a new one, and with what weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    /// So many of the nearest, weighted as edges are, if it lies within their horizons.
    Near(usize),
    /// So many of the nearest, equally.
    Equal(usize),
    /// All, by exp(−γ‖a − b‖²) with this γ.
    Rbf(f64),
}

impl Vote {
    /// [`Self::Near`] takes this off each weight. It leaves the furthest almost none, so a tie for last place is harmless.
    pub const FLOOR: f32 = 0.018_31;
}

/// Points with a class distribution each. It is all zeros where no label reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The graph's points.
    pub points: Points,
    /// Their class distributions.
    pub distributions: Points,
    /// For [`Vote::Near`], the squared distance past which each point has no vote.
    pub horizons: Vec<f32>,
    /// For [`Vote::Near`] among many points, where to look for the nearest. Without it, the search is exact.
    pub cells: Option<Cells>,
    /// How they vote.
    pub vote: Vote,
    /// What makes points near.
    pub distance: Distance,
}

impl Model {
    /// Each query's class probabilities in turn; all zeros for one that is far from every point.
    pub fn predict(&self, queries: Points) -> Vec<f64> {
        let queries = queries.measured_by(self.distance);
        match self.vote {
            Vote::Rbf(gamma) => self.tally(&queries, |query| self.points.rbf(queries.get(query), gamma).enumerate()),
            Vote::Equal(k) => {
                let nearest = Neighbours::among(&self.points, &queries, k);
                self.tally(&queries, |query| nearest.of(query).iter().map(|voter| (voter.index as usize, 1.0)))
            }
            Vote::Near(k) => {
                let nearest = match &self.cells {
                    Some(cells) => cells.search(&self.points, &queries, k),
                    None => Neighbours::among(&self.points, &queries, k),
                };
                self.tally(&queries, |query| {
                    let all = nearest.of(query);
                    let voters =
                        all.iter().filter(|voter| voter.squared_distance <= self.horizons[voter.index as usize]);
                    voters.map(move |voter| (voter.index as usize, (closeness(voter, all) - Vote::FLOOR).into()))
                })
            }
        }
    }

    fn tally<V: Iterator<Item = (usize, f64)>>(&self, queries: &Points, votes: impl Fn(usize) -> V + Sync) -> Vec<f64> {
        let classes = self.distributions.dimension();
        let mut scores = vec![0.0; queries.count() * classes];
        scores.par_chunks_mut(classes).enumerate().for_each(|(query, scores)| {
            for (voter, weight) in votes(query) {
                let shares = self.distributions.get(voter);
                scores.iter_mut().zip(shares).for_each(|(score, &share)| *score += weight * f64::from(share));
            }
            normalise(scores);
        });
        scores
    }
}
