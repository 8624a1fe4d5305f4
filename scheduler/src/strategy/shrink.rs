//! Shrinks a variation that fails to the parts that it needs and their shortest pause, and then measures it on fresh runs.
//!
//! This is delta debugging for a test that fails only at times, and may fail rarely with none of the parts.
//! A subset that has failed runs on until a sequential test says whether it fails often enough. Passes alone
//! rule one out only tentatively, until the last round.
//!
//! Disturbances that have never let the test pass are first halved on one run for each half. That only points to
//! a subset, which must then pass the same sequential test.

use std::collections::BTreeMap;

use jtfarm_model::{
    CellId, Disturbance, Disturbed, MAX_RUNS, Measuring, Reproducer, ShrinkState, Stage, Subset,
    TargetFailure, Trials, Variation,
};

use super::shorten::{self, Shortening};
use super::trials::{fit_plan, gather, runs_to_oversubscribe};
use super::{Cells, Misfit, Supply, require};

/// The chance of passing over a subset that fails as often, in the first, quick rounds.
const QUICK_MISS: f64 = 0.2;
/// The chance of keeping any part without which it would fail half as often or more.
const FINAL_MISS: f64 = 0.05;
/// The best has this many failures before others are measured against it, and twice as many before the last round.
const FAILURES_FOR_RATE: u64 = 4;
/// A subset that fails this fraction as often is enough, and one that fails that fraction as often is not.
const ENOUGH: f64 = 0.5;
const TOO_RARE: f64 = 0.1;
/// The same among disturbances. The right one makes a failure all but certain, even if it is common without.
const ENOUGH_IF_DISTURBED: f64 = 0.9;
const TOO_RARE_IF_DISTURBED: f64 = 0.3;
/// The chance of taking a subset that is too rare for one that is enough.
const FALSE_ENOUGH: f64 = 0.005;
/// The whole is given up if it has not had those failures in this many times the runs that it was chosen on.
const PATIENCE: u64 = 10;
const FRESH_FAILURES: f64 = 8.0;
const LEAST_FRESH_RUNS: u64 = 12;

/// A [`ShrinkState`], which describes the fields, whose indexes are known to be in range.
pub struct Shrink {
    base: CellId,
    parts: Vec<Variation>,
    target: TargetFailure,
    tried: Vec<(Subset, Trials)>,
    best: usize,
    chosen_on: u64,
    shortened: Vec<(u32, Trials)>,
    measuring: Option<Measuring>,
}

fn is_within(subset: &Subset, whole: &Subset) -> bool {
    subset.iter().all(|part| whole.binary_search(part).is_ok())
}

/// How many passes in a row have a chance of `miss` at this rate.
fn passes(miss: f64, rate: f64) -> u64 {
    (miss.ln() / (-rate).ln_1p()).ceil().max(2.0) as u64
}

impl Shrink {
    pub fn new(variation: &Variation, target: TargetFailure, failing: Trials, control: Trials) -> Self {
        let (base, parts, chosen_on) = (control.cell, variation.parts(), failing.count);
        let mut tried = vec![(Subset::new(), control)];
        tried.extend((!parts.is_empty()).then(|| ((0..parts.len()).collect(), failing)));
        Self {
            base,
            parts,
            target,
            best: tried.len() - 1,
            tried,
            chosen_on,
            shortened: Vec::new(),
            measuring: None,
        }
    }

    pub fn state(&self) -> ShrinkState {
        ShrinkState {
            base: self.base,
            parts: self.parts.clone(),
            target: self.target.clone(),
            tried: self.tried.clone(),
            best: self.best,
            chosen_on: self.chosen_on,
            shortened: self.shortened.clone(),
            measuring: self.measuring.clone(),
        }
    }

