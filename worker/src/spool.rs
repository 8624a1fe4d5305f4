//! Reports and their files, kept on disk until the coordinator has them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jtfarm_model::{Artifact, CampaignId, Digest, Ending, RunReport};
use jtfarm_proto::{Connection, Wire, describe, v1};
use tempfile::TempDir;
use tonic::Code;

use crate::workspace::remove_tree;

/// The journal is written anew once it has grown by this many reports.
const COMPACT_AFTER: usize = 10_000;
const PIECE_BYTES: u64 = 1 << 20;
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Spool {
    directory: PathBuf,
    journal: File,
    appended: usize,
}

impl Spool {
    /// Also gives the reports that an earlier process left. Sending one again does no harm.
    pub fn open(directory: &Path) -> io::Result<(Self, Vec<RunReport>)> {
        fs::create_dir_all(directory)?;
        let journal = directory.join("journal");
        let lines = fs::read(&journal).unwrap_or_default();
        let reports: Vec<RunReport> =
            lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let mut spool = Self {
            directory: directory.to_owned(),
            journal: File::options().create(true).append(true).open(&journal)?,
            appended: 0,
        };
        spool.rewrite(reports.iter())?;
        let wanted: std::collections::HashSet<PathBuf> =
            reports.iter().map(|report| spool.files(report)).collect();
        for entry in directory
            .read_dir()?
            .flatten()
            .filter(|entry| entry.path() != journal && !wanted.contains(&entry.path()))
        {
            remove_tree(&entry.path());
        }
        Ok((spool, reports))
    }

    /// Where a report's artifacts are, each named by its digest.
    pub fn files(&self, report: &RunReport) -> PathBuf {
        self.directory.join(report.sequence.to_string())
    }

    pub fn add(&mut self, report: &RunReport, files: Option<TempDir>) -> io::Result<()> {
        if let Some(files) = files {
            fs::rename(files.keep(), self.files(report))?;
        }
        // A run that is merely given back is given back by a restart as well.
        if report.ending != Ending::Returned {
            self.appended += 1;
            self.journal.write_all(&line(report))?;
        }
        Ok(())
    }

    /// Drops from the journal all but the reports that are still `needed`, if that is worth doing now.
    pub fn compact<'a>(&mut self, needed: impl Iterator<Item = &'a RunReport>) -> io::Result<()> {
        let mut needed = needed.peekable();
        if self.appended >= COMPACT_AFTER || self.appended > 0 && needed.peek().is_none() {
            self.rewrite(needed)
        } else {
            Ok(())
        }
    }

    fn rewrite<'a>(&mut self, reports: impl Iterator<Item = &'a RunReport>) -> io::Result<()> {
        let (path, lines) = (self.directory.join("journal"), reports.flat_map(line).collect::<Vec<u8>>());
        if lines.is_empty() {
            self.journal.set_len(0)?;
        } else {
            jtfarm_bundle::write_whole(&path, &lines)?;
            self.journal = File::options().append(true).open(path)?;
        }
        self.appended = 0;
        Ok(())
    }
}

/// It starts with a newline, so that a line that a full disk cut short spoils no other.
fn line(report: &RunReport) -> Vec<u8> {
    format!("\n{}", serde_json::to_string(report).expect("a report can be encoded")).into_bytes()
}

pub fn artifacts(report: &RunReport) -> &[Artifact] {
    match &report.ending {
        Ending::Ran(execution) => execution.evidence.as_ref().map_or(&[], |evidence| &evidence.artifacts),
        _ => &[],
    }
}

/// Sends the files of an acknowledged report, for as long as it takes, and then removes them.
pub async fn upload(connection: &Connection, report: &RunReport, files: PathBuf) {
    for digest in artifacts(report).iter().filter_map(|artifact| artifact.digest) {
        let run = report.run.id(report.campaign);
        while let Err(status) =
            upload_file(connection, report.campaign, digest, &files.join(digest.to_string())).await
        {
            if matches!(status.code(), Code::InvalidArgument | Code::NotFound) {
                tracing::warn!(campaign = %report.campaign, %run, error = describe(&status), "cannot send an artifact");
                break;
            }
            tracing::debug!(campaign = %report.campaign, %run, error = describe(&status), "will send an artifact later");
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
    crate::execute::blocking(move || remove_tree(&files)).await;
}

async fn upload_file(
    connection: &Connection,
    campaign: CampaignId,
    digest: Digest,
    path: &Path,
) -> Result<(), tonic::Status> {
    // An earlier process has sent it, and died before it could note that.
    let Ok(file) = File::open(path) else { return Ok(()) };
    let size = file.metadata()?.len();
    let mut next = Some(0);
    while let Some(offset) = next {
        let mut data = vec![0; size.saturating_sub(offset).min(PIECE_BYTES) as usize];
        file.read_exact_at(&mut data, offset)?;
        let piece =
            v1::ArtifactPiece { campaign: campaign.into_wire(), digest: digest.into_wire(), offset, data };
        next = connection.work().put_artifact(piece).await?.into_inner().offset;
        if next == Some(offset) {
            return Err(tonic::Status::invalid_argument("the file is not the size that was reported"));
        }
    }
    Ok(())
}
