//! Puts batches of pictures on a device, and scales them.

use burn::tensor::{Device, Tensor, TensorData};
use halflit_kernels::DeviceImages;
use halflit_kernels::device::is_gpu;

/// A gain and an offset for each byte of a picture.
pub struct PixelScaling {
    /// The width and height of an image.
    pub image_size: usize,
    pub gain: Vec<f32>,
    pub offset: Vec<f32>,
}

impl PixelScaling {
    /// Scales whole pictures that lie one after another.
    pub fn apply(&self, pixels: &[u8]) -> Vec<f32> {
        let mut scaled = Vec::with_capacity(pixels.len());
        for picture in pixels.chunks_exact(self.gain.len()) {
            let parts = picture.iter().zip(&self.gain).zip(&self.offset);
            scaled.extend(parts.map(|((&pixel, gain), offset)| f32::from(pixel) * gain + offset));
        }
        scaled
    }

    /// `[pictures, bytes in each]`. A GPU is sent the bytes, which are a quarter of the floats.
    pub fn upload(&self, pixels: &[u8], device: &Device) -> Tensor<2> {
        let dims = [pixels.len() / self.gain.len(), self.gain.len()];
        if is_gpu(device) {
            let (images, programs) = (self.upload_images(pixels, device), (0..dims[0]).map(|row| (row, Vec::new())));
            return images.augment(&Vec::from_iter(programs), &images.allocate_buffers(dims[0], 0));
        }
        Tensor::from_data(TensorData::new(self.apply(pixels), dims), device)
    }

    /// Puts consecutive images on a GPU as bytes, with this scaling.
    pub fn upload_images(&self, pixels: &[u8], device: &Device) -> DeviceImages {
        DeviceImages::upload(pixels, self.image_size, [&self.gain, &self.offset], device)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_of_an_image_has_its_own_gain_and_offset() {
        let scaling = PixelScaling { image_size: 1, gain: vec![1.0, 0.5, 2.0], offset: vec![0.0, -1.0, 3.0] };
        let pixels = [0, 255, 128, 255, 1, 127, 7, 200, 9];
        assert_eq!(scaling.apply(&pixels), [0.0, 126.5, 259.0, 255.0, -0.5, 257.0, 7.0, 99.0, 21.0]);
    }
}
