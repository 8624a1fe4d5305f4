//! Signatures of written samples, of damaged samples, and of real failures under real jtreg.

mod crashes;
mod exceptions;
mod frameworks;
mod properties;
mod real_jtreg;
mod sample;
mod statuses;
