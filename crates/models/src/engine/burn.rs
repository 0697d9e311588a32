//! Computes networks.

use std::sync::Arc;

use burn::tensor::activation::relu;
use burn::tensor::module::max_pool2d;
use burn::tensor::ops::MaxPoolOptions;
use burn::tensor::{Int, Tensor, TensorData};
use halflit_kernels::{
    Attention, Dense, Features, Layer, LayerBuffers, LayerNorm, Norm, Operation, ParameterBuffers, Projection,
};

use super::{Engine, Then};
use crate::layers::{Conv, Linear, NormActivation, Patches, TokenNorm, Words};
use crate::pretrained::Tuned;
use crate::{Backbone, Mode, Pass, Role};

/// Images, with the norm and activation that their reader applies on the way in.
#[derive(Clone)]
pub struct Activated {
    input: Tensor<4>,
    norm: Option<Norm>,
    buffers: LayerBuffers,
}

impl Activated {
    fn then(self, operation: Operation) -> Features {
        Layer { input: self.input, norm: self.norm, operation, buffers: self.buffers }.fused()
    }
}

/// Sequences laid end to end.
#[derive(Clone)]
pub struct Tokens {
    values: Tensor<2>,
    lengths: Arc<[usize]>,
}

impl Tokens {
    fn starts(&self) -> impl Iterator<Item = usize> {
        self.lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)))
    }
}

impl Pass<'_> {
    /// A parameter's values, by the place that [`crate::Layout::add`] gave it.
    pub fn weight(&self, place: usize) -> Tensor<1> {
        self.weights[place].clone()
    }

    fn get_buffers(&self, index: usize) -> ParameterBuffers {
        self.buffers.get(index).cloned().unwrap_or_default()
    }

    fn without_norm(&self, input: Tensor<4>) -> Activated {
        let buffers = LayerBuffers { active_images: self.active_rows.clone(), ..LayerBuffers::default() };
        Activated { input, norm: None, buffers }
    }

    fn rows_of(&self, table: usize, width: usize, rows: impl Iterator<Item = usize>) -> Tensor<2> {
        select(self.weight(table).reshape([-1, width as i32]), rows)
    }
}

fn select(table: Tensor<2>, rows: impl Iterator<Item = usize>) -> Tensor<2> {
    let rows = Tensor::<1, Int>::from_data(&*rows.map(|row| row as i32).collect::<Vec<_>>(), &table.device());
    table.select(0, rows)
}

