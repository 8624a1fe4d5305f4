//! Chooses the next commit to build and the next to run, and says when the answer is known.
//!
//! Builds and runs go on side by side. Runs go to the built commit whose result is expected to tell most. The
//! builder works on the likeliest group of suspects without waiting for the runs to settle which that is.

use std::collections::BTreeMap;

use jtfarm_model::stats::Sample;

use crate::groups::{self, Availability, Divider, Group};
use crate::history::History;
use crate::posterior::{Division, Posterior};
use crate::prior::Prior;

/// A commit is named once it is this likely.
pub const CERTAINTY: f64 = 0.999;
/// That the ends fail alike blames no commit, and takes far more runs to show.
const CERTAINTY_OF_NO_CHANGE: f64 = 0.95;
/// Nothing between the ends is built while it is this likely that they fail alike.
const DOUBT_OF_ENDS: f64 = 0.2;
/// The bad end is given up after the runs in which it should have failed this often.
const FAILURES_MISSED: f64 = 10.0;
const LOWEST_RATE_WITHOUT_GUESS: f64 = 0.01;
/// A build is begun for a group that is this likely, or for a less likely one if runs are slow to tell more.
const WORTH_BUILDING: f64 = 0.5;
const WORTH_BUILDING_IF_RUNS_ARE_SLOW: f64 = 0.3;
/// A build that has just begun is abandoned when its group is less likely than this.
const WORTH_FINISHING: f64 = 0.2;
/// Runs are asked for in lots of about this many seconds, so that the builder soon learns of a failure.
const LOT_SECONDS: f64 = 4.0;

/// In seconds of waiting.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    pub build: f64,
    /// With all slots busy.
    pub run: f64,
    pub slots: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Building {
    pub commit: usize,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Runs {
    pub sample: Sample,
    /// Some failure came while no build was loading the machine.
    pub failed_undisturbed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Change(Estimate),
    /// The good end fails as often as the bad one.
    NoChange,
    /// The bad end does not fail.
    NoFailure,
}

/// The likeliest suspects.
#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// The oldest first. There are several if the commits between them have not run or cannot.
    pub suspects: Vec<usize>,
    pub probability: f64,
    /// The commits that have run and lie nearest to the suspects.
    pub before: Option<usize>,
    pub after: Option<usize>,
    /// The runs of all commits on either side.
    pub good: Sample,
    pub bad: Sample,
}

pub struct Search {
    history: History,
    prior: Prior,
    guess: Option<f64>,
    availability: Availability,
    runs: BTreeMap<usize, Runs>,
    groups: Vec<Group>,
    posterior: Posterior,
    /// Of each group.
    chances: Vec<f64>,
}

