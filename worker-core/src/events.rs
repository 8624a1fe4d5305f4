//! What goes into the core, and what comes out.

use std::collections::HashSet;
use std::sync::Arc;

use jtfarm_model::{
    CampaignId, CellId, Digest, Heartbeat, Job, LeasedCell, Machine, NotRun, Order, RunReport, WorkerFault,
};

use crate::cell::Cached;
use crate::task::{Assignment, Attempt, Files, TaskId, TaskProgress};

/// One setup of one campaign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobId {
    pub campaign: CampaignId,
    pub setup: u32,
}

pub enum Event {
    /// There is a new stream to the coordinator, which waits for its Hello.
    Connecting,
    Connected,
    Disconnected,
    Order(Order),
    /// Finish the runs that have started, and stop.
    Drain,
    /// The least room on the file systems that runs write to, in bytes.
    FreeDisk(u64),
    /// Answers [`Action::Fetch`] with the bundles that the job uses.
    Fetched(JobId, Result<HashSet<Digest>, FetchFailure>),
    /// Answers [`Action::Prepare`]. A failure may also come later, as when the JDK is rebuilt.
    Prepared(JobId, Result<(), Unusable>),
    /// Answers [`Action::LookUp`].
    LookedUp(JobId, Vec<(CellId, Cached)>),
    /// Something has written to this bundle's files.
    BundleChanged(Digest),
    Progress(TaskId, TaskProgress),
    /// If the task itself broke, the attempt says so, and it falls on the first run that has no result.
    TaskEnded(TaskId, Option<Attempt>),
    /// Answers [`Action::Upload`] with the report's sequence number.
    Uploaded(u64),
}

pub enum FetchFailure {
    /// It would fit but for the bundles that other jobs are using.
    NoRoomYet,
    Abandoned,
    Unusable(Unusable),
}

/// Why a job does not run here.
#[derive(Clone, Debug, PartialEq)]
pub enum Unusable {
    /// It would not run on any machine of this kind.
    Refused(NotRun),
    /// This worker is at fault, and another might run it.
    Fault(WorkerFault),
}

impl From<NotRun> for Unusable {
    fn from(reason: NotRun) -> Self {
        Self::Refused(reason)
    }
}

impl From<WorkerFault> for Unusable {
    fn from(fault: WorkerFault) -> Self {
        Self::Fault(fault)
    }
}

/// The driver must begin these in their order, and none may hold up the next event.
pub enum Action {
    Send(Message),
    /// Lay the job's bundles out as they were submitted. Any bundle but those in `keep` may go to make room.
    Fetch {
        id: JobId,
        job: Arc<Job>,
        keep: HashSet<Digest>,
    },
    /// Nobody waits for the fetch that is under way. It must still be answered.
    AbandonFetch,
    /// The disk is low. Remove what is cached, except for these bundles.
    TrimCaches {
        keep: HashSet<Digest>,
    },
    /// Check that the job can run here, and open its cache.
    Prepare {
        id: JobId,
        job: Arc<Job>,
    },
    /// Say what the job's cache holds for these cells.
    LookUp(JobId, Vec<Arc<LeasedCell>>),
    /// The job will be prepared again if it is needed.
    ForgetJob(JobId),
    Start(Assignment),
    /// The task must still say that it has ended.
    Cancel(TaskId),
    /// Keep the report and its files on disk.
    Spool(RunReport, Option<Files>),
    /// The spool need keep no reports but these.
    ShortenSpool(Vec<RunReport>),
    /// Send the files of a report that the coordinator has acknowledged.
    Upload(RunReport),
}

#[derive(Clone)]
pub enum Message {
    Hello { machine: Machine, restarted: bool, heartbeat: Heartbeat },
    Heartbeat(Heartbeat),
    Reports(Vec<RunReport>),
}
