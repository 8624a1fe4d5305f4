//! Tests that print what went wrong, carry on, and at last fail with words that fit any cause.

use std::collections::BTreeSet;

use jtfarm_model::{FailureKind, test_stem};

use crate::cause::{Cause, first_and_more};
use crate::java::{Trace, exception};
use crate::template::{assertion_template, template};
use crate::text::{after, find, from_line_of, head, last_lines, pattern};
use crate::{FailedRun, PROBE, Version, exit_code, shared};

/// What `nsk.share.Log` and the native agents of vmTestbase put before each line of a complaint.
const COMPLAINT: &str = "# ERROR: ";
/// A test that fails in a loop prints the same few traces over and over.
const MOST_TRACES: usize = 200;
const MOST_COMPLAINT_LINES: usize = 200;

/// What the test printed before it threw such words as `Some tests failed`. `earlier` is the error stream up to there.
pub fn behind_exception(run: &FailedRun, thrown: &Trace, earlier: &str) -> Option<Cause> {
    if !is_stock(thrown.root().message, run.test) {
        return None;
    }
    reason(&exception::cause(thrown), run.test, &[earlier, run.stdout])
}

/// What the test printed before it called `exit` with a code that means failure.
pub fn behind_exit(run: &FailedRun, code: Option<i64>) -> Option<Cause> {
    let code = code.unwrap_or(1);
    if code == 0 || exit_code::is_signal(code) || ["compile", "build", PROBE].contains(&run.action) {
        return None;
    }
    reason(&exit_code::cause(code).shown_by(run.status), run.test, &[run.stderr, run.stdout])
}

/// The reason that one of `streams` gives for the `ending`.
pub fn reason(ending: &Cause, test: &str, streams: &[&str]) -> Option<Cause> {
    // Later JDKs throw where earlier ones exit with 97, so a complaint's id leaves out the ending.
    if let Some(cause) = streams.iter().find_map(|stream| first_complaint(stream, test)) {
        return Some(cause.shown_by(&ending.lines));
    }
    let cause = printed_traces(streams, test)
        .or_else(|| streams.iter().find_map(|stream| line_above_listed_stack(stream, ending.kind)))
        .or_else(|| streams.iter().find_map(|stream| first_line_of_failure(stream, test, ending.kind)))?;
    // What looks like a reason may be noise, which must not join the test's different endings.
    let endings = ending.key.iter().filter(|_| !cause.across_tests).collect::<Vec<_>>();
    Some(cause.and(endings).shown_by(&ending.lines))
}

/// Whether a message only says that something failed, or how many things did.
pub fn is_stock(message: &str, test: &str) -> bool {
    const FAILING: &[&str] =
        &["fail", "fails", "failed", "failure", "failures", "failing", "error", "errors"];
    const FILLING: &str = "a above are at below case cases check checks code count detail details detected \
        during encountered err execution exit for found had has have in info information is java least log logs \
        message messages more n number occured occurred of one or out output passed please previous result \
        results run s see some status stderr stdout subtest subtests system test testcase testcases tests the \
        there total unexpected was were with";
    let template = template(message);
    let words = template.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_failing = |word: &str| FAILING.iter().any(|known| known.eq_ignore_ascii_case(word));
    let is_filling = |word: &str| FILLING.split(' ').any(|known| known.eq_ignore_ascii_case(word));
    words.clone().any(is_failing)
        && words.clone().all(|word| is_failing(word) || is_filling(word) || word == test_stem(test))
}

/// The first one, since the rest often follow from it.
fn first_complaint(output: &str, test: &str) -> Option<Cause> {
    let lines =
        from_line_of(output, find(output, COMPLAINT)?).lines().filter_map(|line| after(line, COMPLAINT));
    let is_telling = |line: &&str| line.contains(char::is_alphabetic) && !is_stock(line, test);
    let lines: Vec<_> = lines.skip_while(|line| !is_telling(line)).take(MOST_COMPLAINT_LINES).collect();
    let (first, text) = (lines.first()?.trim(), lines.join("\n"));
    // `Log.complain` prints an exception under its own line of words.
    if let Some((_, trace)) = Trace::all_in(&text).next().filter(|(before, _)| before.lines().count() <= 1) {
        return Some(shared::exception(&trace, test, Version::Current));
    }
    let message = match lines.get(1) {
        Some(next) if first.ends_with(':') => format!("{first} {}", next.trim()),
        _ => first.to_owned(),
    };
    let cause = printed_line(&message, FailureKind::BareExit);
    Some(cause.shown_by_lines(output.lines().filter(|line| line.contains(COMPLAINT)).take(12)))
}

