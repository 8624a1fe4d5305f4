//! The binary, as users call it, with real jtreg and real JVMs.

mod agents;
mod answers;
mod bad_input;
mod caching;
mod campaigns;
mod chaos;
mod containment;
mod damage;
mod derivation;
mod evidence;
mod experiment;
mod fidelity;
mod gates;
mod history;
mod lab;
mod limits;
mod make_test;
mod matrix;
mod operations;
mod ownership;
mod remote;
mod requires;
mod shared_farm;
mod sick_workers;
mod streams;
mod verdicts;
