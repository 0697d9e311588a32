//! Adds a method, model, augmentation or data set from another crate. `docs/extending.md` is the guide.
//!
//! Call these before any config is read. A method's keys are those of `[method]`; each other part has a table of its
//! own name. Each function panics if the name is taken, or is not made of lower-case letters, digits and dashes.

mod registry;

use std::sync::{Arc, LazyLock};

pub use halflit_augment as augment;
use halflit_augment::Augmentation;
pub use halflit_data as data;
use halflit_data::{Builtin, Provider};
pub use halflit_methods as methods;
use halflit_methods::MethodKeys;
pub use halflit_methods::keys;
pub use halflit_models as models;
use halflit_models::{Architecture, Structure};
pub(crate) use registry::Registry;
pub use registry::{Chosen, Keys};
pub use {burn, rand};

use crate::Config;
use crate::config::MethodConfig;

macro_rules! built_in {
    ($($name:literal => $module:ident,)*) => {
        LazyLock::new(|| {
            let registry = Registry::<dyn MethodKeys>::new();
            $(registry.add($name, |keys: methods::$module::Keys| Arc::new(keys));)*
            registry
        })
    };
}

pub(crate) static METHODS: LazyLock<Registry<dyn MethodKeys>> = built_in! {
    "labels-only" => labels_only,
    "pseudo-label" => pseudo_label,
    "pi-model" => pi_model,
    "mean-teacher" => mean_teacher,
    "vat" => vat,
    "mixmatch" => mixmatch,
    "remixmatch" => remixmatch,
    "uda" => uda,
    "fixmatch" => fixmatch,
    "flexmatch" => flexmatch,
    "adamatch" => adamatch,
    "freematch" => freematch,
    "softmatch" => softmatch,
    "comatch" => comatch,
    "simmatch" => simmatch,
    "simclr" => simclr,
};
pub(crate) static MODELS: Registry<dyn Structure> = Registry::new();
pub(crate) static AUGMENTATIONS: Registry<dyn Augmentation> = Registry::new();
pub(crate) static DATA_SETS: Registry<dyn Provider> = Registry::new();

/// Adds a method, for `--method NAME`.
pub fn method<K: Keys + MethodKeys>(name: &'static str) {
    check(name, MethodConfig::names().contains(&name));
    METHODS.add(name, |keys: K| Arc::new(keys));
}

/// Adds a model, for `--model NAME`.
pub fn model<K: Keys + Structure>(name: &'static str) {
    check(name, is_key(name) || name.parse::<Architecture>().is_ok());
    MODELS.add(name, |keys: K| Arc::new(keys));
}

/// Adds an augmentation, for `augment.extra`.
pub fn augmentation<K: Keys + Augmentation>(name: &'static str) {
    check(name, is_key(name));
    AUGMENTATIONS.add(name, |keys: K| Arc::new(keys));
}

/// Adds a data set, which every command then takes as `DATA`.
pub fn data_set<K: Keys + Provider>(name: &'static str) {
    check(name, is_key(name) || Builtin::named(name).is_some());
    DATA_SETS.add(name, |keys: K| Arc::new(keys));
}

fn is_key(name: &str) -> bool {
    ["extends", "when"].contains(&name) || serde_json::json!(Config::default()).get(name).is_some()
}

fn check(name: &str, is_taken: bool) {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    assert!(is_plain && !name.is_empty(), "the name {name:?} is not made of lower-case letters, digits and dashes");
    assert!(!is_taken, "the name {name:?} is taken");
}
