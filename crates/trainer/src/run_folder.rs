//! The folder of one run. Files are replaced whole or not at all, and another run's are never touched.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use halflit_ranks as ranks;
use serde::{Deserialize, Serialize};

use crate::arrays::Format;
use crate::config::flatten;
use crate::error::invalid;
use crate::{Config, Error, Result};

pub const MODEL: &str = "model.safetensors";
pub const ENCODER: &str = "encoder.safetensors";
pub const SPLIT: &str = "split.csv";
pub const LABELS: &str = "labels.csv";
pub const ROUNDS: &str = "rounds.csv";
pub const AUDIT: &str = "audit.csv";
pub const REPORT: &str = "report.html";
pub const SUMMARY: &str = "summary.json";
pub const CONFIG: &str = "config.toml";
pub const METRICS: &str = "metrics.jsonl";
pub const CHECKPOINT: &str = "checkpoint/state.safetensors";
/// The labels-only network has its metrics and checkpoint under this.
pub const BASELINE: &str = "checkpoint/labels-only";
const IDENTITY: &str = "checkpoint/run.json";
const LOCK: &str = "checkpoint/lock";

const RUNS: &str = "runs";
const FORMAT: Format = Format { name: "run", version: 1 };
/// Keys that may change on resuming. Data and an encoder may move, since their content is compared instead.
const FREE_KEYS: [&str; 15] = [
    "out",
    "resume",
    "threads",
    "device",
    "gpu",
    "data.source",
    "data.labels",
    "data.split",
    "data.val",
    "data.test",
    "model.encoder",
    "train.checkpoint_every",
    "train.precision",
    "train.replay",
    "train.validations",
];

/// What a run was started with.
#[derive(Serialize, Deserialize)]
struct Identity {
    config: toml::Table,
    fingerprints: BTreeMap<String, String>,
}

pub struct RunFolder {
    pub path: PathBuf,
    _lock: Option<File>,
}

impl RunFolder {
    /// Refuses early what [`Self::open`] would refuse after the data is read.
    pub fn check(config: &Config) -> Result<()> {
        let Some(out) = config.out.as_ref().filter(|_| ranks::is_leader()) else { return Ok(()) };
        match identity(out)? {
            Some(first) if config.resume => first.check_config(config, out),
            Some(_) => {
                invalid!("{} already holds a run. Continue it with --resume, or choose another --out.", out.display())
            }
            None => match [MODEL, ENCODER, SPLIT, LABELS, ROUNDS, AUDIT, REPORT, SUMMARY, CONFIG, METRICS, CHECKPOINT]
                .into_iter()
                .find(|name| out.join(name).exists())
            {
                Some(name) => {
                    invalid!("{} already holds {name}, and no run for --resume. Choose another --out.", out.display())
                }
                None => Ok(()),
            },
        }
    }

    /// Starts a run or, if the config says so and nothing has changed, takes one up again.
    pub fn open(config: &Config, fingerprints: BTreeMap<String, String>) -> Result<Self> {
        let mut keys = flatten(config);
        keys.retain(|key, _| !FREE_KEYS.contains(&key.as_str()));
        let own = serde_json::json!([keys, fingerprints]).to_string().into_bytes();
        if ranks::leaders(own.clone()) != own {
            invalid!("the ranks differ in their settings or their data. Give each the same command and files.");
        }
        // The others never touch it.
        if !ranks::is_leader() {
            return Ok(Self { path: PathBuf::new(), _lock: None });
        }
        let path = config.out.clone().map_or_else(create_next, Ok)?;
        let lock = path.join(LOCK);
        let lock = fs::create_dir_all(lock.with_file_name(""))
            .and_then(|()| File::create(&lock))
            .map_err(Error::writing(&path))?;
        // Some network file systems have no locks, and runs must work there too.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            invalid!("another process is training in {}. Wait for it, or choose another --out.", path.display());
        }
        Self::check(config)?;
        let folder = Self { path, _lock: Some(lock) };
        match identity(&folder.path)? {
            Some(first) => first.check_data(&fingerprints, &folder.path)?,
            None => {
                folder.write(IDENTITY, FORMAT.wrap(&Identity { config: portable(config), fingerprints }).as_bytes())?
            }
        }
        Ok(folder)
    }

    pub fn for_baseline(&self) -> Result<Self> {
        let path = self.path.join(BASELINE);
        if ranks::is_leader() {
            fs::create_dir_all(path.join(CHECKPOINT).with_file_name("")).map_err(Error::writing(&path))?;
        }
        Ok(Self { path, _lock: None })
    }

    pub fn write_config(&self, config: &Config) -> Result<()> {
        self.write(CONFIG, portable(config).to_string().as_bytes())
    }

    /// Only the leader does.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        if ranks::is_leader() {
            crate::write_output(&self.path.join(name), |file| file.write_all(bytes))
        } else {
            Ok(())
        }
    }
}