    /// `cells` is how many the plan has.
    pub fn restore(state: ShrinkState, cells: u32) -> Result<Self, Misfit> {
        let ShrinkState { base, parts, target, tried, best, chosen_on, shortened, measuring } = state;
        require(
            tried.first().is_some_and(|(subset, control)| subset.is_empty() && control.cell == base),
            "it shrinks without a control",
        )?;
        let is_subset = |subset: &Subset| {
            subset.is_sorted_by(|a, b| a < b) && subset.iter().all(|&part| part < parts.len())
        };
        require(
            best < tried.len() && tried.iter().all(|(subset, _)| is_subset(subset)),
            "it names flags that it does not have",
        )?;
        require(chosen_on <= MAX_RUNS.into(), "it has impossible counts")?;
        tried.iter().try_for_each(|(_, trials)| fit_plan(trials, cells))?;
        shortened.iter().try_for_each(|(_, trials)| fit_plan(trials, cells))?;
        if let Some(Measuring { runs, fresh, control }) = &measuring {
            for trials in control.iter().chain([fresh]) {
                fit_plan(trials, cells)?;
                require(trials.count <= *runs, "it has impossible counts")?;
            }
        }
        Ok(Self { base, parts, target, tried, best, chosen_on, shortened, measuring })
    }

    /// The plan's cell that it varies.
    pub fn base(&self) -> CellId {
        self.base
    }

    fn kept(&self) -> &Subset {
        &self.tried[self.best].0
    }

    /// On the low side, since it was chosen for having failed.
    fn rate_of(&self, trials: &Trials) -> f64 {
        let sample = trials.sample(&self.target);
        sample.failures as f64 / (sample.trials + 1) as f64
    }

    fn rate(&self) -> f64 {
        self.rate_of(&self.tried[self.best].1)
    }

    /// Wald's test of a subset against the best or the whole, whichever fails more. `None` until it is decided.
    fn is_enough(&self, trials: &Trials) -> Option<bool> {
        let (sample, rate) = (trials.sample(&self.target), self.rate().max(self.rate_of(&self.tried[1].1)));
        let is_disturbed = self.is_disturbed(&self.tried[1].0);
        let (enough, too_rare) =
            if is_disturbed { (ENOUGH_IF_DISTURBED, TOO_RARE_IF_DISTURBED) } else { (ENOUGH, TOO_RARE) };
        let evidence = sample.log_likelihood(rate * enough) - sample.log_likelihood(rate * too_rare);
        let is_decided =
            evidence >= -FALSE_ENOUGH.ln() || evidence <= (FINAL_MISS / self.parts.len() as f64).ln();
        is_decided.then_some(evidence > 0.0)
    }

    fn variation(&self, subset: &Subset) -> Variation {
        subset.iter().map(|&part| &self.parts[part]).collect()
    }

