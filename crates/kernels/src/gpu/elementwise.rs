//! The memory-bound passes of a layer: batch norm and activation, with optional pooling, forward and backward.

use burn::backend::{DType, TensorMetadata};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use cubecl::std::FastDivmod;

use super::get_gradient_scale;
use super::norm::{Activation, NormBuffers, NormWithSlope, bind_norm};
use super::reduce::{Columns, Floats, SumPair, Tiling};
use super::tensor::{
    CUBE_SIZE, ImageCount, allocate, bind, bind_image_count, bind_optional, get_cube_dim, get_element_type,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pooling {
    None,
    /// Over 2×2 windows.
    Max,
    /// Over each image.
    Mean,
}

/// `pooling(activation(norm(input)))`.
#[derive(Clone, Copy)]
pub struct Elementwise<'a> {
    pub input: &'a CubeTensor,
    pub norm: Option<NormWithSlope<'a>>,
    pub pooling: Pooling,
    pub active_images: Option<&'a CubeTensor>,
}

/// The input's size, and the grid of windows that units iterate over.
#[derive(CubeLaunch, CubeType)]
struct Geometry {
    images: ImageCount,
    height: usize,
    width: usize,
    window_rows: FastDivmod<usize>,
    window_columns: FastDivmod<usize>,
    windows_per_image: usize,
}

impl Elementwise<'_> {
    /// Returns the output plus `residual`, and the partial sums of its moments if `needs_moments` is set.
    pub fn forward(
        self,
        dtype: DType,
        residual: Option<&CubeTensor>,
        needs_moments: bool,
    ) -> (CubeTensor, Option<CubeTensor>) {
        let (input, [images, height, width, channels]) = (self.input, self.input.shape().dims());
        let windows @ [rows, columns] = match self.pooling {
            Pooling::None => [height, width],
            Pooling::Max => [height / 2, width / 2],
            Pooling::Mean => [1, 1],
        };
        let (output, tiling) = (allocate(input, [images, rows, columns, channels], dtype), self.tile(windows, dtype));
        let partial_sums = needs_moments.then(|| tiling.allocate_partial_sums(input));
        activate::launch(
            &input.client,
            tiling.get_grid(),
            get_cube_dim(),
            tiling.vector_size,
            bind(input),
            bind_norm(self.norm, input),
            bind_optional(residual, input),
            bind(&output),
            bind_optional(partial_sums.as_ref(), &output),
            tiling.bind(),
            self.bind_geometry(windows),
            images,
            residual.is_some().into(),
            needs_moments.into(),
            self.pooling,
            [input.dtype, dtype].map(get_element_type),
        );
        (output, partial_sums)
    }

    /// Returns the partial sums of ∂L/∂γ and ∂L/∂β, scaled as `output_gradient` is.
    pub fn sum_parameter_gradients(self, output_gradient: &CubeTensor) -> CubeTensor {
        let (input, windows) = (self.input, self.get_backward_windows());
        let tiling = self.tile(windows, output_gradient.dtype);
        let partial_sums = tiling.allocate_partial_sums(input);
        sum_parameter_gradients::launch(
            &input.client,
            tiling.get_grid(),
            get_cube_dim(),
            tiling.vector_size,
            bind(input),
            bind_norm(self.norm, input),
            bind(output_gradient),
            bind(&partial_sums),
            tiling.bind(),
            self.bind_geometry(windows),
            self.pooling,
            [input.dtype, output_gradient.dtype].map(get_element_type),
        );
        partial_sums
    }

    /// Returns ∂L/∂x plus `addend`. `parameter_gradients` is given if the moments are those of the batch.
    pub fn compute_input_gradient(
        self,
        output_gradient: &CubeTensor,
        parameter_gradients: Option<&CubeTensor>,
        addend: Option<&CubeTensor>,
    ) -> CubeTensor {
        let (input, windows) = (self.input, self.get_backward_windows());
        let (tiling, output) = (self.tile(windows, output_gradient.dtype), allocate(input, input.shape(), input.dtype));
        compute_input_gradient::launch(
            &input.client,
            tiling.get_grid(),
            get_cube_dim(),
            tiling.vector_size,
            bind(input),
            bind_norm(self.norm, input),
            bind(output_gradient),
            bind_optional(parameter_gradients, input),
            bind_optional(addend, input),
            bind(&output),
            tiling.bind(),
            self.bind_geometry(windows),
            parameter_gradients.is_some().into(),
            addend.is_some().into(),
            get_gradient_scale(output_gradient.dtype).recip(),
            get_gradient_scale(input.dtype),
            self.pooling,
            [input.dtype, output_gradient.dtype].map(get_element_type),
        );
        output
    }

    /// The backward pass covers every input pixel, including an odd last row or column that max pooling drops.
    fn get_backward_windows(self) -> [usize; 2] {
        let [_, height, width, _] = self.input.shape().dims();
        [height, width].map(|size| size.div_ceil(self.pooling.get_window_size()))
    }

    fn tile(self, [rows, columns]: [usize; 2], other_dtype: DType) -> Tiling {
        let [images, _, _, channels] = self.input.shape().dims();
        let widest = if other_dtype == self.input.dtype { other_dtype } else { DType::F32 };
        Tiling::for_elementwise(&self.input.client, [images * rows * columns, channels], widest)
    }

    fn bind_geometry(self, [rows, columns]: [usize; 2]) -> GeometryLaunch {
        let [images, height, width, _] = self.input.shape().dims();
        let images = bind_image_count(images, self.active_images, self.input);
        GeometryLaunch::new(images, height, width, rows, columns, rows * columns)
    }
}

