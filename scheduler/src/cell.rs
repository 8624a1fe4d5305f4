//! The rules by which one cell counts its runs.

use jtfarm_model::stats::log_evidence_of_difference;
use jtfarm_model::{CellState, Execution, NotRun, NotRunKind, Outcome, StopRule, Way};

const HOST_FAULT_LIMIT: u32 = 10;
/// From here on a cell runs alone, so that no other is blamed with it.
pub const STRIKES_TO_ISOLATE: u32 = 2;
const STRIKE_LIMIT: u32 = 6;
/// The chance that a campaign sends any of its cells back to jtreg for no reason.
const DISTRUST_ERROR: f64 = 0.01;

/// Counts a run. `cells` share the campaign's error budget.
pub fn count(state: &mut CellState, ordinal: u32, execution: &Execution, aimed: bool, cells: u32) {
    let Execution { outcome, way, .. } = *execution;
    state.done.insert(ordinal..ordinal + 1);
    state.tally.count(way, outcome);
    if aimed {
        state.aimed.count(way);
    }
    let millis = u32::try_from(execution.duration.as_millis()).unwrap_or(u32::MAX).max(1);
    state.total_millis += u64::from(millis);
    state.recent_millis = Some(state.recent_millis.map_or(millis, |recent| u32::midpoint(recent, millis)));
    state.strikes = 0;
    if execution.not_replayable.is_some() || way == Way::Replay && !state.replay_distrusted {
        state.not_replayable.clone_from(&execution.not_replayable);
    }

    state.host_faults_in_a_row =
        if outcome == Outcome::HostFault { state.host_faults_in_a_row + 1 } else { 0 };
    if state.host_faults_in_a_row >= HOST_FAULT_LIMIT {
        let cause = execution.cause();
        let detail = format!("{HOST_FAULT_LIMIT} host faults in a row, the last: {cause}");
        state.not_run = Some(NotRun::new(NotRunKind::HostFaults, detail));
    }

    let evidence = log_evidence_of_difference(state.tally.jtreg.into(), state.tally.replay.into());
    if !state.replay_distrusted && evidence > (f64::from(cells) / DISTRUST_ERROR).ln() {
        state.replay_distrusted = true;
    }
    if state.replay_distrusted {
        state.not_replayable = Some("its replayed runs came out differently from jtreg's".to_owned());
    }
}

/// A worker of this kind says that the cell does not run.
pub fn refuse(state: &mut CellState, kind: &str, reason: NotRun) {
    if reason.kind.depends_on_host() {
        state.refused_by.insert(kind.to_owned(), reason);
    } else {
        state.not_run = Some(reason);
    }
}

/// A worker died while it ran the cell.
pub fn strike(state: &mut CellState) {
    state.strikes += 1;
    if state.strikes >= STRIKE_LIMIT {
        let detail = format!("{STRIKE_LIMIT} workers in a row were lost while they ran it");
        state.not_run = Some(NotRun::new(NotRunKind::KillsWorkers, detail));
    }
}

/// The cell needs a result for every ordinal below this one.
///
/// A run that does not count keeps its ordinal, and so its id and evidence. Another is added for it.
pub fn ordinal_limit(state: &CellState, stop: &StopRule) -> u32 {
    let failures = state.aimed.counted(state.replay_distrusted);
    if state.not_run.is_some() || stop.max_failures.is_some_and(|limit| failures >= u64::from(limit)) {
        return 0;
    }
    let uncounted = state.used() - state.counted().runs();
    stop.runs_per_cell().saturating_add(u32::try_from(uncounted).unwrap_or(u32::MAX))
}
