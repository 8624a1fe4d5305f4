//! What a worker knows of one cell: how it can be run, and what its runs have shown.

use jtfarm_jtreg::invocation::RecipeShape;
use jtfarm_jtreg::recipe::NotReplayable;
use jtfarm_model::{Execution, LeasedCell, NotRun, Outcome};

use crate::confirmation::Confirmation;
use crate::controls::Controls;
use crate::task::{CacheChange, Isolation};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CellMode {
    /// The cache has not been asked yet.
    #[default]
    Unknown,
    /// Its next run is under jtreg, which compiles the test and shows its commands.
    Capturing,
    Replayable,
    JtregOnly(NotReplayable),
}

/// A cell has a recipe of each shape, so it has a mode for each.
#[derive(Clone, Default)]
pub struct Modes {
    pub with_run_options: CellMode,
    pub without_run_options: CellMode,
}

impl Modes {
    pub fn all(mode: CellMode) -> Self {
        Self { with_run_options: mode.clone(), without_run_options: mode }
    }

    fn of(&self, shape: RecipeShape) -> &CellMode {
        match shape {
            RecipeShape::WithRunOptions => &self.with_run_options,
            RecipeShape::WithoutRunOptions => &self.without_run_options,
        }
    }

    fn set(&mut self, shape: RecipeShape, mode: CellMode) {
        match shape {
            RecipeShape::WithRunOptions => self.with_run_options = mode,
            RecipeShape::WithoutRunOptions => self.without_run_options = mode,
        }
    }
}

/// The same for cells that can use the same compiled classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClassesKey(pub u64);

/// What the cache holds for a cell.
pub struct Cached {
    pub modes: Modes,
    pub classes: ClassesKey,
    pub is_compiled: bool,
    /// jtreg would not select its test.
    pub refused: Option<NotRun>,
}

/// Why a run is executed in the way that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Replay,
    Capture,
    /// A run under jtreg that replays are compared with.
    Control,
    /// It cannot or may not be replayed.
    Jtreg,
    /// A try without JFR, to see whether that is why the test fails.
    WithoutJfr,
}

#[derive(Default)]
pub struct Cell {
    pub modes: Modes,
    pub is_being_looked_up: bool,
    pub classes: ClassesKey,
    pub has_started: bool,
    pub has_passed: bool,
    pub refused: Option<NotRun>,
    pub confirmation: Confirmation,
    pub controls: Controls,
    /// How many passing runs' recordings have been kept.
    pub samples: u32,
    pub unacknowledged_failures: u32,
    pub needs_own_process: bool,
    pub needs_whole_worker: bool,
}

impl Cell {
    pub fn needs_look_up(&self) -> bool {
        self.modes.with_run_options == CellMode::Unknown && !self.is_being_looked_up
    }

    /// `None` until the cache has answered.
    pub fn purpose(&self, leased: &LeasedCell, shape: RecipeShape) -> Option<Purpose> {
        Some(match self.modes.of(shape) {
            _ if self.confirmation.next_try_is_without_jfr() => Purpose::WithoutJfr,
            CellMode::Unknown => return None,
            CellMode::Capturing => Purpose::Capture,
            CellMode::Replayable if leased.no_replay => Purpose::Jtreg,
            CellMode::Replayable if self.controls.are_due() => Purpose::Control,
            CellMode::Replayable => Purpose::Replay,
            CellMode::JtregOnly(_) => Purpose::Jtreg,
        })
    }

    pub fn apply(&mut self, change: CacheChange, shape: RecipeShape) {
        match change {
            // What a replay has shown outweighs what the cache still says.
            CacheChange::Mode(CellMode::Replayable) if self.needs_jtreg(shape) => {}
            CacheChange::Mode(mode) => self.modes.set(shape, mode),
            CacheChange::ClassesLost => self.modes = Modes::all(CellMode::Capturing),
        }
    }

    fn needs_jtreg(&self, shape: RecipeShape) -> bool {
        matches!(self.modes.of(shape), CellMode::JtregOnly(reason) if *reason != NotReplayable::Incomplete)
    }

    pub fn isolate(&mut self, isolation: Isolation) {
        match isolation {
            Isolation::OwnProcess => self.needs_own_process = true,
            Isolation::WholeWorker => self.needs_whole_worker = true,
        }
    }

    /// Takes note of a result that is about to be reported, and adds why the cell is not replayed.
    pub fn note(&mut self, execution: &mut Execution, leased: &LeasedCell, shape: RecipeShape) {
        let has_passed = execution.outcome == Outcome::Passed;
        self.has_passed |= has_passed;
        self.samples +=
            u32::from(has_passed && execution.evidence.is_some() && execution.signatures().is_empty());
        self.controls.count(execution);
        execution.not_replayable = match self.modes.of(shape) {
            _ if leased.no_replay => Some("replay is turned off".to_owned()),
            CellMode::JtregOnly(reason) => Some(reason.to_string()),
            _ => None,
        };
    }
}
