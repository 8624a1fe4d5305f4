//! The one view of a campaign's results that every output is made from.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stats::Rate;
use crate::{
    Answer, Bisection, CampaignState, Cell, CellId, Comparison, Conditions, Disturbance, ExecutionMode,
    FailureKind, NotRun, NotRunKind, Plan, Platform, RunId, Setup, Side, Signature, Stage, Tally, Verdict,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub campaign: crate::Campaign,
    pub cells: Vec<CellReport>,
    /// The most frequent first.
    pub signatures: Vec<SignatureReport>,
}

/// What tells a cell from the others, for people.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CellLabel {
    pub test: String,
    #[serde(flatten)]
    pub setup: Arc<SetupLabel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SetupLabel {
    pub suite: String,
    /// The build's name.
    pub jdk: String,
    pub platform: Platform,
    pub debug_level: String,
    pub flags: Vec<String>,
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<Disturbance>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    pub axes: BTreeMap<String, String>,
    pub mode: ExecutionMode,
}

impl SetupLabel {
    pub fn of(plan: &Plan, setup: &Setup) -> Self {
        let (build, options) = (plan.build(setup), plan.options(setup));
        Self {
            suite: plan.suite(setup).name.clone(),
            jdk: build.name.clone(),
            platform: build.platform,
            debug_level: build.debug_level.clone(),
            flags: options.flags().cloned().collect(),
            conditions: options.conditions,
            disturbances: options.disturbances,
            after: options.after,
            axes: setup.axes.clone(),
            mode: options.mode,
        }
    }

    /// Its conditions and disturbances, as `--condition` takes them.
    pub fn condition_words(&self) -> Vec<String> {
        let disturbances = self.disturbances.iter().map(ToString::to_string).collect();
        [self.conditions.words(), disturbances, crate::after_words(&self.after)].concat()
    }
}

impl CellLabel {
    pub fn of(plan: &Plan, cell: Cell) -> Self {
        Self { test: plan.test(cell).name.clone(), setup: Arc::new(SetupLabel::of(plan, plan.setup(cell))) }
    }

    /// Every cell's label. Those of one setup share its part.
    pub fn all(plan: &Plan) -> impl Iterator<Item = (Cell, Self)> {
        let setups: Vec<_> = plan.setups.iter().map(|setup| Arc::new(SetupLabel::of(plan, setup))).collect();
        plan.cells().map(move |cell| {
            (cell, Self { test: plan.test(cell).name.clone(), setup: setups[cell.setup as usize].clone() })
        })
    }
}

impl Deref for CellLabel {
    type Target = SetupLabel;

    fn deref(&self) -> &SetupLabel {
        &self.setup
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CellReport {
    pub cell: CellId,
    #[serde(flatten)]
    pub label: CellLabel,
    #[serde(flatten)]
    pub tally: Tally,
    /// How many of the counted runs were replayed.
    pub replayed: u64,
    pub not_replayable: Option<String>,
    /// Replayed runs that were taken out of the counts because jtreg's came out differently.
    pub set_aside: Option<Tally>,
    /// How it fails beside a second copy of its test, if it does.
    pub collision: Option<String>,
    pub not_run: Option<NotRun>,
    /// `None` if no run passed or failed.
    pub rate: Option<Rate>,
    /// The side of `until_below` on which its rate has been shown to lie.
    pub settled: Option<Side>,
    pub mean_seconds: f64,
    /// Only for a cell in which some run has a signature.
    pub hosts: Vec<HostTally>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostTally {
    pub host: String,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SignatureReport {
    #[serde(flatten)]
    pub signature: Signature,
    /// The runs in the campaign's counts that have it.
    pub count: u64,
    /// Those outside the counts: superseded, or replayed and set aside.
    pub uncounted: u64,
    pub example_run: RunId,
    pub occurrences: Vec<Occurrences>,
    /// The name of the rule that makes it a group.
    pub rule: Option<String>,
    /// The bug that a rule ties it to.
    pub bug: Option<String>,
    /// The other signatures that a rule has merged into it.
    pub merged: Vec<String>,
    /// The ids of those of its failures to which version 1 of signatures gives another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub id_changes: Vec<crate::IdChange>,
    /// The tests that had used the agent JVM before every one of its runs, the earliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub always_after: Vec<String>,
}

impl SignatureReport {
    /// Whether it has counted runs, and they are a test's fault.
    pub fn has_test_failures(&self) -> bool {
        self.count > 0 && !matches!(self.signature.kind, FailureKind::HostFault | FailureKind::TestRecording)
    }
}

/// How often a signature was counted in one cell on one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Occurrences {
    pub cell: CellId,
    pub host: String,
    pub count: u64,
}

/// A failure as it is shown to people.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FailureReport {
    #[serde(flatten)]
    pub label: CellLabel,
    #[serde(flatten)]
    pub failure: crate::Failure,
    /// False if it is superseded, a host fault, a collision, or a replayed run that was set aside.
    pub counted: bool,
}

/// All that is kept of a run that passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub run: crate::Run,
    pub outcome: crate::Outcome,
    pub way: crate::Way,
    pub millis: u32,
    pub seed: Option<i64>,
    pub host: String,
    /// Since the Unix epoch.
    pub ended_millis: u64,
    pub agents: Vec<crate::AgentTurn>,
}

/// A way to write a report.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Text,
    Json,
    Junit,
    Csv,
    Html,
    Markdown,
    ProblemList,
}

