//! The last few copies of the results, which a farm makes by itself so that it can be repaired.
//!
//! Each is one zstd stream of a snapshot's parts, each after its length, and is named after its commit.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prost::Message;
use prost::bytes::Bytes;

use crate::checked_file::write_durably;
use crate::database::{Database, Part};
use crate::disk::entries;
use crate::{Result, StoreError};

const KEPT: usize = 3;
/// While campaigns run, the results are backed up no more often than this.
const BUSY_INTERVAL: Duration = Duration::from_secs(600);
/// A second passes between backups for each so many bytes of results, which keeps their cost negligible.
const BYTES_PER_SECOND: u64 = 1 << 20;

pub struct AutomaticBackups {
    directory: PathBuf,
}

pub struct AutomaticBackup {
    pub path: PathBuf,
    pub commit: u64,
    pub taken: SystemTime,
}

impl AutomaticBackups {
    pub fn of_farm(farm: &Path) -> Self {
        Self { directory: farm.join("backups") }
    }

    /// The directory is made only now. A backup that made it again would get in the way of a script that
    /// removes a local farm's directory just after its last command.
    pub fn open(farm: &Path) -> Result<Self> {
        let backups = Self::of_farm(farm);
        fs::create_dir_all(&backups.directory)?;
        Ok(backups)
    }

    pub fn newest_first(&self) -> Result<Vec<AutomaticBackup>> {
        let mut backups = Vec::new();
        for (commit, path) in entries(&self.directory)? {
            // A file that has gone since was replaced by a newer one.
            let taken = path.metadata().and_then(|metadata| metadata.modified());
            backups.extend(taken.map(|taken| AutomaticBackup { path, commit, taken }));
        }
        backups.sort_by_key(|backup| std::cmp::Reverse(backup.commit));
        Ok(backups)
    }

    pub fn is_due(&self, database: &Database, is_busy: bool) -> Result<bool> {
        let Some(newest) = self.newest_first()?.into_iter().next() else { return Ok(true) };
        let by_size = Duration::from_secs(database.bytes_on_disk()? / BYTES_PER_SECOND);
        let interval = if is_busy { by_size.max(BUSY_INTERVAL) } else { by_size };
        let is_recent = newest.taken.elapsed().is_ok_and(|age| age < interval);
        Ok(database.commit_number() > newest.commit && !is_recent)
    }

    /// The backups that cannot be read, each with what is wrong.
    pub fn damaged(&self) -> Result<Vec<(PathBuf, String)>> {
        let check = |backup: AutomaticBackup| match backup.read(|_| Ok(())) {
            Err(StoreError::Damaged(why)) => Some((backup.path, why)),
            // Any other error means that a newer backup has just replaced it.
            _ => None,
        };
        Ok(self.newest_first()?.into_iter().filter_map(check).collect())
    }

    /// Results that do not add up to their seal fail this, so they never replace a good backup.
    pub fn take(&self, database: &Database) -> Result<()> {
        let snapshot = database.snapshot();
        // No backup may be ahead of the results that a crash would leave.
        database.sync()?;
        for (_, unfinished) in
            entries::<String>(&self.directory)?.into_iter().filter(|(name, _)| name.starts_with(".tmp"))
        {
            fs::remove_file(unfinished)?;
        }
        write_durably(&self.directory.join(format!("{:012}", snapshot.commit_number())), |file| {
            let mut encoder = zstd::Encoder::new(file, 1)?;
            encoder.include_checksum(true)?;
            for part in snapshot {
                let bytes = part?.encode_to_vec();
                encoder.write_all(&(bytes.len() as u32).to_be_bytes())?;
                encoder.write_all(&bytes)?;
            }
            Ok(encoder.finish().map(drop)?)
        })?;
        self.newest_first()?.iter().skip(KEPT).try_for_each(|old| Ok(fs::remove_file(&old.path)?))
    }
}

impl AutomaticBackup {
    /// The parts can be trusted only once this has succeeded, since the checksum comes last.
    pub fn read(&self, mut each: impl FnMut(Part) -> Result<()>) -> Result<()> {
        let mut stream = BufReader::new(zstd::Decoder::new(File::open(&self.path)?)?);
        let mut next = || -> io::Result<Option<Part>> {
            if stream.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let (mut length, mut bytes) = ([0; 4], Vec::new());
            stream.read_exact(&mut length)?;
            stream.by_ref().take(u32::from_be_bytes(length).into()).read_to_end(&mut bytes)?;
            Ok(Some(Part::decode(Bytes::from(bytes))?))
        };
        while let Some(part) = next().map_err(|why| StoreError::unreadable(why).in_file(&self.path))? {
            each(part)?;
        }
        Ok(())
    }
}
