//! Label propagation (Zhu and Ghahramani, 2002), and the harmonic function that it tends to (Zhu et al., 2003).

use super::{Scores, is_labeled, iterate, normalise};
use crate::solve::{System, each_row};
use crate::{Graph, Stop};

/// F ← N(WF), and labeled nodes return to Y.
pub fn iterated(graph: &Graph, known: &[f64], stop: Stop) -> Scores {
    let classes = known.len() / graph.nodes();
    iterate(known, classes, stop, |scores, next| {
        graph.multiply(scores, next, |node, row| {
            normalise(row);
            clamp(row, &known[node * classes..][..classes]);
        });
    })
}

/// (D − W)F = 0 at the unlabeled nodes, and F = Y at the labeled ones.
pub fn harmonic(graph: Graph, known: &[f64], stop: Stop) -> Scores {
    let (classes, graph) = (known.len() / graph.nodes(), graph.without_loops());
    let free = graph.degrees().into_iter().zip(known.chunks_exact(classes));
    let degrees: Vec<f64> = free.map(|(degree, labels)| if is_labeled(labels) { 0.0 } else { degree }).collect();
    let mut boundary = vec![0.0; known.len()];
    graph.multiply(known, &mut boundary, |_, _| {});
    let mut scores = System { graph: &graph, degrees: &degrees, alpha: 1.0, fading: true }.solve(boundary, stop);
    each_row(&mut scores.values, classes, |node, row| clamp(row, &known[node * classes..][..classes]));
    scores.normalised()
}

fn clamp(scores: &mut [f64], labels: &[f64]) {
    if is_labeled(labels) {
        scores.copy_from_slice(labels);
    }
}
