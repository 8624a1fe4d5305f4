//! Takes off a line what a CI system has added to it: colours, hidden notes, and a prefix such as a time stamp.

use std::borrow::Cow;

use crate::text::pattern;

/// A log that was copied from a web page also has no-break spaces in place of some spaces. That page, or
/// `gh run view --log`, may have put something printable in place of each escape character.
pub fn as_plain_text(line: &str) -> Cow<'_, str> {
    let bytes = line.as_bytes();
    if memchr::memchr3(0x1b, 0xa0, b'^', bytes).is_none() && memchr::memchr2(0xe2, 0xef, bytes).is_none() {
        return line.into();
    }
    // Jenkins keeps its notes in the log as concealed text.
    let escape = pattern!(
        r"(?x) \x1b\[8mha:[^\x1b]*\x1b\[0m | \x1b\[[0-9;:?]*[A-Za-z] | \x1b\([A-Z]
        | (?: \^\[ | \u{241b} | \u{fffd} ) \[ [0-9;]* [mK]"
    );
    escape.replace_all(line, "").replace('\u{a0}', " ").into()
}

/// GitHub and Azure put this between the time and a line that one of their problem matchers has matched.
pub fn without_annotation(line: &str) -> &str {
    line.strip_prefix("##[error]").or_else(|| line.strip_prefix("##[warning]")).unwrap_or(line)
}

/// What stands before jtreg's words on one line, and so in the same shape on those that follow.
///
/// Learning it from the log serves every format of time stamp and every tag of a job or a step.
#[derive(Clone, Debug, Default)]
pub struct Prefix {
    shape: Vec<Part>,
    /// The spaces and tabs at its end. Any more than these are the line's own.
    gap: String,
}

#[derive(Clone, Copy, Debug)]
enum Part {
    /// Any letters and digits.
    Word,
    Mark(u8),
}

impl Prefix {
    /// `None` if the text looks like the start of a sentence.
    pub fn of(text: &str) -> Option<Self> {
        let stamp = text.trim_end_matches([' ', '\t']);
        let last_word = stamp.rsplit([' ', '\t']).next().unwrap_or("");
        let is_prefix = stamp.is_empty()
            || last_word.contains(|it: char| it.is_ascii_digit())
            || last_word.ends_with([']', '|', '>', ')'])
            || text.ends_with('\t')
            || pattern!(r"(?-u)\d\]?(?: +(?:[AP]M|UTC|[A-Z]{2}T|[ACEW]E[SD]T|INFO|-))+$").is_match(stamp);
        if !is_prefix || text.len() > 512 {
            return None;
        }
        let (mut shape, mut rest) = (Vec::new(), stamp.as_bytes());
        while let [first, ..] = rest {
            let word = word_length(rest);
            match first {
                _ if word > 0 => shape.push(Part::Word),
                b' ' | b'\t' => {}
                _ => shape.push(Part::Mark(*first)),
            }
            rest = &rest[word.max(1)..];
        }
        Some(Self { shape, gap: text[stamp.len()..].to_owned() })
    }

    /// A line of another shape stays whole.
    pub fn strip<'a>(&self, line: &'a str) -> &'a str {
        let mut rest = line.as_bytes();
        for part in &self.shape {
            // Numbers are often padded to a width.
            rest = rest.trim_ascii_start();
            let length = match part {
                Part::Word => word_length(rest),
                Part::Mark(mark) => usize::from(rest.first() == Some(mark)),
            };
            if length == 0 {
                return line;
            }
            rest = &rest[length..];
        }
        let rest = &line[line.len() - rest.len()..];
        // An empty line may have lost the gap.
        rest.strip_prefix(&self.gap).unwrap_or(if self.gap.starts_with(rest) { "" } else { line })
    }
}

/// Bytes outside ASCII count as letters, so that a word ends at the end of a character.
fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).count()
}
