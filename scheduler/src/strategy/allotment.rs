//! Which of a search's arms get the next runs.
//!
//! An arm that may be about to prove itself comes first. Of the rest of the time, random disturbances get two
//! thirds and flags and conditions one, so that neither kind of bug waits for the candidates of the other.

use std::collections::HashMap;

use jtfarm_model::{CellId, RandomKind, SearchArm, Trials};

use super::Cells;
use super::arms::{Arms, is_lead, is_open};
use super::trials::runs_to_oversubscribe;

/// An arm that has failed so often, in at least that share of its runs, needs no help from a disturbance.
pub const FAILURES_IF_RELIABLE: u64 = 4;
pub const RELIABLE_RATE: f64 = 0.8;
/// A lead is dropped once it has passed this many times more than it has failed.
const PASSES_TO_DROP_LEAD: u64 = 2;
/// A variation that has failed gets this many more shares of the runs, for each failure.
const SHARES_PER_FAILURE: f64 = 10.0;
/// Random disturbances that have failed get one more share for each failure, up to this many. Their leads get the rest.
const MOST_RANDOM_FAILURES: f64 = 2.0;
/// The share of random disturbances that are combined with other candidates by lot.
const SHARE_OF_RANDOM_COMBINATION: f64 = 0.1;
/// Disturbances show about twice as many real bugs as flags and conditions do, so they get as much more time.
const TIME_OF_DISTURBANCES: f64 = 2.0;
/// The JDK's lines start this many runs behind, so that a race that has a line in the test is found there.
const RUNS_BEFORE_JDK: f64 = 1.0;
/// The controls get about one run in this many.
const RUNS_PER_CONTROL: f64 = 8.0;
/// Without a guess, the first such run of a slow test would hold a slot for minutes before cheaper ones had had a turn.
const GUESSED_SLOWNESS_OF_XCOMP: f64 = 3.0;
const GUESSED_MILLIS: u32 = 1000;
/// Short runs are asked for this far ahead. A worker then has others to go on with while it checks new flags, or
/// while some wait for a change of the machine's load.
const AHEAD_MILLIS: u32 = 4000;
/// The more runs are out, the later the search can act on what it learns.
const MOST_RUNS_AHEAD: u32 = 32;

/// Pauses in the test show more races than the other disturbances do, and give the best answers.
fn shares_of_kind(kind: RandomKind) -> f64 {
    match kind {
        RandomKind::Pauses | RandomKind::LongPauses => 2.0,
        RandomKind::Gc | RandomKind::Stalls | RandomKind::JdkPauses | RandomKind::JdkGc => 1.0,
        RandomKind::JdkLongPauses => 0.5,
    }
}

fn millis(arm: &SearchArm, cells: &dyn Cells) -> Option<u32> {
    arm.trials.as_ref().and_then(|trials| cells.millis(trials.cell))
}

/// How long each test takes at best, with random disturbances and without. Its control cannot be the measure, since
/// in a hunt of many tests most controls have not run.
struct QuickestRuns(HashMap<(CellId, bool), u32>);

impl QuickestRuns {
    fn of(arms: &Arms, cells: &dyn Cells) -> Self {
        let mut quickest = HashMap::new();
        for (arm, millis) in arms.all.iter().filter_map(|arm| Some((arm, millis(arm, cells)?))) {
            let least = quickest.entry((arm.base, arm.variation.is_random())).or_insert(millis);
            *least = millis.min(*least);
        }
        Self(quickest)
    }

    fn millis_like(&self, arm: &SearchArm) -> Option<u32> {
        self.0.get(&(arm.base, arm.variation.is_random())).copied()
    }
}

pub struct Allotment {
    /// For each arm, whether it may have runs at all.
    pub is_allowed: Vec<bool>,
    pub runs_controls: bool,
    /// Another test is being shrunk, which must not have to wait for a slot.
    pub leaves_half_of_slots: bool,
}

impl Allotment {
    /// How many of its side's runs an arm deserves, in no unit. `plain` is how many arms have no disturbances.
    fn shares(
        &self,
        arms: &Arms,
        index: usize,
        plain: usize,
        quickest: &QuickestRuns,
        cells: &dyn Cells,
    ) -> f64 {
        let arm = &arms.all[index];
        if !self.is_allowed[index] || !is_open(arm, cells) || is_lead(arm) {
            return 0.0;
        }
        if index < arms.controls {
            let shares = (plain as f64 / arms.controls as f64 / RUNS_PER_CONTROL).max(1.0);
            return if self.runs_controls { shares } else { 0.0 };
        }
        let (failures, side_effects) =
            (arms.count(arm, false, cells) as f64, arms.count(arm, true, cells) as f64);
        let promise = match (arm.variation.is_random(), &arm.group) {
            (false, _) => 1.0 + SHARES_PER_FAILURE * failures,
            (true, Some(_)) => 1.0 + failures.min(MOST_RANDOM_FAILURES),
            (true, None) => SHARE_OF_RANDOM_COMBINATION + failures.min(MOST_RANDOM_FAILURES),
        };
        let is_compiled_first = arm.variation.flags.iter().any(|flag| flag == "-Xcomp");
        let guess = if is_compiled_first { GUESSED_SLOWNESS_OF_XCOMP } else { 1.0 };
        let slowness = millis(arm, cells)
            .zip(quickest.millis_like(arm))
            .map_or(guess, |(own, usual)| f64::from(own) / f64::from(usual));
        let weight: f64 = arm.variation.random_kinds().map(shares_of_kind).product();
        // A kind of disturbance that is slow by design should not take the time of the others.
        let cost = if arm.variation.is_random() { slowness } else { slowness.sqrt() };
        weight * promise / (1.0 + side_effects).powi(2) / cost
    }

