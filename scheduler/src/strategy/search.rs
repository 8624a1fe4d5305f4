//! `hunt` and `minimize`: gives runs to variations until one fails again and again, and then shrinks it.
//!
//! A hunt is done with a test once it has a good reproducer. One with a long delay shows only what the test assumes,
//! and one whose disturbances make it fail only at times is probably at the wrong line. The hunt keeps such a weak
//! one, and looks for a better one for a while.

use std::collections::{BTreeSet, HashMap};

use jtfarm_model::{
    Answer, Candidate, CellId, Disturbance, MAX_RUNS, Reproducer, SearchArm, SearchState, Stage,
    StrategyState, TargetFailure, Trials, Variation,
};

use super::allotment::{Allotment, FAILURES_IF_RELIABLE, RELIABLE_RATE};
use super::arms::{Arms, is_open};
use super::shrink::Shrink;
use super::trials::{fit_plan, gather};
use super::{Cells, Misfit, Strategy, require};

const FAILURES_TO_CONFIRM: u64 = 2;
/// Combinations start when the variations have had this many runs each, on average.
const RUNS_BEFORE_COMBINING: u64 = 3;
const MOST_COMBINATIONS: u64 = 200;
/// A test gets this many runs with short random disturbances before the hunt settles for a failure that comes
/// only at times, or only after a long pause.
const RANDOM_RUNS_BEFORE_SETTLING: u64 = 60;
/// And this many in all before it settles for a weak reproducer, unless that brings the failure that it aims at.
const RUNS_BEFORE_SETTLING: u64 = 400;
/// It also settles once it has this many weak ones, since there may be any number of them.
const MOST_WEAK_REPRODUCERS: u32 = 3;

pub struct Search {
    is_hunt: bool,
    is_aimed: bool,
    arms: Arms,
    combinations: u64,
    side_effects: BTreeSet<String>,
    shrink: Option<Shrink>,
    found: Vec<Reproducer>,
}

/// How far the search has got with the test of one of the plan's cells.
#[derive(Clone, Copy, Default)]
struct Progress {
    runs: u64,
    has_open_arm: bool,
    short_random_runs: u64,
    has_open_random_arm: bool,
    has_long_reproducer: bool,
    weak_reproducers: u32,
    has_good_reproducer: bool,
}

impl Progress {
    /// Whether random disturbances may yet find something better than what there is.
    fn awaits_disturbances(self) -> bool {
        self.has_open_random_arm && self.short_random_runs < RANDOM_RUNS_BEFORE_SETTLING
    }
}

/// An arm that has failed often enough in one way.
struct Confirmed {
    arm: usize,
    target: TargetFailure,
    rate: f64,
    is_reliable: bool,
}

/// Flags are not held to this, since few make a failure certain.
fn is_unreliable(found: &Reproducer) -> bool {
    !found.variation.disturbances.is_empty() && found.fresh.estimate() < RELIABLE_RATE
}

/// Whether the variation has that disturbance, with a pause that is at least as long. A time limit need not be there.
fn has_at_least(variation: &Variation, needed: &Disturbance) -> bool {
    let shortened = |own: &Disturbance| own.clone().shortened_to(needed.millis().unwrap_or(0));
    needed.is_timeout() || variation.disturbances.iter().any(|own| shortened(own) == *needed)
}

/// Whether the arm has all of the reproducer's disturbances.
fn explains(found: &Reproducer, arm: &SearchArm) -> bool {
    found.control_cell == arm.base
        && found.variation.disturbances.iter().all(|it| has_at_least(&arm.variation, it))
}

/// Whether `worse` brings the same failure and has all of `better`'s sites, with pauses of any length. That is the same
/// race again.
fn repeats(worse: &Reproducer, better: &Reproducer) -> bool {
    let needed = &better.variation.disturbances;
    (worse.control_cell, &worse.signature) == (better.control_cell, &better.signature)
        && !needed.iter().all(Disturbance::is_timeout)
        && needed.iter().all(|it| has_at_least(&worse.variation, &it.clone().shortened_to(0)))
}

