//! Provokes a test's races: pauses and collections at its lines, and stalls of its threads and processes.
//!
//! Lines are reached by rewriting a copy of the test's classes, which leaves the JIT and debuggers as they are
//! and needs no JVM option. [`Instrument`] is the way in. This crate starts no process and knows nothing of jtreg.

mod class_file;
mod draw;
mod instrument;
mod observation;
mod patch;
mod probe;
mod program;
mod rewrite;
mod source;
mod stall;
mod tasks;

pub use instrument::{Armed, CannotDisturb, Effect, Instrument, RunEnd};
pub use program::SourcePath;