    fn shortening(&self) -> Shortening<'_> {
        let (millis, sample) =
            (self.variation(self.kept()).longest_pause(), self.tried[self.best].1.sample(&self.target));
        Shortening { millis, sample, target: &self.target, tried: &self.shortened }
    }

    fn shortened_to(&self, millis: u32) -> Variation {
        let mut variation = self.variation(self.kept());
        variation.disturbances =
            variation.disturbances.into_iter().map(|it| it.shortened_to(millis)).collect();
        variation
    }

    /// The best with the shortest pause that is enough, and its runs.
    fn smallest(&self) -> (Variation, &Trials) {
        match self.shortening().shortest().map(|index| &self.shortened[index]) {
            Some((millis, trials)) => (self.shortened_to(*millis), trials),
            None => (self.variation(self.kept()), &self.tried[self.best].1),
        }
    }

    /// Says what is wanted of the cells with shorter pauses. False if that is nothing.
    fn shorten(&mut self, cells: &mut dyn Cells) -> bool {
        for (_, trials) in &mut self.shortened {
            gather(trials, cells, shorten::RUNS);
            cells.want(trials.cell, 0);
        }
        let can_run = |trials: &Trials| cells.supply(trials.cell) == Supply::Awaited;
        let Some((millis, runs)) = self.shortening().need(can_run) else { return false };
        let index = self.shortened.iter().position(|it| it.0 == millis).unwrap_or_else(|| {
            self.shortened.push((millis, Trials::of(cells.add(self.base, &self.shortened_to(millis)))));
            self.shortened.len() - 1
        });
        cells.want(self.shortened[index].1.cell, cells.slots().min(runs as u32));
        true
    }

    fn trials(&self, subset: &Subset) -> Option<&Trials> {
        self.tried.iter().find(|(tried, _)| tried == subset).map(|(_, trials)| trials)
    }

    /// The tried subsets of the best that have failed, the smallest first, and what [`Self::is_enough`] says of each.
    fn contenders(&self) -> Vec<(usize, Option<bool>)> {
        let contends = |(subset, trials): &(Subset, Trials)| {
            subset.len() < self.kept().len()
                && is_within(subset, self.kept())
                && trials.sample(&self.target).failures > 0
        };
        let mut indexes: Vec<usize> =
            (0..self.tried.len()).filter(|&index| contends(&self.tried[index])).collect();
        indexes.sort_by_key(|&index| self.tried[index].0.len());
        indexes.into_iter().map(|index| (index, self.is_enough(&self.tried[index].1))).collect()
    }

    fn failures(&self) -> u64 {
        self.tried[self.best].1.sample(&self.target).failures
    }

    fn smaller(&self) -> Option<usize> {
        let enough = self.contenders().into_iter().find(|(_, is_enough)| *is_enough == Some(true));
        enough.map(|(index, _)| index).filter(|_| self.failures() >= FAILURES_FOR_RATE)
    }

    fn is_disturbed(&self, subset: &[usize]) -> bool {
        subset.iter().any(|&part| !self.parts[part].disturbances.is_empty())
    }

    /// Of the smallest subset that has failed in all of its runs, those without one half of its disturbances.
    fn untried_halves(&self, can_run: impl Fn(&Trials) -> bool) -> Vec<Subset> {
        let is_certain = |trials: &Trials| {
            let sample = trials.sample(&self.target);
            sample.failures > 0 && sample.passes() == 0
        };
        let certain =
            self.tried.iter().filter(|(subset, trials)| is_within(subset, self.kept()) && is_certain(trials));
        let Some((smallest, _)) = certain.min_by_key(|&(subset, _)| (subset.len(), subset)) else {
            return Vec::new();
        };
        let sites: Subset = smallest.iter().copied().filter(|&part| self.is_disturbed(&[part])).collect();
        if sites.len() < 2 {
            return Vec::new();
        }
        let without = |half: &[usize]| smallest.iter().copied().filter(|part| !half.contains(part)).collect();
        let (first, second) = sites.split_at(sites.len() / 2);
        let is_untried = |half: &Subset| self.trials(half).is_none_or(|it| it.count == 0 && can_run(it));
        [without(second), without(first)].into_iter().filter(is_untried).collect()
    }

    /// The subsets that need runs, with how many, the most promising first.
    fn needs(&self, cells: &dyn Cells) -> Vec<(Subset, u64)> {
        let kept = self.kept();
        if kept.is_empty() {
            return Vec::new();
        }
        let runs_for = |failures: u64| (failures as f64 / self.rate()) as u64;
        let measure = |failures: u64| vec![(kept.clone(), runs_for(failures - self.failures()))];
        if self.failures() < FAILURES_FOR_RATE {
            return measure(FAILURES_FOR_RATE);
        }
        let can_run = |trials: &Trials| cells.supply(trials.cell) != Supply::Refused;
        let halves = self.untried_halves(can_run);
        if !halves.is_empty() {
            return halves.into_iter().map(|half| (half, 1)).collect();
        }
        let undecided = self.contenders().into_iter().filter(|(_, is_enough)| is_enough.is_none());
        if let Some((subset, _)) =
            undecided.map(|(index, _)| &self.tried[index]).find(|(_, trials)| can_run(trials))
        {
            return vec![(subset.clone(), runs_for(FAILURES_FOR_RATE))];
        }

        let without = |parts: &[usize]| kept.iter().copied().filter(|part| !parts.contains(part)).collect();
        let need = |subset: Subset, runs: u64| {
            let trials = self.trials(&subset);
            let is_open = trials.is_none_or(|trials| can_run(trials) && self.is_enough(trials).is_none());
            let missing = runs.saturating_sub(trials.map_or(0, |trials| trials.count));
            (missing > 0 && is_open).then_some((subset, missing))
        };

        // Unlock flags stay until the end, where the JVM says whether it still needs them.
        let free: Subset = kept.iter().copied().filter(|&part| !self.parts[part].only_unlocks()).collect();
        let quick = passes(QUICK_MISS, self.rate());
        let has_passed = |subset: &Subset| {
            let is_out = |trials: &Trials| match trials.sample(&self.target).failures {
                0 => trials.count >= quick,
                _ => self.is_enough(trials) == Some(false),
            };
            self.tried.iter().any(|(larger, trials)| is_within(subset, larger) && is_out(trials))
        };
        let halve = |&size: &usize| (size > 1).then(|| size.div_ceil(2));
        let sizes = std::iter::successors(Some(free.len().div_ceil(2).max(1)), halve);
        let mut needs: Vec<(Subset, u64)> = Vec::new();
        for subset in sizes.flat_map(|size| free.rchunks(size)).map(without).filter(|it| !has_passed(it)) {
            if needs.iter().all(|(other, _)| *other != subset) {
                needs.extend(need(subset, quick));
            }
        }
        if !needs.is_empty() {
            return needs;
        }
        // A disturbance has passed a stricter test to get here, and a run that hangs is dear.
        if self.failures() < 2 * FAILURES_FOR_RATE && !self.is_disturbed(kept) {
            return measure(2 * FAILURES_FOR_RATE);
        }
        let sure = passes(FINAL_MISS / kept.len() as f64, self.rate() * ENOUGH);
        kept.iter().filter_map(|&part| need(without(&[part]), sure)).collect()
    }

    fn begin_measuring(&self, cells: &mut dyn Cells) -> Measuring {
        let runs = ((FRESH_FAILURES / self.rate()).ceil() as u64).max(LEAST_FRESH_RUNS);
        let (mut variation, trials) = self.smallest();
        // A machine that has become slow would miss a short time limit whatever is disturbed, so the control has it too.
        variation.disturbances.retain(Disturbance::is_timeout);
        let control =
            if variation.disturbances.is_empty() { self.base } else { cells.add(self.base, &variation) };
        Measuring {
            runs,
            fresh: Trials::of(trials.cell),
            control: (self.best > 0).then(|| Trials::of(control)),
        }
    }

    pub fn steer(&mut self, cells: &mut dyn Cells) {
        let is_choosing_parts = self.measuring.is_none() && self.shortened.is_empty();
        if is_choosing_parts {
            self.tried.iter_mut().for_each(|(_, trials)| _ = gather(trials, cells, u64::MAX));
            while let Some(smaller) = self.smaller() {
                self.best = smaller;
            }
        }
        let mut wanted = vec![0; self.tried.len()];
        let needs = if is_choosing_parts { self.needs(cells) } else { Vec::new() };
        let mut room = u64::from(cells.slots()) + 1;
        for (subset, runs) in &needs {
            if room == 0 {
                break;
            }
            let index = self.tried.iter().position(|(tried, _)| tried == subset).unwrap_or_else(|| {
                let cell = cells.add(self.base, &self.variation(subset));
                self.tried.push((subset.clone(), Trials::of(cell)));
                wanted.push(0);
                wanted.len() - 1
            });
            let (trials, at_once) =
                (&self.tried[index].1, runs_to_oversubscribe(&self.variation(subset), cells));
            if cells.supply(trials.cell) != Supply::Spent {
                // A cell's first run is slow, and the others wait for its recipe.
                let runs = if trials.count == 0 { 1 } else { room.min(*runs) };
                wanted[index] = (runs as u32).max(at_once);
                room -= runs;
            }
        }
        let mut wanted: BTreeMap<CellId, u32> =
            self.tried.iter().map(|(_, trials)| trials.cell).zip(wanted).collect();
        if needs.is_empty() && self.measuring.is_none() && !self.shorten(cells) {
            self.measuring = Some(self.begin_measuring(cells));
        }
        let at_once = runs_to_oversubscribe(&self.variation(self.kept()), cells);
        if let Some(Measuring { runs, fresh, control }) = &mut self.measuring {
            for (least, trials) in [(at_once, fresh)].into_iter().chain(control.as_mut().map(|it| (0, it))) {
                gather(trials, cells, *runs);
                let missing = u32::try_from(*runs - trials.count).unwrap_or(u32::MAX);
                wanted.insert(trials.cell, if missing > 0 { missing.max(least) } else { 0 });
            }
            // The JVM may refuse the test's own flags without the reproducer's.
            control.take_if(|control| cells.supply(control.cell) == Supply::Refused);
        }
        let is_given_up = self.false_lead(cells).is_some();
        wanted.into_iter().for_each(|(cell, runs)| cells.want(cell, if is_given_up { 0 } else { runs }));
    }

    /// The cell that it started from, if the failure has stopped coming or takes nothing but the time limit, or if a
    /// worker has found that the test cannot bear such runs.
    pub fn false_lead(&self, cells: &dyn Cells) -> Option<CellId> {
        let is_refused =
            cells.supply(self.smallest().1.cell) == Supply::Refused && self.stage() != Stage::Done;
        let has_stopped = match &self.measuring {
            None => {
                self.failures() < FAILURES_FOR_RATE
                    && self.tried[self.best].1.count > PATIENCE * (self.chosen_on + 1)
            }
            Some(Measuring { runs, fresh, control }) => {
                let failures = |trials: &Trials| trials.sample(&self.target).failures;
                let is_only_slow =
                    |control: &Trials| control.cell != self.base && 2 * failures(control) > *runs;
                fresh.count >= *runs && failures(fresh) == 0 || control.as_ref().is_some_and(is_only_slow)
            }
        };
        (has_stopped || is_refused).then(|| self.first_cell())
    }

    /// The cell whose failures it started from.
    pub fn first_cell(&self) -> CellId {
        self.tried.get(1).map_or(self.base, |(_, whole)| whole.cell)
    }

    pub fn stage(&self) -> Stage {
        match &self.measuring {
            None => Stage::Shrinking,
            Some(Measuring { runs, fresh, control })
                if control.iter().chain([fresh]).all(|it| it.count >= *runs) =>
            {
                Stage::Done
            }
            Some(_) => Stage::Measuring,
        }
    }

    /// `None` while there is little more than the failures that it was chosen for.
    pub fn reproducer(&self) -> Option<Reproducer> {
        let (variation, trials) = self.smallest();
        let (run, signature) = trials.example(&self.target)?;
        let Disturbed { patch, held_millis, .. } = trials.failures[&signature].disturbed.clone();
        let sample = |trials: Option<&Trials>| trials.map(|it| it.sample(&self.target)).unwrap_or_default();
        let measuring = self.measuring.as_ref();
        let fresh = sample(measuring.map(|it| &it.fresh));
        (self.failures() >= FAILURES_FOR_RATE || fresh.failures > 0).then(|| Reproducer {
            run,
            signature,
            variation,
            fresh,
            control_cell: self.base,
            patch,
            held_millis,
            control: sample(measuring.and_then(|it| it.control.as_ref())),
        })
    }
}
