//! A cause as the readers of each format describe it, and how it becomes a signature.

use jtfarm_model::text::{printable, shorten};
use jtfarm_model::{FailureKind, Signature};

use crate::VERSION;
use crate::text::head;

const TITLE_CHARACTERS: usize = 200;
const MOST_LINES: usize = 40;
const MOST_BYTES: usize = 3 * 1024;
const LINE_CHARACTERS: usize = 300;

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: FailureKind,
    /// Whether the same key in another test is the same cause.
    pub across_tests: bool,
    /// With the kind and perhaps the test, all that the id is made from.
    pub key: Vec<String>,
    pub title: String,
    pub lines: String,
    pub crashed: bool,
    /// A process aborted, and no report says why.
    pub is_unexplained_abort: bool,
}

impl Cause {
    /// A cause that groups across tests. Its title starts as its key.
    pub fn shared(kind: FailureKind, key: impl Into<String>) -> Self {
        let title: String = key.into();
        Self {
            kind,
            across_tests: true,
            key: vec![title.clone()],
            title,
            lines: String::new(),
            crashed: false,
            is_unexplained_abort: false,
        }
    }

    /// A cause that belongs to one test. Its title starts as its key.
    pub fn local(kind: FailureKind, key: impl Into<String>) -> Self {
        Self { across_tests: false, ..Self::shared(kind, key) }
    }

    /// Whatever was being generated when the space ran out is chance, so there is one such cause.
    pub fn full_code_cache() -> Self {
        Self::shared(FailureKind::CodeCacheFull, "The code cache is full")
    }

    pub fn missing_library(library: &str) -> Self {
        Self::shared(FailureKind::MissingNativeLibrary, library)
            .titled(format!("Native library {library} was not found; give jtreg -nativepath"))
    }

    pub fn and(mut self, parts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.key.extend(parts.into_iter().map(Into::into));
        self
    }

    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    pub fn crashing(self) -> Self {
        Self { crashed: true, ..self }
    }

    pub fn of_kind(self, kind: FailureKind) -> Self {
        Self { kind, ..self }
    }

    /// Adds raw lines from the start of `text`, as far as there is room.
    pub fn shown_by(self, text: &str) -> Self {
        self.shown_by_lines(text.lines())
    }

    pub fn shown_by_lines<'a>(mut self, lines: impl IntoIterator<Item = &'a str>) -> Self {
        let room = MOST_LINES.saturating_sub(self.lines.lines().count());
        for line in lines.into_iter().flat_map(str::lines).filter(|line| !line.trim().is_empty()).take(room) {
            let line = shorten(line.trim_end(), LINE_CHARACTERS);
            if self.lines.len() + line.len() >= MOST_BYTES {
                break;
            }
            if !self.lines.is_empty() {
                self.lines.push('\n');
            }
            self.lines.push_str(&line);
        }
        self
    }

    pub fn sign(self, test: &str) -> Signature {
        let file = if self.across_tests { "" } else { test.split(['#', '?']).next().unwrap_or(test) };
        let kind = self.kind.to_string();
        let mut hasher = blake3::Hasher::new();
        for part in [kind.as_str(), file].into_iter().chain(self.key.iter().map(String::as_str)) {
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part.as_bytes());
        }
        let title = printable(head(self.title.trim(), 8 * TITLE_CHARACTERS));
        Signature {
            id: hasher.finalize().to_hex()[..12].to_owned(),
            kind: self.kind,
            title: if title.is_empty() { kind } else { shorten(&title, TITLE_CHARACTERS) },
            lines: self.lines,
            version: VERSION,
            former: None,
        }
    }
}

/// The first of several things, and how many others there are.
pub fn first_and_more(first: &str, count: usize) -> String {
    match count {
        0 | 1 => first.to_owned(),
        _ => format!("{} (and {} more)", shorten(first, TITLE_CHARACTERS - 20), count - 1),
    }
}
