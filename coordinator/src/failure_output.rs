//! The output of one failed run of each cell, for JUnit XML.

use std::collections::HashMap;

use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::{Artifact, CampaignId, CellId, FailureReport, Report, RunId};
use jtfarm_report::formats::FailedRuns;
use jtfarm_store::{Result, Store};

/// A build on which every test fails would otherwise give a file of gigabytes.
const MOST_CELLS: usize = 1000;
const MOST_RESULT_BYTES: u64 = 64 << 20;

pub struct FailureOutput<'a> {
    store: &'a Store,
    campaign: CampaignId,
    files: HashMap<CellId, (RunId, Artifact)>,
}

impl<'a> FailureOutput<'a> {
    /// A run with a cause that is not known is preferred, since that is the one that somebody must look at.
    pub fn find(store: &'a Store, report: &Report) -> Result<Self> {
        let (campaign, mut files) = (report.campaign.id, HashMap::new());
        let mut groups: Vec<_> = report.signatures.iter().filter(|it| report.counts_against(it)).collect();
        groups.sort_by_key(|group| group.bug.is_some());
        'groups: for group in groups {
            for run in
                store.failures(campaign, &group.present_and_former_ids().cloned().collect::<Vec<_>>())?
            {
                let FailureReport { failure, counted, .. } = run?;
                let is_wanted = counted && failure.evidence.signatures.iter().any(|it| group.contains(it));
                if let Some(file) =
                    failure.evidence.result_file().filter(|it| is_wanted && it.digest.is_some())
                {
                    files.entry(failure.run.cell).or_insert_with(|| (failure.id, file.clone()));
                }
                if files.len() == MOST_CELLS {
                    break 'groups;
                }
            }
        }
        Ok(Self { store, campaign, files })
    }
}

impl FailedRuns for FailureOutput<'_> {
    fn result_of(&self, cell: CellId) -> Option<(RunId, Jtr)> {
        let (run, file) = self.files.get(&cell)?;
        Some((*run, Jtr::parse(&self.store.artifact_text(self.campaign, file, MOST_RESULT_BYTES)?).ok()?))
    }
}
