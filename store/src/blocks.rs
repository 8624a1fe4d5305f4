//! The states and the runs of cells, in blocks of neighbouring cells.

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_model::{CampaignId, CellId, CellState, RunRecord};
use prost::Message;

use crate::database::{Database, Writes};
use crate::rows::{self, FromRow};
use crate::table::Value;
use crate::tables::{CELLS, RUNS};
use crate::{Result, StoreError};

const CELLS_PER_BLOCK: u32 = 64;
/// These fit one row when they are compressed.
const RUNS_PER_ROW: usize = 256;
/// A block's last row is filled up if it has fewer runs than this.
const FEW_RUNS: u32 = 64;

pub fn block_of(cell: u32) -> u32 {
    cell / CELLS_PER_BLOCK
}

pub fn cell_of(record: &rows::RunRecord) -> u32 {
    record.run.as_ref().map_or(0, |run| run.cell)
}

pub fn fold_cells(
    database: &Database,
    campaign: CampaignId,
    cells: &[rows::Cell],
    writes: &mut Writes,
) -> Result<()> {
    for (block, changed) in cells.iter().into_group_map_by(|cell| block_of(cell.id)) {
        let key = CELLS.at((campaign, block));
        let stored = database.get(&key)?.unwrap_or_default();
        let mut newest = BTreeMap::new();
        newest.extend(stored.cells.iter().chain(changed).map(|cell| (cell.id, cell)));
        writes.put(key, &rows::Block { cells: newest.into_values().cloned().collect() });
    }
    Ok(())
}

pub fn cell(database: &Database, campaign: CampaignId, id: CellId) -> Result<CellState> {
    let block = database.get(&CELLS.at((campaign, block_of(id.0))))?.unwrap_or_default();
    let cell = block.cells.into_iter().find(|cell| cell.id == id.0);
    cell.map_or_else(|| Ok(CellState::default()), |cell| CellState::from_bytes(cell.state))
}

/// In order. Cells that nothing has happened to are left out.
pub fn cells(database: &Database, campaign: CampaignId) -> impl Iterator<Item = Result<rows::Cell>> {
    database.values(CELLS.under(campaign)).map_ok(|block| block.cells).flatten_ok()
}

/// A state without its set of ordinals, which only the scheduler needs and which is slow to build.
pub fn counts(cell: &rows::Cell) -> Result<CellState> {
    let row = rows::CellState::decode(&cell.state[..])?;
    Ok(CellState::from_row(rows::CellState { done: Vec::new(), ..row })?)
}

pub struct RunWriter(zstd::bulk::Compressor<'static>);

impl RunWriter {
    pub fn new() -> Result<Self> {
        Ok(Self(zstd::bulk::Compressor::new(1)?))
    }

    /// A row of the runs in `earlier`, and then `records`.
    pub fn row(&mut self, earlier: Option<rows::Runs>, records: &[&rows::RunRecord]) -> Result<rows::Runs> {
        let count = earlier.as_ref().map_or(0, |runs| runs.count) + records.len() as u32;
        let mut bytes = earlier.as_ref().map(decompress).transpose()?.unwrap_or_default();
        for record in records {
            record.encode_length_delimited(&mut bytes).expect("a vector grows");
        }
        Ok(rows::Runs { count, size: bytes.len() as u64, compressed: self.0.compress(&bytes)?.into() })
    }
}

fn decompress(runs: &rows::Runs) -> Result<Vec<u8>> {
    zstd::bulk::decompress(&runs.compressed, runs.size as usize).map_err(StoreError::unreadable)
}

fn records(runs: Result<rows::Runs>) -> Result<Vec<RunRecord>> {
    let runs = runs?;
    let (bytes, mut records) = (decompress(&runs)?, Vec::with_capacity(runs.count as usize));
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        records.push(RunRecord::from_row(rows::RunRecord::decode_length_delimited(&mut rest)?)?);
    }
    Ok(records)
}

pub fn fold_runs(
    database: &Database,
    campaign: CampaignId,
    runs: &[rows::NewRun],
    writes: &mut Writes,
) -> Result<()> {
    let mut writer = RunWriter::new()?;
    let records = runs.iter().filter_map(|run| run.record.as_ref());
    for (block, new) in records.into_group_map_by(|record| block_of(cell_of(record))) {
        let (mut number, mut earlier) =
            match database.scan(RUNS.under_both(campaign, block)).next_back().transpose()? {
                Some(((.., number), last)) if last.count < FEW_RUNS => (number, Some(last)),
                Some(((.., number), _)) => (number + 1, None),
                None => (0, None),
            };
        let mut rest = &new[..];
        while !rest.is_empty() {
            let room = RUNS_PER_ROW - earlier.as_ref().map_or(0, |runs| runs.count as usize);
            let (now, later) = rest.split_at(room.min(rest.len()));
            writes.put(RUNS.at((campaign, block, number)), &writer.row(earlier.take(), now)?);
            (number, rest) = (number + 1, later);
        }
    }
    Ok(())
}

/// A row at a time: by blocks of cells, and in each as they came.
pub fn runs(database: &Database, campaign: CampaignId) -> impl Iterator<Item = Result<Vec<RunRecord>>> {
    database.values(RUNS.under(campaign)).map(records)
}

/// A row at a time, as they came.
pub fn runs_of_block(
    database: &Database,
    campaign: CampaignId,
    block: u32,
) -> impl DoubleEndedIterator<Item = Result<Vec<RunRecord>>> {
    database.values(RUNS.under_both(campaign, block)).map(records)
}

/// The newest first.
pub fn runs_of_cell(
    database: &Database,
    campaign: CampaignId,
    cell: CellId,
) -> impl Iterator<Item = Result<RunRecord>> {
    let newest_first =
        runs_of_block(database, campaign, block_of(cell.0)).rev().map_ok(|row| row.into_iter().rev());
    newest_first.flatten_ok().filter_ok(move |record| record.run.cell == cell)
}