impl Search {
    /// `guess` is how often a bad commit may fail. The commits in `absent` do not have the test.
    pub fn new(history: History, guess: Option<f64>, absent: impl IntoIterator<Item = usize>) -> Self {
        let availability = Availability { absent: absent.into_iter().collect(), ..Availability::default() };
        let (prior, runs, groups) =
            (Prior::new(guess), BTreeMap::new(), groups::divide(&history, &availability));
        let posterior = weigh(&prior, &groups, &[]);
        Self { chances: posterior.chances(), history, prior, guess, availability, runs, groups, posterior }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// These commits would cost no build.
    pub fn set_kept(&mut self, commits: impl IntoIterator<Item = usize>) {
        self.availability.kept = commits.into_iter().collect();
        self.regroup();
    }

    pub fn add_built(&mut self, commit: usize) {
        self.availability.built.push(commit);
        self.regroup();
    }

    /// It does not build or cannot run the test. Any runs of it are forgotten.
    pub fn add_broken(&mut self, commit: usize) {
        self.availability.built.retain(|it| *it != commit);
        self.availability.broken.insert(commit);
        self.regroup();
    }

    /// It may build after all.
    pub fn remove_broken(&mut self, commit: usize) {
        self.availability.broken.remove(&commit);
        self.regroup();
    }

    /// Takes all runs that these built commits have had so far.
    pub fn set_runs(&mut self, runs: impl IntoIterator<Item = (usize, Runs)>) {
        self.runs.extend(runs);
        self.reweigh();
    }

    pub fn sample(&self, commit: usize) -> Sample {
        self.runs.get(&commit).map(|runs| runs.sample).unwrap_or_default()
    }

    fn regroup(&mut self) {
        self.groups = groups::divide(&self.history, &self.availability);
        self.reweigh();
    }

    fn reweigh(&mut self) {
        let samples: Vec<Sample> = self.availability.built.iter().map(|&it| self.sample(it)).collect();
        self.posterior = weigh(&self.prior, &self.groups, &samples);
        self.chances = self.posterior.chances();
    }

    fn groups(&self) -> impl Iterator<Item = (&Group, f64)> {
        self.groups.iter().zip(self.chances.iter().copied())
    }

    fn likeliest(&self) -> (&Group, f64) {
        self.groups().max_by(|a, b| a.1.total_cmp(&b.1)).expect("there is always the group of no change")
    }

    fn chance_of_no_change(&self) -> f64 {
        self.groups().find(|(group, _)| group.suspects == [self.history.no_change()]).map_or(0.0, |it| it.1)
    }

    /// Those that have the test, the bad one first.
    fn ends(&self) -> impl Iterator<Item = usize> {
        let ends = [self.history.bad_end(), self.history.good_end()];
        ends.into_iter().filter(|end| !self.availability.absent.contains(end))
    }

    /// The end that needs runs before the search can begin.
    fn unchecked_end(&self) -> Option<usize> {
        self.ends().find(|&end| match self.sample(end) {
            sample if end == self.history.bad_end() => sample.failures == 0,
            sample => sample.trials == 0,
        })
    }

    /// What the builder should be working on. If that is not what it is `building`, that is to be abandoned.
    pub fn next_build(&self, costs: Costs, building: Option<Building>) -> Option<usize> {
        if let Some(end) = self.ends().find(|end| !self.availability.built.contains(end)) {
            return Some(end);
        }
        if let Some(Building { commit, seconds }) = building {
            let left = (1.0 - seconds / costs.build).max(0.1);
            let is_wanted = |(group, chance): (&Group, f64)| {
                chance >= WORTH_FINISHING * left && group.suspects.binary_search(&commit).is_ok()
            };
            if self.groups().any(is_wanted) {
                return Some(commit);
            }
        }
        // The first few runs of the last build often show which way to go.
        let has_run = |commit: &usize| self.sample(*commit).trials > 0;
        if self.unchecked_end().is_some()
            || self.chance_of_no_change() > DOUBT_OF_ENDS
            || !self.availability.built.last().is_none_or(has_run)
        {
            return None;
        }
        let dividable = self.groups().filter(|(group, _)| group.best.is_some());
        let (group, chance) = dividable.max_by(|a, b| a.1.total_cmp(&b.1))?;
        // A commit that is built tells nothing until it has had the runs in which a bad one fails.
        let running = 2.0 * costs.run / self.posterior.bad_rate();
        let options = [(group.best, costs.build + running), (group.best_kept, running)];
        let per_second = |(divider, seconds): (Option<Divider>, f64)| {
            divider.map(|it| (it.commit, chance * it.information / seconds))
        };
        let (commit, by_building) =
            options.into_iter().filter_map(per_second).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let by_running = self.most_telling().map_or(0.0, |(_, information)| information / costs.run);
        (chance > WORTH_BUILDING || chance > WORTH_BUILDING_IF_RUNS_ARE_SLOW && by_building > by_running)
            .then_some(commit)
    }

    /// The built commit of which one run is expected to tell most, and how much.
    fn most_telling(&self) -> Option<(usize, f64)> {
        let built = &self.availability.built;
        let information =
            self.posterior.information(built.len(), |group, build| self.groups[group].makes_bad[build]);
        built.iter().copied().zip(information).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A commit and how many runs to give it. `None` if only a build can tell more.
    pub fn next_runs(&self, costs: Costs) -> Option<(usize, u32)> {
        let built = &self.availability.built;
        let (group, chance) = self.likeliest();
        let commit = match self.unchecked_end() {
            Some(end) => Some(end).filter(|end| built.contains(end))?,
            None => match built.last().filter(|&&last| self.sample(last).trials == 0) {
                Some(&last) => last,
                None if chance < CERTAINTY => self.most_telling()?.0,
                None if group.best.is_some() => return None,
                None => self.in_need_of_undisturbed_failure(group)?,
            },
        };
        let runs = (LOT_SECONDS / costs.run).min(1.0 / self.posterior.bad_rate()) as u32;
        Some((commit, runs.max(1).next_multiple_of(costs.slots)))
    }

    /// The last commit to be built has its runs on an idle machine. If the test fails only under the load of
    /// a build, that commit would pass for good. So a bad commit must be seen to fail without a build.
    fn in_need_of_undisturbed_failure(&self, group: &Group) -> Option<usize> {
        let bad = || self.built_on_side(group, true);
        let has_one = bad().any(|commit| self.runs.get(&commit).is_some_and(|runs| runs.failed_undisturbed));
        bad().min_by_key(|commit| commit.abs_diff(group.suspects[0])).filter(|_| !has_one)
    }

    fn built_on_side(&self, group: &Group, is_bad: bool) -> impl Iterator<Item = usize> {
        let sides = self.availability.built.iter().zip(&group.makes_bad);
        sides.filter(move |(_, side)| **side == is_bad).map(|(&commit, _)| commit)
    }

    /// `None` while the search goes on.
    pub fn finding(&self) -> Option<Finding> {
        let bad_end = self.sample(self.history.bad_end());
        let limit = FAILURES_MISSED / self.guess.unwrap_or(LOWEST_RATE_WITHOUT_GUESS);
        let (group, chance) = self.likeliest();
        if self.unchecked_end().is_some() {
            (bad_end.failures == 0 && bad_end.trials as f64 >= limit).then_some(Finding::NoFailure)
        } else if self.chance_of_no_change() >= CERTAINTY_OF_NO_CHANGE {
            Some(Finding::NoChange)
        } else {
            let is_known = chance >= CERTAINTY
                && group.best.is_none()
                && self.in_need_of_undisturbed_failure(group).is_none();
            self.estimate().filter(|_| is_known).map(Finding::Change)
        }
    }

    /// `None` if it is likeliest that nothing has changed.
    pub fn estimate(&self) -> Option<Estimate> {
        let (group, probability) = self.likeliest();
        let suspects: Vec<usize> =
            group.suspects.iter().copied().filter(|it| *it != self.history.no_change()).collect();
        let (&first, &last) = suspects.first().zip(suspects.last())?;
        let run = || self.availability.built.iter().copied().filter(|&it| self.sample(it).trials > 0);
        let runs = |is_bad| self.built_on_side(group, is_bad).map(|commit| self.sample(commit)).sum();
        let is_before = |&commit: &usize| !self.history.contains(commit, first);
        Some(Estimate {
            before: run().filter(is_before).max_by_key(|&it| (self.history.contains(last, it), it)),
            after: run().filter(|it| !is_before(it)).min(),
            suspects,
            probability,
            good: runs(false),
            bad: runs(true),
        })
    }

    /// The builds that are still expected, including any that has begun.
    pub fn builds_left(&self) -> f64 {
        let halvings = |(group, chance): (&Group, f64)| {
            let weights = group.suspects.iter().filter(|it| **it != self.history.no_change());
            let (total, most) = weights
                .map(|&it| self.history.weights[it])
                .fold((0.0, 0.0), |(sum, most), it| (sum + it, it.max(most)));
            if group.best.is_some() { chance * (total / most).log2().max(1.0) } else { 0.0 }
        };
        let ends = self.ends().filter(|end| !self.availability.built.contains(end)).count();
        ends as f64 + self.groups().map(halvings).sum::<f64>()
    }

    pub fn seconds_left(&self, costs: Costs, building: Option<Building>) -> f64 {
        let per_failure = costs.run / self.posterior.bad_rate();
        let per_build = costs.build.max(2.0 * per_failure) + per_failure / 2.0;
        let done = building.map_or(0.0, |it| it.seconds.min(costs.build));
        let odds_lacking = ((1.0 - self.likeliest().1) / (1.0 - CERTAINTY)).ln();
        let last_runs =
            if self.builds_left() >= 0.5 { -(1.0 - CERTAINTY).ln() } else { odds_lacking.max(1.0) };
        (self.builds_left() * per_build - done).max(0.0) + last_runs * per_failure
    }
}

/// `samples` has the runs of each built commit.
fn weigh(prior: &Prior, groups: &[Group], samples: &[Sample]) -> Posterior {
    let division = |group: &Group| {
        let good = samples.iter().zip(&group.makes_bad).filter(|(_, is_bad)| !**is_bad).map(|(it, _)| *it);
        Division { weight: group.weight, good: good.sum(), has_bad_build: true }
    };
    Posterior::of(prior, samples.iter().copied().sum(), &groups.iter().map(division).collect::<Vec<_>>())
}
