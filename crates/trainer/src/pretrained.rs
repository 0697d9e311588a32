//! The encoder that pretraining leaves in a run folder.

use std::path::Path;

use burn::tensor::Device;
use halflit_encoders::Encoder;
use halflit_models::Blueprint;
use serde::{Deserialize, Serialize};

use crate::arrays::{Arrays, Format};
use crate::deep::Classifier;
use crate::error::invalid;
use crate::inputs::Inputs;
use crate::{Result, run_folder};

const FORMAT: Format = Format { name: "encoder", version: 1 };

#[derive(Serialize, Deserialize)]
struct Header {
    blueprint: Blueprint,
}

/// `None` unless it is a built-in network on pictures.
pub fn to_bytes(network: &Classifier, inputs: &Inputs) -> Option<Vec<u8>> {
    let Inputs::Images(images, scaling) = inputs else { return None };
    let (architecture, side, channels) = (network.design.built_in()?, images.shape.side, images.shape.channels);
    let mut arrays = Arrays::new(FORMAT);
    network.store(&mut arrays);
    arrays.retain(|name| !name.starts_with("head."));
    arrays.insert("colours.scale", &[channels], scaling.gain[..channels].to_vec());
    arrays.insert("colours.shift", &[channels], scaling.offset[..channels].to_vec());
    Some(arrays.to_bytes(&Header { blueprint: Blueprint::Own { architecture, side, channels } }))
}

/// `None` unless `name` is a file or a run folder.
pub fn open(name: &str, device: &Device) -> Result<Option<Encoder>> {
    let (path, in_run) = (Path::new(name), Path::new(name).join(run_folder::ENCODER));
    let file = match path {
        _ if path.is_file() => path,
        _ if in_run.is_file() => &in_run,
        _ if run_folder::is_run(path) => {
            invalid!(
                "the run in {name} holds no encoder. A run of simclr on pictures, with a built-in model, leaves one."
            )
        }
        _ => return Ok(None),
    };
    let (Header { blueprint }, arrays) = Arrays::read(file, FORMAT)?;
    Ok(Some(Encoder::of_weights(name, blueprint, arrays.into_values(), device)?))
}
