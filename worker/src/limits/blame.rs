//! Decides what becomes of each run when the worker is short of a resource. It does no I/O.

use std::cmp::Reverse;

use itertools::Itertools;

use super::gauge::Level;

#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub holds: u64,
    /// The most that the worker has had left since the run began.
    pub most_left: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    GoesOn,
    /// It has taken so much that it would have run out on its own.
    Fails,
    /// It is stopped, and tried again after the largest run has ended.
    MakesRoom {
        largest: usize,
    },
    /// It is the largest, but others took much too. Only a try without them shows whether it fits.
    TriesAlone,
    /// Something other than a run has used it all up, so a failure now says nothing of the test.
    Starves,
}

/// No decision depends on how a run would have ended, so trying runs again does not bend a failure rate.
pub fn decide(level: &Level, runs: &[Holder]) -> Vec<Decision> {
    let mut decisions = vec![Decision::GoesOn; runs.len()];
    let mut by_size = (0..runs.len()).sorted_by_key(|&index| Reverse(runs[index].holds));
    let Some(largest) = by_size.next() else { return decisions };
    let (reserve, total) = (level.reserve(), runs.iter().map(|run| run.holds).sum::<u64>());
    // It takes this much to be the reason for the shortage.
    let much = reserve.max(runs[largest].most_left.saturating_sub(reserve) / 2);
    if total < much {
        if level.is_exhausted() {
            decisions.fill(Decision::Starves);
        }
        return decisions;
    }

    let is_at_fault = runs[largest].holds >= much.max(total - total / 8);
    if is_at_fault {
        decisions[largest] = Decision::Fails;
    } else if level.is_exhausted() {
        decisions[largest] = Decision::TriesAlone;
    }
    let mut freed = if is_at_fault { runs[largest].holds } else { 0 };
    for index in by_size {
        if level.is_exhausted() || freed < reserve {
            decisions[index] = Decision::MakesRoom { largest };
            freed += runs[index].holds;
        }
    }
    decisions
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;
    use crate::limits::gauge::Resource;

    /// Of 16,000 processes, with 1,000 in reserve. All but 1,000 were free when the runs began.
    fn check(left: u64, holdings: &[u64]) -> Vec<Decision> {
        let runs = holdings.iter().map(|&holds| Holder { holds, most_left: 15_000 }).collect_vec();
        decide(&Level { resource: Resource::Processes, capacity: 16_000, left }, &runs)
    }

    #[test]
    fn a_run_that_takes_nearly_all_fails_and_others_are_stopped_only_if_they_may_have_suffered() {
        assert_eq!(check(900, &[50, 14_000, 50]), [GoesOn, Fails, GoesOn]);
        assert_eq!(check(0, &[50, 14_950]), [MakesRoom { largest: 1 }, Fails]);
    }

    #[test]
    fn runs_that_would_each_fit_never_fail() {
        assert_eq!(check(900, &[9_000, 100, 5_000]), [GoesOn, GoesOn, MakesRoom { largest: 0 }]);
        assert_eq!(check(0, &[9_000, 6_000]), [TriesAlone, MakesRoom { largest: 0 }]);
        let many = check(900, &[470; 30]);
        assert_eq!(many.iter().filter(|it| **it != GoesOn).collect_vec(), [&MakesRoom { largest: 0 }; 3]);
    }

    #[test]
    fn no_run_is_blamed_for_what_others_took() {
        assert_eq!(check(900, &[3_000]), [GoesOn]);
        assert_eq!(check(0, &[3_000, 50]), [Starves, Starves]);
        let short_all_along = Level { resource: Resource::Processes, capacity: 16_000, left: 600 };
        assert_eq!(decide(&short_all_along, &[Holder { holds: 200, most_left: 800 }]), [GoesOn]);
    }
}
