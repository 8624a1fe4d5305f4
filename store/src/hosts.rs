//! Counts by host, for the cells that have had a failure. Those of other cells would be as many as their runs.

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_model::{CampaignId, CellId, CountByWay, RunRecord, TallyByWay, Way};
use serde::{Deserialize, Serialize};

use crate::blocks::block_of;
use crate::database::{Writes, unpack};
use crate::keys::{Key, Table, number_of};
use crate::{Result, Store};

/// One cell's counts, by host.
pub type Hosts = BTreeMap<String, HostCounts>;

#[derive(Default, Serialize, Deserialize)]
pub struct HostCounts {
    pub tally: TallyByWay,
    pub signatures: BTreeMap<String, CountByWay>,
}

impl HostCounts {
    pub fn count_signatures<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>, way: Way) {
        ids.into_iter().for_each(|id| self.signatures.entry(id.clone()).or_default()[way] += 1);
    }
}

pub fn hosts_key(campaign: CampaignId, cell: CellId) -> Key {
    Table::Hosts.of(campaign).with_number(cell.0)
}

fn count(hosts: &mut Hosts, record: &RunRecord, signatures: &[String]) {
    let counts = hosts.entry(record.host.clone()).or_default();
    counts.tally[record.way].count(record.outcome);
    counts.count_signatures(signatures, record.way);
}

impl Store {
    pub(crate) fn hosts(&self, campaign: CampaignId) -> impl Iterator<Item = Result<(CellId, Hosts)>> {
        let rows = self.database.scan_bytes(Table::Hosts.of(campaign));
        rows.map(|row| row.and_then(|(key, bytes)| Ok((CellId(number_of(&key)), unpack(&bytes)?))))
    }

    /// `runs` are not in their table yet.
    pub(crate) fn fold_hosts(
        &self,
        campaign: CampaignId,
        runs: &[(RunRecord, Vec<String>)],
        writes: &mut Writes,
    ) -> Result<()> {
        for (block, runs) in runs.iter().into_group_map_by(|(record, _)| block_of(record.run.cell)) {
            let (mut cells, mut newly_failing) = (BTreeMap::<CellId, Hosts>::new(), BTreeMap::new());
            let first = runs.iter().map(|(record, _)| record.run.cell).min().unwrap_or_default();
            let last = runs.iter().map(|(record, _)| record.run.cell).max().unwrap_or_default();
            for row in self.database.range(hosts_key(campaign, first), hosts_key(campaign, last)) {
                let (key, bytes) = row?;
                cells.insert(CellId(number_of(&key[key.len() - 4..])), unpack(&bytes)?);
            }
            for (record, _) in
                runs.iter().filter(|(record, ids)| !ids.is_empty() && !cells.contains_key(&record.run.cell))
            {
                newly_failing.insert(record.run.cell, Hosts::new());
            }
            if !newly_failing.is_empty() {
                for record in self.runs_of_block(campaign, block).flatten_ok() {
                    let record = record?;
                    newly_failing
                        .get_mut(&record.run.cell)
                        .into_iter()
                        .for_each(|hosts| count(hosts, &record, &[]));
                }
            }
            cells.append(&mut newly_failing);
            for (record, ids) in &runs {
                cells.get_mut(&record.run.cell).into_iter().for_each(|hosts| count(hosts, record, ids));
            }
            for cell in runs.iter().map(|(record, _)| record.run.cell) {
                cells
                    .remove(&cell)
                    .into_iter()
                    .for_each(|hosts| writes.put_packed(hosts_key(campaign, cell), &hosts));
            }
        }
        Ok(())
    }
}
