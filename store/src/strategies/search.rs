//! The saved state of `hunt` and `minimize`.

use itertools::Itertools;
use jtfarm_model::{
    CellId, Conditions, FailedTrials, Measuring, SearchArm, SearchState, ShrinkState, Strain, Subset,
    TargetFailure, Trials, Variation,
};
use prost::{Message, Oneof};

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
}

#[derive(Message)]
struct ArmRow {
    #[prost(uint32, tag = "1")]
    base: u32,
    #[prost(string, optional, tag = "2")]
    group: Option<String>,
    #[prost(message, required, tag = "3")]
    variation: VariationRow,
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
    parts: Vec<VariationRow>,
    #[prost(string, tag = "3")]
    signature: String,
    #[prost(bool, tag = "4")]
    is_pattern: bool,
    #[prost(message, repeated, tag = "5")]
    tried: Vec<SubsetRow>,
    #[prost(uint32, tag = "6")]
    best: u32,
    #[prost(uint64, tag = "7")]
    chosen_on: u64,
    #[prost(message, optional, tag = "8")]
    measuring: Option<MeasuringRow>,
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
    #[prost(message, repeated, tag = "3")]
    failures: Vec<FailuresRow>,
}

#[derive(Message)]
struct FailuresRow {
    #[prost(string, tag = "1")]
    signature: String,
    #[prost(uint64, tag = "2")]
    count: u64,
    #[prost(uint32, tag = "3")]
    ordinal: u32,
    #[prost(oneof = "StrainRow", tags = "4, 5")]
    strain: Option<StrainRow>,
}

#[derive(Oneof)]
enum StrainRow {
    #[prost(uint32, tag = "4")]
    TimeMillis(u32),
    #[prost(message, tag = "5")]
    Resources(()),
}

#[derive(Message)]
struct VariationRow {
    #[prost(string, repeated, tag = "1")]
    flags: Vec<String>,
    #[prost(uint32, tag = "2")]
    cpus: u32,
    #[prost(uint32, tag = "3")]
    load: u32,
    #[prost(uint32, tag = "4")]
    oversubscribe: u32,
    #[prost(bool, tag = "5")]
    idle: bool,
    #[prost(uint32, tag = "6")]
    memory_mib: u32,
}

impl From<&SearchState> for SearchRow {
    fn from(state: &SearchState) -> Self {
        Self {
            arms: state.arms.iter().map_into().collect(),
            combinations: state.combinations,
            side_effects: state.side_effects.iter().cloned().collect(),
            shrink: state.shrink.as_ref().map(Into::into),
        }
    }
}

impl From<SearchRow> for SearchState {
    fn from(row: SearchRow) -> Self {
        Self {
            arms: row.arms.into_iter().map_into().collect(),
            combinations: row.combinations,
            side_effects: row.side_effects.into_iter().collect(),
            shrink: row.shrink.map(Into::into),
        }
    }
}

impl From<&SearchArm> for ArmRow {
    fn from(arm: &SearchArm) -> Self {
        Self {
            base: arm.base.0,
            group: arm.group.clone(),
            variation: (&arm.variation).into(),
            trials: arm.trials.as_ref().map(Into::into),
            wanted: arm.wanted,
        }
    }
}

impl From<ArmRow> for SearchArm {
    fn from(row: ArmRow) -> Self {
        Self {
            base: CellId(row.base),
            group: row.group,
            variation: row.variation.into(),
            trials: row.trials.map(Into::into),
            wanted: row.wanted,
        }
    }
}

impl From<&ShrinkState> for ShrinkRow {
    fn from(state: &ShrinkState) -> Self {
        let subset = |(parts, trials): &(Subset, Trials)| SubsetRow {
            parts: parts.iter().map(|&part| part as u32).collect(),
            trials: trials.into(),
        };
        let measuring = |Measuring { runs, fresh, control }: &Measuring| MeasuringRow {
            runs: *runs,
            fresh: fresh.into(),
            control: control.as_ref().map(Into::into),
        };
        Self {
            base: state.base.0,
            parts: state.parts.iter().map_into().collect(),
            signature: state.target.signature.clone(),
            is_pattern: state.target.is_pattern,
            tried: state.tried.iter().map(subset).collect(),
            best: state.best as u32,
            chosen_on: state.chosen_on,
            measuring: state.measuring.as_ref().map(measuring),
        }
    }
}

impl From<ShrinkRow> for ShrinkState {
    fn from(row: ShrinkRow) -> Self {
        let subset = |SubsetRow { parts, trials }| {
            (parts.into_iter().map(|part| part as usize).collect(), trials.into())
        };
        let measuring = |MeasuringRow { runs, fresh, control }| Measuring {
            runs,
            fresh: fresh.into(),
            control: control.map(Into::into),
        };
        Self {
            base: CellId(row.base),
            parts: row.parts.into_iter().map_into().collect(),
            target: TargetFailure { signature: row.signature, is_pattern: row.is_pattern },
            tried: row.tried.into_iter().map(subset).collect(),
            best: row.best as usize,
            chosen_on: row.chosen_on,
            measuring: row.measuring.map(measuring),
        }
    }
}

impl From<&Trials> for TrialsRow {
    fn from(trials: &Trials) -> Self {
        let failures = |(signature, failures): (&String, &FailedTrials)| FailuresRow {
            signature: signature.clone(),
            count: failures.count,
            ordinal: failures.ordinal,
            strain: match failures.strain {
                Strain::None => None,
                Strain::Time { millis } => Some(StrainRow::TimeMillis(millis)),
                Strain::Resources => Some(StrainRow::Resources(())),
            },
        };
        Self {
            cell: trials.cell.0,
            count: trials.count,
            failures: trials.failures.iter().map(failures).collect(),
        }
    }
}

impl From<TrialsRow> for Trials {
    fn from(row: TrialsRow) -> Self {
        let failures = |FailuresRow { signature, count, ordinal, strain }| {
            let strain = match strain {
                None => Strain::None,
                Some(StrainRow::TimeMillis(millis)) => Strain::Time { millis },
                Some(StrainRow::Resources(())) => Strain::Resources,
            };
            (signature, FailedTrials { count, ordinal, strain })
        };
        Self {
            cell: CellId(row.cell),
            count: row.count,
            failures: row.failures.into_iter().map(failures).collect(),
        }
    }
}

impl From<&Variation> for VariationRow {
    fn from(variation: &Variation) -> Self {
        let Conditions { cpus, load, oversubscribe, idle, memory_mib } = variation.conditions;
        Self { flags: variation.flags.clone(), cpus, load, oversubscribe, idle, memory_mib }
    }
}

impl From<VariationRow> for Variation {
    fn from(VariationRow { flags, cpus, load, oversubscribe, idle, memory_mib }: VariationRow) -> Self {
        Self { flags, conditions: Conditions { cpus, load, oversubscribe, idle, memory_mib } }
    }
}
