//! Failures of child JVMs: when a child's error is the cause, and when the test asked for it.

use jtfarm_model::FailureKind;

use crate::cause::Cause;
use crate::crash::{self, Crash};
use crate::java::{Trace, exception};
use crate::template::says_nothing;
use crate::text::{before, contains_any, first_line, head, last_lines, number_after, rfind};
use crate::{FailedRun, Version, exit_code, shared, start_up, stock_ending};

/// How `OutputAnalyzer` opens its copy of a child's output.
pub const QUOTE: &str = " stdout: [";

/// Parts of the paths of tests whose children are meant to crash.
const CRASHING_TESTS: &[&str] = &[
    "runtime/ErrorHandling/",
    "/ciReplay/",
    "Crash",
    "Core.java",
    "runtime/Unsafe/RangeCheck",
    "runtime/memory/ReserveMemory",
    "runtime/memory/ReadFromNoaccessArea",
    "jfr/event/runtime/TestDumpReason",
    "jfr/event/runtime/TestShutdownEvent",
    "VendorInfoPluginsTest",
];
/// Words of a check that was looking for a crash report.
const CRASH_WORDS: &[&str] = &[
    "SIGSEGV",
    "SIGBUS",
    "SIGILL",
    "SIGFPE",
    "fatal error",
    "hs_err",
    "Internal Error",
    "Problematic frame",
    "assert(",
    "guarantee(",
    "core dump",
];
/// Words of a check that was looking for some other error.
const ERROR_WORDS: &[&str] = &["Exception", "Error", "Unrecognized", "Improperly", "Could not create"];

pub fn is_output_check(trace: &Trace) -> bool {
    trace.root().frames.first().is_some_and(|frame| frame.class.ends_with(".OutputAnalyzer"))
}

/// The cause of a failed `OutputAnalyzer` check. `earlier` is the error stream up to the exception.
pub fn after_output_check(
    run: &FailedRun,
    trace: &Trace,
    earlier: &str,
    crashes: &[Crash],
    version: Version,
) -> Cause {
    let check = trace.root().message;
    let output = rfind(earlier, QUOTE).map_or("", |at| &earlier[at..]);
    let wanted_success =
        check.starts_with("Expected to get exit value of [0]") || check.contains("' found in ");
    let wanted =
        |words| !wanted_success && (check.starts_with("Unexpected to get") || contains_any(check, words));
    let exit = rfind(output, " exitValue").and_then(|at| number_after(&output[at..], " exitValue"));
    if let Some(crash) = crash::quoted_in(output, crashes, version) {
        if wanted_success || !(wanted(CRASH_WORDS) || is_deliberate(run, &crash)) {
            return crash.cause;
        }
    } else if exit != Some(0) && !wanted(ERROR_WORDS) {
        // A child that ended well survived whatever errors it printed.
        if let Some(cause) = unstarted(output, version).or_else(|| uncaught_in(output)) {
            return cause;
        }
    }
    // What matched, and the actual exit value, were added to these messages over time.
    let expectation = before(before(first_line(check), ", exit value is"), ": '");
    let mut cause = exception::described(trace, expectation);
    cause.kind = FailureKind::OutputAnalyzer;
    if let Some(exit) = exit.filter(|_| check.starts_with("Expected to get exit value")) {
        cause.title =
            format!("{}, but the child's was {exit}{}", expectation.trim(), exception::place(trace));
        cause = cause.and([exit.to_string()]);
        cause.crashed = wanted_success && matches!(exit, 132 | 134 | 135 | 139);
        cause.is_unexplained_abort = exit == exit_code::ABORTED;
    }
    cause.shown_by(output)
}

/// The cause behind HotSpot's `ExecDriver`, which copies its child's streams to standard output and then
/// throws `[COMMAND] exit code is N`. The command holds the flags of the run, so it is left out.
pub fn behind_exec_driver(run: &FailedRun, trace: &Trace) -> Option<Cause> {
    let message = trace.root().message.strip_prefix('[')?;
    let code = message.rsplit_once("] exit code is ")?.1.parse().ok()?;
    let exit = exit_code::cause(code);
    let title = format!("Child process: {}", exit.title.replacen("Exit", "exit", 1));
    let exit = exit.titled(title).and(["child"]).shown_by(trace.root().raw.lines().next().unwrap_or(""));
    let thrown = || Trace::uncaught(run.stdout).map(|it| shared::exception(&it, run.test, Version::Current));
    let found = match code {
        exit_code::ABORTED => crash::abort::in_jni(run.stdout),
        _ if exit_code::is_signal(code) => None,
        1 => unstarted(run.stdout, Version::Current).or_else(thrown),
        _ => None,
    };
    let printed =
        || stock_ending::reason(&exit, run.test, &[run.stdout]).filter(|_| !exit_code::is_signal(code));
    Some(found.or_else(printed).unwrap_or_else(|| exit.shown_by_lines(last_lines(run.stdout, 10))))
}

/// A child's crash that explains `complaint`. A crash log alone explains nothing: the test must
/// have shown the crash, or complained of a process.
pub fn crash_behind(run: &FailedRun, complaint: &str, crashes: &[Crash]) -> Option<Cause> {
    let explains =
        |crash: &&Crash| (crash.printed || is_about_a_process(complaint)) && !is_deliberate(run, crash);
    crashes.iter().rev().find(explains).map(|crash| crash.cause.clone())
}

/// A child that would not start, when the test showed that and complains of a process.
pub fn start_up_behind(run: &FailedRun, complaint: &str, version: Version) -> Option<Cause> {
    if !is_about_a_process(complaint) {
        return None;
    }
    [run.stderr, run.stdout].into_iter().find_map(|output| unstarted(output, version))
}

/// Why the child whose output this is never reached its `main` method.
fn unstarted(output: &str, version: Version) -> Option<Cause> {
    start_up::anywhere_in(output)
        .or_else(|| version.if_current(|| start_up::main_class(output)))
        .map(at_start_up)
}

/// A child's flags may be the test's own choice, so its refusal to start must not look like a
/// rejection of the cell's flags.
pub fn at_start_up(cause: Cause) -> Cause {
    if cause.kind != FailureKind::VmStartUp {
        return cause;
    }
    let title = format!("Child JVM did not start: {}", cause.title);
    cause.titled(title).of_kind(FailureKind::OutputAnalyzer)
}

fn uncaught_in(output: &str) -> Option<Cause> {
    let trace = Trace::uncaught(output)?;
    let cause = exception::cause(&trace);
    if cause.kind != FailureKind::Exception {
        return Some(cause);
    }
    let title = format!("Child JVM threw {}", cause.title);
    let across_tests = !says_nothing(&exception::message_template(trace.root()));
    Some(Cause { kind: FailureKind::OutputAnalyzer, across_tests, ..cause.titled(title) })
}

fn is_deliberate(run: &FailedRun, crash: &Crash) -> bool {
    crash.provoked || contains_any(run.test, CRASHING_TESTS)
}

fn is_about_a_process(complaint: &str) -> bool {
    const WORDS: &[&str] =
        &["exit", "process ", "subprocess", "child", "crashed", "vmdisconnected", "testvmexception"];
    contains_any(&head(complaint, 1024).to_ascii_lowercase(), WORDS)
}
