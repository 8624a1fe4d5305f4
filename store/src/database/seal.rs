//! A sum over all rows, which is written with every change.
//!
//! When sled finds damage in its log, it silently skips a part of it. Rows then vanish or go back to older
//! values, and no longer add up to the seal.

use prost::Message;
use sled::IVec;

use super::snapshot::Replaced;
use crate::Result;

pub const KEY: &[u8] = b"#seal";

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Seal {
    /// The number of batches so far.
    #[prost(uint64, tag = 1)]
    pub commit: u64,
    #[prost(uint64, tag = 2)]
    pub rows: u64,
    #[prost(fixed64, tag = 3)]
    pub checksums: u64,
}

impl Seal {
    pub fn read(db: &sled::Db) -> Result<Self> {
        Ok(Self::decode(db.get(KEY)?.as_deref().unwrap_or_default())?)
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.rows = self.rows.wrapping_add(1);
        self.checksums = self.checksums.wrapping_add(checksum(key, value));
    }

    fn subtract(&mut self, key: &[u8], value: &[u8]) {
        self.rows = self.rows.wrapping_sub(1);
        self.checksums = self.checksums.wrapping_sub(checksum(key, value));
    }
}

fn checksum(key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().into()
}

/// Changes to sled's own rows, and the seal as it will be after them.
pub struct Batch<'a> {
    db: &'a sled::Db,
    changes: sled::Batch,
    seal: Seal,
    replaced: Option<&'a mut Replaced>,
}

impl<'a> Batch<'a> {
    pub fn new(db: &'a sled::Db, seal: Seal, replaced: Option<&'a mut Replaced>) -> Self {
        Self { db, changes: sled::Batch::default(), seal, replaced }
    }

    /// Gives the old value. A key may be set only once in a batch.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<Option<IVec>> {
        let old = self.db.get(key)?;
        if let Some(old) = &old {
            self.seal.subtract(key, old);
        }
        if let Some(replaced) = &mut self.replaced {
            replaced.note(key, &old);
        }
        match value {
            Some(value) => {
                self.seal.add(key, value);
                self.changes.insert(key, value);
            }
            None => self.changes.remove(key),
        }
        Ok(old)
    }

    pub fn apply(mut self) -> Result<Seal> {
        self.seal.commit += 1;
        self.changes.insert(KEY, self.seal.encode_to_vec());
        self.db.apply_batch(self.changes)?;
        Ok(self.seal)
    }
}
