//! SGD, Muon and the moving average for all parameters at once, in flat buffers.
//!
//! One cube takes one chunk of one parameter. A norm is a sum of the chunks' partial sums, which each cube repeats for
//! itself. A step is 13 launches with Muon, and one without.

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Cube, DType, FloatDType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use burn_std::Bytes;
use cubecl::prelude::*;

use super::gemm::{BatchEntry, BatchedProduct, Form, Fusion};
use super::reduce::sum_over_cube;
use super::tensor::{
    CUBE_SIZE, allocate, bind, copy_as, copy_into, create_view, from_cube, get_cube_dim, get_element_type,
    get_elementwise_grid, to_cube, upload_indices,
};
use crate::optimizer::{NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_ITERATIONS, NORM_FLOOR};
use crate::{Hyperparameters, ParameterBuffers, ParameterStore, ParameterViews, Schedule, Trained, UpdateRule};

/// Parameters start at multiples of this many elements, which meets every device's binding alignment in 16 bits.
const ALIGNMENT: usize = 256;
const CHUNK_LENGTH: usize = 8 * CUBE_SIZE;
/// A chunk's first and last element, its rule, and its parameter's first and last chunk.
const CHUNK_ENTRY_LENGTH: usize = 5;
const RULE_SGD_WITH_DECAY: usize = 1;
const RULE_MUON: usize = 2;

/// Up to four sums over one chunk.
type Sums = Vector<f32, Const<4>>;

pub struct FlatStore {
    /// Each parameter's offset and length.
    spans: Vec<(usize, usize)>,
    weights: CubeTensor,
    velocities: CubeTensor,
    averages: CubeTensor,
    gradients: CubeTensor,
    /// The weights and their averages in 16 bits, unless training is in f32.
    halves: Option<[CubeTensor; 2]>,
    chunks: CubeTensor,
    /// The learning rate factor, and the new weights' fraction in the average.
    schedule: CubeTensor,
    constants: Hyperparameters,
    newton_schulz: Option<NewtonSchulz>,
    dtype: DType,
}

/// The three products of an iteration, each over all of Muon's parameters.
struct NewtonSchulz {
    gram: BatchedProduct,
    polynomial: BatchedProduct,
    update: BatchedProduct,
    gram_length: usize,
}

impl NewtonSchulz {
    /// Takes each matrix's offset and dimensions.
    fn new(like: &CubeTensor, matrices: &[(usize, [usize; 2])]) -> Self {
        let ([mut gram, mut polynomial, mut update], mut gram_length) = ([const { Vec::new() }; 3], 0);
        for &(offset, lhs_dims @ [_, n]) in matrices {
            gram.push(BatchEntry { lhs_dims, n, offsets: [offset, offset, gram_length] });
            polynomial.push(BatchEntry { lhs_dims: [n, n], n, offsets: [gram_length; 3] });
            update.push(BatchEntry { lhs_dims, n, offsets: [offset, gram_length, offset] });
            gram_length += (n * n).next_multiple_of(ALIGNMENT);
        }
        Self {
            gram: BatchedProduct::new(like, Form::WeightGradient, gram),
            polynomial: BatchedProduct::new(like, Form::Forward, polynomial),
            update: BatchedProduct::new(like, Form::Forward, update),
            gram_length,
        }
    }

    fn orthogonalize(&self, matrices: CubeTensor) -> CubeTensor {
        let [a, b, c] = NEWTON_SCHULZ_COEFFICIENTS.map(|coefficient| coefficient as f32);
        let [gram, polynomial] = [(); 2].map(|()| allocate(&matrices, [self.gram_length], matrices.dtype));
        (0..NEWTON_SCHULZ_ITERATIONS).fold(matrices, |x, _| {
            let next = allocate(&x, x.shape(), x.dtype);
            self.gram.compute(&x, &x, &gram, Fusion::default());
            self.polynomial.compute(
                &gram,
                &gram,
                &polynomial,
                Fusion { alpha: c, addend: Some((&gram, b)), ..Fusion::default() },
            );
            self.update.compute(&x, &polynomial, &next, Fusion { addend: Some((&x, a)), ..Fusion::default() });
            next
        })
    }
}

