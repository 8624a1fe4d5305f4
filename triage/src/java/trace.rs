//! Finds and reads printed stack traces.

use super::frame::{Frame, simple_name};
use crate::text::{after, before, first_line, head, lines_at, rfind, starts_with_any};

/// The JVM's own default limit.
const MOST_FRAMES: usize = 1024;
const MOST_CAUSES: usize = 32;
/// jtreg prints this right after the trace of the exception that failed the test.
const VERDICT: &str = "JavaTest Message: Test threw exception";

/// An exception and its causes, outermost first. Never empty.
#[derive(Clone, Debug)]
pub struct Trace<'a> {
    chain: Vec<Throwable<'a>>,
}

#[derive(Clone, Debug)]
pub struct Throwable<'a> {
    pub class: &'a str,
    /// The first line of the message that is not blank.
    pub message: &'a str,
    pub frames: Vec<Frame<'a>>,
    /// The lines that it was read from.
    pub raw: &'a str,
}

impl<'a> Trace<'a> {
    /// The trace of the exception that the status names, and the text before it. Tests print
    /// exceptions that they expect, so no other will do; failing that, the status is all there is.
    pub fn of_status(thrown: &'a str, stderr: &'a str) -> (Self, &'a str) {
        let named = Throwable::from_header(thrown);
        let stderr = rfind(stderr, VERDICT).map_or(stderr, |at| &stderr[..at]);
        let wanted: String = letters(thrown).take(200).collect();
        let (mut exact, mut same_class) = (None, None);
        for (start, line) in lines_at(stderr) {
            if named.class.is_empty() || starts_with_any(line, &["\t", "Caused by: ", "STATUS:"]) {
                continue;
            }
            // The test may have left its last line unfinished.
            let Some(column) = line.find(named.class) else { continue };
            same_class = Some(start + column);
            // jtreg puts a message on one line and mangles what is not ASCII.
            if letters(&line[column..]).zip(wanted.chars()).all(|(seen, wanted)| seen == wanted) {
                exact = same_class;
            }
        }
        match exact.or(same_class) {
            Some(at) => (Self::read(&stderr[at..]), &stderr[..at]),
            None => (Self { chain: vec![named] }, stderr),
        }
    }

    /// The last exception that ended a `main` thread.
    pub fn uncaught(text: &'a str) -> Option<Self> {
        const MARKER: &str = "Exception in thread \"main\" ";
        Self::starting(&text[rfind(text, MARKER)? + MARKER.len()..])
    }

    /// The trace that `text` starts with.
    pub fn starting(text: &'a str) -> Option<Self> {
        is_header(first_line(text)).then(|| Self::read(text))
    }

    pub fn first_in(text: &'a str) -> Option<Self> {
        lines_at(text).find(|(_, line)| is_header(line)).map(|(at, _)| Self::read(&text[at..]))
    }

    /// The last trace that has frames.
    pub fn last_in(text: &'a str) -> Option<Self> {
        let (mut pending, mut last) = (None, None);
        for (at, line) in lines_at(text) {
            if pending.is_none() && is_header(line) {
                pending = Some(at);
            } else if line.starts_with("\tat ") {
                last = pending.take().or(last);
            }
        }
        last.or(pending).map(|at| Self::read(&text[at..]))
    }

    /// Each trace that has frames, with the text before it.
    pub fn all_in(text: &'a str) -> impl Iterator<Item = (&'a str, Self)> {
        let mut pending = None;
        lines_at(text).filter_map(move |(at, line)| {
            if line.starts_with("\tat ") {
                return pending.take().map(|start| (&text[..start], Self::read(&text[start..])));
            }
            let uncaught = line.strip_prefix("Exception in thread \"").and_then(|rest| after(rest, "\" "));
            let header = uncaught.unwrap_or(line);
            if is_header(header) {
                pending = Some(at + line.len() - header.len());
            }
            None
        })
    }

    pub fn of(throwable: Throwable<'a>) -> Self {
        Self { chain: vec![throwable] }
    }

    pub fn outermost(&self) -> &Throwable<'a> {
        &self.chain[0]
    }

    pub fn root(&self) -> &Throwable<'a> {
        &self.chain[self.chain.len() - 1]
    }

    /// The root cause first, then its wrappers.
    pub fn outwards(&self) -> impl Iterator<Item = &Throwable<'a>> {
        self.chain.iter().rev()
    }

    fn read(mut text: &'a str) -> Self {
        let mut chain: Vec<Throwable> = Vec::new();
        loop {
            let throwable = Throwable::read(text, chain.last().map_or(&[], |wrapper| &wrapper.frames));
            let rest = &text[throwable.raw.len()..];
            chain.push(throwable);
            match rest.strip_prefix("Caused by: ") {
                Some(cause) if chain.len() < MOST_CAUSES && !cause.starts_with("[CIRCULAR") => text = cause,
                _ => return Self { chain },
            }
        }
    }
}

impl<'a> Throwable<'a> {
    pub fn from_header(header: &'a str) -> Self {
        let header = first_line(header);
        let (class, message) = header.split_once(':').unwrap_or((header, ""));
        Self { class: head(class.trim(), 300), message: message.trim(), frames: Vec::new(), raw: header }
    }

    /// The class without its package.
    pub fn name(&self) -> &'a str {
        simple_name(self.class)
    }

    /// Reads up to the next cause or the end of the trace.
    fn read(text: &'a str, wrapper_frames: &[Frame<'a>]) -> Self {
        let mut this = Self { raw: text, ..Self::from_header(text) };
        let (mut in_frames, mut in_suppressed) = (false, false);
        for (at, line) in lines_at(text).skip(1) {
            let ended = if in_suppressed { line.is_empty() } else { in_frames && !line.starts_with('\t') };
            if ended || starts_with_any(line, &["Caused by: ", "JavaTest Message:"]) {
                this.raw = &text[..at];
                break;
            }
            in_suppressed |= line.starts_with("\tSuppressed: ");
            if in_suppressed {
                continue;
            }
            if let Some(frame) = Frame::parse(line) {
                in_frames = true;
                this.frames.push(frame);
            } else if let Some(count) =
                after(line, "\t... ").and_then(|rest| before(rest, " more").parse().ok())
            {
                in_frames = true;
                let room = MOST_FRAMES.saturating_sub(this.frames.len());
                this.frames
                    .extend(wrapper_frames[wrapper_frames.len().saturating_sub(count)..].iter().take(room));
            } else if !in_frames && this.message.is_empty() && first_line_has_colon(text) {
                this.message = line.trim();
            }
        }
        this
    }
}

/// A header without a colon has no message, so the lines under it are not one.
fn first_line_has_colon(text: &str) -> bool {
    first_line(head(text, 400)).contains(':')
}

/// Whether a line starts with the name of an exception's class.
fn is_header(line: &str) -> bool {
    let class = before(head(line, 300), ":").trim_end();
    class.chars().all(|letter| letter.is_alphanumeric() || "._$".contains(letter))
        && class.contains(['.', '$'])
        && ["Exception", "Error", "Failure", "Throwable", "Failed"]
            .iter()
            .any(|word| simple_name(class).contains(word))
}

fn letters(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(char::is_ascii_alphanumeric)
}
