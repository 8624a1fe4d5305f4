//! The saved state of `bisect`.

use itertools::Itertools;
use jtfarm_model::stats::Sample;
use jtfarm_model::{Attempt, BisectState, Claim, Confirmation};
use prost::{Enumeration, Message};

use super::damaged;
use crate::{Result, StoreError};

#[derive(Message)]
pub struct BisectRow {
    #[prost(message, repeated, tag = "1")]
    builds: Vec<SampleRow>,
    #[prost(uint32, repeated, tag = "2")]
    asked: Vec<u32>,
    #[prost(double, tag = "3")]
    error_spent: f64,
    #[prost(message, optional, tag = "4")]
    attempt: Option<AttemptRow>,
}

#[derive(Message)]
struct AttemptRow {
    #[prost(enumeration = "ClaimRow", tag = "1")]
    claim: i32,
    #[prost(uint32, tag = "2")]
    older: u32,
    #[prost(uint32, tag = "3")]
    newer: u32,
    #[prost(message, required, tag = "4")]
    older_runs: SampleRow,
    #[prost(message, required, tag = "5")]
    newer_runs: SampleRow,
    #[prost(double, tag = "6")]
    error: f64,
    #[prost(double, tag = "7")]
    wealth: f64,
}

#[derive(Clone, Copy, Debug, Enumeration)]
enum ClaimRow {
    Rise = 0,
    NoRise = 1,
}

#[derive(Message)]
struct SampleRow {
    #[prost(uint64, tag = "1")]
    failures: u64,
    #[prost(uint64, tag = "2")]
    trials: u64,
}

impl From<&BisectState> for BisectRow {
    fn from(state: &BisectState) -> Self {
        Self {
            builds: state.builds.iter().copied().map_into().collect(),
            asked: state.asked.iter().copied().collect(),
            error_spent: state.error_spent,
            attempt: state.attempt.map(Into::into),
        }
    }
}

impl TryFrom<BisectRow> for BisectState {
    type Error = StoreError;

    fn try_from(row: BisectRow) -> Result<Self> {
        Ok(Self {
            builds: row.builds.into_iter().map_into().collect(),
            asked: row.asked.into(),
            error_spent: row.error_spent,
            attempt: row.attempt.map(TryInto::try_into).transpose()?,
        })
    }
}

impl From<Attempt> for AttemptRow {
    fn from(Attempt { confirmation, error, wealth }: Attempt) -> Self {
        let claim = match confirmation.claim {
            Claim::Rise => ClaimRow::Rise,
            Claim::NoRise => ClaimRow::NoRise,
        };
        Self {
            claim: claim.into(),
            older: confirmation.older,
            newer: confirmation.newer,
            older_runs: confirmation.older_runs.into(),
            newer_runs: confirmation.newer_runs.into(),
            error,
            wealth,
        }
    }
}

impl TryFrom<AttemptRow> for Attempt {
    type Error = StoreError;

    fn try_from(row: AttemptRow) -> Result<Self> {
        let confirmation = Confirmation {
            claim: match ClaimRow::try_from(row.claim).map_err(damaged)? {
                ClaimRow::Rise => Claim::Rise,
                ClaimRow::NoRise => Claim::NoRise,
            },
            older: row.older,
            newer: row.newer,
            older_runs: row.older_runs.into(),
            newer_runs: row.newer_runs.into(),
        };
        Ok(Self { confirmation, error: row.error, wealth: row.wealth })
    }
}

impl From<Sample> for SampleRow {
    fn from(Sample { failures, trials }: Sample) -> Self {
        Self { failures, trials }
    }
}

impl From<SampleRow> for Sample {
    fn from(SampleRow { failures, trials }: SampleRow) -> Self {
        Self { failures, trials }
    }
}
