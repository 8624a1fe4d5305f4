//! Processes that aborted without a whole crash report.

use jtfarm_model::FailureKind;

use crate::FailedRun;
use crate::cause::Cause;
use crate::java::Frame;
use crate::template::template;
use crate::text::{after, before, contains_any, find, first_line, rfind};

/// How the C and C++ libraries start to say why they abort.
const LAST_WORDS: &[&str] = &[
    "pure virtual method called",
    "terminate called ",
    "double free or corruption",
    "corrupted double-linked list",
    "corrupted size vs. prev_size",
    "free(): ",
    "malloc(): ",
    "realloc(): ",
    "malloc_consolidate(): ",
    "munmap_chunk(): ",
    "stack smashing detected",
    "buffer overflow detected",
    "Fatal glibc error: ",
    "Assertion `",
];

/// Nothing shows that two such crashes have one cause, so it does not group across tests.
pub fn cut_short() -> Cause {
    let cause = Cause::local(FailureKind::VmError, "Crash with a report that was cut short");
    Cause { is_unexplained_abort: true, ..cause }
}

/// An unexplained abort with what the process said last, if it said anything.
pub fn explained(cause: &Cause, run: &FailedRun) -> Option<Cause> {
    if !cause.is_unexplained_abort {
        return None;
    }
    let of_child = rfind(run.stderr, " stderr: [").map(|at| before(&run.stderr[at..], "]\n exitValue"));
    let of_library =
        |output| LAST_WORDS.iter().filter_map(|it| find(output, it)).min().map(|at| &output[at..]);
    let words = match of_child {
        Some(quoted) => of_library(quoted).or_else(|| {
            let is_noise =
                |line: &str| line.starts_with('#') || contains_any(line, &["warning", "Picked up "]);
            after(quoted, "[")?.lines().rfind(|line| !line.trim().is_empty() && !is_noise(line))
        }),
        None => [run.stderr, run.agent_stderr, run.stdout].into_iter().find_map(of_library),
    }?;
    let words = first_line(words);
    let title = format!("{}: {}", cause.title, template(words));
    let explained = Cause { lines: String::new(), ..cause.clone() }.titled(title).and([template(words)]);
    Some(explained.shown_by(words).shown_by(&cause.lines))
}

/// JNI's `FatalError` and `-Xcheck:jni` abort without writing an hs_err file.
pub fn in_jni(stdout: &str) -> Option<Cause> {
    let report = &stdout[rfind(stdout, "FATAL ERROR in native method: ")?..];
    let method = report.lines().nth(1).and_then(Frame::parse);
    let cause = Cause::local(FailureKind::VmError, template(report)).and(method.as_ref().map(Frame::name));
    Some(cause.shown_by_lines(report.lines().take(12)).crashing())
}
