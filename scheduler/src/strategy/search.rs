//! `hunt` and `minimize`: gives runs to variations until one has failed twice alike, and then shrinks it.

use std::collections::{BTreeMap, BTreeSet};

use jtfarm_model::{
    Answer, Candidate, CellId, MAX_RUNS, SearchArm, SearchState, Stage, Strain, StrategyState, TargetFailure,
    Trials, Variation,
};
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};

use super::shrink::Shrink;
use super::trials::{fit_plan, gather, runs_to_oversubscribe};
use super::{Cells, Misfit, Strategy, Supply, require};

const FAILURES_TO_CONFIRM: u64 = 2;
/// A variation that has failed gets this many more shares of the runs, for each failure.
const SHARES_PER_FAILURE: f64 = 10.0;
/// The controls get about one run in this many.
const RUNS_PER_CONTROL: f64 = 8.0;
/// Combinations start when the variations have had this many runs each, on average.
const RUNS_BEFORE_COMBINING: u64 = 3;
const MOST_COMBINATIONS: u64 = 200;
/// No condition makes a run this much slower than the control, so one that is has hung.
const HANG_FACTOR: u32 = 100;

pub struct Search {
    is_hunt: bool,
    is_aimed: bool,
    /// The controls come first, in the order of their cells.
    arms: Vec<SearchArm>,
    controls: usize,
    combinations: u64,
    side_effects: BTreeSet<String>,
    shrink: Option<Shrink>,
}

