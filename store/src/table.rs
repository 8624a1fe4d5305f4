//! A table ties the type of its keys to the type of its rows.

use std::marker::PhantomData;

use jtfarm_model::{CampaignId, CellId, Digest, LeaseId, Run, StrategyState};
use prost::Message;
use prost::bytes::{Buf, Bytes};
use uuid::Uuid;

use crate::{Result, StoreError, rows, strategies};

/// The rows whose keys start with `tag`.
pub struct Table<K, V> {
    tag: &'static [u8],
    types: PhantomData<fn(K) -> V>,
}

/// Where one row is.
pub struct Key<V> {
    pub bytes: Vec<u8>,
    row: PhantomData<fn() -> V>,
}

/// The rows of a table whose keys start alike.
pub struct Rows<K, V> {
    pub prefix: Vec<u8>,
    pub table: Table<K, V>,
}

impl<K: KeyPart, V> Table<K, V> {
    pub const fn new(tag: &'static [u8]) -> Self {
        Self { tag, types: PhantomData }
    }

    pub fn at(self, key: K) -> Key<V> {
        Key { bytes: self.starting(&key).prefix, row: PhantomData }
    }

    pub fn all(self) -> Rows<K, V> {
        self.starting(&())
    }

    fn starting(self, start: &impl KeyPart) -> Rows<K, V> {
        let mut prefix = Vec::with_capacity(64);
        prefix.extend(self.tag);
        start.write(&mut prefix);
        Rows { prefix, table: self }
    }

    /// `None` for a key of another table.
    pub fn key_of(&self, bytes: &[u8]) -> Option<K> {
        K::read(&mut bytes.strip_prefix(self.tag)?)
    }

    pub fn own_key(&self, bytes: &[u8]) -> Result<K> {
        let unreadable = || StoreError::Damaged(format!("the key `{}` cannot be read", bytes.escape_ascii()));
        self.key_of(bytes).ok_or_else(unreadable)
    }
}

impl<V> Table<String, V> {
    pub fn starting_with(self, start: &str) -> Rows<String, V> {
        self.starting(&start.to_owned())
    }
}

impl<A: KeyPart, B: KeyPart, V> Table<(A, B), V> {
    pub fn under(self, first: A) -> Rows<(A, B), V> {
        self.starting(&first)
    }
}

impl<A: KeyPart, B: KeyPart, C: KeyPart, V> Table<(A, B, C), V> {
    pub fn under(self, first: A) -> Rows<(A, B, C), V> {
        self.starting(&first)
    }

    pub fn under_both(self, first: A, second: B) -> Rows<(A, B, C), V> {
        self.starting(&(first, second))
    }
}

/// A key or a part of one. Numbers are big-endian, so that rows sort by them.
pub trait KeyPart: Sized {
    fn write(&self, key: &mut Vec<u8>);
    fn read(key: &mut &[u8]) -> Option<Self>;
}

macro_rules! key_parts {
    ($($type:ty, |$part:ident| $write:expr, |$key:ident| $read:expr;)*) => {$(
        impl KeyPart for $type {
            fn write(&self, key: &mut Vec<u8>) {
                let $part = self;
                key.extend($write);
            }

            fn read($key: &mut &[u8]) -> Option<Self> {
                $read
            }
        }
    )*};
}

key_parts! {
    (), |_part| b"", |_key| Some(());
    u8, |number| [number], |key| key.try_get_u8().ok();
    u32, |number| number.to_be_bytes(), |key| key.try_get_u32().ok();
    u64, |number| number.to_be_bytes(), |key| key.try_get_u64().ok();
    CellId, |id| id.0.to_be_bytes(), |key| u32::read(key).map(CellId);
    LeaseId, |id| id.0.to_be_bytes(), |key| u64::read(key).map(LeaseId);
    CampaignId, |id| id.0.as_bytes(), |key| key.try_get_u128().ok().map(|id| CampaignId(Uuid::from_u128(id)));
    Digest, |digest| digest.0.as_bytes(), |key| Some(Digest(<[u8; 32]>::try_from(key.split_off(..32)?).ok()?.into()));
    Run,
        |run| [run.cell.0, run.ordinal].map(u32::to_be_bytes).as_flattened(),
        |key| Some(Run { cell: CellId::read(key)?, ordinal: u32::read(key)? });
    // Text takes the rest of its key.
    String, |text| text.as_bytes(), |key| String::from_utf8(std::mem::take(key).to_vec()).ok();
    Word,
        |word| word.0.bytes().chain([0]),
        |key| {
            let mut word = key.split_off(..key.iter().position(|&byte| byte == 0)?)?;
            key.advance(1);
            String::read(&mut word).map(Word)
        };
}

/// Text that other parts of a key can follow.
pub struct Word(pub String);

impl<A: KeyPart, B: KeyPart> KeyPart for (A, B) {
    fn write(&self, key: &mut Vec<u8>) {
        self.0.write(key);
        self.1.write(key);
    }

    fn read(key: &mut &[u8]) -> Option<Self> {
        Some((A::read(key)?, B::read(key)?))
    }
}

impl<A: KeyPart, B: KeyPart, C: KeyPart> KeyPart for (A, B, C) {
    fn write(&self, key: &mut Vec<u8>) {
        self.0.write(key);
        self.1.write(key);
        self.2.write(key);
    }

    fn read(key: &mut &[u8]) -> Option<Self> {
        Some((A::read(key)?, B::read(key)?, C::read(key)?))
    }
}

/// What a table can hold. [`crate::rows`] implements this for the live types.
pub trait Value: Sized {
    fn to_bytes(&self) -> Vec<u8>;
    fn from_bytes(bytes: Bytes) -> Result<Self>;
}

macro_rules! messages {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn to_bytes(&self) -> Vec<u8> {
                self.encode_to_vec()
            }

            fn from_bytes(bytes: Bytes) -> Result<Self> {
                Ok(Self::decode(bytes)?)
            }
        }
    )*};
}

messages!((), u32, u64, Vec<u8>, rows::Page, rows::Block, rows::Runs, rows::History, rows::SetupLabels);
messages!(rows::LeaseRecord);

impl Value for Digest {
    fn to_bytes(&self) -> Vec<u8> {
        self.0.as_bytes().to_vec()
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        Ok(rows::FromRow::from_row(bytes.to_vec())?)
    }
}

impl Value for StrategyState {
    fn to_bytes(&self) -> Vec<u8> {
        strategies::encode(self)
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        strategies::decode(&bytes)
    }
}

/// In decimal digits, which every version of jtfarm can read.
pub struct Format(pub u32);

impl Value for Format {
    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_string().into_bytes()
    }

    fn from_bytes(bytes: Bytes) -> Result<Self> {
        Ok(Self(String::from_utf8_lossy(&bytes).parse().map_err(|_| rows::Malformed("format"))?))
    }
}
