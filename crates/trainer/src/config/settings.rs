//! Lays defaults, a config file, `--set` and flags over one another.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use halflit_data::{Builtin, Provider, Source};
use halflit_methods::range::Count;
use halflit_ranks as ranks;
use toml::{Table, Value};

use super::keys::{self, Checker};
use super::layer::Layer;
use super::tier::{self, DeviceClass};
use super::{Config, Encoder, MethodConfig, ModelName, defaults};
use crate::compute::Compute;
use crate::error::invalid;
use crate::extend::AUGMENTATIONS;
use crate::{Error, Result, run_folder};

pub const LENGTH_KEYS: [&str; 4] = ["train.steps", "train.budget", "train.plan", "verdict.plan"];

/// What a user asked for, in rising precedence: a config, assignments, and keys set directly.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    config: Option<PathBuf>,
    assignments: Vec<String>,
    keys: Table,
    /// By the key that each stands for.
    provided: Vec<(String, Arc<dyn Provider>)>,
    may_lack_labels: bool,
    tier_mode: TierMode,
}

/// How `[[tier]]` tables are resolved.
#[derive(Clone, Debug, Default)]
enum TierMode {
    /// By their conditions, unless a run is resumed.
    #[default]
    Evaluate,
    Ignore,
    /// To the values with which the run in this directory began.
    PinToRun(PathBuf),
}

impl Settings {
    /// Starts from a TOML file or an embedded recipe.
    pub fn config(self, name: impl Into<PathBuf>) -> Self {
        Self { config: Some(name.into()), ..self }
    }

    /// Adds `key=value`. The value is TOML or, failing that, text.
    pub fn assign(mut self, assignment: impl Into<String>) -> Self {
        self.assignments.push(assignment.into());
        self
    }

