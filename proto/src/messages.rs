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

enumerations! {
    Platform { X86_64 = X8664, X86_32 = X8632, Aarch64 }
    ExecutionMode { OtherVm, AgentVm }
    NotRunKind {
        Requires, Modules, ProblemList, Keyword, TimeLimit, Ignored, InvalidFlags, SetupFailed, InputsChanged, FailsUnderJfr,
        HostFaults, KillsWorkers, Unserved
    }
    CampaignState { Running, Interrupted, Finished, Incomplete, Cancelled }
    Outcome { Passed, Failed, Crashed, TimedOut, Skipped, HostFault }
    Way { Jtreg, Replay }
    IntervalMethod { ClopperPearson, ConfidenceSequence }
    FailureKind {
        Exception, TestMethods, OutputAnalyzer, IrRule, Gtest, VmError, Signal, NativeOutOfMemory, CodeCacheFull,
        OpenJ9, Timeout, AgentError, VmStartUp, CompileError, MissingNativeLibrary, HostFault, BareExit, TestError, Jfr,
        TestRecording
    }
    Admission { Active, Draining, Quarantined }
    Role { Viewer, Operator, Worker }
}

messages! {
    Submission { settings, plan }
    Plan { builds, suites, setups, mounts }
    Build { name, platform, debug_level, jdk, jtreg, stamp }
    Suite { name, root, outside, stamp, tests }
    Test { name, requires, modules, time_limit, default_timeout, exclusive, cleans_shared_classes, stamp }
    Setup { build, suite, axes, options, omitted, filtered }
    Filtered { reason, tests }
    JtregOptions { mode, vm_options, java_options, launcher_options, timeout_factor, other, environment, recording, keeps_default_seed }
    Mount { path, bundle, inner }
    NotRun { kind, detail }
    Settings { name, stop, aim, tolerates_known, no_replay, priority, slots, workers, labels, wait_for_workers, tethered }
    StopRule { runs, duration, max_failures }

    Campaign { id, user, submitted, settings, subject, state, extended, elapsed, progress }
    Progress { cells, tally, remaining, leases, notices }
    Tally { passed, failed, crashed, timed_out, skipped, host_faults }
    Run { cell, ordinal }
    CellLabel { test, suite, jdk, platform, flags, axes, mode }
    CellReport { cell, label, tally, replayed, not_replayable, set_aside, not_run, rate, mean_seconds, hosts }
    HostTally { host, tally }
    Rate { estimate, low, high, method }
    Signature { id, kind, title, lines, version }
    SignatureReport { signature, count, uncounted, example_run, occurrences, bug, merged }
    Occurrences { cell, host, count }
    Artifact { name, size, digest, dropped }
    Evidence { status, signatures, artifacts, load }
    Failure { id, campaign, run, outcome, way, seed, host, ended, duration, superseded, evidence }
    FailureReport { label, failure, counted }
    RunRecord { run, outcome, way, millis, seed, host }

    Machine { name, platforms, slots, most_slots, cores, memory_bytes, cpu_features, os, labels }
    Heartbeat { newest, held, running, paused }
    RunningCell { campaign, cell }
    RunReport { sequence, lease, campaign, run, ending }
    Execution { outcome, way, duration, seed, not_replayable, evidence }
    Lease { id, campaign, terms, jobs, cells, runs }
    Terms { user, priority, slots, wait_after_failure }
    Job { build, suite_root, suite_stamp, options, mounts }
    LeasedCell { id, setup, test, no_replay, alone }
    Recall { lease, abort, runs }
    Acknowledgement { sequences }

    WorkerRecord { machine, owner, admission, reason }
    WorkerStatus { record, connected, paused, leased_runs, tally }
    Rule { name, is_bug, signatures, patterns }
    Token { name, role, created, revoked }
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
        })
    }

    fn from_wire(wire: Option<v1::run_report::Ending>) -> Result<Self, Malformed> {
        use v1::run_report::Ending as Kind;
        match wire.ok_or(Malformed("Ending"))? {
            Kind::Ran(execution) => Wire::from_wire(execution).map(Self::Ran),
            Kind::NotRun(reason) => Wire::from_wire(reason).map(Self::NotRun),
            Kind::Returned(()) => Ok(Self::Returned),
        }
    }
}

impl Wire<v1::Order> for Order {
    fn into_wire(self) -> v1::Order {
        use v1::order::Order as Kind;
        let order = match self {
            Self::Lease(lease) => Kind::Lease(lease.into_wire()),
            Self::Recall(recall) => Kind::Recall(recall.into_wire()),
            Self::Acknowledge(acknowledgement) => Kind::Acknowledge(acknowledgement.into_wire()),
        };
        v1::Order { order: Some(order) }
    }

    fn from_wire(wire: v1::Order) -> Result<Self, Malformed> {
        use v1::order::Order as Kind;
        match wire.order.ok_or(Malformed("Order"))? {
            Kind::Lease(lease) => Wire::from_wire(lease).map(Self::Lease),
            Kind::Recall(recall) => Wire::from_wire(recall).map(Self::Recall),
            Kind::Acknowledge(acknowledgement) => Wire::from_wire(acknowledgement).map(Self::Acknowledge),
        }
    }
}
