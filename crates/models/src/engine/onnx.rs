//! Writes networks as ONNX operators, which take pictures channels first and pad sequences.

use burn::tensor::Tensor;
use halflit_kernels::NORM_EPSILON;
use halflit_onnx::Attribute::{Float, Int, Ints};
use halflit_onnx::{Element, Graph, Value};

use super::{Engine, Then};
use crate::layers::{Conv, Linear, NormActivation, Patches, TokenNorm, Words};
use crate::pretrained::Tuned;
use crate::{Backbone, Role};

/// The input of an exported network.
#[derive(Clone)]
pub struct ExportInput {
    /// `[batch, width]`: floats, or token ids as whole numbers.
    pub rows: Value,
    /// Beside token ids: 1 for a token, 0 for padding.
    pub mask: Option<Value>,
}

/// The engine that writes ONNX.
pub struct Export<'a> {
    /// What it adds to.
    pub graph: &'a mut Graph,
    weights: &'a [Tensor<1>],
    statistics: &'a [Tensor<2>],
    mask: Option<Value>,
    /// Whether every part so far could be written.
    pub(crate) is_whole: bool,
}

#[derive(Clone)]
pub struct Tokens {
    /// `[batch, length, width]`.
    values: Value,
    /// `[batch, length]`, as floats.
    mask: Option<Value>,
}

fn floats<const D: usize>(tensor: &Tensor<D>) -> Vec<f32> {
    tensor.clone().try_into_vec_as().expect("the device answers")
}

impl<'a> Export<'a> {
    pub(crate) fn new(
        graph: &'a mut Graph,
        weights: &'a [Tensor<1>],
        statistics: &'a [Tensor<2>],
        mask: Option<Value>,
    ) -> Self {
        Self { graph, weights, statistics, mask, is_whole: true }
    }

    /// Adds a parameter to the graph. Its first axis is as long as it needs to be.
    pub fn weight(&mut self, place: usize, later_axes: &[usize]) -> Value {
        let values = floats(&self.weights[place]);
        self.graph.floats(&[&[values.len() / later_axes.iter().product::<usize>()], later_axes].concat(), &values)
    }

    fn affine(&mut self, layer: &Linear, input: &Value) -> Value {
        self.graph.linear(input, &floats(&self.weights[layer.weight]), &floats(&self.weights[layer.bias]))
    }

    fn pool(&mut self, input: &Value, side: i64, margin: i64) -> Value {
        let settings = [("kernel_shape", Ints(&[side; 2])), ("strides", Ints(&[2; 2])), ("pads", Ints(&[margin; 4]))];
        self.graph.op_with("MaxPool", &[input], &settings)
    }
}

