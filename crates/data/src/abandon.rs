//! Ends work that nobody waits for any more, such as an hour of encoding after Ctrl-C in a notebook.
//!
//! Each [`crate::Meter`] looks at its thread's flag, and unwinds. No function in between has to pass anything on.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static HEEDED: RefCell<Abandon> = RefCell::default();
}

/// A flag that the threads of one job share.
#[derive(Clone, Debug, Default)]
pub struct Abandon(Arc<AtomicBool>);

impl Abandon {
    /// The one that this thread heeds.
    pub fn current() -> Self {
        HEEDED.with_borrow(Self::clone)
    }

    /// Has this thread heed it from now on.
    pub fn heed(&self) {
        HEEDED.set(self.clone());
    }

    /// Tells the threads that heed it to end.
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Unwinds without a message, if this thread's flag is raised.
    pub fn check() {
        if HEEDED.with_borrow(|flag| flag.0.load(Ordering::Relaxed)) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
}
