//! What a campaign is to find out, and what it has found so far.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::stats::{Ratio, Sample};
use crate::{CellId, Disturbed, InvalidPlan, LONG_PAUSE_MILLIS, Plan, Run, Setup, Variation};

pub const MARGINS: std::ops::RangeInclusive<f64> = 1.05..=100.0;
pub const TOLERANCES: std::ops::RangeInclusive<f64> = 1e-7..=1.0;
pub const DEFAULT_TOLERANCE: f64 = 0.01;
/// A test that is shown to fail less in B has this many times the tolerance for each signature that B has.
pub const TOLERANCE_FACTOR_IF_BETTER: f64 = 5.0;
pub const MAX_BISECTED_BUILDS: usize = 1000;
/// The most combinations of cell and candidate that a hunt starts with.
pub const MAX_HUNTED: usize = 5000;
pub const MAX_MINIMIZED_PARTS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Compare(Compare),
    Bisect(Bisect),
    Hunt(Hunt),
    /// Which parts of this the plan's one cell needs in order to fail.
    Minimize(Variation),
}

/// The first half of the plan's cells is A. The second half is B, in the same order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compare {
    /// Rates whose ratio is within this count as the same.
    pub margin: f64,
    /// B is cleared once no test's rate can be this much above the margin. `None` is [`DEFAULT_TOLERANCE`].
    #[serde(default)]
    pub tolerance: Option<f64>,
}

impl Compare {
    pub fn tolerance(&self) -> f64 {
        self.tolerance.unwrap_or(DEFAULT_TOLERANCE)
    }
}

/// The plan has one cell for each build, the oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bisect {
    /// A guess at how often a bad build fails. It steers the search, and has no part in confirming the answer.
    pub rate: Option<f64>,
}

/// Each candidate is tried on each of the plan's cells, which are the controls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hunt {
    /// The most promising first.
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Candidates of different groups are also tried together.
    pub group: String,
    pub variation: Variation,
}

