//! The updates of weights and running means.

use burn::backend::flex::FlexTensor;
use burn::backend::{Flex, TensorData, TensorMetadata};

use super::{floats, vectorised};
use crate::update::{Blend, FusedBlend, FusedSgd, Sgd};

impl FusedSgd for Flex {
    fn sgd(
        weight: FlexTensor,
        velocity: FlexTensor,
        average: FlexTensor,
        gradient: FlexTensor,
        rule: Sgd,
    ) -> (FlexTensor, FlexTensor, FlexTensor) {
        // The originals are dropped here, so that a sole owner is changed in place.
        let [mut weight, mut velocity, mut average, gradient] =
            [weight, velocity, average, gradient].map(|tensor| tensor.to_contiguous());
        vectorised!(_ => sgd(weight.storage_mut(), velocity.storage_mut(), average.storage_mut(), floats(&gradient), rule));
        (weight, velocity, average)
    }
}

impl FusedBlend for Flex {
    fn blend(running: FlexTensor, new: FlexTensor, Blend { share, gain }: Blend) -> FlexTensor {
        let (running, new) = (running.to_contiguous(), new.to_contiguous());
        let (mut values, half) = (floats(&new).to_vec(), floats(&new).len() / 2);
        values[half..].iter_mut().for_each(|value| *value *= gain);
        values.iter_mut().zip(floats(&running)).for_each(|(value, old)| *value = (*value - old) * share + old);
        FlexTensor::from_data(TensorData::new(values, running.shape()))
    }
}

#[inline(always)]
fn sgd(weight: &mut [f32], velocity: &mut [f32], average: &mut [f32], gradient: &[f32], rule: Sgd) {
    for (((weight, velocity), average), gradient) in weight.iter_mut().zip(velocity).zip(average).zip(gradient) {
        let gradient = *weight * rule.weight_decay + gradient;
        *velocity = *velocity * rule.momentum + gradient;
        *weight -= (*velocity * rule.momentum + gradient) * rule.rate;
        *average += (*weight - *average) * rule.average_share;
    }
}
