//! What is kept of a run that went wrong.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{CampaignId, Digest, Disturbed, FormerSignature, Outcome, Run, RunId, Strain, Way};

/// Of this many passing runs of a cell, the recordings of `--jfr` are kept.
pub const PASSING_SAMPLES: u32 = 10;

/// The limit on all of one run's recordings, and again on its core files.
pub const MAX_LARGE_BYTES: u64 = 16 << 30;

/// An agent JVM is replaced when it has run this many tests.
pub const MAX_TESTS_IN_AGENT: usize = 1000;

/// What starts the names of the files that come from a run's scratch directory.
pub const SCRATCH_PREFIX: &str = "scratch/";

/// What jtreg says when the suite's probe has failed.
pub const PROBE_FAILED: &str = "failed to get JDK properties";

/// A failure's cause, with everything that varies between runs taken out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// Twelve hex digits, the same wherever and however the failure happened.
    pub id: String,
    pub kind: FailureKind,
    /// One line that names the cause.
    pub title: String,
    /// The raw lines behind it, from one run.
    pub lines: String,
    /// The version of the algorithm that made it.
    pub version: u32,
    /// Set if version 1 gives the failure another id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<FormerSignature>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FailureKind {
    Exception,
    /// Failing methods of a TestNG or JUnit test.
    TestMethods,
    OutputAnalyzer,
    IrRule,
    Gtest,
    /// HotSpot's assert, guarantee or fatal.
    VmError,
    Signal,
    NativeOutOfMemory,
    CodeCacheFull,
    #[serde(rename = "openj9")]
    #[strum(serialize = "openj9")]
    OpenJ9,
    Timeout,
    AgentError,
    VmStartUp,
    CompileError,
    MissingNativeLibrary,
    HostFault,
    BareExit,
    /// jtreg could not run the test as it is described.
    TestError,
    /// A fault in a recording that `--jfr` made, or one that made a test fail.
    Jfr,
    /// A fault in a recording that a test made for itself, perhaps on purpose.
    TestRecording,
    /// The run took all of its worker's memory, processes or disk.
    Exhaustion,
    /// The test killed the process that started it, or its whole process group.
    KilledParent,
}

impl Signature {
    /// Whether the run ended before the test's own code could fail in any other way.
    pub fn precedes_test(&self) -> bool {
        use FailureKind::*;
        matches!(self.kind, CompileError | TestError | VmStartUp | MissingNativeLibrary) || self.is_of_probe()
    }

    fn is_of_probe(&self) -> bool {
        self.kind == FailureKind::BareExit && self.lines.contains(PROBE_FAILED)
    }

    /// `millis` is how long the run took.
    pub fn strain(&self, millis: u32) -> Strain {
        use FailureKind::*;
        match self.kind {
            Timeout | AgentError => Strain::Time { millis },
            NativeOutOfMemory | CodeCacheFull | VmStartUp | Exhaustion => Strain::Resources,
            _ if self.is_of_probe() => Strain::Resources,
            _ if self.title.contains("OutOfMemory") || self.lines.contains("OutOfMemoryError") => {
                Strain::Resources
            }
            _ => Strain::None,
        }
    }
}

/// A file kept from a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    /// A relative path without `..`.
    pub name: String,
    pub size: u64,
    /// `None` for a file that was left out, and `dropped` then says why.
    pub digest: Option<Digest>,
    pub dropped: Option<String>,
}

impl Artifact {
    pub fn is_recording(&self) -> bool {
        is_recording(&self.name)
    }

    pub fn is_core(&self) -> bool {
        is_core(&self.name)
    }

    pub fn leave_out(&mut self, why: &str) {
        (self.digest, self.dropped) = (None, Some(why.to_owned()));
    }
}

/// `core`, `core.1234`, or OpenJ9's `core.DATE.dmp`.
pub fn is_core(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    name == "core"
        || name.strip_prefix("core.").is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
}

pub fn is_recording(file: &str) -> bool {
    file.ends_with(".jfr")
}

/// How a JVM names the first recording that it was started with, which is that of `--jfr`.
pub fn is_campaign_recording(file: &str) -> bool {
    let name = file.rsplit('/').next().unwrap_or(file);
    name.starts_with("hotspot-pid-") && name.contains("-id-1-") && is_recording(name)
}

/// What a worker keeps of a run that failed, whose output is wanted, or that left a recording worth keeping.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// jtreg's status line, or its equivalent.
    pub status: String,
    /// The cause, unless the run passed or skipped, and then the faults in its recordings.
    pub signatures: Vec<Signature>,
    pub artifacts: Vec<Artifact>,
    /// The machine's one-minute load average when the run ended.
    pub load: f32,
    #[serde(default)]
    pub disturbed: Disturbed,
    /// The tests that had used the run's agent JVMs, the earliest first.
    #[serde(default)]
    pub predecessors: Vec<String>,
}

impl Evidence {
    /// The run's .jtr file.
    pub fn result_file(&self) -> Option<&Artifact> {
        self.artifacts.iter().find(|it| it.name.ends_with(".jtr") && !it.name.starts_with(SCRATCH_PREFIX))
    }

    /// Whether it is no larger than what a worker of ours sends.
    pub fn is_within_limits(&self) -> bool {
        let kept = self.artifacts.iter().filter(|artifact| artifact.digest.is_some());
        kept.map(|artifact| artifact.size).fold(0, u64::saturating_add) <= 3 * MAX_LARGE_BYTES
            && self.artifacts.len() + self.signatures.len() <= 10_000
            && self.disturbed.disturbances.len() <= 10_000
            && self.disturbed.patch.len() <= 1 << 20
            && self.predecessors.len() <= MAX_TESTS_IN_AGENT
            && self.signatures.iter().all(|signature| signature.counting_key().len() <= 64)
    }
}

/// A stored run with its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub id: RunId,
    pub campaign: CampaignId,
    pub run: Run,
    pub outcome: Outcome,
    pub way: Way,
    pub seed: Option<i64>,
    pub host: String,
    pub ended: SystemTime,
    pub duration: Duration,
    /// It came under a lease that had lapsed, so it is evidence but is in no count.
    pub superseded: bool,
    pub evidence: Evidence,
}

impl Failure {
    pub fn is_counted(&self, replays_set_aside: bool) -> bool {
        !self.superseded && self.outcome.is_counted(self.way, replays_set_aside)
    }
}
