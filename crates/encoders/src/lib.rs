//! Pretrained encoders, which take a text or a picture to a vector of length 1.

mod cache;
mod embed;
mod families;
mod hashed;
mod tokens;
mod weights;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use burn::tensor::Device;
use halflit_data::hub::Hub;
use halflit_data::{ImageShape, Result, hex};
use halflit_models::{Blueprint, Pretrained};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use embed::GPU_TOKENS;
use families::{Converted, unusable};
pub use hashed::{HASHED_WIDTH, hashed};
use tokens::Tokenizer;
pub use tokens::padded;

/// The default for photos.
pub const FOR_PHOTOS: &str = "facebook/dinov2-small";
/// The default for English text.
pub const FOR_ENGLISH: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The default for other text.
pub const FOR_ANY_LANGUAGE: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

/// All that describes an encoder but its weights and tokenizer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// Its id on the hub, or its folder's name.
    pub name: String,
    /// A hash of all that decides its embeddings.
    pub identity: String,
    blueprint: Blueprint,
    bicubic: bool,
}

/// An encoder on a device.
pub struct Encoder {
    /// What it is.
    pub header: Header,
    /// The network.
    pub network: Arc<Pretrained>,
    /// Where embeddings are kept between runs, if anywhere.
    pub cache: Option<PathBuf>,
    tokenizer: Option<Tokenizer>,
}

impl Encoder {
    /// Takes a folder, or an id on the hub.
    pub fn open(name: &str, hub: &Hub, device: &Device) -> Result<Self> {
        Self::new(name, families::read(&hub.open(name)?, name)?, device)
    }

    /// Takes one that needs no converting.
    pub fn of_weights(
        name: &str,
        blueprint: Blueprint,
        weights: BTreeMap<String, Vec<f32>>,
        device: &Device,
    ) -> Result<Self> {
        Self::new(name, Converted { blueprint, weights, tokenizer: None, bicubic: false }, device)
    }

    fn new(
        name: &str,
        Converted { blueprint, mut weights, tokenizer, bicubic }: Converted,
        device: &Device,
    ) -> Result<Self> {
        let structure = serde_json::json!(blueprint).to_string();
        let parts = [structure.as_bytes(), tokenizer.as_deref().unwrap_or_default()];
        let identity =
            hex(&hash(parts.into_iter().chain(weights.values().map(|values| bytemuck::cast_slice(values))))[..16]);
        // A model file travels, and should not tell where its maker keeps things.
        let folder = std::path::Path::new(name);
        let shown = folder
            .file_name()
            .filter(|_| folder.exists())
            .map_or(name.into(), |last| last.to_string_lossy().into_owned());
        let header = Header { name: shown, identity, blueprint, bicubic };
        Self::restore(header, tokenizer, |name| weights.remove(name), device).map_err(unusable(name))
    }

    /// Puts an encoder together from its parts, or says what is wrong with them.
    pub fn restore(
        header: Header,
        tokenizer: Option<Vec<u8>>,
        weights: impl FnMut(&str) -> Option<Vec<f32>>,
        device: &Device,
    ) -> std::result::Result<Self, String> {
        if !header.identity.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("its identity is no hash".into());
        }
        let tokenizer = match header.blueprint {
            Blueprint::Text { vocabulary, length, .. } => {
                Some(Tokenizer::new(tokenizer.unwrap_or_default(), vocabulary, length)?)
            }
            _ => None,
        };
        let network = Pretrained::new(header.blueprint.clone(), weights, device)
            .map_err(|part| format!("{part} is missing or has the wrong size"))?;
        Ok(Self {
            header,
            network: network.into(),
            cache: Some(halflit_data::cache_folder().join("embeddings")),
            tokenizer,
        })
    }

    /// The pictures that it takes, unless it takes text.
    pub fn image_shape(&self) -> Option<ImageShape> {
        match self.header.blueprint {
            Blueprint::Text { .. } => None,
            Blueprint::Own { side, channels, .. } => Some(ImageShape::new(side, channels)),
            Blueprint::Vision { side, .. } | Blueprint::ResNet { side, .. } => {
                Some(ImageShape { bicubic: self.header.bicubic, ..ImageShape::new(side, 3) })
            }
        }
    }

    /// Its `tokenizer.json`, if it takes text.
    pub fn tokenizer(&self) -> Option<&[u8]> {
        self.tokenizer.as_ref().map(|tokenizer| &*tokenizer.file)
    }

    /// Each text's token ids.
    pub fn tokens(&self, texts: &[&str]) -> Result<Vec<Vec<u32>>> {
        let tokenizer = self.tokenizer.as_ref().ok_or_else(|| "it takes images, not text".to_owned());
        tokenizer.and_then(|tokenizer| tokenizer.split(texts)).map_err(unusable(&self.header.name))
    }
}

fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> cache::Key {
    parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
}
