//! A submitted experiment, its stop rule and how far it has come.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{Answer, CampaignId, Machine, Plan, Tally, Wait};

/// The most runs that can be asked of one cell.
pub const MAX_RUNS: u32 = 1_000_000_000;

/// Everything that a client submits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub settings: Settings,
    pub plan: Plan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Ties recurring campaigns together; may be empty.
    pub name: String,
    pub stop: StopRule,
    /// A regular expression. Only failures whose signature it matches move the stop rule.
    pub aim: Option<String>,
    /// The first such failure ends the whole campaign.
    #[serde(default)]
    pub fail_fast: bool,
    /// Failures that a rule ties to a bug make the campaign fail only if they are worse than in its baseline.
    pub tolerates_known: bool,
    /// What it is compared with, instead of the earlier campaigns of its own name. The coordinator stores
    /// this as a whole id or as `USER/NAME`, so that it means the same to every reader.
    #[serde(default)]
    pub baseline: Option<String>,
    /// The name of a problem list whose tests these are.
    pub rechecks: Option<String>,
    /// The entries of that list that name no test.
    #[serde(default)]
    pub stale_entries: Vec<String>,
    /// The campaign whose failed cells these are.
    #[serde(default)]
    pub reruns: Option<CampaignId>,
    /// It repeats one failed run with its seeds, so its rate is not the test's.
    #[serde(default)]
    pub is_repro: bool,
    /// A lost entry in a recording that a test made for itself makes the campaign fail.
    #[serde(default)]
    pub strict_jfr: bool,
    /// Run jtreg for every run.
    pub no_replay: bool,
    /// A campaign runs only on slots that no campaign of a higher priority wants.
    pub priority: i32,
    /// The most slots that it may use on one worker.
    pub slots: Option<u32>,
    /// Only workers that have one of these names, if any are given, and all of these labels.
    pub workers: Vec<String>,
    pub labels: Vec<String>,
    /// How long cells stay queued while no worker can serve them.
    pub wait_for_workers: Duration,
    /// It runs only while a client holds it.
    pub tethered: bool,
}

impl Settings {
    /// Whether the machine has a name and the labels that are asked for.
    pub fn admits(&self, machine: &Machine) -> bool {
        (self.workers.is_empty() || self.workers.contains(&machine.name))
            && self.labels.iter().all(|label| machine.labels.contains(label))
    }
}

/// Whichever limit is met first ends a cell, or the campaign. Runs that have started still count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StopRule {
    pub runs: Option<u32>,
    pub duration: Option<Duration>,
    pub max_failures: Option<u32>,
    /// The runs of all cells together.
    pub budget: Option<u64>,
    /// A cell ends once its failure rate is shown to be under or over this.
    pub until_below: Option<f64>,
    /// A cell runs once, and then up to this many times more for as long as it fails.
    #[serde(default)]
    pub retries: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidStopRule {
    #[error("runs, duration, failures and budget must be above zero, and runs at most {MAX_RUNS}")]
    Limit,
    #[error("a bound on the failure rate must be from 0.00001% to 99%")]
    Bound,
    #[error(
        "--retries runs a test once and then again while it fails, so it cannot go with -n, --max-failures or --until-below"
    )]
    Retries,
}

impl StopRule {
    pub fn validate(&self) -> Result<(), InvalidStopRule> {
        let bad_runs = self.runs.is_some_and(|runs| !(1..=MAX_RUNS).contains(&runs));
        let has_zero =
            self.max_failures == Some(0) || self.duration == Some(Duration::ZERO) || self.budget == Some(0);
        if bad_runs || has_zero {
            Err(InvalidStopRule::Limit)
        } else if self.until_below.is_some_and(|bound| !(1e-7..=0.99).contains(&bound)) {
            Err(InvalidStopRule::Bound)
        } else if self.retries.is_some()
            && (self.runs.is_some() || self.max_failures.is_some() || self.until_below.is_some())
        {
            Err(InvalidStopRule::Retries)
        } else {
            Ok(())
        }
    }

