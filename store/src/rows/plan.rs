//! The rows of a campaign's matrix and its question.

use std::collections::BTreeMap;

use super::*;

enumerations! {
    Platform { X86_64 = 0, X86_32 = 1, Aarch64 = 2 }
    ExecutionMode { OtherVm = 0, AgentVm = 1 }
}

structs! {
    Plan {
        #[prost(message, repeated, tag = 1)] builds: Vec<Build>,
        #[prost(message, repeated, tag = 2)] suites: Vec<Suite>,
        #[prost(message, repeated, tag = 3)] setups: Vec<Setup>,
        #[prost(message, repeated, tag = 4)] mounts: Vec<Mount>,
        #[prost(message, optional, tag = 5)] question: Option<Question>,
        #[prost(message, repeated, tag = 6)] rules: Vec<Rule>,
        #[prost(message, optional, tag = 10)] keep: Option<Keep>,
    }
    Keep {
        #[prost(uint32, tag = 1)] passing_runs: u32,
        #[prost(string, repeated, tag = 2)] passing_files: Vec<String>,
        #[prost(bool, tag = 3)] small_files_only: bool,
        #[prost(bool, tag = 4)] cores: bool,
        #[prost(bool, tag = 5)] live: bool,
    }
    Build {
        #[prost(string, tag = 1)] name: String,
        #[prost(uint32, tag = 2)] platform: u32,
        #[prost(string, tag = 3)] debug_level: String,
        #[prost(string, tag = 4)] jdk: String,
        #[prost(string, tag = 5)] version: String,
        #[prost(string, tag = 6)] jtreg: String,
        #[prost(string, tag = 7)] stamp: String,
    }
    Suite {
        #[prost(string, tag = 1)] name: String,
        #[prost(string, tag = 2)] root: String,
        #[prost(string, repeated, tag = 3)] outside: Vec<String>,
        #[prost(string, tag = 4)] stamp: String,
        #[prost(message, repeated, tag = 5)] tests: Vec<Test>,
    }
    Test {
        #[prost(string, tag = 1)] name: String,
        #[prost(string, tag = 2)] requires: String,
        #[prost(string, tag = 3)] modules: String,
        #[prost(uint32, tag = 4)] time_limit: u32,
        #[prost(uint32, optional, tag = 5)] default_timeout: Option<u32>,
        #[prost(bool, tag = 6)] exclusive: bool,
        #[prost(bool, tag = 7)] cleans_shared_classes: bool,
        #[prost(string, tag = 8)] stamp: String,
        #[prost(uint32, repeated, tag = 9)] timeouts: Vec<u32>,
        #[prost(uint32, optional, tag = 15)] max_output_size: Option<u32>,
    }
    Setup {
        #[prost(uint32, tag = 1)] build: u32,
        #[prost(uint32, tag = 2)] suite: u32,
        #[prost(btree_map = "string, string", tag = 3)] axes: BTreeMap<String, String>,
        #[prost(message, optional, tag = 4)] options: Option<JtregOptions>,
        #[prost(uint32, repeated, tag = 5)] omitted: Vec<u32>,
        #[prost(message, repeated, tag = 6)] filtered: Vec<Filtered>,
        #[prost(message, repeated, tag = 7)] flag_effects: Vec<FlagEffect>,
    }
    FlagEffect {
        #[prost(string, repeated, tag = 1)] flags: Vec<String>,
        #[prost(string, repeated, tag = 2)] unless: Vec<String>,
        #[prost(float, optional, tag = 3)] timeout_factor: Option<f32>,
        #[prost(message, repeated, tag = 4)] filtered: Vec<Filtered>,
    }
    Filtered {
        #[prost(message, optional, tag = 1)] reason: Option<NotRun>,
        #[prost(uint32, repeated, tag = 2)] tests: Vec<u32>,
    }
    JtregOptions {
        #[prost(uint32, tag = 1)] mode: u32,
        #[prost(string, repeated, tag = 2)] vm_options: Vec<String>,
        #[prost(string, repeated, tag = 3)] java_options: Vec<String>,
        #[prost(string, repeated, tag = 4)] launcher_options: Vec<String>,
        #[prost(float, optional, tag = 5)] timeout_factor: Option<f32>,
        #[prost(string, repeated, tag = 6)] other: Vec<String>,
        #[prost(btree_map = "string, string", tag = 7)] environment: BTreeMap<String, String>,
        #[prost(string, optional, tag = 8)] recording: Option<String>,
        #[prost(bool, tag = 9)] keeps_default_seed: bool,
        #[prost(bool, tag = 10)] seeds_stress: bool,
        #[prost(message, optional, tag = 11)] conditions: Option<Conditions>,
        #[prost(string, repeated, tag = 20)] disturbances: Vec<String>,
        #[prost(string, repeated, tag = 14)] after: Vec<String>,
    }
    Conditions {
        #[prost(uint32, tag = 1)] cpus: u32,
        #[prost(uint32, tag = 2)] load: u32,
        #[prost(uint32, tag = 3)] oversubscribe: u32,
        #[prost(bool, tag = 4)] idle: bool,
        #[prost(uint32, tag = 5)] memory_mib: u32,
    }
    Variation {
        #[prost(string, repeated, tag = 1)] flags: Vec<String>,
        #[prost(message, optional, tag = 2)] conditions: Option<Conditions>,
        #[prost(string, repeated, tag = 3)] disturbances: Vec<String>,
        #[prost(string, repeated, tag = 4)] after: Vec<String>,
    }
    Disturbed {
        #[prost(string, repeated, tag = 1)] disturbances: Vec<String>,
        #[prost(string, tag = 2)] patch: String,
        #[prost(uint32, tag = 3)] held_millis: u32,
    }
    Mount {
        #[prost(string, tag = 1)] path: String,
        #[prost(bytes = "vec", tag = 2)] bundle: Vec<u8>,
        #[prost(string, tag = 3)] inner: String,
    }
    Compare {
        #[prost(double, tag = 1)] margin: f64,
        #[prost(double, optional, tag = 2)] tolerance: Option<f64>,
    }
    Bisect {
        #[prost(double, optional, tag = 1)] rate: Option<f64>,
    }
    Hunt {
        #[prost(message, repeated, tag = 1)] candidates: Vec<Candidate>,
    }
    Candidate {
        #[prost(string, tag = 1)] group: String,
        #[prost(message, optional, tag = 2)] variation: Option<Variation>,
    }
    SetupLabel {
        #[prost(string, tag = 1)] suite: String,
        #[prost(string, tag = 2)] jdk: String,
        #[prost(uint32, tag = 3)] platform: u32,
        #[prost(string, tag = 4)] debug_level: String,
        #[prost(string, repeated, tag = 5)] flags: Vec<String>,
        #[prost(message, optional, tag = 6)] conditions: Option<Conditions>,
        #[prost(btree_map = "string, string", tag = 7)] axes: BTreeMap<String, String>,
        #[prost(uint32, tag = 8)] mode: u32,
        #[prost(string, repeated, tag = 9)] after: Vec<String>,
        #[prost(string, repeated, tag = 20)] disturbances: Vec<String>,
    }
}

choices! {
    Question {
        #[prost(message, optional, tag = 1)] compare: Compare = Compare,
        #[prost(message, optional, tag = 2)] bisect: Bisect = Bisect,
        #[prost(message, optional, tag = 3)] hunt: Hunt = Hunt,
        #[prost(message, optional, tag = 4)] minimize: Variation = Minimize,
    }
}

/// In the order of the plan's setups.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SetupLabels {
    #[prost(message, repeated, tag = 1)]
    pub labels: Vec<SetupLabel>,
}
