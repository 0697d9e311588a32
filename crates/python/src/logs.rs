//! Takes Halflit's logs to Python's logger `halflit`. They queue, so that no worker ever waits for the GIL.

use std::io::{self, Write};
use std::sync::{Mutex, Once, PoisonError};

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

static LINES: Mutex<Vec<(Level, String)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
struct Queue(Level);

impl MakeWriter<'_> for Queue {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self(*event.level())
    }
}

impl Write for Queue {
    /// Each event comes in one call.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((self.0, String::from_utf8_lossy(line).trim().into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let logs =
            tracing_subscriber::fmt().with_env_filter("warn,halflit=info,_native=info").with_writer(Queue(Level::INFO));
        let _ = logs.with_ansi(false).without_time().with_target(false).with_level(false).try_init();
    });
}

pub fn forward(py: Python) -> PyResult<()> {
    let lines = std::mem::take(&mut *LINES.lock().unwrap_or_else(PoisonError::into_inner));
    for (level, line) in lines {
        let logger = py.import("logging")?.call_method1("getLogger", ("halflit",))?;
        logger.call_method1(if level == Level::INFO { "info" } else { "warning" }, (line,))?;
    }
    Ok(())
}