impl Pooling {
    /// Returns the side of the square of input pixels that a unit handles at once.
    fn get_window_size(self) -> usize {
        if self == Self::Max { 2 } else { 1 }
    }
}

#[cube]
impl Geometry {
    fn count_windows(&self) -> usize {
        self.images.load() * self.windows_per_image
    }

    /// Returns a window's image, row and column.
    fn locate_window(&self, window: usize) -> (usize, usize, usize) {
        let (rest, column) = self.window_columns.div_mod(window);
        let (image, row) = self.window_rows.div_mod(rest);
        (image, row, column)
    }

    /// Returns pixel `corner` of a window in row-major order, and whether it exists.
    fn locate_pixel(&self, window: usize, #[comptime] corner: usize, #[comptime] pooling: Pooling) -> (usize, bool) {
        if comptime![pooling == Pooling::Max] {
            let (image, row, column) = self.locate_window(window);
            let (y, x) = (2 * row + corner / 2, 2 * column + corner % 2);
            ((image * self.height + y) * self.width + x, y < self.height && x < self.width)
        } else {
            (window, true.runtime())
        }
    }
}

/// Loads a window's pixels. One that does not exist is a copy of the first pixel of the batch.
#[cube]
fn load_window<I: Float, N: Size>(
    input: &[Vector<I, N>],
    geometry: &Geometry,
    columns: &Columns,
    window: usize,
    #[comptime] pooling: Pooling,
) -> Array<Floats<N>> {
    let corner_count = comptime![pooling.get_window_size().pow(2)];
    let mut pixels = Array::<Floats<N>>::new(corner_count);
    #[unroll]
    for corner in 0..corner_count {
        let (pixel, exists) = geometry.locate_pixel(window, corner, pooling);
        pixels[corner] =
            Vector::cast_from(input[select(exists, pixel, 0) * columns.vector_count + columns.get_vector()]);
    }
    pixels
}

