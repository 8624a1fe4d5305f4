//! The saved state of `hunt` and `minimize`.

use std::collections::BTreeMap;

use jtfarm_model::{
    FailedTrials, Measuring, SearchArm, SearchState, ShrinkState, Subset, TargetFailure, Trials,
};
use prost::Message;

use crate::rows::{self, FromRow, Malformed, ToRow, same_fields};

#[derive(Message)]
pub struct SearchRow {
    #[prost(message, repeated, tag = "1")]
    arms: Vec<ArmRow>,
    #[prost(uint64, tag = "2")]
    combinations: u64,
    #[prost(string, repeated, tag = "3")]
    side_effects: Vec<String>,
    #[prost(message, optional, tag = "4")]
    shrink: Option<ShrinkRow>,
    #[prost(message, repeated, tag = "5")]
    found: Vec<rows::Reproducer>,
}

#[derive(Message)]
struct ArmRow {
    #[prost(uint32, tag = "1")]
    base: u32,
    #[prost(string, optional, tag = "2")]
    group: Option<String>,
    #[prost(message, required, tag = "3")]
    variation: rows::Variation,
    #[prost(message, optional, tag = "4")]
    trials: Option<TrialsRow>,
    #[prost(uint32, tag = "5")]
    wanted: u32,
}

#[derive(Message)]
struct ShrinkRow {
    #[prost(uint32, tag = "1")]
    base: u32,
    #[prost(message, repeated, tag = "2")]
    parts: Vec<rows::Variation>,
    #[prost(message, required, tag = "3")]
    target: TargetRow,
    #[prost(message, repeated, tag = "4")]
    tried: Vec<SubsetRow>,
    #[prost(uint32, tag = "5")]
    best: u32,
    #[prost(uint64, tag = "6")]
    chosen_on: u64,
    #[prost(message, optional, tag = "7")]
    measuring: Option<MeasuringRow>,
    #[prost(message, repeated, tag = "8")]
    shortened: Vec<ShortenedRow>,
}

#[derive(Message)]
struct ShortenedRow {
    #[prost(uint32, tag = "1")]
    millis: u32,
    #[prost(message, required, tag = "2")]
    trials: TrialsRow,
}

#[derive(Message)]
struct SubsetRow {
    #[prost(uint32, repeated, tag = "1")]
    parts: Vec<u32>,
    #[prost(message, required, tag = "2")]
    trials: TrialsRow,
}

#[derive(Message)]
struct MeasuringRow {
    #[prost(uint64, tag = "1")]
    runs: u64,
    #[prost(message, required, tag = "2")]
    fresh: TrialsRow,
    #[prost(message, optional, tag = "3")]
    control: Option<TrialsRow>,
}

#[derive(Message)]
struct TrialsRow {
    #[prost(uint32, tag = "1")]
    cell: u32,
    #[prost(uint64, tag = "2")]
    count: u64,
    #[prost(btree_map = "string, message", tag = "3")]
    failures: BTreeMap<String, FailuresRow>,
}

#[derive(PartialEq, Message)]
struct FailuresRow {
    #[prost(uint64, tag = "1")]
    count: u64,
    #[prost(uint32, tag = "2")]
    ordinal: u32,
    #[prost(message, optional, tag = "3")]
    strain: Option<rows::Strain>,
    #[prost(message, optional, tag = "4")]
    disturbed: Option<rows::Disturbed>,
}

#[derive(Message)]
struct TargetRow {
    #[prost(string, tag = "1")]
    signature: String,
    #[prost(bool, tag = "2")]
    is_pattern: bool,
}

impl ToRow<SearchRow> for SearchState {
    fn to_row(&self) -> SearchRow {
        SearchRow {
            arms: self.arms.to_row(),
            combinations: self.combinations.to_row(),
            side_effects: self.side_effects.iter().cloned().collect(),
            shrink: self.shrink.to_row(),
            found: self.found.to_row(),
        }
    }
}

impl FromRow<SearchRow> for SearchState {
    fn from_row(row: SearchRow) -> Result<Self, Malformed> {
        Ok(Self {
            arms: FromRow::from_row(row.arms)?,
            combinations: FromRow::from_row(row.combinations)?,
            side_effects: row.side_effects.into_iter().collect(),
            shrink: FromRow::from_row(row.shrink)?,
            found: FromRow::from_row(row.found)?,
        })
    }
}

same_fields!(SearchArm => ArmRow { base, group, variation, trials, wanted });

impl ToRow<ShrinkRow> for ShrinkState {
    fn to_row(&self) -> ShrinkRow {
        ShrinkRow {
            base: self.base.to_row(),
            parts: self.parts.to_row(),
            target: self.target.to_row(),
            tried: self.tried.to_row(),
            best: self.best as u32,
            chosen_on: self.chosen_on.to_row(),
            shortened: self.shortened.to_row(),
            measuring: self.measuring.to_row(),
        }
    }
}

impl FromRow<ShrinkRow> for ShrinkState {
    fn from_row(row: ShrinkRow) -> Result<Self, Malformed> {
        Ok(Self {
            base: FromRow::from_row(row.base)?,
            parts: FromRow::from_row(row.parts)?,
            target: FromRow::from_row(row.target)?,
            tried: FromRow::from_row(row.tried)?,
            best: row.best as usize,
            chosen_on: FromRow::from_row(row.chosen_on)?,
            shortened: FromRow::from_row(row.shortened)?,
            measuring: FromRow::from_row(row.measuring)?,
        })
    }
}

impl ToRow<SubsetRow> for (Subset, Trials) {
    fn to_row(&self) -> SubsetRow {
        let (parts, trials) = self;
        SubsetRow { parts: parts.iter().map(|&part| part as u32).collect(), trials: trials.to_row() }
    }
}

impl FromRow<SubsetRow> for (Subset, Trials) {
    fn from_row(row: SubsetRow) -> Result<Self, Malformed> {
        Ok((row.parts.into_iter().map(|part| part as usize).collect(), FromRow::from_row(row.trials)?))
    }
}

impl ToRow<ShortenedRow> for (u32, Trials) {
    fn to_row(&self) -> ShortenedRow {
        ShortenedRow { millis: self.0, trials: self.1.to_row() }
    }
}

impl FromRow<ShortenedRow> for (u32, Trials) {
    fn from_row(row: ShortenedRow) -> Result<Self, Malformed> {
        Ok((row.millis, FromRow::from_row(row.trials)?))
    }
}

same_fields!(Measuring => MeasuringRow { runs, fresh, control });
same_fields!(Trials => TrialsRow { cell, count, failures });
same_fields!(FailedTrials => FailuresRow { count, ordinal, strain, disturbed });
same_fields!(TargetFailure => TargetRow { signature, is_pattern });
