//! The graph methods.

use halflit_graph::{Cells, Distance, Edge, Kernel, Learner, Method, Model, Points, Stop, Vote};
use serde::{Deserialize, Serialize};

use super::{Fitted, Spread};
use crate::arrays::Arrays;
use crate::config::{self, GraphConfig, MethodConfig, Solver};
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::model::Body;
use crate::task::Task;
use crate::{Config, Error, Result};

/// With scikit-learn's kernels come its defaults.
const SCIKIT_NEIGHBOURS: usize = 7;
const SCIKIT_ALPHA: f64 = 0.2;
/// In the labels-only baseline.
const VOTERS: usize = 7;

pub fn fit(config: &Config, keys: &GraphConfig, task: &Task) -> Result<Fitted> {
    let (Task { training, labeled, unlabeled, .. }, mut pool) = (task, task.rows());
    pool.sort_unstable();
    let place = |row: usize| pool.binary_search(&row).ok();
    let mut labels = vec![None; pool.len()];
    labeled
        .iter()
        .filter_map(|item| Some((place(item.row)?, item.class)))
        .for_each(|(place, class)| labels[place] = Some(class));

    let kernel = match &keys.edges {
        Some(path) => {
            let edges = halflit_data::read_edges(path, &training.ids, &config.read_options())?.into_iter();
            let edges =
                edges.filter_map(|([a, b], weight)| Some(Edge { ends: [place(a)? as u32, place(b)? as u32], weight }));
            Kernel::Edges(edges.collect())
        }
        None => kernel(keys),
    };
    let (learner, refused) =
        (learner(&config.method, keys, kernel)?, |error: halflit_graph::Error| Error::Invalid(error.to_string()));
    // Before the items are copied.
    learner.kernel.check_size(pool.len()).map_err(refused)?;
    let fit = learner.fit(training.inputs.points(&pool), &labels, task.classes()).map_err(refused)?;
    let distributions = || unlabeled.iter().filter_map(|&row| place(row)).map(|place| fit.distribution(place));

    if !fit.converged {
        tracing::warn!("the labels had not converged after {} iterations. Raise method.iterations.", fit.iterations);
    }
    let unreached = distributions().filter(|shares| shares.iter().all(|&share| share == 0.0)).count();
    if unreached > 0 {
        let remedy = match learner.kernel {
            Kernel::Rbf(_) => "lower method.gamma",
            Kernel::Edges(_) => "add edges",
            _ => "raise method.neighbours",
        };
        tracing::warn!("no label reached {unreached} items, which are left blank. Label some of them, or {remedy}.");
    }
    let probabilities = (0..pool.len()).flat_map(|place| fit.distribution(place)).copied().collect();
    let spread = Some(Spread { rows: pool, probabilities });
    Ok(Fitted { spread, steps: fit.iterations, converged: Some(fit.converged), ..Body::Graph(fit.model).into() })
}

/// The nearest labeled items vote, the nearer the more.
pub fn nearest_neighbours(task: &Task) -> Fitted {
    let task = task.labels_only();
    let one_hot = task.labeled.iter().flat_map(|item| (0..task.classes()).map(|class| f32::from(class == item.class)));
    let model = Model {
        points: task.points(),
        distributions: Points::new(one_hot.collect(), task.classes()),
        horizons: vec![f32::MAX; task.labeled.len()],
        cells: None,
        vote: Vote::Near(VOTERS),
        distance: Distance::Euclidean,
    };
    Body::Graph(model).into()
}

fn kernel(keys: &GraphConfig) -> Kernel {
    let neighbours = keys.neighbours.map(|count| count.0);
    match (keys.kernel, keys.gamma) {
        (Some(config::Kernel::Rbf), gamma) | (None, gamma @ Some(_)) => Kernel::Rbf(gamma.map(|gamma| gamma.0)),
        (Some(config::Kernel::DirectedKnn), _) => Kernel::DirectedKnn(neighbours.unwrap_or(SCIKIT_NEIGHBOURS)),
        _ => neighbours.map_or(Learner::default().kernel, Kernel::Knn),
    }
}

fn learner(name: &MethodConfig, keys: &GraphConfig, kernel: Kernel) -> Result<Learner> {
    let is_scikits = name.copies_scikit_learn();
    let alpha = keys.alpha.map_or(if is_scikits { SCIKIT_ALPHA } else { Method::ALPHA }, |alpha| alpha.0);
    let method = match (name, keys.solver.map_or(is_scikits, |solver| solver == Solver::Iterate)) {
        (MethodConfig::Spreading(_), true) => Method::IteratedSpreading { alpha },
        (MethodConfig::Spreading(_), false) => Method::Spreading { alpha },
        _ if keys.alpha.is_some() || keys.solver.is_some() => {
            invalid!("method.alpha and method.solver are for label-spreading, not {}. Remove them.", name.name())
        }
        (MethodConfig::Harmonic(_), _) => Method::Harmonic,
        (MethodConfig::Poisson(_), _) => Method::Poisson,
        _ => Method::Propagation,
    };
    let usual = method.usual_stop();
    let stop = Stop {
        iterations: keys.iterations.map_or(usual.iterations, |count| count.0),
        tolerance: keys.tolerance.map_or(usual.tolerance, |tolerance| tolerance.0),
    };
    Ok(Learner { method, kernel, distance: keys.distance, stop: Some(stop) })
}

pub fn probabilities(model: &Model, inputs: &Inputs, rows: &[usize]) -> Vec<f32> {
    model.predict(inputs.points(rows)).into_iter().map(|probability| probability as f32).collect()
}

/// What a model file's header says of a graph.
#[derive(Serialize, Deserialize)]
pub struct Header {
    vote: Vote,
    distance: Distance,
    /// As [`Cells::opened`], if there are cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    opened_cells: Option<usize>,
}

pub fn store(model: &Model, arrays: &mut Arrays) -> Header {
    for (name, rows) in [("points", &model.points), ("distributions", &model.distributions)] {
        arrays.insert(name, &[rows.count(), rows.dimension()], rows.values().to_vec());
    }
    arrays.insert("horizons", &[model.horizons.len()], model.horizons.clone());
    if let Some(homes) = model.cells.as_ref().map(Cells::homes) {
        arrays.insert("cells", &[homes.len()], homes.into_iter().map(|home| home as f32).collect());
    }
    Header { vote: model.vote, distance: model.distance, opened_cells: model.cells.as_ref().map(Cells::opened) }
}

pub fn restore(header: Header, width: usize, classes: usize, arrays: &mut Arrays) -> Result<Model> {
    let Header { vote, distance, opened_cells } = header;
    let points = Points::new(arrays.take_rows("points", width)?, width);
    let distributions = Points::new(arrays.take("distributions", points.count() * classes)?, classes);
    let horizons = arrays.take("horizons", if matches!(vote, Vote::Near(_)) { points.count() } else { 0 })?;
    let cells = opened_cells.map(|opened| {
        let homes = Vec::from_iter(arrays.take_rows("cells", 1)?.into_iter().map(|home| home as u32));
        Cells::from_homes(&points, &homes, opened).ok_or_else(|| arrays.damaged("cells"))
    });
    Ok(Model { cells: cells.transpose()?, points, distributions, horizons, vote, distance })
}
