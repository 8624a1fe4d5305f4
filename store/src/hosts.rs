//! Counts by host, for the cells that have had a failure. Those of other cells would be as many as their runs.

use std::collections::BTreeMap;

use itertools::Itertools;
use jtfarm_model::{CampaignId, CellId, CountByWay, RunRecord, TallyByWay, Way};

use crate::Result;
use crate::blocks::{block_of, cell_of, runs_of_block};
use crate::database::{Database, Writes};
use crate::rows::{self, FromRow};
use crate::tables::HOSTS;

/// One cell's counts.
#[derive(Default)]
pub struct Hosts {
    pub by_name: BTreeMap<String, HostCounts>,
}

#[derive(Default)]
pub struct HostCounts {
    pub tally: TallyByWay,
    pub signatures: BTreeMap<String, CountByWay>,
}

impl HostCounts {
    pub fn count_signatures<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>, way: Way) {
        ids.into_iter().for_each(|id| self.signatures.entry(id.clone()).or_default()[way] += 1);
    }
}

impl Hosts {
    fn count(&mut self, record: RunRecord, signatures: &[String]) {
        let counts = self.by_name.entry(record.host).or_default();
        counts.tally[record.way].count(record.outcome);
        counts.count_signatures(signatures, record.way);
    }
}

/// `runs` are not in their table yet.
pub fn fold(
    database: &Database,
    campaign: CampaignId,
    runs: &[rows::NewRun],
    writes: &mut Writes,
) -> Result<()> {
    let runs = runs.iter().map(|run| (CellId(run.record.as_ref().map_or(0, cell_of)), run));
    for (block, runs) in runs.into_group_map_by(|(cell, _)| block_of(cell.0)) {
        let Some((first, last)) = runs.iter().map(|&(cell, _)| cell).minmax().into_option() else { continue };
        let stored = database.range(HOSTS, HOSTS.at((campaign, first)), HOSTS.at((campaign, last)));
        let mut cells: BTreeMap<CellId, Hosts> =
            stored.map_ok(|((_, cell), hosts)| (cell, hosts)).try_collect()?;
        let mut newly_failing: BTreeMap<CellId, Hosts> = runs
            .iter()
            .filter(|(cell, run)| !run.signatures.is_empty() && !cells.contains_key(cell))
            .map(|&(cell, _)| (cell, Hosts::default()))
            .collect();
        if !newly_failing.is_empty() {
            for record in runs_of_block(database, campaign, block).flatten_ok() {
                let record = record?;
                if let Some(hosts) = newly_failing.get_mut(&record.run.cell) {
                    hosts.count(record, &[]);
                }
            }
        }
        cells.append(&mut newly_failing);
        for (cell, run) in &runs {
            if let Some(hosts) = cells.get_mut(cell) {
                hosts.count(RunRecord::from_row(run.record.clone())?, &run.signatures);
            }
        }
        for (cell, _) in runs {
            if let Some(hosts) = cells.remove(&cell) {
                writes.put(HOSTS.at((campaign, cell)), &hosts);
            }
        }
    }
    Ok(())
}
