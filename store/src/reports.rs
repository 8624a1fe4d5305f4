//! Builds reports from the stored rows.

use std::collections::HashMap;

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, Rate, Sample};
use jtfarm_model::{
    Campaign, CampaignId, CellId, CellLabel, CellReport, CellState, HostTally, NotRun, NotRunKind,
    Occurrences, Report, SignatureReport, apply_rules,
};

use crate::blocks::unpack_cells;
use crate::database::unpack;
use crate::hosts::{Hosts, hosts_key};
use crate::keys::{Table, number_of};
use crate::results::SignatureRow;
use crate::{Result, Store, StoreError};

impl Store {
    pub fn report(&self, id: CampaignId) -> Result<Report> {
        // The rows of a running campaign must all be of one instant. Commits wait only while they are copied.
        let writer = self.folded(id)?;
        let (campaign, plan) = (self.campaign(id)?, self.plan(id)?);
        let writer = (!campaign.is_at_rest()).then_some(writer);
        let copy = |table: Table| self.database.scan_bytes(table.of(id)).collect::<Result<Vec<_>>>();
        let (blocks, hosts, signatures) =
            (copy(Table::Cells)?, copy(Table::Hosts)?, self.signature_rows(id)?);
        drop(writer);

        let (mut reader, filtered) = (Reader::of(&campaign), plan.filtered());
        let mut states = blocks.into_iter().map(|(_, block)| unpack_cells(&block)).flatten_ok().peekable();
        let mut cells = Vec::with_capacity(campaign.progress.cells as usize);
        for (cell, label) in CellLabel::all(&plan) {
            let own = states.next_if(|row| row.as_ref().map_or(true, |(id, _)| *id == cell.id));
            let state = own.transpose()?.map(|(_, state)| state).unwrap_or_default();
            cells.push(reader.cell(cell.id, label, state, filtered.get(&(cell.setup, cell.test)).copied()));
        }
        for (key, bytes) in hosts {
            reader.add_hosts(&mut cells[number_of(&key) as usize], unpack(&bytes)?);
        }
        let signatures = apply_rules(reader.signatures(signatures), &self.rules()?);
        Ok(Report { campaign, cells, signatures })
    }

    /// One cell, and its causes with their runs in it. This takes no longer in a large campaign.
    pub fn report_on_cell(&self, id: CampaignId, cell: CellId) -> Result<(CellReport, Vec<SignatureReport>)> {
        let writer = self.folded(id)?;
        let (campaign, plan) = (self.campaign(id)?, self.plan(id)?);
        let cell =
            plan.cell(cell).ok_or_else(|| StoreError::NotFound(format!("cell {cell} in this campaign")))?;
        let hosts = self.database.get_bytes(&hosts_key(id, cell.id))?;
        let (state, signatures) = (self.cell(id, cell.id)?, self.signature_rows(id)?);
        drop(writer);

        let (mut reader, mut filters) = (Reader::of(&campaign), plan.setup(cell).filtered.iter());
        let filtered = filters.find(|it| it.tests.contains(&cell.test)).map(|it| &it.reason);
        let mut report = reader.cell(cell.id, CellLabel::of(&plan, cell), state, filtered);
        reader.add_hosts(&mut report, hosts.as_deref().map(unpack).transpose()?.unwrap_or_default());
        let causes = reader.signatures(signatures).into_iter().filter(|it| it.count > 0).collect();
        Ok((report, apply_rules(causes, &self.rules()?)))
    }

    fn signature_rows(&self, id: CampaignId) -> Result<Vec<SignatureRow>> {
        self.database.values(Table::Signature.of(id)).collect()
    }
}

/// Turns one campaign's rows into the parts of its report.
struct Reader {
    method: IntervalMethod,
    /// For a cell that has neither runs nor a reason. A question leaves cells out on purpose.
    unreached: Option<NotRun>,
    /// Most cells have the same counts as others.
    rates: HashMap<Sample, Option<Rate>>,
    occurrences: HashMap<String, Vec<Occurrences>>,
}

impl Reader {
    fn of(campaign: &Campaign) -> Self {
        let method = if campaign.has_fixed_count() {
            IntervalMethod::ClopperPearson
        } else {
            IntervalMethod::ConfidenceSequence
        };
        let unreached = (campaign.has_ended() && campaign.answer.is_none())
            .then(|| NotRun::new(NotRunKind::NotReached, "the campaign ended before its first run"));
        Self { method, unreached, rates: HashMap::new(), occurrences: HashMap::new() }
    }

    fn cell(
        &mut self,
        cell: CellId,
        label: CellLabel,
        state: CellState,
        filtered: Option<&NotRun>,
    ) -> CellReport {
        let tally = state.counted();
        CellReport {
            cell,
            label,
            tally,
            replayed: if state.replay_distrusted { 0 } else { state.tally.replayed().runs() },
            set_aside: state.replay_distrusted.then_some(state.tally.replayed()),
            collision: state.collision.clone(),
            rate: *self.rates.entry(tally.into()).or_insert_with_key(|&sample| Rate::of(sample, self.method)),
            settled: state.prefix.as_ref().and_then(|prefix| prefix.settled),
            mean_seconds: state.total_millis as f64 / 1000.0 / state.used().max(1) as f64,
            not_run: state
                .not_run
                .or_else(|| filtered.or(self.unreached.as_ref().filter(|_| tally.runs() == 0)).cloned()),
            not_replayable: state.not_replayable,
            hosts: Vec::new(),
        }
    }

    fn add_hosts(&mut self, report: &mut CellReport, hosts: Hosts) {
        let (cell, distrusted) = (report.cell, report.set_aside.is_some());
        for (host, counts) in hosts {
            for (signature, count) in counts.signatures {
                let found = Occurrences { cell, host: host.clone(), count: count.counted(distrusted) };
                self.occurrences.entry(signature).or_default().extend((found.count > 0).then_some(found));
            }
            report.hosts.push(HostTally { host, tally: counts.tally.counted(distrusted) });
        }
    }

    /// Each is counted in the cells whose hosts have been added.
    fn signatures(mut self, rows: Vec<SignatureRow>) -> Vec<SignatureReport> {
        let report = |SignatureRow { signature, example_run, seen, .. }| {
            let occurrences = self.occurrences.remove(&signature.id).unwrap_or_default();
            let count = occurrences.iter().map(|found| found.count).sum();
            SignatureReport {
                signature,
                count,
                uncounted: seen.saturating_sub(count),
                example_run,
                occurrences,
                rule: None,
                bug: None,
                merged: Vec::new(),
            }
        };
        rows.into_iter().map(report).collect()
    }
}
