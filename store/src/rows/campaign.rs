//! The rows of a campaign's settings, progress and answer.

use super::*;

enumerations! {
    CampaignState { Running = 0, Interrupted = 1, Finished = 2, Incomplete = 3, Cancelled = 4 }
    Verdict { Undecided = 0, AFailsMore = 1, BFailsMore = 2, NoDifference = 3 }
    TestVerdict { BFailsMore = 0, Incomplete = 1, Undecided = 2, Cleared = 3, NotCompared = 4 }
    Claim { Rise = 0, NoRise = 1 }
    Stage { Searching = 0, Shrinking = 1, Measuring = 2, Done = 3 }
}

structs! {
    Campaign {
        #[prost(bytes = "vec", tag = 1)] id: Vec<u8>,
        #[prost(string, tag = 2)] user: String,
        #[prost(message, optional, tag = 3)] submitted: Option<Time>,
        #[prost(message, optional, tag = 4)] settings: Option<Settings>,
        #[prost(string, tag = 5)] subject: String,
        #[prost(uint32, tag = 6)] state: u32,
        #[prost(bool, tag = 7)] extended: bool,
        #[prost(message, optional, tag = 8)] elapsed: Option<Time>,
        #[prost(message, optional, tag = 9)] progress: Option<Progress>,
        #[prost(message, optional, tag = 10)] answer: Option<Answer>,
        #[prost(string, optional, tag = 11)] cancelled_by: Option<String>,
    }
    Settings {
        #[prost(string, tag = 1)] name: String,
        #[prost(message, optional, tag = 2)] stop: Option<StopRule>,
        #[prost(string, optional, tag = 3)] aim: Option<String>,
        #[prost(bool, tag = 4)] tolerates_known: bool,
        #[prost(string, optional, tag = 5)] rechecks: Option<String>,
        #[prost(bool, tag = 6)] no_replay: bool,
        #[prost(sint32, tag = 7)] priority: i32,
        #[prost(uint32, optional, tag = 8)] slots: Option<u32>,
        #[prost(string, repeated, tag = 9)] workers: Vec<String>,
        #[prost(string, repeated, tag = 10)] labels: Vec<String>,
        #[prost(message, optional, tag = 11)] wait_for_workers: Option<Time>,
        #[prost(bool, tag = 12)] tethered: bool,
        #[prost(string, optional, tag = 13)] baseline: Option<String>,
        #[prost(string, repeated, tag = 14)] stale_entries: Vec<String>,
        #[prost(bytes = "vec", optional, tag = 15)] reruns: Option<Vec<u8>>,
        #[prost(bool, tag = 16)] strict_jfr: bool,
        #[prost(bool, tag = 17)] is_repro: bool,
        #[prost(bool, tag = 20)] fail_fast: bool,
    }
    StopRule {
        #[prost(uint32, optional, tag = 1)] runs: Option<u32>,
        #[prost(message, optional, tag = 2)] duration: Option<Time>,
        #[prost(uint32, optional, tag = 3)] max_failures: Option<u32>,
        #[prost(uint64, optional, tag = 4)] budget: Option<u64>,
        #[prost(double, optional, tag = 5)] until_below: Option<f64>,
        #[prost(uint32, optional, tag = 6)] retries: Option<u32>,
    }
    Progress {
        #[prost(uint32, tag = 1)] cells: u32,
        #[prost(message, optional, tag = 2)] tally: Option<Tally>,
        #[prost(uint64, optional, tag = 3)] remaining: Option<u64>,
        #[prost(uint32, tag = 4)] leases: u32,
        #[prost(string, repeated, tag = 5)] notices: Vec<String>,
        #[prost(message, repeated, tag = 6)] waits: Vec<Wait>,
        #[prost(message, optional, tag = 7)] time_left: Option<Time>,
        #[prost(string, optional, tag = 8)] first_bad_build: Option<String>,
    }
    Sample {
        #[prost(uint64, tag = 1)] failures: u64,
        #[prost(uint64, tag = 2)] trials: u64,
    }
    Ratio {
        #[prost(double, optional, tag = 1)] estimate: Option<f64>,
        #[prost(double, tag = 2)] low: f64,
        #[prost(double, optional, tag = 3)] high: Option<f64>,
    }
    Comparison {
        #[prost(uint32, tag = 1)] verdict: u32,
        #[prost(double, tag = 2)] margin: f64,
        #[prost(message, optional, tag = 3)] a: Option<Sample>,
        #[prost(message, optional, tag = 4)] b: Option<Sample>,
        #[prost(message, optional, tag = 5)] ratio: Option<Ratio>,
        #[prost(message, repeated, tag = 6)] signatures: Vec<SignatureComparison>,
        #[prost(message, repeated, tag = 7)] tests: Vec<TestComparison>,
        #[prost(message, optional, tag = 8)] clearance: Option<Clearance>,
    }
    TestComparison {
        #[prost(string, tag = 1)] test: String,
        #[prost(uint32, tag = 2)] cell: u32,
        #[prost(message, optional, tag = 3)] a: Option<Sample>,
        #[prost(message, optional, tag = 4)] b: Option<Sample>,
        #[prost(uint32, tag = 5)] verdict: u32,
        #[prost(string, repeated, tag = 6)] worse_signatures: Vec<String>,
    }
    Clearance {
        #[prost(uint32, tag = 1)] pooled: u32,
        #[prost(double, tag = 2)] tolerance: f64,
        #[prost(uint32, tag = 3)] compared: u32,
        #[prost(uint32, tag = 4)] cleared: u32,
        #[prost(double, tag = 5)] unseen_below: f64,
    }
    SignatureComparison {
        #[prost(string, tag = 1)] signature: String,
        #[prost(uint64, tag = 2)] a: u64,
        #[prost(uint64, tag = 3)] b: u64,
        #[prost(uint32, tag = 4)] verdict: u32,
    }
    Bisection {
        #[prost(double, repeated, tag = 1)] probabilities: Vec<f64>,
        #[prost(message, repeated, tag = 2)] samples: Vec<Sample>,
        #[prost(uint32, optional, tag = 3)] first_bad: Option<u32>,
        #[prost(bool, tag = 4)] is_final: bool,
        #[prost(message, optional, tag = 5)] confirmation: Option<Confirmation>,
    }
    Confirmation {
        #[prost(uint32, tag = 1)] claim: u32,
        #[prost(uint32, tag = 2)] older: u32,
        #[prost(uint32, tag = 3)] newer: u32,
        #[prost(message, optional, tag = 4)] older_runs: Option<Sample>,
        #[prost(message, optional, tag = 5)] newer_runs: Option<Sample>,
    }
    Search {
        #[prost(uint32, tag = 1)] stage: u32,
        #[prost(message, optional, tag = 2)] reproducer: Option<Reproducer>,
        #[prost(string, repeated, tag = 3)] side_effects: Vec<String>,
        #[prost(message, repeated, tag = 4)] others: Vec<Reproducer>,
    }
    Reproducer {
        #[prost(message, optional, tag = 1)] run: Option<Run>,
        #[prost(string, tag = 2)] signature: String,
        #[prost(message, optional, tag = 3)] variation: Option<Variation>,
        #[prost(message, optional, tag = 4)] fresh: Option<Sample>,
        #[prost(uint32, tag = 5)] control_cell: u32,
        #[prost(message, optional, tag = 6)] control: Option<Sample>,
        #[prost(string, tag = 7)] patch: String,
        #[prost(uint32, tag = 8)] held_millis: u32,
    }
}

choices! {
    Answer {
        #[prost(message, optional, tag = 1)] comparison: Comparison = Comparison,
        #[prost(message, optional, tag = 2)] bisection: Bisection = Bisection,
        #[prost(message, optional, tag = 3)] hunt: Search = Hunt,
        #[prost(message, optional, tag = 4)] minimize: Search = Minimize,
    }
}
