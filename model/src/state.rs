//! What the scheduler has the store remember, and gets back after a restart.

use std::collections::BTreeMap;
use std::time::Duration;

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use crate::{
    Campaign, CampaignId, CellId, CountByWay, Execution, LeaseId, NotRun, Plan, Prefix, Run, RunRecord,
    StrategyState, Tally, TallyByWay, WorkerRecord,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CellState {
    /// The ordinals that have a result. This is the mark that makes a second one a duplicate.
    pub done: RangeSet<u32>,
    pub tally: TallyByWay,
    /// The failures that the campaign aims at.
    pub aimed: CountByWay,
    pub total_millis: u64,
    /// How long the next run is likely to take.
    pub recent_millis: Option<u32>,
    /// Replayed runs came out differently from jtreg's, so none of them counts.
    pub replay_distrusted: bool,
    pub not_replayable: Option<String>,
    pub not_run: Option<NotRun>,
    /// The kinds of machine, and the single workers, on which it does not run.
    pub refused_by: BTreeMap<String, NotRun>,
    /// How it fails beside a second copy of its test. From then on a machine runs one copy at a time.
    pub collision: Option<String>,
    /// How many workers have died while running it, since it last completed.
    pub strikes: u32,
    /// Only where outcomes decide how many runs there are.
    pub prefix: Option<Box<Prefix>>,
}

impl CellState {
    pub fn counted(&self) -> Tally {
        self.tally.counted(self.replay_distrusted)
    }

    /// The ordinals that have been used, whether or not their runs count.
    pub fn used(&self) -> u64 {
        self.tally.counted(false).attempts()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseRecord {
    pub id: LeaseId,
    pub campaign: CampaignId,
    pub worker: String,
    pub runs: Vec<Run>,
    /// Its runs have gone back into the queue. It is remembered so that its failures can be kept.
    pub lapsed: bool,
}

/// A campaign as the store returns it. Cells that nothing has happened to have no state.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedCampaign {
    pub campaign: Campaign,
    pub plan: Plan,
    pub cells: BTreeMap<CellId, CellState>,
    /// What its strategy remembers.
    pub strategy: Option<StrategyState>,
}

/// All that a scheduler needs to go on where another stopped.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    /// Those that are not at rest.
    pub campaigns: Vec<SavedCampaign>,
    pub leases: Vec<LeaseRecord>,
    pub workers: Vec<WorkerRecord>,
    pub newest_lease: LeaseId,
}

/// The changes of one step are committed together, before any order of that step is sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Campaign(Box<Campaign>),
    Plan(CampaignId, Plan),
    Strategy(CampaignId, StrategyState),
    Cell(CampaignId, CellId, CellState),
    Result(RunResult),
    Lease(LeaseRecord),
    LeaseOver(LeaseId),
    Worker(WorkerRecord),
    WorkerGone(String),
}

impl RunResult {
    pub fn record(&self) -> RunRecord {
        let Execution { outcome, way, seed, .. } = self.execution;
        let (millis, ended_millis) = (self.execution.millis(), self.received.as_millis() as u64);
        RunRecord {
            run: self.run,
            outcome,
            way,
            millis,
            seed,
            host: self.host.clone(),
            ended_millis,
            agents: self.execution.agents.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunResult {
    pub campaign: CampaignId,
    pub lease: LeaseId,
    pub run: Run,
    pub host: String,
    /// Since the Unix epoch.
    pub received: Duration,
    /// Its lease had lapsed, so it is kept but not counted.
    pub superseded: bool,
    pub execution: Execution,
}
