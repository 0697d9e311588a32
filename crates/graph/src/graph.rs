//! Weighted edges between nodes.

use rayon::prelude::*;

use crate::{Neighbour, Neighbours, Points};

/// The edge to the furthest of a point's neighbours weighs exp(−DECAY).
pub const DECAY: f32 = 4.0;
/// Nodes that one thread takes at a time.
pub(crate) const NODES_TOGETHER: usize = 1024;

/// An edge, which leads both ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    /// The places of its ends.
    pub ends: [u32; 2],
    /// Above zero.
    pub weight: f32,
}

/// The weights W, row by row.
#[derive(Clone, Debug)]
pub struct Graph {
    starts: Vec<usize>,
    /// In a dense graph, all rows share one list.
    targets: Vec<u32>,
    weights: Vec<f64>,
}

impl Graph {
    /// Repeated edges add up. An edge from a node to itself is dropped.
    pub fn from_edges(nodes: usize, edges: impl Iterator<Item = Edge> + Clone) -> Self {
        let edges = edges.filter(|edge| edge.ends[0] != edge.ends[1]);
        let mut starts = vec![0; nodes + 1];
        edges.clone().flat_map(|edge| edge.ends).for_each(|end| starts[end as usize + 1] += 1);
        (0..nodes).for_each(|node| starts[node + 1] += starts[node]);
        let (mut next, mut arcs) = (starts.clone(), vec![(0, 0.0); starts[nodes]]);
        for Edge { ends: [a, b], weight } in edges {
            for (from, to) in [(a as usize, b), (b as usize, a)] {
                arcs[next[from]] = (to, weight);
                next[from] += 1;
            }
        }
        let mut graph =
            Self { starts: vec![0], targets: Vec::with_capacity(arcs.len()), weights: Vec::with_capacity(arcs.len()) };
        for row in starts.windows(2) {
            let row = &mut arcs[row[0]..row[1]];
            row.sort_by_key(|&(target, _)| target);
            for same in row.chunk_by(|a, b| a.0 == b.0) {
                graph.targets.push(same[0].0);
                graph.weights.push(same.iter().map(|&(_, weight)| f64::from(weight)).sum());
            }
            graph.starts.push(graph.targets.len());
        }
        graph
    }

    /// W_ij = exp(−4‖x_i − x_j‖²/r_i²), r_i the distance to i's furthest neighbour, and then (W + Wᵀ)/2.
    ///
    /// So the data's scale does not matter (Calder et al., 2020).
    pub fn from_neighbours(neighbours: &Neighbours) -> Self {
        let edges = neighbours.iter().zip(0..).flat_map(|(list, own)| {
            list.iter().map(move |other| Edge { ends: [own, other.index], weight: closeness(other, list) / 2.0 })
        });
        Self::from_edges(neighbours.iter().len(), edges)
    }

    /// scikit-learn's `knn` graph: a weight of 1 from each point to itself and its neighbours, one way only.
    pub(crate) fn directed(neighbours: &Neighbours) -> Self {
        let rows = neighbours.iter().zip(0..).map(|(list, own)| list.iter().map(|other| other.index).chain([own]));
        let (targets, nodes): (Vec<u32>, _) = (rows.flatten().collect(), neighbours.iter().len());
        let starts = (0..=nodes).map(|node| node * (targets.len() / nodes)).collect();
        Self { starts, weights: vec![1.0; targets.len()], targets }
    }

    /// exp(−γ‖x_i − x_j‖²) for all pairs, each point with itself too.
    pub(crate) fn dense(points: &Points, gamma: f64) -> Self {
        let (nodes, mut weights) = (points.count(), vec![0.0; points.count().pow(2)]);
        weights.par_chunks_mut(nodes).enumerate().for_each(|(node, row)| {
            row.iter_mut().zip(points.rbf(points.get(node), gamma)).for_each(|(edge, weight)| *edge = weight);
        });
        Self { starts: (0..=nodes).map(|node| node * nodes).collect(), targets: (0..nodes as u32).collect(), weights }
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    /// The targets and weights of a node's edges.
    pub fn edges(&self, node: usize) -> impl Iterator<Item = (usize, f64)> {
        let range = self.starts[node]..self.starts[node + 1];
        let targets =
            if self.targets.len() < self.weights.len() { &self.targets } else { &self.targets[range.clone()] };
        targets.iter().map(|&target| target as usize).zip(self.weights[range].iter().copied())
    }

    /// The weight that leads into each node.
    pub fn degrees(&self) -> Vec<f64> {
        let mut degrees = vec![0.0; self.nodes()];
        (0..self.nodes()).flat_map(|node| self.edges(node)).for_each(|(target, weight)| degrees[target] += weight);
        degrees
    }

    /// Sets each row of `out` to that of W·`values`, and hands it to `finish` with its node.
    pub fn multiply(&self, values: &[f64], out: &mut [f64], finish: impl Fn(usize, &mut [f64]) + Sync) {
        let width = values.len() / self.nodes();
        let together = (16 * NODES_TOGETHER * self.nodes() / self.weights.len().max(1)).max(1);
        out.par_chunks_mut(width).enumerate().with_min_len(together).for_each(|(node, row)| {
            row.fill(0.0);
            for (target, weight) in self.edges(node) {
                row.iter_mut().zip(&values[target * width..][..width]).for_each(|(sum, value)| *sum += weight * value);
            }
            finish(node, row);
        });
    }

    /// The same graph, in which no node has an edge to itself.
    pub(crate) fn without_loops(mut self) -> Self {
        for node in 0..self.nodes() {
            let place = self.edges(node).position(|(target, _)| target == node);
            place.into_iter().for_each(|place| self.weights[self.starts[node] + place] = 0.0);
        }
        self
    }

    /// The nodes of each connected part of a symmetric graph.
    pub(crate) fn components(&self) -> Vec<Vec<usize>> {
        let (mut seen, mut components) = (vec![false; self.nodes()], Vec::new());
        for first in 0..self.nodes() {
            let (mut members, mut done) =
                (Vec::from_iter((!std::mem::replace(&mut seen[first], true)).then_some(first)), 0);
            while let Some(&node) = members.get(done) {
                let reached = self
                    .edges(node)
                    .filter(|&(target, weight)| weight > 0.0 && !std::mem::replace(&mut seen[target], true));
                members.extend(reached.map(|(target, _)| target));
                done += 1;
            }
            components.extend((done > 0).then_some(members));
        }
        components
    }
}

/// The weight of one of a point's neighbours.
pub(crate) fn closeness(neighbour: &Neighbour, all: &[Neighbour]) -> f32 {
    (-DECAY * (neighbour.squared_distance / all[all.len() - 1].squared_distance.max(f32::MIN_POSITIVE))).exp()
}
