//! Semi-supervised training: a few labels and a pile of unlabeled data in, a classifier out.
//!
//! ```
//! use halflit::{Model, Settings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let out = folder.path().join("run");
//! let config = Settings::default().config("fixmatch_moons.toml").set("train.steps", 200).path("out", &out).resolve()?;
//! let summary = halflit::train(&config, &mut ())?;
//!
//! let scores = Model::load(&out, config.device)?.evaluate("moons".as_ref(), &Default::default())?;
//! assert_eq!(Some(scores.accuracy), summary.test_accuracy);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answering;
mod arrays;
mod audit;
mod classify;
mod compute;
pub mod config;
mod deep;
mod describe;
mod embedding;
mod error;
mod events;
mod experiment;
mod export;
pub mod extend;
mod fit;
mod inputs;
mod judge;
mod learning;
mod model;
mod originals;
mod output;
mod predictions;
mod preprocess;
mod pretrained;
mod progress;
mod report;
mod results;
mod run;
mod run_folder;
mod shallow;
mod suggest;
mod summary;
mod sweep;
mod task;
mod upload;
mod warnings;

pub use audit::{Audit, Case, Fault, audit};
pub use compute::{DeviceSelection, check_device, means_no_gpu_memory};
pub use config::{Config, Settings};
pub use embedding::{Embedded, Embeddings, embed};
pub use error::{Error, Result};
pub use fit::{Fit, fit};
pub use halflit_data::ReadOptions;
pub use halflit_diagnose::{ClassScores, Comparison, Scores, Verdict};
pub use halflit_kernels::check::Finding;
pub use halflit_report::percent;
pub use model::Model;
pub use output::{check_output, write_output};
pub use predictions::{Prediction, Predictions};
pub use progress::{Observer, Progress};
pub use report::compare_runs;
pub use run::{on_threads, train};
pub use run_folder::is_run;
pub use suggest::{Suggestion, Suggestions, suggest};
pub use summary::{Evidence, Summary};
pub use sweep::{Axis, Sweep};
