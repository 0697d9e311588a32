//! Places a sample of the items on a plane.

use halflit_data::random::{Purpose, stream};
use halflit_graph::Points;
use halflit_report::{Dot, Map, Regions};

use crate::inputs::Inputs;
use crate::results::Results;
use crate::task::Task;

/// The labeled items that are shown, and all that are.
const SHOWN: (usize, usize) = (200, 1000);
/// The columns and rows in which the model is asked about a plane.
const GRID: [usize; 2] = [96, 72];
/// Left free on each side, as a share of the dots' range.
const MARGIN: f32 = 0.06;

pub fn of(results: &Results) -> Map {
    let (training, model) = (results.task.training, &results.judgement.saved.model);
    let mut sample = Task::whole(training, results.task.seed).shuffled(SHOWN.1 - SHOWN.0);
    sample.labeled.truncate(if sample.unlabeled.is_empty() { SHOWN.1 } else { SHOWN.0 });
    let (rows, inputs) = (sample.rows(), &training.inputs);
    let is_plane = matches!(inputs, Inputs::Rows { width: 2, .. });
    let flattened = |points: &Points| halflit_diagnose::map(points, &mut stream(sample.seed, Purpose::Report, 0, 0));
    let places = match inputs {
        _ if is_plane => inputs.plain(&rows).as_chunks().0.to_vec(),
        // Pixels and tokens say little of what is alike. The network's view of them says more.
        Inputs::Images(..) | Inputs::Tokens { .. } if model.body.is_network() => {
            let logits =
                Vec::from_iter(model.body.probabilities(inputs, &rows).into_iter().map(|share| share.max(1e-6).ln()));
            let width = logits.len() / rows.len();
            flattened(&Points::new(logits, width))
        }
        _ => flattened(&sample.points()),
    };
    let ranges = [0, 1].map(|axis| {
        let (low, high) = places
            .iter()
            .fold((f32::MAX, f32::MIN), |(low, high), place| (low.min(place[axis]), high.max(place[axis])));
        let length = if high > low { high - low } else { 1.0 };
        (low - MARGIN * length, (1.0 + 2.0 * MARGIN) * length)
    });
    let guess =
        |row: usize| training.split.unlabeled.binary_search(&row).ok().and_then(|place| results.pool[place].class);
    let dots = rows.iter().zip(&places).enumerate().rev().map(|(nth, (&row, place))| Dot {
        place: [0, 1].map(|axis| (place[axis] - ranges[axis].0) / ranges[axis].1),
        id: training.ids[row].clone(),
        class: sample.labeled.get(nth).map(|item| item.class).or_else(|| guess(row)),
        labeled: nth < sample.labeled.len(),
    });
    let regions = is_plane.then(|| {
        let cells = Vec::from_iter(0..GRID[0] * GRID[1]);
        let centre = |cell: usize| {
            let steps = [cell % GRID[0], GRID[1] - 1 - cell / GRID[0]];
            [0, 1].map(|axis| ranges[axis].0 + ranges[axis].1 * (steps[axis] as f32 + 0.5) / GRID[axis] as f32)
        };
        let grid = Inputs::Rows { values: cells.iter().flat_map(|&cell| centre(cell)).collect(), width: 2 };
        Regions { columns: GRID[0], cells: model.guesses(&grid, &cells).into_iter().map(|guess| guess.class).collect() }
    });
    Map { dots: dots.collect(), regions }
}