/// Returns the largest activation in a 2×2 window, and its corner: the first, in a tie.
#[cube]
fn find_maximum<N: Size>(pixels: &Array<Floats<N>>, activation: &Activation<N>) -> (Floats<N>, Floats<N>) {
    let mut maximum = activation.apply(pixels[0]);
    let mut argmax = Vector::new(0.0f32);
    #[unroll]
    for corner in 1..4usize {
        let value = activation.apply(pixels[corner]);
        let is_larger = value.greater_than(&maximum);
        maximum = select_many(is_larger, value, maximum);
        argmax = select_many(is_larger, Vector::new(f32::cast_from(corner)), argmax);
    }
    (maximum, argmax)
}

#[cube(launch)]
fn activate<I: Float, O: Float, N: Size>(
    input: &[Vector<I, N>],
    norm: NormBuffers<N>,
    residual: &[Vector<O, N>],
    output: &mut [Vector<O, N>],
    partial_sums: &mut [Vector<f32, N>],
    columns: Columns,
    geometry: Geometry,
    image_capacity: usize,
    has_residual: u32,
    needs_moments: u32,
    #[comptime] pooling: Pooling,
    #[define(I, O)] _types: [ElemType; 2],
) {
    let (vector, window_count) = (columns.get_vector(), geometry.count_windows());
    let mut sums = SumPair::<N>::new();
    if vector < columns.vector_count {
        let activation = Activation::<N>::load(&norm, vector, columns.vector_count);
        for window in range_stepped(columns.get_first_row(), window_count, columns.get_row_stride()) {
            let index = window * columns.vector_count + vector;
            let mut value = Vector::new(0.0f32);
            if has_residual != 0 {
                value = Vector::cast_from(residual[index]);
            }
            if comptime![pooling == Pooling::Mean] {
                let area = geometry.height * geometry.width;
                for pixel in window * area..(window + 1) * area {
                    value += activation.apply(Vector::cast_from(input[pixel * columns.vector_count + vector]));
                }
                value /= Vector::new(area as f32);
            } else {
                let pixels = load_window::<I, N>(input, &geometry, &columns, window, pooling);
                if comptime![pooling == Pooling::Max] {
                    let (maximum, _) = find_maximum::<N>(&pixels, &activation);
                    value += maximum;
                } else {
                    value += activation.apply(pixels[0]);
                }
            }
            output[index] = Vector::cast_from(value);
            sums.add(value, value * value);
        }
        // Other operations read the pooled features of every image, so those of inactive images must be finite.
        if comptime![pooling == Pooling::Mean] {
            let first_image = window_count + columns.get_first_row();
            for image in range_stepped(first_image, image_capacity, columns.get_row_stride()) {
                output[image * columns.vector_count + vector] = Vector::cast_from(0.0f32);
            }
        }
    }
    if needs_moments != 0 {
        sums.store_partial(partial_sums, vector, columns.vector_count, columns.cube_width, CUBE_SIZE);
    }
}

/// Returns the gradient of the activation of each pixel in a window.
#[cube]
fn unpool_gradient<G: Float, N: Size>(
    output_gradient: &[Vector<G, N>],
    pixels: &Array<Floats<N>>,
    activation: &Activation<N>,
    geometry: &Geometry,
    columns: &Columns,
    window: usize,
    #[comptime] pooling: Pooling,
) -> Array<Floats<N>> {
    let vector = columns.get_vector();
    let mut gradients = Array::<Floats<N>>::new(comptime![pooling.get_window_size().pow(2)]);
    if comptime![pooling == Pooling::Max] {
        let (image, row, column) = geometry.locate_window(window);
        let (height, width) = (geometry.height / 2, geometry.width / 2);
        let mut gradient = Vector::new(0.0f32);
        if row < height && column < width {
            let pixel = (image * height + row) * width + column;
            gradient = Vector::cast_from(output_gradient[pixel * columns.vector_count + vector]);
        }
        let (_, argmax) = find_maximum::<N>(pixels, activation);
        #[unroll]
        for corner in 0..4usize {
            let is_maximum = argmax.equal(&Vector::new(f32::cast_from(corner)));
            gradients[corner] = select_many(is_maximum, gradient, Vector::new(0.0f32));
        }
    } else if comptime![pooling == Pooling::Mean] {
        let (image, _, _) = geometry.locate_window(window);
        let gradient = Floats::<N>::cast_from(output_gradient[image * columns.vector_count + vector]);
        gradients[0] = gradient * Vector::new(1.0 / geometry.windows_per_image as f32);
    } else {
        gradients[0] = Vector::cast_from(output_gradient[window * columns.vector_count + vector]);
    }
    gradients
}

