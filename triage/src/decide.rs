//! Chooses among the things that a run's output may blame.

use jtfarm_model::FailureKind;

use crate::cause::Cause;
use crate::crash::{self, Crash, Owner};
use crate::java::{self, Trace};
use crate::status::Status;
use crate::template::template;
use crate::text::{after, last_lines};
use crate::{FailedRun, Version, child, compile, exit_code, shared, start_up, stock_ending, timeout};

/// How jtreg's status starts when an agent JVM has died under an action.
const AGENT_LOST: &str = "Agent communication error";

pub fn cause_of(run: &FailedRun, version: Version) -> Cause {
    let cause = choose(run, version);
    version.if_current(|| crash::abort::explained(&cause, run)).unwrap_or(cause)
}

fn choose(run: &FailedRun, version: Version) -> Cause {
    let status = Status::parse(run.status);
    let crashes = crash::all_in(run, version);
    // A JVM that lived to report an exception is blamed for a crash only on proof that it was its own.
    let is_own = |crash: &&Crash| match crash.owner(run) {
        Owner::Test => true,
        Owner::Unknown => !matches!(status, Status::Threw(_)),
        Owner::Child => false,
    };
    if let Some(crash) = crashes.iter().rev().find(is_own) {
        return crash.cause.clone();
    }
    if let Some(cause) = crash_of_agent(run, status, &crashes) {
        return cause;
    }
    let found = match status {
        Status::Threw(thrown) => return after_exception(run, thrown, &crashes, version),
        Status::TimedOut => return timeout::cause(run),
        Status::NeedsNativePath => Some(
            Cause::shared(
                FailureKind::MissingNativeLibrary,
                "The test has native code; give jtreg -nativepath",
            )
            .shown_by(run.status),
        ),
        Status::CompilationFailed => start_up::of_test_jvm(run).or_else(|| compile::cause(run)),
        Status::Exited(code) => after_exit(run, code, &crashes, version)
            .or_else(|| version.if_current(|| stock_ending::behind_exit(run, code))),
        Status::AgentError(reason) => start_up::of_test_jvm(run)
            .or_else(|| version.if_current(|| shared::harness_error(run, FailureKind::AgentError, reason)))
            .or_else(|| Some(agent_error(run, reason))),
        Status::Error(_) | Status::Failed(_) if run.action == "probe" || run.status.trim().is_empty() => {
            start_up::of_test_jvm(run).or_else(|| uncaught(run, version))
        }
        Status::Error(reason) => {
            version.if_current(|| shared::harness_error(run, FailureKind::TestError, reason))
        }
        Status::Failed(_) => None,
    };
    found.unwrap_or_else(|| by_status_alone(run, status))
}

/// The children that inherit an agent's streams print there too, so a report must be shown to be the agent's:
/// by its process number, or else by jtreg's having lost the agent.
fn crash_of_agent(run: &FailedRun, status: Status, logged: &[Crash]) -> Option<Cause> {
    let is_lost = matches!(status, Status::AgentError(reason) if reason.starts_with(AGENT_LOST));
    let is_own = |crash: &Crash| match crash.owner(run) {
        Owner::Test => true,
        Owner::Unknown => is_lost,
        Owner::Child => false,
    };
    // With -XX:+ErrorFileToStderr both streams have the report, and only stderr has its stack.
    let mut printed = [run.agent_stderr, run.agent_stdout]
        .into_iter()
        .filter_map(|it| crash::quoted_in(it, logged, Version::Current));
    printed
        .find(is_own)
        .map(|crash| crash.cause)
        .or_else(|| crash::abort::in_jni(run.agent_stdout).filter(|_| is_lost))
}

fn after_exception(run: &FailedRun, thrown: &str, crashes: &[Crash], version: Version) -> Cause {
    let (trace, earlier) = Trace::of_status(thrown, run.stderr);
    if child::is_output_check(&trace) {
        return child::after_output_check(run, &trace, earlier, crashes, version);
    }
    // gtest's death tests crash on purpose, so a case that it names comes before any crash.
    java::gtest::failed_cases(run, &trace)
        .or_else(|| child::crash_behind(run, thrown, crashes))
        .or_else(|| java::gtest::unfinished_case(run, &trace))
        .or_else(|| java::ir::cause(run, &trace))
        .or_else(|| java::methods::cause(run, &trace, version))
        .or_else(|| version.if_current(|| child::behind_exec_driver(run, &trace)))
        .or_else(|| child::start_up_behind(run, thrown, version))
        .or_else(|| version.if_current(|| stock_ending::behind_exception(run, &trace, earlier)))
        .unwrap_or_else(|| shared::exception(&trace, run.test, version))
}

fn after_exit(run: &FailedRun, code: Option<i64>, crashes: &[Crash], version: Version) -> Option<Cause> {
    let unloaded =
        || version.if_current(|| [run.stderr, run.stdout].into_iter().find_map(start_up::main_class));
    if run.action == "shell" {
        return child::crash_behind(run, run.status, crashes)
            .or_else(|| start_up::of_test_jvm(run).map(child::at_start_up))
            .or_else(|| uncaught(run, version))
            .or_else(|| unloaded().map(child::at_start_up));
    }
    // A death by signal is the JVM's own, whatever its children did before.
    if code.is_some_and(exit_code::is_signal) {
        return crash::abort::in_jni(run.stdout).filter(|_| code == Some(exit_code::ABORTED));
    }
    let launcher_gave_up = code == Some(1);
    let start_up = launcher_gave_up.then(|| start_up::of_test_jvm(run)).flatten();
    start_up.or_else(|| child::crash_behind(run, "", crashes)).or_else(|| match run.action {
        "compile" | "build" => compile::cause(run),
        _ if launcher_gave_up => uncaught(run, version).or_else(|| unloaded().map(child::at_start_up)),
        _ => None,
    })
}

fn uncaught(run: &FailedRun, version: Version) -> Option<Cause> {
    Trace::uncaught(run.stderr).map(|trace| shared::exception(&trace, run.test, version))
}

fn agent_error(run: &FailedRun, reason: &str) -> Cause {
    // How the socket broke, at end of file or by a reset, is chance.
    let subtype = if reason.starts_with(AGENT_LOST) { AGENT_LOST.to_owned() } else { template(reason) };
    let cause = Cause::local(FailureKind::AgentError, &subtype).shown_by(run.status);
    match Trace::uncaught(run.stderr).map(|trace| java::exception::cause(&trace)) {
        Some(inner) => {
            cause.titled(format!("{subtype} after {}", inner.title)).shown_by(&inner.lines).and(inner.key)
        }
        None => cause.shown_by_lines(last_lines(run.stderr, 10)),
    }
}

fn by_status_alone(run: &FailedRun, status: Status) -> Cause {
    let cause = match status {
        Status::Exited(Some(code)) => exit_code::cause(code),
        Status::Exited(None) => Cause::local(FailureKind::BareExit, "The test called exit"),
        Status::Error(reason) => Cause::local(FailureKind::TestError, template(reason)),
        Status::Failed("") => Cause::local(FailureKind::BareExit, "Failed, and gave no reason"),
        _ => {
            let compiling = status == Status::CompilationFailed || run.action == "compile";
            let kind = if compiling { FailureKind::CompileError } else { FailureKind::BareExit };
            Cause::local(kind, template(after(run.status, "Failed. ").unwrap_or(run.status)))
        }
    };
    cause
        .shown_by(run.status)
        .shown_by_lines(last_lines(run.stderr, 10))
        .shown_by_lines(last_lines(run.stdout, 10))
}
