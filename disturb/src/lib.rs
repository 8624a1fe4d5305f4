//! Provokes a test's races: pauses and collections at its lines, and stalls of its threads and processes.
//!
//! Lines are reached by rewriting a copy of the test's classes, which leaves the JIT and debuggers as they are
//! and needs no JVM option. Those of the JDK are rewritten in the same way, and patched into their modules.
//! [`Instrument`] is the way in. This crate starts no process and knows nothing of jtreg.

mod armed;
mod class_file;
mod draw;
mod frame_check;
mod instrument;
mod jdk_classes;
mod line_texts;
mod observation;
mod patch;
mod probe;
mod program;
mod rewrite;
mod scope;
mod source;
mod source_file;
mod stall;
mod tasks;
mod test_classes;
mod ticker;

pub use armed::{Armed, Effect, RunEnd};
pub use instrument::{CannotDisturb, Instrument};
pub use jdk_classes::JdkClasses;
pub use test_classes::SourcePath;
