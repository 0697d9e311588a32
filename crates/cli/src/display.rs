//! Results and logs as people read them.

use halflit::config::RECIPES;
use halflit::{Scores, Summary, percent};
use tracing_subscriber::EnvFilter;

pub fn start_logging() {
    let filter =
        EnvFilter::try_from_env("HALFLIT_LOG").unwrap_or_else(|_| EnvFilter::new("warn,cubecl=error,halflit=info"));
    let filter = if halflit_ranks::is_leader() { filter } else { EnvFilter::new("error") };
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    logs.with_ansi(false).without_time().with_target(false).log_internal_errors(false).init();
}

/// Burn reports a full GPU by panics, pages long, which training then turns into one error.
pub fn hide_memory_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(halflit::means_no_gpu_memory) {
            report(panic);
        }
    }));
}

pub fn summary(summary: &Summary) -> String {
    let mut text = format!(
        "{}: {} labels, {} steps, {:.1} s\n",
        summary.method, summary.labels_used, summary.steps, summary.seconds
    );
    text.extend(
        summary.figures().into_iter().filter_map(|(name, share)| Some(format!("{name}: {:.2}%\n", 100.0 * share?))),
    );
    text.extend(summary.verdict_in_words().into_iter().map(|sentence| sentence + "\n"));
    text
}

pub fn scores(scores: &Scores) -> String {
    let (accuracy, balanced) = (100.0 * scores.accuracy, 100.0 * scores.balanced_accuracy);
    let mut text = format!("accuracy: {accuracy:.2}% of {} items\nbalanced accuracy: {balanced:.2}%\n", scores.items);
    if scores.answered > 0.0 && scores.answered < 1.0 {
        text += &format!(
            "answered: {}, of which {} right\n",
            percent(scores.answered),
            percent(scores.accuracy / scores.answered)
        );
    }
    text += &format!("\n{:>8}  {:>8}  {:>9}  class\n", "items", "recall", "precision");
    for class in &scores.classes {
        let [recall, precision] = [class.recall, class.precision].map(|share| share.map_or("-".into(), percent));
        text += &format!(
            "{:>8}  {recall:>8}  {precision:>9}  {}\n",
            class.items,
            class.class.replace(char::is_control, " ")
        );
    }
    text
}

/// Each recipe's name, with the comment that it opens with.
pub fn recipes() -> String {
    let line = |(name, text): &(&str, &str)| {
        format!("{name:34} {}\n", text.lines().next().unwrap_or_default().trim_start_matches("# "))
    };
    RECIPES.iter().map(line).collect()
}