impl Engine for Pass<'_> {
    type Rows = Tensor<2>;
    type Maps = Features;
    type Activated = Activated;
    type Tokens = Tokens;

    fn linear(&mut self, layer: &Linear, rows: Tensor<2>) -> Tensor<2> {
        let (weight, bias) = (self.weight(layer.weight), self.weight(layer.bias));
        let buffers = [layer.weight, layer.bias].map(|index| self.get_buffers(index));
        Dense { input: rows, weight, bias, rectify: layer.role == Role::Hidden, buffers }.fused()
    }

    fn scale_colours(&mut self, scale_and_shift: [usize; 2], rows: Tensor<2>) -> Tensor<2> {
        let [_, width] = rows.dims();
        let [scale, shift] = scale_and_shift.map(|place| {
            let [channels] = self.weights[place].dims();
            self.weight(place).unsqueeze::<2>().expand([width / channels, channels]).reshape([1, width])
        });
        rows * scale + shift
    }

    fn unit(&mut self, rows: Tensor<2>) -> Tensor<2> {
        let lengths = (rows.clone().square().sum_dim(1) + super::TINY).sqrt();
        rows / lengths
    }

    fn embed(&mut self, tuned: &Tuned, rows: Tensor<2>) -> Tensor<2> {
        tuned.encoder.embed_with(&tuned.weights(self.weights), rows.without_autodiff())
    }

    fn backbone(&mut self, backbone: &dyn Backbone, rows: Tensor<2>) -> Tensor<2> {
        backbone.forward(self, rows)
    }

    fn images(&mut self, rows: Tensor<2>, [height, width, channels]: [usize; 3]) -> Activated {
        let [images, _] = rows.dims();
        self.without_norm(rows.reshape([images, height, width, channels]))
    }

    fn unchanged(&mut self, maps: Features) -> Activated {
        self.without_norm(maps.values)
    }

    fn norm(&mut self, layer: &NormActivation, maps: &Features) -> Activated {
        let (scale, shift) = (self.weight(layer.scale), self.weight(layer.shift));
        let running = &mut self.statistics[layer.statistics];
        let moments = match self.mode {
            Mode::Train { momentum } => maps.reduce_moments(Some((running, momentum))),
            Mode::Quiet => maps.reduce_moments(None),
            Mode::Eval => running.clone(),
        };
        let norm = Norm { scale, shift, moments, from_batch: !matches!(self.mode, Mode::Eval), slope: layer.slope };
        let mut activated = Activated { norm: Some(norm), ..self.without_norm(maps.values.clone()) };
        (activated.buffers.scale, activated.buffers.shift) =
            (self.get_buffers(layer.scale), self.get_buffers(layer.shift));
        activated
    }

    fn rectify(&mut self, bias: usize, maps: Features) -> Features {
        let bias = self.weight(bias).cast(maps.values.dtype());
        Features { values: relu(maps.values + bias.unsqueeze()), ..maps }
    }

    fn conv(&mut self, layer: &Conv, mut input: Activated, residual: Option<Features>) -> Features {
        let (weight, residual) = (self.weight(layer.weight).reshape(layer.shape), residual.map(|maps| maps.values));
        input.buffers.weight = self.get_buffers(layer.weight);
        input.then(Operation::Conv { weight, stride: layer.stride, residual, dtype: self.dtype })
    }

    fn store_activation(&mut self, input: Activated, residual: Option<Features>) -> Features {
        input.then(Operation::Activate { residual: residual.map(|maps| maps.values), dtype: self.dtype })
    }

    fn max_pool(&mut self, input: Activated) -> Activated {
        self.unchanged(input.then(Operation::MaxPool))
    }

    fn max_pool_maps(&mut self, maps: Features) -> Features {
        self.unchanged(maps).then(Operation::MaxPool)
    }

    fn overlapping_max_pool(&mut self, maps: Features) -> Features {
        let options = MaxPoolOptions::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]);
        Features { values: max_pool2d(maps.values.permute([0, 3, 1, 2]), options).permute([0, 2, 3, 1]), ..maps }
    }

    fn mean_pool(&mut self, input: Activated) -> Tensor<2> {
        input.then(Operation::MeanPool).values.flatten(1, 3)
    }

    fn words(&mut self, layer: &Words, rows: Tensor<2>) -> Tokens {
        let [_, longest] = rows.dims();
        let padded: Vec<f32> = rows.try_into_vec_as().expect("the device answers");
        let lengths: Arc<[usize]> =
            padded.chunks_exact(longest).map(|ids| ids.partition_point(|&id| id >= 0.0)).collect();
        let words =
            self.rows_of(layer.vectors, layer.width, padded.iter().filter(|&&id| id >= 0.0).map(|&id| id as usize));
        let positions = self.rows_of(layer.positions, layer.width, lengths.iter().flat_map(|&length| 0..length));
        Tokens { values: words + positions, lengths }
    }

    fn patches(&mut self, layer: &Patches, rows: Tensor<2>) -> Tokens {
        let ([images, _], across, patch, device) = (rows.dims(), layer.across(), layer.patch, rows.device());
        let (length, values) = (across * across + 1, patch * patch * 3);
        let squares = rows.reshape([images * across, patch, across, patch * 3]).swap_dims(1, 2).reshape([
            images,
            length - 1,
            values,
        ]);
        let squares = Tensor::cat(vec![Tensor::zeros([images, 1, values], &device), squares], 1)
            .reshape([images * length, values]);
        let lengths: Arc<[usize]> = vec![length; images].into();
        let positions = self.weight(layer.positions).reshape([length as i32, -1]).repeat_dim(0, images);
        let positions = Tokens { values: positions, lengths: lengths.clone() };
        self.project(&layer.projection, Tokens { values: squares, lengths }, Then::Add(positions))
    }

    fn project(&mut self, layer: &Linear, tokens: Tokens, then: Then<Tokens>) -> Tokens {
        let (weight, bias, gelu) = (self.weight(layer.weight), self.weight(layer.bias), matches!(then, Then::Gelu));
        let residual = if let Then::Add(residual) = then { Some(residual.values) } else { None };
        Tokens {
            values: Projection { input: tokens.values, weight, bias, residual, gelu, dtype: self.dtype }.fused(),
            ..tokens
        }
    }

    fn layer_norm(&mut self, layer: &TokenNorm, tokens: Tokens) -> Tokens {
        let (scale, shift) = (self.weight(layer.scale), self.weight(layer.shift));
        Tokens { values: LayerNorm { input: tokens.values, scale, shift, epsilon: layer.epsilon }.fused(), ..tokens }
    }

    fn attention(&mut self, tokens: Tokens, _: usize, heads: usize) -> Tokens {
        Tokens { values: Attention { input: tokens.values, lengths: &tokens.lengths, heads }.fused(), ..tokens }
    }

    fn first(&mut self, tokens: Tokens) -> Tokens {
        Tokens { values: select(tokens.values.clone(), tokens.starts()), lengths: vec![1; tokens.lengths.len()].into() }
    }

    fn mean(&mut self, tokens: Tokens) -> Tensor<2> {
        let dims = [tokens.lengths.len(), tokens.values.dims()[0]];
        let mut shares = vec![0.0; dims[0] * dims[1]];
        for ((shares, start), &length) in shares.chunks_exact_mut(dims[1]).zip(tokens.starts()).zip(&*tokens.lengths) {
            shares[start..][..length].fill((length as f32).recip());
        }
        Tensor::from_data(TensorData::new(shares, dims), &tokens.values.device()).matmul(tokens.values)
    }
}
