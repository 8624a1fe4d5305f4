//! Every table. The database keeps the tags `s` and `#` for itself.

use jtfarm_model::{
    Campaign, CampaignId, CellId, Digest, Failure, LeaseId, Plan, Rule, Run, StrategyState, Token,
    WorkerRecord,
};

use crate::artifacts::{StoredArtifact, StoredVolume};
use crate::evidence::{RunPlace, SeenSignature};
use crate::hosts::Hosts;
use crate::outbox::Event;
use crate::rows;
use crate::table::{Format, Table, Word};

/// A run can have a result under each of its leases.
pub type ResultId = (Run, LeaseId);

pub const FORMAT: Table<(), Format> = Table::new(b"mformat");
/// No lease in [`LEASES`] is newer.
pub const NEWEST_LEASE: Table<(), u64> = Table::new(b"mnewest lease");
pub const JOURNAL: Table<u32, rows::Page> = Table::new(b"j");
pub const LEASES: Table<LeaseId, rows::LeaseRecord> = Table::new(b"l");
pub const WORKERS: Table<String, WorkerRecord> = Table::new(b"w");
/// By the hash of the secret.
pub const TOKENS: Table<Digest, Token> = Table::new(b"t");
pub const RULES: Table<String, Rule> = Table::new(b"u");
/// Copies of the farm's own files, by name.
pub const FILES: Table<String, Vec<u8>> = Table::new(b"f");
/// Events that are yet to be delivered, the oldest first.
pub const OUTBOX: Table<u64, Event> = Table::new(b"o");
/// By a run's id, as text.
pub const RUN_PLACES: Table<String, RunPlace> = Table::new(b"r");
/// Every signature that the farm has seen.
pub const KNOWN_SIGNATURES: Table<String, ()> = Table::new(b"k");
/// Campaigns that have come to rest, and are not yet in [`HISTORY`].
pub const UNFILED: Table<CampaignId, ()> = Table::new(b"n");
/// Campaigns whose rows are being removed.
pub const DELETING: Table<CampaignId, ()> = Table::new(b"d");

pub const CAMPAIGNS: Table<CampaignId, Campaign> = Table::new(b"C");
pub const PLANS: Table<CampaignId, Plan> = Table::new(b"P");
pub const STRATEGIES: Table<CampaignId, StrategyState> = Table::new(b"Y");
/// By block of cells.
pub const CELLS: Table<(CampaignId, u32), rows::Block> = Table::new(b"E");
/// By block of cells, and then in the order of their coming.
pub const RUNS: Table<(CampaignId, u32, u32), rows::Runs> = Table::new(b"B");
pub const HOSTS: Table<(CampaignId, CellId), Hosts> = Table::new(b"H");
/// By a hash of the tests' short names.
pub const HISTORY: Table<(CampaignId, u8), rows::History> = Table::new(b"I");
/// The labels that [`HISTORY`] refers to.
pub const SETUP_LABELS: Table<CampaignId, rows::SetupLabels> = Table::new(b"L");
pub const FAILURES: Table<(CampaignId, ResultId), Failure> = Table::new(b"F");
pub const FAILURES_BY_SIGNATURE: Table<(CampaignId, Word, ResultId), ()> = Table::new(b"X");
pub const SIGNATURES: Table<(CampaignId, String), SeenSignature> = Table::new(b"G");
pub const ARTIFACTS: Table<(CampaignId, Digest), StoredArtifact> = Table::new(b"A");
pub const VOLUMES: Table<(CampaignId, u32), StoredVolume> = Table::new(b"V");
/// By volume and cell: the recording that the cell's others are compressed against.
pub const BASES: Table<(CampaignId, u32, CellId), Digest> = Table::new(b"D");
/// How many passing runs of a cell have had their recordings kept.
pub const SAMPLES: Table<(CampaignId, CellId), u32> = Table::new(b"K");

/// The starts of the keys of all rows that go when a campaign is deleted.
pub fn prefixes_of(id: CampaignId) -> [Vec<u8>; 16] {
    [
        PLANS.at(id).bytes,
        STRATEGIES.at(id).bytes,
        CELLS.under(id).prefix,
        RUNS.under(id).prefix,
        HOSTS.under(id).prefix,
        HISTORY.under(id).prefix,
        SETUP_LABELS.at(id).bytes,
        FAILURES.under(id).prefix,
        FAILURES_BY_SIGNATURE.under(id).prefix,
        SIGNATURES.under(id).prefix,
        ARTIFACTS.under(id).prefix,
        VOLUMES.under(id).prefix,
        BASES.under(id).prefix,
        SAMPLES.under(id).prefix,
        UNFILED.at(id).bytes,
        // This is last, so that a deletion that a crash cuts short is taken up again.
        DELETING.at(id).bytes,
    ]
}
