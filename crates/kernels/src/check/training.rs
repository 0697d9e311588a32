//! The cases of the rest of a training step: the augmentations, the loss and the optimizer.

use std::convert::identity;

use burn::tensor::{DType, Int, Tensor};
use halflit_augment::{Op, Picture};

use super::Bench;
use crate::{CrossEntropy, DeviceImages, Hyperparameters, Schedule, Trained, UpdateRule, compute_softmax, find_gpu};

const OPS: [Op; 18] = [
    Op::Identity,
    Op::AutoContrast,
    Op::Equalize,
    Op::Brightness(0.3),
    Op::Color(0.4),
    Op::Contrast(0.2),
    Op::Sharpness(0.1),
    Op::Posterize(5),
    Op::Solarize(100),
    Op::Rotate(-23.0),
    Op::ShearX(0.27),
    Op::ShearY(-0.19),
    Op::TranslateX(-4.6),
    Op::TranslateY(3.2),
    Op::Mirror,
    Op::Crop(3, -2),
    Op::Zoom { corner: [2.5, 4.0], size: [0.6, 0.7] },
    Op::Cutout { left: -2, top: 15, side: 9 },
];

/// Each operation after a crop, on color and gray images whose size is not a multiple of a word.
pub fn augment_images(bench: &mut Bench) -> Vec<Tensor<1>> {
    const SIZE: usize = 23;
    let programs = Vec::from_iter(OPS.iter().enumerate().map(|(index, &op)| (index % 3, vec![Op::Crop(-1, 2), op])));
    let mut results = Vec::new();
    for channel_count in [1, 3] {
        let byte_count = SIZE * SIZE * channel_count;
        let pixels = Vec::from_iter((0..3 * byte_count).map(|_| (30 + bench.draw() * bench.draw() / 128) as u8));
        let gain = Vec::from_iter((0..byte_count).map(|byte| 1.0 + (byte % channel_count) as f32));
        let values: Vec<f32> = if find_gpu(&bench.device).is_some() {
            let images = DeviceImages::upload(&pixels, SIZE, [&gain, &vec![-0.5; byte_count]], &bench.device);
            images.augment(&programs, &images.allocate_buffers(OPS.len(), 3)).into_data().iter().collect()
        } else {
            let augment = |(index, ops): &(usize, Vec<Op>)| {
                let mut picture = Picture::new(SIZE, SIZE, channel_count);
                picture.load(&pixels[index * byte_count..][..byte_count]);
                picture.apply_ops(ops);
                Vec::from_iter(picture.pixels().iter().zip(&gain).map(|(&byte, gain)| f32::from(byte) * gain - 0.5))
            };
            programs.iter().flat_map(augment).collect()
        };
        results.extend(values.chunks(byte_count).map(|image| bench.upload(image.to_vec())));
    }
    results
}

pub fn compute_losses(bench: &mut Bench) -> Vec<Tensor<1>> {
    let logits = bench.draw_tracked([300, 7], |value| 20.0 * value);
    let classes = Vec::from_iter((0..300).map(|_| bench.draw() as i32 % 7));
    let classes = Tensor::<1, Int>::from_data(&*classes, (&bench.device, DType::I32)).reshape([300, 1]);
    let (probabilities, loss) =
        (compute_softmax(&logits).flatten(0, 1), CrossEntropy { logits, classes, smoothing: 0.2 });
    [bench.differentiate(if bench.fused { loss.fused() } else { loss.plain() }), vec![probabilities]].concat()
}

pub fn select_accepted_rows(bench: &mut Bench) -> Vec<Tensor<1>> {
    let weights = Vec::from_iter((0..700).map(|_| (bench.draw() % 3) as f32));
    let results: [Vec<i32>; 2] = match find_gpu(&bench.device) {
        Some(gpu) => <[_; 2]>::from(gpu.partition_positive(&bench.upload(weights)))
            .map(|result| result.into_data().iter().collect()),
        None => {
            let (accepted, rejected): (Vec<i32>, Vec<i32>) = (0..700).partition(|&row| weights[row as usize] > 0.0);
            [[&accepted[..], &rejected].concat(), vec![accepted.len() as i32]]
        }
    };
    // Scattered, so that an index that is off by one is a large error.
    results.map(|indices| bench.upload(indices.into_iter().map(|index| (1 + index * 37 % 101) as f32).collect())).into()
}

/// One step. Returns the changes of each weight and its average, and each velocity.
pub fn run_optimizer(bench: &mut Bench) -> Vec<Tensor<1>> {
    let constants = Hyperparameters { learning_rate: 0.6, muon_learning_rate: 0.2, momentum: 0.9, weight_decay: 0.2 };
    let schedule = Schedule { lr_factor: 0.5, ema_decay: 0.6 };
    let rules = [
        (UpdateRule::Muon { column_count: 136 }, 200 * 136),
        (UpdateRule::Sgd { decays: true }, 2500),
        (UpdateRule::Muon { column_count: 32 }, 27 * 32),
        (UpdateRule::Sgd { decays: false }, 7),
    ];
    let (parameters, gradients): (Vec<_>, Vec<_>) = rules
        .map(|(rule, length)| {
            let [weight, velocity, gradient] = [(); 3].map(|()| bench.draw_tensor([length], |value| value - 0.25));
            ((rule, Trained { weight, velocity, average: bench.draw_tensor([length], identity) }), gradient)
        })
        .into_iter()
        .unzip();
    let states = match find_gpu(&bench.device) {
        Some(gpu) => {
            let store = gpu.create_parameter_store(parameters.clone(), constants, bench.dtype);
            let views = store.create_views();
            let buffers = views.iter().flat_map(|views| &views.buffers.gradient);
            buffers.zip(&gradients).for_each(|(buffer, gradient)| gpu.copy_into(buffer, 0, gradient));
            store.set_schedule(schedule);
            store.step();
            Vec::from_iter(views.into_iter().map(|views| views.state))
        }
        None => {
            let update = |((rule, state), gradient): (&(UpdateRule, Trained), _)| {
                rule.apply(state.clone(), gradient, constants, schedule)
            };
            parameters.iter().zip(gradients).map(update).collect()
        }
    };
    let subtract = |new: Tensor<1>, old: Tensor<1>| {
        bench.upload(
            new.into_data().iter::<f32>().zip(old.into_data().iter::<f32>()).map(|(new, old)| new - old).collect(),
        )
    };
    let compare = |(new, (_, old)): (Trained, (_, Trained))| {
        [subtract(new.weight, old.weight), subtract(new.average, old.average), new.velocity]
    };
    states.into_iter().zip(parameters).flat_map(compare).collect()
}