fn is_open(arm: &SearchArm, cells: &dyn Cells) -> bool {
    arm.trials.as_ref().is_none_or(|trials| cells.supply(trials.cell) == Supply::Awaited)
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
        Self {
            is_hunt: true,
            is_aimed,
            arms: bases().map(control).chain(varied).collect(),
            controls: cells as usize,
            combinations: 0,
            side_effects: BTreeSet::new(),
            shrink: None,
        }
    }

    pub fn minimize(variation: &Variation, is_aimed: bool) -> Self {
        let whole = Candidate { group: String::new(), variation: variation.clone() };
        Self { is_hunt: false, ..Self::hunt(1, &[whole], is_aimed) }
    }

    fn control(&self, arm: &SearchArm) -> &Trials {
        self.arms[arm.base.0 as usize].trials.as_ref().expect("a control has its cell")
    }

    /// An arm's failures by signature, each with whether the variation has caused it by itself.
    fn failures<'a>(
        &'a self,
        arm: &'a SearchArm,
        cells: &dyn Cells,
    ) -> impl Iterator<Item = (&'a String, u64, bool)> + use<'a> {
        let (control, control_millis) = (self.control(arm), cells.millis(arm.base));
        arm.trials.iter().flat_map(|trials| &trials.failures).map(move |(signature, failures)| {
            let is_strain = match failures.strain {
                Strain::None => false,
                Strain::Resources => true,
                Strain::Time { millis } => control_millis.is_none_or(|usual| millis / HANG_FACTOR < usual),
            };
            let is_wanted = self.is_aimed || !self.is_hunt || control.failures.contains_key(signature);
            (signature, failures.count, is_strain && !is_wanted)
        })
    }

    /// How many of the runs an arm deserves, in no unit.
    fn shares(&self, index: usize, cells: &dyn Cells) -> f64 {
        let arm = &self.arms[index];
        let count = |kind: bool| {
            self.failures(arm, cells).filter(|it| it.2 == kind).map(|it| it.1).sum::<u64>() as f64
        };
        let millis = arm.trials.as_ref().and_then(|trials| cells.millis(trials.cell));
        let slowness =
            millis.zip(cells.millis(arm.base)).map_or(1.0, |(own, usual)| f64::from(own) / f64::from(usual));
        match index < self.controls {
            _ if !is_open(arm, cells) => 0.0,
            true if !self.is_hunt => 0.0,
            true => (self.arms.len() as f64 / self.controls as f64 / RUNS_PER_CONTROL).max(1.0),
            false => {
                (1.0 + SHARES_PER_FAILURE * count(false))
                    / (1.0 + count(true)).powi(2)
                    / slowness.max(1.0).sqrt()
            }
        }
    }

    fn confirmed(&self, cells: &dyn Cells) -> Option<Shrink> {
        let found = self.arms.iter().flat_map(|arm| {
            let real = self.failures(arm, cells).filter(|(.., is_side_effect)| !is_side_effect);
            real.filter_map(move |(signature, ..)| {
                let target = TargetFailure { signature: signature.clone(), is_pattern: self.is_aimed };
                let sample = arm.trials.as_ref()?.sample(&target);
                (sample.failures >= FAILURES_TO_CONFIRM).then_some((arm, target, sample.estimate()))
            })
        });
        let (arm, target, _) = found.max_by(|a, b| a.2.total_cmp(&b.2))?;
        Some(Shrink::new(&arm.variation, target, arm.trials.clone()?, self.control(arm).clone()))
    }

    /// Two or three candidates of different groups, from those that run and cause nothing by themselves.
    fn combine(&mut self, cells: &dyn Cells) {
        let mut random = SmallRng::seed_from_u64(self.combinations);
        let base = CellId((self.combinations % self.controls as u64) as u32);
        self.combinations += 1;
        let mut groups: BTreeMap<&String, Vec<&Variation>> = BTreeMap::new();
        for arm in self.arms.iter().filter(|arm| arm.base == base && arm.runs() > 0 && is_open(arm, cells)) {
            if let Some(group) = arm.group.as_ref().filter(|_| self.failures(arm, cells).all(|it| !it.2)) {
                groups.entry(group).or_default().push(&arm.variation);
            }
        }
        let count = random.random_range(2..=3);
        let chosen = groups.values().choose_multiple(&mut random, count);
        let variation: Variation =
            chosen.iter().filter_map(|group| group.choose(&mut random).copied()).collect();
        self.add_if_new(SearchArm::new(base, None, variation));
    }

    fn add_if_new(&mut self, new: SearchArm) {
        if self.arms.iter().all(|arm| (arm.base, &arm.variation) != (new.base, &new.variation)) {
            self.arms.push(new);
        }
    }

    /// Where the JVM cannot use some of an arm's flags, the rest of that arm is tried without them.
    fn drop_unusable_flags(&mut self, cells: &dyn Cells) {
        let rest_of = |arm: &SearchArm| {
            let unusable = cells.unusable_flags(arm.trials.as_ref()?.cell);
            if unusable.is_empty() {
                return None;
            }
            let mut parts = arm.variation.parts();
            parts.retain(|part| !part.flags.iter().any(|flag| unusable.contains(flag)));
            let is_worth_trying = !parts.iter().all(Variation::only_unlocks);
            is_worth_trying.then(|| SearchArm::new(arm.base, arm.group.clone(), parts.iter().collect()))
        };
        let rests: Vec<SearchArm> = self.arms.iter().filter_map(rest_of).collect();
        rests.into_iter().for_each(|rest| self.add_if_new(rest));
    }

    fn explore(&mut self, cells: &mut dyn Cells) {
        self.drop_unusable_flags(cells);
        let running = self.arms.iter().filter(|arm| is_open(arm, cells)).count() as u64;
        let runs: u64 = self.arms.iter().map(SearchArm::runs).sum();
        if self.is_hunt && self.combinations < MOST_COMBINATIONS && runs >= RUNS_BEFORE_COMBINING * running {
            self.combine(cells);
        }
        let shares: Vec<f64> = (0..self.arms.len()).map(|index| self.shares(index, cells)).collect();
        let mut wanted: u32 = self.arms.iter().map(|arm| arm.wanted).sum();
        while wanted <= cells.slots() {
            let claim = |index: usize| {
                let arm = &self.arms[index];
                shares[index] / (arm.runs() + u64::from(arm.wanted) + 1) as f64
            };
            let open = (0..self.arms.len()).rev().filter(|&index| shares[index] > 0.0);
            let Some(next) = open.max_by(|&a, &b| claim(a).total_cmp(&claim(b))) else { break };
            let arm = &mut self.arms[next];
            arm.trials.get_or_insert_with(|| Trials::of(cells.add(arm.base, &arm.variation)));
            let runs = runs_to_oversubscribe(&arm.variation, cells).max(1);
            (arm.wanted, wanted) = (arm.wanted + runs, wanted + runs);
        }
    }
}

