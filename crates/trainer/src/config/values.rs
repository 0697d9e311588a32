//! Config values that are words, not numbers.

use std::time::Duration;

use halflit_models::Architecture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::extend::MODELS;

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$word_doc:meta])* $word:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ::schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($(#[$word_doc])* $word,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    };
}
pub(super) use words;

words! {
    /// Where to compute.
    Device {
        /// For work that is faster on a GPU, the first of CUDA and wgpu whose GPU passes a self-test; else the CPU.
        Auto,
        /// The CPU, with Halflit's kernels.
        Cpu,
        /// A GPU through wgpu.
        Wgpu,
        /// A GPU through CUDA.
        Cuda,
        /// Burn's ndarray backend.
        Ndarray,
    }
}

words! {
    /// The arithmetic.
    Precision {
        /// What the device's tensor cores take, else f32.
        Auto,
        /// 32-bit floats.
        F32,
        /// 16-bit brain floats.
        Bf16,
        /// 16-bit IEEE floats.
        F16,
    }
}

/// A pretrained encoder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoder {
    /// One that suits the data. [`super::Settings::resolve`] replaces this with its choice.
    Auto,
    /// None.
    None,
    /// An id on the Hugging Face hub, or a folder.
    #[serde(untagged)]
    Named(String),
}

/// A network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(into = "String")]
#[schemars(with = "String")]
pub enum ModelName {
    /// One of Halflit's.
    BuiltIn(Architecture),
    /// One that another crate has added.
    Added(&'static str),
}

impl<'de> Deserialize<'de> for ModelName {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let added = MODELS.names().into_iter().map(|name| format!("; or {name}"));
        let unknown = |expected| serde::de::Error::custom(added.fold(expected, |all: String, more| all + &more));
        MODELS
            .find(&name)
            .map_or_else(|| name.parse().map(Self::BuiltIn).map_err(unknown), |entry| Ok(Self::Added(entry.name)))
    }
}

impl From<ModelName> for String {
    fn from(model: ModelName) -> Self {
        match model {
            ModelName::BuiltIn(architecture) => architecture.into(),
            ModelName::Added(name) => name.into(),
        }
    }
}

/// Names, written as a list or with commas between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Names(pub Vec<String>);

impl JsonSchema for Names {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Names".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["array", "string", "integer"], "items": { "type": ["string", "integer"] } })
    }
}

impl TryFrom<toml::Value> for Names {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let name = |value: toml::Value| match value {
            toml::Value::String(name) => Ok(name),
            toml::Value::Integer(position) => Ok(position.to_string()),
            _ => Err("expected names or positions"),
        };
        Ok(Self(match value {
            toml::Value::Array(list) => list.into_iter().map(name).collect::<Result<_, _>>()?,
            one => name(one)?.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect(),
        }))
    }
}

words! {
    /// A labels-only model without a network.
    Baseline {
        /// With C = 1.
        LogisticRegression,
        /// The seven nearest labels, weighted by their distance.
        NearestNeighbours,
    }
}

words! {
    /// How features are scaled.
    Scale {
        /// Each column or colour channel to mean 0 and standard deviation 1.
        Standard,
        /// Columns as they are, and pixels from 0 to 1.
        None,
    }
}

words! {
    /// The update rule.
    Optimizer {
        /// Nesterov SGD.
        Sgd,
        /// Muon for convolutions and hidden layers, and SGD for the rest.
        Muon,
    }
}

words! {
    /// How the learning rate falls.
    Schedule {
        /// cos(7π·progress/16), as in FixMatch, which ends at a fifth.
        Cosine,
        /// In a straight line to zero.
        Linear,
    }
}

/// A duration, written like `90s`, `5m` or `1h 30m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Time(pub Duration);

impl TryFrom<String> for Time {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // humantime reads `M` as months, which nobody means.
        let text = text.to_lowercase();
        let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        bare.or_else(|| humantime::parse_duration(&text).ok()).map(Self).ok_or("expected a time such as 90s, 5m or 2h")
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_duration(time.0).to_string()
    }
}

/// The character between a table's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Separator(pub u8);

impl TryFrom<String> for Separator {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            &[byte] => Ok(Self(byte)),
            _ => Err("expected one character, or tab"),
        }
    }
}

impl From<Separator> for String {
    fn from(separator: Separator) -> Self {
        char::from(separator.0).to_string()
    }
}
