//! What an executor is given to run, and what it says of each run.

use std::any::Any;
use std::sync::Arc;

use jtfarm_model::{Conditions, Execution, LeasedCell, Run, Way};

use crate::JobId;
use crate::cell::CellMode;
use crate::events::Unusable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId(pub u64);

/// One replay, or the runs that share one jtreg process.
#[derive(Clone)]
pub struct Assignment {
    pub id: TaskId,
    pub job: JobId,
    pub way: Way,
    /// Leave out the recording that the campaign asks for.
    pub without_jfr: bool,
    pub runs: Vec<AssignedRun>,
    pub seed: Option<i64>,
    /// How many of the runs may go at once.
    pub slots: u32,
    pub conditions: Conditions,
    /// Nothing else may be running, not even an idle agent JVM.
    pub has_whole_worker: bool,
}

#[derive(Clone)]
pub struct AssignedRun {
    pub run: Run,
    pub cell: Arc<LeasedCell>,
    /// Keep the campaign's recordings even if the run passes.
    pub is_sample: bool,
    /// It must not follow other tests in an agent JVM.
    pub needs_fresh_agent: bool,
    /// An earlier run of the cell asked for [`Isolation::OwnProcess`].
    pub is_suspect: bool,
    /// It must wait until no other worker on the machine runs the same test, and keep them from starting it.
    pub is_only_copy: bool,
}

/// Runs are known by their index in the assignment. One that has no result when its task ends is tried again.
pub enum TaskProgress {
    Started(usize),
    Finished(usize, Finished),
    /// The task needs only this many slots from now on.
    Narrowed(u32),
}

pub struct Finished {
    pub attempt: Attempt,
    pub cache_change: Option<CacheChange>,
    pub isolation: Option<Isolation>,
}

impl From<Attempt> for Finished {
    fn from(attempt: Attempt) -> Self {
        Self { attempt, cache_change: None, isolation: None }
    }
}

/// What came of trying one run.
pub enum Attempt {
    Ran(Box<Ran>),
    /// A refusal holds for the cell, and a fault for the whole job.
    NotRun(Unusable),
    /// Nothing was learnt of the test, and the run should be tried again.
    Again,
}

impl Attempt {
    pub fn not_run(reason: impl Into<Unusable>) -> Self {
        Self::NotRun(reason.into())
    }
}

pub struct Ran {
    pub execution: Execution,
    pub files: Option<Files>,
    /// A JVM that the test started refused a flag of the campaign's, in these words. If that comes again,
    /// this is no failure but an invalid cell.
    pub flag_conflict: Option<String>,
    /// Another run of the same test was on the machine for some of the time.
    pub was_beside_copy: bool,
}

impl From<Execution> for Ran {
    fn from(execution: Execution) -> Self {
        Self { execution, files: None, flag_conflict: None, was_beside_copy: false }
    }
}

/// The driver's handle on a run's artifacts. The core only passes it on or drops it.
pub struct Files(pub Box<dyn Any + Send>);

/// A change to what is known of how a cell can be run.
pub enum CacheChange {
    Mode(CellMode),
    /// Its classes must be compiled again.
    ClassesLost,
}

/// How a cell must be kept apart from others, so that trouble can be laid at the right door.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// From now on its runs share no jtreg process.
    OwnProcess,
    /// Its next run has the worker to itself.
    WholeWorker,
}
