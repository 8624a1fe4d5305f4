//! Finds the run that stands for each cell of a campaign, and reads its result.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::{CampaignId, CellId, Failure, FailureReport, Outcome};
use jtfarm_proto::{from_wire, v1};

use super::artifacts::download;
use crate::farm::Farm;

/// A run's .jtr file.
pub struct ResultFile {
    pub text: String,
    pub jtr: Jtr,
}

/// Of several runs, the least by this stands for all. No failure is ever passed over for a run that passed.
pub fn rank(run: &Failure) -> impl Ord + use<> {
    let has_output = run.evidence.result_file().is_some_and(|file| file.digest.is_some());
    (!run.outcome.is_failure(), run.outcome == Outcome::Skipped, !has_output, run.run.ordinal, run.run.cell)
}

/// Only counted runs of which something is kept are chosen, and so a cell may have none.
pub async fn of_cells(farm: &Farm, campaign: CampaignId) -> Result<HashMap<CellId, FailureReport>> {
    let request = v1::FailuresRequest { campaign: campaign.to_string(), ..Default::default() };
    let mut runs = farm.connection.campaigns().list_failures(request).await?.into_inner();
    let mut chosen: HashMap<CellId, FailureReport> = HashMap::new();
    while let Some(run) = runs.message().await? {
        let run: FailureReport = from_wire(run)?;
        match chosen.entry(run.failure.run.cell) {
            _ if !run.counted => {}
            Entry::Occupied(best) if rank(&best.get().failure) < rank(&run.failure) => {}
            entry => drop(entry.insert_entry(run)),
        }
    }
    Ok(chosen)
}

/// `None` if it was not kept, or has been dropped since.
pub async fn result_file(farm: &Farm, run: &Failure) -> Result<Option<ResultFile>> {
    let Some(file) = run.evidence.result_file().filter(|file| file.digest.is_some()) else { return Ok(None) };
    let mut bytes = Vec::new();
    download(farm, run.campaign, file, &mut bytes).await?;
    let text = String::from_utf8_lossy(&bytes).into_owned();
    let jtr = Jtr::parse(&text).with_context(|| format!("cannot read {} of run {}", file.name, run.id))?;
    Ok(Some(ResultFile { text, jtr }))
}