/// All of them, so that a trace that the test always prints cannot hide the one that matters.
fn printed_traces(streams: &[&str], test: &str) -> Option<Cause> {
    let traces = streams.iter().flat_map(|stream| Trace::all_in(stream).take(MOST_TRACES));
    let (mut keys, mut causes) = (BTreeSet::new(), Vec::new());
    for (before, trace) in traces {
        let announcement = last_lines(before, 1).pop().unwrap_or("");
        let is_repeat =
            trace.root().class == "nsk.share.TestFailure" && announcement.contains("failure analysis");
        if is_repeat || calls_it_expected(announcement) || calls_it_expected(trace.outermost().message) {
            continue;
        }
        let cause = match trace.root().message {
            "Stack trace" => dumped_stack(&trace, announcement),
            _ => shared::exception(&trace, test, Version::Current),
        };
        if keys.insert(cause.key.clone()) {
            causes.push(cause);
        }
    }
    let first = causes.first()?;
    if causes.len() == 1 {
        return causes.pop();
    }
    let cause = Cause::local(FailureKind::Exception, "").titled(first_and_more(&first.title, causes.len()));
    let shown = causes.iter().flat_map(|cause| cause.lines.lines().take(8));
    Some(cause.shown_by_lines(shown).and(keys.into_iter().flatten()))
}

/// Many of the JDK's tests count a failed check, print the values that differ, and call `Thread.dumpStack`.
/// The values can be anything, so the check's line stands for them.
fn dumped_stack(trace: &Trace, announcement: &str) -> Cause {
    let cause = exception::described(trace, "");
    let title = format!("A check failed{}", exception::place(trace));
    let lines = Cause { lines: String::new(), ..cause.clone() }.shown_by(announcement).shown_by(&cause.lines);
    lines.titled(title)
}

/// The scaffold of the JDK's debugger tests prints a failed check's words, and then its own stack without a heading.
fn line_above_listed_stack(output: &str, kind: FailureKind) -> Option<Cause> {
    let stack =
        pattern!(r"(?m)^\tat (?:java\.base/)?java\.lang\.Thread\.getStackTrace\(").find(output)?.start();
    let line = last_lines(&output[..stack], 1).pop().filter(|line| !line.starts_with('\t'))?;
    // Later versions of it start each line with the time.
    let words = pattern!(r"(?-u)^\[\d+ms\] ").replace(head(line, 1024), "");
    Some(printed_line(&words, kind).shown_by(line).shown_by_lines(output[stack..].lines().take(6)))
}

fn first_line_of_failure(output: &str, test: &str, kind: FailureKind) -> Option<Cause> {
    let failure = pattern!(
        r"(?x-u)
        ^ [\s*\#>!\[-]* (?i: (?:test\ )?fail(?:ed|ure)? | error | unexpected | wrong | incorrect | mismatch ) \b
        | \b (?: FAIL | FAILED | ERROR | failed ) \b
        | \b (?i:expected) \b (?u:.)* \b (?i: but | got | actual ) \b"
    );
    // A JVM's refusal to start is no reason here, since the test has gone on after it.
    let harmless = pattern!(
        r"(?x-u)
        ^ (?: \tat\  | exec\ \[ | STATUS: | JavaTest\ Message ) | \b (?i: passed | ok | warning ) \b
        | Could\ not\ create\ the\ Java | A\ fatal\ exception\ has | occurred\ during\ initialization"
    );
    let mut lines = output.lines().map(|line| head(line, 1024));
    let line = lines.find(|line| {
        failure.is_match(line)
            && !harmless.is_match(line)
            && !calls_it_expected(line)
            && !is_stock(line, test)
    })?;
    Some(printed_line(line, kind).shown_by(line).shown_by_lines(lines.take(6)))
}

fn printed_line(line: &str, kind: FailureKind) -> Cause {
    shared::lack_of_machine(line).unwrap_or_else(|| Cause::local(kind, assertion_template(line)))
}

/// Whether a line says that an error was what the test wanted.
fn calls_it_expected(line: &str) -> bool {
    let line = head(line, 1024);
    let wanted = pattern!(
        r"(?ix-u) \b as\ expected \b | \b expected\ \w*(?:exception|error|failure) | [(\[]expected[)\]]
        | ^\s* (?:(?:got|caught)\ )? expected:? \s*$ | \b (?:got|caught)\ (?:the\ )?expected \b | \b ignor(?:ed|ing) \b"
    );
    wanted.is_match(line) && !pattern!(r"(?i-u)\b(?:not|no|but|instead|missing)\b|n't\b").is_match(line)
}
