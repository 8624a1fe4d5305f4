//! The database of results: typed rows of any size, under a seal that shows whether any has been lost.

mod last_commit;
mod seal;
mod snapshot;
mod writes;

use std::path::Path;
use std::sync::{Mutex, RwLock};

use itertools::Itertools;
use prost::bytes::Bytes;
use sled::IVec;

pub use self::last_commit::LastCommit;
use self::seal::{Batch, Seal};
use self::snapshot::Replaced;
pub use self::snapshot::{Part, RawRow, Snapshot};
pub use self::writes::Writes;
use crate::sled_files::{SLICE_BYTES, SledFiles};
use crate::table::{Key, KeyPart, Rows, Table, Value};
use crate::{Result, StoreError, lock};

/// The first byte of a row: it holds the whole value, or the number of slices of the compressed value.
const WHOLE: u8 = 0;
const SLICED: u8 = 1;
/// Starts the keys of slices.
const SLICE_TAG: u8 = b's';
const REMOVALS_PER_BATCH: usize = 1000;

pub struct Database {
    sled: SledFiles,
    /// Held while a batch is made and applied.
    state: Mutex<State>,
    /// Keeps a value from changing while its slices are read.
    slices: RwLock<()>,
    /// Held by the one snapshot that there can be.
    snapshot: Mutex<()>,
    /// Only the database that a farm is served from has one.
    last_commit: Option<LastCommit>,
}

