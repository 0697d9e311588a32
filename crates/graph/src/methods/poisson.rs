//! Poisson learning (Calder et al., 2020): (D − W)F = Y − Ȳ at the labeled nodes and 0 elsewhere, with Σ d_i F_i = 0.
//!
//! The paper takes a connected graph. Here each component has its own Ȳ, and only its own labels' classes.

use super::{Scores, is_labeled, normalise};
use crate::solve::System;
use crate::{Graph, Stop};

/// The scores are signed. Their softmax, at this many units to their root mean square, stands for probabilities.
const SHARPNESS: f64 = 2.0;

pub fn solve(graph: Graph, mut known: Vec<f64>, stop: Stop) -> Scores {
    let (classes, graph) = (known.len() / graph.nodes(), graph.without_loops());
    let (components, row) = (graph.components(), |node: usize| node * classes..(node + 1) * classes);
    let mut present = Vec::with_capacity(components.len());
    for nodes in &components {
        let labeled: Vec<usize> = nodes.iter().copied().filter(|&node| is_labeled(&known[row(node)])).collect();
        let mean =
            |class: usize| labeled.iter().map(|&node| known[row(node)][class]).sum::<f64>() / labeled.len() as f64;
        let means: Vec<f64> = (0..classes).map(mean).collect();
        labeled
            .iter()
            .for_each(|&node| known[row(node)].iter_mut().zip(&means).for_each(|(label, mean)| *label -= mean));
        present.push(means.into_iter().map(|mean| mean > 0.0).collect::<Vec<_>>());
    }
    // Every step of the solver keeps Σ d_i F_i at zero.
    let mut scores = System { graph: &graph, degrees: &graph.degrees(), alpha: 1.0, fading: false }.solve(known, stop);
    for (nodes, present) in components.iter().zip(present) {
        let squares: f64 = nodes.iter().flat_map(|&node| &scores.values[row(node)]).map(|score| score * score).sum();
        let size = (squares / (nodes.len() * classes) as f64).sqrt().max(f64::MIN_POSITIVE);
        for &node in nodes {
            let scores = &mut scores.values[row(node)];
            let best = scores.iter().fold(0.0, |best, &score| score.max(best));
            let odds = |score: f64| (SHARPNESS * (score - best) / size).exp();
            scores
                .iter_mut()
                .zip(&present)
                .for_each(|(score, &present)| *score = if present { odds(*score) } else { 0.0 });
            normalise(scores);
        }
    }
    scores
}
