//! The machines of a farm.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::{CampaignId, CellId, Digest, Tally};

pub const MAX_SLOTS: u32 = 4096;

/// The architecture of a JDK, which need not be its host's.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    strum::IntoStaticStr,
)]
pub enum Platform {
    #[default]
    #[serde(rename = "x86_64")]
    #[strum(serialize = "x86_64")]
    X86_64,
    #[serde(rename = "x86_32")]
    #[strum(serialize = "x86_32")]
    X86_32,
    #[serde(rename = "aarch64")]
    #[strum(serialize = "aarch64")]
    Aarch64,
}

/// What a worker says of itself when it connects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub platforms: Vec<Platform>,
    pub slots: u32,
    /// How many a campaign gets if it asks for more.
    pub most_slots: u32,
    pub cores: u32,
    pub memory_bytes: u64,
    /// As the kernel lists them, with spaces between.
    pub cpu_features: String,
    pub os: String,
    pub labels: Vec<String>,
}

impl Machine {
    pub fn slots_for(&self, asked: Option<u32>) -> u32 {
        asked.map_or(self.slots, |asked| asked.clamp(1, self.most_slots.max(self.slots)))
    }

    pub fn summary(&self) -> String {
        format!("{}, {} cores, {} GiB", self.os, self.cores, self.memory_bytes.div_ceil(1 << 30))
    }

    /// The same for machines on which `@requires` can be expected to come out the same.
    pub fn kind(&self) -> String {
        let traits = (
            &self.platforms,
            self.cores,
            self.memory_bytes >> 30,
            &self.cpu_features,
            &self.os,
            &self.labels,
        );
        Digest::of(format!("{traits:?}").as_bytes()).to_string()[..12].to_owned()
    }
}

/// Whether a worker is given work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Admission {
    #[default]
    Active,
    /// It finishes the runs that it has started, and gets no more.
    Draining,
    Quarantined,
}

/// What operators see of a worker.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    VariantArray,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WorkerState {
    Active,
    Away,
    Paused,
    /// It could not run the last work that it was given, and other workers get that work.
    SetAside,
    Draining,
    Drained,
    Quarantined,
}

impl Admission {
    pub fn state(self, connected: bool, paused: bool, has_fault: bool, leased_runs: u32) -> WorkerState {
        match self {
            Self::Active if !connected => WorkerState::Away,
            Self::Active if paused => WorkerState::Paused,
            Self::Active if has_fault => WorkerState::SetAside,
            Self::Active => WorkerState::Active,
            Self::Draining if leased_runs == 0 => WorkerState::Drained,
            Self::Draining => WorkerState::Draining,
            Self::Quarantined => WorkerState::Quarantined,
        }
    }
}

/// What the coordinator remembers of a worker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerRecord {
    pub machine: Machine,
    /// The token that first used this name. No other may report under it while it holds leases.
    pub owner: String,
    pub admission: Admission,
    pub reason: String,
    /// Since the Unix epoch. `None` if it has not connected since the store began to keep this.
    #[serde(skip)]
    pub last_seen: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkerStatus {
    #[serde(flatten)]
    pub record: WorkerRecord,
    pub connected: bool,
    pub paused: Option<String>,
    /// Why it could not run the last work that it was given.
    pub fault: Option<String>,
    pub leased_runs: u32,
    /// Its runs since the coordinator started.
    pub tally: Tally,
    /// As of its last heartbeat.
    pub running: Vec<RunningTest>,
}

/// The runs of one cell that a worker has started and not finished.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunningTest {
    pub campaign: CampaignId,
    pub campaign_name: String,
    pub cell: CellId,
    pub test: String,
    pub runs: u32,
}

impl WorkerStatus {
    /// More than its slots if a campaign has asked for more, or oversubscribes them.
    pub fn busy_slots(&self) -> u32 {
        self.running.iter().map(|test| test.runs).sum()
    }

    pub fn state(&self) -> WorkerState {
        self.record.admission.state(
            self.connected,
            self.paused.is_some(),
            self.fault.is_some(),
            self.leased_runs,
        )
    }

    /// Why it is not active, if that is known.
    pub fn why(&self) -> &str {
        self.paused
            .as_deref()
            .or(self.fault.as_deref())
            .filter(|_| self.connected && self.record.reason.is_empty())
            .unwrap_or(&self.record.reason)
    }
}
