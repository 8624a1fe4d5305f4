//! Finds the crashes of a run, and tells whose they are.

pub mod abort;
mod hotspot;
mod native_frame;
mod openj9;

pub use self::openj9::exception_in_javacore;
use crate::cause::Cause;
use crate::child::QUOTE;
use crate::text::{contains_any, number_after, rfind};
use crate::{FailedRun, Version};

/// One JVM's death, from its log if there is one and else from what it printed.
#[derive(Clone, Debug)]
pub struct Crash<'a> {
    pub cause: Cause,
    /// It shows in the action's output.
    pub printed: bool,
    /// A flag or function that exists to crash the JVM was at work.
    pub provoked: bool,
    pid: Option<i64>,
    command_line: Option<&'a str>,
    /// The output shows it as a child's: in quotation, or behind a prefix.
    quoted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The JVM that jtreg started for the action.
    Test,
    Child,
    Unknown,
}

impl Crash<'_> {
    fn new(cause: Cause) -> Self {
        Self {
            cause: cause.crashing(),
            printed: false,
            provoked: false,
            pid: None,
            command_line: None,
            quoted: false,
        }
    }

    pub fn owner(&self, run: &FailedRun) -> Owner {
        const HARNESS: &[&str] = &["regtest.agent.MainWrapper", "regtest.agent.AgentServer"];
        if run.test.is_empty() || run.action == "probe" || run.status.trim().is_empty() {
            return Owner::Unknown;
        }
        let pid =
            ["Process id", "Running jstack on process"].iter().find_map(|it| number_after(run.messages, it));
        let same_pid = pid.zip(self.pid).map(|(action, crashed)| action == crashed);
        let is_harness = self.command_line.map(|line| {
            contains_any(line, HARNESS)
                || (run.action == "compile" && line.contains("com.sun.tools.javac.Main"))
        });
        if same_pid == Some(true) || is_harness == Some(true) {
            Owner::Test
        } else if same_pid.is_some() || is_harness.is_some() || self.quoted || run.action == "shell" {
            Owner::Child
        } else {
            Owner::Unknown
        }
    }
}

pub fn from_log(log: &str, version: Version) -> Option<Crash<'_>> {
    hotspot::from_log(log, version).or_else(|| openj9::from_javacore(log, version))
}

/// Every crash that has a log, then the last that each stream shows.
pub fn all_in<'a>(run: &FailedRun<'a>, version: Version) -> Vec<Crash<'a>> {
    let mut crashes: Vec<_> = run.crash_logs.iter().filter_map(|log| from_log(log, version)).collect();
    // The order in which a directory lists its files must not choose the cause.
    crashes.sort_by(|one, other| other.cause.key.cmp(&one.cause.key));
    for stream in [run.stderr, run.stdout] {
        if let Some(crash) = quoted_in(stream, &crashes, version) {
            crashes.push(crash);
        }
    }
    crashes
}

/// The crash that `output` shows, with the detail of its log if that is among `logged`.
pub fn quoted_in<'a>(output: &str, logged: &[Crash<'a>], version: Version) -> Option<Crash<'a>> {
    let (at, printed, log_says_more) = match hotspot::from_output(output, version) {
        Some((at, crash)) => (at, crash, true),
        None => openj9::from_output(output, version).map(|(at, crash)| (at, crash, false))?,
    };
    let log = match logged {
        // A report that ends before its process number can only be that of the one log.
        [only] if printed.pid.is_none() && printed.cause.is_unexplained_abort => Some(only),
        _ => logged.iter().find(|log| log.pid.is_some() && log.pid == printed.pid),
    };
    let crash = match log {
        Some(log) if log_says_more => log.clone(),
        Some(log) => Crash { cause: printed.cause, ..log.clone() },
        None => printed,
    };
    let in_quotation = rfind(&output[..at], QUOTE).is_some() && output[at..].contains(" exitValue = ");
    Some(Crash { printed: true, quoted: crash.quoted || in_quotation, ..crash })
}