/// What a campaign comes to, for an exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// Nothing failed, B is no worse, or the answer was found.
    Good,
    /// A test failed, or B fails more.
    Failures,
    /// Nothing ran, not all that should have, or the budget ran out before the answer was found.
    Inconclusive,
}

impl Report {
    /// The cells of each setup.
    pub fn setups(&self) -> impl Iterator<Item = &[CellReport]> + Clone {
        self.cells.chunk_by(|a, b| Arc::ptr_eq(&a.label.setup, &b.label.setup))
    }

    /// Whether a group's runs make this campaign fail, unless a retry or a rule excuses them.
    pub fn counts_against(&self, group: &SignatureReport) -> bool {
        let is_lost_entry = group.count > 0 && group.signature.kind == FailureKind::TestRecording;
        group.has_test_failures() || is_lost_entry && self.campaign.settings.strict_jfr
    }

    /// By the start of an id, or by its rule's name. `None` unless there is just one.
    pub fn signature(&self, name: &str) -> Option<&SignatureReport> {
        let is_named =
            |group: &&SignatureReport| group.ids().any(|id| id.starts_with(name)) || group.key() == name;
        let mut found = self.signatures.iter().filter(is_named);
        match (found.next(), found.next()) {
            (None, _) => self.signatures.iter().find(|it| it.present_and_former_ids().any(|id| id == name)),
            (first, second) => first.filter(|_| second.is_none()),
        }
    }

    /// By its own runs alone. With `tolerates_known`, its baseline can still make it fail.
    pub fn conclusion(&self) -> Conclusion {
        let found = |is_found| if is_found { Conclusion::Good } else { Conclusion::Inconclusive };
        match &self.campaign.answer {
            None => self.conclusion_of_runs(),
            Some(Answer::Comparison(Comparison { verdict: Verdict::BFailsMore, .. })) => Conclusion::Failures,
            Some(Answer::Comparison(Comparison { verdict, .. })) => found(*verdict != Verdict::Undecided),
            Some(Answer::Bisection(Bisection { first_bad, .. })) => found(first_bad.is_some()),
            Some(Answer::Hunt(search)) => found(search.reproducer.is_some()),
            Some(Answer::Minimize(search)) => {
                found(search.reproducer.is_some() && search.stage != Stage::Shrinking)
            }
        }
    }

    /// The cells that can run, and that `until_below` has not settled.
    pub fn unsettled(&self) -> impl Iterator<Item = &CellReport> {
        let cells = self.campaign.settings.stop.until_below.iter().flat_map(|_| &self.cells);
        cells.filter(|cell| {
            let only_skips = cell.tally.trials() == 0 && cell.tally.skipped > 0;
            let can_run = cell.not_run.as_ref().is_none_or(|it| it.kind == NotRunKind::NotReached);
            cell.settled.is_none() && can_run && !only_skips
        })
    }

    /// The cells that failed and then passed on a retry. Their failures are counted, but do not fail the campaign.
    pub fn passed_on_retry(&self) -> impl Iterator<Item = &CellReport> {
        let cells = self.campaign.settings.stop.retries.iter().flat_map(|_| &self.cells);
        cells.filter(|cell| cell.tally.failures() > 0 && cell.tally.passed > 0)
    }

    fn conclusion_of_runs(&self) -> Conclusion {
        let tally = self.campaign.progress.tally;
        let tolerates_known = self.campaign.settings.tolerates_known;
        let excused: BTreeMap<CellId, u64> =
            self.passed_on_retry().map(|cell| (cell.cell, cell.tally.failures())).collect();
        let is_against = |group: &SignatureReport| {
            // A retry that passes does not make up for a lost entry, which passing runs can have too.
            let is_excused = group.signature.kind != FailureKind::TestRecording
                && group.occurrences.iter().all(|it| excused.contains_key(&it.cell));
            self.counts_against(group) && !is_excused && !(tolerates_known && group.bug.is_some())
        };
        if tally.failures() > excused.values().sum() && !tolerates_known
            || self.signatures.iter().any(is_against)
        {
            Conclusion::Failures
        } else if tally.trials() > 0
            && self.campaign.state == CampaignState::Finished
            && self.unsettled().next().is_none()
        {
            Conclusion::Good
        } else {
            Conclusion::Inconclusive
        }
    }
}
