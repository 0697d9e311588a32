//! Looks over the guesses of each tenth of training, and warns of each kind of trouble once.

use std::mem::{Discriminant, discriminant};

use halflit_diagnose::{Tally, Trouble};

use super::Record;
use super::outcome::Reading;
use crate::warnings;

const STRETCHES: f64 = 10.0;

pub struct Watch<'a> {
    classes: &'a [String],
    /// Each class's labels.
    counts: Vec<usize>,
    stretch: usize,
    tally: Tally,
    told: Vec<Discriminant<Trouble>>,
}

impl<'a> Watch<'a> {
    pub fn new(classes: &'a [String], counts: Vec<usize>, progress: f64) -> Self {
        Self { classes, counts, stretch: (progress * STRETCHES) as usize, tally: Tally::default(), told: Vec::new() }
    }

    pub fn add(&mut self, reading: &Reading, record: &mut Record) {
        self.tally.add(reading.pseudo_labels.iter().copied());
        let stretch = (record.plan.progress(reading.info.step) * STRETCHES) as usize;
        if std::mem::replace(&mut self.stretch, stretch) == stretch {
            return;
        }
        let tally = std::mem::take(&mut self.tally);
        // In the first, any network is still unsure.
        record.troubles = if stretch > 1 { tally.troubles(&self.counts) } else { Vec::new() };
        if let Some(kind) = record.troubles.first().map(discriminant).filter(|kind| !self.told.contains(kind)) {
            self.told.push(kind);
            warnings::describe(&record.troubles, self.classes)
                .iter()
                .for_each(|warning| tracing::warn!("so far, {warning}"));
        }
    }
}