/// The config without the keys that tie it to one folder.
fn portable(config: &Config) -> toml::Table {
    let mut table = toml::Table::try_from(config).expect("a config that came from TOML");
    table.retain(|key, _| key != "out" && key != "resume");
    table
}

/// Whether a run was started in this folder.
pub fn is_run(folder: &Path) -> bool {
    folder.join(IDENTITY).exists() || (folder.join(CONFIG).exists() && folder.join(MODEL).exists())
}

/// The config that the run in a folder was started with, if there is such a run.
pub fn first_config(folder: &Path) -> Result<Option<toml::Table>> {
    Ok(identity(folder)?.map(|identity| identity.config))
}

fn identity(folder: &Path) -> Result<Option<Identity>> {
    let path = folder.join(IDENTITY);
    let read = || FORMAT.unwrap(&fs::read_to_string(&path).map_err(Error::reading(&path))?, &path);
    path.exists().then(read).transpose()
}

impl Identity {
    fn check_config(&self, config: &Config, folder: &Path) -> Result<()> {
        let first = flatten(&self.config.clone().try_into().map_err(FORMAT.damaged(&folder.join(IDENTITY)))?);
        let show = |value: &serde_json::Value| if value.is_null() { "unset".into() } else { value.to_string() };
        let changes: Vec<String> = (flatten(config).iter())
            .filter(|(key, _)| !FREE_KEYS.contains(&key.as_str()))
            .filter_map(|(key, now)| {
                first
                    .get(key)
                    .filter(|was| *was != now)
                    .map(|was| format!("{key} was {} and is now {}", show(was), show(now)))
            })
            .take(3)
            .collect();
        if !changes.is_empty() {
            invalid!(
                "cannot resume {}, as the config has changed: {}. Give only --resume and --out, or start a new run with another --out.",
                folder.display(),
                changes.join("; ")
            );
        }
        Ok(())
    }

    fn check_data(&self, now: &BTreeMap<String, String>, folder: &Path) -> Result<()> {
        match now.keys().chain(self.fingerprints.keys()).find(|part| now.get(*part) != self.fingerprints.get(*part)) {
            Some(part) => invalid!(
                "cannot resume {}, as the {part} data has changed. Restore it, or start a new run with another --out.",
                folder.display()
            ),
            None => Ok(()),
        }
    }
}

fn numbered_runs() -> impl Iterator<Item = (u32, PathBuf)> {
    let entries = fs::read_dir(RUNS).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

/// The run folder with the highest number.
pub fn latest() -> Result<PathBuf> {
    match numbered_runs().max() {
        Some((_, path)) => Ok(path),
        None => invalid!("there is no run under {RUNS}/ to resume. Name its folder with --out."),
    }
}

fn create_next() -> Result<PathBuf> {
    fs::create_dir_all(RUNS).map_err(Error::writing(RUNS.as_ref()))?;
    let mut number = numbered_runs().max().map_or(0, |(number, _)| u64::from(number));
    loop {
        number += 1;
        let path = Path::new(RUNS).join(format!("{number:03}"));
        match fs::create_dir(&path) {
            // Another run has just taken this number.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => return result.map_err(Error::writing(&path)).map(|()| path.clone()),
        }
    }
}
