//! Tracks which parts of a campaign differ from what the store has.

use std::collections::BTreeSet;
use std::time::Duration;

use jtfarm_model::{Campaign, CellId, CellState, Change, Plan, Progress, StrategyState, Wait};

/// The time that a campaign has run is saved this often when nothing else changes.
const SAVE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Unsaved {
    pub has_new_cells: bool,
    pub strategy: Option<StrategyState>,
    pub cells: BTreeSet<CellId>,
    last_saved: Option<Campaign>,
}

impl Unsaved {
    pub fn new(loaded: &Campaign) -> Self {
        // One that has ended must not end again for having been looked at.
        let last_saved = loaded.has_ended().then(|| loaded.clone());
        Self { has_new_cells: false, strategy: None, cells: BTreeSet::new(), last_saved }
    }

    pub fn drain(
        &mut self,
        now: &Campaign,
        plan: &Plan,
        state: impl Fn(CellId) -> CellState,
        changes: &mut Vec<Change>,
    ) {
        let id = now.id;
        if std::mem::take(&mut self.has_new_cells) {
            changes.push(Change::Plan(id, plan.clone()));
        }
        changes.extend(self.strategy.take().map(|state| Change::Strategy(id, state)));
        for cell in std::mem::take(&mut self.cells) {
            changes.push(Change::Cell(id, cell, state(cell)));
        }
        let is_current = |saved: &Campaign| {
            (saved.state, without_times(&saved.progress), &saved.settings, &saved.answer)
                == (now.state, without_times(&now.progress), &now.settings, &now.answer)
                && now.elapsed < saved.elapsed + SAVE_INTERVAL
        };
        if !self.last_saved.as_ref().is_some_and(is_current) {
            self.last_saved = Some(now.clone());
            changes.push(Change::Campaign(now.clone().into()));
        }
    }
}

/// Countdowns change all the time, which is not worth a commit.
fn without_times(progress: &Progress) -> Progress {
    let waits = progress.waits.iter().map(Wait::without_time).collect();
    Progress { waits, time_left: progress.time_left.and(Some(Duration::ZERO)), ..progress.clone() }
}
