//! Which of a jtreg process's runs have started and ended, and how long it may stay silent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jtfarm_model::{OptionName, Test};
use jtfarm_worker_core::{Finished, TaskProgress};
use tokio::time::Instant;

use super::predecessors::Predecessors;
use crate::execute::{Task, Tell};

/// jtreg has no limit of its own on its start-up, so it gets that of an action, and this on top.
const START_UP_SECONDS: u32 = 120;
pub const START_UP_GRACE: Duration = Duration::from_secs(20);
/// Beyond a test's own limits, which jtreg enforces itself unless it hangs.
const TEST_GRACE: Duration = Duration::from_secs(20);
/// The time that jtreg gives a timeout handler, unless it is told otherwise.
const HANDLER_SECONDS: u64 = 300;

pub struct Tracking<'a> {
    task: &'a Task,
    pub tell: Tell<'a>,
    pub unstarted: BTreeSet<usize>,
    pub running: BTreeMap<usize, Instant>,
    pub last_word: Instant,
    /// How many tests jtreg has started.
    pub started: usize,
    pub predecessors: Predecessors<'a>,
}

impl<'a> Tracking<'a> {
    pub fn new(task: &'a Task, tell: Tell<'a>) -> Self {
        Self {
            task,
            tell,
            unstarted: (0..task.assignment.runs.len()).collect(),
            running: BTreeMap::new(),
            last_word: Instant::now(),
            started: 0,
            predecessors: Predecessors::new(&task.ready.job.predecessors),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.started > 0
    }

    pub fn finish(&mut self, index: usize, finished: impl Into<Finished>) {
        self.unstarted.remove(&index);
        self.running.remove(&index);
        (self.tell)(TaskProgress::Finished(index, finished.into()));
    }

    /// Those that a failure of the whole process falls on.
    pub fn blamed(&self) -> Vec<usize> {
        if self.running.is_empty() {
            self.unstarted.first().copied().into_iter().collect()
        } else {
            self.running.keys().copied().collect()
        }
    }

    /// When jtreg itself is taken to hang. There is no telling how long an exclusive test waits for its turn.
    pub fn deadline(&self) -> Option<Instant> {
        let factor = f64::from(self.task.ready.job.options.timeout_factor.unwrap_or(1.0));
        let after = |start: Instant, seconds: u32, grace| {
            start.checked_add(Duration::try_from_secs_f64(f64::from(seconds) * factor).ok()? + grace)
        };
        if self.running.is_empty() && self.predecessors.running().is_none() {
            return after(self.last_word, START_UP_SECONDS, START_UP_GRACE);
        }
        let options = &self.task.ready.job.options;
        let given =
            options.values(OptionName::TimeoutHandlerTimeout).find_map(|seconds| seconds.parse::<u32>().ok());
        let seconds = given.filter(|&seconds| seconds > 0).map_or(HANDLER_SECONDS, u64::from);
        let handler = Duration::from_secs(if options.has(OptionName::TimeoutHandler) { seconds } else { 0 });
        let deadline = |(test, start): (&Test, Instant)| {
            let seconds = if test.exclusive { test.time_limit.saturating_mul(20) } else { test.time_limit };
            after(start, seconds, TEST_GRACE + handler).filter(|_| seconds > 0)
        };
        let running =
            self.running.iter().map(|(&index, &start)| (&self.task.assignment.runs[index].cell.test, start));
        let predecessor = self.predecessors.running().map(|test| (test, self.last_word));
        // The last, so that no test that is within its limits is cut off.
        running.chain(predecessor).map(deadline).collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}
