//! The types that format 1 stored, as they were then. Never change a name or an order here.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_bytes::ByteBuf;
use uuid::Uuid;

use crate::rows::{self, ToRow};

/// Each becomes the row of its name. The fields that the row has gained since are left empty.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Deserialize)]
        pub struct $name { $($field: $type),* }

        impl ToRow<rows::$name> for $name {
            #[allow(clippy::needless_update, reason = "only some rows have gained fields")]
            fn to_row(&self) -> rows::$name {
                rows::$name { $($field: self.$field.to_row(),)* ..Default::default() }
            }
        }

        impl ToRow<Option<rows::$name>> for $name {
            fn to_row(&self) -> Option<rows::$name> {
                Some(self.to_row())
            }
        }
    )*};
}

/// Format 2 numbers the variants in this order.
macro_rules! enumerations {
    ($($name:ident { $($variant:ident),* })*) => {$(
        #[derive(Clone, Copy, Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum $name { $($variant),* }

        impl ToRow<u32> for $name {
            fn to_row(&self) -> u32 {
                *self as u32
            }
        }
    )*};
}

macro_rules! choices {
    ($($name:ident { $($variant:ident($type:ty) => $field:ident),* })*) => {$(
        #[derive(Deserialize)]
        #[serde(rename_all = "snake_case")]
        enum $name { $($variant($type)),* }

        impl ToRow<rows::$name> for $name {
            fn to_row(&self) -> rows::$name {
                match self {
                    $(Self::$variant(it) => rows::$name { $field: it.to_row(), ..Default::default() },)*
                }
            }
        }
    )*};
}

enumerations! {
    Platform { X86_64, X86_32, Aarch64 }
    ExecutionMode { Othervm, Agentvm }
    CampaignState { Running, Interrupted, Finished, Incomplete, Cancelled }
    Verdict { Undecided, AFailsMore, BFailsMore, NoDifference }
    Stage { Searching, Shrinking, Measuring, Done }
    Outcome { Passed, Failed, Crashed, TimedOut, Skipped, HostFault }
    Way { Jtreg, Replay }
    Side { Below, Above }
    NotRunKind {
        Requires, Modules, ProblemList, Keyword, TimeLimit, Ignored, InvalidFlags, SetupFailed,
        InputsChanged, FailsUnderJfr, HostFaults, KillsWorkers, Unserved, NotReached
    }
    FailureKind {
        Exception, TestMethods, OutputAnalyzer, IrRule, Gtest, VmError, Signal, NativeOutOfMemory,
        CodeCacheFull, Openj9, Timeout, AgentError, VmStartUp, CompileError, MissingNativeLibrary,
        HostFault, BareExit, TestError, Jfr, TestRecording
    }
    Admission { Active, Draining, Quarantined }
    Role { Viewer, Operator, Worker }
}

choices! {
    Question {
        Compare(Compare) => compare, Bisect(Bisect) => bisect, Hunt(Hunt) => hunt, Minimize(Variation) => minimize
    }
    Answer {
        Comparison(Comparison) => comparison, Bisection(Bisection) => bisection, Hunt(Search) => hunt,
        Minimize(Search) => minimize
    }
}

