//! `[[tier]]` tables: keys that apply only for some device class, methods or run length.

use std::path::Path;
use std::time::Duration;

use halflit_methods::range::Count;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::keys::{Checker, flatten};
use super::layer::{Layer, TABLES_BY_METHOD, may_be_conditional};
use super::settings::LENGTH_KEYS;
use super::{Config, MethodConfig, Time};
use crate::Result;
use crate::error::invalid;

/// The class of the device that training runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceClass {
    /// Any device that is not of the class `Gpu`.
    Cpu,
    /// A hardware GPU with tensor cores.
    Gpu,
}

/// A tier applies if all of its conditions hold.
#[derive(Clone, Debug)]
pub struct Conditions {
    device: Option<DeviceClass>,
    methods: Option<Vec<String>>,
    min_budget: Option<Duration>,
    min_steps: Option<usize>,
}

impl Conditions {
    /// Removes the conditions from `table`.
    fn take_from(table: &mut Table, origin: &str) -> Result<Self> {
        // A bare number is seconds, as in `train.budget`.
        if let Some(seconds @ (Value::Integer(_) | Value::Float(_))) = table.get_mut("min_budget") {
            *seconds = seconds.to_string().into();
        }
        let conditions = Self {
            device: take_value(table, "device", r#""cpu" or "gpu""#, origin)?,
            methods: take_value(table, "methods", r#"a list of methods, such as ["fixmatch"]"#, origin)?,
            min_budget: take_value(table, "min_budget", r#"a time such as "2m""#, origin)?.map(|Time(time)| time),
            min_steps: take_value::<Count<1>>(table, "min_steps", "a positive integer", origin)?.map(|steps| steps.0),
        };
        if conditions.methods.as_ref().is_some_and(Vec::is_empty) {
            invalid!("methods is empty in {origin}. List at least one method, or remove it to match all.");
        }
        Ok(conditions)
    }

    fn matches_method(&self, config: &Config) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.iter().any(|method| method == config.method.name()))
    }

    fn matches_length(&self, config: &Config) -> bool {
        (self.min_budget.is_none() && self.min_steps.is_none())
            || config.train.budget.zip(self.min_budget).is_some_and(|(budget, min_budget)| budget.0 >= min_budget)
            || config.train.steps.zip(self.min_steps).is_some_and(|(steps, min_steps)| steps.0 >= min_steps)
    }

    fn matches(&self, config: &Config, device: DeviceClass) -> bool {
        self.device.is_none_or(|class| class == device) && self.matches_method(config) && self.matches_length(config)
    }
}

fn take_value<T: DeserializeOwned>(table: &mut Table, key: &str, expected: &str, origin: &str) -> Result<Option<T>> {
    let Some(value) = table.remove(key) else { return Ok(None) };
    match value.clone().try_into() {
        Ok(parsed) => Ok(Some(parsed)),
        Err(_) => invalid!("bad value {key} = {value} in {origin}: expected {expected}."),
    }
}

/// Parses the `tier` array of the file whose own keys are `file`. Every tier is validated, even if it will not match.
pub fn parse_tiers(tiers: Value, file: &Layer, directory: Option<&Path>) -> Result<Vec<Layer>> {
    let Ok(tables) = tiers.try_into::<Vec<Table>>() else {
        invalid!("bad value of tier in {}: expected an array of tables, each headed [[tier]].", file.origin);
    };
    let mut layers = Vec::new();
    for (index, mut table) in tables.into_iter().enumerate() {
        let origin = format!("[[tier]] {} of {}", index + 1, file.origin);
        let conditions = Conditions::take_from(&mut table, &origin)?;
        let mut layer = Layer::new(origin, table, directory);
        // Without `methods`, the `method` keys are for the method that the file names, like the file's own.
        let file_method = file.get("method.name").and_then(Value::as_str).map(|name| vec![name.to_owned()]);
        let methods = conditions.methods.clone().or(file_method);
        validate_keys(&layer, methods.as_deref())?;
        let method_keys = Vec::from_iter(layer.values.extract_if(.., |(key, _)| key.starts_with("method.")));
        let method_conditions = Conditions { methods, ..conditions.clone() };
        layers.push(Layer { values: method_keys, tier: Some(method_conditions), ..layer.clone() });
        layers.push(Layer { tier: Some(conditions), ..layer });
    }
    Ok(layers)
}

fn validate_keys(Layer { origin, values, .. }: &Layer, methods: Option<&[String]>) -> Result<()> {
    for (key, _) in values {
        if !may_be_conditional(key) || LENGTH_KEYS.contains(&key.as_str()) {
            invalid!(
                "`{key}` is not allowed in {origin}. A tier has the conditions device, methods, min_budget and \
                 min_steps, and keys of the tables {}, except those that set the method, the encoder or the length.",
                TABLES_BY_METHOD.join(", ")
            );
        }
        if key.starts_with("method.") && methods.is_none() {
            invalid!("`{key}` in {origin} depends on the method. Add methods = [...] to the tier.");
        }
    }
    let default_methods = [MethodConfig::default().name().to_owned()];
    for method in methods.unwrap_or(&default_methods) {
        let checker = Checker::new(&method.as_str().into(), origin)?;
        values.iter().try_for_each(|(key, value)| checker.check(key, value, origin).map(drop))?;
    }
    Ok(())
}

/// Merges `layers` with the tiers that match `base`, their config without tiers.
///
/// `classify_device` gets the config for a GPU, and is called only if the device class changes some value.
pub fn merge_matching(
    layers: &[Layer],
    base: &Config,
    merge: impl Fn(&[Layer]) -> Result<Config>,
    classify_device: impl FnOnce(&Config) -> Result<DeviceClass>,
) -> Result<Config> {
    let merge_for = |device| merge(&activate_tiers(layers, |conditions| conditions.matches(base, device)));
    let (cpu_config, gpu_config) = (merge_for(DeviceClass::Cpu)?, merge_for(DeviceClass::Gpu)?);
    let uses_gpu_config =
        flatten(&cpu_config) != flatten(&gpu_config) && classify_device(&gpu_config)? == DeviceClass::Gpu;
    Ok(if uses_gpu_config { gpu_config } else { cpu_config })
}

/// Gives each key that a tier can set its value in `initial_config`, with which a resumed run began.
pub fn pin_tiers(layers: &[Layer], base: &Config, initial_config: &Layer) -> Vec<Layer> {
    let mut layers = layers.to_vec();
    for (key, value) in layers.iter_mut().filter(|layer| layer.tier.is_some()).flat_map(|layer| &mut layer.values) {
        *value = initial_config.get(key).cloned().unwrap_or_else(|| "default".into());
    }
    // After a change of method, which resuming rejects later, the initial `method` keys mean something else.
    let has_same_method = initial_config.get("method.name").and_then(Value::as_str) == Some(base.method.name());
    activate_tiers(&layers, |conditions| has_same_method && conditions.matches_method(base))
}

/// Removes the conditions of the selected tiers. `merge` skips layers that still have theirs.
fn activate_tiers(layers: &[Layer], is_selected: impl Fn(&Conditions) -> bool) -> Vec<Layer> {
    let mut layers = layers.to_vec();
    for layer in &mut layers {
        layer.tier.take_if(|conditions| is_selected(conditions));
    }
    layers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::merge;

    #[test]
    fn the_device_class_selects_the_tier() {
        let text = "[[tier]]\ndevice = 'gpu'\ntrain.batch = 256\n[[tier]]\ndevice = 'cpu'\ntrain.batch = 8";
        let mut table: Table = text.parse().unwrap();
        let file = Layer::of_key("the test", "train.steps", 1);
        let tiers = parse_tiers(table.remove("tier").unwrap(), &file, None).unwrap();
        let layers = [vec![file], tiers].concat();
        for (device, expected_batch) in [(DeviceClass::Gpu, 256), (DeviceClass::Cpu, 8)] {
            let config = merge_matching(&layers, &merge(&layers).unwrap(), merge, |_| Ok(device)).unwrap();
            assert_eq!(config.train.batch.0, expected_batch);
        }
    }
}
