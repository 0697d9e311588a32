//! The whole `halflit` command, with four more parts.

mod entropy;
mod rings;
mod sines;
mod stretch;

use halflit::extend;

fn main() -> std::process::ExitCode {
    extend::method::<entropy::Keys>("entropy");
    extend::model::<sines::Keys>("sines");
    extend::augmentation::<stretch::Keys>("stretch");
    extend::data_set::<rings::Keys>("rings");
    halflit_cli::halflit()
}