impl FlatStore {
    pub fn new(parameters: Vec<(UpdateRule, Trained)>, constants: Hyperparameters, dtype: DType) -> Self {
        let (mut spans, mut chunks, mut matrices, mut total_length) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (rule, state) in &parameters {
            let ([length], offset, first_chunk) = (state.weight.dims(), total_length, chunks.len());
            let rule = match *rule {
                UpdateRule::Sgd { decays } => usize::from(decays) * RULE_SGD_WITH_DECAY,
                UpdateRule::Muon { column_count } => {
                    matrices.push((offset, [length / column_count, column_count]));
                    RULE_MUON
                }
            };
            let (end, end_chunk) = (offset + length, first_chunk + length.div_ceil(CHUNK_LENGTH));
            let starts = (offset..end).step_by(CHUNK_LENGTH);
            chunks.extend(starts.map(|start| [start, end.min(start + CHUNK_LENGTH), rule, first_chunk, end_chunk]));
            spans.push((offset, length));
            total_length = end.next_multiple_of(ALIGNMENT);
        }
        let like = to_cube(&parameters[0].1.weight);
        let [weights, velocities, averages, gradients] =
            [(); 4].map(|()| Cube::float_zeros([total_length].into(), &like.device, FloatDType::F32));
        for ((_, state), &(offset, _)) in parameters.iter().zip(&spans) {
            for (flat, source) in
                [(&weights, &state.weight), (&velocities, &state.velocity), (&averages, &state.average)]
            {
                copy_into(flat, offset, &to_cube(source));
            }
        }
        Self {
            halves: (dtype != DType::F32).then(|| [&weights, &averages].map(|flat| copy_as(flat, dtype))),
            chunks: upload_indices(&like, chunks.into_iter().flatten()),
            schedule: allocate(&like, [2], DType::F32),
            newton_schulz: (!matrices.is_empty()).then(|| NewtonSchulz::new(&like, &matrices)),
            spans,
            weights,
            velocities,
            averages,
            gradients,
            constants,
            dtype,
        }
    }

    fn count_chunks(&self) -> usize {
        self.chunks.shape().num_elements() / CHUNK_ENTRY_LENGTH
    }

    fn bind_chunks(&self) -> ChunksLaunch {
        ChunksLaunch::new(bind(&self.chunks), self.count_chunks())
    }

    fn get_grid(&self) -> CubeCount {
        get_elementwise_grid(&self.weights.client, self.count_chunks() * CUBE_SIZE)
    }

    /// Updates Muon's velocities. Returns its directions, and each chunk's sums for [`update_parameters`].
    fn compute_directions(&self, newton_schulz: &NewtonSchulz) -> [CubeTensor; 2] {
        let (client, dim, element) = (&self.weights.client, get_cube_dim(), get_element_type(self.dtype));
        let sums = allocate(&self.weights, [self.count_chunks(), 4], DType::F32);
        let matrices = allocate(&self.weights, self.weights.shape(), self.dtype);
        let (gradients, momentum) = (&self.gradients, self.constants.momentum as f32);
        let velocities = bind(&self.velocities);
        apply_momentum::launch(
            client,
            self.get_grid(),
            dim,
            self.bind_chunks(),
            velocities,
            bind(gradients),
            bind(&sums),
            momentum,
        );
        normalize::launch(
            client,
            self.get_grid(),
            dim,
            self.bind_chunks(),
            bind(gradients),
            bind(&sums),
            bind(&matrices),
            element,
        );
        let directions = newton_schulz.orthogonalize(matrices);
        let weights = bind(&self.weights);
        sum_products::launch(
            client,
            self.get_grid(),
            dim,
            self.bind_chunks(),
            weights,
            bind(&directions),
            bind(&sums),
            element,
        );
        [directions, sums]
    }
}

