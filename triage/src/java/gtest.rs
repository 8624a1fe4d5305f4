//! HotSpot's native unit tests, which one jtreg test runs together.

use std::collections::BTreeSet;

use jtfarm_model::FailureKind;

use super::Trace;
use crate::FailedRun;
use crate::cause::{Cause, first_and_more};
use crate::text::{after, before, find, first_line, rfind};

const STARTED: &str = "[ RUN      ] ";
const FAILED: &str = "[  FAILED  ] ";

pub fn failed_cases(run: &FailedRun, thrown: &Trace) -> Option<Cause> {
    let summary = summary(thrown)?;
    // The exception's list is whole even when jtreg has cut the output.
    let mut cases: BTreeSet<String> = match after(summary, "the failed tests: [") {
        Some(list) => before(list, "]").split(", ").map(|case| case.replace("::", ".")).collect(),
        None => run.stdout.lines().filter_map(|line| line.strip_prefix(FAILED)).map(case_name).collect(),
    };
    // The closing count is printed as if it were a case.
    cases.retain(|case| case.contains('.'));
    let first = cases.first()?;
    let report = find(run.stdout, &format!("{STARTED}{first}")).map_or("", |at| &run.stdout[at..]);
    let cause = Cause::local(FailureKind::Gtest, "")
        .titled(first_and_more(&format!("gtest {first} failed"), cases.len()))
        .shown_by(summary)
        .shown_by(before(report, FAILED));
    Some(cause.and(cases))
}

/// The case that was running when the launcher died.
pub fn unfinished_case(run: &FailedRun, thrown: &Trace) -> Option<Cause> {
    let summary = summary(thrown)?;
    let report = &run.stdout[rfind(run.stdout, STARTED)?..];
    let title = format!("gtest {} did not finish", case_name(&report[STARTED.len()..]));
    (!report.contains("[       OK ]"))
        .then(|| Cause::local(FailureKind::Gtest, title).shown_by(summary).shown_by(report))
}

fn summary<'a>(thrown: &Trace<'a>) -> Option<&'a str> {
    Some(thrown.root().message).filter(|message| message.starts_with("gtest execution failed"))
}

fn case_name(text: &str) -> String {
    before(first_line(text), " ").trim_end_matches(',').to_owned()
}
