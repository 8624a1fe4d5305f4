//! All rows as they were at one instant, read a few at a time while commits go on.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{MutexGuard, PoisonError};

use prost::bytes::Bytes;
use sled::IVec;

use super::Database;
use super::seal::{self, Seal};
use crate::sled_files::catch_damage;
use crate::{Result, StoreError, lock};

/// A commit waits for at most this many rows to be read.
const ROWS_PER_PART: usize = 256;

/// Keys and values, as backups hold them.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Part {
    #[prost(message, repeated, tag = 1)]
    pub rows: Vec<RawRow>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct RawRow {
    #[prost(bytes = "bytes", tag = 1)]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub value: Bytes,
}

impl RawRow {
    pub fn new(key: impl AsRef<[u8]> + Send + 'static, value: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { key: Bytes::from_owner(key), value: Bytes::from_owner(value) }
    }
}

/// What the rows were that have changed since the snapshot's instant, and that it has yet to read.
#[derive(Default)]
pub struct Replaced {
    /// The snapshot has read up to this key. No row has the empty one.
    read: IVec,
    rows: BTreeMap<IVec, Option<IVec>>,
}

impl Replaced {
    pub fn note(&mut self, key: &[u8], old: &Option<IVec>) {
        if key > &self.read[..] {
            self.rows.entry(key.into()).or_insert_with(|| old.clone());
        }
    }
}

/// Its last item is an error if the rows do not add up to their seal.
pub struct Snapshot<'a> {
    database: &'a Database,
    _only_one: MutexGuard<'a, ()>,
    written: Seal,
    found: Seal,
    has_ended: bool,
}

impl<'a> Snapshot<'a> {
    pub(super) fn of(database: &'a Database) -> Self {
        let _only_one = database.snapshot.lock().unwrap_or_else(PoisonError::into_inner);
        let mut state = lock(&database.state);
        state.replaced = Some(Replaced::default());
        let (written, found) = (state.seal, Seal { commit: state.seal.commit, ..Seal::default() });
        Self { database, _only_one, written, found, has_ended: false }
    }

    pub fn commit_number(&self) -> u64 {
        self.written.commit
    }

    fn read_part(&mut self) -> Result<Part> {
        let mut state = lock(&self.database.state);
        let replaced = state.replaced.as_mut().expect("it is set for as long as the snapshot lasts");
        let rest = self.database.sled.db.range((Bound::Excluded(replaced.read.clone()), Bound::Unbounded));
        let mut rows: BTreeMap<IVec, IVec> =
            catch_damage(|| Ok(rest.take(ROWS_PER_PART).collect::<sled::Result<_>>()?))?;
        self.has_ended = rows.len() < ROWS_PER_PART;
        let later = match rows.last_key_value().filter(|_| !self.has_ended) {
            Some((last, _)) => {
                replaced.read = last.clone();
                replaced.rows.split_off(&[last, &[0][..]].concat()[..])
            }
            None => BTreeMap::new(),
        };
        for (key, old) in std::mem::replace(&mut replaced.rows, later) {
            match old {
                Some(old) => rows.insert(key, old),
                None => rows.remove(&key),
            };
        }
        drop(state);

        rows.remove(seal::KEY);
        rows.iter().for_each(|(key, value)| self.found.add(key, value));
        if self.has_ended && self.found != self.written {
            return Err(StoreError::Damaged(format!(
                "its {} rows are not the {} that were written",
                self.found.rows, self.written.rows
            )));
        }
        Ok(Part { rows: rows.into_iter().map(|(key, value)| RawRow::new(key, value)).collect() })
    }
}

impl Iterator for Snapshot<'_> {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        (!self.has_ended).then(|| self.read_part().inspect_err(|_| self.has_ended = true))
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        self.database.state.lock().unwrap_or_else(PoisonError::into_inner).replaced = None;
    }
}
