//! The `halflit` command.

fn main() -> std::process::ExitCode {
    halflit_cli::halflit()
}
