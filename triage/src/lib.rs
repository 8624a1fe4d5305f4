//! Groups failures by cause: a run's output goes in, and a signature comes out.
//!
//! A diagnosis does no I/O, and takes time linear in its input. `docs/signatures.md` says what each
//! kind of signature keeps and drops. Only [`intake`] reads files: those that other harnesses have left.

mod cause;
mod child;
mod compile;
mod crash;
mod decide;
mod exit_code;
pub mod intake;
mod java;
mod result_file;
mod shared;
mod start_up;
mod status;
mod stock_ending;
mod template;
mod text;
mod thread_dump;
mod timeout;

use jtfarm_model::{FailureKind, FormerSignature, Signature};

use crate::cause::Cause;
pub use crate::result_file::{PROBE, bytes_to_diagnose, diagnose_result, is_crash_log, reports_crash};
use crate::template::template;
pub use crate::thread_dump::{JSON_DUMP_PREFIX, is_thread_dump};

/// The version of the algorithm. Raise it with any change that gives some failure another id.
pub const VERSION: u32 = 2;

/// Which version of the algorithm reads a run.
///
/// Rules, baselines and history hold the ids of version 1, so every failure is read by both. A change
/// that gives some failure another id must leave what [`Version::First`] makes of it as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    First,
    Current,
}

impl Version {
    /// What `find` finds, unless this is the first version, which did not look.
    fn if_current<T>(self, find: impl FnOnce() -> Option<T>) -> Option<T> {
        if self == Self::Current { find() } else { None }
    }
}

/// What one failed run left behind. Any part may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct FailedRun<'a> {
    /// Such as `java/lang/Foo.java#id0`; empty for a lone hs_err file or for jtreg's probe JVM.
    pub test: &'a str,
    /// The name of the failing .jtr section, or `probe` for jtreg's start-up probe.
    pub action: &'a str,
    /// jtreg's whole status line.
    pub status: &'a str,
    /// The section's `messages` stream, which holds the thread dumps of a timeout.
    pub messages: &'a str,
    /// The test's thread as the files beside the result show it, in jstack's format.
    pub dumped_threads: &'a str,
    /// The section's standard output. javac's diagnostics may be here or in `stderr`.
    pub stdout: &'a str,
    pub stderr: &'a str,
    /// What an agent JVM's process printed during the action, past `System.out`. A crash report goes here.
    pub agent_stdout: &'a str,
    pub agent_stderr: &'a str,
    /// The texts of the `hs_err_pid*.log` and `javacore*` files that the run left.
    pub crash_logs: &'a [&'a str],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub signature: Signature,
    /// The test failed because its JVM, or a child, crashed and was not meant to.
    pub crashed: bool,
}

/// Names the cause of a failed run. It is never a host fault, since output is no evidence about the host.
pub fn diagnose(run: &FailedRun) -> Diagnosis {
    let cause = decide::cause_of(run, Version::Current);
    let (crashed, mut signature) = (cause.crashed, cause.sign(run.test));
    let as_first_read = FailedRun { dumped_threads: "", agent_stdout: "", agent_stderr: "", ..*run };
    let Signature { id, title, lines, .. } = decide::cause_of(&as_first_read, Version::First).sign(run.test);
    signature.former = (id != signature.id).then_some(FormerSignature { id, title, lines });
    Diagnosis { signature, crashed }
}

/// The signature of a fault of the machine, such as a full disk.
pub fn host_fault(cause: &str, lines: &str) -> Signature {
    Cause::shared(FailureKind::HostFault, template(cause)).shown_by(lines).sign("")
}

/// The signature of something that the worker saw `test` do, and that its output need not show.
pub fn observed_failure(kind: FailureKind, test: &str, title: &str, lines: &str) -> Signature {
    Cause::local(kind, title).shown_by(lines).sign(test)
}

/// The signature of a fault that an audit found in a JFR recording.
pub fn recording_fault(what: &str, lines: &str) -> Signature {
    Cause::shared(FailureKind::Jfr, template(what)).shown_by(lines).sign("")
}
