//! Searching and slicing of output that may be megabytes long.

use memchr::memmem;

/// The offset of the first `needle`. Several times as fast as `str::find` on long text.
pub fn find(text: &str, needle: &str) -> Option<usize> {
    memmem::find(text.as_bytes(), needle.as_bytes())
}

pub fn rfind(text: &str, needle: &str) -> Option<usize> {
    memmem::rfind(text.as_bytes(), needle.as_bytes())
}

pub fn contains_any(text: &str, needles: &[&str]) -> bool {
    needles.iter().any(|needle| text.contains(needle))
}

pub fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// All that follows the first `marker`.
pub fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    find(text, marker).map(|at| &text[at + marker.len()..])
}

/// All that comes before the first `marker`; everything if there is none.
pub fn before<'a>(text: &'a str, marker: &str) -> &'a str {
    text.split_once(marker).map_or(text, |(start, _)| start)
}

/// The rest of the line that has the first `marker`.
pub fn field<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    after(text, marker).map(|rest| first_line(rest).trim())
}

/// The integer that follows the first `marker`.
pub fn number_after(text: &str, marker: &str) -> Option<i64> {
    let rest = after(text, marker)?.trim_start_matches([':', ' ', '=', '[']);
    let sign = usize::from(rest.starts_with('-'));
    let digits = rest[sign..].bytes().take_while(u8::is_ascii_digit).count();
    rest[..sign + digits].parse().ok()
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or("")
}

/// The text from the start of the line that holds offset `at`.
pub fn from_line_of(text: &str, at: usize) -> &str {
    &text[text[..at].rfind('\n').map_or(0, |newline| newline + 1)..]
}

/// Each line, with the offset at which it starts.
pub fn lines_at(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| {
        let start = std::mem::replace(next, *next + line.len());
        Some((start, line.trim_end_matches(['\n', '\r'])))
    })
}

/// The last `count` lines that are not blank.
pub fn last_lines(text: &str, count: usize) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(count).collect();
    lines.reverse();
    lines
}

/// At most the first `bytes` bytes.
pub fn head(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rev().find(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// A regular expression that is compiled when this place is first reached.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(crate) use pattern;