impl ParameterStore for FlatStore {
    fn create_views(&self) -> Vec<ParameterViews> {
        let create = |&(offset, length): &(usize, usize)| {
            let view = |flat: &CubeTensor| from_cube(create_view(flat, offset, [length]));
            let half = |index: usize| self.halves.as_ref().map(|halves| view(&halves[index]));
            ParameterViews {
                state: Trained {
                    weight: view(&self.weights),
                    velocity: view(&self.velocities),
                    average: view(&self.averages),
                },
                buffers: ParameterBuffers { half: half(0), gradient: Some(view(&self.gradients)) },
                average_buffers: ParameterBuffers { half: half(1), gradient: None },
            }
        };
        self.spans.iter().map(create).collect()
    }

    fn set_schedule(&self, schedule: Schedule) {
        let values = vec![schedule.lr_factor as f32, (1.0 - schedule.ema_decay) as f32];
        self.schedule.client.write(&self.schedule.handle, Bytes::from_elems(values));
    }

    fn step(&self) {
        let muon = self.newton_schulz.as_ref().map(|newton_schulz| self.compute_directions(newton_schulz));
        let [directions, sums] = muon.as_ref().map_or([&self.chunks; 2], <[_; 2]>::each_ref);
        let [half_weights, half_averages] = self.halves.as_ref().map_or([&self.gradients; 2], <[_; 2]>::each_ref);
        let Hyperparameters { learning_rate, muon_learning_rate, momentum, weight_decay } = self.constants;
        update_parameters::launch(
            &self.weights.client,
            self.get_grid(),
            get_cube_dim(),
            self.bind_chunks(),
            bind(&self.weights),
            bind(&self.velocities),
            bind(&self.averages),
            bind(&self.gradients),
            bind(half_weights),
            bind(half_averages),
            bind(directions),
            bind(sums),
            bind(&self.schedule),
            ConstantsLaunch::new(learning_rate as f32, muon_learning_rate as f32, momentum as f32, weight_decay as f32),
            self.halves.is_some(),
            get_element_type(self.dtype),
        );
    }
}

#[derive(CubeLaunch, CubeType)]
struct Constants {
    learning_rate: f32,
    muon_learning_rate: f32,
    momentum: f32,
    weight_decay: f32,
}

#[derive(CubeLaunch, CubeType)]
struct Chunks {
    table: Box<[i32]>,
    count: usize,
}

/// This cube's chunk. A cube past the last has an empty one.
#[derive(CubeType)]
struct Chunk {
    /// This unit's first element.
    start: usize,
    end: usize,
    rule: usize,
    first_sibling: usize,
    end_sibling: usize,
}

#[cube]
impl Chunk {
    fn load(chunks: &Chunks) -> Self {
        let (exists, entry) = (CUBE_POS < chunks.count, usize::min(CUBE_POS, chunks.count - 1) * CHUNK_ENTRY_LENGTH);
        Chunk {
            start: chunks.table[entry] as usize + UNIT_POS as usize,
            end: select(exists, chunks.table[entry + 1] as usize, 0usize),
            rule: select(exists, chunks.table[entry + 2] as usize, 0usize),
            first_sibling: chunks.table[entry + 3] as usize,
            end_sibling: chunks.table[entry + 4] as usize,
        }
    }

    /// Returns the sums over the whole parameter. Every unit of the cube must call this.
    fn load_totals(&self, sums: &[Sums]) -> Sums {
        let mut total = Sums::new(0.0f32);
        for sibling in range_stepped(self.first_sibling + UNIT_POS as usize, self.end_sibling, CUBE_SIZE) {
            total += sums[sibling];
        }
        sum_all_units(total)
    }
}

#[cube]
fn sum_all_units(value: Sums) -> Sums {
    let mut scratch = Shared::<[Sums]>::new_slice(CUBE_SIZE);
    sum_over_cube::<Const<4>>(value, &mut scratch, 1usize, CUBE_SIZE)
}

#[cube]
fn store_chunk_sums(value: Sums, sums: &mut [Sums]) {
    let total = sum_all_units(value);
    if UNIT_POS == 0 {
        sums[CUBE_POS] = total;
    }
}

