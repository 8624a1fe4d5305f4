//! The one view of a campaign's results that every output is made from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stats::Rate;
use crate::{CampaignState, CellId, ExecutionMode, FailureKind, NotRun, Platform, RunId, Signature, Tally};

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
    pub suite: String,
    /// The build's name.
    pub jdk: String,
    pub platform: Platform,
    pub flags: Vec<String>,
    pub axes: BTreeMap<String, String>,
    pub mode: ExecutionMode,
}

impl CellLabel {
    pub fn of(plan: &crate::Plan, cell: crate::Cell) -> Self {
        let setup = plan.setup(cell);
        let build = plan.build(setup);
        Self {
            test: plan.test(cell).name.clone(),
            suite: plan.suite(setup).name.clone(),
            jdk: build.name.clone(),
            platform: build.platform,
            flags: setup.options.flags().cloned().collect(),
            axes: setup.axes.clone(),
            mode: setup.options.mode,
        }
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
    pub not_run: Option<NotRun>,
    /// `None` if no run passed or failed.
    pub rate: Option<Rate>,
    pub mean_seconds: f64,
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
    /// The bug that a rule ties it to.
    pub bug: Option<String>,
    /// The other signatures that a rule has merged into it.
    pub merged: Vec<String>,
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
    /// False if it is superseded, a host fault, or a replayed run that was set aside.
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
}

/// What a campaign comes to, for an exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    NothingFailed,
    Failures,
    /// Nothing ran, or not all that should have.
    Inconclusive,
}

impl Report {
    pub fn conclusion(&self) -> Conclusion {
        let tally = self.campaign.progress.tally;
        let tolerates_known = self.campaign.settings.tolerates_known;
        let is_against = |group: &SignatureReport| {
            let is_the_tests =
                !matches!(group.signature.kind, FailureKind::HostFault | FailureKind::TestRecording);
            group.count > 0 && is_the_tests && !(tolerates_known && group.bug.is_some())
        };
        if tally.failures() > 0 && !tolerates_known || self.signatures.iter().any(is_against) {
            Conclusion::Failures
        } else if tally.trials() > 0 && self.campaign.state == CampaignState::Finished {
            Conclusion::NothingFailed
        } else {
            Conclusion::Inconclusive
        }
    }
}
