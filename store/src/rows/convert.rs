//! Conversion between a value and the type that its field has in a row.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jtfarm_model::{CampaignId, CellId, Digest, Disturbance, JtregOption, LeaseId, RunId};
use uuid::Uuid;

pub trait ToRow<R> {
    fn to_row(&self) -> R;
}

pub trait FromRow<R>: Sized {
    fn from_row(row: R) -> Result<Self, Malformed>;
}

/// The name of the type that a row could not be read as.
#[derive(Debug)]
pub struct Malformed(pub &'static str);

/// A duration, or the time since the Unix epoch.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Time {
    #[prost(uint64, tag = 1)]
    seconds: u64,
    #[prost(uint32, tag = 2)]
    nanos: u32,
}

macro_rules! convert {
    ($($live:ty => $row:ty, |$value:ident| $to:expr, |$field:ident| $from:expr;)*) => {$(
        impl ToRow<$row> for $live {
            fn to_row(&self) -> $row {
                let $value = self;
                $to
            }
        }

        impl FromRow<$row> for $live {
            fn from_row($field: $row) -> Result<Self, Malformed> {
                $from.ok_or(Malformed(stringify!($live)))
            }
        }
    )*};
}

macro_rules! unchanged {
    ($($plain:ty),*) => { convert! { $($plain => $plain, |value| value.to_owned(), |row| Some(row);)* } };
}

unchanged!(bool, u32, u64, i32, i64, f32, f64, String);

convert! {
    JtregOption => String, |option| option.to_string(), |row| Some(row.as_str().into());
    Disturbance => String, |word| word.to_string(), |row| row.parse().ok();
    CellId => u32, |id| id.0, |row| Some(CellId(row));
    LeaseId => u64, |id| id.0, |row| Some(LeaseId(row));
    Uuid => Vec<u8>, |id| id.as_bytes().to_vec(), |row| Uuid::from_slice(&row).ok();
    CampaignId => Vec<u8>, |id| id.0.to_row(), |row| Uuid::from_row(row).ok().map(CampaignId);
    RunId => Vec<u8>, |id| id.0.to_row(), |row| Uuid::from_row(row).ok().map(RunId);
    Digest => Vec<u8>,
        |digest| digest.0.as_bytes().to_vec(),
        |row| <[u8; 32]>::try_from(row).ok().map(|bytes| Digest(bytes.into()));
    Duration => Time,
        |time| Time { seconds: time.as_secs(), nanos: time.subsec_nanos() },
        |row| Duration::from_secs(row.seconds).checked_add(Duration::from_nanos(row.nanos.into()));
    Duration => Option<Time>, |time| Some(time.to_row()), |row| Duration::from_row(row.unwrap_or_default()).ok();
    SystemTime => Option<Time>,
        |time| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().to_row(),
        |row| Duration::from_row(row).ok().and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
}

impl<T: ToRow<R>, R> ToRow<Vec<R>> for Vec<T> {
    fn to_row(&self) -> Vec<R> {
        self.iter().map(T::to_row).collect()
    }
}

impl<T: FromRow<R>, R> FromRow<Vec<R>> for Vec<T> {
    fn from_row(row: Vec<R>) -> Result<Self, Malformed> {
        row.into_iter().map(T::from_row).collect()
    }
}

impl<T: ToRow<R>, R> ToRow<Option<R>> for Option<T> {
    fn to_row(&self) -> Option<R> {
        self.as_ref().map(T::to_row)
    }
}

impl<T: FromRow<R>, R> FromRow<Option<R>> for Option<T> {
    fn from_row(row: Option<R>) -> Result<Self, Malformed> {
        row.map(T::from_row).transpose()
    }
}

impl<K: Ord + Clone, T: ToRow<R>, R> ToRow<BTreeMap<K, R>> for BTreeMap<K, T> {
    fn to_row(&self) -> BTreeMap<K, R> {
        self.iter().map(|(key, value)| (key.clone(), value.to_row())).collect()
    }
}

impl<K: Ord, T: FromRow<R>, R> FromRow<BTreeMap<K, R>> for BTreeMap<K, T> {
    fn from_row(row: BTreeMap<K, R>) -> Result<Self, Malformed> {
        row.into_iter().map(|(key, value)| Ok((key, T::from_row(value)?))).collect()
    }
}

impl<T: ToRow<R>, R> ToRow<R> for Box<T> {
    fn to_row(&self) -> R {
        T::to_row(self)
    }
}

impl<T: FromRow<R>, R> FromRow<R> for Box<T> {
    fn from_row(row: R) -> Result<Self, Malformed> {
        T::from_row(row).map(Box::new)
    }
}

impl<T: FromRow<R>, R> FromRow<R> for Arc<T> {
    fn from_row(row: R) -> Result<Self, Malformed> {
        T::from_row(row).map(Arc::new)
    }
}
