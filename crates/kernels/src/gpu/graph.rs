//! Graph capture and replay, and the count of launches.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cubecl::logging::{LaunchObservation, LaunchObserver};
use cubecl::prelude::Client;

use crate::Graph;

pub fn capture_graph(client: &Client, run: &mut dyn FnMut(bool)) -> Result<Box<dyn Graph>, String> {
    client.graph_prepare().map_err(|error| error.to_string())?;
    run(false);
    client.start_capture().map_err(|error| error.to_string())?;
    run(true);
    Ok(Box::new(client.stop_capture().map_err(|error| error.to_string())?))
}

impl Graph for cubecl::client::Graph {
    fn replay(&self) -> Result<(), String> {
        // SAFETY: CubeCL guards every page that the launches touch while the graph lives, and all threads share one stream.
        unsafe { Self::replay(self) }.map_err(|error| error.to_string())
    }
}

#[derive(Default)]
struct LaunchCounter(AtomicUsize);

impl LaunchObserver for LaunchCounter {
    fn launched(&self, _kernel: &'static str) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn get_launch_count() -> usize {
    static COUNTER: LazyLock<(Arc<LaunchCounter>, LaunchObservation)> = LazyLock::new(|| {
        let counter = Arc::new(LaunchCounter::default());
        (counter.clone(), LaunchObservation::new(counter))
    });
    COUNTER.0.0.load(Ordering::Relaxed)
}
