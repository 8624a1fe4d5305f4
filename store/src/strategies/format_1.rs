//! Reads the states of store format 1, which were JSON in a JSON string. These shapes must never change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;
use jtfarm_model::{self as model, CellId, StrategyState, stats};
use serde::Deserialize;
use serde_json::Value;

use super::damaged;
use crate::Result;

pub fn from_format_1(row: &[u8]) -> Result<StrategyState> {
    let text: String = serde_json::from_slice(row).map_err(damaged)?;
    let state: Value = serde_json::from_str(&text).map_err(damaged)?;
    // The kind was not stored, but each has a field that the others lack.
    if state.get("overall").is_some() {
        Compare::deserialize(state).map_err(damaged)?.upgrade().map(StrategyState::Compare)
    } else if state.get("builds").is_some() {
        Ok(StrategyState::Bisect(Bisect::deserialize(state).map_err(damaged)?.into()))
    } else {
        Ok(StrategyState::Search(Search::deserialize(state).map_err(damaged)?.into()))
    }
}

#[derive(Deserialize)]
struct Compare {
    tests: u32,
    next: u32,
    pairs: u64,
    overall: Pairs,
    streaks: BTreeMap<u32, u64>,
    shown: Verdict,
    signatures: Vec<Signature>,
    has_new_failures: bool,
}

#[derive(Deserialize)]
struct Signature {
    id: String,
    aimed: bool,
    pairs: Pairs,
    shown: Verdict,
}

#[derive(Deserialize)]
struct Pairs {
    only_a: u64,
    only_b: u64,
    both: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Undecided,
    AFailsMore,
    BFailsMore,
    NoDifference,
}

#[derive(Deserialize)]
struct Bisect {
    builds: Vec<Sample>,
    asked: VecDeque<u32>,
}

#[derive(Deserialize)]
struct Sample {
    failures: u64,
    trials: u64,
}

#[derive(Deserialize)]
struct Search {
    arms: Vec<Arm>,
    combinations: u64,
    side_effects: BTreeSet<String>,
    shrink: Option<Shrink>,
}

#[derive(Deserialize)]
struct Arm {
    base: u32,
    group: Option<String>,
    variation: Variation,
    trials: Option<Trials>,
    wanted: u32,
}

#[derive(Deserialize)]
struct Shrink {
    base: u32,
    parts: Vec<Variation>,
    target: Target,
    tried: Vec<(Vec<usize>, Trials)>,
    best: usize,
    chosen_on: u64,
    measuring: Option<Measuring>,
}

#[derive(Deserialize)]
struct Target {
    signature: String,
    is_pattern: bool,
}

#[derive(Deserialize)]
struct Measuring {
    runs: u64,
    fresh: Trials,
    control: Option<Trials>,
}

#[derive(Deserialize)]
struct Trials {
    cell: u32,
    count: u64,
    failures: BTreeMap<String, Failures>,
}

#[derive(Deserialize)]
struct Failures {
    count: u64,
    ordinal: u32,
    strain: Strain,
}

#[derive(Deserialize)]
enum Strain {
    None,
    Time { millis: u32 },
    Resources,
}

#[derive(Deserialize)]
struct Variation {
    flags: Vec<String>,
    conditions: Conditions,
}

#[derive(Deserialize)]
struct Conditions {
    cpus: u32,
    load: u32,
    oversubscribe: u32,
    idle: bool,
}

impl Compare {
    /// Pairs were not counted by test, so of several tests each starts from none and must still be cleared.
    fn upgrade(self) -> Result<model::CompareState> {
        // A damaged count must not take all memory.
        if self.tests as usize > model::MAX_CELLS {
            return Err(damaged("it has too many tests"));
        }
        let pooled = self.overall.into();
        let signatures: Vec<model::SignaturePairs> = self.signatures.into_iter().map_into().collect();
        let test = |test: u32| model::TestPairs {
            both_in_a_row: self.streaks.get(&test).copied().unwrap_or(0),
            ..model::TestPairs::default()
        };
        let mut tests: Vec<model::TestPairs> = (0..self.tests).map(test).collect();
        if let [only] = &mut tests[..] {
            (only.pairs, only.failures) = (self.pairs, pooled);
            only.signatures = signatures.iter().filter(|one| one.aimed).cloned().collect();
        }
        Ok(model::CompareState {
            next_test: self.next,
            pairs: self.pairs,
            pooled,
            pooled_verdict: self.shown.into(),
            signatures,
            has_new_failures: self.has_new_failures,
            tests,
        })
    }
}