impl Search {
    pub fn hunt(cells: u32, candidates: &[Candidate], is_aimed: bool) -> Self {
        let bases = || (0..cells).map(CellId);
        let control = |base| SearchArm {
            trials: Some(Trials::of(base)),
            ..SearchArm::new(base, None, Variation::default())
        };
        let varied = candidates.iter().flat_map(|Candidate { group, variation }| {
            bases().map(|base| SearchArm::new(base, Some(group.clone()), variation.clone()))
        });
        let all = bases().map(control).chain(varied).collect();
        Self {
            is_hunt: true,
            is_aimed,
            arms: Arms { all, controls: cells as usize, wants_every_failure: is_aimed },
            combinations: 0,
            side_effects: BTreeSet::new(),
            shrink: None,
            found: Vec::new(),
        }
    }

    pub fn minimize(variation: &Variation, is_aimed: bool) -> Self {
        let whole = Candidate { group: String::new(), variation: variation.clone() };
        let mut search = Self { is_hunt: false, ..Self::hunt(1, &[whole], is_aimed) };
        search.arms.wants_every_failure = true;
        search
    }

    /// For each of the plan's cells. Those of one test on several JDKs or with several flags share theirs.
    fn progress(&self, cells: &dyn Cells) -> Vec<Progress> {
        let mut tests: HashMap<&str, Progress> = HashMap::new();
        for arm in &self.arms.all {
            let (test, is_open) = (tests.entry(cells.test_name(arm.base)).or_default(), is_open(arm, cells));
            test.runs += arm.runs();
            test.has_open_arm |= is_open;
            if arm.variation.is_random() && !arm.variation.has_long_pause() {
                test.short_random_runs += arm.runs();
                test.has_open_random_arm |= is_open;
            }
        }
        for found in &self.found {
            let test = tests.entry(cells.test_name(found.control_cell)).or_default();
            let is_weak = found.long_delay().is_some() || is_unreliable(found);
            test.has_long_reproducer |= found.long_delay().is_some();
            test.weak_reproducers += u32::from(is_weak);
            test.has_good_reproducer |= !is_weak;
        }
        (0..self.arms.controls as u32).map(|base| tests[cells.test_name(CellId(base))]).collect()
    }

    fn is_done_with(&self, test: Progress) -> bool {
        let has_looked_on = !test.awaits_disturbances()
            && (self.is_aimed || !test.has_open_random_arm || test.runs >= RUNS_BEFORE_SETTLING);
        test.has_good_reproducer
            || test.weak_reproducers >= if has_looked_on { 1 } else { MOST_WEAK_REPRODUCERS }
    }

    fn may_try(&self, arm: &SearchArm, progress: &[Progress]) -> bool {
        let test = progress[arm.base.0 as usize];
        !(self.is_done_with(test)
            || test.has_long_reproducer && arm.variation.has_long_pause()
            || test.weak_reproducers > 0 && self.found.iter().any(|found| explains(found, arm)))
    }

    /// The best comes first.
    fn distinct_reproducers(&self) -> Vec<Reproducer> {
        let mut ranked: Vec<&Reproducer> = self.found.iter().collect();
        ranked.sort_by_key(|it| (it.long_delay(), is_unreliable(it)));
        let mut distinct: Vec<Reproducer> = Vec::new();
        for found in ranked {
            if !distinct.iter().any(|better| repeats(found, better)) {
                distinct.push(found.clone());
            }
        }
        distinct
    }

    /// The one that fails most comes last.
    fn confirmed(&self, progress: &[Progress], cells: &dyn Cells) -> Vec<Confirmed> {
        let mut confirmed = Vec::new();
        for (index, arm) in self.arms.all.iter().enumerate() {
            let can_shrink = !arm.variation.is_random() && self.may_try(arm, progress);
            let Some(trials) = arm.trials.as_ref().filter(|_| can_shrink) else { continue };
            for (signature, ..) in
                self.arms.failures(arm, cells).filter(|(.., is_side_effect)| !is_side_effect)
            {
                let target = TargetFailure { signature: signature.clone(), is_pattern: self.is_aimed };
                let sample = trials.sample(&target);
                if sample.failures >= FAILURES_TO_CONFIRM {
                    let rate = sample.estimate();
                    let is_reliable = sample.failures >= FAILURES_IF_RELIABLE && rate >= RELIABLE_RATE;
                    confirmed.push(Confirmed { arm: index, target, rate, is_reliable });
                }
            }
        }
        confirmed.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        confirmed
    }

