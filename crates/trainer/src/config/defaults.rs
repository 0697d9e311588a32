//! Chooses the encoder and the recipe for some data, where the user has not.

use halflit_data::Form;
use halflit_encoders::{FOR_ANY_LANGUAGE, FOR_ENGLISH, FOR_PHOTOS};

use super::layer::Layer;
use super::settings::merge;
use super::{Config, Encoder};
use crate::Result;

/// Keys that only a method with a network heeds, by how they start.
const NETWORK_KEYS: [&str; 9] = [
    "model.name",
    "train.steps",
    "train.batch",
    "train.unlabeled_ratio",
    "train.ema",
    "optimizer.",
    "augment.",
    "method.threshold",
    "method.weight",
];

/// `asked` has the user's `data` and `model` keys, and `layers` all of them.
pub fn choose(form: Form, asked: &Config, layers: &[Layer]) -> Result<(Encoder, Vec<Layer>)> {
    // Whether the data may be mirrored is a fact about it, which a built-in set states itself.
    let keys = || {
        layers
            .iter()
            .filter(|layer| !layer.is_conditional())
            .flat_map(|layer| &layer.values)
            .map(|(key, _)| key)
            .filter(|key| *key != "augment.mirror")
    };
    let given = |start: &str| keys().any(|key| key.starts_with(start));
    let wants_pixels = asked.data.image_size.is_some() || (given("model.name") && asked.has_convolutions());
    let encoder = match (&asked.model.encoder, form) {
        (Encoder::Auto, Form::Photos) if !wants_pixels => Encoder::Named(FOR_PHOTOS.into()),
        (Encoder::Auto, Form::Text { multilingual }) => {
            Encoder::Named(if multilingual { FOR_ANY_LANGUAGE } else { FOR_ENGLISH }.into())
        }
        (Encoder::Auto, _) => Encoder::None,
        (named, _) => named.clone(),
    };
    let kind = match form {
        _ if asked.model.finetune.0 > 0 => "finetune",
        Form::Text { .. } => "embeddings",
        _ if encoder != Encoder::None => "embeddings",
        Form::Table if asked.data.image_size.is_none() => "table",
        _ => "images",
    };
    let mut recipe = if asked.tuned { Layer::read(format!("default_{kind}").as_ref(), None)? } else { Vec::new() };
    if kind != "images" && NETWORK_KEYS.into_iter().any(given) {
        recipe.push(Layer::of_key("the defaults", "method.name", "fixmatch"));
    }
    Ok((encoder, recipe))
}

impl Config {
    /// The same run on the labels alone, with the keys that the defaults for such data give that method.
    ///
    /// Tiers are not evaluated again and the model stays the run's, so the result is the same on every device.
    pub(crate) fn for_labels_alone(&self, on_embeddings: bool) -> Self {
        let kind = match () {
            () if self.model.finetune.0 > 0 => "finetune",
            () if self.has_convolutions() => "images",
            () if on_embeddings => "embeddings",
            () => "table",
        };
        let own = Layer::new("the run", toml::Table::try_from(self).expect("a config that came from TOML"), None);
        let mut recipe = Layer::read(format!("default_{kind}").as_ref(), None).expect("a built-in recipe");
        recipe.iter_mut().for_each(|layer| layer.values.retain(|(key, _)| key != "model.name"));
        let layers = [own, Layer::of_key("the verdict", "method.name", "labels-only")].into_iter();
        merge(&Vec::from_iter(layers.chain(recipe.into_iter().filter(|layer| layer.only_for.is_some()))))
            .expect("keys that were checked")
    }
}
