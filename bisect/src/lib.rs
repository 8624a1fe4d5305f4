//! Where in a history a failure began or ended, when a bad build fails only by chance.
//!
//! [`Posterior`] weighs the evidence. [`Search`] uses it to choose which commit to build and which to run.
//! This crate knows nothing of git, processes or clocks.

mod groups;
mod history;
mod posterior;
mod prior;
mod search;

pub use history::{Commit, Direction, History, Suspicion};
pub use posterior::Posterior;
pub use prior::{Prior, Rates};
pub use search::{Building, CERTAINTY, Costs, Estimate, Finding, Runs, Search};