    /// Takes the arms' results, and then starts to shrink one or gives them more runs. The test that is being shrunk is
    /// left alone, and the others go on, since a shrink can take minutes and seldom fills the slots.
    fn explore(&mut self, cells: &mut dyn Cells) {
        let is_free = self.free_cells(cells);
        if !is_free.contains(&true) {
            return;
        }
        for arm in self.arms.all.iter_mut().filter(|arm| is_free[arm.base.0 as usize]) {
            let taken = arm.trials.as_mut().map_or(0, |trials| gather(trials, cells, u64::MAX));
            arm.wanted = if is_open(arm, cells) { arm.wanted.saturating_sub(taken) } else { 0 };
        }
        let failures = self.arms.all.iter().flat_map(|arm| self.arms.failures(arm, cells));
        self.side_effects = failures.filter(|it| it.2).map(|it| it.0.clone()).collect();
        let progress = self.progress(cells);
        let can_wait = |it: &Confirmed| {
            !it.is_reliable && progress[self.arms.all[it.arm].base.0 as usize].awaits_disturbances()
        };
        let (waiting, mut due): (Vec<_>, Vec<_>) =
            self.confirmed(&progress, cells).into_iter().partition(can_wait);
        if let Some(confirmed) = due.pop().filter(|_| self.shrink.is_none()) {
            self.begin_shrinking(confirmed, cells);
        } else {
            self.add_arms(&waiting, cells);
            // A test that is known to fail at times needs no more flags, but the disturbance that makes it certain.
            let unreliable = waiting.iter().filter(|it| it.rate < RELIABLE_RATE);
            let failing: BTreeSet<CellId> = unreliable.map(|it| self.arms.all[it.arm].base).collect();
            let is_allowed = |arm: &SearchArm| {
                is_free[arm.base.0 as usize]
                    && self.may_try(arm, &progress)
                    && !(failing.contains(&arm.base) && arm.variation.disturbances.is_empty())
            };
            let is_allowed = self.arms.all.iter().map(is_allowed).collect();
            Allotment {
                is_allowed,
                runs_controls: self.is_hunt,
                leaves_half_of_slots: self.shrink.is_some(),
            }
            .fill_slots(&mut self.arms, cells);
        }
        for arm in self.arms.all.iter().filter(|arm| is_free[arm.base.0 as usize]) {
            arm.trials.iter().for_each(|trials| cells.want(trials.cell, arm.wanted));
        }
    }

    /// For each of the plan's cells, whether its test is another than the one that is being shrunk.
    fn free_cells(&self, cells: &dyn Cells) -> Vec<bool> {
        let busy = self.shrink.as_ref().map(|shrink| cells.test_name(shrink.base()));
        (0..self.arms.controls as u32).map(|base| Some(cells.test_name(CellId(base))) != busy).collect()
    }

    fn begin_shrinking(&mut self, Confirmed { arm, target, .. }: Confirmed, cells: &dyn Cells) {
        let arm = &self.arms.all[arm];
        let (failing, control) = (arm.trials.clone().expect("it has failed"), self.arms.control(arm).clone());
        self.shrink = Some(Shrink::new(&arm.variation, target, failing, control));
        let is_free = self.free_cells(cells);
        self.arms.all.iter_mut().filter(|arm| !is_free[arm.base.0 as usize]).for_each(|arm| arm.wanted = 0);
    }

