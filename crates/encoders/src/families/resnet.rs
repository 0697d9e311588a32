//! ResNet, as transformers and as timm publish it.

use halflit_kernels::NORM_EPSILON;
use halflit_models::{Blueprint, Residual};

use super::Settings;
use crate::weights::{Reason, Weights};

/// The names of a convolution and of its batch norm.
type Unit = [String; 2];

pub fn convert(settings: &Settings, weights: &mut Weights) -> Result<Blueprint, Reason> {
    settings.expect("hidden_act", "relu")?;
    ["downsample_in_first_stage", "downsample_in_bottleneck"]
        .into_iter()
        .try_for_each(|key| settings.expect(key, false))?;
    let is_timm = settings.family() != "resnet";
    let pair = |name: String| -> Unit { ["convolution", "normalization"].map(|part| format!("{name}.{part}")) };
    let unit = |stage: usize, block: usize, nth: usize| match is_timm {
        true => ["conv", "bn"].map(|part| format!("layer{}.{block}.{part}{}", stage + 1, nth + 1)),
        false => pair(format!("encoder.stages.{stage}.layers.{block}.layer.{nth}")),
    };
    let shortcut = |stage: usize, block: usize| match is_timm {
        true => [0, 1].map(|part| format!("layer{}.{block}.downsample.{part}", stage + 1)),
        false => pair(format!("encoder.stages.{stage}.layers.{block}.shortcut")),
    };
    let exists = |weights: &Weights, unit: &Unit| weights.has(&format!("{}.weight", unit[0]));

    let stem = if is_timm { ["conv1".into(), "bn1".into()] } else { pair("embedder.embedder".into()) };
    let [_, stem] = fold(weights, "stem", &stem, "stem")?;
    let (mut blocks, mut place) = (Vec::new(), (0, 0));
    while let (stage, block) = place
        && exists(weights, &unit(stage, block, 0))
    {
        let units: Vec<Unit> =
            (0..).map(|nth| unit(stage, block, nth)).take_while(|unit| exists(weights, unit)).collect();
        let ours = |part: &str| format!("block{}.{part}", blocks.len());
        let names: Vec<String> = (0..units.len()).map(|nth| ours(&format!("conv{nth}"))).collect();
        let convolutions =
            units.iter().zip(&names).map(|(unit, name)| fold(weights, name, unit, name)).collect::<Result<_, _>>()?;
        if exists(weights, &shortcut(stage, block)) {
            fold(weights, &ours("shortcut"), &shortcut(stage, block), &names[names.len() - 1])?;
        }
        blocks.push(Residual { convolutions, stride: if stage > 0 && block == 0 { 2 } else { 1 } });
        place = if exists(weights, &unit(stage, block + 1, 0)) { (stage, block + 1) } else { (stage + 1, 0) };
    }
    settings.put_colours(weights);
    Ok(Blueprint::ResNet { side: settings.side(), stem, blocks })
}

/// Puts a norm's gain into its convolution, and adds its shift to the bias of `biased`. Returns the side and the outputs.
fn fold(weights: &mut Weights, ours: &str, [conv, norm]: &Unit, biased: &str) -> Result<[usize; 2], Reason> {
    let [outputs, _, side, _] = weights.shape(&format!("{conv}.weight"))?;
    let part = |part: &str| weights.values(&format!("{norm}.{part}"));
    let (scale, shift, mean, variance) = (part("weight")?, part("bias")?, part("running_mean")?, part("running_var")?);
    let gains: Vec<f32> =
        scale.iter().zip(variance).map(|(scale, variance)| scale / (variance + NORM_EPSILON).sqrt()).collect();
    weights.convolution(ours, conv)?;
    weights.amplify(ours, &gains);
    let bias = weights.converted.entry(format!("{biased}.bias")).or_insert_with(|| vec![0.0; outputs]);
    bias.iter_mut()
        .zip(shift)
        .zip(mean)
        .zip(gains)
        .for_each(|(((bias, shift), mean), gain)| *bias += shift - mean * gain);
    Ok([side, outputs])
}
