//! The command line. Results go to stdout; progress, logs and errors go to stderr.

mod args;
mod display;
mod output;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use halflit::config::{Device, find_recipe};
use halflit::{Error, Model};
use halflit_ranks as ranks;

use args::{Command, Halflit, Train};
use output::{Output, as_csv, into_file};
use watch::Watch;

/// A step on a table is a few hundred small allocations, where the system's allocator takes a tenth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `halflit` with the process's arguments.
pub fn halflit() -> ExitCode {
    run_words(std::env::args_os()).into()
}

/// Runs `train` with the process's arguments.
pub fn train() -> ExitCode {
    exit(Command::Train(Box::new(Train::parse())), "train").into()
}

/// Runs `halflit` with these words, the program's name first, and returns its exit status. Bad flags end the process.
pub fn run_words(words: impl IntoIterator<Item = OsString>) -> u8 {
    let words = Vec::from_iter(words);
    // Another crate's program has a name of its own.
    let program = words.first().and_then(|path| Path::new(path).file_stem()?.to_str()).unwrap_or("halflit");
    exit(Halflit::parse_from(&words).command, program)
}

/// Reads flags of `train`, or says what is wrong with them.
pub fn train_settings(flags: Vec<OsString>) -> Result<halflit::Settings, String> {
    let words = [OsString::from("train")].into_iter().chain(flags);
    let matches = Train::command().arg_required_else_help(false).try_get_matches_from(words);
    let train = matches.and_then(|matches| Train::from_arg_matches(&matches));
    // Without the usage, which follows.
    let reason =
        |error: clap::Error| error.to_string().split("\n\nUsage").next().unwrap_or_default().replacen("error: ", "", 1);
    train.map(|train| train.settings()).map_err(reason)
}

fn exit(command: Command, program: &str) -> u8 {
    let joined = join_ranks(&command);
    display::start_logging();
    let print = |output: Output| output.write(&mut io::stdout()).and_then(|()| io::stdout().flush());
    let outcome = joined
        .and_then(|()| run(command, program))
        .map(|output| if ranks::is_leader() { print(output) } else { Ok(()) });
    // All ranks stop together, whereas one may fail alone and leave the others waiting.
    let is_shared = matches!(outcome, Ok(_) | Err(Error::Stopped { .. }));
    let (status, message) = match outcome {
        Ok(Ok(())) => (0, None),
        // The reader, such as `head`, has had enough.
        Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => (0, None),
        Ok(Err(error)) => {
            (1, Some(format!("error: cannot write the results: {error}. Free some space, or send them elsewhere.")))
        }
        Err(error @ Error::Stopped { .. }) => (1, ranks::is_leader().then(|| error.to_string())),
        Err(error) => (if error.is_bad_input() { 2 } else { 1 }, Some(format!("error: {error}"))),
    };
    // Unlike `eprintln!`, this does not panic when stderr is on the full disk too.
    let _ = message.map(|message| writeln!(io::stderr(), "{message}"));
    if is_shared {
        ranks::finish()
    } else {
        ranks::abort(status)
    }
    status
}

/// Several processes that each did the whole job would only get in each other's way.
fn join_ranks(command: &Command) -> halflit::Result<()> {
    let is_shared =
        matches!(command, Command::Train(_) | Command::Predict { .. } | Command::Eval { .. } | Command::Embed(_));
    if !is_shared || !ranks::is_one_of_several() || std::env::var_os("HALFLIT_ALONE").is_some() {
        return Ok(());
    }
    ranks::join().map_err(|reason| {
        Error::Invalid(format!("this is one of several processes, and cannot join the others: {reason}. To run each on its own, set HALFLIT_ALONE=1."))
    })
}

