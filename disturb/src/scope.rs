//! A set of lines, and what it takes to trust that probes in them do no harm by themselves.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::draw::Tried;
use crate::frame_check::FrameCheck;
use crate::observation::Observation;
use crate::program::Program;
use crate::source_file::Origin;

/// What one try at an observed run does to the test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    /// The lines up to those of this origin have probes. `None` if no line has.
    pub lines: Option<Origin>,
    /// Its JVMs list the classes that they load.
    pub lists_classes: bool,
    /// The options that this takes are among those that the test passes on to its child JVMs.
    pub children: bool,
}

const fn reach(lines: Option<Origin>, lists_classes: bool, children: bool) -> Reach {
    Reach { lines, lists_classes, children }
}

/// A test may fail by chance, or because it cannot bear something, so each step down is tried twice.
pub const TRIES_IN_TEST: [Reach; 6] = [
    reach(Some(Origin::Library), true, true),
    reach(Some(Origin::Library), true, false),
    reach(Some(Origin::Test), true, false),
    reach(Some(Origin::Test), false, false),
    reach(None, false, false),
    reach(None, false, false),
];
pub const TRIES_IN_JDK: [Reach; 3] = [
    reach(Some(Origin::Jdk), false, true),
    reach(Some(Origin::Jdk), false, true),
    reach(Some(Origin::Jdk), false, false),
];

pub struct Scope {
    pub program: Program,
    pub tried: Mutex<Tried>,
    frame_check: Mutex<FrameCheck>,
    tries: &'static [Reach],
    failed_tries: AtomicUsize,
    /// Of the first observed run that passed.
    observed: OnceLock<(Reach, Observation)>,
}

impl Scope {
    pub fn new(program: Program, tries: &'static [Reach]) -> Self {
        Self {
            program,
            tried: Mutex::default(),
            frame_check: Mutex::default(),
            tries,
            failed_tries: AtomicUsize::new(0),
            observed: OnceLock::new(),
        }
    }

    pub fn observed(&self) -> Option<&(Reach, Observation)> {
        self.observed.get()
    }

    pub fn frame_check(&self) -> MutexGuard<'_, FrameCheck> {
        self.frame_check.lock().expect("no holder of the lock panics")
    }

    /// `None` if all have failed.
    pub fn next_try(&self) -> Option<Reach> {
        self.tries.get(self.failed_tries.load(Ordering::Relaxed)).copied()
    }

    /// How many lines have probes.
    pub fn lines_in(&self, reach: Reach) -> usize {
        reach.lines.map_or(0, |origin| self.program.lines_up_to(origin))
    }

    /// `observation` is `None` if the run has failed.
    pub fn learn(&self, reach: Reach, observation: Option<Observation>) {
        match observation {
            Some(observation) => _ = self.observed.set((reach, observation)),
            None => _ = self.failed_tries.fetch_add(1, Ordering::Relaxed),
        }
    }
}
