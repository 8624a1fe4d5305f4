//! The rows that a run's result adds to: its block, its host's counts, its failure and its signature.

use std::collections::BTreeMap;
use std::time::SystemTime;

use jtfarm_model::{
    CampaignId, CountByWay, Evidence, Failure, PASSING_SAMPLES, RunId, RunRecord, RunResult, Signature,
    TallyByWay, Way,
};
use serde::{Deserialize, Serialize};

use crate::database::Writes;
use crate::keys::{Key, Table};
use crate::{Result, Store, StoreError, lock};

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

impl HostRow {
    fn count_signatures(&mut self, signatures: &[Signature], way: Way) {
        signatures
            .iter()
            .for_each(|signature| self.signatures.entry(signature.id.clone()).or_default().count(way));
    }
}

impl SignatureRow {
    /// The row once this run has been seen too.
    fn after(known: Option<Self>, signature: &Signature, run: RunId) -> Self {
        let row = known.unwrap_or_else(|| Self {
            signature: signature.clone(),
            example_run: run,
            seen: 0,
            has_core: false,
        });
        Self { seen: row.seen + 1, ..row }
    }
}

impl Store {
    /// Gives each failure the cause that `diagnose` finds for it, and says how many changed.
    pub fn regroup(
        &self,
        campaign: CampaignId,
        diagnose: impl Fn(&Failure) -> Option<Signature>,
    ) -> Result<u64> {
        let mut causes = BTreeMap::new();
        for row in self.database.scan::<Failure>(Table::Failure.of(campaign)) {
            let (key, failure) = row?;
            causes.extend(diagnose(&failure).map(|cause| (key, cause)));
        }

        let _writer = lock(&self.writer);
        let (mut writes, mut changed) = (Writes::default(), 0);
        let mut hosts: BTreeMap<Vec<u8>, HostRow> =
            self.database.scan(Table::Host.of(campaign)).collect::<Result<_>>()?;
        hosts.values_mut().for_each(|row| row.signatures.clear());
        let mut rows: BTreeMap<String, SignatureRow> = BTreeMap::new();
        for row in self.database.scan::<Failure>(Table::Failure.of(campaign)) {
            let (key, mut failure) = row?;
            if let Some((old, new)) = failure
                .evidence
                .signatures
                .first_mut()
                .zip(causes.remove(&key))
                .filter(|(old, new)| **old != *new)
            {
                changed += u64::from(old.id != new.id);
                *old = new;
                writes.put(Table::Failure.of(campaign).with(key), &failure);
            }
            let host = Key(Vec::new()).with_number(failure.run.cell.0).with(&failure.host);
            if let Some(host) = hosts.get_mut(&host.0).filter(|_| !failure.superseded) {
                host.count_signatures(&failure.evidence.signatures, failure.way);
            }
            for signature in &failure.evidence.signatures {
                let mut row = SignatureRow::after(rows.remove(&signature.id), signature, failure.id);
                row.has_core |= failure
                    .evidence
                    .artifacts
                    .iter()
                    .any(|artifact| artifact.is_core() && artifact.digest.is_some());
                rows.insert(signature.id.clone(), row);
            }
        }
        for old in self.database.scan_bytes(Table::Signature.of(campaign)) {
            writes.remove(Table::Signature.of(campaign).with(old?.0));
        }
        rows.iter().for_each(|(id, row)| writes.put(Table::Signature.of(campaign).with(id), row));
        hosts.iter().for_each(|(key, row)| writes.put(Table::Host.of(campaign).with(key), row));
        self.database.commit(writes).map(|()| changed)
    }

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
                row.count_signatures(execution.signatures(), execution.way);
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
        if evidence.signatures.is_empty() {
            let samples_key = Table::Samples.of(campaign).with_number(run.cell.0);
            let samples: u32 = writes.get(&self.database, &samples_key)?.unwrap_or(0);
            if samples >= PASSING_SAMPLES {
                return Ok(None);
            }
            writes.put(samples_key, &(samples + 1));
        }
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
        let mut rows = Vec::new();
        for signature in &evidence.signatures {
            let known = writes.get(&self.database, &Table::Signature.of(campaign).with(&signature.id))?;
            rows.push(SignatureRow::after(known, signature, id));
        }
        self.await_artifacts(&mut failure, &mut rows, writes)?;
        for row in rows {
            writes.put(Table::Signature.of(campaign).with(&row.signature.id), &row);
        }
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