impl From<Signature> for model::SignaturePairs {
    fn from(Signature { id, aimed, pairs, shown }: Signature) -> Self {
        Self { signature: id, aimed, pairs: pairs.into(), verdict: shown.into() }
    }
}

impl From<Pairs> for stats::Pairs {
    fn from(Pairs { only_a, only_b, both }: Pairs) -> Self {
        Self { only_a, only_b, both }
    }
}

impl From<Verdict> for model::Verdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Undecided => Self::Undecided,
            Verdict::AFailsMore => Self::AFailsMore,
            Verdict::BFailsMore => Self::BFailsMore,
            Verdict::NoDifference => Self::NoDifference,
        }
    }
}

/// The runs so far count for the search, and its answer has yet to be confirmed.
impl From<Bisect> for model::BisectState {
    fn from(Bisect { builds, asked }: Bisect) -> Self {
        let builds = builds.iter().map(|build| stats::Sample::new(build.failures, build.trials)).collect();
        Self { builds, asked, ..Self::default() }
    }
}

impl From<Search> for model::SearchState {
    fn from(Search { arms, combinations, side_effects, shrink }: Search) -> Self {
        let arms = arms.into_iter().map_into().collect();
        Self { arms, combinations, side_effects, shrink: shrink.map(Into::into), found: Vec::new() }
    }
}

impl From<Arm> for model::SearchArm {
    fn from(Arm { base, group, variation, trials, wanted }: Arm) -> Self {
        Self {
            base: CellId(base),
            group,
            variation: variation.into(),
            trials: trials.map(Into::into),
            wanted,
        }
    }
}

impl From<Shrink> for model::ShrinkState {
    fn from(old: Shrink) -> Self {
        Self {
            base: CellId(old.base),
            parts: old.parts.into_iter().map_into().collect(),
            target: model::TargetFailure {
                signature: old.target.signature,
                is_pattern: old.target.is_pattern,
            },
            tried: old.tried.into_iter().map(|(subset, trials)| (subset, trials.into())).collect(),
            best: old.best,
            chosen_on: old.chosen_on,
            shortened: Vec::new(),
            measuring: old.measuring.map(Into::into),
        }
    }
}

impl From<Measuring> for model::Measuring {
    fn from(Measuring { runs, fresh, control }: Measuring) -> Self {
        Self { runs, fresh: fresh.into(), control: control.map(Into::into) }
    }
}

impl From<Trials> for model::Trials {
    fn from(Trials { cell, count, failures }: Trials) -> Self {
        let failures = failures.into_iter().map(|(signature, failures)| (signature, failures.into()));
        Self { cell: CellId(cell), count, failures: failures.collect() }
    }
}

impl From<Failures> for model::FailedTrials {
    fn from(Failures { count, ordinal, strain }: Failures) -> Self {
        let strain = match strain {
            Strain::None => model::Strain::None,
            Strain::Time { millis } => model::Strain::Time { millis },
            Strain::Resources => model::Strain::Resources,
        };
        Self { count, ordinal, strain, disturbed: Default::default() }
    }
}

impl From<Variation> for model::Variation {
    fn from(Variation { flags, conditions }: Variation) -> Self {
        let Conditions { cpus, load, oversubscribe, idle } = conditions;
        Self {
            flags,
            conditions: model::Conditions { cpus, load, oversubscribe, idle, ..Default::default() },
            ..Self::default()
        }
    }
}