    /// The most runs that a cell gets, if a number says so. Retries come on top.
    pub fn runs_per_cell(&self) -> Option<u32> {
        self.runs.or((self.is_fixed_count() || self.retries.is_some()).then_some(1))
    }

    /// Whether the number of runs is settled before any outcome is known.
    pub fn is_fixed_count(&self) -> bool {
        Self { runs: None, ..*self } == Self::default()
    }

    /// Whether a campaign would end even if its outcomes never ended it.
    pub fn has_budget(&self) -> bool {
        self.runs.is_some() || self.duration.is_some() || self.budget.is_some()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CampaignState {
    #[default]
    Running,
    /// Stopped by Ctrl-C or by the loss of its client. `extend` goes on with it.
    Interrupted,
    Finished,
    /// Over, but some cells could not get their runs.
    Incomplete,
    Cancelled,
}

/// A campaign without its cells: small enough to list, and to send on every change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Campaign {
    pub id: CampaignId,
    pub user: String,
    pub submitted: SystemTime,
    pub settings: Settings,
    /// Its first test, to recognise it by.
    pub subject: String,
    pub state: CampaignState,
    /// `None` unless it was cancelled, and also where format 1 of the store did not record the user.
    #[serde(default)]
    pub cancelled_by: Option<String>,
    /// It was given more runs after its outcomes could be seen.
    pub extended: bool,
    /// Time spent in the running state.
    pub elapsed: Duration,
    pub progress: Progress,
    /// For a campaign whose plan asks a question.
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub cells: u32,
    pub tally: Tally,
    /// Runs that are still wanted; `None` without a limit on runs.
    pub remaining: Option<u64>,
    /// Leases that are out. A campaign that is not running is at rest once there are none.
    pub leases: u32,
    /// What has happened to its workers and its counts, in words for the user.
    pub notices: Vec<String>,
    /// Why it, or some of its cells, gets no runs now.
    pub waits: Vec<Wait>,
    /// An estimate that includes its time in the queue. `None` if there is nothing to go by.
    pub time_left: Option<Duration>,
    /// The name of the build that a bisection has found, so that a list needs no plan to show it.
    pub first_bad_build: Option<String>,
}

impl Campaign {
    pub fn is_at_rest(&self) -> bool {
        self.state != CampaignState::Running && self.progress.leases == 0
    }

    pub fn has_ended(&self) -> bool {
        self.is_at_rest() && self.state != CampaignState::Interrupted
    }

    /// Whether its time or its budget has run out.
    pub fn is_spent(&self) -> bool {
        let stop = self.settings.stop;
        stop.duration.is_some_and(|limit| self.elapsed >= limit)
            || stop.budget.is_some_and(|budget| self.progress.tally.runs() >= budget)
    }

    /// The same, or whether its limit on runs has kept it from deciding. `undecided` has the runs of each such cell.
    pub fn has_run_out(&self, mut undecided: impl Iterator<Item = u64>) -> bool {
        let StopRule { runs, until_below, .. } = self.settings.stop;
        let limit = runs.filter(|_| self.answer.is_some() || until_below.is_some());
        self.is_spent() || limit.is_some_and(|limit| undecided.any(|runs| runs >= limit.into()))
    }

    /// Whether it has run its course, and no cell got more or fewer runs than another for its outcomes.
    pub fn has_blind_counts(&self) -> bool {
        let StopRule { max_failures, until_below, retries, .. } = self.settings.stop;
        matches!(self.state, CampaignState::Finished | CampaignState::Incomplete)
            && (max_failures, until_below, retries) == (None, None, None)
            && !self.settings.fail_fast
            && !self.extended
            && self.answer.is_none()
    }

    /// Whether outcomes had no say in how many runs there are.
    pub fn has_fixed_count(&self) -> bool {
        self.has_blind_counts() && self.settings.stop.is_fixed_count()
    }
}