    /// Sets a dotted key.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.keys.insert(key.into(), value.into());
        self
    }

    /// Sets a dotted key to a path.
    pub fn path(self, key: &str, path: impl AsRef<Path>) -> Self {
        self.set(key, path.as_ref().to_string_lossy().as_ref())
    }

    /// Sets `data.source`, `data.test` or `data.val` to data that is in no file.
    pub fn provide(mut self, key: &str, data: Arc<dyn Provider>) -> Self {
        self.provided.push((key.into(), data));
        self
    }

    /// For a command that does not train: a table need have no label column.
    pub fn without_labels(self) -> Self {
        Self { may_lack_labels: true, ..self }
    }

    /// For a command that does not train: `[[tier]]` tables are ignored, so resolving opens no GPU.
    pub fn without_tiers(self) -> Self {
        Self { tier_mode: TierMode::Ignore, ..self }
    }

    /// Resolves tiers as resuming the run in `directory` does.
    pub(crate) fn with_tiers_of_run(self, directory: &Path) -> Self {
        Self { tier_mode: TierMode::PinToRun(directory.into()), ..self }
    }

    /// Checks the keys and returns the config for a run. Looks at what kind of data there is, and at a table's first rows.
    ///
    /// Opens the device if a `[[tier]]` table makes some value depend on it.
    pub fn resolve(&self) -> Result<Config> {
        let (command_line, mut layers) = (self.command_line()?, self.files()?);
        if let Some(source) = last(&command_line, "data.source") {
            layers.extend(known_about(source));
        }
        layers.extend(command_line);
        if last(&layers, "resume") == Some(&Value::Boolean(true)) {
            let source =
                last(&layers, "data.source").and_then(Value::as_str).filter(|_| last(&layers, "out").is_none());
            if let Some(run) = source.filter(|source| run_folder::is_run(source.as_ref())) {
                invalid!("{run} is a run, not data. To continue it, use --resume --out {run}");
            }
            let out =
                last(&layers, "out").and_then(Value::as_str).map_or_else(run_folder::latest, |out| Ok(out.into()))?;
            layers.insert(0, Layer::of_key("--resume", "out", out.to_string_lossy().as_ref()));
            if let Some(first) = run_folder::first_config(&out)?.filter(|_| self.config.is_none()) {
                layers.insert(0, Layer::new(format!("the run in {}", out.display()), first, None));
            }
        }
        let (encoder, mut all) = self.defaults_under(&layers)?;
        all.append(&mut layers);
        let mut config = self.merge_with_tiers(&all)?;
        config.model.encoder = encoder;
        let builtin = config.data.source.as_deref().and_then(Path::to_str).and_then(Builtin::named);
        let usual = builtin.and_then(Builtin::usual_labels_per_class).map(Count);
        config.data.labels_per_class = config.data.labels_per_class.or(usual);
        config.train.ranks = config.train.ranks.or((ranks::count() > 1).then(|| Count(ranks::count())));
        config.check()?;
        Ok(config)
    }

    /// Checks the keys and returns them over the plain defaults, for commands that do not train.
    pub fn resolve_keys(&self) -> Result<Config> {
        self.merge(&self.command_line()?)
    }

    /// The seed alone, for which no data need be named.
    pub(crate) fn seed(&self) -> Result<u64> {
        let layers = [self.files()?, self.command_line()?.into()].concat();
        let seed = last(&layers, "seed").map(|seed| Layer::of_key("the settings", "seed", seed.clone()));
        Ok(merge(seed.as_slice())?.seed)
    }

    fn files(&self) -> Result<Vec<Layer>> {
        self.config.as_ref().map_or(Ok(Vec::new()), |name| Layer::read(name, Some(Path::new(""))))
    }

    fn command_line(&self) -> Result<[Layer; 2]> {
        let mut assigned = Table::new();
        for assignment in &self.assignments {
            let Some((key, value)) = assignment.split_once('=') else {
                invalid!("--set {assignment} has no value. Write it as key=value, as in --set train.batch=32.");
            };
            assigned.insert(key.trim().into(), parse_value(value));
        }
        let here = Some(Path::new(""));
        let mut flags = Layer::new("the command line", self.keys.clone(), here);
        flags.values.extend(self.provided.iter().map(|(key, _)| (key.clone(), in_memory(key).into())));
        Ok([Layer::new("--set", assigned, here), flags])
    }

    fn merge(&self, layers: &[Layer]) -> Result<Config> {
        let mut config = merge(layers)?;
        config.added.provided = self.provided.iter().map(|(key, data)| (in_memory(key), data.clone())).collect();
        Ok(config)
    }

    fn merge_with_tiers(&self, layers: &[Layer]) -> Result<Config> {
        let base = self.merge(layers)?;
        let resumed_directory = match &self.tier_mode {
            _ if layers.iter().all(|layer| layer.tier.is_none()) => return Ok(base),
            TierMode::Ignore => return Ok(base),
            TierMode::Evaluate => base.out.as_deref().filter(|_| base.resume),
            TierMode::PinToRun(directory) => Some(directory.as_path()),
        };
        if let Some(initial_config) = resumed_directory.map(run_folder::first_config).transpose()?.flatten() {
            return self.merge(&tier::pin_tiers(layers, &base, &Layer::new("the run", initial_config, None)));
        }
        let classify_device = |config: &Config| {
            Ok(if Compute::open_for_training(config)?.has_tensor_cores { DeviceClass::Gpu } else { DeviceClass::Cpu })
        };
        tier::merge_matching(layers, &base, |layers| self.merge(layers), classify_device)
    }

    /// The encoder to use, and the recipes that go under these layers.
    fn defaults_under(&self, layers: &[Layer]) -> Result<(Encoder, Vec<Layer>)> {
        let Some(source) = last(layers, "data.source").and_then(Value::as_str) else {
            // A misspelt key may be the reason.
            merge(layers)?;
            if let (Some(Value::Boolean(true)), Some(out)) = (last(layers, "resume"), last(layers, "out")) {
                invalid!("no run has begun in {out}. Give the original command again; what it had encoded is kept.");
            }
            invalid!(
                "no data is given. Name a folder, a file or a built-in set, or a recipe as in --config fixmatch_digits.toml."
            );
        };
        if source.ends_with(&in_memory("data.source")) && self.provided.is_empty() {
            invalid!("that run's data came from a program's memory. Save it to a file, and give that as DATA.");
        }
        // Which other keys there are depends on the method, which is yet to be chosen.
        let mut deciding = Vec::from_iter(layers.iter().filter(|layer| !layer.is_conditional()).cloned());
        deciding.iter_mut().for_each(|layer| layer.values.retain(|(key, _)| !key.starts_with("method.")));
        let asked = self.merge(&deciding)?;
        let mut options = asked.read_options();
        options.may_lack_labels |= self.may_lack_labels;
        defaults::choose(Source::find(source.as_ref(), &options)?.form(&options)?, &asked, layers)
    }
}

