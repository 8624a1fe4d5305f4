//! Finds single runs, and says what they left.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use jtfarm_model::{
    Campaign, CampaignId, CellId, CellLabel, Failure, FailureReport, LeaseId, Run, RunRecord,
};

use crate::keys::Table;
use crate::results::by_signature;
use crate::{Result, Store, StoreError};

impl Store {
    pub fn has_evidence(&self, id: CampaignId) -> Result<bool> {
        Ok(self.database.scan_bytes(Table::Signature.of(id)).next().transpose()?.is_some())
    }

    /// The runs with evidence, by cell and ordinal. If `signatures` are given, only those with one of them.
    pub fn failures<'a>(
        &'a self,
        id: CampaignId,
        signatures: &'a [String],
    ) -> Result<impl Iterator<Item = Result<FailureReport>> + 'a> {
        drop(self.folded(id)?);
        let prefixes = match signatures {
            [] => vec![Table::Failure.of(id)],
            _ => signatures.iter().map(|signature| by_signature(id, signature)).collect(),
        };
        let keys = prefixes.into_iter().map(|prefix| self.database.keys(prefix));
        let keys = keys
            .kmerge_by(|a, b| a.as_ref().ok() < b.as_ref().ok())
            .dedup_by(|a, b| a.as_ref().ok() == b.as_ref().ok());
        let failures = keys.filter_map(move |key| {
            key.and_then(|key| self.database.get(&Table::Failure.of(id).with(key))).transpose()
        });
        let mut last: Option<(CellId, (CellLabel, bool))> = None;
        Ok(failures.map(move |failure| {
            let failure: Failure = failure?;
            let cell = failure.run.cell;
            let known = last.take().filter(|(known, _)| *known == cell).map(|(_, facts)| Ok(facts));
            let facts = known.unwrap_or_else(|| self.cell_facts(id, cell))?;
            self.describe(failure, last.insert((cell, facts)).1.clone())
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
        drop(self.folded(failure.campaign)?);
        let facts = self.cell_facts(failure.campaign, failure.run.cell)?;
        self.describe(failure, facts)
    }

    /// A run without evidence has no row of its own, but its id says where it would be in each campaign.
    fn find_plain_run(&self, reference: &str) -> Result<Option<Failure>> {
        for Campaign { id: campaign, progress, .. } in self.campaigns()? {
            let Some(run) = Run::with_id(reference, campaign).filter(|run| run.cell.0 < progress.cells)
            else {
                continue;
            };
            let found = self.runs_of_cell(campaign, run.cell)?.filter_ok(|record| record.run == run).next();
            if let Some(RunRecord { outcome, way, millis, seed, host, ended_millis, .. }) =
                found.transpose()?
            {
                return Ok(Some(Failure {
                    id: run.id(campaign),
                    campaign,
                    run,
                    outcome,
                    way,
                    seed,
                    host,
                    ended: SystemTime::UNIX_EPOCH + Duration::from_millis(ended_millis),
                    duration: Duration::from_millis(millis.into()),
                    superseded: false,
                    evidence: Default::default(),
                }));
            }
        }
        Ok(None)
    }

    /// Its label, and whether its replays have been set aside.
    fn cell_facts(&self, campaign: CampaignId, id: CellId) -> Result<(CellLabel, bool)> {
        let plan = self.plan(campaign)?;
        let cell = plan.cell(id).ok_or_else(|| StoreError::NotFound(format!("cell {id}")))?;
        Ok((CellLabel::of(&plan, cell), self.cell(campaign, id)?.replay_distrusted))
    }

    fn describe(
        &self,
        mut failure: Failure,
        (label, distrusted): (CellLabel, bool),
    ) -> Result<FailureReport> {
        for artifact in &mut failure.evidence.artifacts {
            self.note_if_dropped(failure.campaign, artifact)?;
        }
        let counted = failure.is_counted(distrusted);
        Ok(FailureReport { label, failure, counted })
    }
}