    fn add_arms(&mut self, waiting: &[Confirmed], cells: &dyn Cells) {
        self.arms.drop_unusable_flags(cells);
        self.arms.follow_leads(cells);
        if let Some(best) = waiting.last().filter(|best| best.rate < RELIABLE_RATE) {
            self.arms.disturb_too(best.arm);
        }
        let plain = || self.arms.all.iter().filter(|arm| arm.variation.disturbances.is_empty());
        let running = plain().filter(|arm| is_open(arm, cells)).count() as u64;
        let runs: u64 = plain().map(SearchArm::runs).sum();
        if self.is_hunt && self.combinations < MOST_COMBINATIONS && runs >= RUNS_BEFORE_COMBINING * running {
            self.arms.combine(self.combinations, cells);
            self.combinations += 1;
        }
    }
}

impl Strategy for Search {
    fn steer(&mut self, cells: &mut dyn Cells) {
        self.explore(cells);
        let Some(shrink) = &mut self.shrink else { return };
        shrink.steer(cells);
        if let Some(cell) = shrink.false_lead(cells) {
            let chosen =
                self.arms.all.iter_mut().filter_map(|arm| arm.trials.as_mut()).find(|it| it.cell == cell);
            *chosen.expect("it started from an arm") = Trials::of(cell);
        } else if let Some(reproducer) = shrink.reproducer().filter(|_| shrink.stage() == Stage::Done) {
            self.found.push(reproducer);
        } else {
            return;
        }
        self.shrink = None;
        self.steer(cells);
    }

    fn answer(&self, cells: &dyn Cells) -> Answer {
        let mut found = self.distinct_reproducers();
        let is_over = |test: Progress| self.is_done_with(test) || !test.has_open_arm;
        let stage = match &self.shrink {
            Some(shrink) if found.is_empty() => {
                found.extend(shrink.reproducer());
                shrink.stage()
            }
            None if !found.is_empty() && self.progress(cells).into_iter().all(is_over) => Stage::Done,
            _ => Stage::Searching,
        };
        let mut found = found.into_iter();
        let side_effects = self.side_effects.iter().cloned().collect();
        let search =
            jtfarm_model::Search { stage, reproducer: found.next(), side_effects, others: found.collect() };
        if self.is_hunt { Answer::Hunt(search) } else { Answer::Minimize(search) }
    }

    fn state(&self) -> StrategyState {
        StrategyState::Search(SearchState {
            arms: self.arms.all.clone(),
            combinations: self.combinations,
            side_effects: self.side_effects.clone(),
            shrink: self.shrink.as_ref().map(Shrink::state),
            found: self.found.clone(),
        })
    }

    fn restore(&mut self, state: StrategyState, cells: u32) -> Result<(), Misfit> {
        let StrategyState::Search(SearchState { arms, combinations, side_effects, shrink, found }) = state
        else {
            return Err(Misfit::KIND);
        };
        let has_cell = |arm: &SearchArm, cell: CellId| arm.trials.as_ref().is_some_and(|it| it.cell == cell);
        let controls = (0..self.arms.controls as u32).map(CellId);
        require(
            arms.len() >= self.arms.all.len()
                && arms.iter().zip(controls).all(|(arm, cell)| has_cell(arm, cell)),
            "it lacks a control or a candidate",
        )?;
        require(arms.iter().all(|arm| (arm.base.0 as usize) < self.arms.controls), "an arm has no control")?;
        let wanted: u64 = arms.iter().map(|arm| u64::from(arm.wanted)).sum();
        require(wanted <= MAX_RUNS.into(), "it wants too many runs")?;
        arms.iter().flat_map(|arm| &arm.trials).try_for_each(|trials| fit_plan(trials, cells))?;
        let shrink = shrink.map(|state| Shrink::restore(state, cells)).transpose()?;
        require(
            shrink.iter().all(|shrink| arms.iter().any(|arm| has_cell(arm, shrink.first_cell()))),
            "it shrinks what no arm has tried",
        )?;
        let is_in_plan =
            |it: &Reproducer| it.run.cell.0 < cells && (it.control_cell.0 as usize) < self.arms.controls;
        require(found.iter().all(is_in_plan), "it names a cell that the plan does not have")?;
        (self.arms.all, self.combinations, self.side_effects, self.shrink, self.found) =
            (arms, combinations, side_effects, shrink, found);
        Ok(())
    }
}
