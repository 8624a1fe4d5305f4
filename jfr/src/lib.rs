//! Reads, audits and compares JFR recordings from JDK 8u262 through 26, plain or gzipped.
//!
//! This crate knows nothing of the farm. Recordings are untrusted: reading takes time in proportion
//! to the uncompressed size and a bounded amount of memory, and damage is part of the result
//! ([`Contents::damage`]) rather than an error. Each result displays as text fit for a terminal,
//! without a final newline.

mod audit;
mod contents;
mod diff;
mod format;
mod salvage;
mod summary;
mod tally;
mod text;

use std::fs::File;
use std::io;
use std::path::Path;

pub use audit::{AbsentEntry, Audit};
pub use contents::{Contents, Damage, DamageKind};
pub use diff::{Diff, DiffResult, Difference, Spread, diff};
use format::Source;
pub use salvage::salvage;
pub use summary::{Compilation, CompilerTotals, Gc, Safepoints, Summary, Timings};
pub use tally::Tally;

/// Looks for references to absent constant-pool entries, and for damage.
///
/// # Errors
///
/// If the file cannot be read, or, with [`io::ErrorKind::InvalidData`], if it does not begin like a
/// recording in a supported format. An empty file is a truncated recording.
pub fn check(path: impl AsRef<Path>) -> io::Result<Audit> {
    Audit::read(Source::File(&File::open(path)?))
}

/// [`check`] for a recording in memory.
pub fn check_bytes(recording: &[u8]) -> io::Result<Audit> {
    Audit::read(Source::Memory(recording))
}

/// Gathers event counts and GC, compilation, safepoint and hot-method figures. Fails as [`check`] does.
pub fn summarize(path: impl AsRef<Path>) -> io::Result<Summary> {
    Summary::read(Source::File(&File::open(path)?))
}

/// [`summarize`] for a recording in memory.
pub fn summarize_bytes(recording: &[u8]) -> io::Result<Summary> {
    Summary::read(Source::Memory(recording))
}
