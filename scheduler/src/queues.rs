//! The cells that have runs to hand out, in the order in which they get them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jtfarm_model::{CellId, Platform};

use crate::Now;

/// A cell whose first run has not ended yet is probably a long one.
pub const UNMEASURED: u32 = u32::MAX;

/// Cells that the same workers can run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    pub platform: Platform,
    pub inputs: Inputs,
    /// Kinds of machine, and single workers.
    pub refused_by: Vec<String>,
}

/// The build and the suite that a cell needs. A worker that lacks either can run no cell that has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Inputs {
    pub build: u32,
    pub suite: u32,
}

/// Pass by pass, and within a pass the long runs first, so that the short ones fill the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub ordinal: u32,
    /// The same for all cells in agent mode. What a test finds in its agent must not depend on how long others take.
    pub length: Reverse<u32>,
    pub cell: CellId,
    pub millis: u32,
}

#[derive(Default)]
pub struct Queue {
    pub turns: BTreeSet<Turn>,
    pub unserved_since: Option<Now>,
}

/// A cell's place in the queues.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub key: QueueKey,
    pub turn: Turn,
    /// How many runs it has to hand out.
    pub runs: u32,
}

#[derive(Default)]
pub struct Queues {
    pub by_key: BTreeMap<QueueKey, Queue>,
    /// Queued runs whose length is not known yet.
    unmeasured_runs: u64,
    measured_millis: u128,
}

impl Queues {
    /// Moves a cell from one place to another.
    pub fn replace(&mut self, old: Option<&Place>, new: Option<&Place>) {
        let moves = old.map(|it| (&it.key, it.turn)) != new.map(|it| (&it.key, it.turn));
        if let Some(old) = old {
            if let Some(queue) = self.by_key.get_mut(&old.key).filter(|_| moves) {
                queue.turns.remove(&old.turn);
            }
            self.unmeasured_runs -= old.unmeasured_runs();
            self.measured_millis -= old.measured_millis();
        }
        if let Some(new) = new {
            if moves {
                self.by_key.entry(new.key.clone()).or_default().turns.insert(new.turn);
            }
            self.unmeasured_runs += new.unmeasured_runs();
            self.measured_millis += new.measured_millis();
        }
    }

    /// The queues that have a cell.
    pub fn waiting(&self) -> impl Iterator<Item = (&QueueKey, &Queue)> {
        self.by_key.iter().filter(|(_, queue)| !queue.turns.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.unmeasured_runs == 0 && self.measured_millis == 0
    }

    /// The work in the queues, if a run that has not been measured takes `guess`.
    pub fn millis(&self, guess: u32) -> u128 {
        self.measured_millis + u128::from(self.unmeasured_runs) * u128::from(guess)
    }
}

impl Place {
    fn unmeasured_runs(&self) -> u64 {
        if self.turn.millis == UNMEASURED { self.runs.into() } else { 0 }
    }

    fn measured_millis(&self) -> u128 {
        (u128::from(self.runs) - u128::from(self.unmeasured_runs())) * u128::from(self.turn.millis)
    }
}
