//! The rows of cells and runs, and of the journal that they pass through.

use std::collections::BTreeMap;

use prost::bytes::Bytes;
use rangemap::RangeSet;

use super::*;

enumerations! {
    Outcome {
        Passed = 0, Failed = 1, Crashed = 2, TimedOut = 3, Skipped = 4, HostFault = 5, Collision = 6,
    }
    Way { Jtreg = 0, Replay = 1, SharedAgent = 2 }
    Side { Below = 0, Above = 1 }
    NotRunKind {
        Requires = 0, Modules = 1, ProblemList = 2, Keyword = 3, TimeLimit = 4, Ignored = 5,
        InvalidFlags = 6, SetupFailed = 7, InputsChanged = 8, FailsUnderJfr = 9, HostFaults = 10,
        KillsWorkers = 11, Unserved = 12, NotReached = 13, CannotDisturb = 20,
    }
}

structs! {
    CellState {
        #[prost(uint32, repeated, tag = 1)] done: Vec<u32>,
        #[prost(message, repeated, tag = 2)] tally: Vec<WayTally>,
        #[prost(message, repeated, tag = 3)] aimed: Vec<WayCount>,
        #[prost(uint64, tag = 4)] total_millis: u64,
        #[prost(uint32, optional, tag = 5)] recent_millis: Option<u32>,
        #[prost(bool, tag = 6)] replay_distrusted: bool,
        #[prost(string, optional, tag = 7)] not_replayable: Option<String>,
        #[prost(message, optional, tag = 8)] not_run: Option<NotRun>,
        #[prost(btree_map = "string, message", tag = 9)] refused_by: BTreeMap<String, NotRun>,
        #[prost(uint32, tag = 10)] strikes: u32,
        #[prost(message, optional, tag = 11)] prefix: Option<Prefix>,
        #[prost(string, optional, tag = 12)] collision: Option<String>,
    }
    Tally {
        #[prost(uint64, tag = 1)] passed: u64,
        #[prost(uint64, tag = 2)] failed: u64,
        #[prost(uint64, tag = 3)] crashed: u64,
        #[prost(uint64, tag = 4)] timed_out: u64,
        #[prost(uint64, tag = 5)] skipped: u64,
        #[prost(uint64, tag = 6)] host_faults: u64,
        #[prost(uint64, tag = 7)] collisions: u64,
    }
    NotRun {
        #[prost(uint32, tag = 1)] kind: u32,
        #[prost(string, tag = 2)] detail: String,
        #[prost(string, repeated, tag = 3)] unusable_flags: Vec<String>,
    }
    Prefix {
        #[prost(uint32, tag = 1)] end: u32,
        #[prost(btree_map = "uint32, message", tag = 2)] ahead: BTreeMap<u32, Seen>,
        #[prost(message, optional, tag = 3)] sample: Option<Sample>,
        #[prost(uint32, optional, tag = 4)] settled: Option<u32>,
    }
    Symptom {
        #[prost(string, tag = 1)] signature: String,
        #[prost(bool, tag = 2)] aimed: bool,
        #[prost(message, optional, tag = 3)] strain: Option<Strain>,
        #[prost(message, optional, tag = 4)] disturbed: Option<Disturbed>,
    }
    Run {
        #[prost(uint32, tag = 1)] cell: u32,
        #[prost(uint32, tag = 2)] ordinal: u32,
    }
    RunRecord {
        #[prost(message, optional, tag = 1)] run: Option<Run>,
        #[prost(uint32, tag = 2)] outcome: u32,
        #[prost(uint32, tag = 3)] way: u32,
        #[prost(uint32, tag = 4)] millis: u32,
        #[prost(sfixed64, optional, tag = 5)] seed: Option<i64>,
        #[prost(string, tag = 6)] host: String,
        #[prost(uint64, tag = 7)] ended_millis: u64,
        #[prost(message, repeated, tag = 8)] agents: Vec<AgentTurn>,
    }
    AgentTurn {
        #[prost(fixed32, tag = 1)] agent: u32,
        #[prost(uint32, tag = 2)] turn: u32,
    }
    LeaseRecord {
        #[prost(uint64, tag = 1)] id: u64,
        #[prost(bytes = "vec", tag = 2)] campaign: Vec<u8>,
        #[prost(string, tag = 3)] worker: String,
        #[prost(message, repeated, tag = 4)] runs: Vec<Run>,
        #[prost(bool, tag = 5)] lapsed: bool,
    }
    Hosts {
        #[prost(btree_map = "string, message", tag = 1)] by_name: BTreeMap<String, HostCounts>,
    }
    HostCounts {
        #[prost(message, repeated, tag = 1)] tally: Vec<WayTally>,
        #[prost(btree_map = "string, message", tag = 2)] signatures: BTreeMap<String, WayCounts>,
    }
}

/// What one commit adds to the journal.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Page {
    #[prost(message, repeated, tag = 1)]
    pub news: Vec<News>,
    #[prost(message, repeated, tag = 2)]
    pub leases: Vec<LeaseChange>,
    #[prost(uint64, tag = 3)]
    pub newest_lease: u64,
}

