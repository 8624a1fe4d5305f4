//! What a strategy needs in order to go on after a restart. It leaves out what its question says.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::stats::{Pairs, Sample};
use crate::{CellId, Confirmation, Disturbed, Reproducer, Run, Strain, Variation, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub enum StrategyState {
    Compare(CompareState),
    Bisect(BisectState),
    /// Of `hunt` or `minimize`.
    Search(SearchState),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompareState {
    /// The test whose pair comes next in this pass.
    pub next_test: u32,
    /// The pairs of all tests together.
    pub pairs: u64,
    pub pooled: Pairs,
    /// What the pooled rates have shown.
    pub pooled_verdict: Verdict,
    /// Of all tests together, in the order in which they first came.
    pub signatures: Vec<SignaturePairs>,
    /// Something has failed since the pooled rates were last looked at.
    pub has_new_failures: bool,
    pub tests: Vec<TestPairs>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SignaturePairs {
    pub signature: String,
    /// It is what the campaign aims at.
    pub aimed: bool,
    pub pairs: Pairs,
    pub verdict: Verdict,
}

/// What a comparison has seen of one test.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestPairs {
    pub pairs: u64,
    pub failures: Pairs,
    /// What its failures have shown, all signatures together. Never `NoDifference`.
    pub verdict: Verdict,
    /// Those that the campaign aims at, in the order in which they first came.
    pub signatures: Vec<SignaturePairs>,
    /// How many of its last pairs in a row have failed in both arms.
    pub both_in_a_row: u64,
    /// It has been shown to be no worse than the margin and the tolerance allow.
    pub is_within_tolerance: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BisectState {
    pub builds: Vec<Sample>,
    /// The builds whose runs the search waits for, in the order in which it will use them.
    pub asked: VecDeque<u32>,
    /// How much of the allowed chance of a wrong answer has been lost on claims that were given up.
    pub error_spent: f64,
    pub attempt: Option<Attempt>,
}

/// An attempt to confirm a bisection's answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    pub confirmation: Confirmation,
    /// The part of the allowed chance of a wrong answer that this attempt has.
    pub error: f64,
    /// What the bets on the claim have made of a stake of 1.
    pub wealth: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SearchState {
    /// The controls come first, in the order of their cells.
    pub arms: Vec<SearchArm>,
    /// How many combinations of candidates have been drawn.
    pub combinations: u64,
    pub side_effects: BTreeSet<String>,
    pub shrink: Option<ShrinkState>,
    /// What has been shrunk and measured, in that order.
    pub found: Vec<Reproducer>,
}

/// One variation of one of the plan's cells.
#[derive(Clone, Debug, PartialEq)]
pub struct SearchArm {
    pub base: CellId,
    /// `None` for a control or a combination.
    pub group: Option<String>,
    pub variation: Variation,
    /// `None` until it has a cell.
    pub trials: Option<Trials>,
    pub wanted: u32,
}

/// Indexes of a variation's parts, ascending.
pub type Subset = Vec<usize>;

#[derive(Clone, Debug, PartialEq)]
pub struct ShrinkState {
    pub base: CellId,
    pub parts: Vec<Variation>,
    pub target: TargetFailure,
    /// The first is the empty one, and the second the whole.
    pub tried: Vec<(Subset, Trials)>,
    /// The smallest that is enough, as an index into `tried`.
    pub best: usize,
    /// How many runs the whole had when it was chosen.
    pub chosen_on: u64,
    /// The best with its pauses cut to so many milliseconds, in the order in which they were tried.
    pub shortened: Vec<(u32, Trials)>,
    pub measuring: Option<Measuring>,
}

/// The fresh runs of a reproducer.
#[derive(Clone, Debug, PartialEq)]
pub struct Measuring {
    pub runs: u64,
    pub fresh: Trials,
    /// `None` if the reproducer is the control.
    pub control: Option<Trials>,
}

/// The failure that is being reproduced.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetFailure {
    pub signature: String,
    /// The campaign has a pattern, and all that matches it is one failure.
    pub is_pattern: bool,
}

/// What a search has seen of one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Trials {
    pub cell: CellId,
    pub count: u64,
    /// The failures that the campaign aims at, by signature.
    pub failures: BTreeMap<String, FailedTrials>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedTrials {
    pub count: u64,
    /// Of the first.
    pub ordinal: u32,
    pub strain: Strain,
    /// Of the last.
    pub disturbed: Disturbed,
}

impl SearchArm {
    pub fn new(base: CellId, group: Option<String>, variation: Variation) -> Self {
        Self { base, group, variation, trials: None, wanted: 0 }
    }

    pub fn runs(&self) -> u64 {
        self.trials.as_ref().map_or(0, |trials| trials.count)
    }
}

impl Trials {
    pub fn of(cell: CellId) -> Self {
        Self { cell, count: 0, failures: BTreeMap::new() }
    }

    fn matching(&self, target: &TargetFailure) -> impl Iterator<Item = (&String, &FailedTrials)> {
        self.failures.iter().filter(|(signature, _)| target.is_pattern || **signature == target.signature)
    }

    pub fn sample(&self, target: &TargetFailure) -> Sample {
        Sample::new(self.matching(target).map(|(_, failures)| failures.count).sum(), self.count)
    }

    /// A run that failed so, and its signature.
    pub fn example(&self, target: &TargetFailure) -> Option<(Run, String)> {
        let (signature, failures) = self.matching(target).max_by_key(|(_, failures)| failures.count)?;
        Some((Run { cell: self.cell, ordinal: failures.ordinal }, signature.clone()))
    }
}
