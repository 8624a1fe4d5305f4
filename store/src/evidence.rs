//! Writes the rows of a run that left evidence: its own, and those of its signatures.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use itertools::Itertools;
use jtfarm_model::{
    CampaignId, Evidence, Failure, LeaseId, Outcome, PASSING_SAMPLES, Run, RunId, RunResult, Signature,
};

use crate::Result;
use crate::artifacts::Artifacts;
use crate::campaigns::Campaigns;
use crate::database::{Database, Writes};
use crate::hosts::Hosts;
use crate::table::Word;
use crate::tables::{
    CAMPAIGNS, FAILURES, FAILURES_BY_SIGNATURE, HOSTS, KNOWN_SIGNATURES, RUN_PLACES, SAMPLES, SIGNATURES,
};

/// A run's evidence, as a commit has stored it.
pub struct Stored {
    pub failure: Failure,
    /// Those of its signatures that this farm had never seen, under their former ids either.
    pub new_signatures: Vec<Signature>,
}

/// Where the failure of a run is.
pub struct RunPlace {
    pub campaign: CampaignId,
    pub run: Run,
    pub lease: LeaseId,
}

/// One signature in one campaign, under its [`Signature::counting_key`].
pub struct SeenSignature {
    pub signature: Signature,
    pub example_run: RunId,
    /// Superseded runs too.
    pub seen: u64,
    pub first: SystemTime,
    pub last: SystemTime,
    pub has_core: bool,
    /// The tests that had used the agent JVM before every one of its runs.
    pub always_after: Vec<String>,
}

impl SeenSignature {
    /// The row once this run has been seen too.
    fn after(known: Option<Self>, signature: &Signature, failure: &Failure) -> Self {
        let (example_run, first, last) = (failure.id, failure.ended, failure.ended);
        let predecessors = &failure.evidence.predecessors;
        let mut row = known.unwrap_or_else(|| Self {
            signature: signature.clone(),
            example_run,
            seen: 0,
            first,
            last,
            has_core: false,
            always_after: predecessors.clone(),
        });
        let came_first: HashSet<&String> = predecessors.iter().collect();
        row.always_after.retain(|test| came_first.contains(test));
        Self { seen: row.seen + 1, first: row.first.min(first), last: row.last.max(last), ..row }
    }
}

pub fn write(
    database: &Database,
    artifacts: &Artifacts,
    result: RunResult,
    writes: &mut Writes,
) -> Result<Option<Stored>> {
    let RunResult { campaign, lease, run, superseded, host, received, execution } = result;
    let Some(evidence) = execution.evidence else { return Ok(None) };
    let key = FAILURES.at((campaign, (run, lease)));
    // Nothing but this row marks a superseded result as seen, and its campaign may be gone.
    if superseded && (database.contains(&key)? || !database.contains(&CAMPAIGNS.at(campaign))?) {
        return Ok(None);
    }
    let id = if superseded { run.id(campaign).superseded(lease) } else { run.id(campaign) };
    if evidence.signatures.is_empty() && execution.outcome != Outcome::Collision {
        let samples_key = SAMPLES.at((campaign, run.cell));
        let samples = writes.get(database, &samples_key)?.unwrap_or(0);
        // Each worker sends its own share of recordings, but a .jtr file comes only where the campaign asks.
        if samples >= PASSING_SAMPLES && evidence.result_file().is_none() {
            return Ok(None);
        }
        writes.put(samples_key, &(samples + 1));
    }
    let mut failure = Failure {
        id,
        campaign,
        run,
        outcome: execution.outcome,
        way: execution.way,
        seed: execution.seed,
        host,
        ended: SystemTime::UNIX_EPOCH + received,
        duration: execution.duration,
        superseded,
        evidence: *evidence,
    };
    let (mut rows, mut new_signatures) = (Vec::new(), Vec::new());
    for signature in &failure.evidence.signatures {
        let known = writes.get(database, &SIGNATURES.at((campaign, signature.counting_key())))?;
        let farm_key = KNOWN_SIGNATURES.at(signature.id.clone());
        if known.is_none() && writes.get(database, &farm_key)?.is_none() {
            writes.put(farm_key, &());
            let former = signature.former_id().map(|id| database.contains(&KNOWN_SIGNATURES.at(id.clone())));
            if former.transpose()? != Some(true) {
                new_signatures.push(signature.clone());
            }
        }
        rows.push(SeenSignature::after(known, signature, &failure));
        writes.put(FAILURES_BY_SIGNATURE.at((campaign, Word(signature.id.clone()), (run, lease))), &());
    }
    artifacts.expect(&mut failure, &mut rows, writes)?;
    for row in rows {
        writes.put(SIGNATURES.at((campaign, row.signature.counting_key())), &row);
    }
    writes.put(RUN_PLACES.at(id.to_string()), &RunPlace { campaign, run, lease });
    writes.put(key, &failure);
    Ok(Some(Stored { failure, new_signatures }))
}

