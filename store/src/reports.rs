//! Builds reports from the stored rows.

use std::collections::HashMap;

use itertools::Itertools;
use jtfarm_model::stats::{IntervalMethod, Rate, Sample};
use jtfarm_model::{
    Campaign, CampaignId, CellId, CellLabel, CellReport, CellState, HostTally, NotRun, NotRunKind,
    Occurrences, Report, Rule, SignatureReport, apply_rules,
};

use crate::campaigns::Campaigns;
use crate::evidence::SeenSignature;
use crate::hosts::Hosts;
use crate::tables::{CELLS, HOSTS, SIGNATURES};
use crate::{Result, StoreError, blocks};

pub fn of_campaign(campaigns: &Campaigns, id: CampaignId, rules: &[Rule]) -> Result<Report> {
    // The rows of a running campaign must all be of one instant. Commits wait only while they are copied.
    let (journal, database) = (campaigns.folded(id)?, &campaigns.database);
    let (campaign, plan) = (campaigns.get(id)?, campaigns.plan(id)?);
    let journal = (!campaign.is_at_rest()).then_some(journal);
    let (blocks, hosts) = (database.copy(CELLS.under(id))?, database.copy(HOSTS.under(id))?);
    let signatures = database.values(SIGNATURES.under(id)).try_collect()?;
    drop(journal);

    let (mut reader, filtered) = (Reader::of(&campaign), plan.filtered());
    let mut rows = blocks.map_ok(|(_, block)| block.cells).flatten_ok().peekable();
    let mut cells = Vec::with_capacity(campaign.progress.cells as usize);
    for (cell, label) in CellLabel::all(&plan) {
        let state = match rows.next_if(|row| row.as_ref().map_or(true, |row| row.id == cell.id.0)) {
            Some(row) => blocks::counts(&row?)?,
            None => CellState::default(),
        };
        cells.push(reader.cell(cell.id, label, state, filtered.get(&(cell.setup, cell.test)).copied()));
    }
    for row in hosts {
        let ((_, cell), hosts) = row?;
        reader.add_hosts(&mut cells[cell.0 as usize], hosts);
    }
    let signatures = apply_rules(reader.signatures(signatures), rules);
    Ok(Report { campaign, cells, signatures })
}

pub fn of_cell(
    campaigns: &Campaigns,
    id: CampaignId,
    cell: CellId,
    rules: &[Rule],
) -> Result<(CellReport, Vec<SignatureReport>)> {
    let (journal, database) = (campaigns.folded(id)?, &campaigns.database);
    let (campaign, plan) = (campaigns.get(id)?, campaigns.plan(id)?);
    let cell =
        plan.cell(cell).ok_or_else(|| StoreError::NotFound(format!("cell {cell} in this campaign")))?;
    let (state, hosts) = (blocks::cell(database, id, cell.id)?, database.get(&HOSTS.at((id, cell.id)))?);
    let signatures = database.values(SIGNATURES.under(id)).try_collect()?;
    drop(journal);

    let (mut reader, mut filters) = (Reader::of(&campaign), plan.setup(cell).filtered.iter());
    let filtered = filters.find(|it| it.tests.contains(&cell.test)).map(|it| &it.reason);
    let mut report = reader.cell(cell.id, CellLabel::of(&plan, cell), state, filtered);
    reader.add_hosts(&mut report, hosts.unwrap_or_default());
    let causes = reader.signatures(signatures).into_iter().filter(|it| it.count > 0).collect();
    Ok((report, apply_rules(causes, rules)))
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
        for (host, counts) in hosts.by_name {
            for (signature, count) in counts.signatures {
                let found = Occurrences { cell, host: host.clone(), count: count.counted(distrusted) };
                self.occurrences.entry(signature).or_default().extend((found.count > 0).then_some(found));
            }
            report.hosts.push(HostTally { host, tally: counts.tally.counted(distrusted) });
        }
    }

    /// Each is counted in the cells whose hosts have been added.
    fn signatures(mut self, rows: Vec<SeenSignature>) -> Vec<SignatureReport> {
        let report = |SeenSignature { signature, example_run, seen, always_after, .. }| {
            let occurrences = self.occurrences.remove(&signature.counting_key()).unwrap_or_default();
            let count = occurrences.iter().map(|found| found.count).sum();
            SignatureReport {
                id_changes: Vec::from_iter(signature.id_change()),
                signature,
                count,
                uncounted: seen.saturating_sub(count),
                example_run,
                occurrences,
                rule: None,
                bug: None,
                merged: Vec::new(),
                always_after,
            }
        };
        rows.into_iter().map(report).collect()
    }
}
