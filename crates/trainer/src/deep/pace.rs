//! How far along a run is, whether its length is a count or a time.
//!
//! Training only ever follows a [`Plan`], which is in whole steps. A [`Budget`] revises the plan as
//! it learns how long steps take, so the plan that is left at the end repeats the run exactly.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::baseline::SHARE;
use crate::config::TrainConfig;

/// The most that `train.steps` takes.
const MOST_STEPS: u64 = 1_000_000_000;

/// A run's age, over all the processes that have worked on it.
pub struct Clock {
    pub started: Instant,
    /// Seconds spent before the checkpoint that this process resumed from.
    pub earlier: f64,
}

impl Clock {
    pub fn seconds(&self) -> f64 {
        self.earlier + self.started.elapsed().as_secs_f64()
    }
}

/// Progress in straight legs. From a leg's first step on, it heads for 1 at the leg's total.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// First step and total.
    pub legs: Vec<[u64; 2]>,
}

impl Plan {
    pub fn first(train: &TrainConfig) -> Self {
        // A budget replaces this guess after one step.
        let steps = train.steps.map_or(1000, |steps| steps.0 as u64);
        Self { legs: if train.plan.is_empty() { vec![[0, steps]] } else { train.plan.clone() } }
    }

    /// Whether these legs are those of a run of `steps` steps.
    pub fn is_sound(legs: &[[u64; 2]], steps: Option<u64>) -> bool {
        let in_order = legs.windows(2).all(|pair| pair[0][0] < pair[1][0] && pair[1][0] < pair[0][1]);
        in_order
            && legs.first().is_some_and(|leg| leg[0] == 0)
            && legs.last().is_some_and(|leg| leg[0] < leg[1] && Some(leg[1]) == steps)
    }

    pub fn steps(&self) -> u64 {
        self.legs.last().map_or(0, |&[_, total]| total)
    }

    /// From 0 before the first step to 1 after the last.
    pub fn progress(&self, done: u64) -> f64 {
        let ends = self.legs.iter().skip(1).map(|&[first, _]| first).chain([u64::MAX]);
        let left = self
            .legs
            .iter()
            .zip(ends)
            .map(|(&[first, total], end)| (total - done.clamp(first, end)) as f64 / (total - first) as f64);
        1.0 - left.product::<f64>()
    }
}

/// Steers a plan so that the whole run ends on time.
pub struct Budget {
    /// When training has to end, by the clock.
    deadline: f64,
    terms: Terms,
    /// The step and time of the last revision.
    revised: (u64, f64),
    /// The next is due after so many seconds or so many steps, whichever come first.
    wait: f64,
    wait_steps: u64,
}

/// What a budget has to leave time for after the last step, and how it may be stretched.
#[derive(Default)]
pub struct Terms {
    pub seconds_to_finish: f64,
    /// Another network's training, as the time of so many of these steps. It gets at most [`SHARE`] of both.
    pub steps_for_baseline: f64,
    /// However long the rest takes, an untrained model is no use: training gets at least this share of the budget.
    pub least_share: f64,
    pub most_steps: Option<u64>,
}

impl Budget {
    pub fn new(budget: Duration, terms: Terms, done: u64, now: f64) -> Self {
        let budget = budget.as_secs_f64();
        let least = if done == 0 { now + terms.least_share * budget } else { now };
        Self {
            deadline: least.max(budget - terms.seconds_to_finish),
            terms,
            revised: (done, now),
            wait: 0.0,
            wait_steps: 0,
        }
    }

    /// When training will end, by the clock.
    pub fn deadline(&self) -> f64 {
        self.deadline
    }

    /// Revises the plan now and then: often at first, and often again towards the end.
    pub fn steer(&mut self, plan: &mut Plan, done: u64, now: f64) {
        let (steps, seconds) = (done - self.revised.0, now - self.revised.1);
        let left = (self.deadline - now).max(0.0);
        if done == plan.steps() || (seconds < self.wait && steps < self.wait_steps && left > 0.0) {
            return;
        }
        let (pace, most) = (seconds / steps as f64, self.terms.most_steps.unwrap_or(MOST_STEPS));
        let reserved = self.terms.steps_for_baseline.min(SHARE * (done as f64 + left / pace));
        let left = (left - reserved * pace).max(0.0);
        let more = (left / pace) as u64;
        plan.legs.push([done, done.saturating_add(more).min(most).max(done + 1)]);
        self.revised = (done, now);
        self.wait = (2.0 * seconds).min((left / 8.0).max(self.deadline / 200.0)).min(left / 2.0);
        // A pause makes steps look slow and the plan short. It must be revised before it runs out.
        self.wait_steps = (2 * steps).min(more / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_met_whether_steps_slow_down_speed_up_or_pause() {
        let costs: [fn(u64, f64) -> f64; 5] = [
            |_, _| 0.05,
            |_, now| 0.02 + now / 2000.0,
            |_, now| 0.3 - now / 500.0,
            |done, _| if done == 0 { 3.0 } else { 0.01 },
            |done, _| if done % 2000 == 20 { 10.0 } else { 0.01 },
        ];
        for (cost, steps_for_baseline, end) in
            costs.map(|cost| (cost, 0.0, 110.0)).into_iter().chain([(costs[0], 100.0, 105.0), (costs[0], 1e6, 92.5)])
        {
            let (mut done, mut now, mut seen) = (0, 5.0, vec![0.0]);
            let mut plan = Plan { legs: vec![[0, 1000]] };
            let mut budget = Budget::new(
                Duration::from_secs(120),
                Terms { seconds_to_finish: 10.0, steps_for_baseline, ..Terms::default() },
                done,
                now,
            );
            while done < plan.steps() {
                (done, now) = (done + 1, now + cost(done, now));
                budget.steer(&mut plan, done, now);
                seen.push(plan.progress(done));
            }
            assert!((now - end).abs() < 1.0, "ended at {now}");
            assert!(seen.is_sorted() && seen.last() == Some(&1.0));
            assert_eq!(seen, (0..=done).map(|step| plan.progress(step)).collect::<Vec<_>>());
            assert!(Plan::is_sound(&plan.legs, Some(done)) && plan.legs.len() < 80, "{plan:?}");
        }
    }
}
