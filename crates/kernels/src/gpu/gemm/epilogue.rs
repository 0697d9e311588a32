//! The element-wise work on a product's output, while it is in registers.

use cubecl::prelude::*;

use super::OutputActivation;
use super::plan::Plan;
use crate::gpu::norm::{Activation, NormBuffers};
use crate::gpu::reduce::{Floats, SumPair};

/// output = activation(alpha · product + beta · addend + bias).
#[derive(CubeLaunch, CubeType)]
pub struct Epilogue<O: Float, N: Size> {
    pub addend: Box<[Vector<O, N>]>,
    pub bias: Box<[Vector<f32, N>]>,
    /// If present, the output is the gradient of this norm's activation, and `addend` is the norm's input.
    pub norm: NormBuffers<N>,
    pub alpha: f32,
    pub beta: f32,
    pub has_addend: u32,
    pub needs_sums: u32,
}

/// One unit's vector of output columns, and its running sums: the moments, or the norm's parameter gradients.
#[derive(CubeType)]
pub struct Writer<N: Size> {
    pub sums: SumPair<N>,
    pub vector: usize,
    pub vector_count: usize,
    pub row_count: usize,
    /// The index of the first vector.
    pub offset: usize,
}

#[cube]
impl<N: Size> Writer<N> {
    /// Stores `count` rows, from `first_row` at the plan's row stride.
    pub fn store_rows<O: Float>(
        &mut self,
        products: &Array<Floats<N>>,
        first_row: usize,
        epilogue: &Epilogue<O, N>,
        output: &mut [Vector<O, N>],
        #[comptime] count: usize,
        #[comptime] plan: Plan,
    ) {
        let row_stride = comptime![plan.get_row_stride()];
        if self.vector < self.vector_count {
            // All loads are issued before the first is used, so that their latencies overlap.
            let mut addends = Array::<Vector<O, N>>::new(count);
            #[unroll]
            for i in 0..count {
                let row = first_row + i * row_stride;
                addends[i] = Vector::cast_from(0.0f32);
                if epilogue.has_addend != 0 && row < self.row_count {
                    addends[i] = epilogue.addend[self.offset + row * self.vector_count + self.vector];
                }
            }
            let mut bias = Vector::new(0.0f32);
            if comptime![plan.activation != OutputActivation::None] {
                bias = epilogue.bias[self.vector];
            }
            let activation = Activation::<N>::load(&epilogue.norm, self.vector, self.vector_count);
            #[unroll]
            for i in 0..count {
                let row = first_row + i * row_stride;
                if row < self.row_count {
                    let addend = Floats::<N>::cast_from(addends[i]);
                    let mut value = products[i] * Vector::new(epilogue.alpha) + bias;
                    if comptime![plan.has_norm_gradient()] && epilogue.norm.is_present != 0 {
                        activation.add_parameter_gradients(&mut self.sums, addend, value);
                    } else {
                        value += addend * Vector::new(epilogue.beta);
                        self.sums.add(value, value * value);
                    }
                    if comptime![plan.activation == OutputActivation::BiasGelu] {
                        let erf = (value * Vector::new(std::f32::consts::FRAC_1_SQRT_2)).erf();
                        value *= (erf + Vector::new(1.0f32)) * Vector::new(0.5f32);
                    }
                    if comptime![plan.activation == OutputActivation::BiasRelu] {
                        value = select_many(value.less_than(&Vector::new(0.0f32)), Vector::new(0.0f32), value);
                    }
                    output[self.offset + row * self.vector_count + self.vector] = Vector::cast_from(value);
                }
            }
        }
    }
}