impl Strategy for Search {
    fn steer(&mut self, cells: &mut dyn Cells) {
        if self.shrink.is_none() {
            for arm in &mut self.arms {
                let taken = arm.trials.as_mut().map_or(0, |trials| gather(trials, cells, u64::MAX));
                arm.wanted = if is_open(arm, cells) { arm.wanted.saturating_sub(taken) } else { 0 };
            }
            let failures = self.arms.iter().flat_map(|arm| self.failures(arm, cells));
            self.side_effects = failures.filter(|it| it.2).map(|it| it.0.clone()).collect();
            self.shrink = self.confirmed(cells);
            match self.shrink {
                None => self.explore(cells),
                Some(_) => self.arms.iter_mut().for_each(|arm| arm.wanted = 0),
            }
            for arm in &self.arms {
                arm.trials.iter().for_each(|trials| cells.want(trials.cell, arm.wanted));
            }
        }
        if let Some(shrink) = &mut self.shrink {
            shrink.steer(cells);
        }
        if let Some(cell) = self.shrink.as_ref().and_then(Shrink::false_lead) {
            let chosen =
                self.arms.iter_mut().filter_map(|arm| arm.trials.as_mut()).find(|it| it.cell == cell);
            *chosen.expect("it started from an arm") = Trials::of(cell);
            self.shrink = None;
            self.steer(cells);
        }
    }

    fn answer(&self, _: &dyn Cells) -> Answer {
        let search = jtfarm_model::Search {
            stage: self.shrink.as_ref().map_or(Stage::Searching, Shrink::stage),
            reproducer: self.shrink.as_ref().and_then(Shrink::reproducer),
            side_effects: self.side_effects.iter().cloned().collect(),
            others: Vec::new(),
        };
        if self.is_hunt { Answer::Hunt(search) } else { Answer::Minimize(search) }
    }

    fn state(&self) -> StrategyState {
        StrategyState::Search(SearchState {
            arms: self.arms.clone(),
            combinations: self.combinations,
            side_effects: self.side_effects.clone(),
            shrink: self.shrink.as_ref().map(Shrink::state),
            found: Vec::new(),
        })
    }

    fn restore(&mut self, state: StrategyState, cells: u32) -> Result<(), Misfit> {
        let StrategyState::Search(SearchState { arms, combinations, side_effects, shrink, .. }) = state
        else {
            return Err(Misfit::KIND);
        };
        let has_cell = |arm: &SearchArm, cell: CellId| arm.trials.as_ref().is_some_and(|it| it.cell == cell);
        let controls = (0..self.controls as u32).map(CellId);
        require(
            arms.len() >= self.arms.len() && arms.iter().zip(controls).all(|(arm, cell)| has_cell(arm, cell)),
            "it lacks a control or a candidate",
        )?;
        require(arms.iter().all(|arm| (arm.base.0 as usize) < self.controls), "an arm has no control")?;
        let wanted: u64 = arms.iter().map(|arm| u64::from(arm.wanted)).sum();
        require(wanted <= MAX_RUNS.into(), "it wants too many runs")?;
        arms.iter().flat_map(|arm| &arm.trials).try_for_each(|trials| fit_plan(trials, cells))?;
        let shrink = shrink.map(|state| Shrink::restore(state, cells)).transpose()?;
        require(
            shrink.iter().all(|shrink| arms.iter().any(|arm| has_cell(arm, shrink.first_cell()))),
            "it shrinks what no arm has tried",
        )?;
        (self.arms, self.combinations, self.side_effects, self.shrink) =
            (arms, combinations, side_effects, shrink);
        Ok(())
    }
}
