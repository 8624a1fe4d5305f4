//! The failing methods of TestNG and JUnit tests, as jtreg's runners report them.

use std::collections::BTreeMap;

use jtfarm_model::FailureKind;

use super::frame::simple_name;
use super::{Frame, Throwable, Trace, exception};
use crate::cause::{Cause, first_and_more};
use crate::text::{after, before, find, lines_at, starts_with_any};
use crate::{FailedRun, Version, shared};

/// `package.Class.method`, and what it threw.
type Failed<'a> = (String, Option<Trace<'a>>);

/// The set of failing methods, if `thrown` is only a runner's summary of them.
pub fn cause(run: &FailedRun, thrown: &Trace, version: Version) -> Option<Cause> {
    let summary = thrown.outermost().message;
    let failed = if summary.starts_with("JUnit test failure") {
        [junit_platform, junit_summary, junit_4, junit_container]
            .into_iter()
            .map(|read| read(run.stderr))
            .find(|failed| !failed.is_empty())?
    } else if starts_with_any(summary, &["config failures: ", "failures: "]) {
        testng(run.stdout)
    } else {
        return None;
    };
    if let Some(cause) = version.if_current(|| one_shared_cause(&failed, run.test)) {
        return Some(cause);
    }
    // Sorted and without repeats, since the order and the number of invocations vary.
    let mut causes = BTreeMap::new();
    for (method, trace) in failed {
        let cause =
            trace.map_or_else(|| Cause::local(FailureKind::Exception, "failed"), |it| exception::cause(&it));
        causes.entry((method, cause.key.clone())).or_insert(cause);
    }
    let ((method, _), first) = causes.first_key_value()?;
    if first.across_tests && causes.values().all(|cause| cause.key == first.key) {
        return Some(first.clone());
    }
    let method = simple_name(method);
    let title = first_and_more(&format!("{method}: {}", first.title), causes.len());
    let lines_each = if causes.len() == 1 { usize::MAX } else { 9 };
    let shown = causes.iter().flat_map(|((method, _), cause)| {
        [method.as_str()].into_iter().chain(cause.lines.lines().take(lines_each))
    });
    let key = causes.keys().flat_map(|(method, key)| [method].into_iter().chain(key));
    Some(Cause::local(FailureKind::TestMethods, "").titled(title).shown_by_lines(shown).and(key))
}

/// The cause that all of the methods have, if other tests can have it too.
fn one_shared_cause(failed: &[Failed], test: &str) -> Option<Cause> {
    let mut causes =
        failed.iter().map(|(_, trace)| Some(shared::exception(trace.as_ref()?, test, Version::Current)));
    let first = causes.next()?.filter(|cause| cause.across_tests)?;
    causes.all(|cause| cause.is_some_and(|cause| cause.key == first.key)).then_some(first)
}

/// Cuts `text` into pieces that each start with a line that `opens`.
fn records(text: &str, opens: impl Fn(&str) -> bool) -> Vec<&str> {
    let starts: Vec<_> = lines_at(text).filter(|(_, line)| opens(line)).map(|(at, _)| at).collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    starts.iter().zip(ends).map(|(&start, end)| &text[start..end]).collect()
}

/// jtreg 8 puts `[time] ` before each line of a report.
fn without_time(line: &str) -> &str {
    let is_time = |time: &str| time.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    let split = line.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    split.filter(|(time, _)| is_time(time)).map_or(line, |(_, rest)| rest)
}

/// `test a.B.c(arguments): failure`, and then the trace. Arguments can span lines.
fn testng(stdout: &str) -> Vec<Failed<'_>> {
    fn method(line: &str) -> Option<&str> {
        let line = without_time(line);
        let (name, _) = line.strip_prefix("test ").or(line.strip_prefix("config "))?.split_once('(')?;
        (name.contains('.') && !name.contains(' ')).then_some(name)
    }
    let failure = |record| {
        let report = after(after(record, "): failure")?, "\n").unwrap_or("");
        let trace = Trace::starting(report).or_else(|| Trace::last_in(report));
        Some((method(record)?.to_owned(), trace))
    };
    records(stdout, |line| method(line).is_some()).into_iter().filter_map(failure).collect()
}

/// `STARTED`, the trace, and then `FAILED a.B::c 'name'`.
fn junit_platform(stderr: &str) -> Vec<Failed<'_>> {
    let mut failed = Vec::new();
    let mut start = 0;
    for (at, line) in lines_at(stderr) {
        let line = without_time(line);
        if let Some(rest) = line.strip_prefix("FAILED     ") {
            failed.push((before(rest, " ").replace("::", "."), Trace::last_in(&stderr[start..at])));
        }
        if starts_with_any(line, &["STARTED    ", "FAILED     "]) {
            start = at;
        }
    }
    failed
}

/// The platform's own summary, which early versions of jtreg 7 print.
fn junit_summary(stderr: &str) -> Vec<Failed<'_>> {
    const OPENING: &str = "MethodSource [className = '";
    let failure = |record| {
        let class = before(after(record, OPENING)?, "'");
        let method = before(after(record, "methodName = '")?, "'");
        let report = after(record, "=> ")?;
        let frames =
            report.lines().skip(1).take_while(|line| line.starts_with("    ")).filter_map(Frame::parse_bare);
        let thrown = Throwable { frames: frames.collect(), raw: report, ..Throwable::from_header(report) };
        Some((format!("{class}.{method}"), Some(Trace::of(thrown))))
    };
    records(stderr, |line| line.trim_start().starts_with(OPENING)).into_iter().filter_map(failure).collect()
}

/// jtreg 6: `JavaTest Message: JUnit Failure: method[parameters](a.B): message`, and then the trace.
fn junit_4(stderr: &str) -> Vec<Failed<'_>> {
    const OPENING: &str = "JavaTest Message: JUnit Failure: ";
    let failure = |record| {
        let (method, class) = before(after(record, OPENING)?, "): ").rsplit_once('(')?;
        Some((format!("{class}.{}", before(method, "[")), Trace::first_in(record)))
    };
    records(stderr, |line| line.starts_with(OPENING)).into_iter().filter_map(failure).collect()
}

/// A class whose set-up failed gets a trace and no `FAILED` line.
fn junit_container(stderr: &str) -> Vec<Failed<'_>> {
    let report = find(stderr, "JavaTest Message: JUnit Platform Failure").map_or("", |at| &stderr[..at]);
    Trace::last_in(report).map(|trace| ("set-up".to_owned(), Some(trace))).into_iter().collect()
}
