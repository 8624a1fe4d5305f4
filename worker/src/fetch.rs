//! Brings a job's bundles onto this machine.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use jtfarm_bundle::{BundleError, Checkouts};
use jtfarm_jtreg::recipe::replace_path;
use jtfarm_model::{Digest, Job, NotRun, NotRunKind, WorkerFault};
use jtfarm_proto::{Connection, Wire, describe, is_refusal, v1};
use jtfarm_worker_core::FetchFailure;
use tokio_util::sync::CancellationToken;

use crate::context::blocking;

const RETRY_DELAY: Duration = Duration::from_secs(2);
/// A bundle takes three downloads: its root, its manifest and its files. Damage on this disk can add more.
const MOST_DOWNLOADS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{}", describe(.0))]
    Call(#[from] tonic::Status),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("what is downloaded keeps being lost or damaged on this disk")]
    NotKept,
    #[error("nothing waits for it any more")]
    Abandoned,
}

/// The job with each mounted path moved into its bundle's checkout, and the bundles that it uses.
pub fn with_local_paths(mut job: Job, checkouts: &Checkouts) -> (Job, HashSet<Digest>) {
    let mut mounts = std::mem::take(&mut job.mounts);
    mounts.sort_by_key(|mount| std::cmp::Reverse(mount.path.len()));
    let mut bundles = HashSet::new();
    let options = &mut job.options;
    let lists = [&mut options.vm_options, &mut options.java_options, &mut options.launcher_options];
    let values = options.other.iter_mut().filter_map(|option| option.value.as_mut());
    let texts = lists
        .into_iter()
        .flatten()
        .chain(values)
        .chain(options.environment.values_mut())
        .chain(&mut options.recording);
    for text in texts.chain([&mut job.build.jdk, &mut job.build.jtreg, &mut job.suite_root]) {
        // In two steps, so that no path is replaced within another's replacement.
        let mark = |index: usize| format!("\0{index}\0");
        *text = mounts
            .iter()
            .enumerate()
            .fold(text.clone(), |text, (index, mount)| replace_path(&text, &mount.path, &mark(index)));
        for (index, mount) in mounts.iter().enumerate() {
            if text.contains(&mark(index)) {
                bundles.insert(mount.bundle);
                let local = checkouts.path(mount.bundle).join(&mount.inner);
                *text = text.replace(&mark(index), local.display().to_string().trim_end_matches('/'));
            }
        }
    }
    (job, bundles)
}

/// Lays the bundles out, downloading only the pieces that are not here. It evicts none of `keep`.
pub async fn fetch_bundles(
    connection: &Connection,
    checkouts: &Arc<Checkouts>,
    bundles: &HashSet<Digest>,
    keep: &HashSet<Digest>,
    abandon: &CancellationToken,
) -> Result<(), FetchError> {
    let keep: Arc<HashSet<Digest>> = Arc::new(keep.union(bundles).copied().collect());
    'bundles: for &bundle in bundles {
        for _ in 0..MOST_DOWNLOADS {
            let (here, kept) = (checkouts.clone(), keep.clone());
            let missing = match blocking(move || here.provide(bundle, &kept)).await {
                Err(BundleError::DamagedPack(_)) => continue,
                missing => missing?,
            };
            if missing.is_empty() {
                continue 'bundles;
            }
            let download = download(connection, checkouts, missing, &keep);
            abandon.run_until_cancelled(download).await.ok_or(FetchError::Abandoned)??;
        }
        return Err(FetchError::NotKept);
    }
    Ok(())
}

async fn download(
    connection: &Connection,
    checkouts: &Arc<Checkouts>,
    pieces: Vec<Digest>,
    keep: &Arc<HashSet<Digest>>,
) -> Result<(), FetchError> {
    let mut packs =
        connection.bundles().download(v1::Pieces { digests: pieces.into_wire() }).await?.into_inner();
    while let Some(pack) = packs.message().await? {
        let (here, keep) = (checkouts.clone(), keep.clone());
        blocking(move || here.add_pack(&pack.data, &keep)).await?;
    }
    Ok(())
}

/// Fetches for a worker, which waits for a coordinator that is away and gives up on anything else.
pub async fn fetch_job(
    connection: &Connection,
    checkouts: &Arc<Checkouts>,
    job: Job,
    keep: HashSet<Digest>,
    abandon: CancellationToken,
) -> Result<HashSet<Digest>, FetchFailure> {
    let (_, bundles) = with_local_paths(job, checkouts);
    if bundles.is_empty() {
        return Ok(bundles);
    }
    let fetched = (|| fetch_bundles(connection, checkouts, &bundles, &keep, &abandon))
        .retry(ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times())
        .when(|error| matches!(error, FetchError::Call(status) if !is_refusal(status)))
        .notify(|error, _| tracing::warn!(%error, "cannot fetch a bundle; will try again"))
        .await;
    let checkouts = checkouts.clone();
    blocking(move || {
        let others = checkouts.bytes_of(keep.difference(&bundles));
        let keep = if fetched.is_ok() { keep.union(&bundles).copied().collect() } else { keep };
        if let Err(error) = checkouts.trim(&keep) {
            tracing::warn!(%error, "cannot trim the bundle cache");
        }
        fetched.map(|()| bundles).map_err(|error| failure(error, others))
    })
    .await
}

/// `others` is the disk that the bundles of other jobs take.
fn failure(error: FetchError, others: u64) -> FetchFailure {
    let is_full = matches!(&error, FetchError::Bundle(BundleError::Io { cause, .. }) if cause.kind() == ErrorKind::StorageFull);
    match error {
        FetchError::Abandoned => FetchFailure::Abandoned,
        FetchError::Bundle(BundleError::NoRoom { needed, free }) if needed <= free + others => {
            FetchFailure::NoRoomYet
        }
        _ if is_full && others > 0 => FetchFailure::NoRoomYet,
        FetchError::Bundle(BundleError::NoRoom { .. } | BundleError::Io { .. }) | FetchError::NotKept => {
            FetchFailure::Unusable(
                WorkerFault::new(format!("it cannot keep the campaign's files: {error}")).into(),
            )
        }
        _ => FetchFailure::Unusable(NotRun::new(NotRunKind::SetupFailed, error.to_string()).into()),
    }
}
