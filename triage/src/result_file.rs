//! Diagnoses a test from its .jtr file and the crash logs beside it.

use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_model::{Outcome, Signature};

use crate::FailedRun;

/// The name of the section that stands for jtreg's own start-up.
pub const PROBE: &str = "probe";
/// The start of a crash log says all that a signature needs.
pub const CRASH_LOG_BYTES: u64 = 1 << 20;

/// HotSpot's and OpenJ9's.
pub fn is_crash_log(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("hs_err") && name.ends_with(".log") || name.starts_with("javacore")
}

/// Whether this text reports a crash, in HotSpot's or OpenJ9's format for a file.
pub fn reports_crash(text: &str) -> bool {
    crate::crash::from_log(text).is_some()
}

/// The outcome and signature of a test that did not pass.
pub fn diagnose_result(jtr: &Jtr, crash_logs: &[String]) -> (Outcome, Signature) {
    let section = jtr.failed_section();
    let stream = |name| section.map_or("", |section| section.stream(name));
    let action = section.map_or("", |section| &section.name);
    let diagnosis = crate::diagnose(&FailedRun {
        test: if action == PROBE { "" } else { jtr.property("test") },
        action,
        status: &jtr.status.to_string(),
        messages: stream("messages"),
        stdout: section.map_or("", Section::stdout),
        stderr: stream("System.err"),
        agent_stdout: stream("stdout"),
        agent_stderr: stream("stderr"),
        crash_logs: &crash_logs.iter().map(String::as_str).collect::<Vec<_>>(),
    });
    let outcome = match diagnosis.crashed {
        true => Outcome::Crashed,
        false if jtr.status.is_timeout() => Outcome::TimedOut,
        false => Outcome::Failed,
    };
    (outcome, diagnosis.signature)
}
