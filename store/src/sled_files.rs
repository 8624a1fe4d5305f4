//! One sled database, used only in the ways in which sled is safe.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::disk::once_unlocked;
use crate::{Result, StoreError};

/// Rows up to this size stay in sled's main file. Larger ones can spill into files that it never syncs.
pub const SLICE_BYTES: usize = 7 << 10;

pub struct SledFiles {
    pub db: sled::Db,
    log: File,
}

impl SledFiles {
    pub fn open(path: &Path, cache_bytes: u64) -> Result<Self> {
        let config = || sled::Config::new().path(path).cache_capacity(cache_bytes).flush_every_ms(None);
        let db = once_unlocked(path, || match config().open() {
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => Ok(None),
            opened => Ok(Some(opened?)),
        })?;
        if !db.was_recovered() {
            for directory in path.ancestors().take(3).filter(|directory| directory.is_dir()) {
                File::open(directory)?.sync_all()?;
            }
        }
        Ok(Self { db, log: File::open(path.join("db"))? })
    }

    /// sled's own flush only starts the writing.
    pub fn sync(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.log.sync_data()?)
    }
}

/// sled panics on some kinds of damage, such as a page that it has dropped while another refers to it.
pub fn catch_damage<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(StoreError::Damaged("its pages do not fit together".to_owned())))
}
