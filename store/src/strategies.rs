//! The rows in which strategies' states are kept.

use jtfarm_model::StrategyState;

use crate::{Result, StoreError};

pub fn encode(state: &StrategyState) -> Vec<u8> {
    serde_json::to_vec(state).expect("a state can be encoded")
}

pub fn decode(row: &[u8]) -> Result<StrategyState> {
    serde_json::from_slice(row).map_err(|error| StoreError::Damaged(error.to_string()))
}
