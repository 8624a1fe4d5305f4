//! What the tables hold, as protobuf messages, and the conversions between those and the live types.
//!
//! To store a new field, add a line with an unused tag to its message; older rows read it as empty. Never
//! reuse a tag or an enumeration's number. An older jtfarm would drop the field when it rewrites the row,
//! so raise [`crate::FORMAT_VERSION`] once for each release that adds any.

mod convert;

pub use convert::{FromRow, Malformed, ToRow};

/// The types that the rows stand for, each under the name of its row.
mod live {
    pub use jtfarm_model::stats::{Ratio, Sample};
    pub use jtfarm_model::*;

    pub use crate::artifacts::{Place, StoredArtifact, StoredVolume};
    pub use crate::evidence::{RunPlace, SeenSignature};
    pub use crate::hosts::{HostCounts, Hosts};
    pub use crate::outbox::Event;
}

/// Pairs a live type with the row of its name. Where a field has no row, it reads as an empty one.
macro_rules! stored_as_row {
    ($name:ident) => {
        impl ToRow<Option<$name>> for live::$name {
            fn to_row(&self) -> Option<$name> {
                Some(self.to_row())
            }
        }

        impl FromRow<Option<$name>> for live::$name {
            fn from_row(row: Option<$name>) -> Result<Self, Malformed> {
                Self::from_row(row.unwrap_or_default())
            }
        }

        impl $crate::table::Value for live::$name {
            fn to_bytes(&self) -> Vec<u8> {
                prost::Message::encode_to_vec(&ToRow::<$name>::to_row(self))
            }

            fn from_bytes(bytes: prost::bytes::Bytes) -> $crate::Result<Self> {
                Ok(Self::from_row(<$name as prost::Message>::decode(&bytes[..])?)?)
            }
        }
    };
}

/// Converts between a struct and a row whose fields have the same names.
macro_rules! same_fields {
    ($live:ty => $row:ident { $($field:ident),* }) => {
        impl ToRow<$row> for $live {
            fn to_row(&self) -> $row {
                $row { $($field: self.$field.to_row()),* }
            }
        }

        impl FromRow<$row> for $live {
            fn from_row(row: $row) -> Result<Self, Malformed> {
                Ok(Self { $($field: FromRow::from_row(row.$field)?),* })
            }
        }
    };
}
pub(crate) use same_fields;

/// Declares the row of each struct, which has the same fields.
macro_rules! structs {
    ($($name:ident { $(#[$encoding:meta] $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[$encoding] pub $field: $type,)* }

        same_fields!(live::$name => $name { $($field),* });
        stored_as_row!($name);
    )*};
}

/// Declares the row of each enum whose variants hold a struct. One of its fields is set.
macro_rules! choices {
    ($($name:ident { $(#[$encoding:meta] $field:ident: $type:ty = $variant:ident,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[$encoding] pub $field: Option<$type>,)* }

        impl ToRow<$name> for live::$name {
            fn to_row(&self) -> $name {
                match self {
                    $(Self::$variant(it) => $name { $field: it.to_row(), ..Default::default() },)*
                }
            }
        }

        impl FromRow<$name> for live::$name {
            fn from_row(row: $name) -> Result<Self, Malformed> {
                $(if let Some(it) = row.$field {
                    return FromRow::from_row(it).map(Self::$variant);
                })*
                Err(Malformed(stringify!($name)))
            }
        }
    )*};
}

/// Gives the variants of each plain enum the numbers that they are stored as.
macro_rules! enumerations {
    ($($name:ident { $($variant:ident = $number:literal),* $(,)? })*) => {$(
        impl ToRow<u32> for live::$name {
            fn to_row(&self) -> u32 {
                match self { $(Self::$variant => $number),* }
            }
        }

        impl FromRow<u32> for live::$name {
            fn from_row(row: u32) -> Result<Self, Malformed> {
                match row {
                    $($number => Ok(Self::$variant),)*
                    _ => Err(Malformed(stringify!($name))),
                }
            }
        }
    )*};
}

mod campaign;
mod cells;
mod evidence;
mod farm;
mod plan;
mod waiting;

pub use campaign::*;
pub use cells::*;
pub use convert::Time;
pub use evidence::*;
pub use farm::*;
pub use plan::*;
pub use waiting::*;
