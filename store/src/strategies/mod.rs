//! The rows in which strategies' states are kept.

mod bisect;
mod compare;
mod format_1;
mod search;
#[cfg(test)]
mod tests;

use jtfarm_model::StrategyState;
use prost::{Message, Oneof};

pub use self::format_1::from_format_1;
use crate::rows::{FromRow, ToRow};
use crate::{Result, StoreError};

/// A field can be added under a new tag. This is raised when one that is there changes its meaning.
const VERSION: u32 = 1;

#[derive(Message)]
struct StrategyRow {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(oneof = "KindRow", tags = "2, 3, 4")]
    kind: Option<KindRow>,
}

#[derive(Oneof)]
enum KindRow {
    #[prost(message, tag = "2")]
    Compare(compare::CompareRow),
    #[prost(message, tag = "3")]
    Bisect(bisect::BisectRow),
    #[prost(message, boxed, tag = "4")]
    Search(Box<search::SearchRow>),
}

pub fn encode(state: &StrategyState) -> Vec<u8> {
    let kind = match state {
        StrategyState::Compare(state) => KindRow::Compare(state.to_row()),
        StrategyState::Bisect(state) => KindRow::Bisect(state.to_row()),
        StrategyState::Search(state) => KindRow::Search(Box::new(state.to_row())),
    };
    StrategyRow { version: VERSION, kind: Some(kind) }.encode_to_vec()
}

pub fn decode(row: &[u8]) -> Result<StrategyState> {
    let StrategyRow { version, kind } = StrategyRow::decode(row).map_err(damaged)?;
    if version > VERSION {
        return Err(StoreError::Refused(format!(
            "a question's saved state has version {version}, and this jtfarm reads version {VERSION}; upgrade jtfarm"
        )));
    }
    Ok(match kind.ok_or_else(|| damaged("it is of no known kind"))? {
        KindRow::Compare(row) => StrategyState::Compare(FromRow::from_row(row)?),
        KindRow::Bisect(row) => StrategyState::Bisect(FromRow::from_row(row)?),
        KindRow::Search(row) => StrategyState::Search(FromRow::from_row(*row)?),
    })
}

fn damaged(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a question's saved state cannot be read: {cause}"))
}
