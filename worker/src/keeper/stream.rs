//! Reads one output pipe of a process: keeps its start and end, finds its marked lines, and forwards it.

use jtfarm_jtreg::observer::Observed;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::Message;
use super::capture::{Capture, LineWatcher};
use super::serve::say;

/// What is sent to the worker as it comes.
pub enum Forwarding {
    Nothing,
    /// It is a test's own stream.
    All(Forwarder),
    /// It is jtreg's, with the lines of its observer among its own.
    Observed(LineWatcher),
}

/// Sends the bytes of one stream to the worker, as text.
pub struct Forwarder {
    /// As a .jtr file names it.
    stream: &'static str,
    /// The start of a character whose other bytes have yet to be read.
    undecoded: Vec<u8>,
}

impl Forwarder {
    pub fn new(stream: &'static str) -> Self {
        Self { stream, undecoded: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.undecoded.extend(bytes);
        let unfinished = self.undecoded.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let whole = self.undecoded.drain(..self.undecoded.len() - unfinished);
        forward(None, self.stream, String::from_utf8_lossy(whole.as_slice()).into_owned());
    }
}

fn forward(test: Option<&str>, stream: &str, text: String) {
    // A worker that is gone is noticed at the next request.
    let _ = say(&Message::Output { test: test.map(str::to_owned), stream: stream.to_owned(), text });
}

pub struct Stream {
    pipe: pipe::Receiver,
    capture: Capture,
    watcher: Option<LineWatcher>,
    forwarding: Forwarding,
}

impl Stream {
    /// Lines that start with `prefix` are watched for.
    pub fn new(pipe: pipe::Receiver, limit: usize, prefix: Option<&str>, forwarding: Forwarding) -> Self {
        Self { pipe, capture: Capture::new(limit), watcher: prefix.map(LineWatcher::new), forwarding }
    }

    /// Safe to cancel and call again.
    pub async fn drain(&mut self, mut found: impl FnMut(String)) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = self.pipe.read(&mut buffer).await {
            self.push(&buffer[..length], &mut found);
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.push(b"\n", &mut found);
        }
    }

    fn push(&mut self, bytes: &[u8], found: &mut impl FnMut(String)) {
        let mut keep = |bytes: &[u8]| {
            self.capture.push(bytes);
            if let Some(watcher) = &mut self.watcher {
                watcher.push(bytes, found);
            }
        };
        match &mut self.forwarding {
            Forwarding::Nothing => keep(bytes),
            Forwarding::All(forwarder) => {
                keep(bytes);
                forwarder.push(bytes);
            }
            // The observer's lines are not kept, since a secret that they have cut up could not be found in them.
            Forwarding::Observed(lines) => lines.push(bytes, &mut |line| match Observed::parse(&line) {
                Some(Observed { test, stream, text }) => forward(Some(test), stream, text),
                None => keep(format!("{line}\n").as_bytes()),
            }),
        }
    }

    pub fn into_text(self) -> String {
        self.capture.into_text()
    }
}