pub fn regroup(
    campaigns: &Campaigns,
    campaign: CampaignId,
    diagnose: impl Fn(&Failure) -> Option<Signature>,
) -> Result<u64> {
    let (database, mut causes) = (&campaigns.database, BTreeMap::new());
    for row in database.scan(FAILURES.under(campaign)) {
        let (key, failure) = row?;
        causes.extend(diagnose(&failure).map(|cause| (key, cause)));
    }

    let _journal = campaigns.folded(campaign)?;
    let (mut writes, mut changed) = (Writes::default(), 0);
    for key in database.keys(SIGNATURES.under(campaign)) {
        writes.remove(SIGNATURES.at(key?));
    }
    for key in database.keys(FAILURES_BY_SIGNATURE.under(campaign)) {
        writes.remove(FAILURES_BY_SIGNATURE.at(key?));
    }
    let mut cells: BTreeMap<_, Hosts> = database.scan(HOSTS.under(campaign)).try_collect()?;
    cells
        .values_mut()
        .flat_map(|hosts| hosts.by_name.values_mut())
        .for_each(|counts| counts.signatures.clear());
    let mut rows: BTreeMap<String, SeenSignature> = BTreeMap::new();
    for row in database.scan(FAILURES.under(campaign)) {
        let (key, mut failure) = row?;
        let cause = failure.evidence.signatures.first_mut().zip(causes.remove(&key));
        if let Some((old, new)) = cause.filter(|(old, new)| **old != *new) {
            changed += u64::from(old.id != new.id);
            *old = new;
            writes.put(FAILURES.at(key), &failure);
        }
        let Evidence { signatures, artifacts, .. } = &failure.evidence;
        let hosts = cells.get_mut(&(campaign, failure.run.cell));
        let counts = hosts.and_then(|hosts| hosts.by_name.get_mut(&failure.host));
        if let Some(counts) = counts.filter(|_| !failure.superseded) {
            counts
                .count_signatures(&signatures.iter().map(Signature::counting_key).collect_vec(), failure.way);
        }
        for signature in signatures {
            let mut row = SeenSignature::after(rows.remove(&signature.counting_key()), signature, &failure);
            row.has_core |= artifacts.iter().any(|artifact| artifact.is_core() && artifact.digest.is_some());
            rows.insert(signature.counting_key(), row);
            writes.put(FAILURES_BY_SIGNATURE.at((campaign, Word(signature.id.clone()), key.1)), &());
            writes.put(KNOWN_SIGNATURES.at(signature.id.clone()), &());
        }
    }
    rows.into_iter().for_each(|(id, row)| writes.put(SIGNATURES.at((campaign, id)), &row));
    cells.into_iter().for_each(|(key, hosts)| writes.put(HOSTS.at(key), &hosts));
    database.commit(writes).map(|()| changed)
}