#[cube(launch)]
fn sum_parameter_gradients<I: Float, G: Float, N: Size>(
    input: &[Vector<I, N>],
    norm: NormBuffers<N>,
    output_gradient: &[Vector<G, N>],
    partial_sums: &mut [Vector<f32, N>],
    columns: Columns,
    geometry: Geometry,
    #[comptime] pooling: Pooling,
    #[define(I, G)] _types: [ElemType; 2],
) {
    let vector = columns.get_vector();
    let mut sums = SumPair::<N>::new();
    if vector < columns.vector_count {
        let activation = Activation::<N>::load(&norm, vector, columns.vector_count);
        for window in range_stepped(columns.get_first_row(), geometry.count_windows(), columns.get_row_stride()) {
            let pixels = load_window::<I, N>(input, &geometry, &columns, window, pooling);
            let gradients =
                unpool_gradient::<G, N>(output_gradient, &pixels, &activation, &geometry, &columns, window, pooling);
            #[unroll]
            for corner in 0..comptime![pooling.get_window_size().pow(2)] {
                activation.add_parameter_gradients(&mut sums, pixels[corner], gradients[corner]);
            }
        }
    }
    sums.store_partial(partial_sums, vector, columns.vector_count, columns.cube_width, CUBE_SIZE);
}

#[cube(launch)]
fn compute_input_gradient<I: Float, G: Float, N: Size>(
    input: &[Vector<I, N>],
    norm: NormBuffers<N>,
    output_gradient: &[Vector<G, N>],
    parameter_gradients: &[Vector<f32, N>],
    addend: &[Vector<I, N>],
    output: &mut [Vector<I, N>],
    columns: Columns,
    geometry: Geometry,
    uses_batch_moments: u32,
    has_addend: u32,
    read_factor: f32,
    write_factor: f32,
    #[comptime] pooling: Pooling,
    #[define(I, G)] _types: [ElemType; 2],
) {
    let vector = columns.get_vector();
    if vector < columns.vector_count {
        let activation = Activation::<N>::load(&norm, vector, columns.vector_count);
        let gain = activation.get_gain() * Vector::new(write_factor);
        let mut scale_term = Vector::new(0.0f32);
        let mut shift_term = Vector::new(0.0f32);
        if uses_batch_moments != 0 {
            let pixel_count = Vector::new((geometry.images.load() * geometry.height * geometry.width) as f32);
            scale_term = parameter_gradients[vector] / pixel_count;
            shift_term = parameter_gradients[columns.vector_count + vector] / pixel_count;
        }
        for window in range_stepped(columns.get_first_row(), geometry.count_windows(), columns.get_row_stride()) {
            let pixels = load_window::<I, N>(input, &geometry, &columns, window, pooling);
            let gradients =
                unpool_gradient::<G, N>(output_gradient, &pixels, &activation, &geometry, &columns, window, pooling);
            #[unroll]
            for corner in 0..comptime![pooling.get_window_size().pow(2)] {
                let (pixel, exists) = geometry.locate_pixel(window, corner, pooling);
                if exists {
                    let (index, x) = (pixel * columns.vector_count + vector, pixels[corner]);
                    let g = gradients[corner] * Vector::new(read_factor) * activation.compute_derivative(x);
                    let mut value = gain * (g - shift_term - activation.normalize(x) * scale_term);
                    if has_addend != 0 {
                        value += Vector::cast_from(addend[index]);
                    }
                    output[index] = Vector::cast_from(value);
                }
            }
        }
    }
}
