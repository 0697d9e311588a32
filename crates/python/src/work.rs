//! Runs Halflit without the GIL, while the calling thread watches for Ctrl-C.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use halflit::extend::data::Abandon;
use halflit::{Error, Observer, Progress};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::logs;

const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Flags {
    stop: AtomicBool,
    is_training: AtomicBool,
}

pub struct Watch {
    flags: Arc<Flags>,
    /// The run's, once it has one.
    pub folder: PathBuf,
}

impl Observer for Watch {
    fn opened(&mut self, folder: &Path) {
        self.folder = folder.into();
    }

    fn training_starts(&mut self) {
        self.flags.is_training.store(true, Ordering::SeqCst);
    }

    fn progress(&mut self, progress: &Progress) {
        tracing::info!("step {}/{}, {:.0} s left", progress.step, progress.steps, progress.seconds_left);
    }

    fn training_ends(&mut self) {
        self.flags.is_training.store(false, Ordering::SeqCst);
    }

    fn should_stop(&mut self, _step: u64) -> bool {
        self.flags.stop.load(Ordering::SeqCst)
    }
}

/// On a signal, a network in training is waited for, as it saves. Other work is abandoned.
pub fn interruptibly<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&mut Watch) -> halflit::Result<T> + Send + 'static,
) -> PyResult<T> {
    logs::start();
    let (flags, (sender, mut receiver)) = (Arc::new(Flags::default()), mpsc::channel());
    let mut watch = Watch { flags: flags.clone(), folder: PathBuf::new() };
    let abandon = Abandon::default();
    let heeded = abandon.clone();
    std::thread::Builder::new().spawn(move || {
        heeded.heed();
        drop(sender.send(work(&mut watch)));
    })?;
    let mut interrupt = None;
    loop {
        let waiting = &mut receiver;
        let outcome = py.detach(move || waiting.recv_timeout(LOOK_EVERY));
        if let Err(error) = py.check_signals().and_then(|()| logs::forward(py)) {
            flags.stop.store(true, Ordering::SeqCst);
            interrupt = Some(error);
        }
        match (outcome, interrupt.take()) {
            (Err(RecvTimeoutError::Timeout), held) if held.is_none() || flags.is_training.load(Ordering::SeqCst) => {
                interrupt = held
            }
            (_, Some(interrupt)) => {
                abandon.raise();
                return Err(interrupt);
            }
            (outcome, None) => return outcome.unwrap_or(Err(Error::Panicked)).map_err(exception),
        }
    }
}

fn exception(error: Error) -> PyErr {
    if error.is_bad_input() {
        PyValueError::new_err(error.to_string())
    } else {
        PyRuntimeError::new_err(error.to_string())
    }
}
