//! Reads a published model, by the family that its `config.json` names.

mod bert;
mod resnet;
mod vit;

use std::collections::BTreeMap;

use halflit_data::hub::Repository;
use halflit_data::{Error, Result};
use halflit_models::{Blueprint, Stack};
use serde_json::Value;

use crate::weights::{Reason, Weights};

const FAMILIES: &str = "BERT, RoBERTa, XLM-RoBERTa, DistilBERT, ViT, DINOv2 and ResNet";
const IMAGENET_COLOURS: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
/// Pillow's number for the filter.
const BICUBIC: u64 = 3;

/// A model in Halflit's terms.
pub struct Converted {
    pub blueprint: Blueprint,
    pub weights: BTreeMap<String, Vec<f32>>,
    /// The `tokenizer.json` of a text model.
    pub tokenizer: Option<Vec<u8>>,
    /// Whether its pictures were resized bicubically.
    pub bicubic: bool,
}

/// A model's JSON files. One that it lacks is null.
#[derive(Default)]
struct Settings {
    config: Value,
    /// Of an image model.
    preprocessor: Value,
    /// These are sentence-transformers'.
    modules: Value,
    pooling: Value,
    sentences: Value,
    tokenizer: Value,
}

pub fn unusable(name: &str) -> impl Fn(Reason) -> Error {
    move |reason| {
        Error::Invalid(format!("cannot use the encoder {name}: {reason}. Choose another --encoder, or --encoder none."))
    }
}

pub fn read(repository: &Repository, name: &str) -> Result<Converted> {
    let optional = |file: &str| -> Result<Option<Vec<u8>>> {
        repository
            .file(file)?
            .map(|path| std::fs::read(&path).map_err(|source| Error::Read { path, source }))
            .transpose()
    };
    let needed = |file: &str| optional(file)?.ok_or_else(|| unusable(name)(format!("it has no {file}")));
    let json = |file: &str| {
        let parsed = optional(file)?.map_or(Ok(Value::Null), |bytes| serde_json::from_slice(&bytes));
        parsed.map_err(|error| unusable(name)(format!("its {file} is damaged ({error})")))
    };

    let mut settings = Settings { config: json("config.json")?, ..Settings::default() };
    type Convert = fn(&Settings, &mut Weights) -> std::result::Result<Blueprint, Reason>;
    let (convert, is_text): (Convert, _) = match settings.family() {
        "bert" | "roberta" | "xlm-roberta" | "distilbert" => (bert::convert, true),
        "vit" | "dinov2" => (vit::convert, false),
        "resnet" | "resnet18" | "resnet34" | "resnet50" | "resnet101" | "resnet152" => (resnet::convert, false),
        "" => return Err(unusable(name)("it has no config.json that names its model_type".into())),
        other => return Err(unusable(name)(format!("it is of the family {other}, and Halflit reads {FAMILIES}"))),
    };
    if is_text {
        [settings.modules, settings.sentences] = [json("modules.json")?, json("sentence_bert_config.json")?];
        let pooling = settings.module_kinds().position(|kind| kind == "Pooling");
        let folder = pooling.and_then(|place| settings.modules[place]["path"].as_str()).unwrap_or("1_Pooling");
        settings.pooling = json(&format!("{folder}/config.json"))?;
        // Its later releases keep the length only here.
        if settings.modules.is_array() && settings.sentences["max_seq_length"].is_null() {
            settings.tokenizer = json("tokenizer_config.json")?;
        }
    } else {
        settings.preprocessor = json("preprocessor_config.json")?;
    }
    let tokenizer = is_text.then(|| needed("tokenizer.json")).transpose()?;
    if settings.sentences["do_lower_case"] == true && !lowers_case(&json("tokenizer.json")?["normalizer"]) {
        return Err(unusable(name)("Halflit has no do_lower_case outside the tokenizer".into()));
    }
    let missing =
        || unusable(name)("it has no model.safetensors, and weights in shards or pickles are not read".into());
    let file = optional("model.safetensors")?.ok_or_else(missing)?;
    let mut weights = Weights::new(&file).map_err(unusable(name))?;
    let blueprint = convert(&settings, &mut weights).map_err(unusable(name))?;
    let bicubic = settings.preprocessor["resample"] == BICUBIC || settings.timm()["interpolation"] == "bicubic";
    Ok(Converted { blueprint, weights: weights.converted, tokenizer, bicubic })
}

fn lowers_case(normalizer: &Value) -> bool {
    let mut parts = normalizer["normalizers"].as_array().into_iter().flatten();
    normalizer["lowercase"] == true || normalizer["type"] == "Lowercase" || parts.any(lowers_case)
}

impl Settings {
    /// The class of each of sentence-transformers' modules.
    fn module_kinds(&self) -> impl Iterator<Item = &str> {
        let modules = self.modules.as_array().into_iter().flatten();
        modules.map(|module| module["type"].as_str().and_then(|path| path.rsplit('.').next()).unwrap_or_default())
    }

