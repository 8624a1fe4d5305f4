//! A JVM that refused to start.

use jtfarm_model::FailureKind;

use crate::FailedRun;
use crate::cause::Cause;
use crate::java::{Trace, exception};
use crate::template::template;
use crate::text::{after, before, contains_any, file_name, first_line, last_lines, rfind, starts_with_any};

/// The reason follows this.
const OPENING: &str = "Error occurred during initialization of ";
/// The reason comes before this.
const CLOSING: &str = "Error: Could not create the Java Virtual Machine";
/// The lines that name an option, among the advice that comes with them.
const REJECTIONS: &[&str] = &[
    "Unrecognized ",
    "Improperly specified ",
    "Missing +/-",
    "Unexpected +/-",
    "Invalid ",
    "Error: VM option",
    "Error: Unrecognized",
    "Conflicting ",
    "JVMJ9VM007E",
];

/// Why the action's own JVM did not start. The refusal must be the last thing printed: one that
/// other output follows was a child's.
pub fn of_test_jvm(run: &FailedRun) -> Option<Cause> {
    let ends_with = |stream: &str, marker| {
        rfind(stream, marker).is_some_and(|at| {
            let rest = stream[at..].lines().filter(|line| !line.trim().is_empty() && !is_part_of_trace(line));
            run.action == "probe" || (rest.take(6).count() < 6 && !stream[at..].contains(" exitValue = "))
        })
    };
    let streams = [run.stdout, run.stderr];
    if let Some(stream) = streams.into_iter().find(|stream| ends_with(stream, OPENING)) {
        return after_opening(stream);
    }
    let stream = streams.into_iter().find(|stream| ends_with(stream, CLOSING))?;
    // HotSpot writes some reasons to standard output while the launcher closes on standard error.
    let reason = reason_before_closing(stream).or_else(|| reason_before_closing(run.stdout));
    Some(rejection(reason.unwrap_or(CLOSING)).shown_by_lines(last_lines(stream, 10)))
}

/// Why some JVM whose output is in `text` did not start.
pub fn anywhere_in(text: &str) -> Option<Cause> {
    after_opening(text).or_else(|| {
        rfind(text, CLOSING)?;
        let reason = reason_before_closing(text).unwrap_or(CLOSING);
        Some(rejection(reason).shown_by(reason).shown_by(CLOSING))
    })
}

/// Why the launcher of some JVM whose output is in `text` found nothing to run.
pub fn main_class(text: &str) -> Option<Cause> {
    const COMPLAINTS: &[&str] = &[
        "Error: Could not find or load main class ",
        "Error: LinkageError occurred while loading main class ",
        "Error: Unable to initialize main class ",
        "Error: Unable to load main class ",
        "Error: Main method not found in class ",
        "Error: Unable to access jarfile ",
        "Error: Invalid or corrupt jarfile ",
        "no main manifest attribute, in ",
    ];
    let report = &text[COMPLAINTS.iter().filter_map(|complaint| rfind(text, complaint)).max()?..];
    let mut lines = report.lines().map(without_quoting);
    let complaint = template(before(lines.next()?.trim_start_matches("Error: "), ", please define"));
    // That the class itself was not found adds nothing, and JDK 8 does not say it.
    let detail = Trace::starting(lines.next().unwrap_or("").trim_start_matches("Caused by: "))
        .filter(|trace| !complaint.ends_with(&template(trace.root().message)))
        .map(|trace| format!(" ({}: {})", trace.root().name(), template(trace.root().message)));
    let cause = Cause::shared(FailureKind::VmStartUp, complaint + &detail.unwrap_or_default());
    Some(cause.shown_by_lines(report.lines().take(4)))
}

fn after_opening(text: &str) -> Option<Cause> {
    let report = &text[rfind(text, OPENING)?..];
    let detail = after(report, "\n").unwrap_or("").trim_start();
    let cause = match Trace::starting(detail) {
        Some(trace) => {
            let root = trace.root();
            exception::of_the_vm(root)
                .unwrap_or_else(|| rejection(&format!("{}: {}", root.name(), root.message)))
        }
        None if detail.is_empty() => rejection(report),
        None => rejection(detail),
    };
    Some(cause.shown_by_lines(report.lines().take(12)))
}

fn reason_before_closing(text: &str) -> Option<&str> {
    let text = rfind(text, CLOSING).map_or(text, |at| &text[..at]);
    let lines = last_lines(text, 100).into_iter().rev().map(without_quoting).filter(|line| {
        !line.is_empty() && !contains_any(line, &["VM warning: ", "Picked up ", "][warning]", "][info"])
    });
    lines.clone().find(|line| starts_with_any(line, REJECTIONS)).or_else(|| lines.clone().next())
}

/// A line without the brackets that `OutputAnalyzer` puts around a child's streams.
fn without_quoting(line: &str) -> &str {
    let inner = line.strip_prefix(" stdout: [").or(line.strip_prefix(" stderr: [")).unwrap_or(line);
    inner.trim_end_matches("];").trim()
}

fn is_part_of_trace(line: &str) -> bool {
    line.starts_with('\t') || line.starts_with("Caused by: ")
}

fn rejection(reason: &str) -> Cause {
    let reason = first_line(reason).trim().trim_start_matches("Error: ");
    if let Some(library) = reason.strip_prefix("Could not find agent library ") {
        return Cause::missing_library(file_name(before(library, " ")));
    }
    if reason.contains("Out of space in CodeCache") {
        return Cause::full_code_cache();
    }
    let conflict = starts_with_any(reason, &["Conflicting collector", "Multiple garbage collectors"]);
    let key = if conflict { "Multiple garbage collectors selected".to_owned() } else { template(reason) };
    Cause::shared(FailureKind::VmStartUp, key).titled(reason)
}
