//! Interprets augmentation programs, one cube for each image, with the integer arithmetic of `halflit_augment`.
//!
//! A pixel is one word, with a byte for each channel. Operations alternate between two images in global memory, so
//! that the image size is not limited by shared memory.

use burn::backend::TensorMetadata;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;
use halflit_augment::{CUTOUT_GRAY, GRAY_WEIGHTS};

use super::tensor::{CUBE_SIZE, bind, get_cube_dim, int_to_cube, to_cube};
use crate::DeviceImages;
use crate::images::{INSTRUCTION_LENGTH, opcode};

const LEVEL_COUNT: usize = 256;

pub fn augment_images(images: &DeviceImages, programs: &CubeTensor, scratch: &CubeTensor, output: &CubeTensor) {
    let row_count = output.shape().num_elements() / (images.size * images.size * images.channel_count);
    run_programs::launch(
        &output.client,
        cubecl::calculate_cube_count_elemwise(&output.client, row_count * CUBE_SIZE, get_cube_dim()),
        get_cube_dim(),
        bind(&int_to_cube(&images.pixels)),
        bind(&to_cube(&images.scaling)),
        bind(programs),
        bind(scratch),
        bind(output),
        row_count,
        programs.shape().num_elements() / row_count,
        images.size,
        images.channel_count,
    );
}

#[cube]
fn get_channel(pixel: u32, channel: usize) -> u32 {
    pixel >> (8 * channel as u32) & 255
}

#[cube]
fn convert_to_gray(pixel: u32, channel_count: usize) -> u32 {
    let mut sum = 32768u32;
    #[unroll]
    for channel in 0..3usize {
        sum += get_channel(pixel, channel) * comptime![GRAY_WEIGHTS[channel]];
    }
    select(channel_count == 1, pixel & 255, sum >> 16)
}

/// Reflects once at either end, without repeating the edge pixel.
#[cube]
fn reflect(coordinate: i32, last: i32) -> i32 {
    i32::max(last - (last - coordinate.abs()).abs(), 0)
}

/// Fills `table` with the result of auto-contrast or equalization for each channel and level. For the contrast
/// operation, its first entry is the mean gray level. Every unit of the cube must call this.
#[cube]
fn build_table(
    scratch: &[u32],
    image: usize,
    area: usize,
    channel_count: usize,
    code: i32,
    counts: &mut Shared<[Atomic<u32>]>,
    table: &mut Shared<[u32]>,
) {
    let unit = UNIT_POS as usize;
    for entry in range_stepped(unit, 3 * LEVEL_COUNT, CUBE_SIZE) {
        counts[entry].store(0u32);
    }
    sync_cube();
    for index in range_stepped(unit, area, CUBE_SIZE) {
        let pixel = scratch[image + index];
        if code == opcode::CONTRAST {
            counts[0].fetch_add(convert_to_gray(pixel, channel_count));
        } else {
            for channel in 0..channel_count {
                counts[channel * LEVEL_COUNT + get_channel(pixel, channel) as usize].fetch_add(1u32);
            }
        }
    }
    sync_cube();
    for entry in range_stepped(unit, 3 * LEVEL_COUNT, CUBE_SIZE) {
        table[entry] = counts[entry].load();
    }
    sync_cube();
    for channel in 0..channel_count {
        // Each unit computes the entry of one level.
        let level = UNIT_POS;
        let mut result = (2 * table[0] + area as u32) / (2 * area as u32);
        if code != opcode::CONTRAST {
            let mut count_below = 0u32;
            let mut low = 255u32;
            let mut high = 0u32;
            for other in 0..LEVEL_COUNT as u32 {
                let count = table[channel * LEVEL_COUNT + other as usize];
                count_below += select(other < level, count, 0);
                low = u32::min(low, select(count > 0, other, 255));
                high = select(count > 0, other, high);
            }
            let step = (area as u32 - table[channel * LEVEL_COUNT + high as usize]) / 255;
            result = level;
            if code == opcode::EQUALIZE && step > 0 {
                result = u32::min((step / 2 + count_below) / step, 255);
            }
            if code == opcode::AUTO_CONTRAST && low < high {
                result = u32::min((u32::max(level, low) - low) * 255 / (high - low), 255);
            }
        }
        sync_cube();
        table[channel * LEVEL_COUNT + unit] = result;
    }
    sync_cube();
}

/// Returns the pixel that an operation on coordinates gives at (`x`, `y`).
#[cube]
fn move_pixel(scratch: &[u32], image: usize, size: i32, x: i32, y: i32, code: i32, arguments: &Array<i32>) -> u32 {
    let mut source_x = x;
    let mut source_y = y;
    if code == opcode::AFFINE {
        source_x = (arguments[0] * x + arguments[1] * y + arguments[2]) >> 16;
        source_y = (arguments[3] * x + arguments[4] * y + arguments[5]) >> 16;
    } else if code == opcode::CROP {
        source_x = reflect(x + arguments[0], size - 1);
        source_y = reflect(y + arguments[1], size - 1);
    }
    let mut pixel = 0u32;
    if source_x >= 0 && source_x < size && source_y >= 0 && source_y < size {
        pixel = scratch[image + (source_y * size + source_x) as usize];
    }
    let (left, top, side) = (arguments[0], arguments[1], arguments[2]);
    let is_cut = code == opcode::CUTOUT && x >= left && x < left + side && y >= top && y < top + side;
    select(is_cut, comptime![u32::from(CUTOUT_GRAY) * 0x0001_0101], pixel)
}

