//! The keys that a sweep varies, and the settings that they make.

use std::collections::HashSet;
use std::str::FromStr;

use halflit_data::hex;
use halflit_data::random::{Purpose, stream};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use sha2::{Digest, Sha256};
use toml::Value;

use crate::config::parse_value;
use crate::error::invalid;
use crate::{Error, Result, Settings};

/// Not a key of the config: the file or recipe to start from.
const CONFIG: &str = "config";
/// Of a folder's name.
const LONGEST: usize = 120;
/// A random search gives up after so many draws for each setting that it wants.
const TRIES: usize = 50;

/// A key with its values: `KEY=a,b,c`, `KEY=LOW..HIGH` or `KEY=log:LOW..HIGH`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) key: String,
    values: Values,
}

#[derive(Clone, Debug)]
enum Values {
    List(Vec<Value>),
    Range { ends: [f64; 2], is_log: bool, is_whole: bool },
}

/// One value of each axis.
#[derive(Clone, Default)]
pub struct Setting(pub Vec<(String, Value)>);

impl FromStr for Axis {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((key, values)) = text.split_once('=').map(|(key, values)| (key.trim(), values.trim())) else {
            invalid!("--vary {text} has no values. Write it as in --vary method.name=fixmatch,freematch.");
        };
        if ["seed", "out", "resume"].contains(&key) {
            invalid!("a sweep sets {key} itself. For several seeds, use --seeds.");
        }
        let (range, is_log) = values.strip_prefix("log:").map_or((values, false), |range| (range, true));
        let ends = range.split_once("..").map(|(low, high)| [low.trim(), high.trim()]);
        let values =
            match ends.map(|ends| (ends.map(str::parse::<f64>), ends.iter().all(|end| end.parse::<i64>().is_ok()))) {
                Some(([Ok(low), Ok(high)], is_whole))
                    if low < high && (high - low).is_finite() && (low > 0.0 || !is_log) =>
                {
                    Values::Range { ends: [low, high], is_log, is_whole }
                }
                Some(([Ok(_), Ok(_)], _)) => {
                    invalid!("--vary {text} is no range. It has to rise, and with log: to start above 0.")
                }
                _ => match format!("[{values}]").parse() {
                    Ok(Value::Array(list)) => Values::List(list),
                    _ => Values::List(
                        values.split(',').map(str::trim).filter(|word| !word.is_empty()).map(parse_value).collect(),
                    ),
                },
            };
        if matches!(&values, Values::List(list) if list.is_empty()) {
            invalid!("--vary {text} has no values. List them, with commas between.");
        }
        Ok(Self { key: key.into(), values })
    }
}

impl Axis {
    fn draw(&self, rng: &mut impl Rng) -> Value {
        match self.values {
            Values::List(ref list) => list.choose(rng).expect("a list has a value").clone(),
            Values::Range { ends: [low, high], is_log, is_whole } => {
                let (along, end) = (rng.random::<f64>(), high + f64::from(is_whole));
                let value = if is_log { low * (end / low).powf(along) } else { low + (end - low) * along };
                // A thousandth of the range is as fine as anyone wants to type.
                let grain = 10_f64.powi(2 - (if is_log { value } else { high - low }).log10().floor() as i32);
                if is_whole {
                    (value.floor() as i64).into()
                } else {
                    ((value * grain).round() / grain).clamp(low, high).into()
                }
            }
        }
    }
}

/// Every combination, with the last axis changing fastest. There may be `most` of them.
pub fn grid(axes: &[Axis], most: usize) -> Result<Vec<Setting>> {
    let mut settings = vec![Setting::default()];
    for Axis { key, values } in axes {
        let Values::List(list) = values else {
            invalid!("{key} has a range, which needs --random N. Give that, or list its values.")
        };
        if settings.len() * list.len() > most {
            invalid!("the grid has more than {most} settings. List fewer values, or use --random N.");
        }
        let with =
            |earlier: &Setting, value: &Value| Setting([&earlier.0[..], &[(key.clone(), value.clone())]].concat());
        settings = settings.iter().flat_map(|earlier| list.iter().map(move |value| with(earlier, value))).collect();
    }
    Ok(distinct(settings).collect())
}

/// Up to `count` different settings. Those of a smaller count come first.
pub fn random(axes: &[Axis], count: usize, seed: u64) -> Vec<Setting> {
    let mut rng = stream(seed, Purpose::Search, 0, 0);
    let draws =
        (0..count * TRIES).map(|_| Setting(axes.iter().map(|axis| (axis.key.clone(), axis.draw(&mut rng))).collect()));
    distinct(draws).take(count).collect()
}

fn distinct(settings: impl IntoIterator<Item = Setting>) -> impl Iterator<Item = Setting> {
    let mut seen = HashSet::new();
    settings.into_iter().filter(move |setting| seen.insert(setting.to_string()))
}

impl Setting {
    pub fn over(&self, settings: Settings) -> Settings {
        self.0.iter().zip(self.cells()).fold(settings, |settings, ((key, value), text)| match key.as_str() {
            CONFIG => settings.config(text),
            _ => settings.set(key, value.clone()),
        })
    }

    /// The values, as a user would type them.
    pub fn cells(&self) -> Vec<String> {
        self.0.iter().map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
    }

    /// A name that is safe on any file system, and no other setting's.
    pub fn folder(&self) -> String {
        let name = self.to_string();
        let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '.' | '_' | '-' | '=' | ',');
        let plain: String = name.replace(|letter| !is_plain(letter), "_").chars().take(LONGEST).collect();
        if plain == name && !name.ends_with('.') {
            name
        } else {
            format!("{plain}-{}", hex(&Sha256::digest(name)[..4]))
        }
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let pairs = Vec::from_iter(self.0.iter().zip(self.cells()).map(|((key, _), value)| format!("{key}={value}")));
        f.write_str(&if pairs.is_empty() { "base".into() } else { pairs.join(",") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axes<const N: usize>(texts: [&str; N]) -> [Axis; N] {
        texts.map(|text| text.parse().unwrap())
    }

    #[test]
    fn a_grid_takes_words_numbers_paths_and_quoted_commas() {
        let found = grid(&axes(["a=x, ../y..z,x,", r#"b="1,2",0.5"#]), 100).unwrap();
        let names = Vec::from_iter(found.iter().map(Setting::to_string));
        assert_eq!(names, ["a=x,b=1,2", "a=x,b=0.5", "a=../y..z,b=1,2", "a=../y..z,b=0.5"]);
        assert!(found[2].folder().starts_with("a=.._y..z,b=1,2-") && found[1].folder() == names[1]);
    }

    #[test]
    fn random_draws_fill_their_ranges_and_more_keep_the_fewer() {
        let axes = axes(["a=log:1e-4..1", "b=2..5", "c=0.990..0.999"]);
        let found = random(&axes, 1000, 0);
        let below =
            |axis: usize, limit| found.iter().filter(|one| one.cells()[axis].parse::<f64>().unwrap() < limit).count();
        for (axis, low, middle, high) in [(0, 1e-4, 1e-2, 1.001), (1, 2.0, 4.0, 5.1), (2, 0.99, 0.9945, 0.9991)] {
            assert_eq!([below(axis, low), below(axis, high)], [0, 1000]);
            assert!((450..550).contains(&below(axis, middle)));
        }
        assert_eq!(random(&axes, 3, 0)[2].to_string(), found[2].to_string());
        assert_eq!(random(&axes[1..2], 10, 0).len(), 4);
    }
}
