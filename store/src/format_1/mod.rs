//! Turns the rows of format 1, which were JSON or postcard, into those of format 2. Keys stay as they were.

mod types;

use std::collections::BTreeMap;

use prost::Message;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::rows::{self, ToRow};
use crate::table::Value;
use crate::{Result, StoreError, blocks, strategies};

/// The keys and values in a part of a backup.
pub fn backup_part(part: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    packed(part)
}

pub fn upgrade(key: &[u8], row: &[u8]) -> Result<Vec<u8>> {
    Ok(match key {
        b"mformat" => b"2".to_vec(),
        b"mnewest lease" => json::<u64>(row)?.encode_to_vec(),
        [b'k' | b'n' | b'd' | b'X', ..] => Vec::new(),
        [b'w', ..] => encode::<rows::WorkerRecord>(json::<types::WorkerRecord>(row)?),
        [b't', ..] => encode::<rows::Token>(json::<types::Token>(row)?),
        [b'u', ..] => encode::<rows::Rule>(json::<types::Rule>(row)?),
        [b'C', ..] => encode::<rows::Campaign>(json::<types::Campaign>(row)?),
        [b'P', ..] => encode::<rows::Plan>(json::<types::Plan>(row)?),
        [b'F', ..] => encode::<rows::Failure>(json::<types::Failure>(row)?),
        [b'G', ..] => encode::<rows::SeenSignature>(json::<types::SeenSignature>(row)?),
        [b'A', ..] => encode::<rows::StoredArtifact>(json::<types::StoredArtifact>(row)?),
        [b'V', ..] => encode::<rows::StoredVolume>(json::<types::StoredVolume>(row)?),
        [b'l', ..] => encode::<rows::LeaseRecord>(packed::<types::LeaseRecord>(row)?),
        [b'Y', ..] => strategies::encode(&strategies::from_format_1(row)?),
        [b'D', ..] => json::<[u8; 32]>(row)?.to_vec(),
        [b'K', ..] => json::<u32>(row)?.encode_to_vec(),
        [b'j', ..] => page(packed(row)?)?.to_bytes(),
        [b'E', ..] => rows::Block { cells: cells(packed(row)?)? }.to_bytes(),
        [b'I', ..] => history(packed(row)?).to_bytes(),
        [b'L', ..] => rows::SetupLabels { labels: json::<Vec<types::SetupLabel>>(row)?.to_row() }.to_bytes(),
        [b'H', ..] => rows::Hosts { by_name: packed::<BTreeMap<String, types::HostCounts>>(row)?.to_row() }
            .encode_to_vec(),
        [b'r', ..] => {
            let (campaign, run, lease): (Uuid, types::Run, u64) = json(row)?;
            rows::RunPlace { campaign: campaign.to_row(), run: run.to_row(), lease }.encode_to_vec()
        }
        [b'B', ..] => {
            // The first byte is a count.
            let records: Vec<types::RunRecord> =
                packed(&zstd::decode_all(row.get(1..).unwrap_or_default())?)?;
            let records: Vec<rows::RunRecord> = records.to_row();
            blocks::RunWriter::new()?.row(None, &Vec::from_iter(&records))?.to_bytes()
        }
        _ => return Err(StoreError::Damaged(format!("format 1 had no row `{}`", key.escape_ascii()))),
    })
}

fn json<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    serde_json::from_slice(row).map_err(unreadable)
}

fn packed<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    postcard::from_bytes(row).map_err(unreadable)
}

fn unreadable(error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a row of format 1 cannot be read ({error})"))
}

fn encode<R: Message>(old: impl ToRow<R>) -> Vec<u8> {
    old.to_row().encode_to_vec()
}

fn cells(old: types::Cells) -> Result<Vec<rows::Cell>> {
    let state = |state: &[u8]| packed::<types::CellState>(state).map(encode::<rows::CellState>);
    old.into_iter().map(|(id, old)| Ok(rows::Cell { id, state: state(&old)?.into() })).collect()
}

fn page(old: types::Page) -> Result<rows::Page> {
    let mut page = rows::Page { newest_lease: old.newest_lease, ..Default::default() };
    for (campaign, news) in old.news {
        let runs = news.runs.into_iter();
        page.news.push(rows::News {
            campaign: campaign.to_row(),
            cells: cells(news.cells)?,
            runs: runs
                .map(|(record, signatures)| rows::NewRun { record: record.to_row(), signatures })
                .collect(),
        });
    }
    for (id, record) in old.leases {
        let record = record.map(|record| packed::<types::LeaseRecord>(&record)).transpose()?;
        page.leases.push(rows::LeaseChange { id, record: record.to_row() });
    }
    Ok(page)
}

fn history(old: types::History) -> rows::History {
    let cell = |(cell, setup, tally): (u32, u32, types::Tally)| rows::PastCell {
        cell,
        setup,
        tally: tally.to_row(),
    };
    let tests = old
        .into_iter()
        .map(|(name, cells)| rows::PastTest { name, cells: cells.into_iter().map(cell).collect() });
    rows::History { tests: tests.collect() }
}
