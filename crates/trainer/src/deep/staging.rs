//! Puts a batch's tensors on the device. A GPU keeps the images if they fit, and augments them itself.

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use halflit_kernels::{AugmentationBuffers, DeviceImages, find_gpu};

use super::{Draw, Views};
use crate::Config;
use crate::inputs::{Inputs, gather_pixels};

/// The most bytes of images that a GPU keeps.
const MAX_RESIDENT_BYTES: u64 = 2 << 30;

pub struct Staging {
    device: Device,
    resident: Option<ResidentImages>,
    /// Whether each batch overwrites the buffers of the one before.
    reuses_buffers: bool,
    augmentation_buffers: Option<AugmentationBuffers>,
    view_buffers: Vec<Tensor<1>>,
    class_buffer: Option<Tensor<1, Int>>,
}

struct ResidentImages {
    images: DeviceImages,
    image_size: usize,
    /// The row of each image, in ascending order.
    rows: Vec<usize>,
}

impl Staging {
    /// `rows` has, in ascending order, every row that a batch may contain.
    pub fn new(config: &Config, inputs: &Inputs, rows: &[usize], device: &Device, reuses_buffers: bool) -> Self {
        // Augmentations of other crates run on the CPU only.
        let resident = match (inputs, find_gpu(device).filter(|_| config.augment.extra.0.is_empty())) {
            (Inputs::Images(images, scaling), Some(gpu)) => {
                // The largest buffer is a quarter of a CUDA device's memory.
                let max_bytes = MAX_RESIDENT_BYTES.min(gpu.get_max_buffer_size(device) / 2);
                ((rows.len() * images.shape.bytes()) as u64 <= max_bytes).then(|| ResidentImages {
                    images: scaling.upload_images(&gather_pixels(images, rows), device),
                    image_size: images.shape.side,
                    rows: rows.to_vec(),
                })
            }
            _ => None,
        };
        let device = device.clone();
        Self {
            device,
            resident,
            reuses_buffers,
            augmentation_buffers: None,
            view_buffers: Vec::new(),
            class_buffer: None,
        }
    }

    /// Returns one tensor for each request of rows and their view.
    pub fn create_views(&mut self, views: &Views, requests: &[(&[usize], Draw)]) -> Vec<Tensor<2>> {
        let tensors = match &self.resident {
            Some(resident) => {
                let programs =
                    requests.iter().flat_map(|&(rows, draw)| views.sample_programs(resident.image_size, rows, draw));
                let find_index = |row| resident.rows.binary_search(&row).expect("the row's image is resident");
                let programs = Vec::from_iter(programs.map(|(row, ops)| (find_index(row), ops)));
                let allocate =
                    || resident.images.allocate_buffers(programs.len(), views.get_image_policy().get_max_op_count());
                let buffers = self.augmentation_buffers.take().filter(|_| self.reuses_buffers).unwrap_or_else(allocate);
                let (batch, mut end) =
                    (resident.images.augment(&programs, self.augmentation_buffers.insert(buffers)), 0);
                let take_rows = |(rows, _): &(&[usize], Draw)| {
                    end += rows.len();
                    batch.clone().narrow(0, end - rows.len(), rows.len())
                };
                Vec::from_iter(requests.iter().map(take_rows))
            }
            None => requests.iter().map(|&(rows, draw)| views.tensor(rows, draw, &self.device)).collect(),
        };
        let Some(gpu) = find_gpu(&self.device).filter(|_| self.reuses_buffers) else { return tensors };
        // An aligned part of the augmentation buffer is its own fixed buffer, and is not copied.
        let flatten = |tensor: &Tensor<2>| tensor.clone().flatten::<1>(0, 1);
        if self.view_buffers.is_empty() {
            self.view_buffers = tensors.iter().map(flatten).collect();
        }
        let store = |(buffer, tensor): (&Tensor<1>, &Tensor<2>)| {
            gpu.copy_into(buffer, 0, &flatten(tensor));
            buffer.clone().reshape(tensor.dims())
        };
        self.view_buffers.iter().zip(&tensors).map(store).collect()
    }

    /// Returns `[rows, 1]`.
    pub fn upload_classes(&mut self, classes: Vec<i32>) -> Tensor<2, Int> {
        let dims = [classes.len(), 1];
        let Some(gpu) = find_gpu(&self.device).filter(|_| self.reuses_buffers) else {
            return Tensor::from_data(TensorData::new(classes, dims), &self.device);
        };
        let buffer = self.class_buffer.get_or_insert_with(|| Tensor::empty([dims[0]], (&self.device, DType::I32)));
        gpu.write_integers(buffer, classes);
        buffer.clone().reshape(dims)
    }
}
