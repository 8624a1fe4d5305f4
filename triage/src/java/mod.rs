//! Failures that end in a Java exception, and the test frameworks that wrap them.

pub mod exception;
mod frame;
pub mod gtest;
pub mod ir;
pub mod methods;
mod trace;

pub use frame::{Frame, Origin, is_plumbing};
pub use trace::{Throwable, Trace};
