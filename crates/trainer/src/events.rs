//! TensorBoard's event files: TFRecords of `Event` messages.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prost::Message;

use crate::{Error, Result};

/// The `SessionLog` status on which a reader forgets what it has from that step on.
const START: i32 = 1;

#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Scalars>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Scalars {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

pub struct Events {
    path: PathBuf,
    file: File,
}

impl Events {
    /// Starts a new file, since a killed run's may end in half a record. It replaces all after step `done`.
    pub fn open(folder: &Path, done: u64) -> Result<Self> {
        // Readers take the files in order of their names.
        let path = folder.join(format!("events.out.tfevents.{}.{:09}", now().as_secs(), now().subsec_nanos()));
        let mut events = Self { file: File::create(&path).map_err(Error::writing(&path))?, path };
        events.write(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
        events.write(Event { step: done + 1, session_log: Some(SessionLog { status: START }), ..Event::default() })?;
        Ok(events)
    }

    /// Adds those of the figures that there are.
    pub fn add(&mut self, step: u64, figures: impl IntoIterator<Item = (String, Option<f64>)>) -> Result<()> {
        let values = figures.into_iter().filter_map(|(tag, value)| Some(Scalar { tag, value: Some(value? as f32) }));
        self.write(Event { step, summary: Some(Scalars { values: values.collect() }), ..Event::default() })
    }

    fn write(&mut self, event: Event) -> Result<()> {
        let data = Event { wall_time: now().as_secs_f64(), ..event }.encode_to_vec();
        let length = (data.len() as u64).to_le_bytes();
        let record = [&length[..], &masked_crc(&length), &data, &masked_crc(&data)].concat();
        self.file.write_all(&record).map_err(Error::writing(&self.path))
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}
