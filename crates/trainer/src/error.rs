use std::io;
use std::path::{Path, PathBuf};

/// Why a command stopped. Each message names the cause and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The config, a model file or a run folder is not usable as given.
    #[error("{0}")]
    Invalid(String),
    /// The data could not be had.
    #[error(transparent)]
    Data(#[from] halflit_data::Error),
    /// A file could not be written. What it held before is intact.
    #[error("cannot write {}: {source}. {}", path.display(), write_remedy(source))]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The loss or the weights stopped being finite.
    #[error(
        "training diverged: the loss or the weights became NaN or infinite at step {step}. Start a new run with a \
         lower optimizer.rate or method.weight, and with data.scale left on."
    )]
    Diverged {
        /// The step, from 1.
        step: u64,
    },
    /// A step does not fit on the GPU.
    #[error("{device} ran out of memory. {}", memory_remedy(*batch))]
    OutOfMemory {
        /// The GPU, in words.
        device: String,
        /// The labeled rows in a step.
        batch: usize,
    },
    /// The GPU failed in some other way, or its results are wrong.
    #[error("the device failed: {0}. Update its driver, or use --device cpu.")]
    Device(String),
    /// A sweep's run broke off.
    #[error("the run panicked, with the message above. That is a fault in the program.")]
    Panicked,
    /// The [`crate::Observer`] asked to stop.
    #[error("stopped after step {step}, and saved. Continue with --resume --out {}", out.display())]
    Stopped {
        /// The steps done.
        step: u64,
        /// The run folder.
        out: PathBuf,
    },
}

/// The result of a command.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether the fault lies in what the user gave.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::Data(error) => !matches!(error, halflit_data::Error::Download(_)),
            other => matches!(other, Self::Invalid(_)),
        }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }

    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Data(halflit_data::Error::Read { path: path.to_owned(), source })
    }
}

fn memory_remedy(batch: usize) -> String {
    match batch / 2 {
        0 => "Start a new run with a smaller --model or data.image_size, or use --device cpu.".into(),
        half => format!("Start a new run with --set train.batch={half}, or use --device cpu."),
    }
}

fn write_remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "Free some space and run the same command with --resume; the last checkpoint is intact."
        }
        _ => "Check that the folder is writable, or choose another with --out.",
    }
}

/// Returns early with an [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        return Err($crate::Error::Invalid(format!($($message)*)))
    };
}
pub(crate) use invalid;
