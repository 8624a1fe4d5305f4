//! Diagnoses a test from its .jtr file and the crash logs and thread dumps beside it.

use jtfarm_jtreg::jtr::{Jtr, Section};
use jtfarm_model::{Outcome, Signature};

use crate::thread_dump::{as_jstack, is_thread_dump};
use crate::{FailedRun, Version};

/// The name of the section that stands for jtreg's own start-up.
pub const PROBE: &str = "probe";
/// The start of a crash log says all that a signature needs.
const CRASH_LOG_BYTES: u64 = 1 << 20;
/// The test's thread may come after long listings, or after very many other threads.
const THREAD_DUMP_BYTES: u64 = 16 << 20;

/// How much of a file of this name [`diagnose_result`] needs, if it is one that it can use.
pub fn bytes_to_diagnose(path: &str) -> u64 {
    if is_thread_dump(path) { THREAD_DUMP_BYTES } else { CRASH_LOG_BYTES }
}

/// HotSpot's and OpenJ9's.
pub fn is_crash_log(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("hs_err") && name.ends_with(".log") || name.starts_with("javacore")
}

/// Whether this text reports a crash, in HotSpot's or OpenJ9's format for a file.
pub fn reports_crash(text: &str) -> bool {
    crate::crash::from_log(text, Version::Current).is_some()
}

/// The outcome and signature of a test that did not pass. `files` are the texts of its crash logs and thread dumps.
pub fn diagnose_result(jtr: &Jtr, files: &[String]) -> (Outcome, Signature) {
    let section = jtr.failed_section();
    let stream = |name| section.map_or("", |section| section.stream(name));
    let action = section.map_or("", |section| &section.name);
    let (mut dumped_threads, mut crash_logs) = (String::new(), Vec::new());
    for text in files {
        match as_jstack(text) {
            Some(thread) => dumped_threads += &thread,
            None => crash_logs.push(text.as_str()),
        }
    }
    let diagnosis = crate::diagnose(&FailedRun {
        test: if action == PROBE { "" } else { jtr.property("test") },
        action,
        status: &jtr.status.to_string(),
        messages: stream("messages"),
        dumped_threads: &dumped_threads,
        stdout: section.map_or("", Section::stdout),
        stderr: stream("System.err"),
        agent_stdout: stream("stdout"),
        agent_stderr: stream("stderr"),
        crash_logs: &crash_logs,
    });
    let outcome = match diagnosis.crashed {
        true => Outcome::Crashed,
        false if jtr.status.is_timeout() => Outcome::TimedOut,
        false => Outcome::Failed,
    };
    (outcome, diagnosis.signature)
}
