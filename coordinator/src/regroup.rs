//! Gives stored failures their signatures anew, from the output that was kept of them.

use jtfarm_jtreg::jtr::Jtr;
use jtfarm_model::{Artifact, Failure, Signature};
use jtfarm_store::Store;
use jtfarm_triage::{bytes_to_diagnose, diagnose_result, is_crash_log, is_thread_dump};

/// `None` if the failure's output has been dropped, or if it is no failure of a test.
pub fn new_signature(store: &Store, failure: &Failure) -> Option<Signature> {
    let read = |artifact: &Artifact, limit: u64| store.artifact_text(failure.campaign, artifact, limit);
    let (result, left) = failure.evidence.artifacts.split_first().filter(|_| failure.outcome.is_failure())?;
    let logs =
        left.iter().filter(|it| is_crash_log(&it.name) || is_thread_dump(&it.name) && it.digest.is_some());
    let logs = logs.map(|log| read(log, bytes_to_diagnose(&log.name)));
    Some(diagnose_result(&Jtr::parse(&read(result, u64::MAX)?).ok()?, &logs.collect::<Option<Vec<_>>>()?).1)
}
