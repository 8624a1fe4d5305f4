//! Finds single runs, and says what they left.

use std::time::{Duration, SystemTime};

use itertools::{Either, Itertools};
use jtfarm_model::{Campaign, CampaignId, CellId, CellLabel, Failure, FailureReport, Run, RunRecord};

use crate::artifacts::Artifacts;
use crate::campaigns::Campaigns;
use crate::evidence::RunPlace;
use crate::table::Word;
use crate::tables::{FAILURES, FAILURES_BY_SIGNATURE, RUN_PLACES};
use crate::{Result, StoreError, blocks};

#[derive(Clone, Copy)]
pub struct Failures<'a> {
    pub campaigns: &'a Campaigns,
    pub artifacts: &'a Artifacts,
}

impl<'a> Failures<'a> {
    pub fn of_campaign(
        self,
        id: CampaignId,
        signatures: &[String],
    ) -> Result<impl Iterator<Item = Result<FailureReport>> + use<'a>> {
        drop(self.campaigns.folded(id)?);
        let database = &self.campaigns.database;
        let failures = if signatures.is_empty() {
            Either::Left(database.values(FAILURES.under(id)))
        } else {
            let results = signatures.iter().map(|signature| {
                let rows = FAILURES_BY_SIGNATURE.under_both(id, Word(signature.clone()));
                database.keys(rows).map(|key| key.map(|(.., result)| result))
            });
            let results = results
                .kmerge_by(|a, b| a.as_ref().ok() < b.as_ref().ok())
                .dedup_by(|a, b| a.as_ref().ok() == b.as_ref().ok());
            Either::Right(results.filter_map(move |result| {
                result.and_then(|result| database.get(&FAILURES.at((id, result)))).transpose()
            }))
        };
        let mut last: Option<(CellId, (CellLabel, bool))> = None;
        Ok(failures.map(move |failure| {
            let failure: Failure = failure?;
            let cell = failure.run.cell;
            let known = last.take().filter(|(known, _)| *known == cell).map(|(_, facts)| Ok(facts));
            let facts = known.unwrap_or_else(|| self.cell_facts(id, cell))?;
            self.describe(failure, last.insert((cell, facts)).1.clone())
        }))
    }

    pub fn find(&self, reference: &str) -> Result<FailureReport> {
        let not_found =
            || StoreError::NotFound(format!("run `{reference}`; `jtfarm report --runs` lists a campaign's"));
        let database = &self.campaigns.database;
        let mut found = database.values(RUN_PLACES.starting_with(reference));
        let failure = match (found.next().transpose()?, found.next()) {
            (Some(_), Some(_)) => return Err(StoreError::Ambiguous(reference.to_owned())),
            (Some(RunPlace { campaign, run, lease }), None) => {
                database.get(&FAILURES.at((campaign, (run, lease))))?
            }
            (None, _) => self.find_plain_run(reference)?,
        };
        let failure = failure.ok_or_else(not_found)?;
        drop(self.campaigns.folded(failure.campaign)?);
        let facts = self.cell_facts(failure.campaign, failure.run.cell)?;
        self.describe(failure, facts)
    }

    /// A run without evidence has no row of its own, but its id says where it would be in each campaign.
    fn find_plain_run(&self, reference: &str) -> Result<Option<Failure>> {
        for Campaign { id: campaign, progress, .. } in self.campaigns.all()? {
            let Some(run) = Run::with_id(reference, campaign).filter(|run| run.cell.0 < progress.cells)
            else {
                continue;
            };
            drop(self.campaigns.folded(campaign)?);
            let found = blocks::runs_of_cell(&self.campaigns.database, campaign, run.cell)
                .filter_ok(|record| record.run == run)
                .next();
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
        let plan = self.campaigns.plan(campaign)?;
        let cell = plan.cell(id).ok_or_else(|| StoreError::NotFound(format!("cell {id}")))?;
        Ok((
            CellLabel::of(&plan, cell),
            blocks::cell(&self.campaigns.database, campaign, id)?.replay_distrusted,
        ))
    }

    fn describe(
        &self,
        mut failure: Failure,
        (label, distrusted): (CellLabel, bool),
    ) -> Result<FailureReport> {
        for artifact in &mut failure.evidence.artifacts {
            self.artifacts.note_if_dropped(failure.campaign, artifact)?;
        }
        let counted = failure.is_counted(distrusted);
        Ok(FailureReport { label, failure, counted })
    }
}
