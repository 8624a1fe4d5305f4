//! The rows that a run's result adds to: its block, its host's counts, its failure and its signature.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jtfarm_model::{
    CampaignId, CountByWay, Evidence, Failure, RunId, RunRecord, RunResult, Signature, TallyByWay,
};
use serde::{Deserialize, Serialize};

use crate::database::Writes;
use crate::keys::{Key, Table};
use crate::{Result, Store, StoreError};

/// One cell on one host.
#[derive(Default, Serialize, Deserialize)]
pub struct HostRow {
    pub tally: TallyByWay,
    pub signatures: BTreeMap<String, CountByWay>,
}

/// One signature in one campaign.
#[derive(Serialize, Deserialize)]
pub struct SignatureRow {
    pub signature: Signature,
    pub example_run: RunId,
    /// Superseded runs too.
    pub seen: u64,
    pub has_core: bool,
}

impl Store {
    pub(crate) fn write_results(&self, results: Vec<RunResult>, writes: &mut Writes) -> Result<Vec<Failure>> {
        let mut blocks: BTreeMap<CampaignId, (Key, Vec<RunRecord>)> = BTreeMap::new();
        let mut hosts: BTreeMap<Key, HostRow> = BTreeMap::new();
        let mut failures = Vec::new();
        for result in results {
            let RunResult { campaign, lease, run, ref host, ref execution, .. } = result;
            if !result.superseded {
                let key = Table::Host.of(campaign).with_number(run.cell.0).with(host);
                if !hosts.contains_key(&key) {
                    hosts.insert(key.clone(), self.database.get(&key)?.unwrap_or_default());
                }
                let row = hosts.get_mut(&key).expect("it was just put there");
                row.tally.count(execution.way, execution.outcome);
                if let Some(evidence) = &execution.evidence {
                    row.signatures.entry(evidence.signature.id.clone()).or_default().count(execution.way);
                }
                let new_block = || (Table::Runs.of(campaign).with_result(run, lease), Vec::new());
                blocks.entry(campaign).or_insert_with(new_block).1.push(RunRecord {
                    run,
                    outcome: execution.outcome,
                    way: execution.way,
                    millis: u32::try_from(execution.duration.as_millis()).unwrap_or(u32::MAX),
                    seed: execution.seed,
                    host: host.clone(),
                });
            }
            if let Some(evidence) = &execution.evidence {
                failures.extend(self.write_failure(&result, evidence, writes)?);
            }
        }
        for (key, row) in hosts {
            writes.put(key, &row);
        }
        for (key, records) in blocks.into_values() {
            writes.put_bytes(key, postcard::to_stdvec(&records).expect("runs can be encoded"));
        }
        Ok(failures)
    }

    fn write_failure(
        &self,
        result: &RunResult,
        evidence: &Evidence,
        writes: &mut Writes,
    ) -> Result<Option<Failure>> {
        let RunResult { campaign, lease, run, superseded, .. } = *result;
        let key = Table::Failure.of(campaign).with_result(run, lease);
        // Nothing but this row marks a superseded result as seen, and its campaign may be gone.
        if superseded
            && (self.database.contains(&key)? || !self.database.contains(&Table::Campaign.of(campaign))?)
        {
            return Ok(None);
        }
        let id = if superseded { run.id(campaign).superseded(lease) } else { run.id(campaign) };
        let signature_key = Table::Signature.of(campaign).with(&evidence.signature.id);
        let first = || SignatureRow {
            signature: evidence.signature.clone(),
            example_run: id,
            seen: 0,
            has_core: false,
        };
        let mut row = writes.get(&self.database, &signature_key)?.unwrap_or_else(first);
        row.seen += 1;
        let mut failure = Failure {
            id,
            campaign,
            run,
            outcome: result.execution.outcome,
            way: result.execution.way,
            seed: result.execution.seed,
            host: result.host.clone(),
            ended: SystemTime::UNIX_EPOCH + result.received,
            duration: result.execution.duration,
            superseded,
            evidence: evidence.clone(),
        };
        self.await_artifacts(&mut failure, &mut row, writes)?;
        writes.put(signature_key, &row);
        writes.put(Table::RunIndex.all().with(id.to_string()), &(campaign, run, lease));
        writes.put(key, &failure);
        Ok(Some(failure))
    }

    /// Every counted run of a campaign, a block at a time and in no order.
    pub fn runs(&self, campaign: CampaignId) -> impl Iterator<Item = Result<Vec<RunRecord>>> {
        let decode = |bytes: &[u8]| {
            postcard::from_bytes(bytes).map_err(|error| StoreError::Damaged(error.to_string()))
        };
        self.database.scan_bytes(Table::Runs.of(campaign)).map(move |row| decode(&row?.1))
    }
}
