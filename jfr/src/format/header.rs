//! The fixed headers of chunks and records.

use super::bytes::{Bytes, Malformed};

pub(super) const MAGIC: &[u8] = b"FLR\0";
pub(super) const METADATA_TYPE: u64 = 0;
pub(super) const CHECKPOINT_TYPE: u64 = 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ChunkHeader {
    /// Of the whole chunk; in an unfinished one, of the part written by the last flush.
    pub size: u64,
    /// From the start of the chunk, as is `metadata_offset`.
    pub last_checkpoint_offset: u64,
    pub metadata_offset: u64,
    pub start_nanos: u64,
    pub duration_nanos: u64,
    pub ticks_per_second: u64,
    pub finished: bool,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(crate) enum BadHeader {
    #[error("not a JFR recording")]
    Magic,
    #[error("JFR format {0}.{1} is not supported; only 1.x and 2.x (JDK 8u262 and later) are")]
    Version(u16, u16),
    #[error("the file ends before the end of a chunk header")]
    Short,
}

impl ChunkHeader {
    pub const SIZE: usize = 68;
    pub const STATE: usize = 64;

    pub fn parse(bytes: &[u8]) -> Result<Self, BadHeader> {
        if !bytes.starts_with(MAGIC) && !MAGIC.starts_with(bytes) {
            return Err(BadHeader::Magic);
        }
        let bytes: &[u8; Self::SIZE] = bytes.first_chunk().ok_or(BadHeader::Short)?;
        let short = |at: usize| u16::from_be_bytes([bytes[at], bytes[at + 1]]);
        let long = |at: usize| u64::from_be_bytes(std::array::from_fn(|index| bytes[at + index]));
        if !matches!(short(4), 1 | 2) {
            return Err(BadHeader::Version(short(4), short(6)));
        }
        let size = long(8);
        Ok(ChunkHeader {
            size,
            last_checkpoint_offset: long(16),
            metadata_offset: long(24),
            start_nanos: long(32),
            duration_nanos: long(40),
            ticks_per_second: long(56),
            // The state counts flushes until the chunk is closed. JDKs before 14 do not flush; they
            // leave the size zero instead.
            finished: bytes[Self::STATE] == 0 && size != 0,
        })
    }

    /// Whether the JVM has filled in the size and offsets at least once.
    pub fn was_flushed(&self) -> bool {
        self.finished || self.metadata_offset != 0
    }

    /// Whether the JVM that wrote `previous` went straight on to this chunk.
    pub fn continues(&self, previous: &ChunkHeader) -> bool {
        previous.start_nanos.checked_add(previous.duration_nanos) == Some(self.start_nanos)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct RecordHeader {
    pub type_id: u64,
    /// Of the whole record.
    pub size: u64,
    /// The number of bytes after the header.
    pub body_size: u64,
}

impl RecordHeader {
    pub const MAX_SIZE: usize = 18;

    #[inline(always)]
    pub fn parse(bytes: &mut Bytes) -> Result<Self, Malformed> {
        // Nearly always one byte of size and one or two of type. Which of the two is unpredictable,
        // so it is not branched on.
        if let [size @ 3..0x80, low, high, ..] = *bytes.0
            && low & high < 0x80
        {
            let is_long = low >> 7;
            let type_id = u64::from(low & 0x7f) | u64::from(high * is_long) << 7;
            bytes.0 = &bytes.0[2 + usize::from(is_long)..];
            return Ok(RecordHeader { type_id, size: size.into(), body_size: (size - 2 - is_long).into() });
        }
        let start = *bytes;
        let size = bytes.varint()?;
        let type_id = bytes.varint()?;
        let body_size = size.checked_sub(bytes.since(start).len() as u64).ok_or(Malformed::Size)?;
        Ok(RecordHeader { type_id, size, body_size })
    }
}
