//! Signatures of written samples, of damaged samples, and of real failures under real jtreg.

mod archives;
mod consoles;
mod crashes;
mod exceptions;
mod former_ids;
mod frameworks;
mod inputs;
mod partial_crashes;
mod properties;
mod real_jtreg;
mod sample;
mod shared_causes;
mod statuses;
mod stock_endings;
mod xml;