impl Engine for Export<'_> {
    type Rows = Value;
    type Maps = Value;
    type Activated = Value;
    type Tokens = Tokens;

    fn linear(&mut self, layer: &Linear, rows: Value) -> Value {
        let output = self.affine(layer, &rows);
        if layer.role == Role::Hidden { self.graph.op("Relu", &[&output]) } else { output }
    }

    fn scale_colours(&mut self, scale_and_shift: [usize; 2], rows: Value) -> Value {
        let [scale, shift] = scale_and_shift.map(|place| self.weight(place, &[]));
        let pixels = self.graph.op_list("Reshape", &rows, &[0, -1, self.weights[scale_and_shift[0]].dims()[0] as i64]);
        let scaled = self.graph.op("Mul", &[&pixels, &scale]);
        let shifted = self.graph.op("Add", &[&scaled, &shift]);
        self.graph.op("Flatten", &[&shifted])
    }

    fn unit(&mut self, rows: Value) -> Value {
        let squares = self.graph.op_with("ReduceSumSquare", &[&rows], &[("axes", Ints(&[1]))]);
        let squares = self.graph.op_scalar("Add", &squares, super::TINY);
        let lengths = self.graph.op("Sqrt", &[&squares]);
        self.graph.op("Div", &[&rows, &lengths])
    }

    fn embed(&mut self, tuned: &Tuned, rows: Value) -> Value {
        tuned.encoder.export_with(
            &tuned.weights(self.weights),
            self.graph,
            ExportInput { rows, mask: self.mask.clone() },
        )
    }

    fn backbone(&mut self, backbone: &dyn Backbone, rows: Value) -> Value {
        let features = backbone.export(self, rows.clone());
        self.is_whole &= features.is_some();
        features.unwrap_or(rows)
    }

    fn images(&mut self, rows: Value, [height, width, channels]: [usize; 3]) -> Value {
        let images = self.graph.op_list("Reshape", &rows, &[0, height as i64, width as i64, channels as i64]);
        self.graph.transpose(&images, &[0, 3, 1, 2])
    }

    fn unchanged(&mut self, maps: Value) -> Value {
        maps
    }

    fn norm(&mut self, layer: &NormActivation, maps: &Value) -> Value {
        let ([scale, shift], moments) = (
            [layer.scale, layer.shift].map(|place| self.weight(place, &[])),
            floats(&self.statistics[layer.statistics]),
        );
        let (mean, variance) = moments.split_at(moments.len() / 2);
        let [mean, variance] = [mean, variance].map(|values| self.graph.floats(&[values.len()], values));
        let normal = self.graph.op_with(
            "BatchNormalization",
            &[maps, &scale, &shift, &mean, &variance],
            &[("epsilon", Float(NORM_EPSILON))],
        );
        self.graph.op_with("LeakyRelu", &[&normal], &[("alpha", Float(layer.slope))])
    }

    fn rectify(&mut self, bias: usize, maps: Value) -> Value {
        let bias = self.weight(bias, &[1, 1]);
        let shifted = self.graph.op("Add", &[&maps, &bias]);
        self.graph.op("Relu", &[&shifted])
    }

    fn conv(&mut self, layer: &Conv, input: Value, residual: Option<Value>) -> Value {
        let weight = self.weights[layer.weight].clone().reshape(layer.shape).permute([3, 2, 0, 1]);
        let weight = self.graph.floats(&weight.dims(), &floats(&weight));
        let settings = [("strides", Ints(&[layer.stride as i64; 2])), ("pads", Ints(&[layer.shape[0] as i64 / 2; 4]))];
        let output = self.graph.op_with("Conv", &[&input, &weight], &settings);
        self.store_activation(output, residual)
    }

    fn store_activation(&mut self, input: Value, residual: Option<Value>) -> Value {
        residual.iter().fold(input, |input, residual| self.graph.op("Add", &[&input, residual]))
    }

    fn max_pool(&mut self, input: Value) -> Value {
        self.pool(&input, 2, 0)
    }

    fn max_pool_maps(&mut self, maps: Value) -> Value {
        self.max_pool(maps)
    }

    fn overlapping_max_pool(&mut self, maps: Value) -> Value {
        self.pool(&maps, 3, 1)
    }

    fn mean_pool(&mut self, input: Value) -> Value {
        let pooled = self.graph.op("GlobalAveragePool", &[&input]);
        self.graph.op("Flatten", &[&pooled])
    }

    fn words(&mut self, layer: &Words, rows: Value) -> Tokens {
        let [vectors, positions] = [layer.vectors, layer.positions].map(|place| self.weight(place, &[layer.width]));
        let words = self.graph.op("Gather", &[&vectors, &rows]);
        let (zero, length) = (self.graph.longs(&[0]), self.graph.op_with("Shape", &[&rows], &[("start", Int(1))]));
        let positions = self.graph.op("Slice", &[&positions, &zero, &length]);
        let mask = self.mask.clone().map(|mask| self.graph.cast(&mask, Element::Float));
        Tokens { values: self.graph.op("Add", &[&words, &positions]), mask }
    }

    fn patches(&mut self, layer: &Patches, rows: Value) -> Tokens {
        let (across, patch) = (layer.across() as i64, layer.patch as i64);
        let squares = self.graph.op_list("Reshape", &rows, &[0, across, patch, across, patch * 3]);
        let squares = self.graph.transpose(&squares, &[0, 1, 3, 2, 4]);
        let squares = self.graph.op_list("Reshape", &squares, &[0, across * across, -1]);
        let squares = self.graph.op_list("Pad", &squares, &[0, 1, 0, 0, 0, 0]);
        let positions = self.weight(layer.positions, &[self.weights[layer.projection.bias].dims()[0]]);
        self.project(
            &layer.projection,
            Tokens { values: squares, mask: None },
            Then::Add(Tokens { values: positions, mask: None }),
        )
    }

    fn project(&mut self, layer: &Linear, tokens: Tokens, then: Then<Tokens>) -> Tokens {
        let output = self.affine(layer, &tokens.values);
        let values = match then {
            Then::Nothing => output,
            Then::Add(residual) => self.graph.op("Add", &[&output, &residual.values]),
            Then::Gelu => {
                let scaled = self.graph.op_scalar("Div", &output, std::f32::consts::SQRT_2);
                let erf = self.graph.op("Erf", &[&scaled]);
                let gate = self.graph.op_scalar("Add", &erf, 1.0);
                let gated = self.graph.op("Mul", &[&output, &gate]);
                self.graph.op_scalar("Mul", &gated, 0.5)
            }
        };
        Tokens { values, ..tokens }
    }

    fn layer_norm(&mut self, layer: &TokenNorm, tokens: Tokens) -> Tokens {
        let [scale, shift] = [layer.scale, layer.shift].map(|place| self.weight(place, &[]));
        let values = self.graph.op_with(
            "LayerNormalization",
            &[&tokens.values, &scale, &shift],
            &[("epsilon", Float(layer.epsilon))],
        );
        Tokens { values, ..tokens }
    }

    fn attention(&mut self, tokens: Tokens, width: usize, heads: usize) -> Tokens {
        let graph = &mut *self.graph;
        let [queries, keys, values] = [(0, [0, 2, 1, 3]), (1, [0, 2, 3, 1]), (2, [0, 2, 1, 3])].map(|(part, order)| {
            let part = graph.narrow(&tokens.values, 2, part * width, width);
            let by_head = graph.op_list("Reshape", &part, &[0, 0, heads as i64, -1]);
            graph.transpose(&by_head, &order)
        });
        let scores = graph.op("MatMul", &[&queries, &keys]);
        let mut scores = graph.op_scalar("Div", &scores, ((width / heads) as f32).sqrt());
        if let Some(mask) = &tokens.mask {
            let padding = graph.op_scalar("Sub", mask, 1.0);
            let penalty = graph.op_scalar("Mul", &padding, 1e9);
            let penalty = graph.op_list("Unsqueeze", &penalty, &[1, 2]);
            scores = graph.op("Add", &[&scores, &penalty]);
        }
        let weights = graph.op("Softmax", &[&scores]);
        let mixed = graph.op("MatMul", &[&weights, &values]);
        let mixed = graph.transpose(&mixed, &[0, 2, 1, 3]);
        Tokens { values: graph.op_list("Reshape", &mixed, &[0, 0, -1]), ..tokens }
    }

    fn first(&mut self, tokens: Tokens) -> Tokens {
        Tokens { values: self.graph.narrow(&tokens.values, 1, 0, 1), mask: None }
    }

    fn mean(&mut self, tokens: Tokens) -> Value {
        let Some(mask) = &tokens.mask else {
            return self.graph.op_with("ReduceMean", &[&tokens.values], &[("axes", Ints(&[1])), ("keepdims", Int(0))]);
        };
        let lengths = self.graph.op_list("ReduceSum", mask, &[1]);
        let shares = self.graph.op("Div", &[mask, &lengths]);
        let shares = self.graph.op_list("Unsqueeze", &shares, &[1]);
        let means = self.graph.op("MatMul", &[&shares, &tokens.values]);
        self.graph.op("Flatten", &[&means])
    }
}
