//! Label spreading (Zhou et al., "Learning with Local and Global Consistency", 2004), with S = D^(−½) W D^(−½).

use super::{Scores, iterate};
use crate::solve::{System, each_row};
use crate::{Graph, Stop};

/// F ← αSF + (1 − α)Y.
pub fn iterated(graph: Graph, known: &[f64], alpha: f64, stop: Stop) -> Scores {
    let (classes, graph) = (known.len() / graph.nodes(), graph.without_loops());
    let scales: Vec<f64> = degrees(&graph).into_iter().map(|degree| degree.sqrt().recip()).collect();
    let mut scaled = vec![0.0; known.len()];
    iterate(known, classes, stop, |scores, next| {
        each_row(&mut scaled, classes, |node, row| {
            row.iter_mut().zip(&scores[node * classes..]).for_each(|(scaled, score)| *scaled = scales[node] * score);
        });
        graph.multiply(&scaled, next, |node, row| {
            let labels = &known[node * classes..];
            row.iter_mut()
                .zip(labels)
                .for_each(|(score, label)| *score = alpha * scales[node] * *score + (1.0 - alpha) * label);
        });
    })
}

/// F ∝ (I − αS)⁻¹Y = D^½ (D − αW)⁻¹ D^½ Y. Normalising the rows cancels the first factor.
pub fn closed_form(graph: Graph, mut known: Vec<f64>, alpha: f64, stop: Stop) -> Scores {
    let (classes, graph) = (known.len() / graph.nodes(), graph.without_loops());
    let degrees = degrees(&graph);
    each_row(&mut known, classes, |node, row| row.iter_mut().for_each(|label| *label *= degrees[node].sqrt()));
    System { graph: &graph, degrees: &degrees, alpha, fading: true }.solve(known, stop).normalised()
}

/// A node without edges keeps its own label.
fn degrees(graph: &Graph) -> Vec<f64> {
    graph.degrees().into_iter().map(|degree| if degree > 0.0 { degree } else { 1.0 }).collect()
}
