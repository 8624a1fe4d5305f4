//! Sends the files of acknowledged reports.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use jtfarm_model::{CampaignId, Digest, RunReport};
use jtfarm_proto::{Connection, Wire, describe, v1};
use tonic::{Code, Status};

use crate::context::blocking;

const PIECE_BYTES: u64 = 1 << 20;
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Waits for the coordinator for as long as it takes. A file that is damaged here is given up.
pub async fn upload(connection: &Connection, report: &RunReport, files: &Path) {
    let (campaign, run) = (report.campaign, report.run.id(report.campaign));
    for digest in report.artifacts().iter().filter_map(|artifact| artifact.digest) {
        let path = files.join(digest.to_string());
        let sent = (|| upload_file(connection, campaign, digest, &path))
            .retry(ConstantBuilder::new().with_delay(RETRY_DELAY).without_max_times())
            .when(|status| !matches!(status.code(), Code::InvalidArgument | Code::NotFound))
            .notify(|status, _| tracing::debug!(%campaign, %run, error = describe(status), "will send an artifact later"))
            .await;
        // A file that is gone was sent by an earlier process, which died before it could note that.
        if let Some(status) = sent.err().filter(|_| path.exists()) {
            tracing::warn!(%campaign, %run, error = describe(&status), "cannot send an artifact");
        }
    }
}

async fn upload_file(
    connection: &Connection,
    campaign: CampaignId,
    digest: Digest,
    path: &Path,
) -> Result<(), Status> {
    let mut next = Some(0);
    while let Some(offset) = next {
        let path = path.to_owned();
        let read = move || {
            let file = File::open(path)?;
            let mut data = vec![0; file.metadata()?.len().saturating_sub(offset).min(PIECE_BYTES) as usize];
            file.read_exact_at(&mut data, offset).map(|()| data)
        };
        let data = blocking(read).await.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let piece =
            v1::ArtifactPiece { campaign: campaign.into_wire(), digest: digest.into_wire(), offset, data };
        next = connection.work().put_artifact(piece).await?.into_inner().offset;
        if next == Some(offset) {
            return Err(Status::invalid_argument("the file is not the size that was reported"));
        }
    }
    Ok(())
}