impl Question {
    pub(crate) fn validate(&self, plan: &Plan, cells: usize) -> Result<(), InvalidPlan> {
        let require = |holds: bool, rule: &str| holds.then_some(()).ok_or(InvalidPlan::Question(rule.into()));
        require(!plan.setups.iter().any(Setup::is_added), "only a search may use the axis `tried`")?;
        match self {
            Self::Compare(compare) => {
                require(MARGINS.contains(&compare.margin), "a margin is a ratio from 1.05 to 100")?;
                require(TOLERANCES.contains(&compare.tolerance()), "a tolerance is from 0.00001% to 100%")?;
                let tests = plan.cells().map(|cell| &plan.test(cell).name).collect::<Vec<_>>();
                let (a, b) = tests.split_at(cells / 2);
                require(a == b, "a comparison needs the same tests in A and B")
            }
            Self::Bisect(Bisect { rate }) => {
                require(
                    rate.is_none_or(|rate| rate > 0.0 && rate <= 1.0),
                    "a rate is above 0 and up to 100%",
                )?;
                require(
                    (2..=MAX_BISECTED_BUILDS).contains(&plan.builds.len()),
                    &format!("a bisection needs 2 to {MAX_BISECTED_BUILDS} builds, the oldest first"),
                )?;
                require(
                    plan.cells().map(|cell| plan.setup(cell).build).eq(0..plan.builds.len() as u32),
                    "a bisection needs one test and one set of flags; name one id of a test as Test.java#id",
                )
            }
            Self::Hunt(Hunt { candidates }) => {
                for Candidate { variation, .. } in candidates {
                    variation.validate()?;
                    require(
                        variation.parts().len() <= MAX_MINIMIZED_PARTS,
                        &format!("a candidate may have up to {MAX_MINIMIZED_PARTS} flags"),
                    )?;
                }
                require(!candidates.is_empty(), "a hunt needs candidates")?;
                require(
                    cells * candidates.len() <= MAX_HUNTED,
                    &format!(
                        "{cells} cells times {} candidates is over a hunt's limit of {MAX_HUNTED}; \
                         name fewer tests, or fewer candidates with --group",
                        candidates.len()
                    ),
                )
            }
            Self::Minimize(variation) => {
                variation.validate()?;
                plan.setups.iter().try_for_each(|setup| plan.check_predecessors(setup, &variation.after))?;
                require(
                    (1..=MAX_MINIMIZED_PARTS + variation.after.len()).contains(&variation.parts().len()),
                    &format!("give 1 to {MAX_MINIMIZED_PARTS} flags to shrink, with --flags"),
                )?;
                require(
                    !variation.is_random(),
                    "`disturb=` differs from run to run, so it cannot be shrunk; use hunt",
                )?;
                require(cells == 1, "minimizing needs one JDK and one test; name one id as Test.java#id")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Comparison(Comparison),
    Bisection(Bisection),
    Hunt(Search),
    Minimize(Search),
}

impl Answer {
    /// Whether more runs would add nothing.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Comparison(comparison) => comparison.verdict != Verdict::Undecided,
            Self::Bisection(bisection) => bisection.is_final,
            Self::Hunt(search) | Self::Minimize(search) => search.stage == Stage::Done,
        }
    }

    pub fn reproducer(&self) -> Option<&Reproducer> {
        match self {
            Self::Hunt(search) | Self::Minimize(search) => search.reproducer.as_ref(),
            _ => None,
        }
    }

    /// The command that asked.
    pub fn command(&self) -> &'static str {
        match self {
            Self::Comparison(_) => "compare",
            Self::Bisection(_) => "bisect",
            Self::Hunt(_) => "hunt",
            Self::Minimize(_) => "minimize",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    #[default]
    Undecided,
    AFailsMore,
    BFailsMore,
    NoDifference,
}

/// Of the pairs of runs that the verdict rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub verdict: Verdict,
    pub margin: f64,
    pub a: Sample,
    pub b: Sample,
    /// B's rate over A's.
    pub ratio: Ratio,
    pub signatures: Vec<SignatureComparison>,
    /// The tests that have failed or cannot be judged, the worst first. A long list is cut short.
    #[serde(default)]
    pub tests: Vec<TestComparison>,
    /// `None` in an answer that was stored before tests were judged one by one.
    #[serde(default)]
    pub clearance: Option<Clearance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestComparison {
    pub test: String,
    /// Its cell in B.
    pub cell: CellId,
    pub a: Sample,
    pub b: Sample,
    pub verdict: TestVerdict,
    /// The signatures of which this test is shown to have more in B.
    pub worse_signatures: Vec<String>,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestVerdict {
    /// It fails more in B, in all or with one signature.
    BFailsMore,
    /// It could not get its runs in one of the arms, so B cannot be cleared.
    Incomplete,
    Undecided,
    /// It is no worse in B than the margin and the tolerance allow.
    Cleared,
    /// It is deselected in one of the arms, or only skips.
    NotCompared,
}

/// How far the tests have been cleared, one by one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clearance {
    /// What the sum of all tests shows.
    pub pooled: Verdict,
    pub tolerance: f64,
    /// The tests that should run in both arms, and how many of those are cleared.
    pub compared: u32,
    pub cleared: u32,
    /// Any failure that a test has shown in neither arm is rarer than this in B.
    pub unseen_below: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignatureComparison {
    pub signature: String,
    pub a: u64,
    pub b: u64,
    /// Never `NoDifference`.
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bisection {
    /// For each build, an estimate of the chance that it is the first bad one. The first build's is that
    /// all fail alike, and the rest is that none is bad.
    pub probabilities: Vec<f64>,
    /// For each build, the runs that this rests on.
    pub samples: Vec<Sample>,
    pub first_bad: Option<u32>,
    /// Whether `confirmation` has succeeded.
    pub is_final: bool,
    #[serde(default)]
    pub confirmation: Option<Confirmation>,
}

/// A claim about two builds, and the fresh runs that test it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    pub claim: Claim,
    pub older: u32,
    pub newer: u32,
    pub older_runs: Sample,
    pub newer_runs: Sample,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// The newer build fails more than the older. No build between them runs.
    Rise,
    /// The newest build that runs fails less than twice as often as the oldest.
    NoRise,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub stage: Stage,
    /// The smallest so far. While the stage is `Searching`, it has been measured and the hunt looks for more.
    pub reproducer: Option<Reproducer>,
    /// Signatures that the candidates bring about by themselves.
    pub side_effects: Vec<String>,
    /// What a hunt has found besides: in other tests, or with longer pauses.
    #[serde(default)]
    pub others: Vec<Reproducer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    #[default]
    Searching,
    Shrinking,
    Measuring,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproducer {
    /// One that failed so, in the reproducer's cell.
    pub run: Run,
    pub signature: String,
    /// What it adds to the control.
    pub variation: Variation,
    /// Runs that had no part in choosing it.
    pub fresh: Sample,
    pub control_cell: CellId,
    pub control: Sample,
    /// A diff that has the effect of its disturbances. It is empty if there is none.
    #[serde(default)]
    pub patch: String,
    /// As in [`Disturbed`], of its last failure.
    #[serde(default)]
    pub held_millis: u32,
}

impl Reproducer {
    /// How long it holds the test back, if that is so long that it shows only what the test assumes.
    pub fn long_delay(&self) -> Option<u32> {
        Some(self.held_millis.max(self.variation.longest_pause())).filter(|&it| it >= LONG_PAUSE_MILLIS)
    }
}

/// A cell's results in the order of their ordinals. Decisions rest on these alone, since whichever
/// runs end first would be short of timeouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    /// Results below this ordinal have been used.
    pub end: u32,
    /// The results from `end` on, except passes.
    pub ahead: std::collections::BTreeMap<u32, Seen>,
    /// The results that have been used.
    pub sample: Sample,
    /// What they have shown, under `until_below`.
    pub settled: Option<Side>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seen {
    /// It was skipped, does not count, or never got to where it could show what is aimed at.
    Void,
    Failure(Symptom),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    /// Its id, or the name of the rule that groups it.
    pub signature: String,
    /// It is what the campaign aims at.
    pub aimed: bool,
    pub strain: Strain,
    #[serde(default)]
    pub disturbed: Disturbed,
}

impl Seen {
    pub fn symptom(self) -> Option<Symptom> {
        match self {
            Self::Void => None,
            Self::Failure(symptom) => Some(symptom),
        }
    }
}

/// What a failed run was short of. Any test fails so if it is given too little.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Strain {
    None,
    Time {
        millis: u32,
    },
    /// Memory, or whatever else a JVM needs in order to start.
    Resources,
}

/// Of a bound on the failure rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Side {
    Below,
    Above,
}
