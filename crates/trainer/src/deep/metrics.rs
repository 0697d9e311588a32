//! Sums up the steps between two reports, and keeps `metrics.jsonl` and TensorBoard's events.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use halflit_data::Hidden;

use super::outcome::Reading;
use super::{Clock, Record};
use crate::events::Events;
use crate::run_folder::{METRICS, RunFolder};
use crate::{Error, Progress, Result};

#[derive(Default)]
pub struct Window {
    readings: usize,
    rate: f64,
    /// The sum, and the readings that had one.
    labeled_loss: (f64, f64),
    terms: BTreeMap<&'static str, f64>,
    guessed: usize,
    accepted: usize,
    /// Accepted rows whose label is hidden, and those of them that were right.
    checked: usize,
    right: usize,
}

impl Window {
    pub fn add(&mut self, reading: &Reading, pool_rows: impl Iterator<Item = usize> + Clone, hidden: &Hidden) {
        let accepted = pool_rows.zip(reading.pseudo_labels.iter().copied()).filter(|(_, guess)| guess.is_some());
        let (right, checked) = hidden.score(accepted.clone());
        self.readings += 1;
        self.rate = reading.info.lr_factor;
        if let Some(loss) = reading.labeled_loss {
            self.labeled_loss = (self.labeled_loss.0 + f64::from(loss), self.labeled_loss.1 + 1.0);
        }
        reading.terms.iter().for_each(|&(name, term)| *self.terms.entry(name).or_default() += f64::from(term));
        self.guessed += reading.pseudo_labels.len();
        self.accepted += accepted.count();
        self.checked += checked;
        self.right += right;
    }

    pub fn report(self, record: &Record, clock: &Clock, seconds_per_step: f64) -> Progress {
        let share = |part: usize, whole: usize| (whole > 0).then(|| part as f64 / whole as f64);
        let terms = BTreeMap::from_iter(self.terms.into_iter().map(|(name, sum)| (name, sum / self.readings as f64)));
        Progress {
            step: record.step,
            steps: record.plan.steps(),
            seconds: clock.seconds(),
            seconds_left: seconds_per_step * (record.plan.steps() - record.step) as f64,
            rate: self.rate,
            labeled_loss: (self.labeled_loss.1 > 0.0).then(|| self.labeled_loss.0 / self.labeled_loss.1),
            unlabeled_loss: terms.values().fold(0.0, |sum, term| sum + term),
            terms,
            accepted: share(self.accepted, self.guessed),
            pseudo_label_accuracy: share(self.right, self.checked),
            val_accuracy: None,
            device_bytes: None,
        }
    }
}

pub struct MetricsFile {
    path: PathBuf,
    file: File,
    events: Events,
    pub bytes: u64,
}

impl MetricsFile {
    /// Keeps what the record covers: later lines tell of steps that were lost and will be taken again.
    pub fn open(folder: &RunFolder, record: &Record) -> Result<Self> {
        let path = folder.path.join(METRICS);
        let open = || {
            let file = File::options().create(true).append(true).open(&path)?;
            let bytes = record.metrics_bytes.min(file.metadata()?.len());
            file.set_len(bytes).map(|()| (file, bytes))
        };
        let (file, bytes) = open().map_err(Error::writing(&path))?;
        Ok(Self { path, file, events: Events::open(&folder.path, record.step)?, bytes })
    }

    pub fn append(&mut self, progress: &Progress) -> Result<()> {
        let line = format!("{}\n", serde_json::json!(progress));
        self.file.write_all(line.as_bytes()).map_err(Error::writing(&self.path))?;
        self.bytes += line.len() as u64;
        let figures = [
            ("loss/labeled", progress.labeled_loss),
            ("loss/unlabeled", Some(progress.unlabeled_loss)),
            ("guesses/accepted", progress.accepted),
            ("guesses/accuracy", progress.pseudo_label_accuracy),
            ("validation/accuracy", progress.val_accuracy),
            ("schedule/rate", Some(progress.rate)),
        ];
        let terms = progress.terms.iter().map(|(name, &term)| (format!("terms/{name}"), Some(term)));
        self.events.add(progress.step, figures.map(|(name, figure)| (name.into(), figure)).into_iter().chain(terms))
    }
}
