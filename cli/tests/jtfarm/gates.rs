//! Gates and baselines.