/// Replaces Muon's gradients by their Nesterov momentum, and sums its squares.
#[cube(launch)]
fn apply_momentum(chunks: Chunks, velocities: &mut [f32], gradients: &mut [f32], sums: &mut [Sums], momentum: f32) {
    let chunk = Chunk::load(&chunks);
    if chunk.rule == RULE_MUON {
        let mut squares = 0.0f32;
        for index in range_stepped(chunk.start, chunk.end, CUBE_SIZE) {
            let velocity = velocities[index] * momentum + gradients[index];
            let nesterov = velocity * momentum + gradients[index];
            velocities[index] = velocity;
            gradients[index] = nesterov;
            squares += nesterov * nesterov;
        }
        store_chunk_sums(Sums::new(squares), sums);
    }
}

#[cube(launch)]
fn normalize<F: Float>(chunks: Chunks, input: &[f32], sums: &[Sums], output: &mut [F], #[define(F)] _type: ElemType) {
    let chunk = Chunk::load(&chunks);
    if chunk.rule == RULE_MUON {
        let inverse_norm = 1.0 / (chunk.load_totals(sums).extract(0usize).sqrt() + comptime![NORM_FLOOR as f32]);
        for index in range_stepped(chunk.start, chunk.end, CUBE_SIZE) {
            output[index] = F::cast_from(input[index] * inverse_norm);
        }
    }
}

/// Sums w², d² and w·d.
#[cube(launch)]
fn sum_products<F: Float>(
    chunks: Chunks,
    weights: &[f32],
    directions: &[F],
    sums: &mut [Sums],
    #[define(F)] _type: ElemType,
) {
    let chunk = Chunk::load(&chunks);
    if chunk.rule == RULE_MUON {
        let mut total = Sums::new(0.0f32);
        for index in range_stepped(chunk.start, chunk.end, CUBE_SIZE) {
            let (weight, direction) = (weights[index], f32::cast_from(directions[index]));
            let mut products = Sums::new(weight * weight);
            products.insert(1usize, direction * direction);
            products.insert(2usize, weight * direction);
            total += products;
        }
        store_chunk_sums(total, sums);
    }
}

#[cube(launch)]
fn update_parameters<F: Float>(
    chunks: Chunks,
    weights: &mut [f32],
    velocities: &mut [f32],
    averages: &mut [f32],
    gradients: &mut [f32],
    half_weights: &mut [F],
    half_averages: &mut [F],
    directions: &[F],
    sums: &[Sums],
    schedule: &[f32],
    constants: Constants,
    #[comptime] has_halves: bool,
    #[define(F)] _type: ElemType,
) {
    let (chunk, lr_factor, ema_fraction) = (Chunk::load(&chunks), schedule[0], schedule[1]);
    // Muon's new weight is (w − step · d) · rescale, and has the norm of w.
    let mut step = 0.0f32;
    let mut rescale = 1.0f32;
    if chunk.rule == RULE_MUON {
        let (totals, floor) = (chunk.load_totals(sums), comptime![NORM_FLOOR as f32]);
        let (weight_squares, direction_squares) = (totals.extract(0usize), totals.extract(1usize));
        step = lr_factor * constants.muon_learning_rate * weight_squares.sqrt() / (direction_squares.sqrt() + floor);
        let new_squares = weight_squares - 2.0 * step * totals.extract(2usize) + step * direction_squares * step;
        rescale = weight_squares.sqrt() / (new_squares.abs().sqrt() + floor);
    }
    let weight_decay = select(chunk.rule == RULE_SGD_WITH_DECAY, constants.weight_decay, 0.0);
    for index in range_stepped(chunk.start, chunk.end, CUBE_SIZE) {
        let mut weight = weights[index];
        let old_average = averages[index];
        if chunk.rule == RULE_MUON {
            weight = (weight - step * f32::cast_from(directions[index])) * rescale;
        } else {
            let gradient = weight * weight_decay + gradients[index];
            let velocity = velocities[index] * constants.momentum + gradient;
            velocities[index] = velocity;
            weight -= (velocity * constants.momentum + gradient) * (lr_factor * constants.learning_rate);
        }
        let average = (weight - old_average) * ema_fraction + old_average;
        weights[index] = weight;
        averages[index] = average;
        gradients[index] = 0.0;
        if has_halves {
            half_weights[index] = F::cast_from(weight);
            half_averages[index] = F::cast_from(average);
        }
    }
}
