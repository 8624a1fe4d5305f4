//! How long a bisection's builds and runs have taken, and so how long the next will.

use jtfarm_bisect::{Building, Costs};

/// In seconds. They guide the search until there are measurements, and are never shown.
const ASSUMED_BUILD: f64 = 300.0;
const ASSUMED_CHECKOUT: f64 = 1.0;
const ASSUMED_RUN: f64 = 10.0;

pub struct Timings {
    pub slots: u32,
    compiles: bool,
    /// The seconds of each incremental build. A first one is far slower than the rest.
    builds: Vec<f64>,
    run: Option<f64>,
}

impl Timings {
    pub fn new(compiles: bool) -> Self {
        Self { slots: 1, compiles, builds: Vec::new(), run: None }
    }

    pub fn add_incremental_build(&mut self, seconds: f64) {
        self.builds.push(seconds);
    }

    /// A commit's first runs also compile the test, so they are a guide only for want of another.
    pub fn add_runs(&mut self, runs: u64, seconds: f64, are_first_of_commit: bool) {
        if runs > 0 && (!are_first_of_commit || self.run.is_none()) {
            self.run = Some(seconds / runs as f64);
        }
    }

    /// Whether there is anything to base the time left on.
    pub fn are_measured(&self, building: Option<Building>) -> bool {
        self.run.is_some() && (!self.builds.is_empty() || !self.compiles || building.is_none())
    }

    pub fn costs(&self, building: Option<Building>) -> Costs {
        let mean = |seconds: f64, count: usize| seconds / count as f64;
        let (sum, count) = (self.builds.iter().sum(), self.builds.len());
        let build = match building {
            _ if count == 0 => {
                if self.compiles {
                    ASSUMED_BUILD
                } else {
                    ASSUMED_CHECKOUT
                }
            }
            // One that takes longer than the others shows that they were quick ones.
            Some(Building { seconds, .. }) => mean(sum, count).max(mean(sum + seconds, count + 1)),
            None => mean(sum, count),
        };
        Costs { build, run: self.run.unwrap_or(ASSUMED_RUN), slots: self.slots }
    }
}
