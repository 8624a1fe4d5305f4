//! Changes that are to be committed together.

use std::collections::BTreeMap;

use prost::bytes::Bytes;

use super::{Database, Part, RawRow};
use crate::Result;
use crate::table::{Key, Value};

/// `None` removes a row.
#[derive(Default)]
pub struct Writes(pub(super) BTreeMap<Vec<u8>, Option<Vec<u8>>>);

impl Writes {
    pub fn of<V: Value>(key: Key<V>, value: &V) -> Self {
        let mut writes = Self::default();
        writes.put(key, value);
        writes
    }

    pub fn removal<V>(key: Key<V>) -> Self {
        Self([(key.bytes, None)].into())
    }

    pub fn put<V: Value>(&mut self, key: Key<V>, value: &V) {
        self.0.insert(key.bytes, Some(value.to_bytes()));
    }

    pub fn remove<V>(&mut self, key: Key<V>) {
        self.0.insert(key.bytes, None);
    }

    /// A row as it will be after these writes.
    pub fn get<V: Value>(&self, database: &Database, key: &Key<V>) -> Result<Option<V>> {
        match self.0.get(&key.bytes) {
            Some(written) => written.as_deref().map(Bytes::copy_from_slice).map(V::from_bytes).transpose(),
            None => database.get(key),
        }
    }

    /// The rows that are put, for a backup.
    pub fn into_part(self) -> Part {
        Part { rows: self.0.into_iter().filter_map(|(key, value)| Some(RawRow::new(key, value?))).collect() }
    }
}

/// Of keys and encoded values, as a backup or an older format gives them.
impl FromIterator<(Vec<u8>, Vec<u8>)> for Writes {
    fn from_iter<I: IntoIterator<Item = (Vec<u8>, Vec<u8>)>>(rows: I) -> Self {
        let mut writes = Self::default();
        writes.0.extend(rows.into_iter().map(|(key, value)| (key, Some(value))));
        writes
    }
}
