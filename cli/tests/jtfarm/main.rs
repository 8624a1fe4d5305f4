//! The binary, as users call it, with real jtreg and real JVMs.

mod bad_input;
mod caching;
mod campaigns;
mod chaos;
mod containment;
mod evidence;
mod fidelity;
mod lab;
mod matrix;
mod remote;
mod shared_farm;
mod verdicts;
