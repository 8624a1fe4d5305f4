//! The main figures of one recording.

mod collect;
mod display;
mod names;

use serde::{Deserialize, Serialize};

use crate::contents::Contents;
use crate::tally::Tally;

/// The result of [`summarize`](crate::summarize). Figures cover the events that were recorded, and
/// a recording's settings may leave out short ones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    #[serde(flatten)]
    pub contents: Contents,
    pub jvm_version: Option<String>,
    /// How much the JVM itself says it dropped because its buffers were full.
    pub lost_bytes: u64,
    pub gc: Gc,
    pub compilation: Compilation,
    pub safepoints: Safepoints,
    /// Execution samples, by the method at the top of the stack.
    pub hot_methods: Tally,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Gc {
    /// One per collection, with the time that it paused the application.
    pub collections: Timings,
    pub by_collector: Tally,
    pub by_cause: Tally,
    /// The most heap in use before or after a collection.
    pub peak_heap_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Compilation {
    /// The JVM's own totals since it started, as of the last time they were recorded.
    pub totals: Option<CompilerTotals>,
    /// Compilations that have an event of their own.
    pub recorded: Timings,
    pub failures: u64,
    pub deoptimizations: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompilerTotals {
    pub compilations: u64,
    pub bailouts: u64,
    pub time_ms: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Safepoints {
    /// One per safepoint, with the time it took to begin.
    pub begun: Timings,
    /// VM operations that ran at a safepoint.
    pub operations: Timings,
    pub by_operation: Tally,
}

/// How often something happened and how long it took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub count: u64,
    pub total_ms: f64,
    pub longest_ms: f64,
}
