//! Shows that long work is under way: as a bar on a terminal, and as lines in a log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_secs(1);
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Counts work from any thread, and clears its bar when dropped.
pub struct Meter {
    bar: ProgressBar,
    what: String,
    next_look: Mutex<Instant>,
}

impl Meter {
    /// `what` follows the count, as in "rows read".
    pub fn new(what: impl Into<String>, total: Option<u64>) -> Self {
        let template =
            if total.is_some() { "{bar:16} {human_pos} of {human_len} {msg}, {eta} left" } else { "{human_pos} {msg}" };
        let (style, what) = (ProgressStyle::with_template(template).expect("a valid template"), what.into());
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_message(what.clone());
        Self { bar, what, next_look: Mutex::new(Instant::now() + QUIET) }
    }

    /// So much more is done.
    pub fn add(&self, done: u64) {
        crate::Abandon::check();
        self.bar.inc(done);
        let Ok(mut next_look) = self.next_look.try_lock() else { return };
        if Instant::now() < *next_look || !tracing::enabled!(tracing::Level::INFO) {
            return;
        }
        *next_look = Instant::now() + LINE_EVERY;
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
        let (done, what) = (HumanCount(self.bar.position()), &self.what);
        match self.bar.length() {
            _ if !self.bar.is_hidden() => {}
            Some(total) => {
                tracing::info!("{done} of {} {what}, {} left", HumanCount(total), HumanDuration(self.bar.eta()))
            }
            None => tracing::info!("{done} {what}"),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
