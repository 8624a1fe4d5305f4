//! The saved state of `bisect`.

use jtfarm_model::{Attempt, BisectState};
use prost::Message;

use crate::rows::{self, FromRow, Malformed, ToRow, same_fields};

#[derive(Message)]
pub struct BisectRow {
    #[prost(message, repeated, tag = "1")]
    builds: Vec<rows::Sample>,
    #[prost(uint32, repeated, tag = "2")]
    asked: Vec<u32>,
    #[prost(double, tag = "3")]
    error_spent: f64,
    #[prost(message, optional, tag = "4")]
    attempt: Option<AttemptRow>,
}

#[derive(Message)]
struct AttemptRow {
    #[prost(message, required, tag = "1")]
    confirmation: rows::Confirmation,
    #[prost(double, tag = "2")]
    error: f64,
    #[prost(double, tag = "3")]
    wealth: f64,
}

impl ToRow<BisectRow> for BisectState {
    fn to_row(&self) -> BisectRow {
        BisectRow {
            builds: self.builds.to_row(),
            asked: self.asked.iter().copied().collect(),
            error_spent: self.error_spent.to_row(),
            attempt: self.attempt.to_row(),
        }
    }
}

impl FromRow<BisectRow> for BisectState {
    fn from_row(row: BisectRow) -> Result<Self, Malformed> {
        Ok(Self {
            builds: FromRow::from_row(row.builds)?,
            asked: row.asked.into(),
            error_spent: FromRow::from_row(row.error_spent)?,
            attempt: FromRow::from_row(row.attempt)?,
        })
    }
}

same_fields!(Attempt => AttemptRow { confirmation, error, wealth });