/// Weighs the center 5 and its neighbors 1, and leaves the border unchanged.
#[cube]
fn smooth_channel(scratch: &[u32], image: usize, size: usize, index: usize, channel: usize) -> u32 {
    let (x, y) = (index % size, index / size);
    let mut value = get_channel(scratch[image + index], channel);
    if x > 0 && y > 0 && x + 1 < size && y + 1 < size {
        let mut sum = 4 * value + 6;
        #[unroll]
        for tap in 0..9usize {
            sum += get_channel(scratch[image + index + tap / 3 * size + tap % 3 - size - 1], channel);
        }
        value = sum / 13;
    }
    value
}

/// Returns the pixel that an operation on values gives at `index`.
#[cube]
fn recolor_pixel(
    scratch: &[u32],
    image: usize,
    size: usize,
    channel_count: usize,
    index: usize,
    code: i32,
    argument: i32,
    table: &Shared<[u32]>,
) -> u32 {
    let pixel = scratch[image + index];
    let mut result = 0u32;
    for channel in 0..channel_count {
        let mut value = get_channel(pixel, channel);
        if code == opcode::POSTERIZE {
            value &= argument as u32;
        } else if code == opcode::SOLARIZE {
            value = select(value < argument as u32, value, 255 - value);
        } else if code == opcode::AUTO_CONTRAST || code == opcode::EQUALIZE {
            value = table[channel * LEVEL_COUNT + value as usize];
        } else {
            let mut base = 0u32;
            if code == opcode::COLOR {
                base = convert_to_gray(pixel, channel_count);
            } else if code == opcode::CONTRAST {
                base = table[0];
            } else if code == opcode::SHARPNESS {
                base = smooth_channel(scratch, image, size, index, channel);
            }
            let blended = base as f32 + f32::reinterpret(argument) * (value as f32 - base as f32);
            value = f32::clamp(blended, 0.0, 255.0) as u32;
        }
        result |= value << (8 * channel as u32);
    }
    result
}

#[cube(launch)]
fn run_programs(
    pixels: &[u32],
    scaling: &[f32],
    programs: &[i32],
    scratch: &mut [u32],
    output: &mut [f32],
    row_count: usize,
    program_length: usize,
    size: usize,
    channel_count: usize,
) {
    let mut counts = Shared::<[Atomic<u32>]>::new_slice(comptime![3 * LEVEL_COUNT]);
    let mut table = Shared::<[u32]>::new_slice(comptime![3 * LEVEL_COUNT]);
    let (row, unit, area) = (CUBE_POS, UNIT_POS as usize, size * size);
    let (program, byte_count) = (row * program_length, area * channel_count);
    if row < row_count {
        let mut image = 2 * row * area;
        let first_byte = programs[program] as usize * byte_count;
        for index in range_stepped(unit, area, CUBE_SIZE) {
            let mut pixel = 0u32;
            for channel in 0..channel_count {
                let byte = first_byte + index * channel_count + channel;
                pixel |= get_channel(pixels[byte / 4], byte % 4) << (8 * channel as u32);
            }
            scratch[image + index] = pixel;
        }
        sync_storage();
        for instruction in range_stepped(program + 1, program + program_length, INSTRUCTION_LENGTH) {
            let code = programs[instruction];
            if code != 0 {
                let mut arguments = Array::<i32>::new(comptime![INSTRUCTION_LENGTH - 1]);
                #[unroll]
                for i in 0..comptime![INSTRUCTION_LENGTH - 1] {
                    arguments[i] = programs[instruction + 1 + i];
                }
                if code == opcode::AUTO_CONTRAST || code == opcode::EQUALIZE || code == opcode::CONTRAST {
                    build_table(&*scratch, image, area, channel_count, code, &mut counts, &mut table);
                }
                let other_image = (4 * row + 1) * area - image;
                for index in range_stepped(unit, area, CUBE_SIZE) {
                    let pixel = if code <= opcode::CUTOUT {
                        let (x, y) = ((index % size) as i32, (index / size) as i32);
                        move_pixel(&*scratch, image, size as i32, x, y, code, &arguments)
                    } else {
                        recolor_pixel(&*scratch, image, size, channel_count, index, code, arguments[0], &table)
                    };
                    scratch[other_image + index] = pixel;
                }
                image = other_image;
                sync_storage();
            }
        }
        for byte in range_stepped(unit, byte_count, CUBE_SIZE) {
            let value = get_channel(scratch[image + byte / channel_count], byte % channel_count);
            output[row * byte_count + byte] = value as f32 * scaling[byte] + scaling[byte_count + byte];
        }
    }
}
