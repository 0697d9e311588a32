//! Images that stay on a GPU, and the encoding of the augmentations that it applies to them.

use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use halflit_augment::Op;

use crate::find_gpu;

/// An opcode and up to six arguments.
pub(crate) const INSTRUCTION_LENGTH: usize = 7;

/// The opcodes. Zero does nothing.
pub(crate) mod opcode {
    pub const AFFINE: i32 = 1;
    pub const CROP: i32 = 2;
    pub const CUTOUT: i32 = 3;
    pub const POSTERIZE: i32 = 4;
    pub const SOLARIZE: i32 = 5;
    pub const AUTO_CONTRAST: i32 = 6;
    pub const EQUALIZE: i32 = 7;
    pub const BRIGHTNESS: i32 = 8;
    pub const COLOR: i32 = 9;
    pub const CONTRAST: i32 = 10;
    pub const SHARPNESS: i32 = 11;
}

/// One row of a batch: an image's index, and the operations to apply to it.
pub type ImageProgram = (usize, Vec<Op>);

/// Square 8-bit images on a GPU.
#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU's kernel reads the tensors"))]
pub struct DeviceImages {
    /// Four bytes in each element, since not every GPU has an 8-bit type.
    pub(crate) pixels: Tensor<1, Int>,
    /// A gain for each byte of an image, and then an offset for each.
    pub(crate) scaling: Tensor<1>,
    pub(crate) size: usize,
    pub(crate) channel_count: usize,
}

/// The device memory for batches of one size.
pub struct AugmentationBuffers {
    programs: Tensor<1, Int>,
    scratch: Tensor<1, Int>,
    output: Tensor<1>,
    max_op_count: usize,
}

impl DeviceImages {
    /// Uploads consecutive images of `size`×`size` pixels. An output byte is multiplied by its gain and added to its offset.
    pub fn upload(pixels: &[u8], size: usize, [gain, offset]: [&[f32]; 2], device: &Device) -> Self {
        assert!(u32::try_from(pixels.len()).is_ok(), "{} bytes exceed 32-bit indices", pixels.len());
        let mut words = vec![0_i32; pixels.len().div_ceil(4)];
        bytemuck::cast_slice_mut(&mut words)[..pixels.len()].copy_from_slice(pixels);
        let (word_count, channel_count) = (words.len(), gain.len() / (size * size));
        let pixels = Tensor::from_data(TensorData::new(words, [word_count]), (device, DType::I32));
        Self { pixels, scaling: Tensor::from_data(&*[gain, offset].concat(), device), size, channel_count }
    }

    /// Allocates for batches of `row_count` programs with at most `max_op_count` operations each.
    pub fn allocate_buffers(&self, row_count: usize, max_op_count: usize) -> AugmentationBuffers {
        let (device, pixel_count) = (&self.pixels.device(), row_count * self.size * self.size);
        AugmentationBuffers {
            programs: Tensor::empty([row_count * (1 + max_op_count * INSTRUCTION_LENGTH)], (device, DType::I32)),
            scratch: Tensor::empty([2 * pixel_count], (device, DType::I32)),
            output: Tensor::empty([pixel_count * self.channel_count], device),
            max_op_count,
        }
    }

    /// Returns the augmented and scaled images, `[rows, bytes in an image]`. The next use of `buffers` overwrites them.
    pub fn augment(&self, programs: &[ImageProgram], buffers: &AugmentationBuffers) -> Tensor<2> {
        let gpu = find_gpu(&self.pixels.device()).expect("the images are on a GPU");
        let mut words = Vec::new();
        for (index, ops) in programs {
            assert!(ops.len() <= buffers.max_op_count, "{} operations exceed max_op_count", ops.len());
            words.push(*index as i32);
            let padded = ops.iter().copied().chain(std::iter::repeat(Op::Identity)).take(buffers.max_op_count);
            words.extend(padded.flat_map(|op| encode_op(op, self.size)));
        }
        gpu.write_integers(&buffers.programs, words);
        gpu.augment_images(self, &buffers.programs, &buffers.scratch, &buffers.output);
        buffers.output.clone().reshape([programs.len(), self.size * self.size * self.channel_count])
    }
}

fn encode_op(op: Op, size: usize) -> [i32; INSTRUCTION_LENGTH] {
    let encode = |words: &[i32]| std::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
    let encode_blend = |opcode, factor: f32| encode(&[opcode, factor.to_bits().cast_signed()]);
    match op {
        Op::Identity => encode(&[]),
        Op::AutoContrast => encode(&[opcode::AUTO_CONTRAST]),
        Op::Equalize => encode(&[opcode::EQUALIZE]),
        Op::Brightness(factor) => encode_blend(opcode::BRIGHTNESS, factor),
        Op::Color(factor) => encode_blend(opcode::COLOR, factor),
        Op::Contrast(factor) => encode_blend(opcode::CONTRAST, factor),
        Op::Sharpness(factor) => encode_blend(opcode::SHARPNESS, factor),
        Op::Posterize(bits) => encode(&[opcode::POSTERIZE, (u8::MAX << (8 - bits)).into()]),
        Op::Solarize(threshold) => encode(&[opcode::SOLARIZE, threshold.into()]),
        Op::Crop(right, down) => encode(&[opcode::CROP, right as i32, down as i32]),
        Op::Cutout { left, top, side } => encode(&[opcode::CUTOUT, left as i32, top as i32, side as i32]),
        Op::Rotate(_)
        | Op::ShearX(_)
        | Op::ShearY(_)
        | Op::TranslateX(_)
        | Op::TranslateY(_)
        | Op::Mirror
        | Op::Zoom { .. } => {
            let [x, y] = op
                .get_affine_map(size, size)
                .expect("the operation is affine")
                .map(|row| row.map(|value| value as i32));
            [opcode::AFFINE, x[0], x[1], x[2], y[0], y[1], y[2]]
        }
    }
}