/// Returns what goes to stdout.
fn run(command: Command, program: &str) -> halflit::Result<Output> {
    Ok(match command {
        Command::Train(args) => {
            display::hide_memory_panics();
            display::summary(&halflit::train(&args.settings().resolve()?, &mut Watch::default())?).into()
        }
        Command::Sweep(args) => {
            display::hide_memory_panics();
            halflit::Sweep::from(*args).run(&mut Watch::default())?.into()
        }
        Command::Predict { args, out } => as_csv(out.as_deref(), || Ok(with_model(&args, Model::predict)?.to_csv()))?,
        Command::Eval { args, json } => {
            let scores = with_model(&args, Model::evaluate)?;
            if json { format!("{:#}\n", serde_json::json!(scores)) } else { display::scores(&scores) }.into()
        }
        Command::Suggest { look, count, out } => {
            let csv = as_csv(out.as_deref(), || {
                let config = look.settings().without_labels().without_tiers().resolve()?;
                Ok(halflit::on_threads(&config, || halflit::suggest(&config, look.run(), count))?.to_csv())
            })?;
            tracing::info!("fill in the label column, and give the file to `halflit train DATA --labels FILE`");
            csv
        }
        Command::Audit { look, test, val } => {
            let settings = args::with_paths(look.settings(), [("data.test", &test), ("data.val", &val)]);
            let config = settings.without_tiers().resolve()?;
            let audit = halflit::on_threads(&config, || halflit::audit(&config))?;
            audit.lines().iter().for_each(|line| tracing::warn!("{line}"));
            tracing::info!("{} finding(s)", audit.cases.len());
            audit.to_csv().into()
        }
        Command::Report { runs, out } => {
            into_file(Some(&out), Some("html"), || halflit::compare_runs(&runs))?;
            format!("{}\n", out.display()).into()
        }
        Command::Export { model, onnx } => {
            into_file(Some(&onnx), Some("onnx"), || Model::load(&model, Device::Cpu)?.to_onnx())?
        }
        Command::Embed(args) => embed(&args)?,
        Command::Check(args) => check(&args.settings().resolve_keys()?)?.into(),
        Command::Recipes { name: None } => display::recipes().into(),
        Command::Recipes { name: Some(name) } => {
            let missing = || Error::Invalid(format!("there is no recipe named {name}. `halflit recipes` lists them."));
            let (_, text) = find_recipe(&name).ok_or_else(missing)?;
            text.into()
        }
        Command::Keys => halflit::config::reference().into(),
        Command::Schema => format!("{:#}\n", halflit::config::json_schema()).into(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Halflit::command(), program, &mut script);
            script.into()
        }
    })
}

fn embed(args: &args::Embed) -> halflit::Result<Output> {
    let work = || {
        let config = args.settings().without_tiers().resolve()?;
        halflit::on_threads(&config, || halflit::embed(&config))
    };
    match args.out.as_deref() {
        Some(out) if out.extension().is_some_and(|extension| extension == "npy") => {
            into_file(Some(out), Some("npy"), || work().map(Output::Npy))
        }
        out => as_csv(out, || work().map(Output::Csv)),
    }
}

fn check(config: &halflit::Config) -> halflit::Result<&'static str> {
    let findings = halflit::check_device(config, config.train.precision)?;
    let findings = findings.inspect(|found| {
        tracing::info!("{}: off by {:.1e}, of {:.0e} allowed", found.name, found.error, found.tolerance)
    });
    let wrong: Vec<_> = findings.filter(|found| !found.passed()).map(|found| found.name).collect();
    if wrong.is_empty() {
        Ok("every kernel agrees\n")
    } else {
        Err(Error::Device(format!("it is wrong in {}", wrong.join(", "))))
    }
}

type Use<T> = fn(&Model, &Path, &halflit::ReadOptions) -> halflit::Result<T>;

fn with_model<T: Send>(args: &args::Apply, apply: Use<T>) -> halflit::Result<T> {
    let config = args.settings().resolve_keys()?;
    halflit::on_threads(&config, || {
        let mut model = Model::load(&args.model, &config)?;
        config.answers.min_precision.iter().try_for_each(|least| model.hold_to_precision(least.0))?;
        apply(&model, &args.data, &config.read_options())
    })
}
