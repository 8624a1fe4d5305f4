//! Knows what javac reads for a test, and compiles the test as jtreg would.
//!
//! [`Inputs`] gives the key under which a test's classes are cached. It is worked out from the sources
//! alone, so it costs no JVM and is the same on every machine. [`Compiler`] makes the classes of a test
//! whose build is of the common kind, from the cached classes of single source files where it can.

mod archive;
mod build;
mod class_files;
mod compiler;
mod graph;
mod inputs;
mod javac;
mod names;
mod sources;
#[cfg(test)]
mod tests;
mod toolchain;

pub use self::class_files::{Class, ClassFiles, is_class};
pub use self::compiler::Compiler;
pub use self::inputs::{Inputs, is_own};
pub use self::sources::Sources;
pub use self::toolchain::Toolchain;
