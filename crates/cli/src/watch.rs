//! Shows a run's progress, and stops it on Ctrl-C or SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use halflit::{Observer, Progress, percent};
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The time between lines where there is no terminal to draw a bar on.
const LINE_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Watch {
    stop: Arc<AtomicBool>,
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
}

impl Observer for Watch {
    fn preparing(&mut self, done: usize, shapes: usize) {
        if done == 0 {
            tracing::info!("preparing GPU kernels; the first run of a network compiles them, for later runs too");
            let style = ProgressStyle::with_template("{bar:16} {elapsed}").expect("a valid template");
            self.bar = Some(ProgressBar::new(shapes as u64).with_style(style)).filter(|bar| !bar.is_hidden());
            self.bar.iter().for_each(|bar| bar.enable_steady_tick(Duration::from_secs(1)));
        }
        match &self.bar {
            Some(bar) if done == shapes => bar.finish_and_clear(),
            Some(bar) => bar.set_position(done as u64),
            None if done > 0 => tracing::info!("prepared {done} of {shapes} shapes"),
            None => {}
        }
    }

    fn training_starts(&mut self) {
        // Until now there was nothing to save, so the signals' usual effect was right. A repeated
        // signal does not cut the save short: `timeout` and job schedulers send theirs twice.
        let registered =
            [SIGINT, SIGTERM].into_iter().try_for_each(|signal| flag::register(signal, self.stop.clone()).map(drop));
        if let Err(error) = registered {
            tracing::warn!("stopping will not save a checkpoint: {error}");
        }
        let style = ProgressStyle::with_template("{bar:16} {wide_msg}").expect("a valid template");
        self.bar = Some(ProgressBar::new(1).with_style(style)).filter(|bar| !bar.is_hidden());
    }

    fn progress(&mut self, progress: &Progress) {
        let left = FormattedDuration(Duration::try_from_secs_f64(progress.seconds_left).unwrap_or_default());
        let mut line = format!("{left} left");
        let figures = [
            ("accepted", progress.accepted),
            ("right", progress.pseudo_label_accuracy),
            ("validation", progress.val_accuracy),
        ];
        line.extend(figures.into_iter().filter_map(|(name, share)| Some(format!(", {} {name}", percent(share?)))));
        line += &format!(
            ", step {}/{}, loss {:.3}",
            progress.step,
            progress.steps,
            progress.labeled_loss.unwrap_or(0.0) + progress.unlabeled_loss
        );
        match &self.bar {
            Some(bar) => {
                if progress.val_accuracy.is_some() {
                    bar.println(&line);
                }
                bar.set_length(progress.steps);
                bar.set_position(progress.step);
                bar.set_message(line);
            }
            None if progress.val_accuracy.is_some()
                || progress.step == progress.steps
                || self.last_line.is_none_or(|last| last.elapsed() >= LINE_EVERY) =>
            {
                tracing::info!("{line}");
                self.last_line = Some(Instant::now());
            }
            None => {}
        }
    }

    fn training_ends(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }

    fn should_stop(&mut self, _step: u64) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
