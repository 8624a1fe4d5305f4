//! Finds jtreg's results in a console log of any length, among whatever else a build has printed.
//!
//! With `-verbose:fail,error` or `-verbose:all` a result is an entry from `TEST:` to `TEST RESULT:`. Plain
//! `-verbose` gives a test's name and status, and `-verbose:summary` only its name and verdict.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use jtfarm_jtreg::jtr::{Jtr, Section, split_name};
use jtfarm_jtreg::status::{Status, StatusKind};

use super::ci_marks::{Prefix, as_plain_text, without_annotation};
use super::console_entry::Entry;
use super::results::Detail;
use crate::text::{number_after, pattern, starts_with_any};

/// The rest of a longer line is left out.
const MOST_LINE_BYTES: u64 = 1 << 20;
const MOST_UNFINISHED: usize = 20;
/// jtreg prints this line before the first entry, and after each.
const RULE: &str = "--------------------------------------------------";

/// What a log says apart from its results.
#[derive(Default)]
pub struct Log {
    pub is_of_jtreg: bool,
    /// The tests whose entries have no end.
    pub unfinished: Vec<String>,
    /// Harnesses repeat jtreg's closing totals, so only the largest count can be relied on.
    pub most_failures_in_totals: u64,
}

type Add<'a> = &'a mut dyn FnMut(&Jtr, Detail) -> io::Result<()>;

pub fn read(mut content: impl BufRead, add: Add) -> io::Result<Log> {
    let mut reader = Reader { state: State::Between, follows_rule: false, log: Log::default(), add };
    let mut bytes = Vec::new();
    while content.by_ref().take(MOST_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        if !bytes.ends_with(b"\n") {
            content.skip_until(b'\n')?;
        }
        // Checking is several times as fast as replacing.
        let line = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
        reader.take(as_plain_text(&line).trim_end_matches(['\n', '\r']))?;
        bytes.clear();
    }
    if let State::Inside(entry) = std::mem::replace(&mut reader.state, State::Between) {
        reader.end(*entry)?;
    }
    Ok(reader.log)
}

enum State {
    Between,
    /// The last line named a test that has finished, so this one has its status.
    BeforeStatus(String, Prefix),
    /// The last line looked like the start of an entry.
    AfterHeading(String, Prefix),
    Inside(Box<OpenEntry>),
}

struct OpenEntry {
    test: String,
    prefix: Prefix,
    entry: Entry,
    /// It is not in the brief format, which has only the actions' times.
    is_in_full: bool,
    /// What the last line gave as the result. A test can print such a line too, but not the rule under it.
    result: Option<Status>,
}

struct Reader<'a> {
    state: State,
    follows_rule: bool,
    log: Log,
    add: Add<'a>,
}

