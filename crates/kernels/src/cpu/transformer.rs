//! A transformer's forward pass.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use burn::backend::TensorMetadata;
use burn::backend::flex::FlexTensor;
use rayon::prelude::*;

use super::buffer::Buffer;
use super::matmul::Matrix;
use super::transform::WIDEST_VECTOR;
use super::{floats, vectorised};

/// Each shard repacks the weight, so shards are large. Callers with many sequences share those out instead.
const SHARD_ROWS: usize = 1280;

pub fn project(
    input: &FlexTensor,
    weight: &FlexTensor,
    bias: &FlexTensor,
    residual: Option<&FlexTensor>,
    activate: bool,
) -> FlexTensor {
    let ([rows, inputs], bias) = (input.shape().dims(), floats(bias));
    assert_eq!(floats(weight).len(), inputs * bias.len(), "the weight");
    assert!(residual.iter().all(|residual| residual.shape().dims() == [rows, bias.len()]), "the residual");
    by_shards(rows, bias.len(), |first, output| {
        let input = Matrix::new(&floats(input)[first * inputs..], output.len() / bias.len(), inputs);
        input.multiply(Matrix::new(floats(weight), inputs, bias.len()), output, false);
        vectorised!(_ => for (row, output) in (first..).zip(output.chunks_exact_mut(bias.len())) {
            output.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
            if let Some(residual) = residual {
                output.iter_mut().zip(&floats(residual)[row * bias.len()..]).for_each(|(value, more)| *value += more);
            }
            if activate {
                for value in output {
                    *value = gelu(*value);
                }
            }
        });
    })
}

pub fn normalise(input: &FlexTensor, scale: &FlexTensor, shift: &FlexTensor, epsilon: f32) -> FlexTensor {
    let ([rows, width], scale, shift) = (input.shape().dims(), floats(scale), floats(shift));
    assert!(scale.len() == width && shift.len() == width, "the scale and shift");
    by_shards(rows, width, |first, output| {
        let tokens = floats(input)[first * width..].chunks_exact(width);
        vectorised!(_ => for (token, output) in tokens.zip(output.chunks_exact_mut(width)) {
            let mean = sum(token, |value| value) / width as f32;
            let gain = (sum(token, |value| (value - mean) * (value - mean)) / width as f32 + epsilon).sqrt().recip();
            for (((output, value), scale), shift) in output.iter_mut().zip(token).zip(scale).zip(shift) {
                *output = (value - mean) * gain * scale + shift;
            }
        });
    })
}

pub fn attend(input: &FlexTensor, lengths: &[usize], heads: usize) -> FlexTensor {
    let [rows, all] = input.shape().dims();
    assert_eq!(lengths.iter().sum::<usize>(), rows, "the sequences' lengths");
    let (width, mut output) = (all / 3, Buffer::take(rows * (all / 3)));
    let (mut inputs, mut outputs) = (floats(input), &mut *output);
    let sequences: Vec<_> = (lengths.iter())
        .filter_map(|length| inputs.split_off(..length * all).zip(outputs.split_off_mut(..length * width)))
        .collect();
    let together = (SHARD_ROWS * lengths.len()).div_ceil(rows);
    sequences.into_par_iter().with_min_len(together).for_each_init(Vec::new, |scratch, (input, output)| {
        attend_within(input, output, width, width / heads, scratch);
    });
    output.into_tensor([rows, width])
}

fn attend_within(input: &[f32], output: &mut [f32], width: usize, head_width: usize, scratch: &mut Vec<f32>) {
    let (length, gain) = (output.len() / width, (head_width as f32).sqrt().recip());
    scratch.resize(length * (length + head_width + 1), 0.0);
    let (scores, rest) = scratch.split_at_mut(length * length);
    let (mixed, totals) = rest.split_at_mut(length * head_width);
    for head in (0..width).step_by(head_width) {
        let part = |part: usize| Matrix::with_step(&input[part * width + head..], length, head_width, 3 * width);
        part(0).multiply(part(1).transposed(), scores, false);
        vectorised!(_ => for (scores, total) in scores.chunks_exact_mut(length).zip(&mut *totals) {
            let highest = fold(scores, f32::MIN, |score| score, |a, b| if a > b { a } else { b });
            for score in scores.iter_mut() {
                *score = exp((*score - highest) * gain);
            }
            *total = sum(scores, |weight| weight);
        });
        Matrix::new(scores, length, length).multiply(part(2), mixed, false);
        let tokens = output.chunks_exact_mut(width).zip(mixed.chunks_exact(head_width)).zip(&*totals);
        vectorised!(_ => for ((output, mixed), total) in tokens {
            output[head..].iter_mut().zip(mixed).for_each(|(output, mixed)| *output = mixed / total);
        });
    }
}

/// Calls `work` with each shard's first row and its part of the output.
fn by_shards(rows: usize, width: usize, work: impl Fn(usize, &mut [f32]) + Sync) -> FlexTensor {
    let (mut output, shard) =
        (Buffer::take(rows * width), rows.div_ceil(rows.div_ceil(SHARD_ROWS).next_power_of_two()));
    output.par_chunks_mut(shard * width).enumerate().for_each(|(nth, output)| work(nth * shard, output));
    output.into_tensor([rows, width])
}

/// In lanes, since the compiler may not reorder floats itself.
#[inline(always)]
fn fold(values: &[f32], start: f32, term: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((vectors, rest), mut lanes) = (values.as_chunks::<WIDEST_VECTOR>(), [start; WIDEST_VECTOR]);
    for vector in vectors {
        for (lane, &value) in lanes.iter_mut().zip(vector) {
            *lane = join(*lane, term(value));
        }
    }
    rest.iter().fold(lanes.into_iter().fold(start, &join), |all, &value| join(all, term(value)))
}

#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, term, |a, b| a + b)
}

/// eˣ for x ≤ 0, as 2ⁿ·eʳ with a Taylor series for r. Unlike the library's, it vectorises.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    // The first has few bits, so that its multiples are exact.
    const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    // Much lower, products with the result would be subnormal, and slow.
    let x = if x < -60.0 { -60.0 } else { x };
    let shifted = x * LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = x - n * LN_2_PARTS[0] - n * LN_2_PARTS[1];
    let series = polynomial([1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0], r);
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// x·Φ(x), with erfc by Abramowitz and Stegun's 7.1.26, which is off by 1.5e-7 at most.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    let z = x.abs() * FRAC_1_SQRT_2;
    let t = 1.0 / (1.0 + 0.327_591_1 * z);
    let erfc = t * polynomial([1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6], t) * exp(-z * z);
    x * if x > 0.0 { 1.0 - 0.5 * erfc } else { 0.5 * erfc }
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f32; N], x: f32) -> f32 {
    let mut value = coefficients[0];
    for coefficient in &coefficients[1..] {
        value = value * x + coefficient;
    }
    value
}
