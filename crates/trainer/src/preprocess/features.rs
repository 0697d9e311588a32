//! Rows of features: scaled numbers, a flag for each category and for each gap, and an embedding.

use halflit_data::{Columns, Kind, Table};
use halflit_onnx::{Attribute, Element, Graph, Value};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::scaling::{Scaling, moments};
use crate::config::Scale;
use crate::embedding::Embeddings;
use crate::inputs::Inputs;

/// Beside other columns, an embedding varies as much as so many numbers.
const TEXT_VARIANCE: f64 = 16.0;

/// Fewer columns may have one range by chance.
const LEAST_ALIKE: usize = 8;

/// Columns go by their place in a row of [`Table::values`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Features {
    numbers: Vec<(usize, Scaling)>,
    /// A column of categories, and one of them.
    levels: Vec<(usize, usize)>,
    /// The numbers that had gaps in training.
    gaps: Vec<usize>,
    /// All have one spread, which keeps the embedding's distances.
    embedding: Vec<Scaling>,
}

impl Features {
    pub fn fit(table: Option<&Table>, embeddings: Option<&Embeddings>, scale: Scale) -> Self {
        let mut features = table.map(|table| Self::of_columns(table, scale)).unwrap_or_default();
        if let Some(Embeddings { values, width }) = embeddings {
            let moments = moments(values.chunks_exact(*width), *width);
            let wanted = if features.width() == 0 { *width as f64 } else { TEXT_VARIANCE };
            let spread = (moments.iter().map(|(_, deviation)| deviation * deviation).sum::<f64>() / wanted).sqrt();
            let scaling =
                |(centre, _)| if scale == Scale::None { Scaling::NONE } else { Scaling::standard((centre, spread)) };
            features.embedding = moments.into_iter().map(scaling).collect();
        }
        features
    }

    fn of_columns(table: &Table, scale: Scale) -> Self {
        let (width, mut features) = (table.columns.valued().count(), Self::default());
        let (rows, mut has_gaps) = (table.values.chunks_exact(width.max(1)), vec![false; width]);
        let mut ranges = vec![(f64::MAX, f64::MIN); width];
        for row in rows.clone() {
            for ((has_gaps, (low, high)), &value) in has_gaps.iter_mut().zip(&mut ranges).zip(row) {
                (*has_gaps, *low, *high) = (
                    *has_gaps | value.is_nan(),
                    if value < *low { value } else { *low },
                    if value > *high { value } else { *high },
                );
            }
        }
        let mut numbers = Vec::new();
        for (column, ((_, kind), moments)) in table.columns.valued().zip(moments(rows, width)).enumerate() {
            if let Kind::Category(levels) = kind {
                features.levels.extend((0..levels.len()).map(|level| (column, level)));
            } else {
                numbers.push((column, moments, ranges[column]));
                features.gaps.extend(has_gaps[column].then_some(column));
            }
        }
        share_spread(&mut numbers);
        let scaling = |moments| if scale == Scale::None { Scaling::NONE } else { Scaling::standard(moments) };
        features.numbers = numbers.into_iter().map(|(column, moments, _)| (column, scaling(moments))).collect();
        features
    }

    pub fn width(&self) -> usize {
        self.numbers.len() + self.levels.len() + self.gaps.len() + self.embedding.len()
    }

