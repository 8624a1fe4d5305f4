//! Reads output of any length in bounded memory.

use std::collections::VecDeque;

const MAX_LINE_BYTES: usize = 1 << 20;

/// The start and the end of a stream.
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    total: u64,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: limit / 2, total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    pub fn into_text(mut self) -> String {
        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        if left_out > 0 {
            let note = format!("\n[{left_out} bytes left out; -J-Djavatest.maxOutputSize=N keeps more]\n");
            self.head.extend(note.as_bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

/// Finds the lines that start with a prefix, even in the part of a stream that is not kept.
pub struct LineWatcher {
    prefix: Vec<u8>,
    /// The present line so far, or `None` once it is known not to match.
    line: Option<Vec<u8>>,
}

impl LineWatcher {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.into(), line: Some(Vec::new()) }
    }

    pub fn push(&mut self, bytes: &[u8], found: &mut impl FnMut(String)) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            self.extend(&bytes[start..end]);
            if let Some(line) = self.line.replace(Vec::new()).filter(|line| line.starts_with(&self.prefix)) {
                found(String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line)).into_owned());
            }
            start = end + 1;
        }
        self.extend(&bytes[start..]);
    }

    fn extend(&mut self, part: &[u8]) {
        let Some(line) = &mut self.line else { return };
        if self.prefix.iter().skip(line.len()).zip(part).all(|(wanted, byte)| wanted == byte) {
            line.extend(&part[..part.len().min(MAX_LINE_BYTES - line.len())]);
        } else {
            self.line = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_how_the_stream_is_cut() {
        let stream = b"STATUS:one\r\nxSTATUS:no\nSTAT\n\nSTATUS:two\n";
        for size in 1..stream.len() {
            let (mut capture, mut watcher, mut lines) =
                (Capture::new(8), LineWatcher::new("STATUS:"), Vec::new());
            for part in stream.chunks(size) {
                capture.push(part);
                watcher.push(part, &mut |line| lines.push(line));
            }
            assert_eq!(lines, ["STATUS:one", "STATUS:two"]);
            assert_eq!(
                capture.into_text(),
                "STAT\n[32 bytes left out; -J-Djavatest.maxOutputSize=N keeps more]\ntwo\n"
            );
        }
    }
}
