//! ViT and DINOv2.

use burn::tensor::module::interpolate;
use burn::tensor::ops::{InterpolateMode, InterpolateOptions};
use burn::tensor::{Device, Tensor, TensorData};
use halflit_models::Blueprint;

use super::{BlockNames, Settings};
use crate::weights::{Reason, Weights};

const VIT: BlockNames = BlockNames {
    block: "encoder.layer",
    attention_in: ["attention.attention.query", "attention.attention.key", "attention.attention.value"],
    attention_out: "attention.output.dense",
    attention_norm: "layernorm_before",
    expand: "intermediate.dense",
    contract: "output.dense",
    feed_norm: "layernorm_after",
};
const DINOV2: BlockNames =
    BlockNames { attention_norm: "norm1", expand: "mlp.fc1", contract: "mlp.fc2", feed_norm: "norm2", ..VIT };
const PATCHES: &str = "embeddings.patch_embeddings.projection";
const POSITIONS: &str = "embeddings.position_embeddings";

pub fn convert(settings: &Settings, weights: &mut Weights) -> Result<Blueprint, Reason> {
    settings.expect("use_swiglu_ffn", false)?;
    let is_dino = settings.family() == "dinov2";
    let stack = if is_dino { DINOV2 } else { VIT }.convert(settings, weights, true)?;
    for index in (0..stack.depth).filter(|_| is_dino) {
        for (part, number) in [("attention_out", 1), ("contract", 2)] {
            let gains = weights.values(&format!("encoder.layer.{index}.layer_scale{number}.lambda1"))?;
            weights.amplify(&format!("block{index}.{part}"), &gains);
        }
    }
    let (side, patch) = (settings.side(), settings.size(&["patch_size"])?);
    let (blueprint, [_, tokens, width]) = (Blueprint::Vision { side, patch, stack }, weights.shape(POSITIONS)?);
    let mut positions = weights.values(POSITIONS)?;
    if !blueprint.is_sound()
        || tokens < 2
        || (tokens - 1).isqrt().pow(2) != tokens - 1
        || positions.len() != tokens * width
    {
        return Err(format!("its pictures of side {side} are no square of patches of side {patch}"));
    }

    let (class_token, bias) = (weights.values("embeddings.cls_token")?, weights.values(&format!("{PATCHES}.bias"))?);
    let grid = resized(positions.split_off(width), width, side / patch);
    // The class token is an empty patch, whose projection is the bias.
    positions.iter_mut().zip(class_token).zip(&bias).for_each(|((position, token), bias)| *position += token - bias);
    weights.put("positions", [positions, grid].concat());
    weights.convolution("patches", PATCHES)?;
    weights.put("patches.bias", bias);
    weights.norm("norm", "layernorm")?;
    settings.put_colours(weights);
    Ok(blueprint)
}

/// DINOv2 was trained on larger pictures than it is run on, and its grid of positions is shrunk to fit.
fn resized(grid: Vec<f32>, width: usize, across: usize) -> Vec<f32> {
    let trained = (grid.len() / width).isqrt();
    let grid = Tensor::<4>::from_data(TensorData::new(grid, [1, trained, trained, width]), &Device::flex());
    let options =
        InterpolateOptions::new(InterpolateMode::Bicubic).with_align_corners(false).with_output_size([across; 2]);
    interpolate(grid.permute([0, 3, 1, 2]), options).permute([0, 2, 3, 1]).try_into_vec_as().expect("the CPU answers")
}
