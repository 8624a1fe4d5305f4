//! Builds reports from the stored rows.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jtfarm_model::stats::{IntervalMethod, Rate, Sample};
use jtfarm_model::{
    CampaignId, Cell, CellId, CellLabel, CellReport, CellState, Failure, FailureReport, HostTally, LeaseId,
    Occurrences, Outcome, Plan, Report, Run, RunId, RunRecord, SavedCampaign, SignatureReport, Way,
    apply_rules,
};

use crate::campaigns::cell_of;
use crate::keys::Table;
use crate::results::{HostRow, SignatureRow};
use crate::{Result, Store, StoreError};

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
                bug: None,
                merged: Vec::new(),
            });
        }
        Ok(Report { campaign, cells, signatures: apply_rules(signatures, &self.rules()?) })
    }

    pub fn has_evidence(&self, id: CampaignId) -> Result<bool> {
        Ok(self.database.scan_bytes(Table::Signature.of(id)).next().transpose()?.is_some())
    }

    /// The runs with evidence, by cell and ordinal. If `signatures` are given, only those with one of them.
    pub fn failures<'a>(
        &'a self,
        id: CampaignId,
        signatures: &'a [String],
    ) -> Result<impl Iterator<Item = Result<FailureReport>> + 'a> {
        let plan = self.plan(id)?;
        let cells: Vec<Cell> = plan.cells().collect();
        let failures = self.database.values::<Failure>(Table::Failure.of(id));
        let wanted = failures.filter(|failure| {
            failure.as_ref().map_or(true, |it| {
                signatures.is_empty()
                    || it.evidence.signatures.iter().any(|found| signatures.contains(&found.id))
            })
        });
        Ok(wanted.map(move |failure| {
            let failure = failure?;
            self.describe(&plan, cells[failure.run.cell.0 as usize], failure)
        }))
    }

    /// By the start of its id.
    pub fn find_run(&self, reference: &str) -> Result<FailureReport> {
        let not_found =
            || StoreError::NotFound(format!("run `{reference}`; `jtfarm report --runs` lists a campaign's"));
        let mut found =
            self.database.values::<(CampaignId, Run, LeaseId)>(Table::RunIndex.all().with(reference));
        let failure: Option<Failure> = match (found.next().transpose()?, found.next()) {
            (Some(_), Some(_)) => return Err(StoreError::Ambiguous(reference.to_owned())),
            (Some((campaign, run, lease)), None) => {
                self.database.get(&Table::Failure.of(campaign).with_result(run, lease))?
            }
            (None, _) => self.find_plain_run(reference)?,
        };
        let failure = failure.ok_or_else(not_found)?;
        let plan = self.plan(failure.campaign)?;
        let cell = plan.cells().nth(failure.run.cell.0 as usize).ok_or_else(not_found)?;
        self.describe(&plan, cell, failure)
    }

    /// A run without evidence has no row of its own, so its id is searched for, from the newest campaign on.
    fn find_plain_run(&self, reference: &str) -> Result<Option<Failure>> {
        // A shorter start could be that of many runs, and the search stops at the first.
        if reference.len() < RunId::default().short().len() {
            return Ok(None);
        }
        for campaign in self.campaigns()? {
            for block in self.runs(campaign.id) {
                let found = block?
                    .into_iter()
                    .find(|record| record.run.id(campaign.id).to_string().starts_with(reference));
                if let Some(RunRecord { run, outcome, way, millis, seed, host }) = found {
                    let (id, duration, evidence) =
                        (run.id(campaign.id), Duration::from_millis(millis.into()), Default::default());
                    let (campaign, ended) = (campaign.id, campaign.submitted);
                    return Ok(Some(Failure {
                        id,
                        campaign,
                        run,
                        outcome,
                        way,
                        seed,
                        host,
                        ended,
                        duration,
                        superseded: false,
                        evidence,
                    }));
                }
            }
        }
        Ok(None)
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