/// What has happened to one campaign. Of two states of a cell, the later holds.
#[derive(Clone, PartialEq, prost::Message)]
pub struct News {
    #[prost(bytes = "vec", tag = 1)]
    pub campaign: Vec<u8>,
    #[prost(message, repeated, tag = 2)]
    pub cells: Vec<Cell>,
    #[prost(message, repeated, tag = 3)]
    pub runs: Vec<NewRun>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct NewRun {
    #[prost(message, optional, tag = 1)]
    pub record: Option<RunRecord>,
    #[prost(string, repeated, tag = 2)]
    pub signatures: Vec<String>,
}

/// A lease that is over has no record.
#[derive(Clone, PartialEq, prost::Message)]
pub struct LeaseChange {
    #[prost(uint64, tag = 1)]
    pub id: u64,
    #[prost(message, optional, tag = 2)]
    pub record: Option<LeaseRecord>,
}

/// A [`CellState`] stays encoded from its commit on, so that a fold only copies it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Cell {
    #[prost(uint32, tag = 1)]
    pub id: u32,
    #[prost(bytes = "bytes", tag = 2)]
    pub state: Bytes,
}

/// Neighbouring cells, in order.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Block {
    #[prost(message, repeated, tag = 1)]
    pub cells: Vec<Cell>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Runs {
    #[prost(uint32, tag = 1)]
    pub count: u32,
    /// The size of `compressed` once it is decompressed.
    #[prost(uint64, tag = 2)]
    pub size: u64,
    /// Each [`RunRecord`] after its length, under zstd.
    #[prost(bytes = "bytes", tag = 3)]
    pub compressed: Bytes,
}

/// The counts of a campaign at rest, for tests whose short names have the same hash.
#[derive(Clone, PartialEq, prost::Message)]
pub struct History {
    #[prost(message, repeated, tag = 1)]
    pub tests: Vec<PastTest>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PastTest {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(message, repeated, tag = 2)]
    pub cells: Vec<PastCell>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PastCell {
    #[prost(uint32, tag = 1)]
    pub cell: u32,
    #[prost(uint32, tag = 2)]
    pub setup: u32,
    #[prost(message, optional, tag = 3)]
    pub tally: Option<Tally>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct WayTally {
    #[prost(uint32, tag = 1)]
    pub way: u32,
    #[prost(message, optional, tag = 2)]
    pub tally: Option<Tally>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct WayCount {
    #[prost(uint32, tag = 1)]
    pub way: u32,
    #[prost(uint64, tag = 2)]
    pub count: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct WayCounts {
    #[prost(message, repeated, tag = 1)]
    pub counts: Vec<WayCount>,
}

/// A result that is void has no symptom.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Seen {
    #[prost(message, optional, tag = 1)]
    pub symptom: Option<Symptom>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Strain {
    #[prost(uint32, optional, tag = 1)]
    pub time_millis: Option<u32>,
    #[prost(bool, tag = 2)]
    pub resources: bool,
}

/// Counts by way are a list of the ways that have any.
macro_rules! by_way {
    ($live:ty => $row:ident { $field:ident }) => {
        impl ToRow<Vec<$row>> for live::ByWay<$live> {
            fn to_row(&self) -> Vec<$row> {
                let used = self.iter().filter(|(_, counts)| *counts != <$live>::default());
                used.map(|(way, counts)| $row { way: way.to_row(), $field: counts.to_row() }).collect()
            }
        }

        impl FromRow<Vec<$row>> for live::ByWay<$live> {
            fn from_row(row: Vec<$row>) -> Result<Self, Malformed> {
                let mut all = Self::default();
                for $row { way, $field } in row {
                    all[live::Way::from_row(way)?] = FromRow::from_row($field)?;
                }
                Ok(all)
            }
        }
    };
}

by_way!(live::Tally => WayTally { tally });
by_way!(u64 => WayCount { count });

impl ToRow<WayCounts> for live::CountByWay {
    fn to_row(&self) -> WayCounts {
        WayCounts { counts: self.to_row() }
    }
}

impl FromRow<WayCounts> for live::CountByWay {
    fn from_row(row: WayCounts) -> Result<Self, Malformed> {
        Self::from_row(row.counts)
    }
}

/// The start and the end of each range.
impl ToRow<Vec<u32>> for RangeSet<u32> {
    fn to_row(&self) -> Vec<u32> {
        self.iter().flat_map(|range| [range.start, range.end]).collect()
    }
}

impl FromRow<Vec<u32>> for RangeSet<u32> {
    fn from_row(row: Vec<u32>) -> Result<Self, Malformed> {
        let range = |ends: &[u32]| match *ends {
            [start, end] if start < end => Ok(start..end),
            _ => Err(Malformed("range of ordinals")),
        };
        row.chunks(2).map(range).collect()
    }
}

impl ToRow<Seen> for live::Seen {
    fn to_row(&self) -> Seen {
        match self {
            Self::Void => Seen::default(),
            Self::Failure(symptom) => Seen { symptom: symptom.to_row() },
        }
    }
}

impl FromRow<Seen> for live::Seen {
    fn from_row(row: Seen) -> Result<Self, Malformed> {
        Ok(Option::from_row(row.symptom)?.map_or(Self::Void, Self::Failure))
    }
}

impl ToRow<Option<Strain>> for live::Strain {
    fn to_row(&self) -> Option<Strain> {
        match *self {
            Self::None => None,
            Self::Time { millis } => Some(Strain { time_millis: Some(millis), resources: false }),
            Self::Resources => Some(Strain { time_millis: None, resources: true }),
        }
    }
}

impl FromRow<Option<Strain>> for live::Strain {
    fn from_row(row: Option<Strain>) -> Result<Self, Malformed> {
        Ok(match row {
            Some(Strain { time_millis: Some(millis), .. }) => Self::Time { millis },
            Some(Strain { resources: true, .. }) => Self::Resources,
            _ => Self::None,
        })
    }
}