structs! {
    Plan {
        builds: Vec<Build>, suites: Vec<Suite>, setups: Vec<Setup>, mounts: Vec<Mount>,
        question: Option<Question>, rules: Vec<Rule>
    }
    Build {
        name: String, platform: Platform, debug_level: String, jdk: String, version: String, jtreg: String,
        stamp: String
    }
    Suite { name: String, root: String, outside: Vec<String>, stamp: String, tests: Vec<Test> }
    Test {
        name: String, requires: String, modules: String, time_limit: u32, default_timeout: Option<u32>,
        exclusive: bool, cleans_shared_classes: bool, stamp: String
    }
    Setup {
        build: u32, suite: u32, axes: BTreeMap<String, String>, options: JtregOptions, omitted: Vec<u32>,
        filtered: Vec<Filtered>
    }
    Filtered { reason: NotRun, tests: Vec<u32> }
    JtregOptions {
        mode: ExecutionMode, vm_options: Vec<String>, java_options: Vec<String>,
        launcher_options: Vec<String>, timeout_factor: Option<f32>, other: Vec<String>,
        environment: BTreeMap<String, String>, recording: Option<String>, keeps_default_seed: bool,
        seeds_stress: bool, conditions: Conditions
    }
    Conditions { cpus: u32, load: u32, oversubscribe: u32, idle: bool }
    Variation { flags: Vec<String>, conditions: Conditions }
    Mount { path: String, bundle: Digest, inner: String }
    Compare { margin: f64 }
    Bisect { rate: Option<f64> }
    Hunt { candidates: Vec<Candidate> }
    Candidate { group: String, variation: Variation }
    SetupLabel {
        suite: String, jdk: String, platform: Platform, debug_level: String, flags: Vec<String>,
        conditions: Conditions, axes: BTreeMap<String, String>, mode: ExecutionMode
    }
    Campaign {
        id: Uuid, user: String, submitted: SystemTime, settings: Settings, subject: String,
        state: CampaignState, extended: bool, elapsed: Duration, progress: Progress, answer: Option<Answer>
    }
    Settings {
        name: String, stop: StopRule, aim: Option<String>, tolerates_known: bool, rechecks: Option<String>,
        no_replay: bool, priority: i32, slots: Option<u32>, workers: Vec<String>, labels: Vec<String>,
        wait_for_workers: Duration, tethered: bool
    }
    StopRule {
        runs: Option<u32>, duration: Option<Duration>, max_failures: Option<u32>, budget: Option<u64>,
        until_below: Option<f64>
    }
    Progress { cells: u32, tally: Tally, remaining: Option<u64>, leases: u32, notices: Vec<String> }
    Sample { failures: u64, trials: u64 }
    Ratio { estimate: Option<f64>, low: f64, high: Option<f64> }
    Comparison {
        verdict: Verdict, margin: f64, a: Sample, b: Sample, ratio: Ratio,
        signatures: Vec<SignatureComparison>
    }
    SignatureComparison { signature: String, a: u64, b: u64, verdict: Verdict }
    Bisection { probabilities: Vec<f64>, samples: Vec<Sample>, first_bad: Option<u32>, is_final: bool }
    Search { stage: Stage, reproducer: Option<Reproducer>, side_effects: Vec<String> }
    Reproducer {
        run: Run, signature: String, variation: Variation, fresh: Sample, control_cell: u32, control: Sample
    }
    Tally { passed: u64, failed: u64, crashed: u64, timed_out: u64, skipped: u64, host_faults: u64 }
    NotRun { kind: NotRunKind, detail: String }
    Prefix { end: u32, ahead: BTreeMap<u32, Seen>, sample: Sample, settled: Option<Side> }
    Symptom { signature: String, aimed: bool, strain: Strain }
    Run { cell: u32, ordinal: u32 }
    RunRecord {
        run: Run, outcome: Outcome, way: Way, millis: u32, seed: Option<i64>, host: String,
        ended_millis: u64
    }
    LeaseRecord { id: u64, campaign: Uuid, worker: String, runs: Vec<Run>, lapsed: bool }
    HostCounts { tally: ByWay<Tally>, signatures: BTreeMap<String, ByWay<u64>> }
    Failure {
        id: Uuid, campaign: Uuid, run: Run, outcome: Outcome, way: Way, seed: Option<i64>, host: String,
        ended: SystemTime, duration: Duration, superseded: bool, evidence: Evidence
    }
    Evidence { status: String, signatures: Vec<Signature>, artifacts: Vec<Artifact>, load: f32 }
    Signature { id: String, kind: FailureKind, title: String, lines: String, version: u32 }
    Artifact { name: String, size: u64, digest: Option<Digest>, dropped: Option<String> }
    SeenSignature {
        signature: Signature, example_run: Uuid, seen: u64, first: SystemTime, last: SystemTime,
        has_core: bool
    }
    StoredArtifact { size: u64, pinned: bool, siblings: Option<u32>, place: Option<Place> }
    Place { volume: u32, base: Option<Digest> }
    StoredVolume { pinned: bool, bytes: u64, written: SystemTime, dropped: Option<String> }
    WorkerRecord { machine: Machine, owner: String, admission: Admission, reason: String }
    Machine {
        name: String, platforms: Vec<Platform>, slots: u32, most_slots: u32, cores: u32, memory_bytes: u64,
        cpu_features: String, os: String, labels: Vec<String>
    }
    Rule { name: String, is_bug: bool, signatures: Vec<String>, patterns: Vec<String> }
    Token { name: String, role: Role, created: SystemTime, revoked: bool }
}