    fn family(&self) -> &str {
        self.config["model_type"].as_str().or(self.config["architecture"].as_str()).unwrap_or_default()
    }

    /// Where timm's models keep what others have in a preprocessor's file.
    fn timm(&self) -> &Value {
        &self.config["pretrained_cfg"]
    }

    /// A size that families have different names for.
    fn size(&self, names: &[&str]) -> std::result::Result<usize, Reason> {
        let size = names.iter().find_map(|&name| self.config[name].as_u64()).filter(|&size| size > 0);
        size.map(|size| size as usize).ok_or_else(|| format!("its config.json lacks {}", names[0]))
    }

    /// Refuses a setting that would make Halflit's network compute something else.
    fn expect(&self, key: &str, usual: impl Into<Value>) -> std::result::Result<(), Reason> {
        match &self.config[key] {
            other if other.is_null() || *other == usual.into() => Ok(()),
            other => Err(format!("Halflit has no networks with {key} = {other}")),
        }
    }

    fn stack(&self, hidden: usize, first_token: bool) -> std::result::Result<Stack, Reason> {
        ["hidden_act", "activation"].into_iter().try_for_each(|key| self.expect(key, "gelu"))?;
        Ok(Stack {
            depth: self.size(&["num_hidden_layers", "n_layers"])?,
            width: self.size(&["hidden_size", "dim"])?,
            heads: self.size(&["num_attention_heads", "n_heads"])?,
            epsilon: self.config["layer_norm_eps"].as_f64().unwrap_or(1e-12) as f32,
            hidden,
            first_token,
        })
    }

    /// The side of the pictures that the network is given.
    fn side(&self) -> usize {
        let (crop, size) = (&self.preprocessor["crop_size"], &self.preprocessor["size"]);
        let stated = [
            &crop["height"],
            crop,
            &size["height"],
            &size["shortest_edge"],
            size,
            &self.timm()["input_size"][1],
            &self.config["image_size"],
        ];
        stated.into_iter().find_map(Value::as_u64).unwrap_or(224) as usize
    }

    /// Adds the scale and shift that take bytes to what the network was trained on.
    fn put_colours(&self, weights: &mut Weights) {
        let usual = if self.family() == "vit" { [[0.5; 3]; 2] } else { IMAGENET_COLOURS };
        let [mean, deviation] =
            [("image_mean", "mean", usual[0]), ("image_std", "std", usual[1])].map(|(key, timm_key, usual)| {
                let stated = [&self.preprocessor[key], &self.timm()[timm_key]];
                let read = |value: &Value| {
                    value.as_f64().map(|all| [all as f32; 3]).or_else(|| serde_json::from_value(value.clone()).ok())
                };
                stated.into_iter().find_map(read).unwrap_or(usual)
            });
        let (mean, deviation) =
            if self.preprocessor["do_normalize"] == false { ([0.0; 3], [1.0; 3]) } else { (mean, deviation) };
        let divisor = self.preprocessor["rescale_factor"].as_f64().map_or(255.0, |factor| factor.recip() as f32);
        let divisor = if self.preprocessor["do_rescale"] == false { 1.0 } else { divisor };
        weights.put("colours.scale", deviation.iter().map(|deviation| 1.0 / (divisor * deviation)).collect());
        weights.put("colours.shift", mean.iter().zip(deviation).map(|(mean, deviation)| -mean / deviation).collect());
    }
}

/// What a family calls the parts of a transformer's block.
struct BlockNames {
    /// Followed by the block's number.
    block: &'static str,
    attention_in: [&'static str; 3],
    attention_out: &'static str,
    attention_norm: &'static str,
    expand: &'static str,
    contract: &'static str,
    feed_norm: &'static str,
}

impl BlockNames {
    fn convert(
        &self,
        settings: &Settings,
        weights: &mut Weights,
        first_token: bool,
    ) -> std::result::Result<Stack, Reason> {
        let [hidden, _] = weights.shape(&format!("{}.0.{}.weight", self.block, self.expand))?;
        let stack = settings.stack(hidden, first_token)?;
        for index in 0..stack.depth {
            let (ours, theirs) =
                (|part| format!("block{index}.{part}"), |part| format!("{}.{index}.{part}", self.block));
            weights.linear(&ours("attention_in"), &self.attention_in.map(theirs))?;
            for (part, source) in
                [("attention_out", self.attention_out), ("expand", self.expand), ("contract", self.contract)]
            {
                weights.linear(&ours(part), &[theirs(source)])?;
            }
            weights.norm(&ours("attention_norm"), &theirs(self.attention_norm))?;
            weights.norm(&ours("feed_norm"), &theirs(self.feed_norm))?;
        }
        Ok(stack)
    }
}
