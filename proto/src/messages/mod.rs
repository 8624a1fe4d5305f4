//! Pairs each type of the model with the message of the same name.

use jtfarm_model::stats::{IntervalMethod, Rate};
use jtfarm_model::*;

use crate::v1;
use crate::wire::{Malformed, Wire};

/// A message that is left out reads as an empty one, as it does in proto3.
macro_rules! messages {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Wire<v1::$name> for $name {
            fn into_wire(self) -> v1::$name {
                v1::$name { $($field: self.$field.into_wire()),* }
            }

            fn from_wire(wire: v1::$name) -> Result<Self, Malformed> {
                Ok(Self { $($field: Wire::from_wire(wire.$field)?),* })
            }
        }

        impl Wire<Option<v1::$name>> for $name {
            fn into_wire(self) -> Option<v1::$name> {
                Some(self.into_wire())
            }

            fn from_wire(wire: Option<v1::$name>) -> Result<Self, Malformed> {
                Self::from_wire(wire.unwrap_or_default())
            }
        }
    )*};
}

macro_rules! enumerations {
    ($($name:ident { $($variant:ident $(= $wire:ident)?),* })*) => {$(
        impl Wire<i32> for $name {
            fn into_wire(self) -> i32 {
                match self { $(Self::$variant => enumerations!(@wire $name $variant $($wire)?) as i32),* }
            }

            fn from_wire(wire: i32) -> Result<Self, Malformed> {
                [$(Self::$variant),*].into_iter().find(|variant| variant.into_wire() == wire).ok_or(Malformed(stringify!($name)))
            }
        }
    )*};
    (@wire $name:ident $variant:ident) => { v1::$name::$variant };
    (@wire $name:ident $variant:ident $wire:ident) => { v1::$name::$wire };
}

/// A message that is one `oneof`, called `kind`.
macro_rules! choices {
    ($($name:ident in $module:ident { $($variant:ident),* })*) => {$(
        impl Wire<v1::$name> for $name {
            fn into_wire(self) -> v1::$name {
                let kind = match self { $(Self::$variant(it) => v1::$module::Kind::$variant(it.into_wire())),* };
                v1::$name { kind: Some(kind) }
            }

            fn from_wire(wire: v1::$name) -> Result<Self, Malformed> {
                match wire.kind.ok_or(Malformed(stringify!($name)))? {
                    $(v1::$module::Kind::$variant(it) => Wire::from_wire(it).map(Self::$variant)),*
                }
            }
        }
    )*};
}

mod answers;
mod waiting;

choices! {
    Order in order { Lease, Recall, Acknowledge }
}

enumerations! {
    Side { Below, Above }
    Format { Text, Json, Junit, Csv, Html, Markdown, ProblemList }
    Conclusion { Inconclusive, Good, Failures }
    Platform { X86_64 = X8664, X86_32 = X8632, Aarch64 }
    ExecutionMode { OtherVm, AgentVm }
    NotRunKind {
        Requires, Modules, ProblemList, Keyword, TimeLimit, Ignored, InvalidFlags, SetupFailed, InputsChanged, FailsUnderJfr,
        HostFaults, KillsWorkers, Unserved, NotReached, CannotDisturb
    }
    CampaignState { Running, Interrupted, Finished, Incomplete, Cancelled }
    Outcome { Passed, Failed, Crashed, TimedOut, Skipped, HostFault, Collision }
    Way { Jtreg, Replay, SharedAgent }
    IntervalMethod { ClopperPearson, ConfidenceSequence }
    FailureKind {
        Exception, TestMethods, OutputAnalyzer, IrRule, Gtest, VmError, Signal, NativeOutOfMemory, CodeCacheFull,
        OpenJ9, Timeout, AgentError, VmStartUp, CompileError, MissingNativeLibrary, HostFault, BareExit, TestError, Jfr,
        TestRecording, Exhaustion, KilledParent
    }
    Admission { Active, Draining, Quarantined }
    Role { Viewer, Operator, Worker }
}

