//! The vocabulary of jtfarm: campaigns, matrices, leases, outcomes and statistics.
//!
//! This crate does no I/O and knows neither the wire format nor the runtime.

mod access;
mod campaign;
mod conditions;
mod disturbance;
mod failure;
mod former;
mod history;
mod ids;
mod inquiry;
mod jtreg_options;
mod keep;
mod lease;
mod memory;
mod option;
mod outcome;
mod plan;
mod report;
mod rule;
mod state;
pub mod stats;
mod strategy_state;
pub mod text;
mod waiting;
mod worker;

pub use access::*;
pub use campaign::*;
pub use conditions::*;
pub use disturbance::*;
pub use failure::*;
pub use former::*;
pub use history::*;
pub use ids::*;
pub use inquiry::*;
pub use jtreg_options::*;
pub use keep::*;
pub use lease::*;
pub use option::*;
pub use outcome::*;
pub use plan::*;
pub use report::*;
pub use rule::*;
pub use state::*;
pub use strategy_state::*;
pub use waiting::*;
pub use worker::*;
