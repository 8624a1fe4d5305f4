//! The file format: bytes in, events and constants out. It knows no event by name.
//!
//! A recording is a series of chunks. A chunk is a header and then records, each of which begins
//! with its size and type. One kind of record, the metadata, describes the fields of all types.
//! Another, the checkpoint, adds entries to the chunk's constant pools. The rest are events.

mod batch;
mod bytes;
mod chunk;
mod columns;
mod header;
mod input;
mod metadata;
mod recording;
mod schema;
mod value;

pub(crate) use chunk::{Chunk, Visitor};
pub(crate) use header::ChunkHeader;
pub(crate) use input::Source;
pub(crate) use recording::read;
pub(crate) use schema::TypeIndex;
pub(crate) use value::{Key, Object, Value};
