//! Builds reports from the stored rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jtfarm_model::stats::{IntervalMethod, Rate, Sample};
use jtfarm_model::{
    CampaignId, Cell, CellId, CellLabel, CellReport, CellState, Failure, FailureReport, HostTally, LeaseId,
    Occurrences, Outcome, Plan, Report, Run, SavedCampaign, SignatureReport, Way,
};

use crate::campaigns::cell_of;
use crate::keys::Table;
use crate::results::{HostRow, SignatureRow};
use crate::{Result, Store, StoreError};

#[derive(Default)]
pub struct FailureFilter {
    /// The start of a signature's id.
    pub signature: String,
}

impl Store {
    pub fn report(&self, id: CampaignId) -> Result<Report> {
        let SavedCampaign { mut campaign, plan, cells: mut states } = self.saved_campaign(id)?;
        let mut hosts: BTreeMap<CellId, Vec<HostTally>> = BTreeMap::new();
        let mut occurrences: HashMap<String, Vec<Occurrences>> = HashMap::new();
        for row in self.database.scan::<HostRow>(Table::Host.of(id)) {
            let (key, row) = row?;
            let (cell, host) = (cell_of(&key), String::from_utf8_lossy(&key[4..]).into_owned());
            let distrusted = states.get(&cell).is_some_and(|state| state.replay_distrusted);
            for (signature, count) in row.signatures {
                let found = Occurrences { cell, host: host.clone(), count: count.counted(distrusted) };
                occurrences.entry(signature).or_default().extend((found.count > 0).then_some(found));
            }
            hosts.entry(cell).or_default().push(HostTally { host, tally: row.tally.counted(distrusted) });
        }

        let method = if campaign.has_fixed_count() {
            IntervalMethod::ClopperPearson
        } else {
            IntervalMethod::ConfidenceSequence
        };
        let mut rates: HashMap<Sample, Option<Rate>> = HashMap::new();
        let filtered = plan.filtered();
        let describe = |cell: Cell| {
            let state = states.remove(&cell.id).unwrap_or_default();
            let tally = state.counted();
            CellReport {
                cell: cell.id,
                label: CellLabel::of(&plan, cell),
                tally,
                replayed: if state.replay_distrusted { 0 } else { state.tally.replay.runs() },
                set_aside: state.replay_distrusted.then_some(state.tally.replay),
                rate: *rates.entry(tally.into()).or_insert_with_key(|&sample| Rate::of(sample, method)),
                mean_seconds: state.total_millis as f64 / 1000.0 / state.used().max(1) as f64,
                not_run: state.not_run.or_else(|| filtered.get(&(cell.setup, cell.test)).copied().cloned()),
                not_replayable: state.not_replayable,
                hosts: hosts.remove(&cell.id).unwrap_or_default(),
            }
        };
        let cells: Vec<CellReport> = plan.cells().map(describe).collect();
        // A running campaign's rows were not all read at one instant.
        campaign.progress.tally = cells.iter().map(|cell| cell.tally).sum();

        let mut signatures = Vec::new();
        for row in self.database.values::<SignatureRow>(Table::Signature.of(id)) {
            let SignatureRow { signature, example_run, seen, .. } = row?;
            let occurrences = occurrences.remove(&signature.id).unwrap_or_default();
            let count = occurrences.iter().map(|found| found.count).sum();
            signatures.push(SignatureReport {
                signature,
                count,
                uncounted: seen.saturating_sub(count),
                example_run,
                occurrences,
            });
        }
        signatures.sort_by_key(|report| Reverse((report.count, report.uncounted)));
        Ok(Report { campaign, cells, signatures })
    }

    pub fn has_evidence(&self, id: CampaignId) -> Result<bool> {
        Ok(self.database.scan_bytes(Table::Signature.of(id)).next().transpose()?.is_some())
    }

    /// By cell and ordinal.
    pub fn failures<'a>(
        &'a self,
        id: CampaignId,
        filter: &'a FailureFilter,
    ) -> Result<impl Iterator<Item = Result<FailureReport>> + 'a> {
        let plan = self.plan(id)?;
        let cells: Vec<Cell> = plan.cells().collect();
        let failures = self.database.values::<Failure>(Table::Failure.of(id));
        let wanted = failures.filter(|failure| {
            failure.as_ref().map_or(true, |it| it.evidence.signature.id.starts_with(&filter.signature))
        });
        Ok(wanted.map(move |failure| {
            let failure = failure?;
            self.describe(&plan, cells[failure.run.cell.0 as usize], failure)
        }))
    }

    /// By the start of its run's id.
    pub fn find_failure(&self, reference: &str) -> Result<FailureReport> {
        let not_found =
            || StoreError::NotFound(format!("failed run `{reference}`; `jtfarm failures` shows them"));
        let mut found =
            self.database.values::<(CampaignId, Run, LeaseId)>(Table::RunIndex.all().with(reference));
        let (campaign, run, lease) = found.next().ok_or_else(not_found)??;
        if found.next().is_some() {
            return Err(StoreError::Ambiguous(reference.to_owned()));
        }
        let failure =
            self.database.get(&Table::Failure.of(campaign).with_result(run, lease))?.ok_or_else(not_found)?;
        let plan = self.plan(campaign)?;
        let cell = plan.cells().nth(run.cell.0 as usize).ok_or_else(not_found)?;
        self.describe(&plan, cell, failure)
    }

    fn describe(&self, plan: &Plan, cell: Cell, mut failure: Failure) -> Result<FailureReport> {
        let state: CellState =
            self.database.get(&Table::Cell.of(failure.campaign).with_number(cell.id.0))?.unwrap_or_default();
        for artifact in &mut failure.evidence.artifacts {
            self.note_if_dropped(failure.campaign, artifact)?;
        }
        let set_aside = state.replay_distrusted && failure.way == Way::Replay;
        let counted = !failure.superseded && !set_aside && failure.outcome != Outcome::HostFault;
        Ok(FailureReport { label: CellLabel::of(plan, cell), failure, counted })
    }
}
