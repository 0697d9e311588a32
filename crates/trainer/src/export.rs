//! A model as one ONNX file.

use halflit_classical::Head;
use halflit_data::{Kind, Schema};
use halflit_diagnose::{Calibration, Temperature};
use halflit_graph::{Cells, DECAY, Distance, Vote};
use halflit_onnx::{Attribute, Element, Graph, Value};
use serde_json::json;

use crate::error::invalid;
use crate::model::Body;
use crate::{Model, Result};

impl Model {
    /// The model with its preprocessing and encoder. `docs/export.md` describes the inputs.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        let mut graph = Graph::default();
        let input = self.preprocess.export(&mut graph);
        let probabilities = match &self.body {
            Body::Network(classifier) => {
                let logits = classifier.network.export(&classifier.weights, &classifier.statistics, &mut graph, input);
                let Some(logits) = logits else {
                    invalid!("the model {} has no ONNX form. Its crate has to give it one.", classifier.design)
                };
                graph.op("Softmax", &[&logits])
            }
            Body::Head(head) => export_head(head, &mut graph, &input.rows),
            Body::Graph(model) => export_votes(model, &mut graph, &input.rows),
        };
        let mut probabilities = calibrated(&self.answering.calibration, &mut graph, probabilities);
        if self.answering.has_foreign {
            probabilities = graph.narrow(&probabilities, 1, 0, self.classes.len());
        }
        match graph.finish(&probabilities, "probabilities", self.classes.len(), self.metadata()) {
            Some(file) => Ok(file),
            None => {
                invalid!("the model is larger than the 2 GB that one ONNX file can hold. Train with a smaller encoder.")
            }
        }
    }

    /// What a program needs to make the inputs and name the outputs.
    fn metadata(&self) -> Vec<(&'static str, String)> {
        let mut metadata = vec![("classes", json!(self.classes).to_string())];
        if let Some(precision) = self.answering.min_precision {
            let least = self.answering.frontier.confidence_for(precision).unwrap_or(f64::INFINITY);
            metadata.push(("min_confidence", least.to_string()));
        }
        match &self.preprocess.schema {
            Schema::Images(shape) => {
                metadata.push(("resize", if shape.bicubic { "bicubic" } else { "bilinear" }.into()))
            }
            Schema::Table(columns) => {
                let valued = columns.valued().map(|(name, kind)| match kind {
                    Kind::Category(levels) => json!({ "name": name, "categories": levels }),
                    _ => json!({ "name": name }),
                });
                metadata.push(("columns", json!(valued.collect::<Vec<_>>()).to_string()));
            }
        }
        if let Some(encoder) = &self.preprocess.encoder {
            metadata.push(("encoder", encoder.header.name.clone()));
            if let (Some(tokenizer), halflit_models::Blueprint::Text { length, .. }) =
                (encoder.tokenizer(), encoder.network.blueprint())
            {
                metadata.extend([
                    ("tokenizer", String::from_utf8_lossy(tokenizer).into_owned()),
                    ("max_tokens", length.to_string()),
                ]);
            }
        }
        metadata
    }
}

fn calibrated(calibration: &Calibration, graph: &mut Graph, probabilities: Value) -> Value {
    if calibration.is_identity() {
        return probabilities;
    }
    let mut scores = graph.cast(&probabilities, Element::Double);
    if let Some(Temperature { power, levelling }) = calibration.temperature {
        let [floor, one, power, levelling] =
            [Temperature::FLOOR, 1.0, power, levelling].map(|value| graph.doubles(&[], &[value]));
        let (floored, by_row) = (graph.op("Max", &[&scores, &floor]), [("axes", Attribute::Ints(&[1]))]);
        let logits = graph.op("Log", &[&floored]);
        let mean = graph.op_with("ReduceMean", &[&logits], &by_row);
        let centred = graph.op("Sub", &[&logits, &mean]);
        let squares = graph.op_with("ReduceSumSquare", &[&centred], &by_row);
        let spread = graph.op("Sqrt", &[&squares]);
        let divisor =
            [("Add", one), ("Pow", levelling)].iter().fold(spread, |value, (op, by)| graph.op(op, &[&value, by]));
        let exponent = graph.op("Div", &[&power, &divisor]);
        scores = graph.op("Pow", &[&scores, &exponent]);
    }
    if !calibration.weights.is_empty() {
        let weights = graph.doubles(&[calibration.weights.len()], &calibration.weights);
        scores = graph.op("Mul", &[&scores, &weights]);
    }
    normalised(graph, &scores)
}

fn export_head(head: &Head, graph: &mut Graph, rows: &Value) -> Value {
    let mut logits = graph.linear(rows, &head.linear, &head.bias);
    if !head.landmarks.is_empty() {
        let distances = squared_distances(graph, rows, &head.landmarks, head.width());
        let nearness = decayed(graph, &distances, head.gamma.into());
        let weights = widened(graph, &head.weights, head.bias.len());
        let curved = graph.op("MatMul", &[&nearness, &weights]);
        let curved = graph.cast(&curved, Element::Float);
        logits = graph.op("Add", &[&logits, &curved]);
    }
    graph.op("Softmax", &[&logits])
}

