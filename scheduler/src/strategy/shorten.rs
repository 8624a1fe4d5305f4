//! Finds the shortest pause with which a reproducer still fails as often.

use jtfarm_model::stats::Sample;
use jtfarm_model::{TargetFailure, Trials};

/// The lengths that are tried, in milliseconds. Finer steps would only tell of this machine, and a shorter pause
/// is lost among those that it makes by itself.
const PAUSES: [u32; 5] = [30, 100, 300, 1000, 3000];
/// What each length gets, unless it passes too often before that.
pub const RUNS: u64 = 8;

pub fn next_longer(millis: u32) -> u32 {
    PAUSES.into_iter().find(|&it| it > millis).unwrap_or(millis)
}

/// A binary search among the lengths.
pub struct Shortening<'a> {
    /// Of the longest pause that the reproducer has now.
    pub millis: u32,
    /// Of the reproducer as it is now.
    pub sample: Sample,
    pub target: &'a TargetFailure,
    pub tried: &'a [(u32, Trials)],
}

impl Shortening<'_> {
    /// `None` until it is known.
    fn is_enough(&self, trials: &Trials) -> Option<bool> {
        let allowed = ((RUNS * self.sample.passes()) / self.sample.trials.max(1)).min(RUNS / 2);
        let sample = trials.sample(self.target);
        if sample.passes() > allowed { Some(false) } else { (sample.trials >= RUNS).then_some(true) }
    }

    /// The index of the shortest that has been shown to be enough.
    pub fn shortest(&self) -> Option<usize> {
        let enough =
            (0..self.tried.len()).filter(|&index| self.is_enough(&self.tried[index].1) == Some(true));
        enough.min_by_key(|&index| self.tried[index].0)
    }

    /// The length that needs runs, and how many. `can_run` says whether a cell will give any.
    pub fn need(&self, can_run: impl Fn(&Trials) -> bool) -> Option<(u32, u64)> {
        let longest = self.shortest().map_or(self.millis, |index| self.tried[index].0);
        let is_out =
            |trials: &Trials| self.is_enough(trials).map_or(!can_run(trials), |is_enough| !is_enough);
        let too_short =
            self.tried.iter().filter(|(_, trials)| is_out(trials)).map(|it| it.0).max().unwrap_or(0);
        // One failure is enough to go on to shorter ones, so that only the shortest needs all of its runs.
        let is_promising = |(millis, trials): &&(u32, Trials)| {
            too_short < *millis && *millis < longest && trials.sample(self.target).failures > 0
        };
        let promising = self.tried.iter().filter(is_promising).min_by_key(|it| it.0);
        let below = promising.map_or(longest, |it| it.0);
        let between: Vec<u32> = PAUSES.into_iter().filter(|&it| too_short < it && it < below).collect();
        match between.get(between.len().saturating_sub(1) / 2) {
            Some(&millis) => Some((millis, 1)),
            None => promising.map(|(millis, trials)| (*millis, RUNS - trials.count)),
        }
    }
}