    /// How many runs should be out for an arm ahead of all others.
    fn urgent_runs(&self, arms: &Arms, index: usize, cells: &dyn Cells) -> u64 {
        let arm = &arms.all[index];
        if !self.is_allowed[index] || !is_open(arm, cells) || arm.variation.is_random() {
            return 0;
        }
        let failures = arms.count(arm, false, cells);
        let (missing, passes) = (FAILURES_IF_RELIABLE.saturating_sub(failures), arm.runs() - failures);
        if is_lead(arm) {
            missing.min((failures + PASSES_TO_DROP_LEAD).saturating_sub(passes))
        } else if failures > 0 && passes == 0 {
            missing.min(failures)
        } else {
            0
        }
    }

    /// Raises what the arms want until there are more runs than the slots that they may have.
    pub fn fill_slots(&self, arms: &mut Arms, cells: &mut dyn Cells) {
        let indexes = 0..arms.all.len();
        let plain = arms.all.iter().filter(|arm| arm.variation.disturbances.is_empty()).count();
        let quickest = QuickestRuns::of(arms, cells);
        let shares: Vec<f64> =
            indexes.clone().map(|index| self.shares(arms, index, plain, &quickest, cells)).collect();
        let urgent: Vec<u64> = indexes.clone().map(|index| self.urgent_runs(arms, index, cells)).collect();
        let has_plain_candidates = (arms.controls..arms.all.len())
            .any(|index| shares[index] > 0.0 && !arms.all[index].variation.is_random());
        // The time that disturbances get, as a multiple of the rest. The controls alone need less.
        let random_time = if has_plain_candidates { TIME_OF_DISTURBANCES } else { 2.0 * RUNS_PER_CONTROL };
        let mut wanted: u32 = arms.all.iter().map(|arm| arm.wanted).sum();
        let usual = (0..arms.controls).filter_map(|index| cells.millis(arms.all[index].base)).max();
        // Once something has failed, the runs that follow it up must not wait behind others.
        let has_failed = arms.all.iter().any(|arm| arms.count(arm, false, cells) > 0);
        let usual = usual.filter(|_| has_plain_candidates && !has_failed);
        let ahead = usual.map_or(0, |millis| (AHEAD_MILLIS / millis.max(1)).saturating_mul(cells.slots()));
        let enough = match self.leaves_half_of_slots {
            true => cells.slots() / 2,
            false => cells.slots() + 1 + ahead.min(MOST_RUNS_AHEAD),
        };
        while wanted < enough {
            let all = &arms.all;
            let runs = |arm: &SearchArm| arm.runs() + u64::from(arm.wanted);
            let time = |arm: &SearchArm| {
                runs(arm) * u64::from(millis(arm, cells).or(cells.millis(arm.base)).unwrap_or(GUESSED_MILLIS))
            };
            let spent = |is_plain| {
                all.iter()
                    .filter(|it| it.variation.disturbances.is_empty() == is_plain)
                    .map(time)
                    .sum::<u64>()
            };
            let is_random_next = (spent(false) as f64) < random_time * spent(true) as f64;
            let claim = |index: usize| {
                let is_in_jdk = all[index].variation.random_kinds().any(RandomKind::is_in_jdk);
                let turn = (runs(&all[index]) + 1) as f64 + if is_in_jdk { RUNS_BEFORE_JDK } else { 0.0 };
                // Among several tests, a slow one should not take the time of the others.
                let slowness =
                    f64::from(quickest.millis_like(&all[index]).unwrap_or(0).max(GUESSED_MILLIS)).sqrt();
                (all[index].variation.is_random() == is_random_next, shares[index] / turn / slowness)
            };
            let open = indexes.clone().rev().filter(|&index| shares[index] > 0.0);
            let next = indexes.clone().find(|&index| u64::from(all[index].wanted) < urgent[index]);
            let by_claim =
                |&a: &usize, &b: &usize| claim(a).partial_cmp(&claim(b)).expect("shares are numbers");
            let Some(next) = next.or_else(|| open.max_by(by_claim)) else { break };
            let arm = &mut arms.all[next];
            arm.trials.get_or_insert_with(|| Trials::of(cells.add(arm.base, &arm.variation)));
            let runs = runs_to_oversubscribe(&arm.variation, cells).max(1);
            (arm.wanted, wanted) = (arm.wanted + runs, wanted + runs);
        }
    }
}
