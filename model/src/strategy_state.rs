//! What a strategy needs in order to go on after a restart.

pub type StrategyState = String;
