//! One test's entry in a console log, turned back into the sections of its .jtr file.
//!
//! Unlike that file, an entry does not give the lengths of the streams, and a test can print lines that look
//! like their headings. The order in which jtreg prints the streams tells which are real.

use jtfarm_jtreg::jtr::Section;
use jtfarm_jtreg::status::Status;
use memchr::memmem;

use crate::text::{after, find, first_line, rfind};

/// Of a longer entry, this much of its start and up to as much of its end is kept. By default jtreg cuts
/// each stream to 100 KB.
const KEPT_BYTES: usize = 8 << 20;
const ACTION: &str = "ACTION: ";
/// The second line of an action.
const REASON: &str = "REASON: ";
const HEADINGS: [&str; 8] =
    ["messages:", "configuration:", "rerun:", "direct:", "STDOUT:", "STDERR:", "stdout:", "stderr:"];

#[derive(Default)]
pub struct Entry {
    start: String,
    end: String,
    /// The status on the last line, if that looks like the start of an action.
    action_heading: Option<Status>,
    last_action: Option<Status>,
}

impl Entry {
    pub fn push(&mut self, line: &str) {
        let heading = std::mem::replace(&mut self.action_heading, action_in(line).map(|(_, status)| status));
        if heading.is_some() && line.starts_with(REASON) {
            self.last_action = heading;
        }
        let line = Some(line.trim_ascii_end()).filter(|trimmed| HEADINGS.contains(trimmed)).unwrap_or(line);
        let text = if self.start.len() < KEPT_BYTES { &mut self.start } else { &mut self.end };
        text.push_str(line);
        text.push('\n');
        if self.end.len() > KEPT_BYTES {
            self.drop_middle();
        }
    }

    /// Keeps the headings of what it drops, so that the rest stays in its own streams.
    fn drop_middle(&mut self) {
        let half = memchr::memchr(b'\n', &self.end.as_bytes()[KEPT_BYTES / 2..]).unwrap_or(0);
        let rest = self.end.split_off(KEPT_BYTES / 2 + half + 1);
        for line in std::mem::replace(&mut self.end, rest).lines() {
            let is_heading = line.starts_with(ACTION) || line.starts_with(REASON) || HEADINGS.contains(&line);
            if is_heading && self.start.len() < 2 * KEPT_BYTES {
                self.start.extend([line, "\n"]);
            }
        }
    }

    /// Whether a test would have this result after the actions so far.
    pub fn agrees_with(&self, result: &Status) -> bool {
        self.last_action.as_ref().is_none_or(|last| last == result)
    }

    pub fn into_sections(self) -> Vec<Section> {
        let text = self.start + &self.end;
        let starts = memmem::find_iter(text.as_bytes(), ACTION).filter(|&at| starts_line(&text, at));
        let has_reason = |&at: &usize| after(&text[at..], "\n").is_some_and(|rest| rest.starts_with(REASON));
        let actions: Vec<_> = starts
            .filter(has_reason)
            .filter_map(|at| Some((at, action_in(first_line(&text[at..]))?)))
            .collect();
        let ends = actions.iter().skip(1).map(|(at, _)| *at).chain([text.len()]);
        let section = |((start, (name, status)), end): (&(usize, (&str, Status)), usize)| {
            // jtreg ends each action with a line break of its own.
            let body = text[*start..end].strip_suffix('\n').unwrap_or_default();
            Section { name: (*name).to_owned(), streams: streams_in(body), status: Some(status.clone()) }
        };
        actions.iter().zip(ends).map(section).collect()
    }
}

/// Reads `ACTION: main -- Failed. reason`.
fn action_in(line: &str) -> Option<(&str, Status)> {
    let (name, status) = line.strip_prefix(ACTION)?.split_once(" -- ")?;
    Some((name, Status::parse(status)?))
}

fn streams_in(action: &str) -> Vec<(String, String)> {
    let Some(mut rest) = after(action, "\nmessages:\n") else { return Vec::new() };
    let (mut streams, mut heading) = (Vec::new(), "messages:");
    let mut unused = HEADINGS[1..].to_vec();
    loop {
        let next = match heading {
            "messages:" | "configuration:" | "rerun:" => first_heading(rest, &unused),
            "STDOUT:" if unused.contains(&"STDERR:") => {
                end_of_stdout(rest).or_else(|| last_heading(rest, &unused))
            }
            _ => last_heading(rest, &unused),
        };
        let name = match heading {
            "STDOUT:" => "System.out",
            "STDERR:" => "System.err",
            _ => heading.trim_end_matches(':'),
        };
        let text = &rest[..next.map_or(rest.len(), |(at, _)| at)];
        if name == "messages" && text.contains("\nMode: othervm") {
            // Only an agent's JVM has streams of these names.
            unused.retain(|it| !["stdout:", "stderr:", "direct:"].contains(it));
        }
        streams.push((name.to_owned(), text.to_owned()));
        let Some((at, found)) = next else { return streams };
        unused.retain(|it| *it != found);
        (heading, rest) = (found, &rest[at + found.len() + 1..]);
    }
}

/// Where `heading` ends a line. It does not start one if the stream before it lacks its last line break.
fn places<'a>(text: &'a str, heading: &'a str) -> impl Iterator<Item = usize> + 'a {
    memmem::find_iter(text.as_bytes(), heading).filter(|at| text[at + heading.len()..].starts_with('\n'))
}

fn starts_line(text: &str, at: usize) -> bool {
    at == 0 || text[..at].ends_with('\n')
}

/// After a stream that jtreg itself has written.
fn first_heading(text: &str, unused: &[&'static str]) -> Option<(usize, &'static str)> {
    let mut ends = memchr::memchr_iter(b'\n', text.as_bytes()).filter(|&end| text[..end].ends_with(':'));
    let heading_before = |end: usize| {
        let heading = *unused.iter().find(|heading| text[..end].ends_with(*heading))?;
        Some((end - heading.len(), heading)).filter(|&(at, _)| starts_line(text, at))
    };
    ends.find_map(heading_before)
}

/// After a stream that a test has written, where the real heading comes after any that the test has printed.
fn last_heading(text: &str, unused: &[&'static str]) -> Option<(usize, &'static str)> {
    let last = |heading: &&'static str| Some((places(text, heading).last()?, *heading));
    unused.iter().filter(|heading| **heading != "configuration:").filter_map(last).min()
}

/// Tests that show a child's output print both headings, so each `STDOUT:` of theirs takes one `STDERR:`.
fn end_of_stdout(text: &str) -> Option<(usize, &'static str)> {
    // TestNG closes its report, which is on standard output, with these words.
    let least = rfind(text, "\nTotal tests run: ").filter(|&at| find(&text[at..], "STDERR:\n").is_some());
    let candidates: Vec<_> = places(text, "STDERR:").collect();
    let mut imitations = places(text, "STDOUT:").peekable();
    let mut open = 0_usize;
    let mut unpaired = candidates.iter().copied().filter(|&at| {
        while imitations.next_if(|&opening| opening < at).is_some() {
            open += 1;
        }
        let is_paired = open > 0;
        open = open.saturating_sub(1);
        !is_paired && least.is_none_or(|least| at > least)
    });
    let first = unpaired.next().or(candidates.last().copied())?;
    let mut whole_line = || unpaired.find(|&at| starts_line(text, at)).unwrap_or(first);
    Some((if starts_line(text, first) { first } else { whole_line() }, "STDERR:"))
}
