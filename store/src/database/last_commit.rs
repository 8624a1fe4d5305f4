//! The number of the last commit that reached the disk, kept outside the database.
//!
//! A database that has lost the end of its log is whole in itself, and only this shows what is missing. The
//! number is written after the commit has been synced, and is not synced itself. So it is never ahead of a
//! sound database: it is exact after a kill, and may be some seconds behind after a power cut.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use crate::{Result, StoreError, checked_file, lock};

pub struct LastCommit {
    file: File,
    number: Mutex<u64>,
}

impl LastCommit {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<u64>> {
        let number =
            |bytes: Vec<u8>| bytes.try_into().map_err(|_| StoreError::Damaged("it holds no number".into()));
        Ok(checked_file::read(path)?.map(number).transpose()?.map(u64::from_be_bytes))
    }

    pub fn create(path: &Path, number: u64) -> Result<()> {
        checked_file::write(path, &number.to_be_bytes())
    }

    pub fn open(path: &Path, number: u64) -> Result<Self> {
        Ok(Self { file: File::options().write(true).open(path)?, number: Mutex::new(number) })
    }

    pub fn raise(&self, number: u64) -> Result<()> {
        let mut noted = lock(&self.number);
        if number > *noted {
            // These few bytes lie in one sector, which a disk writes whole or not at all.
            self.file.write_all_at(&checked_file::with_checksum(&number.to_be_bytes()), 0)?;
            *noted = number;
        }
        Ok(())
    }
}
