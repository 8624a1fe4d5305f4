//! The rules by which one cell counts its runs.

use jtfarm_model::stats::{log_evidence_of_difference, side_of};
use jtfarm_model::{
    CellState, Execution, MAX_RUNS, NotRun, NotRunKind, Outcome, Rules, Seen, Signature, StopRule, Strain,
    Symptom, Way,
};

use crate::strategy::Trial;

/// A cell that has skipped or missed its test this often, and done nothing else, will answer no question.
const VOID_LIMIT: u64 = 5;
/// From here on a cell runs alone, so that no other is blamed with it.
pub const STRIKES_TO_ISOLATE: u32 = 2;
const STRIKE_LIMIT: u32 = 6;
/// The chance that a campaign sends any of its cells back to jtreg for no reason.
const DISTRUST_ERROR: f64 = 0.01;

/// Counts a run. `cells` share the campaign's error budget.
pub fn count(state: &mut CellState, ordinal: u32, execution: &Execution, aimed: bool, cells: u32) {
    let Execution { outcome, way, .. } = *execution;
    state.done.insert(ordinal..ordinal + 1);
    state.tally[way].count(outcome);
    state.aimed[way] += u64::from(aimed);
    let millis = execution.millis().max(1);
    state.total_millis += u64::from(millis);
    state.recent_millis = Some(state.recent_millis.map_or(millis, |recent| u32::midpoint(recent, millis)));
    state.strikes = 0;
    if execution.not_replayable.is_some() || way != Way::Jtreg && !state.replay_distrusted {
        state.not_replayable.clone_from(&execution.not_replayable);
    }

    if outcome == Outcome::Collision && state.collision.is_none() {
        state.collision = Some(execution.evidence.as_ref().map(|it| it.status.clone()).unwrap_or_default());
    }

    // Runs in shared agents are left out, since other tests may be why they differ from a control run.
    let evidence =
        || log_evidence_of_difference(state.tally[Way::Jtreg].into(), state.tally[Way::Replay].into());
    if !state.replay_distrusted
        && state.counted().failures() > 0
        && evidence() > (f64::from(cells) / DISTRUST_ERROR).ln()
    {
        state.replay_distrusted = true;
    }
    if state.replay_distrusted {
        state.not_replayable = Some("its replayed runs came out differently from jtreg's".to_owned());
    }
}

/// Keeps a counted result until those before it are there.
pub fn queue_result(
    state: &mut CellState,
    ordinal: u32,
    execution: &Execution,
    aimed: bool,
    no_replay: bool,
    rules: &Rules,
) {
    let cause = execution.signatures().first();
    let missed_test = !aimed && cause.is_some_and(Signature::precedes_test);
    let seen = match execution.outcome {
        outcome if !outcome.is_counted(execution.way, no_replay || state.replay_distrusted) => {
            Some(Seen::Void)
        }
        Outcome::Skipped => Some(Seen::Void),
        Outcome::Passed if !aimed => None,
        _ if missed_test => Some(Seen::Void),
        _ => Some(Seen::Failure(Symptom {
            signature: cause.map_or("", |it| rules.key(it)).to_owned(),
            aimed,
            strain: cause.map_or(Strain::None, |it| it.strain(execution.millis())),
            disturbed: execution.evidence.as_ref().map(|it| it.disturbed.clone()).unwrap_or_default(),
        })),
    };
    let (tally, prefix) = (state.counted(), state.prefix.get_or_insert_default());
    prefix.ahead.extend(seen.map(|seen| (ordinal, seen)));

    let is_all_void =
        || tally.passed + prefix.sample.trials == 0 && prefix.ahead.values().all(|it| *it == Seen::Void);
    if missed_test && tally.failures() >= VOID_LIMIT && is_all_void() {
        let detail = format!("it fails before the test starts: {}", execution.cause());
        state.not_run = Some(NotRun::new(NotRunKind::SetupFailed, detail));
    }
}

pub fn prefix_end(state: &CellState) -> u32 {
    state.prefix.as_ref().map_or(0, |prefix| prefix.end)
}

pub fn next_trial(state: &mut CellState) -> Option<Trial> {
    let prefix = state.prefix.as_mut().filter(|prefix| state.done.contains(&prefix.end))?;
    let ordinal = prefix.end;
    prefix.end += 1;
    let seen = prefix.ahead.remove(&ordinal);
    if seen != Some(Seen::Void) {
        prefix.sample.count(matches!(seen, Some(Seen::Failure(Symptom { aimed: true, .. }))));
    }
    Some(Trial { ordinal, seen })
}

/// Forgets what the results so far have shown.
pub fn void_results(state: &mut CellState) {
    let prefix = state.prefix.get_or_insert_default();
    let unused = state.done.iter().flat_map(|done| done.start.max(prefix.end)..done.end);
    prefix.ahead = unused.map(|ordinal| (ordinal, Seen::Void)).collect();
    (prefix.sample, prefix.settled) = Default::default();
}

/// The ordinals that `until_below` is sure to need, if `passes` in a row would settle it, or a quarter
/// more than it has used. Any more might be run in vain while an early one is slow.
pub fn ordinals_to_settle(state: &CellState, passes: u32) -> u32 {
    let (end, sample) = state.prefix.as_ref().map(|prefix| (prefix.end, prefix.sample)).unwrap_or_default();
    let sure = passes.saturating_sub(sample.trials as u32);
    end.saturating_add(if sample.failures == 0 { sure } else { sure.max(end / 4) }.max(1))
}

/// Uses results until they show on which side of `bound` the rate is.
pub fn settle(state: &mut CellState, bound: f64) {
    while let Some(Trial { seen, .. }) = next_trial(state) {
        let prefix = state.prefix.get_or_insert_default();
        if prefix.settled.is_none() && seen != Some(Seen::Void) {
            prefix.settled = side_of(prefix.sample, bound);
        }
    }
}

pub fn is_settled(state: &CellState) -> bool {
    state.prefix.as_ref().is_some_and(|prefix| prefix.settled.is_some())
}

/// Whether more runs would bring no result to decide on.
pub fn is_refused(state: &CellState) -> bool {
    let tally = state.counted();
    state.not_run.is_some() || state.prefix.is_some() && tally.trials() == 0 && tally.skipped >= VOID_LIMIT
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

pub fn aimed_failures(state: &CellState) -> u64 {
    state.aimed.counted(state.replay_distrusted)
}

/// The cell needs a result for every ordinal below this one.
///
/// A run that does not count keeps its ordinal, and so its id and evidence. Another is added for it.
pub fn ordinal_limit(state: &CellState, stop: &StopRule) -> u32 {
    let failures = aimed_failures(state);
    if is_refused(state)
        || is_settled(state)
        || stop.max_failures.is_some_and(|limit| failures >= u64::from(limit))
    {
        return 0;
    }
    let counted = state.counted();
    let uncounted = state.used() - counted.runs();
    // Each failure earns one retry, so the first run that does not fail is the last.
    let retries = counted.failures().min(stop.retries.unwrap_or(0).into());
    let added = u32::try_from(uncounted + retries).unwrap_or(u32::MAX);
    stop.runs_per_cell().unwrap_or(MAX_RUNS).saturating_add(added)
}