struct State {
    seal: Seal,
    /// Set while there is a snapshot.
    replaced: Option<Replaced>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let sled = SledFiles::open(path, 64 << 20)?;
        let state = Mutex::new(State { seal: Seal::read(&sled.db)?, replaced: None });
        Ok(Self { sled, state, slices: RwLock::new(()), snapshot: Mutex::new(()), last_commit: None })
    }

    /// From now on, the number of each commit that is on disk is noted in `last_commit`.
    pub fn noting(self, last_commit: LastCommit) -> Self {
        Self { last_commit: Some(last_commit), ..self }
    }

    /// This grows with every change.
    pub fn commit_number(&self) -> u64 {
        lock(&self.state).seal.commit
    }

    /// Makes this database newer than one that had come to `commit`.
    pub fn continue_after(&self, commit: u64) -> Result<()> {
        lock(&self.state).seal.commit = commit;
        self.batch(|_| Ok(()))
    }

    pub fn bytes_on_disk(&self) -> Result<u64> {
        Ok(self.sled.db.size_on_disk()?)
    }

    pub fn sync(&self) -> Result<()> {
        let commit = self.commit_number();
        self.sled.sync()?;
        self.last_commit.iter().try_for_each(|last_commit| last_commit.raise(commit))
    }

    pub fn commit(&self, writes: Writes) -> Result<()> {
        let has_changes = !writes.0.is_empty();
        self.apply(writes)?;
        if has_changes { self.sync() } else { Ok(()) }
    }

    /// Atomic, but not synced.
    pub fn apply(&self, writes: Writes) -> Result<()> {
        if writes.0.is_empty() {
            return Ok(());
        }
        self.batch(|batch| {
            for (key, value) in writes.0 {
                let (row, compressed) = match value {
                    None => (None, Vec::new()),
                    Some(bytes) if bytes.len() < SLICE_BYTES => {
                        (Some([&[WHOLE], &bytes[..]].concat()), Vec::new())
                    }
                    Some(bytes) => {
                        let compressed = zstd::bulk::compress(&bytes, 1)?;
                        let count = compressed.len().div_ceil(SLICE_BYTES) as u32;
                        (Some([&[SLICED], &count.to_be_bytes()[..]].concat()), compressed)
                    }
                };
                let old = batch.set(&key, row.as_deref())?;
                let mut slices = compressed.chunks(SLICE_BYTES);
                for index in 0..old.as_deref().and_then(slice_count).unwrap_or(0).max(slices.len() as u32) {
                    batch.set(&slice_key(&key, index), slices.next())?;
                }
            }
            Ok(())
        })
    }

    /// Adds rows that a snapshot gave. Atomic, but not synced.
    pub fn add_raw(&self, part: &Part) -> Result<()> {
        self.batch(|batch| {
            part.rows.iter().try_for_each(|row| batch.set(&row.key, Some(&row.value)).map(drop))
        })
    }

    /// Not atomic, and not synced.
    pub fn remove_prefix(&self, prefix: &[u8]) -> Result<()> {
        let keys = |prefix: &[u8]| self.sled.db.scan_prefix(prefix).keys();
        for keys in &keys(prefix).chain(keys(&[&[SLICE_TAG], prefix].concat())).chunks(REMOVALS_PER_BATCH) {
            let keys: Vec<IVec> = keys.try_collect()?;
            self.batch(|batch| keys.iter().try_for_each(|key| batch.set(key, None).map(drop)))?;
        }
        Ok(())
    }

    /// Every change goes through here, so that the seal always agrees with the rows.
    fn batch(&self, fill: impl FnOnce(&mut Batch) -> Result<()>) -> Result<()> {
        let State { seal, replaced } = &mut *lock(&self.state);
        let mut batch = Batch::new(&self.sled.db, *seal, replaced.as_mut());
        fill(&mut batch)?;
        let _exclusive = self.slices.write().expect("no holder of the lock panics");
        *seal = batch.apply()?;
        Ok(())
    }

    /// Reads every row, and fails unless they are exactly those that were written.
    pub fn verify(&self) -> Result<()> {
        self.snapshot().try_for_each(|part| part.map(drop))
    }

    /// All rows as they are now, however they change while they are read.
    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot::of(self)
    }

    pub fn contains<V>(&self, key: &Key<V>) -> Result<bool> {
        Ok(self.sled.db.contains_key(&key.bytes)?)
    }

    pub fn get<V: Value>(&self, key: &Key<V>) -> Result<Option<V>> {
        let Some(row) = self.sled.db.get(&key.bytes)? else { return Ok(None) };
        self.value(&key.bytes, row)?.map(V::from_bytes).transpose()
    }

    pub fn keys<K: KeyPart, V>(
        &self,
        rows: Rows<K, V>,
    ) -> impl DoubleEndedIterator<Item = Result<K>> + use<K, V> {
        self.sled.db.scan_prefix(&rows.prefix).keys().map(move |key| rows.table.own_key(&key?))
    }

    pub fn scan<K: KeyPart, V: Value>(
        &self,
        rows: Rows<K, V>,
    ) -> impl DoubleEndedIterator<Item = Result<(K, V)>> {
        self.typed(rows.table, self.sled.db.scan_prefix(&rows.prefix))
    }

    pub fn values<K, V: Value>(&self, rows: Rows<K, V>) -> impl DoubleEndedIterator<Item = Result<V>> {
        self.read(self.sled.db.scan_prefix(&rows.prefix)).map(|row| V::from_bytes(row?.1))
    }

    /// Rows that are copied now and decoded later, so that a lock need not be held meanwhile.
    pub fn copy<K: KeyPart, V: Value>(
        &self,
        rows: Rows<K, V>,
    ) -> Result<impl Iterator<Item = Result<(K, V)>> + use<K, V>> {
        let copied: Vec<_> = self.read(self.sled.db.scan_prefix(&rows.prefix)).try_collect()?;
        Ok(copied.into_iter().map(move |(key, bytes)| Ok((rows.table.own_key(&key)?, V::from_bytes(bytes)?))))
    }

    /// Both ends are included.
    pub fn range<K: KeyPart, V: Value>(
        &self,
        table: Table<K, V>,
        first: Key<V>,
        last: Key<V>,
    ) -> impl Iterator<Item = Result<(K, V)>> {
        self.typed(table, self.sled.db.range(first.bytes..=last.bytes))
    }

    /// Every row of every table, for a database of an older format.
    pub fn untyped(&self) -> impl Iterator<Item = Result<(IVec, Bytes)>> {
        self.read(self.sled.db.range(..[SLICE_TAG])).chain(self.read(self.sled.db.range([SLICE_TAG + 1]..)))
    }

    fn typed<K: KeyPart, V: Value>(
        &self,
        table: Table<K, V>,
        rows: sled::Iter,
    ) -> impl DoubleEndedIterator<Item = Result<(K, V)>> {
        self.read(rows)
            .map(move |row| row.and_then(|(key, bytes)| Ok((table.own_key(&key)?, V::from_bytes(bytes)?))))
    }

    fn read(&self, rows: sled::Iter) -> impl DoubleEndedIterator<Item = Result<(IVec, Bytes)>> {
        let read = |row: sled::Result<(IVec, IVec)>| {
            let (key, row) = row?;
            Ok(self.value(&key, row)?.map(|bytes| (key, bytes)))
        };
        rows.map(read).filter_map(Result::transpose)
    }

    /// `None` if the row has gone since it was read.
    fn value(&self, key: &[u8], row: IVec) -> Result<Option<Bytes>> {
        let whole = |row: IVec| Bytes::from_owner(row).slice(1..);
        if row.first() == Some(&WHOLE) {
            return Ok(Some(whole(row)));
        }
        let shared = self.slices.read().expect("no holder of the lock panics");
        let Some(row) = self.sled.db.get(key)? else { return Ok(None) };
        let Some(count) = slice_count(&row) else { return Ok(Some(whole(row))) };
        let mut compressed = Vec::new();
        for index in 0..count {
            let slice = self.sled.db.get(slice_key(key, index))?;
            compressed.extend_from_slice(
                &slice.ok_or_else(|| StoreError::Damaged("a slice is missing".to_owned()))?,
            );
        }
        drop(shared);
        Ok(Some(zstd::decode_all(&compressed[..]).map_err(StoreError::unreadable)?.into()))
    }
}

fn slice_key(key: &[u8], index: u32) -> Vec<u8> {
    [&[SLICE_TAG], key, &index.to_be_bytes()].concat()
}

fn slice_count(row: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(row.strip_prefix(&[SLICED])?.try_into().ok()?))
}
