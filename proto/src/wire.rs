//! Conversion between a value of the model and its form on the wire, field by field.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use jtfarm_model::{CampaignId, CellId, Digest, Disturbance, JtregOption, LeaseId, RunId};

/// `W` is the type that prost generates for a field that holds `Self`.
pub trait Wire<W>: Sized {
    fn into_wire(self) -> W;
    fn from_wire(wire: W) -> Result<Self, Malformed>;
}

pub fn from_wire<T: Wire<W>, W>(wire: W) -> Result<T, Malformed> {
    T::from_wire(wire)
}

#[derive(Debug, thiserror::Error)]
#[error("a message has a missing or malformed {0}")]
pub struct Malformed(pub &'static str);

impl From<Malformed> for tonic::Status {
    fn from(malformed: Malformed) -> Self {
        Self::invalid_argument(malformed.to_string())
    }
}

macro_rules! convert {
    ($($model:ty => $wire:ty, |$value:ident| $into:expr, |$field:ident| $from:expr;)*) => {$(
        impl Wire<$wire> for $model {
            fn into_wire(self) -> $wire {
                let $value = self;
                $into
            }

            fn from_wire($field: $wire) -> Result<Self, Malformed> {
                $from.ok_or(Malformed(stringify!($model)))
            }
        }
    )*};
}

macro_rules! unchanged {
    ($($plain:ty),*) => { convert! { $($plain => $plain, |value| value, |wire| Some(wire);)* } };
}

unchanged!(bool, u32, u64, i32, i64, f32, f64, String);

convert! {
    JtregOption => String, |option| option.to_string(), |wire| Some(wire.as_str().into());
    Disturbance => String, |word| word.to_string(), |wire| wire.parse().ok();
    CellId => u32, |id| id.0, |wire| Some(CellId(wire));
    LeaseId => u64, |id| id.0, |wire| Some(LeaseId(wire));
    CampaignId => String, |id| id.to_string(), |wire| wire.parse().ok().map(CampaignId);
    RunId => String, |id| id.to_string(), |wire| wire.parse().ok().map(RunId);
    Digest => Vec<u8>, |digest| digest.0.as_bytes().to_vec(), |wire| <[u8; 32]>::try_from(wire).ok().map(|bytes| Digest(bytes.into()));
    Duration => prost_types::Duration,
        |duration| duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 }),
        |wire| wire.try_into().ok();
    Duration => Option<prost_types::Duration>, |duration| Some(duration.into_wire()), |wire| wire.unwrap_or_default().try_into().ok();
    SystemTime => Option<prost_types::Timestamp>, |time| Some(time.into()), |wire| wire.unwrap_or_default().try_into().ok();
}

impl<T: Wire<W>, W> Wire<Vec<W>> for Vec<T> {
    fn into_wire(self) -> Vec<W> {
        self.into_iter().map(T::into_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, Malformed> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<T: Wire<W>, W> Wire<Option<W>> for Option<T> {
    fn into_wire(self) -> Option<W> {
        self.map(T::into_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, Malformed> {
        wire.map(T::from_wire).transpose()
    }
}

impl<K: Ord, T: Wire<W>, W> Wire<BTreeMap<K, W>> for BTreeMap<K, T> {
    fn into_wire(self) -> BTreeMap<K, W> {
        self.into_iter().map(|(key, value)| (key, value.into_wire())).collect()
    }

    fn from_wire(wire: BTreeMap<K, W>) -> Result<Self, Malformed> {
        wire.into_iter().map(|(key, value)| Ok((key, T::from_wire(value)?))).collect()
    }
}