fn export_votes(model: &halflit_graph::Model, graph: &mut Graph, rows: &Value) -> Value {
    let classes = model.distributions.dimension();
    let rows = match model.distance {
        Distance::Euclidean => rows.clone(),
        Distance::Cosine => graph.op_with("LpNormalization", &[rows], &[("axis", Attribute::Int(1))]),
    };
    let distances = squared_distances(graph, &rows, model.points.values(), model.points.dimension());
    let distributions = widened(graph, model.distributions.values(), classes);
    let scores = match model.vote {
        Vote::Rbf(gamma) => {
            let nearness = decayed(graph, &distances, gamma);
            graph.op("MatMul", &[&nearness, &distributions])
        }
        Vote::Near(k) | Vote::Equal(k) => {
            let k = k.min(model.points.count());
            let distances = model.cells.iter().fold(distances, |all, cells| in_opened_cells(cells, graph, &rows, &all));
            let [distances, voters] = graph.smallest(&distances, k);
            let mut votes = graph.op("Gather", &[&distributions, &voters]);
            if let Vote::Near(_) = model.vote {
                let (furthest, least) =
                    (graph.narrow(&distances, 1, k - 1, 1), graph.doubles(&[], &[f64::MIN_POSITIVE]));
                let furthest = graph.op("Max", &[&furthest, &least]);
                let relative = graph.op("Div", &[&distances, &furthest]);
                let (closeness, floor) =
                    (decayed(graph, &relative, DECAY.into()), graph.doubles(&[], &[Vote::FLOOR.into()]));
                let (weights, horizons) = (graph.op("Sub", &[&closeness, &floor]), widened(graph, &model.horizons, 1));
                let (weights, distances) =
                    (graph.op_list("Unsqueeze", &weights, &[2]), graph.op_list("Unsqueeze", &distances, &[2]));
                let horizons = graph.op("Gather", &[&horizons, &voters]);
                let within = graph.op("LessOrEqual", &[&distances, &horizons]);
                let within = graph.cast(&within, Element::Double);
                votes = [weights, within].iter().fold(votes, |votes, factor| graph.op("Mul", &[&votes, factor]));
            }
            let sums = graph.op_list("ReduceSum", &votes, &[1]);
            graph.op("Flatten", &[&sums])
        }
    };
    normalised(graph, &scores)
}

/// Puts the points out of reach whose cells a row does not open.
fn in_opened_cells(cells: &Cells, graph: &mut Graph, rows: &Value, distances: &Value) -> Value {
    let to_centres = squared_distances(graph, rows, cells.centres().values(), cells.centres().dimension());
    let [nearest, _] = graph.smallest(&to_centres, cells.opened());
    let furthest = graph.narrow(&nearest, 1, cells.opened() - 1, 1);
    let is_open = graph.op("LessOrEqual", &[&to_centres, &furthest]);
    let homes = graph.longs(&Vec::from_iter(cells.homes().into_iter().map(i64::from)));
    let is_seen = graph.op_with("Gather", &[&is_open, &homes], &[("axis", Attribute::Int(1))]);
    let far = graph.doubles(&[], &[f64::MAX]);
    graph.op("Where", &[&is_seen, distances, &far])
}

/// Takes rows in f64 to a sum of 1 in f32. Zeros stay zeros.
fn normalised(graph: &mut Graph, scores: &Value) -> Value {
    let (totals, least) = (graph.op_list("ReduceSum", scores, &[1]), graph.doubles(&[], &[f64::MIN_POSITIVE]));
    let totals = graph.op("Max", &[&totals, &least]);
    let shares = graph.op("Div", &[scores, &totals]);
    graph.cast(&shares, Element::Float)
}

/// ‖row − point‖² for each pair. In f64, since expanding the square cancels digits.
fn squared_distances(graph: &mut Graph, rows: &Value, points: &[f32], width: usize) -> Value {
    let squares: Vec<f64> =
        points.chunks_exact(width).map(|point| point.iter().map(|&value| f64::from(value).powi(2)).sum()).collect();
    let (rows, points) = (graph.cast(rows, Element::Double), widened(graph, points, width));
    let (squares, settings) =
        (graph.doubles(&[squares.len()], &squares), [("alpha", Attribute::Float(-2.0)), ("transB", Attribute::Int(1))]);
    let partial = graph.op_with("Gemm", &[&rows, &points, &squares], &settings);
    let own = graph.op_with("ReduceSumSquare", &[&rows], &[("axes", Attribute::Ints(&[1]))]);
    graph.op("Add", &[&partial, &own])
}

/// exp(−rate·value).
fn decayed(graph: &mut Graph, values: &Value, rate: f64) -> Value {
    let factor = graph.doubles(&[], &[-rate]);
    let exponents = graph.op("Mul", &[values, &factor]);
    graph.op("Exp", &[&exponents])
}

/// A matrix that is stored in f32 and used in f64.
fn widened(graph: &mut Graph, values: &[f32], width: usize) -> Value {
    let stored = graph.floats(&[values.len() / width, width], values);
    graph.cast(&stored, Element::Double)
}