#[derive(Deserialize)]
pub struct Page {
    pub news: BTreeMap<Uuid, News>,
    /// Each a [`LeaseRecord`] in postcard's encoding.
    pub leases: BTreeMap<u64, Option<ByteBuf>>,
    pub newest_lease: u64,
}

#[derive(Deserialize)]
pub struct News {
    pub cells: Cells,
    pub runs: Vec<(RunRecord, Vec<String>)>,
}

/// Each with a [`CellState`] in postcard's encoding.
pub type Cells = Vec<(u32, ByteBuf)>;
/// Tests with their cells: each cell's number, its setup and its counts.
pub type History = Vec<(String, Vec<(u32, u32, Tally)>)>;

#[derive(Deserialize)]
pub struct CellState {
    done: Vec<(u32, u32)>,
    tally: ByWay<Tally>,
    aimed: ByWay<u64>,
    total_millis: u64,
    recent_millis: Option<u32>,
    replay_distrusted: bool,
    not_replayable: Option<String>,
    not_run: Option<NotRun>,
    refused_by: BTreeMap<String, NotRun>,
    _host_faults_in_a_row: u32,
    strikes: u32,
    prefix: Option<Prefix>,
}

impl ToRow<rows::CellState> for CellState {
    fn to_row(&self) -> rows::CellState {
        rows::CellState {
            done: self.done.iter().flat_map(|&(start, end)| [start, end]).collect(),
            tally: self.tally.to_row(),
            aimed: ToRow::<rows::WayCounts>::to_row(&self.aimed).counts,
            total_millis: self.total_millis,
            recent_millis: self.recent_millis,
            replay_distrusted: self.replay_distrusted,
            not_replayable: self.not_replayable.clone(),
            not_run: self.not_run.to_row(),
            refused_by: self.refused_by.to_row(),
            strikes: self.strikes,
            prefix: self.prefix.to_row(),
            ..Default::default()
        }
    }
}

/// That of jtreg's runs, and that of replayed ones.
#[derive(Deserialize)]
struct ByWay<T>([T; 2]);

impl ToRow<Vec<rows::WayTally>> for ByWay<Tally> {
    fn to_row(&self) -> Vec<rows::WayTally> {
        (0..).zip(&self.0).map(|(way, tally)| rows::WayTally { way, tally: tally.to_row() }).collect()
    }
}

impl ToRow<rows::WayCounts> for ByWay<u64> {
    fn to_row(&self) -> rows::WayCounts {
        let used = (0..).zip(self.0).filter(|&(_, count)| count > 0);
        rows::WayCounts { counts: used.map(|(way, count)| rows::WayCount { way, count }).collect() }
    }
}

#[derive(Deserialize)]
struct Digest([u8; 32]);

impl ToRow<Vec<u8>> for Digest {
    fn to_row(&self) -> Vec<u8> {
        self.0.to_vec()
    }
}

#[derive(Deserialize)]
enum Seen {
    Void,
    Failure(Symptom),
}

impl ToRow<rows::Seen> for Seen {
    fn to_row(&self) -> rows::Seen {
        match self {
            Self::Void => rows::Seen::default(),
            Self::Failure(symptom) => rows::Seen { symptom: symptom.to_row() },
        }
    }
}

#[derive(Deserialize)]
enum Strain {
    None,
    Time { millis: u32 },
    Resources,
}

impl ToRow<Option<rows::Strain>> for Strain {
    fn to_row(&self) -> Option<rows::Strain> {
        match *self {
            Self::None => None,
            Self::Time { millis } => Some(rows::Strain { time_millis: Some(millis), resources: false }),
            Self::Resources => Some(rows::Strain { time_millis: None, resources: true }),
        }
    }
}
