//! Conversions, allocation and copies of device tensors.

use burn::backend::{Cube, DType, Shape, TensorMetadata};
use burn::tensor::{Int, Tensor};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::ops::numeric::empty_device_contiguous_dtype;
use burn_cubecl::tensor::CubeTensor;
use burn_std::Bytes;
use cubecl::prelude::*;

/// Units per cube: the minimum that WebGPU guarantees.
pub const CUBE_SIZE: usize = 256;
/// The multiprocessor count assumed where the API does not report one. An overestimate costs little.
const DEFAULT_MULTIPROCESSOR_COUNT: usize = 128;

pub fn to_cube<const D: usize>(tensor: &Tensor<D>) -> CubeTensor {
    tensor.clone().without_autodiff().try_into_primitive::<Cube>().expect("the tensor is on a GPU")
}

pub fn int_to_cube<const D: usize>(tensor: &Tensor<D, Int>) -> CubeTensor {
    tensor.clone().without_autodiff().try_into_primitive::<Cube>().expect("the tensor is on a GPU")
}

pub fn from_cube<const D: usize>(tensor: CubeTensor) -> Tensor<D> {
    Tensor::from_primitive::<Cube>(tensor)
}

/// Allocates an uninitialized contiguous tensor on the device of `like`.
pub fn allocate(like: &CubeTensor, shape: impl Into<Shape>, dtype: DType) -> CubeTensor {
    let shape: Shape = shape.into();
    // Worded as CubeCL words an out-of-memory error, since the remedy is the same.
    assert!(shape.num_elements() <= i32::MAX as usize, "can't allocate buffer of {shape:?} with 32-bit indices");
    empty_device_contiguous_dtype(like.client.clone(), like.device.clone(), shape, dtype)
}

/// Uploads a table of sizes and offsets as i32.
pub fn upload_indices(like: &CubeTensor, indices: impl Iterator<Item = usize>) -> CubeTensor {
    let indices = Vec::from_iter(indices.map(|index| i32::try_from(index).expect("a 32-bit index")));
    let table = allocate(like, [indices.len()], DType::I32);
    like.client.write(&table.handle, Bytes::from_elems(indices));
    table
}

/// Returns a tensor that aliases a contiguous one from element `offset`, which must meet the device's alignment.
pub fn create_view(tensor: &CubeTensor, offset: usize, shape: impl Into<Shape>) -> CubeTensor {
    let (shape, size): (Shape, _) = (shape.into(), tensor.dtype.size());
    let handle = tensor.handle.clone().offset_start((offset * size) as u64);
    CubeTensor::new_contiguous(tensor.client.clone(), tensor.device.clone(), shape, handle, tensor.dtype)
}

/// Binds a tensor as a flat buffer. An output must be contiguous, or the kernel would write to a copy.
pub fn bind(tensor: &CubeTensor) -> BufferArg {
    into_contiguous(tensor.clone()).into_buffer_arg()
}

/// Binds an optional input. Kernels test a run-time flag, so that both cases share one compilation.
pub fn bind_optional(tensor: Option<&CubeTensor>, placeholder: &CubeTensor) -> BufferArg {
    bind(tensor.unwrap_or(placeholder))
}

pub fn get_element_type(dtype: DType) -> ElemType {
    burn::backend::cubecl::dtype_to_storage_type(dtype)
}

pub fn get_multiprocessor_count(client: &Client) -> usize {
    client.properties().hardware.num_streaming_multiprocessors.map_or(DEFAULT_MULTIPROCESSOR_COUNT, |n| n as usize)
}

/// Returns the largest of 8, 4 and 1 that divides `length`, fits in 16 bytes and is supported by the device.
pub fn select_vector_size(client: &Client, length: usize, dtype: DType) -> usize {
    let max_size = client.properties().hardware.max_vector_size.min(16 / dtype.size());
    [8, 4].into_iter().find(|&size| size <= max_size && length.is_multiple_of(size)).unwrap_or(1)
}

pub fn get_cube_dim() -> CubeDim {
    CubeDim::new_1d(CUBE_SIZE as u32)
}

/// Returns a grid with at least one unit for each of `length` elements.
pub fn get_elementwise_grid(client: &Client, length: usize) -> CubeCount {
    cubecl::calculate_cube_count_elemwise(client, length, get_cube_dim())
}

/// Converts `source` into `destination` from element `offset`, in place. Does nothing if it is already there.
pub fn copy_into(destination: &CubeTensor, offset: usize, source: &CubeTensor) {
    let length = source.shape().num_elements();
    assert!(destination.is_contiguous() && offset + length <= destination.shape().num_elements());
    let get_address = |tensor: &CubeTensor| {
        (tensor.handle.clone().binding().memory.id(), tensor.handle.offset_start.unwrap_or_default())
    };
    if offset == 0 && get_address(destination) == get_address(source) {
        return;
    }
    let (client, types) = (&source.client, [source.dtype, destination.dtype].map(get_element_type));
    let grid = get_elementwise_grid(client, length);
    copy::launch(client, grid, get_cube_dim(), bind(source), bind(destination), offset, length, types);
}

/// Returns a contiguous copy in `dtype`.
pub fn copy_as(tensor: &CubeTensor, dtype: DType) -> CubeTensor {
    let copy = allocate(tensor, tensor.shape(), dtype);
    copy_into(&copy, 0, tensor);
    copy
}

#[cube(launch)]
fn copy<I: Numeric, O: Numeric>(
    source: &[I],
    destination: &mut [O],
    offset: usize,
    length: usize,
    #[define(I, O)] _types: [ElemType; 2],
) {
    if ABSOLUTE_POS < length {
        destination[offset + ABSOLUTE_POS] = O::cast_from(source[ABSOLUTE_POS]);
    }
}

/// The number of images in a batch, which a device tensor may lower after the launch was recorded.
#[derive(CubeLaunch, CubeType)]
pub struct ImageCount {
    active: Box<[i32]>,
    is_dynamic: u32,
    capacity: usize,
}

pub fn bind_image_count(capacity: usize, active: Option<&CubeTensor>, placeholder: &CubeTensor) -> ImageCountLaunch {
    ImageCountLaunch::new(bind_optional(active, placeholder), active.is_some().into(), capacity)
}

#[cube]
impl ImageCount {
    pub fn load(&self) -> usize {
        let mut count = self.capacity;
        if self.is_dynamic != 0 {
            count = self.active[0] as usize;
        }
        count
    }
}