/// TOML or, failing that, text.
pub fn parse_value(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| text.into())
}

fn last<'a>(layers: &'a [Layer], key: &str) -> Option<&'a Value> {
    layers.iter().rev().find_map(|layer| layer.get(key))
}

/// A built-in set that replaces a recipe's source knows better than the recipe whether it may be mirrored.
fn known_about(source: &Value) -> Option<Layer> {
    let builtin = Builtin::named(source.as_str()?)?;
    Some(Layer::of_key(builtin.name(), "augment.mirror", builtin.may_mirror()))
}

/// What a config calls the data that was provided for a key.
fn in_memory(key: &str) -> String {
    format!("<{key} in memory>")
}

pub fn merge(layers: &[Layer]) -> Result<Config> {
    let default_method = Value::from(MethodConfig::default().name());
    let named = layers.iter().rev().find_map(|layer| Some((layer.get("method.name")?, layer.origin.as_str())));
    let (method, origin) = named.unwrap_or((&default_method, ""));
    let checker = Checker::new(method, origin)?;

    let mut merged = BTreeMap::from([("method.name", method.clone())]);
    let applies = |layer: &&Layer| layer.tier.is_none() && layer.only_for.as_ref().is_none_or(|name| name == method);
    for layer in layers.iter().filter(applies) {
        match (layer.get("train.steps"), layer.get("train.budget")) {
            (Some(_), Some(_)) => invalid!("{} gives both steps and a budget. Keep one of them.", layer.origin),
            (None, None) => {}
            _ => merged.retain(|key, _| !LENGTH_KEYS.contains(key)),
        }
        // Settings made for another method mean something else, or nothing.
        let for_another_method = layer.get("method.name").is_some_and(|name| name != method);
        for (key, value) in layer.values.iter().filter(|(key, _)| !(for_another_method && key.starts_with("method."))) {
            match checker.check(key, value, &layer.origin)? {
                Some(value) => merged.insert(key, value),
                None => merged.remove(key.as_str()),
            };
        }
    }
    keys::parse(merged.iter().map(|(key, value)| (*key, value))).map_err(Error::Invalid)
}

impl Config {
    /// Checks what no single key's type can.
    pub(crate) fn check(&self) -> Result<()> {
        let train = &self.train;
        if train.steps.is_some() == train.budget.is_some() || train.budget.is_some_and(|budget| budget.0.is_zero()) {
            invalid!("a run needs one length. Give either --steps or a --budget above zero.");
        }
        if !train.plan.is_empty() && !crate::deep::Plan::is_sound(&train.plan, train.steps.map(|steps| steps.0 as u64))
        {
            invalid!("train.plan is not one that a run of train.steps steps wrote. Remove it.");
        }
        if self.data.val.is_some() && self.data.val_share.0 > 0.0 {
            invalid!("both --val and data.val_share are given. Keep one of them.");
        }
        let has_encoder = matches!(self.model.encoder, Encoder::Named(_));
        if has_encoder && self.data.image_size.is_some() {
            invalid!("an encoder takes pictures at a size of its own. Remove data.image_size, or use --encoder none.");
        }
        let can_tune = has_encoder
            && matches!(self.method, MethodConfig::Deep(_))
            && self.model.name == ModelName::BuiltIn(halflit_models::Architecture::Linear);
        if self.model.finetune.0 > 0 && !can_tune {
            invalid!(
                "model.finetune needs an encoder, the linear model, and a method with a network, such as fixmatch."
            );
        }
        if self.model.finetune.0 > 0 && self.data.foreign {
            invalid!("data.foreign needs features that stay as they are. Remove it, or model.finetune.");
        }
        if let Some(name) = self.augment.extra.0.iter().find(|name| AUGMENTATIONS.find(name).is_none()) {
            invalid!("augment.extra names {name:?}, which this program has not added. Correct or remove it.");
        }
        let baseline = &self.verdict.plan;
        if baseline.last().is_some_and(|leg| !crate::deep::Plan::is_sound(baseline, Some(leg[1]))) {
            invalid!("verdict.plan is not one that a run wrote. Remove it.");
        }
        Ok(())
    }

    /// The same, with an encoder that only gives features.
    pub(crate) fn on_features(&self) -> Self {
        let mut config = self.clone();
        config.model.finetune.0 = 0;
        config
    }
}