messages! {
    Submission { settings, plan }
    Plan { builds, suites, setups, mounts, question, rules, keep }
    Keep { passing_runs, passing_files, small_files_only, cores, live }
    Variation { flags, conditions, disturbances, after }
    Disturbed { disturbances, patch, held_millis }
    Conditions { cpus, load, oversubscribe, idle, memory_mib }
    Build { name, platform, debug_level, jdk, version, jtreg, stamp }
    Suite { name, root, outside, stamp, tests }
    Test { name, requires, modules, time_limit, timeouts, default_timeout, max_output_size, exclusive, cleans_shared_classes, stamp }
    Setup { build, suite, axes, options, omitted, filtered, flag_effects }
    FlagEffect { flags, unless, timeout_factor, filtered }
    Filtered { reason, tests }
    JtregOptions { mode, vm_options, java_options, launcher_options, timeout_factor, other, environment, recording, keeps_default_seed, seeds_stress, conditions, disturbances, after }
    Mount { path, bundle, inner }
    NotRun { kind, detail, unusable_flags }
    Settings { name, stop, aim, fail_fast, tolerates_known, baseline, rechecks, stale_entries, reruns, is_repro, strict_jfr, no_replay, priority, slots, workers, labels, wait_for_workers, tethered }
    StopRule { runs, duration, max_failures, budget, until_below, retries }


    Campaign { id, user, submitted, settings, subject, state, cancelled_by, extended, elapsed, progress, answer }
    Progress { cells, tally, remaining, leases, notices, waits, time_left, first_bad_build }
    Tally { passed, failed, crashed, timed_out, skipped, host_faults, collisions }
    Run { cell, ordinal }
    CellLabel { test, setup }
    SetupLabel { suite, jdk, platform, debug_level, flags, conditions, disturbances, after, axes, mode }
    CellReport { cell, label, tally, replayed, not_replayable, set_aside, collision, not_run, rate, settled, mean_seconds, hosts }
    HostTally { host, tally }
    Rate { estimate, low, high, method }
    Signature { id, kind, title, lines, version, former }
    FormerSignature { id, title, lines }
    IdChange { former, current }
    SignatureReport { signature, count, uncounted, example_run, occurrences, rule, bug, merged, id_changes, always_after }
    Occurrences { cell, host, count }
    Artifact { name, size, digest, dropped }
    Evidence { status, signatures, artifacts, load, disturbed, predecessors }
    Failure { id, campaign, run, outcome, way, seed, host, ended, duration, superseded, evidence }
    FailureReport { label, failure, counted }
    RunRecord { run, outcome, way, millis, seed, host, ended_millis, agents }
    AgentTurn { agent, turn }

    Machine { name, platforms, slots, most_slots, cores, memory_bytes, cpu_features, os, labels }
    Heartbeat { newest, held, running, paused }
    RunningCell { campaign, cell }
    RunReport { sequence, lease, campaign, run, ending }
    Execution { outcome, way, duration, seed, not_replayable, evidence, agents }
    Lease { id, campaign, terms, jobs, cells, runs }
    Terms { user, priority, slots, wait_after_failure, fail_fast }
    Job { build, suite_root, suite_stamp, options, mounts, shares_agents, predecessors, keep }
    LeasedCell { id, setup, test, no_replay, alone, one_copy_at_a_time }
    WorkerFault { detail }
    RunOutput { campaign, run, test, stream, text }
    Recall { lease, abort, runs }
    Acknowledgement { sequences }

    WorkerRecord { machine, owner, admission, reason, last_seen }
    WorkerStatus { record, connected, paused, fault, leased_runs, tally, running }
    RunningTest { campaign, campaign_name, cell, test, runs }
    Rule { name, is_bug, signatures, patterns, not_former }
    Token { name, role, created, revoked }
}

impl Wire<Option<v1::SetupLabel>> for std::sync::Arc<SetupLabel> {
    fn into_wire(self) -> Option<v1::SetupLabel> {
        Self::unwrap_or_clone(self).into_wire()
    }

    fn from_wire(wire: Option<v1::SetupLabel>) -> Result<Self, Malformed> {
        SetupLabel::from_wire(wire).map(Self::new)
    }
}

impl Wire<v1::Evidence> for Box<Evidence> {
    fn into_wire(self) -> v1::Evidence {
        (*self).into_wire()
    }

    fn from_wire(wire: v1::Evidence) -> Result<Self, Malformed> {
        Evidence::from_wire(wire).map(Box::new)
    }
}

impl Wire<Option<v1::run_report::Ending>> for Ending {
    fn into_wire(self) -> Option<v1::run_report::Ending> {
        use v1::run_report::Ending as Kind;
        Some(match self {
            Self::Ran(execution) => Kind::Ran(execution.into_wire()),
            Self::NotRun(reason) => Kind::NotRun(reason.into_wire()),
            Self::Returned => Kind::Returned(()),
            Self::WorkerFault(fault) => Kind::WorkerFault(fault.into_wire()),
        })
    }

    fn from_wire(wire: Option<v1::run_report::Ending>) -> Result<Self, Malformed> {
        use v1::run_report::Ending as Kind;
        match wire.ok_or(Malformed("Ending"))? {
            Kind::Ran(execution) => Wire::from_wire(execution).map(Self::Ran),
            Kind::NotRun(reason) => Wire::from_wire(reason).map(Self::NotRun),
            Kind::Returned(()) => Ok(Self::Returned),
            Kind::WorkerFault(fault) => Wire::from_wire(fault).map(Self::WorkerFault),
        }
    }
}
