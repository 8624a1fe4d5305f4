//! Files that are on their way from a worker.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jtfarm_model::{CampaignId, Digest};

use crate::disk::entries;
use crate::{Result, StoreError};

/// A worker that comes back after this long sends its file from the start.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq, Eq)]
pub enum Upload {
    /// It is stored, or it is not wanted.
    Done,
    /// Go on from this offset.
    From(u64),
}

pub struct Uploads {
    pub directory: PathBuf,
}

/// One file, which no other call adds to for as long as this is held.
pub struct PartialFile {
    file: File,
    pub path: PathBuf,
}

impl Uploads {
    pub fn open(farm: &Path) -> Result<Self> {
        let directory = farm.join("uploads");
        fs::create_dir_all(&directory)?;
        Ok(Self { directory })
    }

    pub fn lock(&self, campaign: CampaignId, digest: Digest) -> Result<PartialFile> {
        let path = self.directory.join(format!("{campaign}.{digest}.part"));
        let file = File::options().create(true).append(true).open(&path)?;
        // Two workers may send the same file at once.
        file.lock()?;
        Ok(PartialFile { file, path })
    }

    pub fn bytes(&self) -> Result<u64> {
        let files = entries::<String>(&self.directory)?;
        Ok(files.iter().filter_map(|(_, path)| path.metadata().ok()).map(|it| it.len()).sum())
    }

    /// Removes the files that nothing has been added to for long, and those of campaigns that are gone.
    pub fn remove_abandoned(&self, exists: impl Fn(CampaignId) -> Result<bool>) -> Result<()> {
        for (name, path) in entries::<String>(&self.directory)? {
            let Some(campaign) = name.split('.').next().and_then(|id| id.parse().ok()) else { continue };
            // A file that cannot be opened or locked is being stored just now.
            let Some(file) = File::open(&path).ok().filter(|file| file.try_lock().is_ok()) else { continue };
            let is_stale = file.metadata()?.modified()?.elapsed().is_ok_and(|age| age >= PATIENCE);
            if is_stale || !exists(CampaignId(campaign))? {
                PartialFile { file, path }.remove();
            }
        }
        Ok(())
    }
}

impl PartialFile {
    /// Adds a piece if it goes on where the last ended. `Done` once the file is whole and has been checked.
    pub fn add(&mut self, offset: u64, bytes: &[u8], size: u64, digest: Digest) -> Result<Upload> {
        let mut received = self.file.metadata()?.len();
        if offset == received && bytes.len() as u64 <= size.saturating_sub(received) {
            self.file.write_all(bytes)?;
            received += bytes.len() as u64;
        }
        if received < size {
            return Ok(Upload::From(received));
        }
        if Digest::of_reader(File::open(&self.path)?)? != digest {
            self.file.set_len(0)?;
            return Err(StoreError::Refused("the artifact does not match its hash".to_owned()));
        }
        Ok(Upload::Done)
    }

    pub fn remove(self) {
        // Whoever held the file before may have removed it.
        let _ = fs::remove_file(self.path);
    }
}