impl Reader<'_> {
    fn take(&mut self, line: &str) -> io::Result<()> {
        let is_rule = line.trim_ascii_end().ends_with(RULE);
        self.state = match std::mem::replace(&mut self.state, State::Between) {
            State::Between => self.between(line)?,
            State::BeforeStatus(test, prefix) => match Status::parse(prefix.strip(line)) {
                Some(status) => {
                    self.add(test, status, Vec::new(), Detail::StatusOnly).map(|()| State::Between)?
                }
                None => self.between(line)?,
            },
            State::AfterHeading(test, prefix) if continues_heading(prefix.strip(line)) => {
                let is_in_full = !line.contains("TEST RESULT: ") && !line.trim_end().ends_with(" seconds");
                let open = OpenEntry { test, prefix, entry: Entry::default(), is_in_full, result: None };
                self.inside(Box::new(open), line)?
            }
            State::AfterHeading(..) => self.between(line)?,
            State::Inside(open)
                if is_rule && open.result.is_some() || self.follows_rule && is_heading(line) =>
            {
                self.end(*open)?;
                self.between(line)?
            }
            State::Inside(open) => self.inside(open, line)?,
        };
        self.follows_rule = is_rule;
        Ok(())
    }

    fn between(&mut self, line: &str) -> io::Result<State> {
        let Some((prefix, marker, rest)) = split_at_marker(line) else { return Ok(State::Between) };
        if marker == "Test results: " {
            let count = |word| number_after(&rest.replace(',', ""), word).unwrap_or(0).max(0) as u64;
            self.log.is_of_jtreg |=
                starts_with_any(rest, &["passed: ", "failed: ", "error: ", "no tests selected"]);
            let failures = count("failed").saturating_add(count("error"));
            self.log.most_failures_in_totals = self.log.most_failures_in_totals.max(failures);
            return Ok(State::Between);
        }
        if !is_test_name(rest) {
            return Ok(State::Between);
        }
        let verdict = match marker {
            "TEST: " => return Ok(State::AfterHeading(rest.to_owned(), prefix)),
            "runner finished test: " => return Ok(State::BeforeStatus(rest.to_owned(), prefix)),
            _ if rest.contains(' ') => return Ok(State::Between),
            "Passed: " => StatusKind::Passed,
            "FAILED: " => StatusKind::Failed,
            _ => StatusKind::Error,
        };
        let status = Status::new(verdict, "The log gives no reason");
        self.add(rest.to_owned(), status, Vec::new(), Detail::VerdictOnly).map(|()| State::Between)
    }

    fn inside(&mut self, mut open: Box<OpenEntry>, line: &str) -> io::Result<State> {
        let line = without_annotation(open.prefix.strip(line));
        open.result = line.strip_prefix("TEST RESULT: ").and_then(Status::parse);
        // Another process may print between the result and the rule.
        if open.result.as_ref().is_some_and(|result| open.entry.agrees_with(result)) {
            return self.end(*open).map(|()| State::Between);
        }
        open.entry.push(line);
        Ok(State::Inside(open))
    }

    fn end(&mut self, open: OpenEntry) -> io::Result<()> {
        let sections = open.entry.into_sections();
        let of_action = || sections.last()?.status.clone().filter(|it| it.verdict != StatusKind::Passed);
        if open.result.is_none() && !sections.is_empty() && self.log.unfinished.len() < MOST_UNFINISHED {
            self.log.is_of_jtreg = true;
            self.log.unfinished.push(open.test.clone());
        }
        let Some(status) = open.result.or_else(of_action) else { return Ok(()) };
        // A test whose description is wrong has no actions, and then its status is all that there is.
        let is_whole = !sections.is_empty() || open.is_in_full;
        self.add(
            open.test,
            status,
            sections,
            if is_whole { Detail::ConsoleWithOutput } else { Detail::StatusOnly },
        )
    }

    fn add(
        &mut self,
        test: String,
        status: Status,
        sections: Vec<Section>,
        detail: Detail,
    ) -> io::Result<()> {
        self.log.is_of_jtreg = true;
        (self.add)(&Jtr { properties: HashMap::from([("test".to_owned(), test)]), sections, status }, detail)
    }
}

/// A line of jtreg's as the prefix before it, the words that it starts with, and the rest.
fn split_at_marker(line: &str) -> Option<(Prefix, &str, &str)> {
    let marker =
        pattern!("TEST: |Passed: |FAILED: |Error:  |runner finished test: |Test results: ").find(line)?;
    Some((Prefix::of(&line[..marker.start()])?, marker.as_str(), line[marker.end()..].trim_end()))
}

fn is_heading(line: &str) -> bool {
    split_at_marker(line).is_some_and(|(_, marker, test)| marker == "TEST: " && is_test_name(test))
}

fn continues_heading(line: &str) -> bool {
    line.trim().is_empty()
        || starts_with_any(line, &["TEST JDK: ", "JDK under test: ", "ACTION: ", "TEST RESULT: "])
        || line.trim_end().ends_with(" seconds")
}

pub fn is_test_name(name: &str) -> bool {
    [".java", ".sh", ".html", ".jasm", ".jcod"].iter().any(|ending| split_name(name).0.ends_with(ending))
}