    /// The column that each feature comes from.
    pub fn sources<'a>(&self, columns: &'a Columns) -> Vec<&'a str> {
        let names: Vec<&str> = columns.valued().map(|(name, _)| name).collect();
        let valued = self
            .numbers
            .iter()
            .map(|pair| pair.0)
            .chain(self.levels.iter().map(|pair| pair.0))
            .chain(self.gaps.iter().copied());
        let text = columns.all().find(|(_, kind)| **kind == Kind::Text).map_or("", |(name, _)| name);
        valued.map(|column| names[column]).chain(self.embedding.iter().map(|_| text)).collect()
    }

    pub fn apply(&self, count: usize, table: Option<&Table>, embeddings: Option<&Embeddings>) -> Inputs {
        let (width, mut rows) = (self.width(), vec![0.0; count * self.width()]);
        let (values, embeddings) =
            (table.map_or(&[][..], |table| &table.values), embeddings.map_or(&[][..], |found| &found.values));
        let columns = values.len() / count;
        rows.par_chunks_mut(width).enumerate().with_min_len(256).for_each(|(row, features)| {
            let (values, embedding) = (&values[row * columns..], &embeddings[row * self.embedding.len()..]);
            let numbers = self
                .numbers
                .iter()
                .map(|&(column, by)| if values[column].is_nan() { 0.0 } else { by.apply(values[column]) });
            let levels = self.levels.iter().map(|&(column, level)| f32::from(values[column] == level as f64));
            let gaps = self.gaps.iter().map(|&column| f32::from(values[column].is_nan()));
            let embedding = self.embedding.iter().zip(embedding).map(|(by, &value)| by.apply(value.into()));
            numbers
                .chain(levels)
                .chain(gaps)
                .chain(embedding)
                .enumerate()
                .for_each(|(place, value)| features[place] = value);
        });
        Inputs::Rows { values: rows, width }
    }

    /// Adds the input `features`, if the table has any columns of values.
    pub fn export(&self, graph: &mut Graph, columns: Option<&Columns>, embeddings: Option<Value>) -> Value {
        let mut parts = Vec::new();
        if let Some(count @ 1..) = columns.map(|columns| columns.valued().count()) {
            let values = graph.input("features", Element::Float, &["batch"], &[count]);
            let pick = |graph: &mut Graph, columns: Vec<usize>| {
                let places: Vec<i64> = columns.into_iter().map(|column| column as i64).collect();
                let places = (!places.is_empty()).then(|| graph.longs(&places))?;
                Some(graph.op_with("Gather", &[&values, &places], &[("axis", Attribute::Int(1))]))
            };
            if let Some(numbers) = pick(graph, self.numbers.iter().map(|&(column, _)| column).collect()) {
                let scaled = Scaling::export(self.numbers.iter().map(|&(_, by)| by), graph, &numbers);
                let (is_gap, zero) = (graph.op("IsNaN", &[&numbers]), graph.floats(&[], &[0.0]));
                parts.push(graph.op("Where", &[&is_gap, &zero, &scaled]));
            }
            if let Some(categories) = pick(graph, self.levels.iter().map(|&(column, _)| column).collect()) {
                let levels = graph.floats(
                    &[self.levels.len()],
                    &self.levels.iter().map(|&(_, level)| level as f32).collect::<Vec<_>>(),
                );
                let is_level = graph.op("Equal", &[&categories, &levels]);
                parts.push(graph.cast(&is_level, Element::Float));
            }
            if let Some(numbers) = pick(graph, self.gaps.clone()) {
                let is_gap = graph.op("IsNaN", &[&numbers]);
                parts.push(graph.cast(&is_gap, Element::Float));
            }
        }
        parts.extend(embeddings.map(|embeddings| Scaling::export(self.embedding.iter().copied(), graph, &embeddings)));
        graph.op_with("Concat", &parts.iter().collect::<Vec<_>>(), &[("axis", Attribute::Int(1))])
    }
}

/// A column, its mean and deviation, and its least and greatest value.
type Number = (usize, (f64, f64), (f64, f64));

/// Where many columns have one range, as pixels, counts or ratings do, they are in one unit, and get one spread.
/// Otherwise a pixel that is nearly always blank would outweigh the rest wherever it is not.
fn share_spread(numbers: &mut [Number]) {
    let mut ranges: Vec<(f64, f64)> = numbers.iter().map(|number| number.2).filter(|(low, high)| low < high).collect();
    ranges.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let commonest = ranges.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len());
    let Some(&[(low, high), ..]) = commonest.filter(|alike| alike.len() >= LEAST_ALIKE.max(ranges.len().div_ceil(2)))
    else {
        return;
    };
    let mut alike: Vec<_> = numbers.iter_mut().filter(|(_, _, range)| range.0 == low && range.1 <= high).collect();
    let spread =
        (alike.iter().map(|(_, (_, deviation), _)| deviation * deviation).sum::<f64>() / alike.len() as f64).sqrt();
    alike.iter_mut().for_each(|(_, (_, deviation), _)| *deviation = spread);
}
