//! The `train` command, short for `halflit train`.

fn main() -> std::process::ExitCode {
    halflit_cli::train()
}
