//! What passes between the coordinator and a worker.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AgentTurn, Artifact, Build, CampaignId, CellId, Evidence, JtregOptions, LeaseId, Mount, NotRun, Outcome,
    Plan, Run, Setup, Signature, Test, Way,
};

/// A batch of runs lent to one worker, with all that it needs to execute them.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: LeaseId,
    pub campaign: CampaignId,
    pub terms: Terms,
    /// By the index of their setup.
    pub jobs: BTreeMap<u32, Job>,
    pub cells: Vec<LeasedCell>,
    /// In the order in which they should start.
    pub runs: Vec<Run>,
}

/// How a worker is to share its slots with a campaign.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub user: String,
    pub priority: i32,
    pub slots: Option<u32>,
    /// A failure may end its cell, so start no more of that cell until the failure is acknowledged.
    pub wait_after_failure: bool,
    /// It may end the whole campaign, so the other cells wait too.
    pub fail_fast: bool,
}

/// A setup with its indexes resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Job {
    pub build: Build,
    pub suite_root: String,
    pub suite_stamp: String,
    pub options: JtregOptions,
    pub mounts: Vec<Mount>,
    /// It has several tests, so that those of one pass take turns in the same agent JVMs.
    pub shares_agents: bool,
    /// The tests that `options.after` names.
    pub predecessors: Vec<Test>,
    pub keep: crate::Keep,
}

impl Job {
    pub fn of(plan: &Plan, setup: &Setup) -> Self {
        let suite = plan.suite(setup);
        Self {
            build: plan.build(setup).clone(),
            suite_root: suite.root.clone(),
            suite_stamp: suite.stamp.clone(),
            options: plan.options(setup),
            mounts: plan.mounts.clone(),
            shares_agents: suite.tests.len() - setup.omitted.len() > 1
                && setup.options.after.is_empty()
                && setup.options.disturbances.is_empty(),
            predecessors: suite.named(&setup.options.after).cloned().collect(),
            keep: plan.keep.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeasedCell {
    pub id: CellId,
    pub setup: u32,
    pub test: Test,
    pub no_replay: bool,
    /// Nothing else may run on the worker meanwhile.
    pub alone: bool,
    /// No second copy of its test may run on the machine meanwhile.
    pub one_copy_at_a_time: bool,
}

/// What became of one leased run. A worker repeats it until it is acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunReport {
    /// Tells this report from the worker's others.
    pub sequence: u64,
    pub lease: LeaseId,
    pub campaign: CampaignId,
    pub run: Run,
    pub ending: Ending,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Ran(Execution),
    NotRun(NotRun),
    /// It was recalled, and goes back into the queue.
    Returned,
    /// It goes back into the queue for other workers.
    WorkerFault(WorkerFault),
}

/// Why one worker cannot run a job that another might. It says nothing of the job's cells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct WorkerFault {
    pub detail: String,
}

impl WorkerFault {
    pub fn new(detail: impl Into<String>) -> Self {
        Self { detail: detail.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub outcome: Outcome,
    pub way: Way,
    pub duration: Duration,
    /// `None` if jtfarm set no seed.
    pub seed: Option<i64>,
    /// Why the cell cannot be replayed, if that is known.
    pub not_replayable: Option<String>,
    pub evidence: Option<Box<Evidence>>,
    /// One for each shared agent JVM that ran an action of the test.
    #[serde(default)]
    pub agents: Vec<AgentTurn>,
}

impl RunReport {
    pub fn artifacts(&self) -> &[Artifact] {
        match &self.ending {
            Ending::Ran(execution) => execution.evidence.as_ref().map_or(&[], |evidence| &evidence.artifacts),
            _ => &[],
        }
    }
}

impl Ending {
    pub fn has_signature(&self) -> bool {
        matches!(self, Self::Ran(execution) if !execution.signatures().is_empty())
    }
}

impl Execution {
    /// A run of which nothing more is known yet.
    pub fn new(outcome: Outcome, way: Way, duration: Duration) -> Self {
        Self { outcome, way, duration, seed: None, not_replayable: None, evidence: None, agents: Vec::new() }
    }

    pub fn signatures(&self) -> &[Signature] {
        self.evidence.as_ref().map_or(&[], |evidence| &evidence.signatures)
    }

    pub fn millis(&self) -> u32 {
        u32::try_from(self.duration.as_millis()).unwrap_or(u32::MAX)
    }

    /// The title of its first signature.
    pub fn cause(&self) -> &str {
        self.signatures().first().map_or("", |signature| &signature.title)
    }
}

/// A worker's whole claim on leases. It may be lost, repeated or late without harm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heartbeat {
    /// The newest lease that it has seen. Any lease up to this one that it does not hold is over.
    pub newest: LeaseId,
    pub held: Vec<LeaseId>,
    /// The suspects, should the worker die now.
    pub running: Vec<RunningCell>,
    /// Why it can take no work at present, such as a full disk.
    pub paused: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunningCell {
    pub campaign: CampaignId,
    pub cell: CellId,
}

/// Asks a worker to give runs of a lease back.
#[derive(Clone, Debug, PartialEq)]
pub struct Recall {
    pub lease: LeaseId,
    /// Stop all of the lease's runs, started or not.
    pub abort: bool,
    /// Otherwise give these back unless they have started.
    pub runs: Vec<Run>,
}

/// A message from the coordinator to a worker.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Lease(Lease),
    Recall(Recall),
    Acknowledge(Acknowledgement),
}

/// The reports with these sequence numbers are on the coordinator's disk.
#[derive(Clone, Debug, PartialEq)]
pub struct Acknowledgement {
    pub sequences: Vec<u64>,
}
